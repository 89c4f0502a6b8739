//! Saving, starting, stopping and deleting a flow.

use std::collections::{BTreeMap, BTreeSet};

use leveret_broker::meta::{Author, Edition, Parameter};
use leveret_broker::ops::{Definition, Login, Removal, Role};
use leveret_broker::{Broker, Error};
use leveret_protocol::{FieldTable, ReplyCode};

use super::draft::{Draft, Edit};
use super::{Flow, Problems, Stored};
use crate::COMPONENT;

use crate::component::State;
use crate::document::{Document, abridged, names};
use crate::engine::queues::Queues;
use crate::output::{FILE_OUT, holds_messages};

/// When others change the flow at the same moment.
const TRIES: usize = 20;

#[derive(Clone, Default)]
pub struct Saving {
    /// The revision that was edited, with 0 for a new flow.
    pub revision: Option<u64>,
    /// Components that have problems are stored, and stopped.
    pub is_draft: bool,
    /// The messages of the queues that it no longer has are dropped.
    pub discards: bool,
    pub is_dry_run: bool,
    /// The components that are to run, in place of those that do.
    pub running: Option<BTreeSet<String>>,
    /// Nodes, by name, for the components that need one and have none. Otherwise they get the node that is asked.
    pub pins: BTreeMap<String, String>,
}

pub struct Saved {
    pub revision: u64,
    pub is_new: bool,
    pub problems: Problems,
}

#[derive(Debug)]
pub enum Refusal {
    NotFound,
    Invalid(String),
    /// It is not at the revision that was edited.
    Conflict(String),
    HoldsMessages(String),
    InUse(String),
    Broker(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Broker(error)
    }
}

impl Flow {
    pub async fn save(
        broker: &Broker,
        login: &Login,
        vhost: &str,
        document: Document,
        saving: Saving,
    ) -> Result<Saved, Refusal> {
        authorize(broker, login, vhost).await?;
        for _ in 0..TRIES {
            let Draft { definition, saved, dropped } = checked_draft(broker, login, vhost, &document, &saving).await?;
            if saving.is_dry_run {
                return Ok(saved);
            }
            if commit(broker, login, definition).await? {
                // The others go once their jobs have stopped, if they are still empty then.
                return delete_queues(broker, vhost, dropped.iter().filter(|_| saving.discards)).await.map(|()| saved);
            }
        }
        Err(contended())
    }

    /// For an import, which makes all its definitions at once and may make the vhost too. `None` if nothing changes.
    pub async fn definition(
        broker: &Broker,
        login: &Login,
        vhost: &str,
        document: Document,
        saving: Saving,
    ) -> Result<Option<Definition>, Refusal> {
        login.require(Role::Flows)?;
        Ok(checked_draft(broker, login, vhost, &document, &saving).await?.definition)
    }

    /// Without `components`, all that are not disabled.
    pub async fn set_running(
        broker: &Broker,
        login: &Login,
        vhost: &str,
        name: &str,
        components: Option<&[String]>,
        is_running: bool,
    ) -> Result<(), Refusal> {
        authorize(broker, login, vhost).await?;
        for _ in 0..TRIES {
            let flow = Self::find(&broker.topology(), vhost, name).await.ok_or(Refusal::NotFound)?;
            let (mut chosen, mut stored) = (flow.chosen(components)?, flow.stored.clone());
            chosen.retain(|name| stored.running.contains(name) != is_running);
            if is_running {
                let mut problems = flow.problems(broker).await;
                problems.retain(|name, _| chosen.contains(name));
                refuse_for(&problems)?;
                stored.running.extend(chosen.iter().cloned());
                chosen.iter().for_each(|name| *stored.starts.entry(name.clone()).or_default() += 1);
            } else {
                stored.running.retain(|name| !chosen.contains(name));
            }
            let summary = format!("{} {}", if is_running { "started" } else { "stopped" }, abridged(&chosen, ", "));
            let definition =
                (!chosen.is_empty()).then(|| define(vhost, Some(&flow), &stored, flow.owner().clone(), summary));
            if commit(broker, login, definition).await? {
                return Ok(());
            }
        }
        Err(contended())
    }

    pub async fn delete(
        broker: &Broker,
        login: &Login,
        vhost: &str,
        name: &str,
        discards: bool,
    ) -> Result<(), Refusal> {
        authorize(broker, login, vhost).await?;
        let topology = broker.topology();
        topology.existing_vhost(vhost)?.parameter(COMPONENT, name).ok_or(Refusal::NotFound)?;
        let names = Self::find(&topology, vhost, name).await.map(|flow| flow.queue_names()).unwrap_or_default();
        let expired = names::expired(name);
        if !discards {
            check_empty(broker, vhost, names.iter().filter(|queue| **queue != expired)).await?;
        }
        broker
            .remove(login, Removal::Parameter { vhost: vhost.into(), component: COMPONENT.into(), name: name.into() })
            .await?;
        // Its memory goes at once, lest a new flow of that name inherit it.
        let is_stream = |queue: &str| broker.topology().queue(vhost, queue).is_some_and(|queue| queue.is_stream());
        delete_queues(broker, vhost, names.iter().filter(|queue| discards || is_stream(queue) || **queue == expired))
            .await
    }

    fn chosen(&self, components: Option<&[String]>) -> Result<Vec<String>, Refusal> {
        let steps = &self.document.components;
        if let Some(missing) = components.into_iter().flatten().find(|name| !steps.contains_key(*name)) {
            return Err(Refusal::Invalid(names::unknown("component", missing, steps.keys().map(String::as_str))));
        }
        let chosen =
            steps.iter().filter(|(name, step)| !step.disabled && components.is_none_or(|it| it.contains(name)));
        Ok(chosen.map(|(name, _)| name.clone()).collect())
    }
}

pub async fn authorize(broker: &Broker, login: &Login, vhost: &str) -> Result<(), Error> {
    broker.catch_up().await?;
    login.require(Role::Flows)?;
    match login.may_enter(broker.topology().existing_vhost(vhost)?) {
        true => Ok(()),
        false => Err(Error::access_refused(format!("user '{}' has no permissions in vhost '{vhost}'", login.name()))),
    }
}

async fn checked_draft(
    broker: &Broker,
    login: &Login,
    vhost: &str,
    document: &Document,
    saving: &Saving,
) -> Result<Draft, Refusal> {
    let old = Flow::find(&broker.topology(), vhost, &document.name).await;
    let edit =
        Edit { broker: broker.clone(), editor: login.author(), vhost: vhost.into(), old, saving: saving.clone() };
    let document = document.clone();
    let drafting = tokio::task::spawn_blocking(move || edit.draft(document));
    let draft = drafting.await.map_err(|_| Error::new(ReplyCode::InternalError, "the node is stopping"))??;
    if !saving.discards {
        check_empty(broker, vhost, draft.dropped.iter()).await?;
    }
    Ok(draft)
}

/// Without a summary it is left out of the history.
pub(super) fn define(vhost: &str, old: Option<&Flow>, stored: &Stored, owner: Author, summary: String) -> Definition {
    let number = old.and_then(|old| old.parameter.edition.as_ref()).map_or(0, |edition| edition.number) + 1;
    let notes = (!summary.is_empty())
        .then(|| FieldTable::new().with("revision", stored.revision as i64).with("summary", summary));
    let (name, value) = (stored.document.name.as_str().into(), serde_json::json!(stored).to_string());
    let parameter =
        Parameter { component: COMPONENT.into(), name, value, set_by: owner, edition: Some(Edition { number, notes }) };
    Definition::Parameter { vhost: vhost.into(), parameter }
}

/// False if another change came first.
async fn commit(broker: &Broker, login: &Login, definition: Option<Definition>) -> Result<bool, Refusal> {
    let Some(definition) = definition else { return Ok(true) };
    match broker.define(login, definition).await {
        Err(error) if error.code == ReplyCode::ResourceLocked => Ok(false),
        defined => Ok(defined.map(|_| true)?),
    }
}

pub(super) fn refuse_for(problems: &Problems) -> Result<(), Refusal> {
    let each =
        problems.iter().flat_map(|(name, all)| all.iter().map(move |problem| format!("component {name:?}: {problem}")));
    if problems.is_empty() { Ok(()) } else { Err(Refusal::Invalid(Vec::from_iter(each).join("; "))) }
}

fn contended() -> Refusal {
    Refusal::Conflict("others keep changing the flow".to_owned())
}

async fn check_empty(broker: &Broker, vhost: &str, names: impl Iterator<Item = &String>) -> Result<(), Refusal> {
    let (topology, mut held) = (broker.topology(), Vec::new());
    for queue in Vec::from_iter(names.filter_map(|name| topology.queue(vhost, name))) {
        let (queues, place) = (Queues::of(broker, vhost)?, queue.name.split_once(':').map_or(&*queue.name, |it| it.1));
        if !queue.is_stream() {
            let messages = queues.length(&queue.name).await?;
            held.extend((messages > 0).then(|| format!("{place} ({messages})")));
        } else if let Some(component) = place.strip_suffix(&names::state_suffix(FILE_OUT)) {
            let state = State::new(queues, queue.clone()).load().await;
            let state = state.map_err(|error| Error::new(ReplyCode::InternalError, format!("{error:#}")))?;
            held.extend(
                holds_messages(&state).then(|| format!("unfinished files of {component}, which a stop finishes")),
            );
        }
    }
    let refusal = || format!("messages are waiting in {}: let them drain, or discard them", abridged(&held, ", "));
    if held.is_empty() { Ok(()) } else { Err(Refusal::HoldsMessages(refusal())) }
}

async fn delete_queues(broker: &Broker, vhost: &str, names: impl Iterator<Item = &String>) -> Result<(), Refusal> {
    for name in Vec::from_iter(names) {
        Queues::of(broker, vhost)?.session.delete_queue(name, false, false).await?;
    }
    Ok(())
}
