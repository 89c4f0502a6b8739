//! Builds the engine from what the disk holds.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use leveret_cluster::raft::{Host, Millis};
use leveret_storage::journal::{self, LogId, Recovered, Writer};
use leveret_storage::{Disk, Error, segment};

use super::metadata::{Metadata, Waiter};
use super::{Budget, Context, Engine, METADATA_LOG};
use crate::ids::{Origin, QueueId};
use crate::meta::Change;
use crate::queue::Replica;

pub struct Start {
    /// Its `boot` must be larger than ever before.
    pub origin: Origin,
    /// What to found a cluster with if the disk holds no metadata. With `None` the node waits to be sent it.
    pub first_changes: Option<Vec<Change>>,
    /// Tells the cluster that this node has started.
    pub announce: Change,
    pub budget: Budget,
    /// A random number.
    pub salt: u64,
    pub now: Millis,
}

fn unreadable(what: String) -> Error {
    Error::Io(io::Error::new(io::ErrorKind::InvalidData, format!("{what}; nothing was deleted")))
}

impl Engine {
    /// Reads the journal, and none of the backlog. This is the only place where the engine touches a disk.
    pub fn start(disk: Arc<dyn Disk>, start: Start) -> Result<(Self, Writer), Error> {
        let Recovered { mut logs, ledger, writer } = journal::recover(disk.clone(), start.budget.journal, start.salt)?;
        let mut context = Context::new(start.origin, start.budget, Host::new(start.origin.node, start.now, ledger));
        let segments = segment::list(&*disk)?;
        let metadata = match logs.remove(&METADATA_LOG) {
            Some(stored) => Metadata::recover(stored, &mut context)
                .map_err(|error| unreadable(format!("cannot read the metadata: {error}")))?,
            None if logs.is_empty() && segments.is_empty() => Metadata::begin(start.first_changes, &context),
            None => return Err(unreadable("there are stored messages, but the journal has no metadata".into())),
        };
        let (queues, room, courier, fitness, balance, scrub, early) = Default::default();
        let mut engine =
            Self { context, metadata, queues, room, courier, fitness, balance, scrub, early, stopping: None };

        for (LogId(id), stored) in logs {
            let topology = engine.metadata.topology();
            match topology.queue_by_id(QueueId(id)) {
                Some(def) => engine.queues.add_replica(
                    Replica::recover(def.clone(), stored, &engine.context)
                        .map_err(|error| unreadable(format!("cannot read the queue {:?}: {error}", def.name)))?,
                ),
                None if topology.was_deleted(QueueId(id)) => engine.context.host.ledger.forget(LogId(id)),
                None => {
                    return Err(unreadable(format!("the journal has a queue ({id}) that the metadata does not know")));
                }
            }
        }
        let named: BTreeSet<u64> = engine.queues.replicas().flat_map(Replica::files).collect();
        engine.context.last_segment = named.iter().chain(&segments).copied().max().unwrap_or(0);
        for number in segments.into_iter().filter(|number| !named.contains(number)) {
            segment::remove(&*disk, number)?;
        }
        engine.on_free_space(disk.free_bytes()?);
        engine.metadata.submit(start.announce, Waiter::Start, true, start.now);
        engine.run(usize::MAX);
        Ok((engine, writer))
    }
}
