//! The lines of one screenful.

use console::{Alignment, Style};
use indicatif::{HumanBytes, HumanCount};
use serde_json::Value;

use super::view::{Column, Form, NODES, View};
use crate::json::within;
use crate::output::{align, as_text, printable};

/// So that one long name does not push the numbers off the screen.
const WIDEST_TEXT: usize = 44;

pub struct Snapshot {
    pub view: View,
    pub overview: Value,
    pub nodes: Vec<Value>,
    /// The first of the view's list.
    pub items: Vec<Value>,
    pub missing_nodes: Option<String>,
}

pub struct Line {
    /// Safe to show.
    pub text: String,
    pub style: Style,
}

fn line(text: impl Into<String>, style: Style) -> Line {
    Line { text: text.into(), style }
}

pub fn trouble(text: &str) -> Vec<Line> {
    let reasons = text.split(['\n', ';']).map(|reason| line(printable(reason.trim()), Style::new().red()));
    reasons.chain([line("Trying again ...", Style::new())]).collect()
}

pub fn draw(Snapshot { view, overview, nodes, items, missing_nodes }: &Snapshot) -> Vec<Line> {
    let (plain, blank) = (|text| line(text, Style::new()), || line("", Style::new()));
    // A rate is left out until something has happened.
    let counts = |parts: &[(&str, &str)]| {
        let part = |(field, label): &(&str, &str)| {
            format!("{} {label}", count(within(overview, field).as_f64().unwrap_or(0.0)))
        };
        parts.iter().map(part).collect::<Vec<_>>().join(", ")
    };
    let title = format!("Cluster {}, seen from {}", as_text(&overview["cluster_name"]), as_text(&overview["node"]));
    let mut lines = vec![
        line(title, Style::new().bold()),
        plain(counts(&[
            ("object_totals.queues", "queues"),
            ("object_totals.connections", "connections"),
            ("object_totals.channels", "channels"),
            ("object_totals.consumers", "consumers"),
        ])),
        plain(counts(&[
            ("queue_totals.messages_ready", "ready"),
            ("queue_totals.messages_unacknowledged", "unacked"),
            ("message_stats.publish_details.rate", "published/s"),
            ("message_stats.deliver_get_details.rate", "delivered/s"),
        ])),
    ];
    let warning = |nodes: &String| {
        line(format!("No answer from {}: the figures are incomplete", printable(nodes)), Style::new().red())
    };
    lines.extend(missing_nodes.iter().map(warning));
    lines.push(blank());
    lines.extend(table(NODES, None, nodes));
    lines.push(blank());
    match items.len() {
        0 => lines.push(plain(format!("No {}", view.collection()))),
        _ => lines.extend(table(view.columns(), Some(*view), items)),
    }
    lines
}

fn table(columns: &[Column], sorted: Option<View>, items: &[Value]) -> Vec<Line> {
    let title = |(index, (title, _, form)): (usize, &Column)| match sorted {
        _ if *form == Form::Flag => String::new(),
        Some(view) if view.order == index => format!("{title}{}", if view.is_falling() { '▼' } else { '▲' }),
        _ => title.to_string(),
    };
    let rows = items.iter().map(|item| columns.iter().map(|column| cell(item, column)).collect());
    let texts: Vec<_> = [columns.iter().enumerate().map(title).collect()].into_iter().chain(rows).collect();
    let side = |(.., form): &Column| {
        if matches!(form, Form::Count | Form::Bytes) { Alignment::Right } else { Alignment::Left }
    };
    let styles = items.iter().map(|item| if needs_attention(item) { Style::new().red() } else { Style::new() });
    let styles = [Style::new().bold()].into_iter().chain(styles);
    align(&texts, columns.iter().map(side)).into_iter().zip(styles).map(|(text, style)| line(text, style)).collect()
}

fn needs_attention(item: &Value) -> bool {
    let has_alarm = item["mem_alarm"] == true || item["disk_free_alarm"] == true;
    has_alarm || item["running"] == false || item["state"].as_str().is_some_and(|state| state != "running")
}

fn cell(item: &Value, (title, field, form): &Column) -> String {
    let value = within(item, field);
    match (form, value.as_f64()) {
        (Form::Text, _) if !value.is_null() => console::truncate_str(&as_text(value), WIDEST_TEXT, "…").into_owned(),
        (Form::Count, Some(number)) => count(number),
        (Form::Bytes, Some(number)) => HumanBytes(number as u64).to_string(),
        (Form::Flag, _) if *value == true => title.to_string(),
        _ => String::new(),
    }
}

fn count(number: f64) -> String {
    let is_slow_rate = number.fract() != 0.0 && number < 10.0;
    if is_slow_rate { format!("{number:.1}") } else { HumanCount(number.round() as u64).to_string() }
}
