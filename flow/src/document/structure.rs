//! What must hold even of a draft: its names, its limits, and that what it refers to is there.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};

use super::{Connection, Document, Step, names};
use crate::catalog;
use crate::component::catalog::Kind;

const MOST_COMPONENTS: usize = 500;
const MOST_CONNECTIONS: usize = 1000;
const MOST_GROUPS: usize = 200;
const COMMON_SETTINGS: [&str; 13] = [
    "description",
    "terminate",
    "node",
    "every",
    "cron",
    "time_zone",
    "backoff",
    "max_backoff",
    "attempts",
    "disabled",
    "group",
    "position",
    "color",
];

impl Document {
    /// Also writes each connection's output in full.
    pub fn check_structure(&mut self) -> Result<()> {
        names::check(&self.name).context("the flow's name")?;
        for (what, count, most) in [
            ("components", self.components.len(), MOST_COMPONENTS),
            ("connections", self.connections.len(), MOST_CONNECTIONS),
            ("groups", self.groups.len(), MOST_GROUPS),
        ] {
            ensure!(count <= most, "the flow has {count} {what}, and the limit is {most}");
        }
        ensure!((0.0..=1.0).contains(&self.provenance.sample), "provenance.sample must be from 0 to 1");
        ensure!(self.provenance.max_bytes.0 >= 1 << 20, "provenance.max_bytes must be 1MiB or more");
        ensure!(self.provenance.content_bytes.0 <= 16 << 20, "provenance.content_bytes must be 16MiB or less");
        for (name, step) in &self.components {
            self.check_step(name, step).with_context(|| format!("component {name:?}"))?;
        }
        for (name, group) in &self.groups {
            self.check_group(name, group.group.as_deref()).with_context(|| format!("group {name:?}"))?;
        }
        let mut seen = BTreeSet::new();
        for connection in &self.connections {
            let is_first = seen.insert((connection.origin(), &connection.to));
            let place = || format!("the connection from {:?} to {:?}", connection.from, connection.to);
            self.check_connection(connection, is_first).with_context(place)?;
        }
        for connection in &mut self.connections {
            let (from, output) = connection.origin();
            connection.from = format!("{from}.{output}");
        }
        Ok(())
    }

    fn check_step(&self, name: &str, step: &Step) -> Result<()> {
        names::check(name)?;
        let Some(kind) = Kind::named(&step.r#type) else {
            bail!(names::unknown("type", &step.r#type, catalog().iter().map(|kind| kind.name)))
        };
        kind.form.check_structure(&step.settings, &COMMON_SETTINGS)?;
        self.check_membership(step.group.as_deref())
    }

    fn check_group(&self, name: &str, around: Option<&str>) -> Result<()> {
        names::check(name)?;
        ensure!(self.enclosing(around).all(|outer| outer != name), "it lies within itself");
        self.check_membership(around)
    }

    fn check_membership(&self, group: Option<&str>) -> Result<()> {
        match group.filter(|group| !self.groups.contains_key(*group)) {
            Some(missing) => bail!(names::unknown("group", missing, self.groups.keys().map(String::as_str))),
            None => Ok(()),
        }
    }

    fn check_connection(&self, connection: &Connection, is_first: bool) -> Result<()> {
        let (from, output) = connection.origin();
        if let Some(missing) = [from, &connection.to].into_iter().find(|end| !self.components.contains_key(*end)) {
            bail!(names::unknown("component", missing, self.components.keys().map(String::as_str)));
        }
        names::check(output)?;
        ensure!(is_first, "it is given twice");
        ensure!(connection.max_messages != Some(0), "max_messages must be 1 or more");
        ensure!(connection.max_bytes.is_none_or(|most| most.0 > 0), "max_bytes must be 1 or more");
        Ok(())
    }
}
