//! How new nodes that are configured with peers come to be one cluster.
//!
//! Such a node asks all its peers how they stand, again and again. If any is in a cluster, it joins that. If every one
//! has said that it is new too, it chooses the lowest name among them all, and the node that all have chosen founds
//! the cluster. Silence is never taken for an answer, so a wiped node waits for its peers however long they are away.
//! A choice names a random id that does not outlive a wipe, so an old one counts for nothing.

use std::net::SocketAddr;
use std::time::Duration;

use futures_util::future::join_all;
use leveret_cluster::home::NodeName;
use leveret_cluster::link::{Call, ClusterId, Purpose, Stream, read_note, write_note};
use serde::{Deserialize, Serialize};
use tokio::net::lookup_host;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::retries::Retries;
use super::{Node, Phase, join};
use crate::Broker;

const ANSWER_TIME: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq)]
pub struct Peers {
    pub directory: Directory,
    /// No cluster is founded before this many nodes, the founder included, have met.
    pub least: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Directory {
    Listed(Vec<NodeName>),
    /// A name with an address for each node. All have the same cluster port.
    Dns(String),
}

/// What a node says of itself. A new one gives the id of the cluster that it would found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Standing {
    name: String,
    cluster: ClusterId,
    stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Stage {
    New { choice: Option<ClusterId> },
    Member { is_serving: bool },
}

/// A peer's standing and the way to it, or why it gave none.
type Answer = Result<(Standing, NodeName), String>;

#[derive(Debug, PartialEq)]
enum Step {
    Found,
    /// Through any of these.
    Join(Vec<NodeName>),
    Wait {
        choice: Option<ClusterId>,
        reason: String,
    },
}

fn decide(me: &Standing, answers: Vec<Answer>, least: usize) -> Step {
    let wait = |reason| Step::Wait { choice: None, reason };
    let silence = answers.iter().filter_map(|answer| answer.as_ref().err().cloned()).collect::<Vec<_>>().join("; ");
    let mut peers: Vec<_> = answers.into_iter().flatten().collect();
    peers.sort_by_key(|(peer, _)| (peer.name.clone(), peer.cluster.0));
    peers.retain(|(peer, _)| peer.cluster != me.cluster);

    let members: Vec<_> = peers.iter().filter(|(peer, _)| matches!(peer.stage, Stage::Member { .. })).collect();
    if let Some((first, _)) = members.first() {
        if let Some((other, _)) = members.iter().find(|(peer, _)| peer.cluster != first.cluster) {
            let (first, other) = (&first.name, &other.name);
            return wait(format!("{first} and {other} are in different clusters; reset one, or use join_cluster"));
        }
        let serving = members.iter().filter(|(peer, _)| peer.stage == Stage::Member { is_serving: true });
        return match serving.map(|(_, way)| way.clone()).collect::<Vec<_>>() {
            none if none.is_empty() => wait(format!("{} is in a cluster, but does not serve yet", first.name)),
            seeds => Step::Join(seeds),
        };
    }
    if !silence.is_empty() {
        return wait(silence);
    }
    // A node with two addresses answers twice, and may have made its choice in between.
    let found = 1 + peers.chunk_by(|(one, _), (other, _)| one.cluster == other.cluster).count();
    if found < least {
        return wait(format!("{found} of the {least} nodes of cluster_formation.target_cluster_size_hint are known"));
    }
    let everyone = peers.iter().map(|(peer, _)| peer);
    let lowest = everyone.chain([me]).min_by_key(|node| (&node.name, node.cluster.0)).unwrap_or(me);
    let choice = Some(lowest.cluster);
    match peers.iter().find(|(peer, _)| peer.stage != Stage::New { choice }) {
        _ if lowest != me => Step::Wait { choice, reason: format!("{} is to found the cluster", lowest.name) },
        Some((peer, _)) => Step::Wait { choice, reason: format!("{} has yet to hear from all its peers", peer.name) },
        None => Step::Found,
    }
}

/// Runs until the node has a cluster and its app has been started, or until it is aborted under the lifecycle's lock.
pub(super) async fn form(node: Node, peers: Peers) {
    info!("this node is new, and serves once it has formed or joined a cluster with its peers");
    let mut retries = Retries::new("waiting to form a cluster");
    loop {
        let step = decide(&standing(&node), survey(&node, &peers.directory).await, peers.least);
        let choice = if let Step::Wait { choice, .. } = step { choice } else { None };
        node.0.status.send_modify(|status| status.choice = choice);
        let Err(reason) = take(&node, step).await else { return };
        retries.report(reason);
        sleep(retries.pause()).await;
    }
}

/// The error is the reason to go on waiting.
async fn take(node: &Node, step: Step) -> Result<(), String> {
    let mut lifecycle = node.0.lifecycle.lock().await;
    match step {
        Step::Wait { reason, .. } => return Err(reason),
        Step::Found => info!("founding a cluster, since every peer is new too"),
        Step::Join(seeds) => {
            // At random, so that one seed that is cut off from its cluster holds nobody up for good.
            let seed = &seeds[rand::random_range(0..seeds.len())];
            join::join(node, &mut lifecycle, seed, false).await.map_err(|error| error.text)?;
        }
    }
    lifecycle.formation = None;
    // The phase tells whoever waits for the start.
    node.run_app(&mut lifecycle).await.ok();
    Ok(())
}

async fn survey(node: &Node, directory: &Directory) -> Vec<Answer> {
    match directory {
        Directory::Listed(names) => {
            let others = names.iter().filter(|name| name.to_string() != node.0.name);
            join_all(others.map(|name| in_time(name, ask_by_name(node, name)))).await
        }
        Directory::Dns(host) => match look_up(host, node.0.settings.cluster_address).await {
            Ok(addresses) => join_all(addresses.into_iter().map(|at| in_time(at, ask_at(node, at)))).await,
            Err(reason) => vec![Err(reason)],
        },
    }
}

async fn look_up(host: &str, own: SocketAddr) -> Result<Vec<SocketAddr>, String> {
    let found = lookup_host((host, own.port())).await.map_err(|error| format!("cannot look up {host}: {error}"))?;
    let mut addresses: Vec<_> = found.collect();
    // The peers are taken to listen as this node does, and an address where nobody can answer would stop them all.
    if addresses.iter().any(|address| address.is_ipv4() == own.is_ipv4()) {
        addresses.retain(|address| address.is_ipv4() == own.is_ipv4());
    }
    addresses.sort();
    addresses.dedup();
    Ok(addresses)
}

async fn in_time(peer: impl ToString, asking: impl Future<Output = Answer>) -> Answer {
    timeout(ANSWER_TIME, asking).await.map_err(|_| format!("{} does not answer", peer.to_string()))?
}

async fn ask_by_name(node: &Node, name: &NodeName) -> Answer {
    let Call { mut stream, .. } = node.0.dialer.call(name, Purpose::Discover).await.map_err(|it| it.to_string())?;
    Ok((read_note(&mut stream).await.map_err(|error| format!("lost {name}: {error}"))?, name.clone()))
}

async fn ask_at(node: &Node, address: SocketAddr) -> Answer {
    let name = node.0.dialer.name_at(address).await.map_err(|error| error.to_string())?;
    ask_by_name(node, &name).await
}

fn standing(node: &Node) -> Standing {
    let status = node.0.status.borrow();
    let stage = match status.identity.is_new() {
        true => Stage::New { choice: status.choice },
        false => Stage::Member { is_serving: matches!(status.phase, Phase::Serving(_)) },
    };
    Standing { name: node.name(), cluster: status.identity.cluster, stage }
}

/// A node that ran once without its list of peers has a cluster of its own, which its operator will not expect.
pub(super) fn warn_if_alone(node: &Node, broker: &Broker) {
    let expects_others = node.0.settings.peers.as_ref().is_some_and(|peers| match &peers.directory {
        Directory::Listed(names) => names.iter().any(|name| name.to_string() != node.0.name),
        Directory::Dns(_) => peers.least > 1,
    });
    if expects_others && broker.origin().boot > 1 && broker.topology().members().count() == 1 {
        warn!("this node is a cluster of one, and looks for no peers because it has data; to join them, reset it");
    }
}

pub(super) async fn answer(node: &Node, mut stream: Stream) {
    write_note(&mut stream, &standing(node)).await.ok();
}

#[cfg(test)]
mod tests {
    use super::*;

    const SERVING: Stage = Stage::Member { is_serving: true };

    fn choosing(cluster: u64) -> Stage {
        Stage::New { choice: Some(ClusterId(cluster)) }
    }

    fn peer(name: &str, cluster: u64, stage: Stage) -> Answer {
        Ok((Standing { name: name.into(), cluster: ClusterId(cluster), stage }, name.parse().unwrap()))
    }

    /// What the new node `b`, with the id 2, does.
    fn step_of_b(answers: &[Answer], least: usize) -> Step {
        decide(&peer("b", 2, Stage::New { choice: None }).unwrap().0, answers.to_vec(), least)
    }

    fn choice_of_b(answers: &[Answer], least: usize) -> Option<u64> {
        match step_of_b(answers, least) {
            Step::Wait { choice, .. } => choice.map(|cluster| cluster.0),
            step => panic!("{step:?}"),
        }
    }

    #[test]
    fn only_the_lowest_name_founds_and_only_once_all_have_chosen_it() {
        let (c, myself) = (peer("c", 3, choosing(2)), peer("b", 2, choosing(2)));
        assert_eq!(step_of_b(&[c.clone(), myself.clone()], 2), Step::Found);
        assert_eq!(choice_of_b(&[c.clone(), peer("a", 1, choosing(1))], 1), Some(1));
        assert_eq!(choice_of_b(&[c.clone(), peer("d", 4, choosing(1))], 1), Some(2), "d knows a lower name");
        assert_eq!(choice_of_b(&[c.clone(), Err("silent".into())], 1), None);
        let undecided = peer("c", 3, Stage::New { choice: None });
        assert_eq!(choice_of_b(&[c, undecided, myself], 3), None, "a node with two addresses counts once");
    }

    #[test]
    fn all_the_nodes_of_the_size_hint_must_have_met() {
        let others = [peer("c", 3, choosing(2)), peer("d", 4, choosing(2)), peer("e", 5, choosing(2))];
        (0..3).for_each(|count| assert_eq!(choice_of_b(&others[..count], 4), None));
        assert_eq!(step_of_b(&others, 4), Step::Found);
    }

    #[test]
    fn a_cluster_is_joined_whoever_else_is_silent_and_never_founded_again() {
        let stopped = peer("d", 9, Stage::Member { is_serving: false });
        let answers = [Err("silent".into()), peer("c", 9, SERVING), stopped.clone()];
        assert_eq!(step_of_b(&answers, 5), Step::Join(vec!["c".parse().unwrap()]));
        assert_eq!(choice_of_b(&[stopped, peer("e", 5, choosing(2))], 1), None);
        assert_eq!(choice_of_b(&[peer("c", 8, SERVING), peer("d", 9, SERVING)], 1), None);
    }
}
