//! The commands of the metadata machine.
//!
//! A change is first judged against the state and then carried out, which cannot fail: so a refusal changes nothing.
//! After a fault a change may be applied twice, and each is harmless when repeated.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    Binding, Destination, ExchangeDef, Name, NewQueue, Owner, PasswordHash, Policy, QueueDef, Topology, User, Vhost,
};
use crate::Error;
use crate::ids::{NodeId, Origin, QueueId, ReplicaId};

/// Stored in the journal by position: add variants at the end.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Change {
    SetClusterName {
        name: String,
    },
    /// The same name and token give the same id again. The same name with another token is refused.
    AddMember {
        name: String,
        address: String,
        join_token: u64,
    },
    /// Drops what did not outlive the node's earlier boots, and places queues anew.
    NodeStarted {
        origin: Origin,
        name: String,
        address: String,
    },
    AddVhost {
        name: Name,
    },
    PutUser(User),
    DeclareExchange {
        vhost: Name,
        exchange: ExchangeDef,
    },
    DeleteExchange {
        vhost: Name,
        name: Name,
        if_unused: bool,
    },
    DeclareQueue(NewQueue),
    /// With its bindings, and the auto-delete exchanges that are left without any.
    DeleteQueue {
        id: QueueId,
    },
    /// Deletes the exclusive queues of a closed connection.
    ReleaseOwner {
        owner: Owner,
    },
    /// Takes a replica out of `leaving`, if `version` is still the placement's.
    RetireReplica {
        queue: QueueId,
        replica: ReplicaId,
        version: u32,
    },
    /// An exclusive queue can be bound and unbound only if `asker` owns it.
    Bind {
        vhost: Name,
        binding: Binding,
        asker: Option<Owner>,
    },
    Unbind {
        vhost: Name,
        binding: Binding,
        asker: Option<Owner>,
    },
    SetPolicy {
        vhost: Name,
        policy: Policy,
    },
    ClearPolicy {
        vhost: Name,
        name: Name,
    },
    /// Deletes the exclusive queues of a node that is taken for dead, and notes who owned them in case it is not.
    NodeLost {
        origin: Origin,
    },
}

pub type Outcome = Result<Applied, Error>;

#[derive(Clone, Debug, PartialEq)]
pub enum Applied {
    Unchanged,
    Changed,
    /// A policy was set under a name that had none.
    Created,
    Member(NodeId),
    Queue(Arc<QueueDef>),
}

/// What a node must look at again after applying changes.
#[derive(Debug, Default)]
pub struct Touched {
    /// Made, deleted, placed anew or under another policy.
    pub queues: Vec<QueueId>,
    pub members: bool,
}

/// A refusal, an answer that needs no change, or `None` when the state must change.
pub(super) type Verdict = Result<Option<Applied>, Error>;

pub(super) fn unchanged_if(condition: bool) -> Verdict {
    Ok(condition.then_some(Applied::Unchanged))
}

/// What a new cluster begins with.
pub fn first_changes(name: &str, address: &str) -> Vec<Change> {
    let password = PasswordHash::new(rand::random(), b"guest");
    vec![
        Change::AddMember { name: name.into(), address: address.into(), join_token: 0 },
        Change::SetClusterName { name: name.into() },
        Change::AddVhost { name: "/".into() },
        Change::PutUser(User { name: User::GUEST.into(), password, tags: vec!["administrator".into()] }),
    ]
}

impl Topology {
    pub fn apply(&mut self, change: Change, touched: &mut Touched) -> Outcome {
        match self.judge(&change)? {
            Some(answer) => Ok(answer),
            None => Ok(self.carry_out(change, touched)),
        }
    }

    /// What [`Self::apply`] would answer, or `Ok(None)` if it would change the state. So a snapshot can answer a
    /// redeclaration or a mistake without a write.
    pub fn judge(&self, change: &Change) -> Result<Option<Applied>, Error> {
        match change {
            Change::SetClusterName { name } => unchanged_if(*self.cluster_name == **name),
            Change::AddMember { name, join_token, .. } => self.judge_add_member(name, *join_token),
            Change::NodeStarted { origin, .. } => self.judge_node_started(*origin),
            Change::AddVhost { name } => unchanged_if(self.vhosts.contains_key(name)),
            Change::PutUser(user) => unchanged_if(self.user(&user.name).is_some_and(|known| **known == *user)),
            Change::DeclareExchange { vhost, exchange } => self.existing_vhost(vhost)?.judge_declare_exchange(exchange),
            Change::DeleteExchange { vhost, name, if_unused } => {
                self.existing_vhost(vhost)?.judge_delete_exchange(name, *if_unused)
            }
            Change::DeclareQueue(queue) => self.judge_declare_queue(queue),
            Change::DeleteQueue { id } => unchanged_if(!self.queues.contains_key(id)),
            // A snapshot cannot tell: the owner's last declaration may still be on its way.
            Change::ReleaseOwner { .. } => Ok(None),
            Change::RetireReplica { queue, replica, version } => {
                let replicas = self.queue_by_id(*queue).and_then(|queue| queue.placement.replicas.as_ref());
                unchanged_if(!replicas.is_some_and(|now| now.version == *version && now.leaving.contains(replica)))
            }
            Change::Bind { vhost, binding, asker } => self.judge_bind(vhost, binding, *asker),
            Change::Unbind { vhost, binding, asker } => self.judge_unbind(vhost, binding, *asker),
            Change::SetPolicy { vhost, policy } => self.existing_vhost(vhost)?.judge_set_policy(policy),
            Change::ClearPolicy { vhost, name } => unchanged_if(self.existing_vhost(vhost)?.policy(name).is_none()),
            Change::NodeLost { origin } => unchanged_if(!self.has_exclusive_queues(*origin)),
        }
    }

    fn carry_out(&mut self, change: Change, touched: &mut Touched) -> Applied {
        match change {
            Change::SetClusterName { name } => self.cluster_name = name.into(),
            Change::AddMember { name, address, join_token } => {
                return Applied::Member(self.add_member(name, address, join_token, touched));
            }
            Change::NodeStarted { origin, name, address } => self.node_started(origin, name, address, touched),
            Change::AddVhost { name } => drop(self.vhosts.insert(name.clone(), Arc::new(Vhost::standard(name)))),
            Change::PutUser(user) => drop(self.users.insert(user.name.clone(), Arc::new(user))),
            Change::DeclareExchange { vhost, exchange } => self.vhost_mut(&vhost).add_exchange(Arc::new(exchange)),
            Change::DeleteExchange { vhost, name, .. } => self.vhost_mut(&vhost).delete_exchange(name),
            Change::DeclareQueue(queue) => return Applied::Queue(self.declare_queue(queue, touched)),
            Change::DeleteQueue { id } => self.delete_queue(id, touched),
            Change::ReleaseOwner { owner } => self.release_owner(owner, touched),
            Change::RetireReplica { queue, replica, .. } => self.retire_replica(queue, replica, touched),
            Change::Bind { vhost, binding, .. } => self.vhost_mut(&vhost).bind(&binding),
            Change::Unbind { vhost, binding, .. } => self.vhost_mut(&vhost).unbind(&binding),
            Change::SetPolicy { vhost, policy } => return self.set_policy(&vhost, policy, touched),
            Change::ClearPolicy { vhost, name } => self.clear_policy(&vhost, &name, touched),
            Change::NodeLost { origin } => self.node_lost(origin, touched),
        }
        Applied::Changed
    }

    /// The cluster is one node, and the change touches only what its restart would drop anyway: it needs no sync.
    pub fn is_transient(&self, change: &Change) -> bool {
        let transient_queue = |queue: Option<&Arc<QueueDef>>| queue.is_some_and(|queue| !queue.durable);
        let transient_exchange = |vhost, name| self.exchange(vhost, name).is_some_and(|found| !found.def.durable);
        self.members.len() == 1
            && match change {
                Change::DeclareQueue(queue) => !queue.durable,
                Change::DeleteQueue { id } => transient_queue(self.queue_by_id(*id)),
                Change::ReleaseOwner { .. } => true,
                Change::DeclareExchange { exchange, .. } => !exchange.durable,
                Change::DeleteExchange { vhost, name, .. } => transient_exchange(vhost, name),
                Change::Bind { vhost, binding, .. } | Change::Unbind { vhost, binding, .. } => {
                    transient_exchange(vhost, &binding.source)
                        || match &binding.destination {
                            Destination::Queue(name) => transient_queue(self.queue(vhost, name)),
                            Destination::Exchange(name) => transient_exchange(vhost, name),
                        }
                }
                _ => false,
            }
    }
}
