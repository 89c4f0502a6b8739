//! Changing a stream's settings, through a policy of its own, and the number of its replicas.

use std::collections::{BTreeMap, BTreeSet};

use axum::http::StatusCode;
use fancy_regex::escape;
use leveret_broker::Broker;
use leveret_broker::ids::{NodeId, QueueId};
use leveret_broker::meta::{ApplyTo, Policy, QueueDef, Tier};
use leveret_broker::ops::{Definition, Removal, Role, Stream, is_policy_key};
use leveret_broker::stream::suits_streams;
use leveret_protocol::FieldTable;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::Mutex;

use super::Addressed;
use crate::blocking::off_the_runtime;
use crate::body::JsonBody;
use crate::caller::Caller;
use crate::cluster::running_nodes;
use crate::error::{ApiError, ApiResult};
use crate::input::{Count, Table};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Alteration {
    /// Values by policy key.
    set: Table,
    /// Policy keys. Each goes back to the declared argument, or else to the default.
    unset: Vec<String>,
    /// How many nodes hold each partition.
    replicas: Option<Count>,
}

/// The partitions that gain (true) or lose a replica on a node.
type Moves = BTreeMap<(bool, NodeId), Vec<QueueId>>;

pub async fn alter(addressed: Addressed, JsonBody(wanted): JsonBody<Alteration>) -> ApiResult<StatusCode> {
    // Each reads the policy and writes all of it.
    static TURN: Mutex<()> = Mutex::const_new(());
    let _turn = TURN.lock().await;
    let Addressed { caller, session, stream } = addressed;
    let (stream, broker) = (session.stream_to_configure(&stream.name)?, caller.broker()?);
    let mut moves = Moves::new();
    if let Some(Count(count)) = wanted.replicas {
        caller.require(Role::Administrator)?;
        moves = plan_moves(&broker, &stream, count)?;
    }
    if !wanted.set.0.is_empty() || !wanted.unset.is_empty() {
        caller.require(Role::Policymaker)?;
        let policy = revised_policy(&stream, &wanted.set.0, &wanted.unset).map_err(ApiError::BadRequest)?;
        put_in_force(&caller, stream, policy).await?;
    }
    for ((is_wanted, node), queues) in moves {
        broker.set_replicas(&caller.login, queues, node, is_wanted).await?;
    }
    Ok(StatusCode::NO_CONTENT)
}

/// Only one policy applies to a queue, so this one takes over the keys of the present one, and outranks it.
fn revised_policy(stream: &Stream, set: &FieldTable, unset: &[String]) -> Result<Policy, String> {
    let first = &stream.partitions.first().ok_or("the super stream has no partitions")?.queue;
    let mut keys = set.iter().map(|(key, _)| key).chain(unset.iter().map(String::as_str));
    if let Some(key) = keys.find(|key| !suits_streams(key) || !is_policy_key(Tier::User, key)) {
        return Err(format!("'{key}' is not a setting of streams"));
    }
    let inherited = first.policy.as_ref().map(|policy| policy.definition.clone()).unwrap_or_default();
    if let Some(other) = stream.partitions.iter().find(|it| it.queue.policy != first.policy) {
        let (first, other) = (&first.name, &other.queue.name);
        return Err(format!(
            "'{first}' and '{other}' follow different policies, and one would lose its settings: change those instead"
        ));
    }
    let is_declared = |key: &str| first.arguments.get(&format!("x-{key}")).is_some();
    if let Some(key) = unset.iter().find(|key| inherited.get(key).is_none() && is_declared(key)) {
        return Err(format!("'{key}' was declared as an argument, so it can be set to another value but not unset"));
    }
    let kept = inherited.iter().filter(|(key, _)| !unset.iter().any(|unwanted| unwanted == key));
    let definition = kept.chain(set.iter()).fold(FieldTable::new(), |all, (key, it)| all.with(key, it.clone()));
    let name = stream.own_policy();
    let present = stream.partitions.iter().filter_map(|partition| partition.queue.policy.as_ref());
    let priority = present.map(|policy| policy.priority.saturating_add((policy.name != name).into())).max();
    Ok(Policy {
        name,
        pattern: pattern_of(stream),
        apply_to: ApplyTo::Streams,
        definition,
        priority: priority.unwrap_or(0),
    })
}

/// It matches the partitions and nothing else.
fn pattern_of(stream: &Stream) -> String {
    let (prefix, names) = (format!("{}-", stream.name), stream.partitions.iter().map(|it| &*it.queue.name));
    let prefix = if names.clone().all(|name| name.starts_with(&prefix)) { &prefix } else { "" };
    let endings: Vec<_> = names.map(|name| escape(&name[prefix.len()..])).collect();
    format!("^{}(?:{})$", escape(prefix), endings.join("|"))
}

async fn put_in_force(caller: &Caller, stream: Stream, policy: Policy) -> ApiResult<()> {
    let (vhost, tier, name) = (stream.vhost.clone(), Tier::User, policy.name.clone());
    if !policy.definition.is_empty() {
        return caller.define(Definition::Policy { vhost, tier, policy }).await.map(drop);
    }
    // A policy cannot be empty, so it goes. That must not bring back what was unset.
    let (mut rehearsal, removal) = (caller.broker()?.rehearsal(), Removal::Policy { vhost, tier, name });
    off_the_runtime(move || {
        rehearsal.assume_no_policy(stream.vhost.clone(), tier, policy.name)?;
        let mut partitions = stream.partitions.iter().filter_map(|it| rehearsal.draft().queue_by_id(it.queue.id));
        partitions.find_map(|queue| queue.policy.as_ref()).map_or(Ok(()), |other| {
            let reason = format!("without settings of its own the stream follows the policy '{}'", other.name);
            Err(ApiError::BadRequest(format!("{reason}: set another value, or change that policy")))
        })
    })
    .await?;
    caller.revise(vec![removal], Vec::new()).await
}

fn plan_moves(broker: &Broker, stream: &Stream, count: u64) -> ApiResult<Moves> {
    let (topology, running) = (broker.topology(), running_nodes(broker));
    let nodes: Vec<_> = topology.members().filter(|member| member.takes_replicas()).map(|member| member.id).collect();
    if !(1..=nodes.len() as u64).contains(&count) {
        return Err(ApiError::BadRequest(format!("replicas is from 1 to {}, the number of nodes", nodes.len())));
    }
    let mut moves = Moves::new();
    for queue in stream.partitions.iter().map(|partition| &partition.queue) {
        for step in steps_to(count as usize, queue, &nodes, &running) {
            moves.entry(step).or_default().push(queue.id);
        }
    }
    Ok(moves)
}

/// Nodes that run are the first to gain a replica and the last to lose one. Partitions take turns among the others.
fn steps_to(count: usize, queue: &QueueDef, nodes: &[NodeId], running: &BTreeSet<NodeId>) -> Vec<(bool, NodeId)> {
    let mut holders: Vec<_> = queue.placement.wanted_nodes().collect();
    let mut others: Vec<_> = nodes.iter().copied().filter(|node| !holders.contains(node)).collect();
    let turn = queue.id.0.checked_rem(others.len() as u64).unwrap_or(0);
    others.rotate_left(turn as usize);
    [&mut holders, &mut others].into_iter().for_each(|nodes| nodes.sort_by_key(|node| !running.contains(node)));
    let gains = others.iter().take(count.saturating_sub(holders.len())).map(|node| (true, *node));
    gains.chain(holders.iter().skip(count).map(|node| (false, *node))).collect()
}
