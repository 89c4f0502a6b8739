//! `/api/search`: objects of every kind by a part of their name, as far as the caller may see them.

use axum::Json;
use leveret_broker::meta::{Name, Target, Tier};
use leveret_broker::ops::Role;
use leveret_flow::Flow;
use leveret_flow::shovel::COMPONENT;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::blocking::off_the_runtime;
use crate::channels;
use crate::clients::{self, Client, Depth, Find, Selection};
use crate::error::ApiError;
use crate::flows;
use crate::input::Parameters;
use crate::members::{Gathered, Inquiry};
use crate::openapi::Routes;
use crate::scope::{Scope, Watched};

const MOST_PER_KIND: usize = 8;
const MAX_TEXT_BYTES: usize = 1024;

pub fn routes() -> Routes {
    Routes::new("Overview").get("/search", search, "Finds objects of every kind by a part of their name")
}

#[derive(Deserialize, JsonSchema)]
struct Wanted {
    /// Words that must all occur, in any case.
    text: String,
}

#[derive(Serialize, JsonSchema)]
struct Match {
    kind: MatchKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    vhost: Option<Name>,
    /// The name in the object's route. For a binding it is the source's, and for a consumer the channel's.
    name: String,
    /// What was matched, if that is more than the name.
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum MatchKind {
    /// A plain stream, a super stream, or a partition.
    Stream,
    Queue,
    Exchange,
    Policy,
    OperatorPolicy,
    Shovel,
    Flow,
    /// Its name is its flow's, and its label its own.
    FlowComponent,
    Node,
    Vhost,
    User,
    Connection,
    Consumer,
    Binding,
}

/// The better the lower: the whole text, its beginning, or elsewhere; and then by length.
type Rank = (u8, usize);

struct Search {
    text: String,
    found: Vec<(Rank, Match)>,
}

impl Search {
    fn offer(&mut self, kind: MatchKind, vhost: Option<&Name>, name: &str, label: Option<String>) {
        if let Some(rank) = rank(&self.text, label.as_deref().unwrap_or(name)) {
            self.found.push((rank, Match { kind, vhost: vhost.cloned(), name: name.to_owned(), label }));
        }
    }

    fn among_definitions(&mut self, Scope { caller, topology, .. }: &Scope) {
        let has = |role| caller.login.has_role(role);
        for queue in topology.queues().filter(|queue| !queue.is_hidden() && !queue.belongs_to_flow()) {
            if topology.vhost(&queue.vhost).is_some_and(|vhost| caller.sees(vhost)) {
                let kind = if queue.is_stream() { MatchKind::Stream } else { MatchKind::Queue };
                self.offer(kind, Some(&queue.vhost), &queue.name, None);
            }
        }
        for vhost in topology.vhosts().filter(|vhost| caller.watches(vhost)) {
            self.offer(MatchKind::Vhost, None, &vhost.name, None);
            let Some(within) = caller.sees(vhost).then_some(&vhost.name) else { continue };
            vhost.exchanges().for_each(|it| self.offer(MatchKind::Exchange, Some(within), &it.def.name, None));
            let super_streams = vhost.exchanges().filter(|it| it.def.is_super_stream());
            super_streams.for_each(|it| self.offer(MatchKind::Stream, Some(within), &it.def.name, None));
            for (kind, tier) in [(MatchKind::Policy, Tier::User), (MatchKind::OperatorPolicy, Tier::Operator)] {
                vhost.policies(tier).for_each(|it| self.offer(kind, Some(within), &it.name, None));
            }
            if has(Role::Policymaker) || has(Role::Monitoring) {
                let shovels = vhost.parameters().filter(|it| &*it.component == COMPONENT);
                shovels.for_each(|it| self.offer(MatchKind::Shovel, Some(within), &it.name, None));
            }
            for binding in vhost.bindings() {
                let destination = match &binding.target {
                    Target::Queue(id) => topology.queue_by_id(*id).map(|queue| &queue.name),
                    Target::Exchange(name) => Some(name),
                };
                if let Some(destination) = destination.filter(|_| rank(&self.text, &binding.key).is_some()) {
                    let label = format!("{} → {destination}", binding.key);
                    self.offer(MatchKind::Binding, Some(within), &binding.source, Some(label));
                }
            }
        }
        if has(Role::Monitoring) {
            topology.members().for_each(|member| self.offer(MatchKind::Node, None, &member.name, None));
        }
        if has(Role::Administrator) {
            topology.users().for_each(|user| self.offer(MatchKind::User, None, &user.name, None));
        }
    }

    fn within_flow(&mut self, Flow { vhost, name, document, .. }: &Flow) {
        self.offer(MatchKind::Flow, Some(vhost), name, None);
        document
            .components
            .keys()
            .for_each(|it| self.offer(MatchKind::FlowComponent, Some(vhost), name, Some(it.clone())));
    }

    fn among_clients(&mut self, clients: &[Client]) {
        for client @ Client { name, info, .. } in clients {
            let own_name = info.user_provided_name().map(|own| format!("{own}, ")).unwrap_or_default();
            let label = format!("{own_name}{} from {}", info.user, info.peer);
            // The whole name is what a log line has.
            let label = rank(&self.text, &label).map(|_| label);
            self.offer(MatchKind::Connection, Some(&info.vhost), name, label);
            for channel in &client.channels {
                for consumer in &channel.consumers {
                    let name = channels::name(name, channel.number);
                    self.offer(MatchKind::Consumer, Some(&info.vhost), &name, Some(consumer.tag.clone()));
                }
            }
        }
    }

    /// A few of each kind, and first the kinds that have an exact match.
    fn best(mut self) -> Vec<Match> {
        self.found.sort_unstable_by(|(a, x), (b, y)| (x.kind, a, &x.name).cmp(&(y.kind, b, &y.name)));
        let mut kinds: Vec<Vec<(Rank, Match)>> = Vec::new();
        for found in self.found {
            match kinds.last_mut().filter(|alike| alike[0].1.kind == found.1.kind) {
                Some(alike) if alike.len() < MOST_PER_KIND => alike.push(found),
                Some(_) => {}
                None => kinds.push(vec![found]),
            }
        }
        kinds.sort_by_key(|alike| alike[0].0.0 > 0);
        kinds.into_iter().flatten().map(|(_, found)| found).collect()
    }
}

/// `wanted` is in lower case.
fn rank(wanted: &str, candidate: &str) -> Option<Rank> {
    let candidate = candidate.to_lowercase();
    let closeness = u8::from(candidate != wanted) + u8::from(!candidate.starts_with(wanted));
    wanted.split_whitespace().all(|word| candidate.contains(word)).then_some((closeness, candidate.len()))
}

async fn search(
    Watched(scope): Watched,
    Parameters(Wanted { text }): Parameters<Wanted>,
) -> Gathered<Json<Vec<Match>>> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(ApiError::BadRequest(format!("text may take {MAX_TEXT_BYTES} bytes")));
    }
    let inquiry = Inquiry::of(&scope.caller)?;
    let clients = clients::gather(&inquiry, Find(Selection::visible(&scope), Depth::Channels)).await?;
    let flows = flows::visible(&scope).await;
    let found = off_the_runtime(move || {
        let mut search = Search { text: text.trim().to_lowercase(), found: Vec::new() };
        search.among_definitions(&scope);
        flows.iter().for_each(|flow| search.within_flow(flow));
        search.among_clients(&clients);
        Ok(search.best())
    });
    Ok((inquiry.missing(), Json(found.await?)))
}
