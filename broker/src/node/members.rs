//! Passes each change of the members on to the links and to the identity.

use std::time::Duration;

use leveret_cluster::link::{Links, Peer};
use tokio::time::sleep;
use tracing::warn;

use super::Node;
use super::identity::Identity;
use crate::Broker;
use crate::ids::NodeId;
use crate::meta::Topology;

const RETRY_AFTER: Duration = Duration::from_secs(10);

/// Keeps the members in the identity too, from when the metadata is on this node's disk.
pub(super) async fn remember_members(node: Node, broker: Broker) {
    broker.ready().await;
    let (mut changes, me, cluster) = (broker.topology_changes(), broker.origin(), node.cluster_id());
    let is_this_run = move |it: &Identity| (it.cluster, it.node, it.boot) == (cluster, me.node, me.boot);
    loop {
        let members = peers(&broker.topology(), &[]);
        let is_new = members != node.0.status.borrow().identity.members;
        if is_new && let Err(error) = node.amend(move |it| is_this_run(&it).then_some(Identity { members, ..it })).await
        {
            warn!("{}", error.text);
            sleep(RETRY_AFTER).await;
        } else if changes.changed().await.is_err() {
            return;
        }
    }
}

/// Keeps the links told where the members are.
pub(super) async fn follow_members(broker: Broker, links: Links, seeds: Vec<Peer>) {
    let (mut changes, mut told) = (broker.topology_changes(), Vec::<Peer>::new());
    loop {
        let peers = peers(&broker.topology(), &seeds);
        if peers != told {
            let is_gone = |id: &NodeId| peers.iter().all(|peer| peer.id != *id);
            told.iter().map(|peer| peer.id).filter(is_gone).for_each(|id| links.forget(id));
            links.set_peers(&peers);
            told = peers;
        }
        if changes.changed().await.is_err() {
            return;
        }
    }
}

/// Each member's own address, then those from the join, which may work where a host name does not resolve.
pub(super) fn peers(topology: &Topology, seeds: &[Peer]) -> Vec<Peer> {
    let listed = topology.members().map(|member| Peer {
        id: member.id,
        name: member.name.clone(),
        address: member.address.clone(),
    });
    let mut peers: Vec<_> = listed.collect();
    for seed in seeds {
        if !peers.contains(seed) && !topology.was_removed(seed.id) {
            peers.push(seed.clone());
        }
    }
    peers
}
