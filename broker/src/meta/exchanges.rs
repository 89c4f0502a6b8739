//! Declaring and deleting exchanges.

use std::sync::Arc;

use leveret_protocol::{FieldTable, FieldValue};
use serde::{Deserialize, Serialize};

use super::change::{Verdict, unchanged_if};
use super::{Applied, Name, RESERVED_PREFIX, Resource, Target, Vhost, equivalence};
use crate::Error;
use crate::routing::{Table, hash};

/// The argument, and the policy key, that names where unroutable messages go.
pub const ALTERNATE_EXCHANGE: &str = "alternate-exchange";
const DELAYED_TYPE: &str = "x-delayed-type";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExchangeDef {
    pub name: Name,
    pub kind: ExchangeKind,
    pub durable: bool,
    /// Deleted along with its last binding.
    pub auto_delete: bool,
    /// Takes messages from other exchanges only.
    pub internal: bool,
    pub arguments: FieldTable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ExchangeKind {
    Direct,
    Fanout,
    Headers,
    Topic,
    ConsistentHash,
    Delayed,
}

impl ExchangeKind {
    pub const ALL: [Self; 6] =
        [Self::Direct, Self::Fanout, Self::Headers, Self::Topic, Self::ConsistentHash, Self::Delayed];

    /// The type of that name, if the arguments suit it.
    pub fn declared(name: &str, arguments: &FieldTable) -> Result<Self, Error> {
        let unknown = || Error::precondition_failed(format!("unknown exchange type '{name}'"));
        let kind = Self::named(name).ok_or_else(unknown)?;
        let refuse = |why| Err(Error::precondition_failed(format!("Invalid argument, '{DELAYED_TYPE}' {why}")));
        match kind.routes_as(arguments) {
            None => refuse("must be an existing exchange type"),
            Some(Self::Delayed) => refuse("can't be x-delayed-message"),
            Some(Self::ConsistentHash) => hash::check_arguments(arguments).map(|()| kind),
            Some(_) => Ok(kind),
        }
    }

    fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|known| known.name() == name)
    }

    fn routes_as(self, arguments: &FieldTable) -> Option<Self> {
        if self == Self::Delayed { Self::named(arguments.get(DELAYED_TYPE)?.as_str()?) } else { Some(self) }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Fanout => "fanout",
            Self::Headers => "headers",
            Self::Topic => "topic",
            Self::ConsistentHash => "x-consistent-hash",
            Self::Delayed => "x-delayed-message",
        }
    }
}

impl ExchangeDef {
    /// Its own type, or the one that a delayed exchange names.
    pub fn routes_as(&self) -> ExchangeKind {
        self.kind.routes_as(&self.arguments).unwrap_or(self.kind)
    }
}

/// A definition, and what is derived from it and from its bindings.
#[derive(Clone)]
pub struct Exchange {
    pub def: Arc<ExchangeDef>,
    /// Tells it from the other exchanges of its vhost, deleted ones included. The default exchange has 0.
    pub serial: u32,
    pub alternate: Option<Name>,
    pub(crate) table: Table,
}

pub(super) fn standard_exchanges() -> impl Iterator<Item = ExchangeDef> {
    let all = [
        ("amq.direct", ExchangeKind::Direct, false),
        ("amq.fanout", ExchangeKind::Fanout, false),
        ("amq.headers", ExchangeKind::Headers, false),
        ("amq.match", ExchangeKind::Headers, false),
        ("amq.rabbitmq.trace", ExchangeKind::Topic, true),
        ("amq.topic", ExchangeKind::Topic, false),
    ];
    all.into_iter().map(|(name, kind, internal)| ExchangeDef {
        name: name.into(),
        kind,
        durable: true,
        auto_delete: false,
        internal,
        arguments: FieldTable::new(),
    })
}

impl Vhost {
    pub(super) fn judge_declare_exchange(&self, received: &ExchangeDef) -> Verdict {
        match self.exchange(received.name.as_bytes()) {
            Some(current) => {
                equivalence::check_exchange(&self.name, received, &current.def).map(|()| Some(Applied::Unchanged))
            }
            None if received.name.starts_with(RESERVED_PREFIX) => {
                Err(Resource::exchange(&self.name, &received.name).reserved())
            }
            None => Ok(None),
        }
    }

    pub(super) fn add_exchange(&mut self, def: Arc<ExchangeDef>) {
        self.last_exchange = self.last_exchange.wrapping_add(1).max(1);
        self.insert_exchange(self.last_exchange, def);
    }

    pub(super) fn insert_exchange(&mut self, serial: u32, def: Arc<ExchangeDef>) {
        let exchange = Exchange { serial, alternate: self.alternate_for(&def), table: Table::new(&def), def };
        self.exchanges.insert(exchange.def.name.clone().into(), Arc::new(exchange));
    }

    pub(super) fn judge_delete_exchange(&self, name: &Name, if_unused: bool) -> Verdict {
        let exchange = Resource::exchange(&self.name, name);
        if name.starts_with(RESERVED_PREFIX) {
            return Err(Error::access_refused(format!("deletion of system {exchange} not allowed")));
        }
        if if_unused && self.bindings_from(name).next().is_some() {
            return Err(Error::precondition_failed(format!("{exchange} in use")));
        }
        unchanged_if(self.exchange(name.as_bytes()).is_none())
    }

    pub(super) fn delete_exchange(&mut self, name: Name) {
        self.delete_exchanges(vec![name]);
    }

    pub(super) fn delete_transient_exchanges(&mut self) {
        let transient = self.exchanges().filter(|exchange| !exchange.def.durable);
        self.delete_exchanges(transient.map(|exchange| exchange.def.name.clone()).collect());
    }

    /// Goes on to the auto-delete exchanges that lose their last binding, in a loop: a chain may be of any length.
    pub(super) fn delete_exchanges(&mut self, mut doomed: Vec<Name>) {
        while let Some(name) = doomed.pop() {
            if self.exchanges.remove(name.as_bytes()).is_some() {
                let outward: Vec<_> = self.bindings_from(&name).cloned().collect();
                self.remove_bindings(outward, &mut doomed);
                self.remove_bindings(self.bindings_to(Target::Exchange(name)), &mut doomed);
            }
        }
    }

    /// After a change of policies.
    pub(super) fn revise_exchanges(&mut self, concerns: impl Fn(&str) -> bool) {
        for (name, exchange) in self.exchanges.clone().iter().filter(|(_, exchange)| concerns(&exchange.def.name)) {
            let alternate = self.alternate_for(&exchange.def);
            if alternate != exchange.alternate {
                self.exchanges.insert(name.clone(), Arc::new(Exchange { alternate, ..Exchange::clone(exchange) }));
            }
        }
    }

    /// The argument wins over the policy.
    fn alternate_for(&self, def: &ExchangeDef) -> Option<Name> {
        let by_policy = || self.policy_for_exchange(&def.name)?.definition.get(ALTERNATE_EXCHANGE);
        def.arguments.get(ALTERNATE_EXCHANGE).or_else(by_policy).and_then(FieldValue::as_str).map(Name::from)
    }
}
