//! Back pressure and schedules: a gate lets through only as many of a source's messages as there is room for.

use std::collections::VecDeque;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use futures_util::future::BoxFuture;
use tokio::time::{Instant, sleep, timeout};

use super::board::{Counts, Entry};
use super::plan::Threshold;
use super::pump::{MAX_BATCH, Source, take_first};
use super::queues::{Depth, Queues};
use crate::component::Ticker;
use crate::message::Message;

pub const WINDOW: usize = 2 * MAX_BATCH;
const WINDOW_BYTES: u64 = 2 << 20;
/// What is known of the room is trusted for this long.
const FRESH: Duration = Duration::from_millis(100);
const WEIGHT_FRESH: Duration = Duration::from_secs(1);
const FIRST_WAIT: Duration = Duration::from_millis(1);
const LAST_WAIT: Duration = Duration::from_millis(200);

pub struct Gate {
    source: Box<dyn Source>,
    watch: Watch,
    window: u64,
    held: VecDeque<Message>,
    /// Let through, and not yet acknowledged.
    out: Depth,
    room: (Depth, Instant),
    /// When the room in bytes was last asked for.
    weighed: Instant,
    /// And whether that is part of it.
    looking: Option<(BoxFuture<'static, Result<Depth>>, bool)>,
    rounds: Option<Rounds>,
}

#[derive(Clone)]
pub struct Watch {
    pub queues: Queues,
    pub entry: Arc<Entry>,
    pub thresholds: Arc<[Threshold]>,
    pub is_source: bool,
}

/// At each tick, what is in the queue then is let through.
struct Rounds {
    ticker: Ticker,
    queue: Arc<str>,
    is_due: bool,
    left: u64,
}

impl Gate {
    /// No more than `window` messages are out at a time.
    pub fn new(source: Box<dyn Source>, watch: Watch, window: usize) -> Self {
        let (window, room) = (window.clamp(1, WINDOW) as u64, (Depth::default(), Instant::now()));
        Self {
            source,
            watch,
            window,
            held: VecDeque::new(),
            out: Depth::default(),
            room,
            weighed: room.1,
            looking: None,
            rounds: None,
        }
    }

    pub fn schedule(&mut self, ticker: Ticker, queue: Arc<str>) {
        self.rounds = Some(Rounds { ticker, queue, is_due: false, left: 0 });
    }

    async fn wait_for_round(&mut self) -> Result<()> {
        while let Some(rounds) = self.rounds.as_mut().filter(|rounds| rounds.left == 0) {
            if !rounds.is_due {
                rounds.ticker.tick().await;
                rounds.is_due = true;
            }
            rounds.left = self.watch.queues.length(&rounds.queue).await?.saturating_sub(self.out.messages);
            rounds.is_due = false;
        }
        Ok(())
    }

    async fn wait_for_room(&mut self, each: Yield) -> Result<()> {
        while self.room.0.is_spent() || self.room.1.elapsed() > FRESH {
            let look = || {
                let weighs = self.room.0.bytes == 0 || self.weighed.elapsed() > WEIGHT_FRESH;
                (Box::pin(self.watch.clone().room(weighs)) as _, weighs)
            };
            let (looking, weighs) = self.looking.get_or_insert_with(look);
            let (room, weighs) = (looking.await, *weighs);
            self.looking = None;
            let mut room = room?.less(each.of(self.out));
            if weighs {
                self.weighed = Instant::now()
            } else {
                room.bytes = self.room.0.bytes
            }
            self.room = (room, Instant::now());
            // What is out has taken it. The pump asks again when that has been acknowledged.
            if self.room.0.is_spent() {
                return pending().await;
            }
        }
        Ok(())
    }

    fn let_through(&mut self, each: Yield) -> Vec<Message> {
        let most =
            each.most.min(self.window - self.out.messages).min(self.rounds.as_ref().map_or(u64::MAX, |it| it.left));
        let mut taken = Depth::default();
        for message in self.held.iter().take(most as usize) {
            if self.room.0.less(each.of(taken)).is_spent() || self.out.bytes + taken.bytes >= WINDOW_BYTES {
                break;
            }
            taken = Depth { messages: taken.messages + 1, bytes: taken.bytes + message.body.len() as u64 };
        }
        self.room.0 = self.room.0.less(each.of(taken));
        self.out = Depth { messages: self.out.messages + taken.messages, bytes: self.out.bytes + taken.bytes };
        self.rounds.iter_mut().for_each(|rounds| rounds.left -= taken.messages);
        take_first(&mut self.held, taken.messages as usize)
    }
}

#[async_trait]
impl Source for Gate {
    async fn next(&mut self) -> Result<Vec<Message>> {
        let each = Yield::so_far(&self.watch.entry.counts(), self.watch.is_source);
        if self.out.messages >= self.window.min(each.most) || self.out.bytes >= WINDOW_BYTES {
            return pending().await;
        }
        self.wait_for_round().await?;
        while self.held.is_empty() {
            // First, so that a listener knows of back pressure before it takes a request.
            if self.room.0.is_spent() {
                self.wait_for_room(each).await?;
            }
            let Some(rounds) = &mut self.rounds else {
                self.held = self.source.next().await?.into();
                break;
            };
            if let Ok(batch) = timeout(LAST_WAIT, self.source.next()).await {
                self.held = batch?.into();
                break;
            }
            // What it had counted may have expired, and later messages are not to take its place.
            rounds.left =
                rounds.left.min(self.watch.queues.length(&rounds.queue).await?.saturating_sub(self.out.messages));
            self.wait_for_round().await?;
        }
        self.wait_for_room(each).await?;
        Ok(self.let_through(each))
    }

    async fn acknowledge(&mut self, messages: &[Message]) -> Result<()> {
        let bytes = messages.iter().map(|message| message.body.len() as u64).sum();
        self.out = self.out.less(Depth { messages: messages.len() as u64, bytes });
        // A look that began before these were stored has missed them.
        self.looking = None;
        self.source.acknowledge(messages).await
    }

    async fn close(&mut self) {
        self.source.close().await;
    }
}

impl Watch {
    /// Waits until every threshold leaves some, and returns the least. Only if it `weighs` do bytes count.
    async fn room(self, weighs: bool) -> Result<Depth> {
        let (since, mut pause) = (Instant::now(), None);
        loop {
            let mut least = Depth { messages: u64::MAX, bytes: u64::MAX };
            for Threshold { queue, messages, bytes } in &*self.thresholds {
                let mut held = Depth { messages: self.queues.length(queue).await?, bytes: 0 };
                if weighs && (1..*messages).contains(&held.messages) {
                    held = self.queues.depth(queue).await?;
                }
                let left = Depth { messages: *messages, bytes: *bytes }.less(held);
                least = Depth { messages: least.messages.min(left.messages), bytes: least.bytes.min(left.bytes) };
            }
            if !least.is_spent() {
                return Ok(least);
            }
            pause.get_or_insert_with(|| self.entry.pause());
            // A busy flow gets room within milliseconds, and a look that comes late leaves the next component idle.
            sleep((since.elapsed() / 8).clamp(FIRST_WAIT, LAST_WAIT)).await;
        }
    }
}

/// What a component has made of each input so far. Without it, a split would overshoot a threshold many times.
#[derive(Clone, Copy)]
struct Yield {
    messages: u64,
    bytes: u64,
    /// How many inputs that is a fair guess for.
    most: u64,
}

impl Yield {
    fn so_far(counts: &Counts, is_source: bool) -> Self {
        let each = |made: u64| made / counts.messages_in.max(1);
        match is_source {
            true => Self { messages: 1, bytes: 0, most: u64::MAX },
            false => Self {
                messages: each(counts.messages_out).max(1),
                bytes: each(counts.bytes_out.saturating_sub(counts.bytes_in)),
                most: counts.messages_in.saturating_mul(8).max(1),
            },
        }
    }

    fn of(self, inputs: Depth) -> Depth {
        Depth { messages: inputs.messages * self.messages, bytes: inputs.bytes + inputs.messages * self.bytes }
    }
}

impl Depth {
    fn less(self, other: Self) -> Self {
        Self { messages: self.messages.saturating_sub(other.messages), bytes: self.bytes.saturating_sub(other.bytes) }
    }

    fn is_spent(self) -> bool {
        self.messages == 0 || self.bytes == 0
    }
}
