//! All that one engine says to another. The links' hello carries the version of this encoding.

use bytes::Bytes;
use leveret_cluster::raft;
use leveret_storage::Packed;
use leveret_storage::journal::LogId;
use serde::{Deserialize, Serialize};

use super::METADATA_LOG;
use super::liveness::Report;
use super::recovery::Recovery;
use super::succession::Succession;
use crate::ids::QueueId;
use crate::queue::Note;

#[derive(Debug, Serialize, Deserialize)]
pub enum Envelope {
    Raft(LogId, raft::Message),
    /// An entry for the metadata's leader to propose.
    Propose(Bytes),
    Report(Report),
    Queue(QueueId, Note),
    /// The receiver has been removed from the cluster, which needs nothing more of it. With the metadata's generation.
    Dismissal(u32),
    Succession(Succession),
    Recovery(Recovery),
}

impl Envelope {
    /// The queue whose replica this is for, if it may arrive before the queue's declaration and is small.
    pub fn awaited_queue(&self) -> Option<QueueId> {
        match self {
            Self::Raft(log, message) if *log != METADATA_LOG && message.message_bytes() == 0 => Some(QueueId(log.0)),
            Self::Queue(queue, Note::WhoLeads) => Some(*queue),
            _ => None,
        }
    }
}

impl Packed for Envelope {
    fn blobs(&mut self, visit: &mut dyn FnMut(&mut Bytes)) {
        match self {
            Self::Raft(_, message) => message.blobs(visit),
            Self::Queue(_, note) => note.blobs(visit),
            Self::Propose(_) | Self::Report(_) | Self::Dismissal(_) | Self::Succession(_) | Self::Recovery(_) => {}
        }
    }
}
