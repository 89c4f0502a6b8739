//! Bindings, indexed from both ends and mirrored in their exchange's routing table.

use std::sync::Arc;

use leveret_protocol::FieldTable;
use serde::{Deserialize, Serialize};

use super::change::{Verdict, unchanged_if};
use super::{Name, Owner, Resource, Topology, Vhost};
use crate::ids::QueueId;
use crate::routing::check_binding;

/// A binding as a client names it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Binding {
    pub source: String,
    pub destination: Destination,
    pub key: String,
    pub arguments: FieldTable,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Destination {
    Queue(String),
    Exchange(String),
}

/// A binding as it is kept, with its arguments sorted.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BindingDef {
    pub source: Name,
    pub target: Target,
    pub key: Box<str>,
    pub arguments: FieldTable,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Target {
    Queue(QueueId),
    Exchange(Name),
}

impl BindingDef {
    /// Sorts before every real binding of this source.
    fn lowest(source: Name) -> Arc<Self> {
        Arc::new(Self { source, target: Target::Queue(QueueId(0)), key: "".into(), arguments: FieldTable::new() })
    }
}

impl Topology {
    pub(super) fn judge_bind(&self, vhost: &str, binding: &Binding, asker: Option<Owner>) -> Verdict {
        let exchange = |name| self.exchange(vhost, name).ok_or_else(|| Resource::exchange(vhost, name).not_found());
        let source = exchange(&binding.source)?;
        match &binding.destination {
            Destination::Queue(name) => self.accessible_queue(vhost, name, asker).map(drop)?,
            Destination::Exchange(name) => exchange(name).map(drop)?,
        }
        check_binding(&source.def, binding)?;
        unchanged_if(self.existing_vhost(vhost)?.has_binding(binding))
    }

    /// As in RabbitMQ, the lock on a queue matters only if there is such a binding.
    pub(super) fn judge_unbind(&self, vhost: &str, binding: &Binding, asker: Option<Owner>) -> Verdict {
        let exists = self.existing_vhost(vhost)?.has_binding(binding);
        if let (true, Destination::Queue(name)) = (exists, &binding.destination) {
            self.accessible_queue(vhost, name, asker)?;
        }
        unchanged_if(!exists)
    }
}

impl Vhost {
    pub(super) fn has_binding(&self, binding: &Binding) -> bool {
        self.resolve(binding).is_some_and(|binding| self.bindings.contains(&binding))
    }

    pub(super) fn bind(&mut self, binding: &Binding) {
        if let Some(binding) = self.resolve(binding) {
            self.add_binding(binding);
        }
    }

    pub(super) fn unbind(&mut self, binding: &Binding) {
        self.unbind_all(Vec::from_iter(self.resolve(binding)));
    }

    /// Deletes the auto-delete exchanges that are left without a binding too.
    pub(super) fn unbind_all(&mut self, bindings: Vec<Arc<BindingDef>>) {
        let mut unused = Vec::new();
        self.remove_bindings(bindings, &mut unused);
        self.delete_exchanges(unused);
    }

    pub(super) fn add_binding(&mut self, binding: Arc<BindingDef>) {
        if let Some(source) = self.exchanges.get_mut(binding.source.as_bytes()) {
            Arc::make_mut(source).table.add(&binding);
            self.bindings_by_target.insert((binding.target.clone(), binding.clone()));
            self.bindings.insert(binding);
        }
    }

    /// Adds to `unused` the auto-delete exchanges that lose their last binding.
    pub(super) fn remove_bindings(&mut self, bindings: Vec<Arc<BindingDef>>, unused: &mut Vec<Name>) {
        for binding in bindings {
            self.bindings.remove(&binding);
            self.bindings_by_target.remove(&(binding.target.clone(), binding.clone()));
            let Some(source) = self.exchanges.get_mut(binding.source.as_bytes()) else { continue };
            Arc::make_mut(source).table.remove(&binding);
            if source.def.auto_delete && self.bindings_from(&binding.source).next().is_none() {
                unused.push(binding.source.clone());
            }
        }
    }

    pub fn bindings_from(&self, source: &Name) -> impl Iterator<Item = &Arc<BindingDef>> {
        self.bindings.range(BindingDef::lowest(source.clone())..).take_while(move |binding| binding.source == *source)
    }

    pub fn bindings_to(&self, target: Target) -> Vec<Arc<BindingDef>> {
        let from_there = self.bindings_by_target.range((target.clone(), BindingDef::lowest(Name::default()))..);
        from_there.take_while(|(other, _)| *other == target).map(|(_, binding)| binding.clone()).collect()
    }

    /// `None` if either end does not exist.
    fn resolve(&self, binding: &Binding) -> Option<Arc<BindingDef>> {
        let shared_name = |exchange: &str| Some(self.exchange(exchange.as_bytes())?.def.name.clone());
        let target = match &binding.destination {
            Destination::Queue(name) => Target::Queue(self.queue_id(name.as_bytes())?),
            Destination::Exchange(name) => Target::Exchange(shared_name(name)?),
        };
        let (key, arguments) = (binding.key.as_str().into(), binding.arguments.clone().sorted());
        Some(Arc::new(BindingDef { source: shared_name(&binding.source)?, target, key, arguments }))
    }
}
