//! `/api/overview`

use std::net::IpAddr;
use std::num::NonZero;

use leveret_broker::meta::{ExchangeKind, Topology};
use leveret_broker::ops::Role;
use schemars::JsonSchema;
use serde::Serialize;

use crate::answer::Serialized;
use crate::blocking::off_the_runtime;
use crate::clients::{Count, Selection};
use crate::listing::Listing;
use crate::members::{Gathered, Inquiry, MissingNodes};
use crate::nodes::ListListeners;
use crate::openapi::Routes;
use crate::scope::Watched;
use crate::stats::{Churn, Figure, Figures, LengthDetails, MessageStats, RETENTION, Ranges, Retention, Subject};
use crate::survey::{Report, survey};
use crate::tables::Object;
use crate::{RABBITMQ_VERSION, VERSION};

/// RabbitMQ's name for rates by object, but not by pair of objects.
pub const RATES_MODE: &str = "basic";

pub fn routes() -> Routes {
    Routes::new("Overview").get("/overview", overview, "Versions, listeners, and totals of what the user may see")
}

#[derive(Serialize, JsonSchema)]
struct Overview {
    product_name: &'static str,
    product_version: &'static str,
    management_version: &'static str,
    /// The RabbitMQ whose API this one follows.
    rabbitmq_version: &'static str,
    cluster_name: String,
    /// The global parameter of that name.
    cluster_tags: Object,
    /// The one that answers.
    node: String,
    rates_mode: &'static str,
    sample_retention_policies: Retention,
    exchange_types: Vec<ExchangeType>,
    default_queue_type: &'static str,
    object_totals: ObjectTotals,
    queue_totals: Possibly<QueueTotals>,
    message_stats: Possibly<MessageStats>,
    #[serde(flatten)]
    for_monitoring: Option<ForMonitoring>,
    #[serde(skip_serializing_if = "MissingNodes::is_empty")]
    missing_nodes: MissingNodes,
    /// How many queues did not answer. Their messages and consumers are not in the totals.
    #[serde(skip_serializing_if = "Option::is_none")]
    uncounted_queues: Option<NonZero<usize>>,
}

/// An empty object if there is nothing to say.
#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
struct Possibly<T> {
    #[serde(flatten)]
    fields: Option<T>,
}

#[derive(Serialize, JsonSchema)]
struct ExchangeType {
    name: &'static str,
    enabled: bool,
}

#[derive(Serialize, JsonSchema)]
struct ObjectTotals {
    connections: usize,
    channels: usize,
    queues: usize,
    exchanges: usize,
    /// Left out if none of the queues answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    consumers: Option<u64>,
}

/// Without streams, whose records are no backlog.
#[derive(Serialize, JsonSchema)]
pub struct QueueTotals {
    messages: u64,
    messages_ready: u64,
    messages_unacknowledged: u64,
    messages_delayed: u64,
    #[serde(flatten)]
    lengths: LengthDetails,
}

impl QueueTotals {
    /// `None` if there are queues, and none of them answered.
    pub fn of<'a>(reports: impl ExactSizeIterator<Item = &'a Report>, figure: &Figure) -> Option<Self> {
        let (mut is_known, [mut ready, mut unacknowledged, mut delayed]) = (reports.len() == 0, [0; 3]);
        for status in reports.filter_map(Report::status) {
            is_known = true;
            if status.stream.is_none() {
                ready += status.ready;
                unacknowledged += status.unacknowledged;
                delayed += status.delayed;
            }
        }
        is_known.then(|| Self {
            messages: ready + unacknowledged + delayed,
            messages_ready: ready,
            messages_unacknowledged: unacknowledged,
            messages_delayed: delayed,
            lengths: figure.lengths(),
        })
    }
}

#[derive(Serialize, JsonSchema)]
struct ForMonitoring {
    churn_rates: Churn,
    listeners: Vec<Listener>,
    contexts: Vec<WebContext>,
}

#[derive(Serialize, JsonSchema)]
struct Listener {
    node: String,
    protocol: String,
    ip_address: IpAddr,
    port: u16,
    tls: bool,
}

#[derive(Serialize, JsonSchema)]
struct WebContext {
    node: String,
    description: &'static str,
    path: &'static str,
    ip: IpAddr,
    port: String,
}

async fn overview(Watched(scope): Watched, listing: Listing, ranges: Ranges) -> Gathered<Serialized<Overview>> {
    let (inquiry, is_monitor) = (Inquiry::of(&scope.caller)?, scope.caller.login.has_role(Role::Monitoring));
    let (queues, scope) = off_the_runtime(move || Ok((scope.queues(), scope))).await?;
    let subjects = if is_monitor { vec![Subject::Node] } else { scope.vhosts().map(Subject::vhost).collect() };
    let (reports, figures, clients, listeners) = tokio::join!(
        survey(&inquiry, queues),
        Figures::of_cluster(&inquiry, subjects, &ranges),
        inquiry.ask_all(Count(Selection::visible(&scope))),
        async { if is_monitor { Some(listeners(&inquiry).await) } else { None } },
    );
    let (figures, missing_nodes) = (figures?, inquiry.missing());
    off_the_runtime(move || {
        let (figure, statuses) = (figures.sum(), || reports.iter().filter_map(Report::status));
        let queue_totals = QueueTotals::of(reports.iter(), &figure);
        let overview = Overview {
            product_name: "Leveret",
            product_version: VERSION,
            management_version: VERSION,
            rabbitmq_version: RABBITMQ_VERSION,
            cluster_name: scope.topology.cluster_name().to_owned(),
            cluster_tags: cluster_tags(&scope.topology).unwrap_or_default(),
            node: scope.caller.node.name(),
            rates_mode: RATES_MODE,
            sample_retention_policies: RETENTION,
            exchange_types: ExchangeKind::ALL.map(|kind| ExchangeType { name: kind.name(), enabled: true }).into(),
            default_queue_type: scope.broker.house_rules().default_queue_type.name(),
            object_totals: ObjectTotals {
                connections: clients.iter().map(|(_, counted)| counted.connections).sum(),
                channels: clients.iter().map(|(_, counted)| counted.channels).sum(),
                queues: reports.len(),
                // Each vhost has a default exchange too.
                exchanges: scope.vhosts().map(|vhost| vhost.exchanges().count() + 1).sum(),
                consumers: queue_totals.is_some().then(|| statuses().map(|it| u64::from(it.consumers)).sum()),
            },
            queue_totals: Possibly { fields: queue_totals },
            message_stats: Possibly { fields: figure.message_stats() },
            for_monitoring: listeners.map(|listeners| ForMonitoring {
                churn_rates: figure.churn(),
                contexts: listeners.iter().filter_map(Listener::web_context).collect(),
                listeners,
            }),
            missing_nodes: missing_nodes.clone(),
            uncounted_queues: NonZero::new(reports.len() - statuses().count()),
        };
        Ok((missing_nodes, listing.show(overview)?))
    })
    .await
}

fn cluster_tags(topology: &Topology) -> Option<Object> {
    serde_json::from_str(&topology.global_parameters().find(|it| &*it.name == "cluster_tags")?.value).ok()
}

async fn listeners(inquiry: &Inquiry) -> Vec<Listener> {
    let (topology, mut all) = (inquiry.broker().topology(), Vec::new());
    for (node, listeners) in inquiry.ask_all(ListListeners).await {
        let Some(member) = topology.member(node) else { continue };
        all.extend(listeners.into_iter().map(|(protocol, address)| Listener {
            node: member.name.clone(),
            tls: protocol == "clustering" || protocol.starts_with("https") || protocol.ends_with("/ssl"),
            protocol,
            ip_address: address.ip(),
            port: address.port(),
        }));
    }
    all
}

impl Listener {
    fn web_context(&self) -> Option<WebContext> {
        matches!(&*self.protocol, "http" | "https").then(|| WebContext {
            node: self.node.clone(),
            description: "Leveret Management",
            path: "/",
            ip: self.ip_address,
            port: self.port.to_string(),
        })
    }
}
