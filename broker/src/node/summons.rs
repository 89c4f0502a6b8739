//! A node whose data folder was wiped takes itself for new. Its cluster goes on calling it, and so it finds its way back.

use std::time::Duration;

use leveret_cluster::link::Summons;
use tokio::time::timeout;
use tracing::{error, warn};

use super::{Directory, Node, Peers, Phase};
use crate::meta::Topology;

/// A cluster calls a missing member once a second.
const CALL_PATIENCE: Duration = Duration::from_millis(1500);

/// Nobody has joined it or defined anything in it.
pub(super) fn is_untouched(topology: &Topology) -> bool {
    topology.members().count() == 1 && topology.queues().next().is_none() && topology.history().is_empty()
}

impl Node {
    pub(super) fn on_summons(&self, summons: Summons) {
        let me = self.identity();
        let has_left_it = summons.cluster != me.cluster && me.left.is_some_and(|(left, _)| left == summons.cluster);
        if summons.name != me.name || has_left_it {
            return;
        }
        let (cluster, caller) = (summons.cluster, summons.caller.name.clone());
        let mut earlier = None;
        self.0.status.send_modify(|status| earlier = status.summons.replace(summons));
        let Some(broker) = self.broker().filter(|_| cluster != me.cluster) else { return };
        let topology = broker.topology();
        if me.is_founder() && is_untouched(&topology) {
            let node = self.clone();
            tokio::spawn(async move { node.start_as_new(broker.origin()).await });
        } else if earlier.is_none_or(|earlier| earlier.cluster != cluster) && me.is_founder() {
            error!(
                "{} is in another cluster, which has a member of this name. If this node has lost its data, it now \
                 serves apart from that cluster: move its messages away, and use join_cluster",
                caller.escape_debug()
            );
        }
    }

    /// For a new node without peers in its configuration: the cluster that calls it, if any does.
    pub(super) async fn summoner(&self) -> Option<Peers> {
        let may_be_wiped = self.0.is_known_here && self.identity().left.is_none();
        let mut status = self.0.status.subscribe();
        let called = status.wait_for(|status| status.summons.is_some() || !matches!(status.phase, Phase::Starting));
        let summons = timeout(CALL_PATIENCE * may_be_wiped.into(), called).await.ok()?.ok()?.summons.clone()?;
        warn!("this node is new, but {} knows it as a member", summons.caller.name.escape_debug());
        Some(Peers { directory: Directory::Listed(summons.caller.ways()), least: 2 })
    }
}
