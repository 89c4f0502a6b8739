//! Judges a [`Change`] against the state and then carries it out, wholly or not at all: a refusal changes nothing.

use std::sync::Arc;

use super::change::unchanged_if;
use super::{Applied, Change, Destination, Outcome, QueueDef, Tier, Topology, Touched};
use crate::Error;

impl Topology {
    pub fn apply(&mut self, change: Change, touched: &mut Touched) -> Outcome {
        match self.judge(&change)? {
            Some(answer) => Ok(answer),
            None => self.carry_out(change, touched),
        }
    }

    /// What [`Self::apply`] would answer, or `Ok(None)` if it would change the state. So a snapshot can answer a
    /// redeclaration or a mistake without a write.
    pub fn judge(&self, change: &Change) -> Result<Option<Applied>, Error> {
        match change {
            Change::SetClusterName { name } => unchanged_if(*self.cluster_name == **name),
            Change::AddMember { name, join_token, .. } => self.judge_add_member(name, *join_token),
            Change::NodeStarted { origin, runs, .. } => self.judge_node_started(*origin, runs),
            Change::PutVhost(update) => self.judge_put_vhost(update),
            Change::PutUser(update) => self.judge_put_user(update),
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
            Change::SetPolicy { vhost, policy } => self.existing_vhost(vhost)?.judge_set_policy(Tier::User, policy),
            Change::ClearPolicy { vhost, name } => self.existing_vhost(vhost)?.judge_clear_policy(Tier::User, name),
            Change::NodeLost { origin } => unchanged_if(!self.has_exclusive_queues(*origin)),
            Change::DeleteVhost { name } => self.judge_delete_vhost(name),
            Change::DeleteUser { name } => unchanged_if(self.user(name).is_none()),
            Change::EndLogin { user, login } => self.judge_end_login(user, *login),
            Change::SetPermission { vhost, user, permission } => self.judge_set_permission(vhost, user, permission),
            Change::ClearPermission { vhost, user } => unchanged_if(self.existing_vhost(vhost)?.grant(user).is_none()),
            Change::SetTopicPermission { vhost, user, permission } => {
                self.judge_set_topic_permission(vhost, user, permission)
            }
            Change::ClearTopicPermissions { vhost, user, exchange } => {
                self.existing_vhost(vhost)?.judge_clear_topic_permissions(user, exchange.as_deref())
            }
            Change::SetLimit { of, limit, value } => self.judge_set_limit(of, *limit, *value),
            Change::SetOperatorPolicy { vhost, policy } => {
                self.existing_vhost(vhost)?.judge_set_policy(Tier::Operator, policy)
            }
            Change::ClearOperatorPolicy { vhost, name } => {
                self.existing_vhost(vhost)?.judge_clear_policy(Tier::Operator, name)
            }
            // Each is judged in its turn.
            Change::Together(changes) => unchanged_if(changes.is_empty()),
            Change::SetParameter { vhost, parameter } => {
                self.judge_parameter(vhost.as_deref(), parameter.key(), Some(parameter))
            }
            Change::ClearParameter { vhost, component, name } => {
                self.judge_parameter(vhost.as_deref(), (component.clone(), name.clone()), None)
            }
            Change::Signed { change, .. } => self.judge(change),
            Change::QueueWasDeleted { .. } => Ok(None),
            Change::SetAbsent { node, is_absent } => unchanged_if(self.existing_member(*node)?.is_absent == *is_absent),
            Change::SetReplicas { queues, node, is_wanted } => self.judge_set_replicas(queues, *node, *is_wanted),
            Change::Evacuate { node } => self.judge_departure(*node, self.existing_member(*node)?.is_leaving),
            Change::RemoveMember { node, lost } => self
                .judge_departure(*node, self.member(*node).is_none() || !(lost.is_some() || self.is_evacuated(*node))),
            Change::ReplaceMember { node, join_token, is_forced, .. } => {
                self.judge_replace_member(*node, *join_token, *is_forced)
            }
            Change::RefoundQueue { queue, version, .. } => self.judge_refound_queue(*queue, *version),
            Change::SetQueueArguments { id, arguments } => {
                unchanged_if(self.queue_by_id(*id).is_none_or(|queue| queue.arguments == *arguments))
            }
        }
    }

    fn carry_out(&mut self, change: Change, touched: &mut Touched) -> Outcome {
        match change {
            Change::SetClusterName { name } => self.cluster_name = name.into(),
            Change::AddMember { name, address, join_token } => {
                return Ok(Applied::Member(self.add_member(name, address, join_token, touched)));
            }
            Change::NodeStarted { origin, runs, name, address } => {
                self.node_started(origin, runs.first().copied().unwrap_or(0), name, address, touched)
            }
            Change::PutVhost(update) => return Ok(self.put_vhost(update)),
            Change::PutUser(update) => return Ok(self.put_user(update)),
            Change::DeclareExchange { vhost, exchange } => self.vhost_mut(&vhost).add_exchange(Arc::new(exchange)),
            Change::DeleteExchange { vhost, name, .. } => self.vhost_mut(&vhost).delete_exchange(name),
            Change::DeclareQueue(queue) => return Ok(Applied::Queue(self.declare_queue(queue, touched))),
            Change::DeleteQueue { id } => self.delete_queue(id, touched),
            Change::ReleaseOwner { owner } => self.release_owner(owner, touched),
            Change::RetireReplica { queue, replica, .. } => self.retire_replica(queue, replica, touched),
            Change::Bind { vhost, binding, .. } => self.vhost_mut(&vhost).bind(&binding),
            Change::Unbind { vhost, binding, .. } => self.vhost_mut(&vhost).unbind(&binding),
            Change::SetPolicy { vhost, policy } => return self.set_policy(&vhost, Tier::User, policy, touched),
            Change::ClearPolicy { vhost, name } => self.clear_policy(&vhost, Tier::User, &name, touched),
            Change::NodeLost { origin } => self.node_lost(origin, touched),
            Change::DeleteVhost { name } => self.delete_vhost(&name, touched),
            Change::DeleteUser { name } => self.delete_user(&name),
            Change::EndLogin { user, login } => self.end_login(&user, login),
            Change::SetPermission { vhost, user, permission } => {
                return self.vhost_mut(&vhost).set_permission(user, permission);
            }
            Change::ClearPermission { vhost, user } => drop(self.vhost_mut(&vhost).grants.remove(&user)),
            Change::SetTopicPermission { vhost, user, permission } => {
                return self.vhost_mut(&vhost).set_topic_permission(user, permission);
            }
            Change::ClearTopicPermissions { vhost, user, exchange } => {
                self.vhost_mut(&vhost).clear_topic_permissions(user, exchange.as_deref());
            }
            Change::SetLimit { of, limit, value } => self.set_limit(&of, limit, value),
            Change::SetOperatorPolicy { vhost, policy } => {
                return self.set_policy(&vhost, Tier::Operator, policy, touched);
            }
            Change::ClearOperatorPolicy { vhost, name } => self.clear_policy(&vhost, Tier::Operator, &name, touched),
            Change::Together(changes) => self.apply_together(changes, touched)?,
            Change::SetParameter { vhost, parameter } => return Ok(self.set_parameter(vhost.as_deref(), parameter)),
            Change::ClearParameter { vhost, component, name } => {
                self.parameters_mut(vhost.as_deref()).remove(&(component, name));
            }
            Change::Signed { signature, change } => return self.apply_signed(&signature, *change, touched),
            Change::QueueWasDeleted { .. } => {}
            Change::SetAbsent { node, is_absent } => self.set_absent(node, is_absent, touched),
            Change::SetReplicas { queues, node, is_wanted } => self.set_replicas(queues, node, is_wanted, touched),
            Change::Evacuate { node } => self.evacuate(node, touched),
            Change::RemoveMember { node, lost: None } => self.remove_member(node, touched),
            Change::RemoveMember { node, lost: Some(lost) } => self.forget_member(node, lost, touched),
            Change::ReplaceMember { node, address, join_token, .. } => {
                return Ok(Applied::Member(self.replace_member(node, address, join_token, touched)));
            }
            Change::RefoundQueue { queue, heir, .. } => self.refound_queue(queue, heir, touched),
            Change::SetQueueArguments { id, arguments } => self.set_queue_arguments(id, arguments, touched),
        }
        Ok(Applied::Changed)
    }

    fn apply_together(&mut self, changes: Vec<Change>, touched: &mut Touched) -> Result<(), Error> {
        let (mut draft, mut drafted) = (self.clone(), Touched::default());
        changes.into_iter().try_for_each(|change| draft.apply(change, &mut drafted).map(drop))?;
        *self = draft;
        touched.queues.append(&mut drafted.queues);
        touched.members |= drafted.members;
        Ok(())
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
