//! What was copied and moved, and what was not.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::inventory::Inventory;

/// Of those to which one remark applies. JSON has them all.
const MOST_NAMES: usize = 10;

#[derive(Deserialize)]
pub struct Adoption {
    copied: BTreeMap<String, u64>,
    notes: Vec<Note>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Note {
    pub kind: String,
    pub vhost: Option<String>,
    pub name: String,
    pub left_out: bool,
    text: String,
}

/// A queue at the source that is not known to be finished.
#[derive(Serialize, Deserialize)]
pub struct Remaining {
    pub vhost: String,
    pub name: String,
    pub messages: Option<u64>,
    pub consumers: Option<u64>,
    pub error: Option<String>,
}

#[derive(Serialize)]
pub struct Report {
    dry_run: bool,
    copied: BTreeMap<String, u64>,
    pub notes: Vec<Note>,
    moved: u64,
    pub remaining: Vec<Remaining>,
}

impl Note {
    pub fn left_out(kind: &str, vhost: Option<String>, name: String, text: &str) -> Self {
        Self { kind: kind.to_owned(), vhost, name, left_out: true, text: text.to_owned() }
    }
}

impl Report {
    pub fn new(Adoption { copied, mut notes }: Adoption, inventory: &Inventory, dry_run: bool) -> Self {
        notes.extend_from_slice(&inventory.notes);
        Self { dry_run, copied, notes, moved: 0, remaining: Vec::new() }
    }

    pub fn add_messages(&mut self, moved: u64, remaining: impl Iterator<Item = Remaining>) {
        (self.moved, self.remaining) = (moved, remaining.collect());
    }

    pub fn on_definitions(&self, is_skipped: bool) -> Vec<String> {
        let counts =
            Vec::from_iter(self.copied.iter().map(|(list, count)| format!("{} {count}", list.replace('_', " "))));
        let verb = if self.dry_run { "Would copy" } else { "Copied" };
        let mut lines = Vec::from_iter((!is_skipped).then(|| format!("{verb}: {}", counts.join(", "))));
        for (heading, left_out) in [("Left out:", true), ("Different here:", false)] {
            let notes = self.notes.iter().filter(|note| note.left_out == left_out);
            let remarks = notes.map(|note| (note.text.clone(), named(&note.kind, &note.name, note.vhost.as_deref())));
            lines.extend(section(heading, remarks));
        }
        lines
    }

    pub fn on_messages(&self, took: Duration) -> Vec<String> {
        let movable = self.remaining.iter().filter(|queue| queue.error.is_none());
        let (summary, heading) = if self.dry_run {
            let waiting: u64 = movable.filter_map(|queue| queue.messages).sum();
            (format!("Would move {waiting} messages. Nothing was changed."), "Would stay at the source:")
        } else {
            (format!("Moved {} messages in {:.1} s.", self.moved, took.as_secs_f64()), "Still at the source:")
        };
        let remarks = self.remaining.iter().filter_map(|queue| {
            let remark = match &queue.error {
                Some(error) => error,
                None if queue.consumers > Some(0) => "it has consumers, which keep what they hold; stop them first",
                None if self.dry_run => return None,
                None => "messages are still arriving; point its publishers at Leveret",
            };
            let count = queue.messages.map(|count| format!(" ({count} messages)")).unwrap_or_default();
            Some((remark.to_owned(), named("queue", &queue.name, Some(&queue.vhost)) + &count))
        });
        section(heading, remarks).into_iter().chain([summary]).collect()
    }
}

fn named(kind: &str, name: &str, vhost: Option<&str>) -> String {
    format!("{kind} {name:?}{}", vhost.map(|vhost| format!(" in vhost {vhost:?}")).unwrap_or_default())
}

/// Each remark once, under the things to which it applies.
fn section(heading: &str, remarks: impl Iterator<Item = (String, String)>) -> Vec<String> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    remarks.for_each(|(remark, name)| groups.entry(remark).or_default().push(name));
    let mut lines = Vec::from_iter((!groups.is_empty()).then(|| heading.to_owned()));
    for (remark, names) in groups {
        lines.extend(names.iter().take(MOST_NAMES).map(|name| format!("  {name}")));
        lines.extend((names.len() > MOST_NAMES).then(|| format!("  and {} more", names.len() - MOST_NAMES)));
        lines.push(format!("      {remark}"));
    }
    lines
}
