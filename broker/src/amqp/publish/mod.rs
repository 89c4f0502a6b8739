//! A message's way in: assembled from frames, batched per queue, handed to the engine and confirmed.

mod assembly;
mod batcher;
mod confirms;
mod orphans;
mod unanswered;
mod withheld;

pub use assembly::{Assembly, body_len, whole_content};
pub use batcher::{Batcher, Incoming, Sender};
pub use confirms::Confirms;
pub use orphans::Orphans;
pub use unanswered::Unanswered;
pub use withheld::{Shelter, Withheld};
