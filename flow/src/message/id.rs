//! What provenance and deduplication know a message by.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

/// The same for a message that is made again after a fault, wherever that can be told.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Id(#[serde(with = "postcard::fixint::be")] pub u128);

/// A message and all that descends from it share these bits, so a sample has whole families.
const LOT: u128 = 0xffff << 112;

impl Id {
    pub fn random() -> Self {
        Self(rand::random())
    }

    /// Of the message at that place in something that has a lasting name, such as a file.
    pub fn at(name: &[u8], place: u64) -> Self {
        Self(XxHash3_128::oneshot_with_seed(place, name))
    }

    /// Of the `index`th message that is made from this one at a place that `maker` names.
    pub fn child(self, maker: Id, index: u64) -> Self {
        let Self(hash) = Self::at([self.0.to_le_bytes(), maker.0.to_le_bytes()].as_flattened(), index);
        Self(self.0 & LOT | hash & !LOT)
    }

    pub fn is_in_sample(self, share: f64) -> bool {
        f64::from((self.0 >> 112) as u16) < share * 65536.0
    }

    pub(super) fn are_digits(text: &[u8]) -> bool {
        // Without a branch, since random digits would defeat every prediction.
        text.len() == 32 && text.iter().fold(true, |all, digit| all & digit.is_ascii_hexdigit())
    }

    pub(super) fn from_digits(text: &[u8]) -> Option<Self> {
        let value = |digit: &u8| u128::from((digit & 15) + 9 * (digit >> 6));
        Self::are_digits(text).then(|| Self(text.iter().fold(0, |id, digit| id << 4 | value(digit))))
    }

    /// As its header has it.
    pub fn digits(self) -> [u8; 32] {
        let (mut digits, bytes) = ([[0; 2]; 16], self.0.to_be_bytes());
        for (pair, byte) in digits.iter_mut().zip(bytes) {
            *pair = [byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)]);
        }
        std::array::from_fn(|place| digits.as_flattened()[place])
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl FromStr for Id {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::from_digits(text.as_bytes()).ok_or("a message's id is 32 hexadecimal digits")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::Message;

    #[test]
    fn an_id_survives_its_header_and_children_share_its_sample() {
        let maker = Id::at(b"split", 0);
        let ids = Vec::from_iter((0..2000).map(|place| Id::at(b"file", place)));
        for &id in &ids {
            assert_eq!(Message::new("").with_id(id).id(), Some(id));
            assert_eq!(id.to_string().as_bytes(), id.digits());
            assert_eq!(id.to_string().to_uppercase().parse(), Ok(id));
            assert_ne!(id.child(maker, 0), id.child(maker, 1));
            assert_eq!(id.child(maker, 7).is_in_sample(0.1), id.is_in_sample(0.1));
        }
        let sampled = |share| ids.iter().filter(|id| id.is_in_sample(share)).count();
        assert!((150..250).contains(&sampled(0.1)));
        assert_eq!((sampled(0.0), sampled(1.0)), (0, 2000));
    }
}
