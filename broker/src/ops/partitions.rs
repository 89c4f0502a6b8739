//! Declaring, finding and deleting a [`Stream`] with all its partitions.

use std::collections::BTreeSet;

use leveret_protocol::{FieldTable, FieldValue};

use super::whole_stream::{ORDER, Partition, SUPER_STREAM, Stream};
use super::{Binding, Destination, ExchangeDeclaration, QueueDeclaration, Session, exchanges};
use crate::Error;
use crate::ids::Origin;
use crate::meta::{Change, QUEUE_TYPE, QueueKind, Right};

/// Each is a Raft group, and all are declared in one change.
const MAX_PARTITIONS: u64 = 500;

pub enum Partitioning {
    /// With the binding keys 0, 1 and so on.
    Count(u64),
    Keys(Vec<String>),
}

impl Partitioning {
    fn into_keys(self) -> Result<Vec<String>, Error> {
        let count = match &self {
            Self::Count(count) => *count,
            Self::Keys(keys) => keys.len() as u64,
        };
        if !(1..=MAX_PARTITIONS).contains(&count) {
            let text = format!("a super stream has from 1 to {MAX_PARTITIONS} partitions, not {count}");
            return Err(Error::precondition_failed(text));
        }
        let Self::Keys(keys) = self else { return Ok((0..count).map(|number| number.to_string()).collect()) };
        let mut seen = BTreeSet::new();
        match keys.iter().find(|key| !seen.insert(*key)) {
            Some(key) => Err(Error::precondition_failed(format!("the binding key '{key}' is given twice"))),
            None => Ok(keys),
        }
    }
}

impl Session {
    pub fn stream(&self, name: &str) -> Result<Stream, Error> {
        let missing = || Error::not_found(format!("no stream '{name}' in vhost '{}'", self.vhost()));
        self.0.broker.topology().stream(self.vhost(), name).ok_or_else(missing)
    }

    /// The stream, unless the user may not configure all of it, or it is a part of another.
    pub fn stream_to_configure(&self, name: &str) -> Result<Stream, Error> {
        let stream = self.stream(name)?;
        stream.partitions.iter().try_for_each(|it| self.check_queue(Right::Configure, &it.queue.name))?;
        if stream.is_super {
            return self.check_exchange(Right::Configure, name).map(|()| stream);
        }
        match self.0.broker.topology().super_stream_around(&stream) {
            Some(whole) => {
                Err(Error::precondition_failed(format!("'{name}' is a partition of the super stream '{whole}'")))
            }
            None => Ok(stream),
        }
    }

    /// Declares all of it or nothing, and returns once each partition has answered. True if it is new.
    pub async fn declare_stream(
        &self,
        name: &str,
        partitioning: Option<Partitioning>,
        arguments: FieldTable,
    ) -> Result<bool, Error> {
        if arguments.get(QUEUE_TYPE).is_some_and(|kind| kind.as_str() != Some(QueueKind::Stream.name())) {
            return Err(Error::precondition_failed(format!("the {QUEUE_TYPE} of a stream is 'stream'")));
        }
        let arguments = arguments.with(QUEUE_TYPE, QueueKind::Stream.name());
        let declaration = QueueDeclaration { name: name.to_owned(), durable: true, arguments, ..Default::default() };
        let (keys, existing) = (partitioning.map(Partitioning::into_keys).transpose()?, self.stream(name).ok());
        if let Some(existing) = &existing {
            check_same_partitions(existing, keys.as_deref())?;
        }
        match keys {
            Some(keys) => self.declare_super_stream(declaration, keys).await?,
            None => drop(self.declare_queue(declaration).await?),
        }
        Ok(existing.is_none())
    }

    /// The exchange goes last, so that a deletion that fails can be repeated.
    pub async fn delete_stream(&self, name: &str) -> Result<(), Error> {
        let stream = self.stream_to_configure(name)?;
        for partition in &stream.partitions {
            self.delete_queue(&partition.queue.name, false, false).await?;
        }
        if stream.is_super {
            self.delete_exchange(name, false).await?;
        }
        Ok(())
    }

    async fn declare_super_stream(&self, whole: QueueDeclaration, keys: Vec<String>) -> Result<(), Error> {
        let (broker, vhost) = (&self.0.broker, &self.0.vhost);
        let mut changes = vec![self.declaration_of_exchange(&whole.name)?];
        let homes = self.homes(&whole.arguments);
        for (order, (key, home)) in keys.into_iter().zip(homes.into_iter().cycle()).enumerate() {
            let name = format!("{}-{key}", whole.name);
            let queue = QueueDeclaration { name: name.clone(), home: Some(home), ..whole.clone() };
            changes.push(Change::DeclareQueue(self.authorize_queue(queue)?));
            let (destination, arguments) = (Destination::Queue(name), FieldTable::new().with(ORDER, order as i64));
            let binding = Binding { source: whole.name.clone(), destination, key, arguments };
            self.authorize_binding(&binding)?;
            changes.push(Change::Bind { vhost: vhost.clone(), binding, asker: None });
        }
        let signed = changes.into_iter().map(|change| broker.signed(self.login(), change));
        broker.commit(Change::Together(signed.collect())).await?;
        for Partition { queue, .. } in self.stream(&whole.name)?.partitions {
            let passive = QueueDeclaration { name: queue.name.to_string(), passive: true, ..Default::default() };
            self.declare_queue(passive).await?;
        }
        Ok(())
    }

    fn declaration_of_exchange(&self, name: &str) -> Result<Change, Error> {
        self.check_exchange(Right::Configure, name)?;
        if self.0.broker.topology().exchange(self.vhost(), name).is_some_and(|it| !it.def.is_super_stream()) {
            return Err(Error::precondition_failed(format!("the exchange '{name}' exists, and is no super stream")));
        }
        let declaration = ExchangeDeclaration {
            name: name.to_owned(),
            kind: "direct".to_owned(),
            durable: true,
            arguments: FieldTable::new().with(SUPER_STREAM, true),
            ..Default::default()
        };
        let exchange = exchanges::validate(self.vhost(), declaration)?;
        Ok(Change::DeclareExchange { vhost: self.0.vhost.clone(), exchange })
    }

    /// The nodes on which partitions start in turn: this one, and then the others that are in service.
    fn homes(&self, arguments: &FieldTable) -> Vec<Origin> {
        let broker = &self.0.broker;
        let stays_here = arguments.get("x-queue-leader-locator").and_then(FieldValue::as_str) == Some("client-local");
        let (topology, conditions) = (broker.topology(), broker.conditions().borrow().clone());
        let others = topology.members().filter(|member| {
            let serves = conditions.peers_up.contains(&member.id) && !conditions.drained.contains(&member.id);
            !stays_here && serves && member.takes_replicas()
        });
        [broker.origin()].into_iter().chain(others.map(|it| Origin { node: it.id, boot: it.boot })).collect()
    }
}

/// With other partitions, a key's records would be in two of them.
fn check_same_partitions(existing: &Stream, keys: Option<&[String]>) -> Result<(), Error> {
    let present: Vec<_> = existing.partitions.iter().filter_map(|it| it.binding_key.as_deref()).collect();
    let reason = match (existing.is_super, keys) {
        (false, None) => return Ok(()),
        (true, Some(keys)) if present.is_empty() || present == keys => return Ok(()),
        (false, Some(_)) => "without partitions".to_owned(),
        (true, Some(keys)) if present.len() == keys.len() => "with other binding keys".to_owned(),
        (true, _) => format!("with {} partitions", present.len()),
    };
    Err(Error::precondition_failed(format!("the stream '{}' exists {reason}, and that cannot change", existing.name)))
}
