//! Runs flows and shovels. Each component is a job: a pump from its source to its sink, on one node of the cluster.
//!
//! The `supervisor` starts a `worker` for each job of this node. A component's job reads its connections through
//! `gate`s, which hold it up under back pressure, and its sink is a `stage`, which calls the component and has a
//! `shipper` store what it makes.

pub mod board;
mod dispatch;
mod gate;
mod inputs;
mod job;
mod placement;
pub mod plan;
pub mod pump;
pub mod queues;
mod shipper;
mod stage;
mod stand_ins;
pub mod supervisor;
mod sweep;
pub mod worker;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use self::inputs::Merged;

/// `None` if the interruption comes first.
pub async fn unless<T>(interruption: impl Future, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        _ = interruption => None,
        done = work => Some(done),
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
