//! Who changed which definition when. A record is made in the same step as its change, so every node has the same.

use std::sync::Arc;

use imbl::Vector;
use leveret_protocol::{FieldTable, FieldValue};
use serde::{Deserialize, Serialize};

use super::{
    Applied, Binding, Change, Destination, FLOW_COMPONENT, Limited, Name, Outcome, Policy, QueueDef, Topology, Touched,
};

/// For each of the lists.
const MOST_RECORDS: usize = 5000;
/// Every node keeps the history in memory.
const MOST_DETAIL_BYTES: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature {
    pub by: Name,
    /// In milliseconds since the Unix epoch, by the clock of the node that was asked.
    pub at: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// Counts from 1.
    pub number: u64,
    pub signature: Signature,
    pub action: Action,
    pub kind: Kind,
    pub vhost: Option<Name>,
    pub name: Name,
    /// What was set. It never has a password, or a parameter's value.
    pub details: FieldTable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    Created,
    Changed,
    Deleted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    ClusterName,
    Vhost,
    User,
    Permission,
    TopicPermission,
    Limit,
    Policy,
    OperatorPolicy,
    Parameter,
    Import,
    Node,
    Queue,
    Exchange,
    Binding,
    Flow,
}

impl Kind {
    /// Any application may change these, and must not be able to push the other kinds out of the history.
    pub fn is_declared(self) -> bool {
        matches!(self, Self::Queue | Self::Exchange | Self::Binding)
    }
}

#[derive(Clone, Default)]
pub(super) struct History {
    last_number: u64,
    /// The administered, the declared and the flows, each oldest first.
    lists: [Vector<Arc<Record>>; 3],
}

impl History {
    /// The oldest first.
    pub fn records(&self) -> Vec<Arc<Record>> {
        let mut records: Vec<_> = self.lists.iter().flatten().cloned().collect();
        records.sort_by_key(|record| record.number);
        records
    }

    pub fn push(&mut self, record: Arc<Record>) {
        self.last_number = record.number;
        let list = &mut self.lists[if record.kind == Kind::Flow { 2 } else { usize::from(record.kind.is_declared()) }];
        list.push_back(record);
        if list.len() > MOST_RECORDS {
            list.pop_front();
        }
    }
}

/// A record that has yet to be signed.
struct Deed {
    action: Action,
    kind: Kind,
    vhost: Option<Name>,
    name: Name,
    details: FieldTable,
}

impl Deed {
    fn new(action: Action, kind: Kind, vhost: Option<&Name>, name: &str) -> Self {
        Self { action, kind, vhost: vhost.cloned(), name: name.into(), details: FieldTable::new() }
    }

    fn with(mut self, name: &str, value: impl Into<FieldValue>) -> Self {
        let details = self.details.clone().with(name, value);
        let fits = details.to_raw().len() <= MOST_DETAIL_BYTES;
        self.details = if fits { details } else { self.details.with(name, "(too long to keep)") };
        self
    }

    fn with_some(self, name: &str, value: Option<impl Into<FieldValue>>) -> Self {
        value.into_iter().fold(self, |deed, value| deed.with(name, value))
    }

    fn with_arguments(self, arguments: &FieldTable) -> Self {
        self.with_some("arguments", arguments.iter().next().map(|_| FieldValue::Table(arguments.clone())))
    }

    fn of_policy(kind: Kind, vhost: &Name, policy: &Policy) -> Self {
        Self::new(Action::Changed, kind, Some(vhost), &policy.name)
            .with("pattern", &*policy.pattern)
            .with("priority", policy.priority)
            .with("definition", FieldValue::Table(policy.definition.clone()))
    }
}

impl QueueDef {
    /// Others come and go with their clients, and are left out of the history.
    pub fn is_lasting(&self) -> bool {
        self.durable && !self.auto_delete
    }
}

impl Topology {
    /// The oldest first.
    pub fn history(&self) -> Vec<Arc<Record>> {
        self.history.records()
    }

    /// The change as it should be submitted: signed, if the history would show it.
    pub fn sign(&self, change: Change, signature: impl FnOnce() -> Signature) -> Change {
        match self.describe(&change) {
            Some(_) => Change::Signed { signature: signature(), change: Box::new(change) },
            None => change,
        }
    }

    /// For the log. The history has the details.
    pub fn summarize(&self, change: &Change) -> Option<String> {
        let Deed { action, kind, vhost, name, .. } = self.describe(change)?;
        let verb = if action == Action::Deleted { "deleted" } else { "set" };
        let place = vhost.filter(|_| kind != Kind::Vhost).map(|vhost| format!(" in vhost {:?}", &*vhost));
        Some(format!("{verb} {kind:?} {:?}{}", &*name, place.unwrap_or_default()))
    }

    pub(super) fn apply_signed(&mut self, signature: &Signature, change: Change, touched: &mut Touched) -> Outcome {
        let deed = self.describe(&change);
        let applied = match change {
            // The import's own record stands for its queues, exchanges and bindings, which may be very many.
            Change::Together(changes) => {
                let sign = |change| match self.describe(&change).is_some_and(|deed| !deed.kind.is_declared()) {
                    true => Change::Signed { signature: signature.clone(), change: Box::new(change) },
                    false => change,
                };
                self.apply(Change::Together(changes.into_iter().map(sign).collect()), touched)?
            }
            change => self.apply(change, touched)?,
        };
        if let Some(Deed { action, kind, vhost, name, details }) = deed {
            let action = if applied == Applied::Created { Action::Created } else { action };
            let (number, signature) = (self.history.last_number + 1, signature.clone());
            self.history.push(Arc::new(Record { number, signature, action, kind, vhost, name, details }));
        }
        Ok(applied)
    }

    fn describe(&self, change: &Change) -> Option<Deed> {
        use Action::{Changed, Created, Deleted};
        Some(match change {
            Change::SetClusterName { name } => Deed::new(Changed, Kind::ClusterName, None, name),
            Change::PutVhost(update) => Deed::new(Changed, Kind::Vhost, Some(&update.name), &update.name)
                .with_some("description", update.description.as_deref())
                .with_some("tags", update.tags.as_ref().map(|tags| tags.join(",")).as_deref())
                .with_some("protected_from_deletion", update.is_protected)
                .with_some("default_queue_type", update.default_queue_type.map(|kind| kind.name())),
            Change::DeleteVhost { name } => Deed::new(Deleted, Kind::Vhost, Some(name), name),
            Change::PutUser(update) => Deed::new(Changed, Kind::User, None, &update.name)
                .with_some("tags", update.tags.as_ref().map(|tags| tags.join(",")).as_deref())
                .with_some("password", update.password.as_ref().map(|it| if it.is_set() { "set" } else { "cleared" })),
            Change::DeleteUser { name } => Deed::new(Deleted, Kind::User, None, name),
            Change::SetPermission { vhost, user, permission } => {
                Deed::new(Changed, Kind::Permission, Some(vhost), user)
                    .with("configure", &*permission.configure)
                    .with("write", &*permission.write)
                    .with("read", &*permission.read)
            }
            Change::ClearPermission { vhost, user } => Deed::new(Deleted, Kind::Permission, Some(vhost), user),
            Change::SetTopicPermission { vhost, user, permission } => {
                Deed::new(Changed, Kind::TopicPermission, Some(vhost), user)
                    .with("exchange", &*permission.exchange)
                    .with("write", &*permission.write)
                    .with("read", &*permission.read)
            }
            Change::ClearTopicPermissions { vhost, user, exchange } => {
                Deed::new(Deleted, Kind::TopicPermission, Some(vhost), user).with_some("exchange", exchange.as_deref())
            }
            Change::SetLimit { of, limit, value } => {
                let deed = |vhost| {
                    Deed::new(if value.is_some() { Changed } else { Deleted }, Kind::Limit, vhost, limit.name())
                };
                match of {
                    Limited::Vhost(vhost) => deed(Some(vhost)).with_some("value", *value),
                    Limited::User(user) => deed(None).with("user", &**user).with_some("value", *value),
                }
            }
            Change::SetPolicy { vhost, policy } => Deed::of_policy(Kind::Policy, vhost, policy),
            Change::SetOperatorPolicy { vhost, policy } => Deed::of_policy(Kind::OperatorPolicy, vhost, policy),
            Change::ClearPolicy { vhost, name } => Deed::new(Deleted, Kind::Policy, Some(vhost), name),
            Change::ClearOperatorPolicy { vhost, name } => Deed::new(Deleted, Kind::OperatorPolicy, Some(vhost), name),
            Change::SetParameter { vhost, parameter } if &*parameter.component == FLOW_COMPONENT => {
                let notes = parameter.edition.as_ref()?.notes.as_ref()?.iter();
                notes.fold(Deed::new(Changed, Kind::Flow, vhost.as_ref(), &parameter.name), |deed, (name, it)| {
                    deed.with(name, it.clone())
                })
            }
            Change::ClearParameter { vhost, component, name } if &**component == FLOW_COMPONENT => {
                Deed::new(Deleted, Kind::Flow, vhost.as_ref(), name)
            }
            Change::SetParameter { vhost, parameter } => {
                Deed::new(Changed, Kind::Parameter, vhost.as_ref(), &parameter.name)
                    .with_some("component", vhost.as_ref().map(|_| &*parameter.component))
            }
            Change::ClearParameter { vhost, component, name } => {
                Deed::new(Deleted, Kind::Parameter, vhost.as_ref(), name)
                    .with_some("component", vhost.as_ref().map(|_| &**component))
            }
            Change::RemoveMember { node, .. } => Deed::new(Deleted, Kind::Node, None, &self.member(*node)?.name),
            Change::Together(changes) => {
                Deed::new(Created, Kind::Import, None, "definitions").with("count", changes.len() as i64)
            }
            Change::DeclareQueue(queue) if queue.durable && !queue.auto_delete => {
                Deed::new(Created, Kind::Queue, Some(&queue.vhost), &queue.name).with_arguments(&queue.arguments)
            }
            Change::QueueWasDeleted { vhost, name, messages } => {
                Deed::new(Deleted, Kind::Queue, Some(vhost), name).with_some("messages", messages.map(|it| it as i64))
            }
            Change::DeclareExchange { vhost, exchange } if exchange.durable && !exchange.auto_delete => {
                Deed::new(Created, Kind::Exchange, Some(vhost), &exchange.name).with_arguments(&exchange.arguments)
            }
            Change::DeleteExchange { vhost, name, .. } if self.is_lasting_exchange(vhost, name) => {
                Deed::new(Deleted, Kind::Exchange, Some(vhost), name)
            }
            Change::Bind { vhost, binding, .. } => self.describe_binding(Created, vhost, binding)?,
            Change::Unbind { vhost, binding, .. } => self.describe_binding(Deleted, vhost, binding)?,
            _ => return None,
        })
    }

    fn is_lasting_exchange(&self, vhost: &str, name: &str) -> bool {
        self.exchange(vhost, name).is_some_and(|exchange| exchange.def.durable && !exchange.def.auto_delete)
    }

    fn describe_binding(&self, action: Action, vhost: &Name, binding: &Binding) -> Option<Deed> {
        let (kind, name, is_lasting) = match &binding.destination {
            Destination::Queue(name) => ("queue", name, self.queue(vhost, name)?.is_lasting()),
            Destination::Exchange(name) => ("exchange", name, self.is_lasting_exchange(vhost, name)),
        };
        (is_lasting && self.is_lasting_exchange(vhost, &binding.source)).then(|| {
            Deed::new(action, Kind::Binding, Some(vhost), name)
                .with("destination_type", kind)
                .with("source", &*binding.source)
                .with("routing_key", &*binding.key)
                .with_arguments(&binding.arguments)
        })
    }
}
