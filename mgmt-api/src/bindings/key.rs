//! A binding's name in a path.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use leveret_broker::meta::Binding;
use leveret_protocol::FieldTable;
use percent_encoding::{percent_decode_str, utf8_percent_encode};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::answer::ESCAPED;
use crate::tables;

/// Tells apart the bindings between two ends: the escaped key, and after a `~` a digest of any arguments.
pub fn properties_key(binding: &Binding) -> String {
    let key = utf8_percent_encode(&binding.key, ESCAPED).to_string().replace("%20", "+").replace('~', "%7E");
    match digest(&binding.arguments) {
        digest if digest.is_empty() && !key.is_empty() => key,
        digest => format!("{key}~{digest}"),
    }
}

/// Clients also pass a routing key as it is, which works where unescaping leaves it alone.
pub fn answers_to(binding: &Binding, properties_key: &str) -> bool {
    let (key, given_digest) = properties_key.split_once('~').unwrap_or((properties_key, ""));
    percent_decode_str(&key.replace('+', " ")).eq(binding.key.bytes()) && given_digest == digest(&binding.arguments)
}

/// Bindings that differ only in the width of a number are the same binding, so they get the same digest.
fn digest(arguments: &FieldTable) -> String {
    if arguments.is_empty() {
        return String::new();
    }
    BASE64_URL_SAFE_NO_PAD.encode(&Sha256::digest(Value::from(tables::to_json(arguments)).to_string())[..9])
}

#[cfg(test)]
mod tests {
    use leveret_broker::meta::Destination;

    use super::*;

    #[test]
    fn a_properties_key_names_one_binding() {
        let binding = |key: &str, arguments| Binding {
            source: "e".into(),
            destination: Destination::Queue("q".into()),
            key: key.into(),
            arguments,
        };
        let tables = [FieldTable::new(), FieldTable::new().with("n", 1), FieldTable::new().with("n", "1")];
        let keys = ["", "~", "a b", "a+b", "a%20b", "a.#", "é/"];
        let all: Vec<_> = keys.iter().flat_map(|key| tables.clone().map(|table| binding(key, table))).collect();
        for one in &all {
            assert!(all.iter().filter(|other| answers_to(other, &properties_key(one))).eq([one]), "{one:?}");
        }
        let plain = keys.map(|key| properties_key(&binding(key, FieldTable::new())));
        assert_eq!(plain, ["~", "%7E", "a+b", "a%2Bb", "a%2520b", "a.%23", "%C3%A9%2F"]);
        assert_eq!(digest(&tables[1]), digest(&FieldTable::new().with("n", 1i64)));
    }
}
