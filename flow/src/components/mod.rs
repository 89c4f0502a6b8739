//! The components, each in a file of its own.

mod queue_in;
mod queue_out;

use crate::component::catalog::Kind;

/// In the order in which they are listed.
pub fn all() -> Vec<Kind> {
    vec![Kind::of::<queue_in::QueueIn>(), Kind::of::<queue_out::QueueOut>()]
}
