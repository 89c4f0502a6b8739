//! A flow as the cluster's metadata has it: a document, who owns it, what of it runs, and where.

mod draft;
mod editing;
mod replay;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use leveret_broker::Broker;
use leveret_broker::ids::NodeId;
use leveret_broker::meta::{Action, Author, Kind, Name, Parameter, Topology};
use serde::{Deserialize, Serialize};

pub(crate) use self::editing::authorize;
pub use self::editing::{Refusal, Saved, Saving};
use crate::COMPONENT;
use crate::document::graph::Graph;
use crate::document::{Document, names};
use crate::endpoint::resolve;
use crate::engine::lock;
use crate::engine::plan::{EXPIRY, Plan, Planner};

/// Reading one compiles its patterns, so it is done once for each change.
static READ: Mutex<BTreeMap<(Name, Name), Arc<Flow>>> = Mutex::new(BTreeMap::new());

pub struct Flow {
    pub vhost: Name,
    pub name: Name,
    /// Without its secrets.
    pub document: Document,
    pub graph: Graph,
    parameter: Arc<Parameter>,
    stored: Stored,
    /// Of the jobs that are to run.
    plans: Vec<Arc<Plan>>,
}

/// The parameter's value.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Stored {
    revision: u64,
    document: Document,
    running: BTreeSet<String>,
    /// How often each has been started, so that a node that sees a stop and a start together still begins it anew.
    starts: BTreeMap<String, u64>,
    /// For the components that need a node and name none.
    pins: BTreeMap<String, u32>,
}

/// By component. One that has none is left out.
pub type Problems = BTreeMap<String, Vec<String>>;

/// An entry of a flow's history.
pub struct Change {
    pub revision: u64,
    /// In milliseconds since 1970.
    pub at: u64,
    pub by: Name,
    pub summary: String,
}

impl Flow {
    /// In order of vhost and name.
    pub async fn all(topology: &Topology) -> Vec<Arc<Self>> {
        let mut all = Vec::new();
        for vhost in topology.vhosts() {
            for parameter in vhost.parameters().filter(|parameter| &*parameter.component == COMPONENT) {
                all.extend(Self::read(&vhost.name, parameter).await);
            }
        }
        lock(&READ)
            .retain(|(vhost, name), _| topology.vhost(vhost).is_some_and(|it| it.parameter(COMPONENT, name).is_some()));
        all
    }

    pub async fn find(topology: &Topology, vhost: &str, name: &str) -> Option<Arc<Self>> {
        let vhost = topology.vhost(vhost)?;
        Self::read(&vhost.name, vhost.parameter(COMPONENT, name)?).await
    }

    async fn read(vhost: &Name, parameter: &Arc<Parameter>) -> Option<Arc<Self>> {
        let key = (vhost.clone(), parameter.name.clone());
        if let Some(known) = lock(&READ).get(&key).filter(|known| Arc::ptr_eq(&known.parameter, parameter)) {
            return Some(known.clone());
        }
        let (vhost, parameter) = (vhost.clone(), parameter.clone());
        let read = move || Some(Self::new(vhost, serde_json::from_str(&parameter.value).ok()?, parameter));
        let flow = Arc::new(tokio::task::spawn_blocking(read).await.ok()??);
        lock(&READ).insert(key, flow.clone());
        Some(flow)
    }

    fn new(vhost: Name, stored: Stored, parameter: Arc<Parameter>) -> Self {
        let graph = Graph::of(&stored.document);
        let planner = Planner { vhost: &vhost, owner: &parameter.set_by, document: &stored.document, graph: &graph };
        let plans = stored
            .running
            .iter()
            .filter_map(|name| {
                Some(Plan { start: stored.starts.get(name).copied().unwrap_or(0), ..planner.component(name)? })
            })
            .chain(planner.expiry());
        let (plans, document) = (plans.map(Arc::new).collect(), stored.document.without_secrets());
        Self { vhost, name: parameter.name.clone(), document, graph, parameter, stored, plans }
    }

    /// Of its document. Starting and stopping leave it as it is.
    pub fn revision(&self) -> u64 {
        self.stored.revision
    }

    pub fn owner(&self) -> &Author {
        &self.parameter.set_by
    }

    /// The components that have been started.
    pub fn running(&self) -> &BTreeSet<String> {
        &self.stored.running
    }

    /// The only node that may run the component, if it has one.
    pub fn pin(&self, component: &str, topology: &Topology) -> Result<Option<NodeId>, String> {
        let Some((step, vertex)) = self.document.components.get(component).zip(self.graph.parts.get(component)) else {
            return Ok(None);
        };
        pin(step.node.as_deref(), self.stored.pins.get(component).filter(|_| vertex.needs_pin), topology)
    }

    /// The names of the nodes that were chosen for components, for [`Saving::pins`].
    pub fn pinned_nodes(&self, topology: &Topology) -> BTreeMap<String, String> {
        let named =
            |name: &String| Some((name.clone(), topology.member(self.pin(name, topology).ok()??)?.name.clone()));
        self.stored.pins.keys().filter_map(named).collect()
    }

    /// With what this node's configuration does not allow, for those that are stopped and may run here.
    pub async fn problems(self: &Arc<Self>, broker: &Broker) -> Problems {
        let (flow, broker) = (self.clone(), broker.clone());
        let find = move || problems(&flow.stored, &flow.graph, &broker, &flow.stored.running, Some(&flow.vhost));
        tokio::task::spawn_blocking(find).await.unwrap_or_default()
    }

    /// The newest first, as far as the cluster's history reaches.
    pub fn history(&self, topology: &Topology) -> Vec<Change> {
        let (mut changes, all) = (Vec::new(), topology.history());
        for record in all
            .iter()
            .rev()
            .filter(|it| it.kind == Kind::Flow && it.name == self.name && it.vhost.as_ref() == Some(&self.vhost))
        {
            let revision = record.details.get("revision").and_then(|it| it.as_integer()).unwrap_or(0) as u64;
            let summary = record.details.get("summary").and_then(|it| it.as_str()).unwrap_or_default().to_owned();
            changes.push(Change { revision, at: record.signature.at, by: record.signature.by.clone(), summary });
            if record.action == Action::Created {
                break;
            }
        }
        changes
    }

    pub(crate) fn plans(&self) -> &[Arc<Plan>] {
        &self.plans
    }

    pub(crate) fn has_job(&self, name: &str) -> bool {
        name == EXPIRY || self.document.components.contains_key(name)
    }

    /// All that it may have.
    pub(crate) fn queue_names(&self) -> BTreeSet<String> {
        queue_names(&self.document, &self.graph)
    }
}

fn queue_names(document: &Document, graph: &Graph) -> BTreeSet<String> {
    let flow = &document.name;
    let steps = document.components.iter();
    let own = steps.flat_map(|(name, step)| [names::failures(flow, name), names::state(flow, name, &step.r#type)]);
    let links = graph.links.iter().map(|link| link.queue.to_string());
    own.chain(links).chain([names::provenance(flow), names::expired(flow)]).collect()
}

fn pin(named: Option<&str>, noted: Option<&u32>, topology: &Topology) -> Result<Option<NodeId>, String> {
    let found = match (named, noted.copied().map(NodeId)) {
        (Some(name), _) => Vec::from_iter(topology.members().filter(|member| member.answers_to(name))),
        (None, None) => return Ok(None),
        (None, Some(_)) if topology.members().count() == 1 => topology.members().collect(),
        (None, Some(id)) => topology.members().filter(|it| it.id == id || it.predecessors.contains(&id)).collect(),
    };
    match (&found[..], named) {
        ([only], _) => Ok(Some(only.id)),
        ([], Some(name)) => Err(names::unknown("node", name, topology.members().map(|member| member.name.as_str()))),
        (_, Some(name)) => Err(format!("several nodes are called {name:?}: give NAME@host")),
        (_, None) => Err("the node that it ran on has left the cluster: set `node`".to_owned()),
    }
}

/// It may block. Of those that are `running`, each one's own node says whether it is allowed. Endpoints are
/// looked for in the `vhost`, if one is given.
fn problems(
    stored: &Stored,
    graph: &Graph,
    broker: &Broker,
    running: &BTreeSet<String>,
    vhost: Option<&str>,
) -> Problems {
    let (topology, mut all) = (broker.topology(), Problems::new());
    for ((name, step), vertex) in stored.document.components.iter().zip(graph.parts.values()) {
        let mut problems = vertex.problems.clone();
        match pin(step.node.as_deref(), stored.pins.get(name).filter(|_| vertex.needs_pin), &topology) {
            Ok(node) if node.is_none_or(|node| node == broker.origin().node) && !running.contains(name) => {
                let refusal = vertex.configured.as_ref().and_then(|it| it.verify_allowed(crate::allowed()).err());
                let refusal = refusal.or_else(|| resolve(&topology, vhost?, step).err());
                problems
                    .extend(refusal.map(|refusal| format!("{refusal:#}")).filter(|it| !vertex.problems.contains(it)));
            }
            Ok(_) => {}
            Err(problem) => problems.push(problem),
        }
        if !problems.is_empty() {
            all.insert(name.clone(), problems);
        }
    }
    all
}
