//! A look at all the keys of a document, before it is read.

use std::collections::HashSet;
use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};

/// `serde_json` parses the text under it as JSON, with a fresh limit on depth. Texts within such texts would overflow
/// the stack.
const RESERVED: &str = "$serde_json::private::RawValue";

/// Any value without the reserved key.
pub type Harmless = Keys<false>;
/// And without a key that is given twice, of which readers would silently take the last.
pub type Unambiguous = Keys<true>;

pub struct Keys<const ARE_UNIQUE: bool>;

/// A key may be spelt with escapes.
pub fn may_be_harmful(json: &str) -> bool {
    json.contains(RESERVED) || json.contains("\\u00")
}

impl<'de, const ARE_UNIQUE: bool> Deserialize<'de> for Keys<ARE_UNIQUE> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

macro_rules! accept {
    ($($method:ident($($type:ty)?)),*) => {$(
        fn $method<E>(self $(, _: $type)?) -> Result<Self, E> {
            Ok(self)
        }
    )*};
}

impl<'de, const ARE_UNIQUE: bool> Visitor<'de> for Keys<ARE_UNIQUE> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value")
    }

    accept!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while let Some(Self) = items.next_element()? {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self, A::Error> {
        let mut seen = HashSet::<String>::new();
        while let Some(key) = entries.next_key::<String>()? {
            if key == RESERVED {
                return Err(Error::custom(format_args!("the key {RESERVED} is reserved")));
            }
            if ARE_UNIQUE && let Some(key) = seen.replace(key) {
                return Err(Error::custom(format_args!("the key {key:?} is given twice")));
            }
            entries.next_value::<Self>()?;
        }
        Ok(self)
    }
}
