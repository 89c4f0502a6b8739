//! For `#[serde(deserialize_with)]` on a field through which a type contains itself.
//!
//! Neither serde nor postcard limits nesting, so a few kilobytes could use up the stack.

use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;

use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// JSON allows 128 levels, which is more than AMQP does, and a change of the metadata adds a few around them.
const MAX_DEPTH: usize = 160;
/// How many items get room on the word of a length alone, which each level could otherwise claim anew.
const FIRST_ROOM: usize = 16;

thread_local!(static DEPTH: Cell<usize> = const { Cell::new(0) });

pub fn one<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<T, D::Error> {
    deeper(|| T::deserialize(deserializer))
}

pub fn list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    deeper(|| deserializer.deserialize_seq(List(PhantomData)))
}

fn deeper<T, E: Error>(read: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
    let depth = DEPTH.get();
    if depth == MAX_DEPTH {
        return Err(E::custom("values are nested too deeply"));
    }
    DEPTH.set(depth + 1);
    let outcome = read();
    DEPTH.set(depth);
    outcome
}

struct List<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for List<T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Vec<T>, A::Error> {
        let mut list = Vec::with_capacity(items.size_hint().unwrap_or(0).min(FIRST_ROOM));
        while let Some(item) = items.next_element()? {
            list.push(item);
        }
        Ok(list)
    }
}
