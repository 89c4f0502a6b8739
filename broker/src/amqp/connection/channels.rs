//! A connection's channels by number.

use crate::amqp::channel::Channel;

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
    slots: Vec<Slot>,
    /// Those that may have confirms or credit to send.
    touched: Vec<u16>,
}

impl Channels {
    #[inline]
    pub fn slot(&self, number: u16) -> &Slot {
        self.slots.get(usize::from(number)).unwrap_or(&Slot::Free)
    }

    #[inline]
    pub fn is_waiting(&self, number: u16) -> bool {
        matches!(self.slot(number), Slot::Open(channel) if channel.is_waiting())
    }

    /// An open channel, which is noted for [`Self::next_touched`].
    #[inline]
    pub fn touch(&mut self, number: u16) -> Option<&mut Channel> {
        let Slot::Open(channel) = self.slots.get_mut(usize::from(number))? else { return None };
        if !std::mem::replace(&mut channel.listed, true) {
            self.touched.push(number);
        }
        Some(channel)
    }

    pub fn next_touched(&mut self) -> Option<&mut Channel> {
        let slots = &mut self.slots;
        let mut numbers = std::iter::from_fn(|| self.touched.pop()).map(usize::from);
        let number = numbers.find(|&number| matches!(slots[number], Slot::Open(_)))?;
        let Slot::Open(channel) = &mut slots[number] else { return None };
        channel.listed = false;
        Some(channel)
    }

    pub fn replace(&mut self, number: u16, slot: Slot) -> Slot {
        let index = usize::from(number);
        if index >= self.slots.len() {
            self.slots.resize_with(index + 1, Slot::default);
        }
        std::mem::replace(&mut self.slots[index], slot)
    }

    pub fn open_numbers(&self) -> Vec<u16> {
        (0..).zip(&self.slots).filter(|(_, slot)| matches!(slot, Slot::Open(_))).map(|(number, _)| number).collect()
    }
}
