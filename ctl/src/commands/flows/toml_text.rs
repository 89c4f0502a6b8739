//! Between a flow's TOML and the JSON that the API has.
//!
//! The library's writer moves tables behind other values, and the order of a setting's keys can matter. So the layout
//! is made here: a section for each component, connection and group, and nothing deeper.

use serde_json::{Map, Number, Value};

use super::file::line_at;
use crate::json::entries;
use crate::output::{printable, printable_json};

/// A longer list has a line for each item.
const WIDTH: usize = 100;

pub fn read(text: &str) -> Result<Value, String> {
    let table = text.parse().map_err(|error: toml::de::Error| {
        let line = line_at(text.as_bytes(), error.span().map_or(0, |span| span.start));
        let advice = if text.trim_start().starts_with('{') { "; JSON needs a .json name or --format json" } else { "" };
        format!("line {line}: {}{advice}", error.message())
    })?;
    to_json(toml::Value::Table(table))
}

fn to_json(value: toml::Value) -> Result<Value, String> {
    Ok(match value {
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(number) => number.into(),
        toml::Value::Float(number) => {
            Number::from_f64(number).ok_or(format!("{number} is not a finite number"))?.into()
        }
        toml::Value::Boolean(flag) => flag.into(),
        toml::Value::Datetime(time) => time.to_string().into(),
        toml::Value::Array(items) => items.into_iter().map(to_json).collect::<Result<_, _>>()?,
        toml::Value::Table(table) => {
            table.into_iter().map(|(key, value)| Ok((key, to_json(value)?))).collect::<Result<_, String>>()?
        }
    })
}

pub fn write(document: &Value) -> Result<String, String> {
    let (mut top, mut sections) = (Map::new(), Vec::new());
    for (name, value) in entries(document) {
        match (name.as_str(), value) {
            ("components" | "groups", Value::Object(all)) => {
                sections.extend(all.iter().map(|(member, body)| (format!("[{name}.{}]", key(member)), body)));
            }
            ("connections", Value::Array(all)) => sections.extend(all.iter().map(|body| (format!("[[{name}]]"), body))),
            _ => drop(top.insert(name.clone(), value.clone())),
        }
    }
    let mut text = lines(&top.into())?;
    for (heading, body) in sections {
        text += &format!("\n{heading}\n{}", lines(body).map_err(|cause| format!("{heading} {cause}"))?);
    }
    Ok(text)
}

/// A setting that is null is not set.
fn lines(table: &Value) -> Result<String, String> {
    let mut text = String::new();
    for (name, value) in entries(table).filter(|(_, value)| !value.is_null()) {
        match value.as_object().filter(|map| !map.is_empty()) {
            Some(map) => {
                for (inner, value) in map {
                    text += &line(&format!("{}.{}", key(name), key(inner)), value)?;
                }
            }
            None => text += &line(&key(name), value)?,
        }
    }
    Ok(text)
}

fn line(key: &str, value: &Value) -> Result<String, String> {
    let inline = |value| inline(value).ok_or(format!("{key} holds a null or a number that TOML cannot"));
    let whole = format!("{key} = {}\n", inline(value)?);
    let Some(items) = value.as_array().filter(|_| whole.len() > WIDTH) else { return Ok(whole) };
    let items: Result<String, String> = items.iter().map(|item| Ok(format!("    {},\n", inline(item)?))).collect();
    Ok(format!("{key} = [\n{}]\n", items?))
}

fn inline(value: &Value) -> Option<String> {
    let listed = |items: Option<Vec<String>>| items.map(|items| items.join(", "));
    Some(match value {
        Value::Null => return None,
        Value::Number(number) if number.is_u64() && !number.is_i64() => return None,
        Value::String(text) if text.split('\n').all(|line| printable(line) == line) => {
            toml::Value::from(text.as_str()).to_string()
        }
        Value::Array(items) => format!("[{}]", listed(items.iter().map(inline).collect())?),
        Value::Object(map) if !map.is_empty() => {
            let pairs = map.iter().map(|(name, value)| Some(format!("{} = {}", key(name), inline(value)?)));
            format!("{{ {} }}", listed(pairs.collect())?)
        }
        // TOML reads these as JSON writes them.
        _ => printable_json(value),
    })
}

fn key(name: &str) -> String {
    let is_bare = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if is_bare { name.to_owned() } else { printable_json(&name.into()) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_is_written_is_read_back_in_its_order_and_is_safe_to_show() {
        let texts =
            ["", "'", "\"", "'''\"\"\"", "\\d+", "a\nb\n", "\na\\", "a\r\nb", "\t\u{1b}[2J\u{7f}\u{9b}\u{202e}", "é注"];
        let spec = json!({ "z": { "b": {}, "a": [1, -2.5, 1e21, true, [], { "c": 1 }] }, "a.b": 1, "": "x" });
        let document = json!({
            "name": "a",
            "components": { "two words": { "type": "set", "spec": spec, "list": texts, "keys": Value::from_iter(texts.map(|it| (it, it))) } },
            "connections": [{ "from": "a", "to": "b" }, { "from": "b", "to": "c" }],
        });
        let text = write(&document).unwrap();
        assert_eq!(read(&text).unwrap().to_string(), document.to_string(), "{text}");
        assert!(text.split('\n').all(|line| printable(line) == line), "{text}");
    }

    #[test]
    fn a_null_within_a_setting_is_not_dropped() {
        let error = write(&json!({ "components": { "a": { "spec": { "b": [null] } } } })).unwrap_err();
        assert!(error.starts_with("[components.a] spec.b holds a null"), "{error}");
    }
}
