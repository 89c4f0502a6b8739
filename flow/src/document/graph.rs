//! What a document means: each component's outputs and problems, and each connection's queue and loop.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::{Connection, Document, Step, names};
use crate::component::catalog::{Configured, Kind};
use crate::component::{FAILURE, Input, Schedule};

const MAX_MESSAGES: u64 = 10_000;
const MAX_BYTES: u64 = 1_000_000_000;
/// Otherwise a message that keeps failing would go round as fast as it can.
const LOOP_DELAY: Duration = Duration::from_secs(1);

pub struct Graph {
    pub parts: BTreeMap<String, Vertex>,
    pub links: Vec<Link>,
}

pub struct Vertex {
    /// With `failure` last.
    pub outputs: Vec<String>,
    pub takes_input: bool,
    /// Those of the document, whatever node is to run it.
    pub(crate) problems: Vec<String>,
    pub(crate) has_input: bool,
    pub(crate) needs_pin: bool,
    pub(crate) configured: Option<Arc<dyn Configured>>,
    pub(crate) schedule: Option<Schedule>,
}

/// A connection, with the defaults filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    pub from: String,
    pub output: String,
    pub to: String,
    pub queue: Arc<str>,
    pub max_messages: u64,
    pub max_bytes: u64,
    pub(crate) expiry: Option<Duration>,
    pub(crate) delay: Option<Duration>,
    pub(crate) has_priority: bool,
    pub(crate) is_replicated: bool,
    /// A message can come back to it. All the links of loops that touch have the same name here.
    pub(crate) in_loop: Option<String>,
}

impl Graph {
    /// The document's structure has been checked.
    pub(crate) fn of(document: &Document) -> Self {
        let reach = reach(&document.connections);
        let links = Vec::from_iter(document.connections.iter().map(|it| Link::of(&document.name, it, &reach)));
        let parts = document.components.iter().map(|(name, step)| (name.clone(), Vertex::of(name, step, &links)));
        Self { parts: parts.collect(), links }
    }
}

/// For each component, those that its messages can get to.
fn reach(connections: &[Connection]) -> BTreeMap<&str, BTreeSet<&str>> {
    let mut next = BTreeMap::<_, Vec<_>>::new();
    connections.iter().for_each(|it| next.entry(it.origin().0).or_default().push(it.to.as_str()));
    let from = |start| {
        let (mut found, mut open) = (BTreeSet::new(), vec![start]);
        while let Some(name) = open.pop() {
            open.extend(next.get(name).into_iter().flatten().filter(|&&to| found.insert(to)));
        }
        (start, found)
    };
    next.keys().copied().map(from).collect()
}

impl Link {
    fn of(flow: &str, connection: &Connection, reach: &BTreeMap<&str, BTreeSet<&str>>) -> Self {
        let ((from, output), to) = (connection.origin(), connection.to.as_str());
        let leads_back = |name: &str| reach.get(name).is_some_and(|found| found.contains(from));
        let in_loop = reach.get(from).filter(|_| leads_back(to)).and_then(|all| all.iter().find(|it| leads_back(it)));
        let usual_delay = (in_loop.is_some() && output == FAILURE).then_some(LOOP_DELAY);
        let is_replicated = connection.replicated.unwrap_or(true);
        Self {
            from: from.to_owned(),
            output: output.to_owned(),
            to: to.to_owned(),
            queue: names::connection(flow, (from, output), to, connection.priority, !is_replicated).into(),
            max_messages: connection.max_messages.unwrap_or(MAX_MESSAGES),
            max_bytes: connection.max_bytes.map_or(MAX_BYTES, |most| most.0),
            expiry: connection.expiry.map(|it| it.0).filter(|expiry| !expiry.is_zero()),
            delay: connection.delay.map(|it| it.0).or(usual_delay).filter(|delay| !delay.is_zero()),
            has_priority: connection.priority,
            is_replicated,
            in_loop: in_loop.map(|&name| name.to_owned()),
        }
    }

    /// Whether its queue looks at single messages, and so also lets them expire by their own `expiration`.
    pub(crate) fn may_expire(&self) -> bool {
        self.expiry.is_some() || self.delay.is_some() || self.has_priority
    }
}

impl Vertex {
    fn of(name: &str, step: &Step, links: &[Link]) -> Self {
        let (kind, mut problems) = (Kind::named(&step.r#type), Vec::new());
        let has_input = links.iter().any(|link| link.to == name && link.from != name);
        let mut note = |error: anyhow::Error| problems.push(format!("{error:#}"));
        let configured = configure(kind, step).map_err(&mut note).ok();
        configured.iter().filter_map(|it| it.verify(has_input).err()).for_each(&mut note);
        let schedule = Schedule::of(step.every, step.cron.as_deref(), step.time_zone.as_deref());
        let schedule = schedule.map_err(&mut note).ok().flatten();
        check_retries(step).unwrap_or_else(&mut note);

        let usual = || kind.iter().flat_map(|kind| kind.outputs).map(|&name| name.to_owned()).collect();
        let mut outputs = configured.as_ref().map_or_else(usual, |it| it.output_names());
        outputs.iter().filter_map(|output| check_output(output).err()).for_each(&mut note);
        outputs.push(FAILURE.to_owned());
        let input = kind.map_or(Input::Never, |kind| kind.input);
        problems.extend(input_problem(input, has_input, links.iter().any(|link| link.to == name)).map(str::to_owned));
        let used = links.iter().filter(|link| link.from == name).map(|link| &link.output).chain(&step.terminate);
        problems.extend(output_problems(&outputs, &used.collect(), configured.is_some()));

        let needs_pin = configured.as_ref().is_some_and(|it| it.needs_pin(has_input));
        Self { outputs, takes_input: input != Input::Never, problems, has_input, needs_pin, configured, schedule }
    }
}

fn configure(kind: Option<&Kind>, step: &Step) -> Result<Arc<dyn Configured>> {
    let kind = kind.with_context(|| format!("this node has no type {:?}", step.r#type))?;
    kind.configure(&step.settings)
}

fn check_retries(step: &Step) -> Result<()> {
    ensure!(step.attempts != Some(0), "attempts must be 1 or more");
    ensure!([step.backoff, step.max_backoff].iter().flatten().all(|it| !it.0.is_zero()), "a backoff must be above 0");
    Ok(())
}

fn check_output(name: &str) -> Result<()> {
    ensure!(name != FAILURE, "the output {FAILURE:?} is for messages that fail; choose another name");
    names::check(name)
}

fn input_problem(input: Input, has_input: bool, is_target: bool) -> Option<&'static str> {
    match input {
        Input::Never if is_target => Some("it is a source, and takes no connection"),
        Input::Optional if is_target && !has_input => Some("it is a source, and so cannot be connected to itself"),
        Input::Required if !has_input => Some("no connection leads to it"),
        _ => None,
    }
}

/// While its settings cannot be read, a component may have more outputs than are known.
fn output_problems(outputs: &[String], used: &BTreeSet<&String>, are_all_known: bool) -> Vec<String> {
    let loose = outputs.iter().filter(|output| *output != FAILURE && !used.contains(output));
    let loose = loose.map(|output| format!("its output {output:?} leads nowhere: connect or terminate it"));
    let unknown = used.iter().filter(|output| are_all_known && !outputs.contains(output));
    unknown.map(|output| names::unknown("output", output, outputs.iter().map(String::as_str))).chain(loose).collect()
}
