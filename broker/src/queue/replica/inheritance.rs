//! A replica's part when its queue must go on from one copy: after a lost majority, a salvage or a backup.

use leveret_cluster::raft::{Group, Standing};
use leveret_storage::Parcel;
use serde::{Deserialize, Serialize};

use super::Replica;
use crate::engine::Context;
use crate::id_set::IdSet;
use crate::ids::ReplicaId;
use crate::meta::QueueDef;
use crate::queue::contents::Contents;
use crate::queue::log::Log;

/// No era sees this many elections.
const TERMS_PER_ERA: u64 = 1 << 24;

/// What a node has of a queue.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Holding {
    #[default]
    Nothing,
    /// Its messages, without a place in its group: a local queue, or what was salvaged of a replica.
    Messages,
    Log(Standing),
}

/// Founds a group of one whose ids and terms follow all of the lost group's.
pub(super) fn begin_era(def: &QueueDef, me: ReplicaId, contents: &mut Contents, context: &Context) -> Group {
    contents.machine.mark_all();
    contents.machine.count_marked_as_repeats();
    contents.machine.skip_ids(def.placement.era);
    contents.stores.collect_all(&contents.machine);
    Group::refound(def.id.log(), me, (1, u64::from(def.placement.era) * TERMS_PER_ERA), &context.host)
}

impl Replica {
    pub fn holding(&self) -> Holding {
        match &self.log {
            Log::Local(_) => Holding::Messages,
            Log::Raft(group) => group.standing().map_or(Holding::Nothing, Holding::Log),
        }
    }

    /// Goes on from all that this replica has.
    pub fn refound(&mut self, me: ReplicaId, context: &mut Context) {
        self.resign(context);
        if let Log::Raft(group) = &self.log {
            group.wind_up(&mut self.contents);
        }
        self.catch_up = Default::default();
        self.log = Log::Raft(Box::new(begin_era(&self.def, me, &mut self.contents, context)));
    }

    /// A salvaged copy of a replicated queue serves nobody. It waits in case no other replica is left.
    pub fn resign(&mut self, context: &mut Context) {
        if let Some((_, leader)) = self.leader.take() {
            leader.resign(context);
        }
    }

    pub fn is_dormant(&self) -> bool {
        self.leader.is_none() && !self.log.is_replicated()
    }

    /// Its whole state, and the numbers and sizes of the segments that this names. `None` unless it has all messages.
    pub fn copy(&self) -> Option<(Parcel, Vec<(u64, u64)>)> {
        let group = match &self.log {
            Log::Local(_) => None,
            Log::Raft(group) => Some(group.standing().map(|_| group.saved())?),
        };
        Some((self.contents.copy(group, &IdSet::default()), self.contents.stores.live_files().collect()))
    }
}
