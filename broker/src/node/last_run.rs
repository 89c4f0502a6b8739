//! What a node would give up with its store.

use super::app::App;
use super::identity::Identity;
use super::{Lifecycle, Node, refusal};
use crate::engine::api::QueueStatus;
use crate::{Broker, Error};

#[derive(Clone, Copy)]
pub(super) struct LastRun {
    pub messages: u64,
    /// 0 if the node has never had the metadata.
    pub members: usize,
}

impl LastRun {
    pub async fn of_stopped(node: &Node, lifecycle: &Lifecycle) -> Result<Self, Error> {
        match lifecycle.last_run {
            Some(known) => Ok(known),
            None if node.identity().boot == 0 => Ok(Self { messages: 0, members: 0 }),
            None => App::inspect(node).await,
        }
    }

    pub async fn of_running(broker: &Broker) -> Self {
        let held =
            |queue: &QueueStatus| queue.ready + queue.unacknowledged + queue.delayed + queue.dead_letters_pending;
        let messages = broker.census().await.iter().map(|(_, queue)| held(queue)).sum();
        Self { messages, members: broker.topology().members().count() }
    }

    /// Refuses a `deed` that deletes the store, if a cluster counts on that or it holds messages.
    pub fn check_dispensable(self, me: &Identity, deed: &str, force: bool) -> Result<(), Error> {
        let (Self { messages, members }, name) = (self, &me.name);
        if members > 1 || (members == 0 && !me.is_founder()) {
            return Err(refusal(format!(
                "{name} is a member of another cluster, which counts on its data; reset it first"
            )));
        }
        if messages > 0 && !force {
            let noun = if messages == 1 { "message" } else { "messages" };
            return Err(refusal(format!(
                "{name} holds {messages} {noun}, and {deed} deletes all its data; consume what it holds, or pass --force"
            )));
        }
        Ok(())
    }
}
