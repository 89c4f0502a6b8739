//! Builds the engine from what the disk holds.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use leveret_cluster::raft::{Host, Millis};
use leveret_storage::journal::{self, LogId, Recovered, StoredLog, Writer};
use leveret_storage::{Disk, Error, segment};

use super::metadata::{Metadata, Waiter};
use super::{Budget, Context, Engine, METADATA_LOG};
use crate::ids::{Origin, QueueId};
use crate::meta::Change;
use crate::queue::Replica;

pub struct Start {
    /// Its `boot` must be larger than ever before.
    pub origin: Origin,
    pub beginning: Beginning,
    pub name: String,
    pub address: String,
    pub budget: Budget,
    /// A random number.
    pub salt: u64,
    /// Others, for this boot and for the few before it.
    pub runs: Vec<u32>,
    pub now: Millis,
}

/// What it means if the disk holds no metadata.
pub enum Beginning {
    /// The node founds a cluster with these changes.
    Found(Vec<Change>),
    /// The node waits to be sent it.
    Join,
    /// It did once, so it has been lost.
    Resume,
}

/// What the disk holds of queues.
pub struct Unclaimed {
    logs: BTreeMap<LogId, StoredLog>,
    segments: Vec<u64>,
}

fn unreadable(what: String) -> Error {
    Error::Io(io::Error::new(io::ErrorKind::InvalidData, format!("{what}; nothing was deleted")))
}

impl Engine {
    /// Reads the journal, and none of the backlog. This is the only place where the engine touches a disk.
    pub fn start(disk: Arc<dyn Disk>, start: Start) -> Result<(Self, Writer), Error> {
        let Recovered { mut logs, ledger, writer } = journal::recover(disk.clone(), start.budget.journal, start.salt)?;
        let mut context = Context::new(
            start.origin,
            start.runs.clone(),
            start.budget,
            Host::new(start.origin.node, start.now, ledger),
        );
        let segments = segment::list(&*disk)?;
        context.last_segment = segments.last().copied().unwrap_or(0);
        let is_empty = logs.is_empty() && segments.is_empty();
        let metadata = match (logs.remove(&METADATA_LOG), start.beginning) {
            (Some(stored), _) => Metadata::recover(stored, &mut context)
                .map_err(|error| unreadable(format!("cannot read the metadata: {error}")))?,
            (None, Beginning::Found(changes)) if is_empty => Metadata::begin(Some(changes), &context),
            (None, Beginning::Join) => Metadata::begin(None, &context),
            (None, _) => {
                return Err(Error::Damaged { file: "the journal".into(), offset: 0, detail: "it has no metadata" });
            }
        };
        let topology = metadata.topology();
        if let Some(LogId(id)) = logs.keys().find(|log| topology.is_founded() && !topology.has_heard_of(QueueId(log.0)))
        {
            return Err(unreadable(format!("the journal has a queue ({id}) that the metadata does not know")));
        }
        let (queues, room, courier, fitness, balance, scrub, survey, poll, early, stopping) = Default::default();
        let unclaimed = Some(Unclaimed { logs, segments });
        let mut engine = Self {
            context,
            metadata,
            queues,
            room,
            courier,
            fitness,
            balance,
            scrub,
            survey,
            poll,
            unclaimed,
            early,
            stopping,
        };
        engine.claim()?;
        engine.on_free_space(disk.free_bytes()?);
        let announce =
            Change::NodeStarted { origin: start.origin, runs: start.runs, name: start.name, address: start.address };
        engine.metadata.submit(announce, Waiter::Start, true, start.now);
        engine.run(usize::MAX);
        Ok((engine, writer))
    }

    /// Makes replicas of the stored logs, once there is metadata to say whose they are.
    pub(super) fn claim(&mut self) -> Result<(), Error> {
        let (topology, context) = (self.metadata.topology(), &mut self.context);
        let Some(Unclaimed { logs, segments }) = self.unclaimed.take_if(|_| topology.is_founded()) else {
            return Ok(());
        };
        for (LogId(id), stored) in logs {
            match topology.queue_by_id(QueueId(id)) {
                Some(def) => self.queues.add_replica(
                    Replica::recover(def.clone(), stored, context)
                        .map_err(|error| unreadable(format!("cannot read the queue {:?}: {error}", def.name)))?,
                ),
                None => context.host.ledger.forget(LogId(id)),
            }
        }
        let named: BTreeSet<u64> = self.queues.replicas().flat_map(Replica::files).collect();
        context.last_segment = context.last_segment.max(named.last().copied().unwrap_or(0));
        context.delete_when_synced(segments.into_iter().filter(|number| !named.contains(number)).collect());
        Ok(())
    }
}
