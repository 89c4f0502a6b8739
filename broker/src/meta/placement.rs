//! Which nodes should hold a queue. This is only the desired state: each group's leader steers towards it.

use leveret_protocol::{FieldTable, FieldValue};
use serde::{Deserialize, Serialize};

use super::{Member, QueueDef, QueueKind, Tier};
use crate::ids::{NodeId, Origin, QueueId, ReplicaId};

const DEFAULT_QUORUM_SIZE: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    /// Who declared the queue. A local queue lives there.
    pub home: Origin,
    /// `None` for a local queue. Once a queue has a Raft group it keeps it.
    pub replicas: Option<Replicas>,
    /// The cluster's era when the queue last had to begin again after a loss. Its ids and terms start above those of the
    /// eras before, which clients may still hold.
    pub era: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replicas {
    /// The only ones that may found the group, home first. It changes only if the group loses its majority for good.
    pub founders: Vec<ReplicaId>,
    /// Never empty. A replica's serial is the `version` that added it.
    pub wanted: Vec<ReplicaId>,
    /// No longer wanted, and not yet retired by the group's leader.
    pub leaving: Vec<ReplicaId>,
    /// Grows whenever `wanted` changes.
    pub version: u32,
    /// Set by an operator who has added or removed a replica. It beats what the queue asks for.
    pub size: Option<usize>,
}

/// What a queue's type, policy or arguments ask for.
#[derive(Debug, PartialEq, Eq)]
pub enum Mirroring<'a> {
    Count(usize),
    All,
    Nodes(Vec<&'a str>),
}

impl<'a> Mirroring<'a> {
    pub(crate) fn of(queue: &'a QueueDef) -> Self {
        if let Some(size) = queue.placement.replicas.as_ref().and_then(|replicas| replicas.size) {
            return Self::Count(size);
        }
        if queue.is_stream() {
            return queue.arguments.get("x-initial-cluster-size").and_then(positive).map_or(Self::All, Self::Count);
        }
        if queue.kind == QueueKind::Quorum {
            let size = queue.arguments.get("x-quorum-initial-group-size").and_then(positive);
            let target = queue.integer_setting("target-group-size").and_then(|size| size.try_into().ok());
            return Self::Count(size.unwrap_or(DEFAULT_QUORUM_SIZE).max(target.unwrap_or(0)));
        }
        Self::of_classic(queue).unwrap_or(Self::Count(1))
    }

    /// `None` unless the queue is a classic one that is asked to be mirrored. Exclusive queues never are.
    pub fn of_classic(queue: &'a QueueDef) -> Option<Self> {
        if queue.kind != QueueKind::Classic || queue.owner.is_some() {
            return None;
        }
        Self::by_policies(queue).map(|(_, mirroring)| mirroring).or_else(|| Self::from_arguments(&queue.arguments))
    }

    /// With the tier of the policy that decides.
    pub(crate) fn by_policies(queue: &'a QueueDef) -> Option<(Tier, Self)> {
        let mut tiers = [Tier::Operator, Tier::User].into_iter();
        tiers.find_map(|tier| Some((tier, Self::from_policy(&queue.policy_of(tier)?.definition)?)))
    }

    pub fn from_policy(definition: &'a FieldTable) -> Option<Self> {
        Self::parse(definition.get("ha-mode")?, definition.get("ha-params"))
    }

    pub fn from_arguments(arguments: &'a FieldTable) -> Option<Self> {
        Self::parse(arguments.get("x-ha-policy")?, arguments.get("x-ha-policy-params"))
    }

    fn parse(mode: &FieldValue, parameter: Option<&'a FieldValue>) -> Option<Self> {
        match (mode.as_str()?, parameter) {
            ("all", _) => Some(Self::All),
            // An even count survives no more failures than one less would, and two replicas survive none.
            ("exactly", Some(count)) => Some(Self::Count(positive(count)? | 1)),
            ("nodes", Some(FieldValue::Array(names))) if !names.is_empty() => {
                names.iter().map(FieldValue::as_str).collect::<Option<_>>().map(Self::Nodes)
            }
            _ => None,
        }
    }

    /// Never empty. Nodes that have the queue come first, so that as little as possible is copied.
    pub(super) fn choose<'m>(
        &self,
        queue: QueueId,
        placement: &Placement,
        members: impl Iterator<Item = &'m Member>,
        preferred: &[NodeId],
    ) -> Vec<NodeId> {
        let members: Vec<_> = members.filter(|member| !member.is_leaving).collect();
        let stays = |node: &NodeId| members.iter().any(|member| member.id == *node);
        let mut nodes: Vec<_> = placement.nodes().filter(stays).collect();
        let started = members.iter().filter(|member| member.boot > 0 && !member.is_absent).map(|member| member.id);
        let (better, worse): (Vec<_>, _) =
            started.filter(|node| !nodes.contains(node)).partition(|node| preferred.contains(node));
        for mut others in [better, worse] {
            // Ids are consecutive, so taking turns by id spreads the queues evenly.
            let turn = queue.0.checked_rem(others.len() as u64).unwrap_or(0);
            others.rotate_left(turn as usize);
            nodes.extend(others);
        }

        match self {
            Self::Count(count) => {
                let is_absent = |node: &NodeId| members.iter().any(|member| member.id == *node && member.is_absent);
                // An only copy cannot be made anew.
                while *count > 1
                    && nodes.len() > *count
                    && let Some(index) = nodes.iter().rposition(is_absent)
                {
                    nodes.remove(index);
                }
                nodes.truncate(*count);
            }
            Self::All => {}
            Self::Nodes(names) => {
                let named: Vec<_> = names.iter().flat_map(|name| named(name, &members, placement)).collect();
                match nodes.iter().any(|node| named.contains(node)) {
                    true => {
                        // A replica stays in for each named node that is away, lest the queue be left with one copy.
                        let away = named.iter().filter(|node| !nodes.contains(node)).count();
                        let stand_ins: Vec<_> =
                            placement.wanted_nodes().filter(|it| !named.contains(it)).take(away).collect();
                        nodes.retain(|node| named.contains(node) || stand_ins.contains(node));
                    }
                    // A misspelt name must not cost a queue its replicas.
                    false => nodes.truncate(placement.wanted_nodes().count()),
                }
            }
        }
        if nodes.is_empty() { placement.wanted_nodes().collect() } else { nodes }
    }
}

/// A name that several members answer to adds no replica, and takes none away.
fn named(name: &str, members: &[&Member], placement: &Placement) -> Vec<NodeId> {
    let mut nodes: Vec<_> = members.iter().filter(|member| member.answers_to(name)).map(|member| member.id).collect();
    if nodes.len() > 1 {
        nodes.retain(|node| placement.wanted_nodes().any(|wanted| wanted == *node));
    }
    nodes
}

fn positive(value: &FieldValue) -> Option<usize> {
    value.as_integer().filter(|count| *count > 0).map(|count| count.try_into().unwrap_or(usize::MAX))
}

impl Placement {
    /// The nodes that have the queue, or are about to: the wanted ones first.
    pub fn nodes(&self) -> impl Iterator<Item = NodeId> + Clone {
        let replicas = self.replicas.iter().flat_map(Replicas::all);
        replicas.map(|replica| replica.node()).chain(self.replicas.is_none().then_some(self.home.node))
    }

    pub fn wanted_nodes(&self) -> impl Iterator<Item = NodeId> {
        self.nodes().take(self.replicas.as_ref().map_or(1, |replicas| replicas.wanted.len()))
    }

    /// For a new queue. It has no messages yet, so all that are wanted can found its group together.
    pub(super) fn first(home: Origin, wanted: &[NodeId], needs_group: bool) -> Self {
        let founds_group = wanted[0] == home.node && (needs_group || wanted.len() > 1);
        let mut placement = Self { home, replicas: founds_group.then(|| Replicas::founded_by(wanted)), era: 0 };
        placement.move_to(wanted);
        placement
    }

    pub(super) fn set_replica(&mut self, node: NodeId, is_wanted: bool) {
        let mut wanted: Vec<_> = self.wanted_nodes().collect();
        match wanted.contains(&node) {
            is_there if is_there == is_wanted => return,
            true => wanted.retain(|other| *other != node),
            false => wanted.push(node),
        }
        self.move_to(&wanted);
        self.replicas.iter_mut().for_each(|replicas| replicas.size = Some(wanted.len()));
    }

    /// Puts another node in the place of one that is lost.
    pub(super) fn pass_on(&mut self, lost: NodeId, to: NodeId, era: u32) {
        let nodes: Vec<_> = self.wanted_nodes().filter(|node| ![lost, to].contains(node)).chain([to]).collect();
        match &mut self.replicas {
            Some(replicas) => replicas.move_to(&nodes),
            None => (self.home, self.era) = (Origin { node: to, boot: 0 }, era),
        }
    }

    /// Makes a new group from what `heir` has. All get new ids, so that nothing of the old group counts in it.
    pub(super) fn refound(&mut self, heir: NodeId, era: u32) {
        let Some(replicas) = &mut self.replicas else { return };
        (self.era, replicas.version) = (era, replicas.version + 1);
        let founder = ReplicaId::new(heir, replicas.version);
        replicas.wanted.iter_mut().for_each(|it| *it = ReplicaId::new(it.node(), founder.serial()));
        replicas.leaving = Vec::from_iter((!replicas.wanted.contains(&founder)).then_some(founder));
        replicas.founders = vec![founder];
    }

    /// A local queue that is wanted elsewhere too founds its group alone, since only its home has the messages.
    pub(super) fn move_to(&mut self, wanted: &[NodeId]) {
        let home = [self.home.node];
        if self.replicas.is_some() || wanted != home {
            self.replicas.get_or_insert_with(|| Replicas::founded_by(&home)).move_to(wanted);
        }
    }
}

impl Replicas {
    pub fn all(&self) -> impl Iterator<Item = ReplicaId> + Clone {
        self.wanted.iter().chain(&self.leaving).copied()
    }

    pub fn on(&self, node: NodeId) -> Option<ReplicaId> {
        self.all().find(|replica| replica.node() == node)
    }

    pub fn is_refounded(&self) -> bool {
        self.founders.iter().any(|founder| founder.serial() > 0)
    }

    fn founded_by(nodes: &[NodeId]) -> Self {
        let founders: Vec<_> = nodes.iter().map(|node| ReplicaId::new(*node, 0)).collect();
        Self { wanted: founders.clone(), founders, leaving: Vec::new(), version: 0, size: None }
    }

    fn move_to(&mut self, nodes: &[NodeId]) {
        if self.wanted.iter().map(|replica| replica.node()).eq(nodes.iter().copied()) {
            return;
        }
        self.version += 1;
        let present: Vec<_> = self.all().collect();
        self.wanted = nodes.iter().map(|&node| self.on(node).unwrap_or(ReplicaId::new(node, self.version))).collect();
        self.leaving = present.into_iter().filter(|replica| !self.wanted.contains(replica)).collect();
    }
}
