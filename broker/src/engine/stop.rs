//! A clean stop: leadership goes to other nodes, and the journal is left whole.

use leveret_cluster::raft::Millis;

use super::Engine;
use crate::queue::Replica;

const HAND_OVER_PATIENCE: Millis = 1000;
/// After this the stop is as a crash: nothing that was promised is lost.
const SYNC_PATIENCE: Millis = 10_000;

pub enum Stopping {
    HandingOver { until: Millis },
    Syncing { until: Millis, has_witness: bool },
}

impl Stopping {
    pub fn deadline(&self) -> Millis {
        let (Self::HandingOver { until } | Self::Syncing { until, .. }) = self;
        *until
    }
}

impl Engine {
    pub(super) fn begin_stop(&mut self) {
        if self.stopping.is_some() {
            return;
        }
        // The last acknowledgements must be in the log before it says what was never delivered.
        self.run(usize::MAX);
        self.stopping = Some(Stopping::HandingOver { until: self.context.host.now + HAND_OVER_PATIENCE });
        self.context.report(|report| report.is_stopping = true);
        self.metadata.stop();
        for queue in self.queues.ids() {
            if let Some(replica) = self.queues.replica(queue) {
                replica.stop(&mut self.context);
            }
        }
    }

    pub(super) fn continue_stop(&mut self) {
        let Some(stopping) = &mut self.stopping else { return };
        let host = &mut self.context.host;
        if let Stopping::HandingOver { until } = *stopping {
            let is_busy = self.queues.has_work()
                || self.metadata.is_handing_over()
                || self.queues.replicas().any(Replica::is_handing_over);
            if is_busy && host.now < until {
                return;
            }
            *stopping = Stopping::Syncing { until: host.now + SYNC_PATIENCE, has_witness: false };
        }
        let (Stopping::Syncing { until, has_witness }, ledger) = (stopping, &mut host.ledger) else { return };
        ledger.flush();
        if ledger.is_synced() && !std::mem::replace(has_witness, true) {
            ledger.witness();
        }
        if ledger.is_synced() || *until <= host.now {
            self.context.out.stopped_with = Some(self.queues.replicas().map(Replica::message_count).sum());
        }
    }

    /// It no longer listens to other nodes, whose traffic would keep the journal busy for ever.
    pub(super) fn has_left(&self) -> bool {
        matches!(self.stopping, Some(Stopping::Syncing { .. }))
    }
}
