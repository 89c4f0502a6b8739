//! `/api/history`: who changed which definition when.

use leveret_broker::meta::{Action, Kind, Name, Record};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::blocking::off_the_runtime;
use crate::caller::Administrator;
use crate::error::ApiResult;
use crate::input::Parameters;
use crate::listing::{Listed, Listing};
use crate::openapi::Routes;
use crate::tables::{self, Object};

pub fn routes() -> Routes {
    Routes::new("History").get("/history", list, "The changes to definitions, the newest first")
}

#[derive(Deserialize, JsonSchema)]
struct Filter {
    vhost: Option<String>,
    /// Who made the change.
    user: Option<String>,
    kind: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct HistoryEntry {
    /// Counts from 1, in the order in which the changes took effect.
    number: u64,
    /// In milliseconds since the Unix epoch.
    timestamp: u64,
    /// `rmq-cli` stands for `leveretctl`, and for the node's own configuration.
    user: Name,
    /// `created`, `changed` or `deleted`.
    action: &'static str,
    /// Such as `queue`, `user` or `policy`.
    kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    vhost: Option<Name>,
    name: Name,
    /// What was set, without passwords and without the values of parameters.
    details: Object,
}

fn kind_name(kind: Kind) -> &'static str {
    match kind {
        Kind::ClusterName => "cluster_name",
        Kind::Vhost => "vhost",
        Kind::User => "user",
        Kind::Permission => "permission",
        Kind::TopicPermission => "topic_permission",
        Kind::Limit => "limit",
        Kind::Policy => "policy",
        Kind::OperatorPolicy => "operator_policy",
        Kind::Parameter => "parameter",
        Kind::Import => "import",
        Kind::Node => "node",
        Kind::Queue => "queue",
        Kind::Exchange => "exchange",
        Kind::Binding => "binding",
        Kind::Flow => "flow",
    }
}

impl Filter {
    fn keeps(&self, record: &Record) -> bool {
        let fits = |wanted: &Option<String>, found: Option<&str>| wanted.is_none() || wanted.as_deref() == found;
        fits(&self.vhost, record.vhost.as_deref())
            && fits(&self.user, Some(&record.signature.by))
            && fits(&self.kind, Some(kind_name(record.kind)))
    }
}

fn describe(record: &Record) -> HistoryEntry {
    HistoryEntry {
        number: record.number,
        timestamp: record.signature.at,
        user: record.signature.by.clone(),
        action: match record.action {
            Action::Created => "created",
            Action::Changed => "changed",
            Action::Deleted => "deleted",
        },
        kind: kind_name(record.kind),
        vhost: record.vhost.clone(),
        name: record.name.clone(),
        details: tables::to_json(&record.details),
    }
}

async fn list(
    Administrator(caller): Administrator,
    Parameters(filter): Parameters<Filter>,
    listing: Listing,
) -> ApiResult<Listed<HistoryEntry>> {
    let topology = caller.broker()?.topology();
    off_the_runtime(move || {
        let records = topology.history().into_iter().rev().filter(|record| filter.keeps(record)).collect();
        let (records, rest) = listing.narrow(records, |record| &record.name)?;
        rest.list(records.iter().map(|record| describe(record)))
    })
    .await
}
