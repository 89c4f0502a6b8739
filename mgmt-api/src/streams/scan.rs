//! Reading a partition with a bound on what is under way.

use leveret_broker::Error;
use leveret_broker::engine::api::{Credit, Settlement};
use leveret_broker::message::Run;
use leveret_broker::ops::{Inlet, Session};
use leveret_broker::stream::{Filter, Reading, Start};

const WINDOW_BYTES: i64 = 2 << 20;

pub struct Scan {
    inlet: Inlet,
    /// How many more records it may give.
    left: u64,
}

/// Up to the end that the stream has when the reading begins.
pub fn to_the_end(start: Start, key: Option<&[u8]>) -> Reading {
    Reading { start, filter: key.map(|key| Filter::Key(key.to_vec())), stops_at_end: true, ..Reading::default() }
}

impl Scan {
    pub async fn open(session: &Session, partition: &str, reading: Reading, most: Option<u64>) -> Result<Self, Error> {
        let messages = most.map_or(Credit::UNLIMITED, u64::cast_signed);
        let mut inlet = session.inlet(partition)?;
        inlet.read(reading, Credit { messages, bytes: WINDOW_BYTES }).await?;
        Ok(Self { inlet, left: messages.cast_unsigned() })
    }

    /// `None` at the end, or once it has given all that was asked for. It is safe to cancel.
    pub async fn next(&mut self) -> Result<Option<Run>, Error> {
        if self.left == 0 {
            return Ok(None);
        }
        let Some(delivery) = self.inlet.next_or_end().await? else { return Ok(None) };
        self.left = self.left.saturating_sub(delivery.run.count.into());
        self.inlet.settle_all(Settlement::Ack);
        self.inlet.grant(Credit { messages: 0, bytes: delivery.run.bytes.len() as i64 });
        Ok(Some(delivery.run))
    }
}

/// The first record from there on, as a run of one.
pub async fn first_from(session: &Session, partition: &str, start: Start) -> Result<Option<Run>, Error> {
    Scan::open(session, partition, to_the_end(start, None), Some(1)).await?.next().await
}
