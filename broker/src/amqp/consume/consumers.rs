//! A channel's consumers, and how much the engine may send each.
//!
//! Credit is reconciled, not counted out: whatever changed, a consumer is granted the difference between what it has
//! room for and what it has been promised. That one rule serves acknowledgements, a changed prefetch and a prefetch
//! that a whole channel shares.
//!
//! Shared room is offered to every consumer, since nobody knows whose queue has messages, and what arrives too late
//! goes back. A consumer that lost that race has a head start next time, or one busy queue would starve the others.

use std::num::NonZeroU16;
use std::time::Duration;

use leveret_protocol::hot::DeliverPrefix;

use super::Throttle;
use crate::amqp::limits::{CONSUMER_WINDOW_MAX, CONSUMER_WINDOW_MIN, CONSUMER_WINDOWS, FIRST_WINDOW_MIN};
use crate::amqp::requests::Requests;
use crate::engine::api::{ConsumerOptions, Credit, Request};
use crate::ids::QueueId;
use crate::message::Run;
use crate::stream::Reading;

/// The channel is part of the number, so that an event leads to it without a table.
pub fn consumer_number(serial: u64, channel: u16) -> u64 {
    serial << 16 | u64::from(channel)
}

pub fn channel_of(number: u64) -> u16 {
    number as u16
}

pub enum Terms {
    Queue(ConsumerOptions),
    Stream(Box<Reading>),
}

pub struct Consumer {
    pub number: u64,
    pub tag: Box<str>,
    pub queue: QueueId,
    pub prefix: DeliverPrefix,
    pub no_ack: bool,
    /// It reads a stream, whose records cannot go back and come in order. So its prefetch never shrinks.
    pub is_reader: bool,
    /// Its own `x-consumer-timeout`, which wins over its queue's.
    pub timeout: Option<Duration>,
    prefetch: Option<NonZeroU16>,
    unacked: i64,
    /// Messages that it was granted and that have not been passed on or given back.
    promised: i64,
    /// The bytes that it may have on their way.
    window: i64,
    /// The part of the window that is free again and has not been granted.
    freed: i64,
    /// The bytes that it was granted, less those that have arrived.
    byte_credit: i64,
    /// It is granted no bytes.
    paused: bool,
    lost_race: bool,
    changed: bool,
}

impl Consumer {
    pub fn new(number: u64, tag: &str, queue: QueueId, no_ack: bool, timeout: Option<Duration>) -> Self {
        Self {
            number,
            tag: tag.into(),
            queue,
            prefix: DeliverPrefix::new(channel_of(number), tag),
            no_ack,
            is_reader: false,
            timeout,
            prefetch: None,
            unacked: 0,
            promised: 0,
            window: 0,
            freed: 0,
            byte_credit: 0,
            paused: false,
            lost_race: false,
            changed: false,
        }
    }

    fn room(&self, shared_room: Option<i64>) -> Option<i64> {
        let own = self.prefetch.map(|limit| i64::from(limit.get()) - self.unacked);
        own.into_iter()
            .chain(shared_room.filter(|_| !self.is_reader))
            .min()
            .filter(|_| !self.no_ack)
            .map(|room| room.max(0))
    }

    /// What is worth a request: any change to a limited count, or half a window of bytes.
    fn due(&mut self, shared_room: Option<i64>, window: i64) -> Option<Credit> {
        let messages = match self.room(shared_room) {
            None if self.promised > Credit::UNLIMITED / 2 => 0,
            room => room.unwrap_or(Credit::UNLIMITED) - self.promised,
        };
        if self.paused {
            self.promised += messages;
            return (messages != 0).then_some(Credit { messages, bytes: 0 });
        }
        (messages != 0 || self.freed >= self.window / 2).then(|| {
            // Bytes are never taken back, so that the engine cannot have more of them than `byte_credit` says.
            let window = window.max(self.window - self.freed);
            let bytes = self.freed + window - self.window;
            self.byte_credit += bytes;
            (self.promised, self.window, self.freed) = (self.promised + messages, window, 0);
            Credit { messages, bytes }
        })
    }
}

#[derive(Default)]
pub struct Consumers {
    /// In order of their numbers.
    all: Vec<Consumer>,
    changed: Vec<u64>,
    prefetch_for_new: Option<NonZeroU16>,
    shared_prefetch: Option<NonZeroU16>,
    /// Of all consumers, cancelled ones included.
    unacked: i64,
    all_changed: bool,
}

impl Consumers {
    pub fn len(&self) -> usize {
        self.all.len()
    }

    #[inline]
    fn position(&self, number: u64) -> Option<usize> {
        self.all.binary_search_by_key(&number, |consumer| consumer.number).ok()
    }

    /// The consumer, and how many more deliveries its prefetch allows.
    pub fn with_room(&self, number: u64) -> Option<(&Consumer, u64)> {
        let consumer = &self.all[self.position(number)?];
        Some((consumer, consumer.room(self.shared_room()).map_or(u64::MAX, i64::unsigned_abs)))
    }

    pub fn tagged(&self, tag: &str) -> Option<u64> {
        self.all.iter().find(|consumer| *consumer.tag == *tag).map(|consumer| consumer.number)
    }

    /// `siblings` counts the consumers of the whole connection.
    pub fn add(&mut self, mut consumer: Consumer, terms: Terms, siblings: usize, requests: &mut Requests) {
        (consumer.prefetch, consumer.is_reader) = (self.prefetch_for_new, matches!(terms, Terms::Stream(_)));
        let credit = consumer.due(self.shared_room(), window(siblings, FIRST_WINDOW_MIN)).unwrap_or_default();
        let Consumer { queue, number, .. } = consumer;
        requests.push(match terms {
            Terms::Queue(options) => Request::Consume { queue, consumer: number, options, credit },
            Terms::Stream(reading) => Request::Read { queue, consumer: number, reading, credit },
        });
        if self.all.is_empty() {
            self.all.reserve_exact(1);
        }
        self.all.push(consumer);
    }

    pub fn remove(&mut self, number: u64) -> Option<Consumer> {
        self.all_changed |= self.shared_prefetch.is_some();
        Some(self.all.remove(self.position(number)?))
    }

    pub fn remove_all(&mut self) -> Vec<Consumer> {
        std::mem::take(&mut self.all)
    }

    pub fn set_prefetch(&mut self, count: u16, for_existing_too: bool) {
        self.prefetch_for_new = NonZeroU16::new(count);
        if for_existing_too {
            let may_change = |it: &&mut Consumer| !it.is_reader || it.prefetch < self.prefetch_for_new;
            self.all.iter_mut().filter(may_change).for_each(|consumer| consumer.prefetch = self.prefetch_for_new);
            self.all_changed = true;
        }
    }

    /// Whether there is one for each new consumer, and one that all share.
    pub fn has_prefetch(&self) -> (bool, bool) {
        (self.prefetch_for_new.is_some(), self.shared_prefetch.is_some())
    }

    pub fn set_shared_prefetch(&mut self, count: u16) {
        self.shared_prefetch = NonZeroU16::new(count);
        self.all_changed = true;
    }

    fn shared_room(&self) -> Option<i64> {
        self.shared_prefetch.map(|limit| i64::from(limit.get()) - self.unacked)
    }

    /// Returns whether the run is to be passed on. One can go back only if it has used up the consumer's credit:
    /// otherwise later messages might be on their way, and overtake it.
    #[inline]
    pub fn admit(&mut self, number: u64, run: &Run, throttle: &mut Throttle) -> bool {
        let Some(position) = self.position(number) else { return false };
        let (consumer, bytes) = (&mut self.all[position], run.bytes.len());
        consumer.byte_credit -= bytes as i64;
        if throttle.arrived(bytes) && !std::mem::replace(&mut consumer.paused, true) {
            throttle.line_up(number, bytes);
        }
        let goes_back = throttle.is_full() && consumer.byte_credit <= 0;
        if goes_back {
            consumer.promised -= i64::from(run.count);
            consumer.freed += bytes as i64;
        }
        !goes_back
    }

    pub fn unpause(&mut self, number: u64) {
        if let Some(consumer) = self.change(number) {
            consumer.paused = false;
        }
    }

    pub fn sent(&mut self, number: u64, count: u64, bytes: usize) {
        if let Some(consumer) = self.change(number) {
            consumer.promised -= count as i64;
            consumer.freed += bytes as i64;
            consumer.lost_race = false;
            if !consumer.no_ack {
                consumer.unacked += count as i64;
                self.unacked += count as i64;
            }
        }
    }

    pub fn gave_back(&mut self, number: u64, run: &Run) {
        if let Some(consumer) = self.change(number) {
            consumer.promised -= i64::from(run.count);
            consumer.freed += run.bytes.len() as i64;
            consumer.lost_race = true;
        }
    }

    #[inline]
    pub fn settled(&mut self, number: u64, count: u64) {
        self.unacked -= count as i64;
        if let Some(consumer) = self.change(number) {
            consumer.unacked -= count as i64;
        }
    }

    #[inline]
    fn change(&mut self, number: u64) -> Option<&mut Consumer> {
        self.all_changed |= self.shared_prefetch.is_some();
        let position = self.position(number)?;
        let consumer = &mut self.all[position];
        if !std::mem::replace(&mut consumer.changed, true) {
            self.changed.push(number);
        }
        Some(consumer)
    }

    /// Whether there is shared room that is kept for the consumers that lost the last race.
    pub fn has_head_start(&self) -> bool {
        self.shared_room().is_some_and(|room| room > 0) && self.all.iter().any(|consumer| consumer.lost_race)
    }

    /// For when nothing has come for them: other consumers may have emptied their queues.
    pub fn end_head_start(&mut self) {
        if self.has_head_start() {
            self.all.iter_mut().for_each(|consumer| consumer.lost_race = false);
            self.all_changed = true;
        }
    }

    pub fn grant(&mut self, siblings: usize, requests: &mut Requests) {
        if std::mem::take(&mut self.all_changed) {
            self.changed = self.all.iter().map(|consumer| consumer.number).collect();
        }
        let (shared_room, head_start) = (self.shared_room(), self.has_head_start());
        let window = window(siblings, CONSUMER_WINDOW_MIN);
        for &number in &self.changed {
            let Some(position) = self.position(number) else { continue };
            let consumer = &mut self.all[position];
            consumer.changed = false;
            let shared_room = if head_start && !consumer.lost_race { Some(0) } else { shared_room };
            if let Some(credit) = consumer.due(shared_room, window) {
                requests.push(Request::Grant { queue: consumer.queue, consumer: number, credit });
            }
        }
        self.changed.clear();
    }
}

fn window(consumers: usize, least: usize) -> i64 {
    (CONSUMER_WINDOWS / consumers.max(1)).clamp(least, CONSUMER_WINDOW_MAX) as i64
}
