//! Queues. A queue is a log and a dispatcher, and every client reaches it through a handle on the client's own node.
//!
//! A publish goes from the [`Handle`] to the leader, through the log into the machine and the store, and from the
//! dispatcher back out through a handle.

mod catch_up;
mod contents;
mod dispatcher;
mod handle;
mod headers;
mod lane;
mod leader;
mod local;
mod log;
mod machine;
mod mark;
mod note;
mod repair;
mod replica;
mod rules;
mod salvage;
mod store;
mod stream;

pub use handle::Handle;
pub use headers::{Death, Undertaker};
pub use leader::{Arrived, DeadLetters};
pub use machine::{Command, LastStamps, Machine, Stamp};
pub use note::{Answer, Note};
pub use replica::{Holding, Replica};
pub use rules::{Overflow, Rules};
pub use salvage::{Audit, Salvaged};
pub use store::{Done, Job};
