//! What saving a document would store. Every way in which one can come goes through here.

use std::collections::BTreeSet;
use std::sync::Arc;

use leveret_broker::Broker;
use leveret_broker::meta::{Author, Name};
use leveret_broker::ops::Definition;

use super::editing::{define, refuse_for};
use super::{Flow, Refusal, Saved, Saving, Stored, problems, queue_names};
use crate::document::graph::Graph;
use crate::document::{Document, abridged};
use crate::engine::plan::check_rights;

pub struct Edit {
    pub broker: Broker,
    pub editor: Author,
    pub vhost: Name,
    pub old: Option<Arc<Flow>>,
    pub saving: Saving,
}

pub struct Draft {
    /// `None` if nothing changes.
    pub definition: Option<Definition>,
    pub saved: Saved,
    /// The queues that it no longer has.
    pub dropped: BTreeSet<String>,
}

impl Edit {
    /// It may block.
    pub fn draft(&self, mut document: Document) -> Result<Draft, Refusal> {
        let before = self.old.as_ref().map(|old| old.stored.clone()).unwrap_or_default();
        if let Some(edited) = self.saving.revision.filter(|edited| *edited != before.revision) {
            let state =
                if edited == 0 { "exists already".to_owned() } else { format!("is no longer at revision {edited}") };
            return Err(Refusal::Conflict(format!("the flow {:?} {state}", document.name)));
        }
        document.check_structure().map_err(|error| Refusal::Invalid(format!("{error:#}")))?;
        document.keep_secrets_of(&before.document);
        let (graph, mut deeds) = (Graph::of(&document), document.changes_since(&before.document));
        let (revision, running) =
            (before.revision + u64::from(document != before.document), self.saving.running.as_ref());
        let mut stored = Stored {
            revision,
            document,
            running: running.unwrap_or(&before.running).clone(),
            starts: before.starts.clone(),
            pins: before.pins.clone(),
        };
        self.pin(&mut stored, &graph);
        stored.starts.retain(|name, _| stored.document.components.contains_key(name));

        // What runs as it is need not be allowed by this node, which may not be its own.
        let (steps, old_steps) = (&stored.document.components, &before.document.components);
        let is_as_before =
            |name: &&String| steps.get(*name).map(|it| &it.settings) == old_steps.get(*name).map(|it| &it.settings);
        // An import says what is to run, and may bring the endpoints with it.
        let vhost = running.is_none().then_some(&*self.vhost);
        let problems = problems(
            &stored,
            &graph,
            &self.broker,
            &before.running.iter().filter(is_as_before).cloned().collect(),
            vhost,
        );
        if !self.saving.is_draft {
            refuse_for(&problems.clone().into_iter().filter(|(name, _)| !steps[name].disabled).collect())?;
        }
        // One that has lost its input would go on as a source, and call its endpoint with no message.
        let role = |graph: &Graph, name: &str| graph.parts.get(name).map(|vertex| vertex.has_input);
        let keeps_role = |name: &str| {
            running.is_some() || self.old.as_ref().is_some_and(|old| role(&old.graph, name) == role(&graph, name))
        };
        let may_run = |name: &str| {
            steps.get(name).is_some_and(|step| !step.disabled) && !problems.contains_key(name) && keeps_role(name)
        };
        stored.running.retain(|name| may_run(name));

        // Moving something on the canvas does not make it one's own. Saving as it is does, if its owner has gone.

        let has_rights = |owner: &Author| check_rights(&self.broker, owner, &self.vhost).is_ok();
        let old_owner = self.old.as_ref().map(|old| old.owner());
        let owner = old_owner.filter(|owner| deeds.is_empty() && has_rights(owner)).unwrap_or(&self.editor);
        let is_changed = stored != before || old_owner != Some(owner);
        deeds.extend((deeds.is_empty() && old_owner != Some(owner)).then(|| "took it over".to_owned()));
        deeds.extend(stored.running.difference(&before.running).map(|name| format!("started {name}")));
        let halted = before.running.difference(&stored.running).filter(|name| steps.contains_key(*name));
        deeds.extend(halted.map(|name| format!("stopped {name}")));
        let summary = if self.old.is_some() { abridged(&deeds, "; ") } else { "created".to_owned() };

        let old_queues = self.old.as_ref().map(|old| old.queue_names()).unwrap_or_default();
        Ok(Draft {
            definition: is_changed.then(|| define(&self.vhost, self.old.as_deref(), &stored, owner.clone(), summary)),
            saved: Saved { revision, is_new: self.old.is_none(), problems },
            dropped: &old_queues - &queue_names(&stored.document, &graph),
        })
    }

    /// A component that needs a node and names none gets this one, unless it has one.
    fn pin(&self, Stored { document, pins, .. }: &mut Stored, graph: &Graph) {
        let names_none = |name: &String| document.components.get(name).is_some_and(|step| step.node.is_none());
        pins.retain(|name, _| names_none(name));
        let topology = self.broker.topology();
        for (name, _) in graph.parts.iter().filter(|(name, vertex)| vertex.needs_pin && names_none(name)) {
            let given = self.saving.pins.get(name).and_then(|node| topology.members().find(|it| it.answers_to(node)));
            pins.entry(name.clone()).or_insert(given.map_or(self.broker.origin().node, |member| member.id).0);
        }
    }
}
