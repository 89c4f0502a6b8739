//! What a node says about all that it holds, to be compared with what a later version says.

use std::fs;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Map, Value, json};

use crate::api::Vhost;
use crate::archive::ANSWERS;
use crate::contents::TIMED;
use crate::support::{Node, get};

/// No delay, expiry or key of deduplication can be made to last longer. A day is left for the writing.
const DEADLINE_SECONDS: u64 = (3650 - 1) * 24 * 3600;
/// They tell of the program that answers, and not of its data.
const ABOUT_THE_PROGRAM: [&str; 3] = ["rabbit_version", "rabbitmq_version", "product_version"];

pub struct Answers(Value);

impl Answers {
    pub fn record(node: &Node) {
        let mut paths = Vec::from(["definitions", "history", "user-limits", "vhost-limits"].map(str::to_owned));
        Vhost::all(node).into_iter().for_each(|vhost| paths.extend(paths_in(vhost)));
        let answers: Map<_, _> = paths.into_iter().map(|path| (path.clone(), ask(node, &path))).collect();
        let all = json!({ "written_at": now(), "answers": answers });
        fs::write(node.home.path().join(ANSWERS), format!("{all:#}")).unwrap();
    }

    pub fn read(node: &Node) -> Self {
        Self(serde_json::from_slice(&fs::read(node.home.path().join(ANSWERS)).unwrap()).unwrap())
    }

    pub fn have_deadlines_passed(&self) -> bool {
        now() > self.0["written_at"].as_u64().unwrap() + DEADLINE_SECONDS
    }

    /// Asks everything again. An answer may differ where its path or a field's name has one of the `excused` parts.
    pub fn compare(&self, node: &Node, excused: &[&str]) {
        let mut differences = Vec::new();
        for (path, then) in self.0["answers"].as_object().unwrap() {
            if !(path.contains(TIMED) && self.have_deadlines_passed()) {
                compare(path, then, &ask(node, path), excused, &mut differences);
            }
        }
        assert!(differences.is_empty(), "{}", differences.join("\n"));
    }
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

fn paths_in(vhost: Vhost) -> Vec<String> {
    let mut paths = Vec::from(["queues/~?columns=name,type,policy,operator_policy,members"].map(str::to_owned));
    for queue in vhost.get("queues/~").as_array().unwrap() {
        let name = queue["name"].as_str().unwrap().replace('>', "%3E").replace('+', "%2B");
        paths.extend(match queue["type"] == "stream" {
            true => [
                format!("streams/~/{name}/records?count=1000"),
                format!("queues/~/{name}?columns=stream.first_offset,stream.records,stream.positions"),
            ],
            false => [
                format!("queues/~/{name}/messages?count=1000"),
                format!("queues/~/{name}?columns=messages,messages_ready,messages_delayed,messages_dropped"),
            ],
        });
    }
    for flow in vhost.get("flows/~").as_array().unwrap() {
        paths.extend(["", "/events"].map(|rest| format!("flows/~/{}{rest}", flow["name"].as_str().unwrap())));
    }
    paths.iter().map(|path| vhost.path(path)).collect()
}

fn ask(node: &Node, path: &str) -> Value {
    let mut answer = get(node, path);
    abridge(&mut answer);
    answer
}

/// Puts a checksum in place of each long text.
fn abridge(value: &mut Value) {
    match value {
        Value::String(text) if text.len() > 200 => {
            *text = format!("{} bytes with the CRC {:08x}", text.len(), crc32fast::hash(text.as_bytes()));
        }
        Value::Array(items) => items.iter_mut().for_each(abridge),
        Value::Object(fields) => {
            fields.retain(|name, _| !ABOUT_THE_PROGRAM.contains(&name.as_str()));
            fields.values_mut().for_each(abridge);
        }
        _ => {}
    }
}

/// A later version may add fields.
fn compare(place: &str, then: &Value, now: &Value, excused: &[&str], differences: &mut Vec<String>) {
    match (then, now) {
        _ if excused.iter().any(|part| place.contains(part)) => {}
        (Value::Object(then), Value::Object(_)) => {
            for (name, then) in then {
                compare(&format!("{place} {name}"), then, &now[name], excused, differences);
            }
        }
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            for (index, (then, now)) in then.iter().zip(now).enumerate() {
                compare(&format!("{place} {index}"), then, now, excused, differences);
            }
        }
        _ if then != now => differences.push(format!("{place} was {then}, and is {now}")),
        _ => {}
    }
}
