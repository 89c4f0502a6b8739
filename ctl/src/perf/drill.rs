//! Loads that go in rounds on one connection: it sends a round's frames, and waits for all that they bring about.
//!
//! Their messages have no stamps, so they are checked by their number and size.

use anyhow::{Context, Result, ensure};
use leveret_protocol::{ContentHeader, FieldTable, FrameKind, Method, Properties, frame};

use super::args::Chore;
use super::batch::properties;
use super::connection::{CHANNEL, Connection};
use super::consumer::{subscription, tagged_subscription};
use super::plan::Plan;

/// A round must fit the sockets' buffers, since nothing is read while it is written.
const ROUND_MESSAGES: usize = 1000;
const ROUND_BYTES: usize = 128 << 10;
const MESSAGES_PER_COMMIT: usize = 10;
const DIRECT_REPLY: &str = "amq.rabbitmq.reply-to";

pub struct Drill<'a> {
    chore: Chore,
    connection: Connection,
    queue: &'a str,
    properties: Vec<u8>,
    body: Vec<u8>,
    channels: u16,
    /// Messages in a round.
    count: usize,
    outbox: Vec<u8>,
    /// The channel and the tag of each delivery that is yet to be settled.
    unsettled: Vec<(u16, u64)>,
    /// Of the last delivery.
    reply_to: Vec<u8>,
}

impl<'a> Drill<'a> {
    pub fn prepare(chore: Chore, plan: &Plan, queue: &'a str) -> Result<Self> {
        let body = vec![b'x'; if chore == Chore::Empty { 0 } else { plan.size }];
        let count = (ROUND_BYTES / body.len().max(1)).clamp(1, ROUND_MESSAGES);
        let mut drill = Self {
            chore,
            connection: Connection::open(&plan.publish_on, plan.timeout)?,
            queue,
            properties: properties(plan, None),
            channels: if chore == Chore::Channels { ROUND_MESSAGES as u16 } else { 1 },
            count,
            body,
            outbox: Vec::new(),
            unsettled: Vec::new(),
            reply_to: Vec::new(),
        };
        (CHANNEL + 1..=drill.channels).for_each(|channel| drill.add(channel, &Method::ChannelOpen));
        drill.exchange(0, usize::from(drill.channels - 1))?;
        if chore == Chore::Rpc {
            drill.connection.call(&tagged_subscription(DIRECT_REPLY, "replies", true, FieldTable::new()))?;
        }
        if chore != Chore::Get {
            let consume = subscription(queue, chore == Chore::Rpc, FieldTable::new());
            (CHANNEL..=drill.channels).for_each(|channel| drill.add(channel, &consume));
            drill.exchange(0, drill.channels.into())?;
        }
        match chore {
            Chore::Transactions => drill.connection.call(&Method::TxSelect)?,
            Chore::Nacks => drill.publish(count).exchange(count, 0)?,
            _ => {}
        }
        Ok(drill)
    }

    /// Returns how many operations that were.
    pub fn round(&mut self) -> Result<u64> {
        let Self { count, queue, .. } = *self;
        match self.chore {
            Chore::Transactions => {
                self.acknowledge().publish(MESSAGES_PER_COMMIT).add(CHANNEL, &Method::TxCommit);
                return self.exchange(MESSAGES_PER_COMMIT, 1).map(|()| 1);
            }
            Chore::Rpc => return self.call().map(|()| 1),
            Chore::Get => {
                self.publish(count);
                for _ in 0..count {
                    self.acknowledge().add(CHANNEL, &Method::BasicGet { queue, no_ack: false });
                    self.exchange(1, 0)?;
                }
            }
            Chore::Nacks => {
                self.settle(|delivery_tag| Method::BasicNack { delivery_tag, multiple: false, requeue: true });
                self.exchange(count, 0)?;
            }
            _ => self.acknowledge().publish(count).exchange(count, 0)?,
        }
        Ok(count as u64)
    }

    pub fn finish(mut self) -> Result<()> {
        self.acknowledge();
        let commits = self.chore == Chore::Transactions;
        if commits {
            self.add(CHANNEL, &Method::TxCommit);
        }
        self.exchange(0, commits.into())?;
        self.connection.close()
    }

    /// It is both the caller and the server.
    fn call(&mut self) -> Result<()> {
        let asking = Properties { reply_to: Some(DIRECT_REPLY.as_bytes()), ..Properties::default() }.to_bytes();
        self.add_message(CHANNEL, self.queue.as_bytes(), &asking);
        self.exchange(1, 0)?;
        self.add_message(CHANNEL, &self.reply_to.clone(), &self.properties.clone());
        self.exchange(1, 0)?;
        self.unsettled.clear();
        Ok(())
    }

    fn add(&mut self, channel: u16, method: &Method) {
        method.encode(channel, &mut self.outbox);
    }

    fn add_message(&mut self, channel: u16, routing_key: &[u8], properties: &[u8]) {
        self.add(channel, &Method::BasicPublish { exchange: b"", routing_key, mandatory: false, immediate: false });
        frame::encode_content(channel, properties, &self.body, self.connection.frame_max(), &mut self.outbox);
    }

    fn publish(&mut self, count: usize) -> &mut Self {
        let properties = self.properties.clone();
        for channel in (CHANNEL..=self.channels).cycle().take(count) {
            self.add_message(channel, self.queue.as_bytes(), &properties);
        }
        self
    }

    fn settle(&mut self, method: impl Fn(u64) -> Method<'static>) {
        self.unsettled.drain(..).for_each(|(channel, tag)| method(tag).encode(channel, &mut self.outbox));
    }

    fn acknowledge(&mut self) -> &mut Self {
        self.settle(|delivery_tag| Method::BasicAck { delivery_tag, multiple: false });
        self
    }

    /// Sends what has been added, and waits for just so many messages and so many methods that end in `-ok`.
    fn exchange(&mut self, mut messages: usize, mut answers: usize) -> Result<()> {
        self.connection.write_all(&self.outbox)?;
        self.outbox.clear();
        let one_less =
            |count: &mut usize| count.checked_sub(1).map(|less| *count = less).context("more came than was due");
        let mut body_left = 0;
        while messages + answers + body_left > 0 {
            self.connection.await_input()?;
            self.connection.parse(|frame| {
                match frame.kind {
                    FrameKind::Method => match Method::decode(frame.payload)? {
                        Method::BasicDeliver { delivery_tag, .. } | Method::BasicGetOk { delivery_tag, .. } => {
                            self.unsettled.push((frame.channel, delivery_tag));
                        }
                        answer if answer.name().ends_with("-ok") => one_less(&mut answers)?,
                        _ => return Ok(false),
                    },
                    FrameKind::Header => {
                        let header = ContentHeader::decode(frame.payload)?;
                        ensure!(header.body_len == self.body.len() as u64, "a body has the wrong size");
                        if self.chore == Chore::Rpc {
                            self.reply_to =
                                Properties::decode(header.properties)?.reply_to.unwrap_or_default().to_vec();
                        }
                        body_left += self.body.len();
                        one_less(&mut messages)?;
                    }
                    FrameKind::Body => {
                        body_left = body_left.checked_sub(frame.payload.len()).context("a body is too long")?
                    }
                    FrameKind::Heartbeat => {}
                }
                Ok(true)
            })?;
        }
        Ok(())
    }
}
