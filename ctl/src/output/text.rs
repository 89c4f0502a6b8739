//! Names come from clients, so nothing that could steer a terminal is written raw.

use serde_json::Value;

pub fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => printable(text),
        Value::Array(items) => format!("[{}]", items.iter().map(as_text).collect::<Vec<_>>().join(", ")),
        other => printable_json(other),
    }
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
