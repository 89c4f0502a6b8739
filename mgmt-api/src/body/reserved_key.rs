//! `serde_json` parses the text under one private key as JSON, with a fresh limit on depth. Texts within such texts
//! would overflow the stack, so a body with that key is refused.

use std::fmt;

use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

const RESERVED: &str = "$serde_json::private::RawValue";

/// Any value without that key.
pub struct Harmless;

/// A key may be spelt with escapes.
pub fn may_be_in(json: &str) -> bool {
    json.contains(RESERVED) || json.contains("\\u00")
}

impl<'de> Deserialize<'de> for Harmless {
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

impl<'de> Visitor<'de> for Harmless {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value")
    }

    accept!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((key, Self)) = entries.next_entry::<String, Self>()? {
            if key == RESERVED {
                return Err(A::Error::custom(format!("the key {RESERVED} is reserved")));
            }
        }
        Ok(self)
    }
}
