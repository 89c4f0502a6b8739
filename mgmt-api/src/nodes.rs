//! `/api/nodes`

use std::net::SocketAddr;
use std::num::NonZero;
use std::path::PathBuf;

use axum::extract::Path;
use futures_util::future::join_all;
use leveret_broker::Broker;
use leveret_broker::meta::Member;
use leveret_broker::node::{Facts, Node};
use leveret_broker::ops::Role;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::answer::Serialized;
use crate::blocking::off_the_runtime;
use crate::caller::Caller;
use crate::cluster::{members_by_name, running_nodes};
use crate::error::{ApiError, ApiResult};
use crate::listing::{Listed, Listing};
use crate::members::{Gathered, Inquiry, Question};
use crate::openapi::Routes;
use crate::overview::RATES_MODE;
use crate::stats::{Churn, FiguresByNode, Ranges, Subject, UsageDetails};
use crate::{RABBITMQ_VERSION, VERSION};

pub fn routes() -> Routes {
    Routes::new("Nodes").get("/nodes", list, "The members of the cluster").get("/nodes/{name}", show, "A member")
}

#[derive(Serialize, JsonSchema)]
struct ClusterNode {
    name: String,
    #[serde(rename = "type")]
    kind: &'static str,
    running: bool,
    /// It is drained, or is leaving the cluster.
    being_drained: bool,
    #[serde(flatten)]
    health: Option<Health>,
    #[serde(flatten)]
    gauges: Option<Gauges>,
    #[serde(flatten)]
    usage: Option<UsageDetails>,
    #[serde(flatten)]
    churn: Option<Churn>,
}

/// Known of every node that runs.
#[derive(Serialize, JsonSchema)]
struct Health {
    mem_alarm: bool,
    disk_free_alarm: bool,
    /// The nodes that have diverged from this one, which Raft rules out.
    partitions: Vec<String>,
    rates_mode: &'static str,
}

/// Known of every node that answers.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Gauges {
    mem_used: u64,
    mem_limit: u64,
    disk_free: u64,
    disk_free_limit: u64,
    fd_used: u64,
    fd_total: u64,
    /// In milliseconds.
    uptime: u64,
    processors: Option<usize>,
    os_pid: String,
    db_dir: String,
    config_files: Vec<String>,
    /// Empty if it logs to standard error only.
    log_files: Vec<String>,
    /// The RabbitMQ whose API it follows.
    rabbitmq_version: String,
    product_version: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ReadGauges;

impl Question for ReadGauges {
    const TOPIC: &str = "gauges";
    type Answer = Gauges;

    async fn answer(self, node: Node, broker: Broker) -> ApiResult<Gauges> {
        // It reads the control group's files.
        let processors = off_the_runtime(|| Ok(std::thread::available_parallelism().ok().map(NonZero::get))).await?;
        let (memory, (fd_used, fd_total)) = (node.memory(), node.descriptors());
        let Facts { config_files, log_files, .. } = node.process().facts();
        let shown = |paths: Vec<PathBuf>| paths.iter().map(|path| path.display().to_string()).collect();
        Ok(Gauges {
            mem_used: memory.used,
            mem_limit: memory.limit,
            disk_free: broker.free_disk_bytes(),
            disk_free_limit: broker.disk_limit_bytes(),
            fd_used,
            fd_total,
            uptime: node.uptime().as_millis() as u64,
            processors,
            os_pid: std::process::id().to_string(),
            db_dir: node.data_dir().display().to_string(),
            config_files: shown(config_files),
            log_files: shown(log_files),
            rabbitmq_version: RABBITMQ_VERSION.to_owned(),
            product_version: VERSION.to_owned(),
        })
    }
}

/// Answered with each listener's protocol and address.
#[derive(Clone, Serialize, Deserialize)]
pub struct ListListeners;

impl Question for ListListeners {
    const TOPIC: &str = "listeners";
    type Answer = Vec<(String, SocketAddr)>;

    async fn answer(self, node: Node, _: Broker) -> ApiResult<Self::Answer> {
        Ok(node.listeners().into_iter().map(|listener| (listener.protocol.to_owned(), listener.address)).collect())
    }
}

async fn list(caller: Caller, listing: Listing, ranges: Ranges) -> Gathered<Listed<ClusterNode>> {
    caller.require(Role::Monitoring)?;
    let (inquiry, topology) = (Inquiry::of(&caller)?, caller.broker()?.topology());
    let nodes = describe_all(&inquiry, &members_by_name(&topology), &ranges).await?;
    Ok((inquiry.missing(), off_the_runtime(|| listing.all(nodes)).await?))
}

async fn show(
    caller: Caller,
    Path(name): Path<String>,
    listing: Listing,
    ranges: Ranges,
) -> Gathered<Serialized<ClusterNode>> {
    caller.require(Role::Monitoring)?;
    let (inquiry, topology) = (Inquiry::of(&caller)?, caller.broker()?.topology());
    let named = Vec::from_iter(topology.members().find(|member| member.name == name));
    let node = describe_all(&inquiry, &named, &ranges).await?.pop().ok_or(ApiError::NotFound)?;
    Ok((inquiry.missing(), off_the_runtime(move || listing.show(node)).await?))
}

async fn describe_all(inquiry: &Inquiry, members: &[&Member], ranges: &Ranges) -> ApiResult<Vec<ClusterNode>> {
    let (gauges, figures) = tokio::join!(
        join_all(members.iter().map(|member| inquiry.ask(member.id, ReadGauges))),
        FiguresByNode::ask(inquiry, members.iter().map(|member| (member.id, Subject::Node)).collect(), ranges),
    );
    let (figures, broker) = (figures?, inquiry.broker());
    let (running, conditions) = (running_nodes(broker), broker.conditions().borrow().clone());
    let describe = |(member, gauges): (&&Member, _)| {
        let (running, figure) = (running.contains(&member.id), figures.get((member.id, Subject::Node)));
        ClusterNode {
            name: member.name.clone(),
            kind: "disc",
            running,
            being_drained: member.is_leaving || conditions.drained.contains(&member.id),
            health: running.then(|| Health {
                mem_alarm: conditions.memory_alarms.contains(&member.id),
                disk_free_alarm: conditions.disk_alarms.contains(&member.id),
                partitions: Vec::new(),
                rates_mode: RATES_MODE,
            }),
            gauges,
            usage: figure.as_ref().map(|figure| figure.usage()),
            churn: figure.map(|figure| figure.churn()),
        }
    };
    Ok(members.iter().zip(gauges).map(describe).collect())
}
