//! The names that users give, and those of a flow's queues, which are made from them.

use anyhow::{Result, ensure};
use leveret_broker::meta::FLOW_QUEUE_PREFIX;

/// Four of them make a queue's name.
const MOST_BYTES: usize = 56;
const MOST_LISTED: usize = 40;

pub fn check(name: &str) -> Result<()> {
    let is_plain = name.chars().all(|it| it.is_alphanumeric() || matches!(it, '-' | '_' | ' '));
    let fits = (1..=MOST_BYTES).contains(&name.len()) && name.trim() == name;
    ensure!(
        is_plain && fits,
        "{name:?} is not a name of letters, digits, '-', '_' and inner spaces, up to {MOST_BYTES} bytes"
    );
    Ok(())
}

/// Says that there is no such thing, and what may have been meant.
pub fn unknown<'a>(what: &str, given: &str, known: impl Iterator<Item = &'a str>) -> String {
    let (known, given) = (Vec::from_iter(known), String::from_iter(given.chars().take(MOST_BYTES)));
    let slips = |name: &str| strsim::osa_distance(&given.to_lowercase(), &name.to_lowercase());
    let hint = match known.iter().min_by_key(|name| slips(name)).filter(|name| slips(name) <= name.len().div_ceil(4)) {
        Some(meant) => format!("; did you mean {meant:?}?"),
        None if (1..=MOST_LISTED).contains(&known.len()) => format!("; choose from {}", known.join(", ")),
        None => String::new(),
    };
    format!("there is no {what} {given:?}{hint}")
}

/// What cannot be changed about a queue is in its name.
pub fn connection(flow: &str, (from, output): (&str, &str), to: &str, has_priority: bool, is_local: bool) -> String {
    let marks = [(has_priority, "+priority"), (is_local, "+local")];
    let marks = String::from_iter(marks.into_iter().filter_map(|(applies, mark)| applies.then_some(mark)));
    format!("{FLOW_QUEUE_PREFIX}{flow}:{from}.{output}>{to}{marks}")
}

pub fn failures(flow: &str, component: &str) -> String {
    format!("{FLOW_QUEUE_PREFIX}{flow}:{component}.failure")
}

/// With the type, since no other could read it.
pub fn state(flow: &str, component: &str, kind: &str) -> String {
    format!("{FLOW_QUEUE_PREFIX}{flow}:{component}{}", state_suffix(kind))
}

pub fn state_suffix(kind: &str) -> String {
    format!(".{kind}-state")
}

pub fn provenance(flow: &str) -> String {
    format!("{FLOW_QUEUE_PREFIX}{flow}.provenance")
}

pub fn expired(flow: &str) -> String {
    format!("{FLOW_QUEUE_PREFIX}{flow}.expired")
}

/// The flow that a queue belongs to.
pub fn flow_of(queue: &str) -> Option<&str> {
    queue.strip_prefix(FLOW_QUEUE_PREFIX)?.split([':', '.']).next()
}
