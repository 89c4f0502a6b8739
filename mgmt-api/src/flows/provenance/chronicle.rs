//! Reading the packs of a flow's provenance stream, and decoding them off the runtime.

use std::ops::Range;
use std::sync::Arc;

use leveret_broker::message::{self, Run};
use leveret_broker::meta::QueueDef;
use leveret_broker::node::Node;
use leveret_broker::ops::Session;
use leveret_broker::stream::{Start, StreamStatus};
use leveret_flow::document::names;
use leveret_flow::provenance::Pack;

use crate::blocking::off_the_runtime;
use crate::error::{ApiError, ApiResult};
use crate::flows::Addressed;
use crate::streams::{Scan, first_from, to_the_end};

/// How much is handed to a thread at once.
const DECODED_BYTES: usize = 1 << 20;

/// The stream as it was when a request began. Retention may take its oldest packs at any time.
#[derive(Clone)]
pub struct Chronicle {
    pub node: Node,
    pub queue: Arc<QueueDef>,
    pub status: StreamStatus,
    session: Session,
}

/// It is given packs in the order of their offsets.
pub trait Reader: Send + 'static {
    fn read(&mut self, offset: u64, pack: &Pack);

    fn has_enough(&self) -> bool {
        false
    }
}

impl Chronicle {
    /// `None` if the flow has recorded nothing.
    pub async fn of(addressed: &Addressed) -> ApiResult<Option<Self>> {
        let Addressed { caller, broker, flow } = addressed;
        let Some(queue) = broker.topology().queue(&flow.vhost, &names::provenance(&flow.name)).cloned() else {
            return Ok(None);
        };
        let session = addressed.own_session()?;
        let status = session.stream_status(&queue.name).await.map_err(unreadable)?;
        Ok(Some(Self { node: caller.node.clone(), queue, status, session }))
    }

    pub fn offsets(&self) -> Range<u64> {
        self.status.first_offset..self.status.next_offset
    }

    /// How many packs of the usual size make that many bytes.
    pub fn packs_in(&self, bytes: u64) -> u64 {
        (bytes / (self.status.raw_bytes / self.status.records.max(1)).max(1)).max(1)
    }

    /// The pack as it is stored, if it is still there.
    pub async fn record(&self, offset: u64) -> ApiResult<Option<Vec<u8>>> {
        let run = first_from(&self.session, &self.queue.name, Start::Offset(offset)).await.map_err(unreadable)?;
        Ok(run
            .filter(|run| run.first == offset)
            .and_then(|run| Some(message::messages(&run.bytes).next()?.body.to_vec())))
    }

    /// The ranges ascend.
    pub async fn feed<R: Reader>(&self, ranges: impl IntoIterator<Item = Range<u64>>, mut reader: R) -> ApiResult<R> {
        let (mut runs, mut bytes) = (Vec::new(), 0);
        for range in ranges.into_iter().filter(|range| !range.is_empty()) {
            let reading = to_the_end(Start::Offset(range.start), None);
            let opening = Scan::open(&self.session, &self.queue.name, reading, Some(range.end - range.start));
            let mut scan = opening.await.map_err(unreadable)?;
            while let Some(run) = scan.next().await.map_err(unreadable)?.filter(|run| run.first < range.end) {
                bytes += run.bytes.len();
                runs.push((run, range.end));
                if bytes >= DECODED_BYTES {
                    (reader, bytes) = (decode(std::mem::take(&mut runs), reader).await?, 0);
                    if reader.has_enough() {
                        return Ok(reader);
                    }
                }
            }
        }
        decode(runs, reader).await
    }
}

/// Each run comes with the offset from which its packs are not wanted.
async fn decode<R: Reader>(runs: Vec<(Run, u64)>, mut reader: R) -> ApiResult<R> {
    off_the_runtime(move || {
        let records = runs.iter().flat_map(|(run, end)| (run.first..*end).zip(message::messages(&run.bytes)));
        for (offset, pack) in records.filter_map(|(offset, record)| Some((offset, Pack::read(record.body)?))) {
            if reader.has_enough() {
                break;
            }
            reader.read(offset, &pack);
        }
        Ok(reader)
    })
    .await
}

fn unreadable(error: leveret_broker::Error) -> ApiError {
    ApiError::Unavailable(error.text)
}
