//! A member's way out of its cluster, before it is reset.

use std::time::Duration;

use tokio::time::{sleep, timeout};
use tracing::info;

use super::app::App;
use super::{Node, Phase, failure, refusal};
use crate::runtime::Conditions;
use crate::{Broker, Error};

const MEETING_TIME: Duration = Duration::from_secs(10);
/// For one more queue to have moved away.
const PROGRESS_TIME: Duration = Duration::from_secs(600);

/// What becomes of the queues of a node that turns out to be the only member.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum IfAlone {
    Discard,
    Refuse,
}

/// Runs the engine without clients until nobody needs what this node stores. After an error it is still a member.
pub(super) async fn leave(node: &Node, if_alone: IfAlone, stop_wanted: impl Future<Output = ()>) -> Result<(), Error> {
    let app = App::start(node).await?;
    node.0.status.send_modify(|status| status.leaving = Some(app.broker.clone()));
    let outcome = tokio::select! {
        outcome = hand_over(node, &app.broker, if_alone) => outcome,
        () = stop_wanted => Err(refusal(format!("{} was told to stop before it had left its cluster", node.0.name))),
    };
    node.0.status.send_modify(|status| status.leaving = None);
    app.stop(Phase::Stopped).await;
    outcome
}

/// For a node that serves: what can be known to fail does so before any client is disturbed.
pub(super) fn check_has_heirs(node: &Node, broker: &Broker) -> Result<(), Error> {
    let conditions = broker.conditions().borrow().clone();
    match may_go(broker, &conditions) {
        _ if is_alone(broker) => Err(no_heirs(node)),
        true => Ok(()),
        false => Err(too_few_heirs(node)),
    }
}

fn is_alone(broker: &Broker) -> bool {
    broker.topology().members().all(|member| member.id == broker.origin().node)
}

fn may_go(broker: &Broker, conditions: &Conditions) -> bool {
    let topology = broker.topology();
    let others: Vec<_> = topology.members().filter(|member| member.id != broker.origin().node).collect();
    let up = others.iter().filter(|member| conditions.peers_up.contains(&member.id)).count();
    conditions.is_dismissed || (conditions.has_majority && (others.is_empty() || up * 2 > others.len()))
}

fn no_heirs(node: &Node) -> Error {
    refusal(format!("{} is the only member, so its queues have nowhere to go", node.0.name))
}

fn too_few_heirs(node: &Node) -> Error {
    failure(format!(
        "{} cannot leave its cluster, since a majority of the other members must be running; start them, or use \
         force_reset, which loses the queues that only this node has",
        node.0.name
    ))
}

async fn hand_over(node: &Node, broker: &Broker, if_alone: IfAlone) -> Result<(), Error> {
    let (name, me) = (&node.0.name, broker.origin().node);
    if timeout(MEETING_TIME, broker.conditions().wait_for(|conditions| may_go(broker, conditions))).await.is_err() {
        return Err(too_few_heirs(node));
    }
    if is_alone(broker) {
        return if if_alone == IfAlone::Discard { Ok(()) } else { Err(no_heirs(node)) };
    }
    let left = || broker.topology().queues_on(me).count();
    let stalled = async {
        let mut before = usize::MAX;
        while left() < before {
            before = left();
            info!(queues = before, "leaving the cluster, once this node's queues have moved to the others");
            sleep(PROGRESS_TIME).await;
        }
    };
    tokio::select! {
        outcome = broker.leave_cluster() => outcome,
        () = stalled => Err(failure(format!(
            "{name} is still a member: {} of its queues did not move; check that all members run and have room", left()
        ))),
    }
}
