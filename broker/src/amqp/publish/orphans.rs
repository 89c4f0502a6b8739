//! The publishes of a connection that ended during an alarm, which keep their shelter until they are stored.

use tokio::sync::OwnedSemaphorePermit;

use crate::engine::api::Event;
use crate::registry::Meter;
use crate::runtime::{Client, give_back};

pub struct Orphans {
    /// The requests that the engine has yet to answer.
    pub unanswered: usize,
    pub share: OwnedSemaphorePermit,
    /// It holds their counts, and shows them when it is dropped.
    pub meter: Meter,
}

impl Orphans {
    pub async fn watch_over(mut self, mut client: Client) {
        while self.unanswered > 0 {
            match client.recv().await {
                Some(Event::Published { .. }) => self.unanswered -= 1,
                Some(event) => client.send(Vec::from_iter(give_back(event))),
                None => break,
            }
        }
        drop((self.share, self.meter));
    }
}
