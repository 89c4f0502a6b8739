//! Stores each file's position once the lines before it are confirmed.

use std::collections::{BTreeMap, VecDeque};
use std::future::pending;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::FutureExt;
use tokio::time::Instant;

use super::followed::{TURN_BYTES, TURN_LINES};
use super::position::Position;
use super::tailer::{Serial, Update};
use crate::component::{Receipt, State};

/// So many full turns may be unconfirmed.
const TURNS_AHEAD: usize = 2;
const MOST_UPDATES: usize = 100_000;
/// What was confirmed within this time before a crash is sent again.
const SAVE_DELAY: Duration = Duration::from_millis(250);
/// It is there once the files have been looked at for the first time.
const STARTED: &[u8] = b"started";

pub struct Ledger {
    state: State,
    pub has_started: bool,
    unconfirmed: VecDeque<(Update, Option<Receipt>)>,
    /// Of those.
    lines: usize,
    bytes: usize,
    unsaved: BTreeMap<Serial, Option<Position>>,
    pub save_at: Option<Instant>,
    /// A line was not confirmed, so no position after it holds.
    is_broken: bool,
}

impl Ledger {
    pub async fn load(state: State) -> Result<(Self, BTreeMap<Serial, Position>)> {
        let mut stored = state.load().await?;
        let has_started = stored.remove(STARTED).is_some();
        let decode = |(key, value): (Bytes, Bytes)| Ok((str::from_utf8(&key)?.parse()?, postcard::from_bytes(&value)?));
        let positions =
            stored.into_iter().map(decode).collect::<Result<_>>().context("a stored position is damaged")?;
        let (unconfirmed, unsaved) = Default::default();
        Ok((
            Self { state, has_started, unconfirmed, lines: 0, bytes: 0, unsaved, save_at: None, is_broken: false },
            positions,
        ))
    }

    pub fn has_room_for_lines(&self) -> bool {
        self.lines < TURNS_AHEAD * TURN_LINES && self.bytes < TURNS_AHEAD * TURN_BYTES
    }

    pub fn has_room_for_updates(&self) -> bool {
        self.unconfirmed.len() < MOST_UPDATES
    }

    pub fn push(&mut self, update: Update, receipt: Option<Receipt>) {
        if self.is_broken {
            return;
        }
        if let Some(piece) = &update.piece {
            (self.lines, self.bytes) = (self.lines + piece.count(), self.bytes + piece.size());
        }
        self.unconfirmed.push_back((update, receipt));
    }

    /// Waits until the oldest update holds, and takes in all that do. It is safe to cancel.
    pub async fn advance(&mut self) {
        let Some((_, receipt)) = self.unconfirmed.front_mut() else { return pending().await };
        let mut answer = Some(confirmed(receipt).await);
        while let Some(count) = answer
            && let Some((Update { serial, position, piece }, _)) = self.unconfirmed.pop_front()
        {
            self.save_at.get_or_insert_with(|| Instant::now() + SAVE_DELAY);
            if let Some(piece) = piece {
                if count < piece.count() {
                    self.unsaved.extend(piece.position_after(count).map(|position| (serial, Some(position))));
                    self.is_broken = true;
                    return self.unconfirmed.clear();
                }
                (self.lines, self.bytes) = (self.lines - piece.count(), self.bytes - piece.size());
            }
            self.unsaved.insert(serial, position);
            answer = self.unconfirmed.front_mut().and_then(|(_, receipt)| confirmed(receipt).now_or_never());
        }
    }

    /// Waits for all the receipts, and saves.
    pub async fn settle(&mut self) -> Result<()> {
        while !self.unconfirmed.is_empty() {
            self.advance().await;
        }
        self.save().await
    }

    /// It is safe to cancel.
    pub async fn save(&mut self) -> Result<()> {
        let mut changes = Vec::from_iter((!self.has_started).then(|| (STARTED.into(), Some(Bytes::new()))));
        for (serial, position) in &self.unsaved {
            let value = position.as_ref().map(postcard::to_stdvec).transpose()?;
            changes.push((serial.to_string().into(), value.map(Bytes::from)));
        }
        self.state.save(changes).await?;
        (self.has_started, self.save_at) = (true, None);
        self.unsaved.clear();
        Ok(())
    }
}

async fn confirmed(receipt: &mut Option<Receipt>) -> usize {
    match receipt {
        Some(receipt) => receipt.await,
        None => 0,
    }
}
