//! All that a component's job depends on. An edit restarts only the jobs whose plans it changes.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use leveret_broker::Broker;
use leveret_broker::meta::{Author, Name};
use leveret_broker::ops::Role;

use super::queues::QueueSpec;
use crate::component::catalog::Configured;
use crate::component::{FAILURE, Schedule};
use crate::document::graph::{Graph, Link};
use crate::document::{Document, Provenance, Step};

/// The name of the job that records expired messages. No component can have it.
pub const EXPIRY: &str = "(expiry)";

#[derive(PartialEq)]
pub struct Plan {
    pub vhost: Name,
    pub flow: Name,
    pub name: Name,
    pub owner: Author,
    /// Counts the times that it has been started.
    pub start: u64,
    /// Without what only the canvas shows.
    pub step: Step,
    /// `None` for [`EXPIRY`].
    pub component: Option<Opener>,
    pub is_pinned: bool,
    pub schedule: Option<Schedule>,
    pub inputs: Vec<Intake>,
    /// For a source.
    pub thresholds: Vec<Threshold>,
    /// With `failure` last.
    pub exits: Vec<Exit>,
    pub state: QueueSpec,
    /// Where failures are kept, unless that output is connected or terminated.
    pub failures: Option<QueueSpec>,
    pub provenance: Option<(Provenance, QueueSpec)>,
    /// Those that must be there before it starts.
    pub queues: Vec<QueueSpec>,
}

impl Plan {
    pub fn check_owner(&self, broker: &Broker) -> Result<()> {
        check_rights(broker, &self.owner, &self.vhost).context("a flow has the rights of whoever last changed it")
    }
}

/// Whether a flow may run in that name.
pub fn check_rights(broker: &Broker, owner: &Author, vhost: &str) -> Result<()> {
    let login = broker.login_of(owner)?;
    login.require(Role::Flows)?;
    Ok(broker.session(&login, vhost, None).map(drop)?)
}

pub struct Opener(pub Arc<dyn Configured>);

/// It is made from the step, which is compared.
impl PartialEq for Opener {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

#[derive(PartialEq)]
pub struct Intake {
    pub queue: Arc<str>,
    /// Messages should wait in the queue, where they can expire or be overtaken.
    pub is_sorting: bool,
    /// Nothing is taken from it while one of these is reached.
    pub thresholds: Vec<Threshold>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Threshold {
    pub queue: Arc<str>,
    pub messages: u64,
    pub bytes: u64,
}

#[derive(PartialEq)]
pub struct Exit {
    pub name: String,
    /// Each with its delay.
    pub queues: Vec<(Arc<str>, Option<Duration>)>,
}

pub struct Planner<'a> {
    pub vhost: &'a Name,
    pub owner: &'a Author,
    pub document: &'a Document,
    pub graph: &'a Graph,
}

impl Planner<'_> {
    /// `None` if it has problems.
    pub fn component(&self, name: &str) -> Option<Plan> {
        let (flow, links) = (&self.document.name, &self.graph.links);
        let (step, vertex) = (self.document.components.get(name)?, self.graph.parts.get(name)?);
        let component = vertex.configured.clone().filter(|_| vertex.problems.is_empty()).map(Opener)?;
        let leaving = |output| links.iter().filter(move |link| link.from == name && link.output == output);
        let exit = |output| Exit {
            name: String::from(output),
            queues: leaving(output).map(|it| (it.queue.clone(), it.delay)).collect(),
        };
        let keeps_failures = leaving(FAILURE).next().is_none() && step.terminate.iter().all(|it| it != FAILURE);
        let own = Vec::from_iter(links.iter().filter(|link| link.from == name || link.to == name));
        let kept = own.iter().filter(|link| link.to == name).filter_map(|link| self.kept_for(link));
        let expired = own.iter().any(|link| link.may_expire()).then(|| QueueSpec::expired(flow));
        Some(Plan {
            step: Step { description: String::new(), group: None, position: None, color: None, ..step.clone() },
            component: Some(component),
            is_pinned: vertex.needs_pin || step.node.is_some(),
            schedule: vertex.schedule.clone(),
            inputs: links.iter().filter(|link| link.to == name).flat_map(|link| self.intakes(link)).collect(),
            thresholds: thresholds(links, name, None),
            exits: vertex.outputs.iter().map(|output| exit(output.as_str())).collect(),
            failures: keeps_failures.then(|| QueueSpec::failures(flow, name)),
            queues: expired
                .into_iter()
                .chain(own.iter().map(|link| QueueSpec::connection(flow, link)))
                .chain(kept)
                .collect(),
            ..self.bare(name, &step.r#type)
        })
    }

    /// `None` if no message can expire.
    pub fn expiry(&self) -> Option<Plan> {
        let expired = QueueSpec::expired(&self.document.name);
        self.graph.links.iter().any(Link::may_expire).then(|| Plan {
            inputs: vec![Intake { queue: expired.name.clone(), is_sorting: false, thresholds: Vec::new() }],
            exits: ["expired", FAILURE].map(|name| Exit { name: name.to_owned(), queues: Vec::new() }).into(),
            queues: vec![expired],
            ..self.bare(EXPIRY, "")
        })
    }

    fn bare(&self, name: &str, kind: &str) -> Plan {
        let Document { name: flow, provenance, .. } = self.document;
        Plan {
            vhost: self.vhost.clone(),
            flow: flow.as_str().into(),
            name: name.into(),
            owner: self.owner.clone(),
            start: 0,
            step: Step::default(),
            component: None,
            is_pinned: false,
            schedule: None,
            inputs: Vec::new(),
            thresholds: Vec::new(),
            exits: Vec::new(),
            state: QueueSpec::state(flow, name, kind),
            failures: None,
            provenance: (provenance.sample > 0.0).then(|| (*provenance, QueueSpec::provenance(flow, provenance))),
            queues: Vec::new(),
        }
    }

    /// The first connection of a `failure` also brings what was kept before it was made.
    fn kept_for(&self, link: &Link) -> Option<QueueSpec> {
        let first = self.graph.links.iter().find(|other| other.from == link.from && other.output == FAILURE);
        (first == Some(link)).then(|| QueueSpec::failures(&self.document.name, &link.from))
    }

    fn intakes(&self, link: &Link) -> Vec<Intake> {
        let (links, kept) = (&self.graph.links, self.kept_for(link).map(|spec| spec.name));
        let intake = |queue| Intake {
            queue,
            is_sorting: link.may_expire(),
            thresholds: thresholds(links, &link.to, Some(link)),
        };
        [link.queue.clone()].into_iter().chain(kept).map(intake).collect()
    }
}

/// A message that is going round a loop must not wait for room in that loop, which only it could make. So a loop's
/// thresholds all hold up what enters it instead.
fn thresholds(links: &[Link], component: &str, input: Option<&Link>) -> Vec<Threshold> {
    let own_loop = links.iter().filter(|link| link.from == component).find_map(|link| link.in_loop.as_ref());
    let is_entering = own_loop.is_some() && input.is_none_or(|link| link.in_loop.is_none());
    let counts = |link: &&Link| match &link.in_loop {
        Some(name) => is_entering && Some(name) == own_loop,
        None => link.from == component,
    };
    let threshold =
        |link: &Link| Threshold { queue: link.queue.clone(), messages: link.max_messages, bytes: link.max_bytes };
    links.iter().filter(counts).map(threshold).collect()
}
