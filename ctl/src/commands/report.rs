//! What the reports on a node's state have in common.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Context;
use crate::failure::{Exit, Failure};

#[derive(Deserialize, Serialize)]
pub struct Alarm {
    r#type: String,
    resource: String,
    pub node: String,
}

impl fmt::Display for Alarm {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let resource = if self.resource == "memory" { "Memory" } else { "Free disk space" };
        write!(f, "{resource} alarm on node {}", self.node)
    }
}

/// Titled lists of lines, with a blank line round each title.
pub fn sections<const N: usize>(sections: [(&str, Vec<String>); N]) -> Vec<String> {
    let sections = sections.map(|(title, lines)| {
        let lines = if lines.is_empty() { vec!["(none)".to_owned()] } else { lines };
        [vec![title.to_owned(), String::new()], lines].concat()
    });
    sections.join(&String::new())
}

/// The end of a health check. `details` is an object, and is shown only as JSON.
pub fn verdict(context: &Context, is_well: bool, text: &str, mut details: Value) -> Result<(), Failure> {
    details["result"] = json!(if is_well { "ok" } else { "error" });
    details["node"] = json!(context.client.node);
    details["message"] = json!(text);
    match (is_well, context.output.is_json()) {
        (true, _) => Ok(context.output.either(&details, text.lines())?),
        (false, true) => Err(Failure::new(Exit::Unavailable, details).without_heading()),
        (false, false) => Err(Failure::new(Exit::Unavailable, text)),
    }
}
