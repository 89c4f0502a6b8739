//! Tells repeats from first comers.

use std::collections::{BTreeMap, VecDeque};
use std::mem::take;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use bytes::Bytes;
use foldhash::HashMap;
use ring::digest;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::task::spawn_blocking;

use crate::component::{
    Batch, Category, Component, Context, Message, Outcome, Output, Part, Processor, SUCCESS, Span, State,
};
use crate::expression::Template;

const DUPLICATE: Output = 1;
const MOST_KEYS: usize = 2_000_000;

/// Sends the first message with each key to `success`, and later ones to `duplicate`.
///
/// The keys are replicated, and outlast restarts and the loss of a node. A key counts only once its message has been
/// passed on, so a fault may let a repeat through, but never takes a first message for one. A message without a key fails.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Dedupe {
    /// What makes two messages the same, such as `${order_id}` or `${body}`. Changing it forgets the keys.
    key: Template,
    /// How long a key is remembered, from its first message.
    #[serde(default = "a_day")]
    max_age: Span,
    /// How many keys are remembered, up to 2,000,000. The oldest go first. Each takes about 100 bytes of memory.
    #[serde(default = "usual_keys")]
    max_keys: usize,
}

fn a_day() -> Span {
    Span::seconds(24 * 3600)
}

fn usual_keys() -> usize {
    100_000
}

#[async_trait]
impl Component for Dedupe {
    const TYPE: &str = "dedupe";
    const CATEGORY: Category = Category::Route;
    const OUTPUTS: &[&str] = &["success", "duplicate"];

    fn check(&self, _has_input: bool) -> Result<()> {
        ensure!(self.key.literal().is_none(), "key is the same for every message: write a header as ${{name}}");
        ensure!((1..=MOST_KEYS).contains(&self.max_keys), "max_keys must be from 1 to {MOST_KEYS}");
        ensure!(!self.max_age.0.is_zero(), "max_age must be more than 0");
        Ok(())
    }

    async fn open(self: Arc<Self>, context: Context) -> Result<Part> {
        let state = context.state().await?;
        let (saved, most, age) = (state.load().await?, self.max_keys, self.max_age.0.as_millis() as u64);
        let memory = spawn_blocking(move || Memory::recall(&saved, most, age)).await?;
        Ok(Part::Processor(Box::new(Deduping { settings: self, context, state, memory })))
    }
}

/// Half of a SHA-256, so that nobody can make up a key that passes for another's.
type Print = [u8; 16];

impl Dedupe {
    fn print(&self, message: &Message) -> Result<Print> {
        let key = self.key.value(message)?.into_bytes()?;
        ensure!(!key.is_empty(), "the key is empty");
        let mut hash = digest::Context::new(&digest::SHA256);
        hash.update(self.key.source().as_bytes());
        hash.update(&key);
        Ok(hash.finish().as_ref()[..size_of::<Print>()].try_into()?)
    }
}

struct Deduping {
    settings: Arc<Dedupe>,
    context: Context,
    state: State,
    /// It is ahead of the state only until the next confirm. After a fault, it is read afresh.
    memory: Memory,
}

#[async_trait]
impl Processor for Deduping {
    async fn process(&mut self, batch: Batch, outcomes: &mut Vec<Outcome>) -> Result<()> {
        let settings = self.settings.clone();
        let prints =
            spawn_blocking(move || Vec::from_iter(batch.iter().map(|message| settings.print(message)))).await?;
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        outcomes.extend(prints.into_iter().map(|print| match print {
            Ok(print) => Outcome::Route(if self.memory.is_new(print, now) { SUCCESS } else { DUPLICATE }),
            Err(error) => Outcome::failure(&error),
        }));
        Ok(())
    }

    async fn confirmed(&mut self) -> Result<()> {
        let changes = self.memory.changes();
        if !changes.is_empty() {
            self.state.save(changes).await?;
        }
        self.context.gauge("keys", self.memory.places.len() as u64);
        Ok(())
    }
}

/// Keys are numbered as they come. Those of one batch are saved as one page, named by the number after its last, with
/// their time. A page is deleted when all of its keys have been forgotten.
#[derive(Default)]
struct Memory {
    most: usize,
    age: u64,
    /// The oldest first, with their times in milliseconds.
    keys: VecDeque<(Print, u64)>,
    /// Their numbers. A key that was forgotten and came again may be in two pages.
    places: HashMap<Print, u64>,
    next: u64,
    pages: VecDeque<u64>,
    unsaved: Vec<u8>,
}

impl Memory {
    fn recall(saved: &BTreeMap<Bytes, Bytes>, most: usize, age: u64) -> Self {
        let mut memory = Self { most, age, ..Self::default() };
        for (name, page) in saved {
            let (Ok(end), Some((time, prints))) = (name[..].try_into(), page.split_first_chunk()) else { continue };
            let (end, prints) = (u64::from_be_bytes(end), prints.as_chunks().0);
            memory.next = memory.next.max(end.saturating_sub(prints.len() as u64));
            prints.iter().for_each(|print| memory.remember(*print, u64::from_be_bytes(*time)));
            memory.pages.push_back(end);
        }
        memory
    }

    fn is_new(&mut self, print: Print, now: u64) -> bool {
        while self.keys.front().is_some_and(|(_, time)| now.saturating_sub(*time) >= self.age) {
            self.forget_oldest();
        }
        if self.places.contains_key(&print) {
            return false;
        }
        if self.unsaved.is_empty() {
            self.unsaved.extend(now.to_be_bytes());
        }
        self.unsaved.extend(print);
        self.remember(print, now);
        true
    }

    fn remember(&mut self, print: Print, time: u64) {
        if self.keys.len() == self.most {
            self.forget_oldest();
        }
        self.keys.push_back((print, time));
        self.places.insert(print, self.next);
        self.next += 1;
    }

    fn oldest(&self) -> u64 {
        self.next - self.keys.len() as u64
    }

    fn forget_oldest(&mut self) {
        let number = self.oldest();
        if let Some((print, _)) = self.keys.pop_front().filter(|(print, _)| self.places.get(print) <= Some(&number)) {
            self.places.remove(&print);
        }
    }

    fn changes(&mut self) -> Vec<(Bytes, Option<Bytes>)> {
        let (name, oldest) = (|end: u64| Bytes::copy_from_slice(&end.to_be_bytes()), self.oldest());
        let forgotten = self.pages.partition_point(|end| *end <= oldest);
        let mut changes = Vec::from_iter(self.pages.drain(..forgotten).map(|end| (name(end), None)));
        if !self.unsaved.is_empty() {
            self.pages.push_back(self.next);
            changes.push((name(self.next), Some(take(&mut self.unsaved).into())));
        }
        changes
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(300))]

        /// A fault comes before a batch's confirm, or after it.
        #[test]
        fn only_confirmed_keys_outlast_a_fault(batches in prop::collection::vec((prop::collection::vec(0..12_u8, 1..6), 0..4_u64, 0..4), 1..40)) {
            const MOST: usize = 7;
            const AGE: u64 = 8;
            let (mut saved, mut confirmed, mut now) = (BTreeMap::new(), Vec::<(u8, u64)>::new(), 0);
            let mut memory = Memory::recall(&saved, MOST, AGE);
            for (keys, pause, fault) in batches {
                now += pause;
                let mut passed = confirmed.clone();
                for key in keys {
                    let is_known = passed.iter().rev().take(MOST).any(|&(old, time)| old == key && now - time < AGE);
                    prop_assert_eq!(memory.is_new([key; 16], now), !is_known);
                    passed.extend((!is_known).then_some((key, now)));
                }
                if fault != 0 {
                    confirmed = passed;
                    for (name, page) in memory.changes() {
                        match page {
                            Some(page) => saved.insert(name, page),
                            None => saved.remove(&name),
                        };
                    }
                }
                if fault < 2 {
                    memory = Memory::recall(&saved, MOST, AGE);
                }
                prop_assert!(saved.len() <= MOST && memory.places.len() <= MOST);
            }
        }
    }
}
