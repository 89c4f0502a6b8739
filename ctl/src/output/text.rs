//! Names come from clients, so nothing that could steer a terminal is written raw.

use std::io;
use std::time::{Duration, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::json::items;

pub fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => printable(text),
        Value::Array(_) => format!("[{}]", as_list(value)),
        other => printable_json(other),
    }
}

/// Without brackets.
pub fn as_list(list: &Value) -> String {
    Vec::from_iter(items(list).iter().map(as_text)).join(", ")
}

pub fn or_empty(value: &Value) -> Value {
    if value.is_null() { "".into() } else { value.clone() }
}

pub fn shell_quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// From milliseconds since 1970.
pub fn as_time(value: &Value) -> Value {
    let time = value.as_u64().map(|millis| UNIX_EPOCH + Duration::from_millis(millis));
    time.map(|time| humantime::format_rfc3339_millis(time).to_string()).into()
}

/// A body or a key as the API gives it. Into a pipe or a file, it goes byte for byte.
pub fn append_bytes(value: &Value, encoding: &Value, is_terminal: bool, out: &mut Vec<u8>) -> io::Result<()> {
    let text = value.as_str().unwrap_or_default();
    match encoding == "base64" {
        true if is_terminal => out.extend(format!("base64:{text}").bytes()),
        true => BASE64_STANDARD.decode_vec(text, out).map_err(io::Error::other)?,
        false if is_terminal => out.extend(printable(text).bytes()),
        false => out.extend(text.bytes()),
    }
    Ok(())
}

pub fn printable(text: &str) -> String {
    escape_with(text, |character| character.escape_default().to_string())
}

/// JSON itself escapes only the first 32 control characters.
pub fn printable_json(value: &Value) -> String {
    escape_with(&value.to_string(), |character| format!("\\u{:04x}", u32::from(character)))
}

fn escape_with(text: &str, escape: impl Fn(char) -> String) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders_text = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || reorders_text { safe += &escape(character) } else { safe.push(character) }
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_escaped_and_json_stays_the_same_value() {
        let name = Value::from("é\t\u{1b}[2J\u{9b}\u{202e}");
        assert_eq!(as_text(&name), r"é\t\u{1b}[2J\u{9b}\u{202e}");
        assert_eq!(printable_json(&name), r#""é\t\u001b[2J\u009b\u202e""#);
        assert_eq!(serde_json::from_str::<Value>(&printable_json(&name)).unwrap(), name);
    }
}
