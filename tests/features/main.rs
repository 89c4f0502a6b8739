//! Each queue feature on a local, a mirrored and a quorum queue, used through a node that does not have the queue's
//! leader, and across the death of the node that does.

mod case;
mod dead_letters;
mod limits;
mod order;
#[path = "../support/mod.rs"]
mod support;
mod time;
