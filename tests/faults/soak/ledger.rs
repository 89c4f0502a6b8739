//! What became of each message of one queue, which has one publisher and one consumer at a time.
//!
//! No number is published twice. A message that was not confirmed may be missing, and may arrive after those of the
//! publisher's later connections.

use std::fmt;

use crate::support::client::Received;

struct Entry {
    connection: u64,
    is_confirmed: bool,
    is_delivered: bool,
}

#[derive(Debug, PartialEq)]
pub enum Breach {
    /// Lost or late.
    Skipped {
        number: usize,
        by: usize,
    },
    UnflaggedRepeat(usize),
    NeverPublished(usize),
}

#[derive(Default)]
pub struct Ledger {
    entries: Vec<Entry>,
    /// One above the highest number of each kind.
    pub confirmed_to: usize,
    pub delivered_to: usize,
    repeats: usize,
}

impl Ledger {
    pub fn published(&self) -> usize {
        self.entries.len()
    }

    /// Returns the message's number.
    pub fn publish(&mut self, connection: u64) -> usize {
        self.entries.push(Entry { connection, is_confirmed: false, is_delivered: false });
        self.entries.len() - 1
    }

    pub fn confirm(&mut self, number: usize) -> Result<(), Breach> {
        self.entries[number].is_confirmed = true;
        self.confirmed_to = self.confirmed_to.max(number + 1);
        match number < self.delivered_to && !self.entries[number].is_delivered {
            true => Err(Breach::Skipped { number, by: self.delivered_to - 1 }),
            false => Ok(()),
        }
    }

    pub fn deliver(&mut self, Received { number, redelivered }: Received) -> Result<(), Breach> {
        let number = number as usize;
        let entry = self.entries.get_mut(number).ok_or(Breach::NeverPublished(number))?;
        let connection = entry.connection;
        if std::mem::replace(&mut entry.is_delivered, true) {
            self.repeats += 1;
            return if redelivered { Ok(()) } else { Err(Breach::UnflaggedRepeat(number)) };
        }
        if let Some(skipped) = (self.delivered_to..number).find(|earlier| self.entries[*earlier].is_confirmed) {
            return Err(Breach::Skipped { number: skipped, by: number });
        }
        let mut followers = (number + 1..self.delivered_to).take_while(|it| self.entries[*it].connection == connection);
        if let Some(by) = followers.find(|later| self.entries[*later].is_delivered) {
            return Err(Breach::Skipped { number, by });
        }
        self.delivered_to = self.delivered_to.max(number + 1);
        Ok(())
    }
}

impl fmt::Display for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let confirmed = self.entries.iter().filter(|entry| entry.is_confirmed).count();
        let delivered = self.entries.iter().filter(|entry| entry.is_delivered).count();
        let (published, repeats) = (self.published(), self.repeats);
        write!(f, "{published} published, {confirmed} confirmed, {delivered} delivered, {repeats} flagged repeats")
    }
}

#[test]
fn the_ledger_notices_each_kind_of_breach() {
    // Messages 0 to 2 go on one connection and 3 on the next. Only 0 and 3 are confirmed.
    let after = |numbers: &[u64], redelivered| {
        let mut ledger = Ledger::default();
        for connection in [0, 0, 0, 1] {
            ledger.publish(connection);
        }
        [0, 3].into_iter().try_for_each(|number| ledger.confirm(number))?;
        numbers.iter().try_for_each(|&number| ledger.deliver(Received { number, redelivered })).map(|()| ledger)
    };
    assert_eq!(after(&[0, 3, 1, 2, 0], true).err(), None);
    assert_eq!(after(&[0, 0], false).err(), Some(Breach::UnflaggedRepeat(0)));
    assert_eq!(after(&[3], true).err(), Some(Breach::Skipped { number: 0, by: 3 }));
    assert_eq!(after(&[0, 2, 1], true).err(), Some(Breach::Skipped { number: 1, by: 2 }));
    assert_eq!(after(&[4], true).err(), Some(Breach::NeverPublished(4)));
    assert_eq!(after(&[0, 2], false).unwrap().confirm(1), Err(Breach::Skipped { number: 1, by: 2 }));
}
