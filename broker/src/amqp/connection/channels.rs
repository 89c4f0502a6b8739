//! A connection's channels by number.

use std::collections::BTreeMap;

use crate::amqp::channel::Channel;
use crate::amqp::limits::CHANNEL_MAX;

#[derive(Default)]
pub enum Slot {
    #[default]
    Free,
    Open(Box<Channel>),
    /// The broker has closed it, and ignores its frames until the client agrees.
    Closing,
}

#[derive(Default)]
pub struct Channels {
    slots: Slots,
    /// How many slots are not free.
    in_use: usize,
    /// Those that may have confirms or credit to send.
    touched: Vec<u16>,
}

#[derive(Default)]
struct Slots {
    /// Up to [`CHANNEL_MAX`], by index.
    low: Vec<Slot>,
    /// aiormq takes the number after its highest open one, so two channels at a time can climb to any number.
    high: BTreeMap<u16, Slot>,
}

impl Slots {
    #[inline]
    fn open(&mut self, number: u16) -> Option<&mut Channel> {
        let slot = self.low.get_mut(usize::from(number)).or_else(|| self.high.get_mut(&number))?;
        if let Slot::Open(channel) = slot { Some(channel) } else { None }
    }

    fn replace(&mut self, number: u16, slot: Slot) -> Slot {
        if number > CHANNEL_MAX {
            let old = if let Slot::Free = slot { self.high.remove(&number) } else { self.high.insert(number, slot) };
            return old.unwrap_or_default();
        }
        let index = usize::from(number);
        if index >= self.low.len() {
            self.low.resize_with(index + 1, Slot::default);
        }
        std::mem::replace(&mut self.low[index], slot)
    }
}

impl Channels {
    #[inline]
    pub fn slot(&self, number: u16) -> &Slot {
        self.slots.low.get(usize::from(number)).or_else(|| self.slots.high.get(&number)).unwrap_or(&Slot::Free)
    }

    pub fn in_use(&self) -> usize {
        self.in_use
    }

    #[inline]
    pub fn is_waiting(&self, number: u16) -> bool {
        matches!(self.slot(number), Slot::Open(channel) if channel.is_waiting())
    }

    /// An open channel, which is noted for [`Self::next_touched`].
    #[inline]
    pub fn touch(&mut self, number: u16) -> Option<&mut Channel> {
        let channel = self.slots.open(number)?;
        if !std::mem::replace(&mut channel.listed, true) {
            self.touched.push(number);
        }
        Some(channel)
    }

    pub fn next_touched(&mut self) -> Option<&mut Channel> {
        let number = std::iter::from_fn(|| self.touched.pop()).find(|&number| self.slots.open(number).is_some())?;
        let channel = self.slots.open(number)?;
        channel.listed = false;
        Some(channel)
    }

    pub fn replace(&mut self, number: u16, slot: Slot) -> Slot {
        self.in_use += usize::from(!matches!(slot, Slot::Free));
        let old = self.slots.replace(number, slot);
        self.in_use -= usize::from(!matches!(old, Slot::Free));
        old
    }

    pub fn open_numbers(&self) -> Vec<u16> {
        let high = self.slots.high.iter().map(|(&number, slot)| (number, slot));
        let all = (0..).zip(&self.slots.low).chain(high);
        all.filter(|(_, slot)| matches!(slot, Slot::Open(_))).map(|(number, _)| number).collect()
    }
}
