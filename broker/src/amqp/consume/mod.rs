//! A message's way out: the consumers of a channel, their credit, and what they have not acknowledged.

mod consumers;
mod patrol;
mod throttle;
mod unacked;

pub use consumers::{Consumer, Consumers, Terms, channel_of, consumer_number};
pub use patrol::{Ages, Patrol};
pub use throttle::Throttle;
pub use unacked::{Held, Unacked};
