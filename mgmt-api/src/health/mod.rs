//! `/api/health/checks` and `/api/aliveness-test`. A check that fails answers 503, as all do while the app is stopped.

mod aliveness;
mod node;
mod queues;
mod tolerance;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;

pub use self::node::is_running;
pub use self::tolerance::Tolerance;
use crate::cluster::Alarm;
use crate::error::Failure;
use crate::openapi::{Operation, Output, Routes};

pub fn routes() -> Routes {
    let check = |name: &str| format!("/health/checks/{name}");
    let leaderless = |scope: &str| check(&format!("quorum-queues-without-elected-leaders/{scope}"));
    let (serves, has_leaders) = ("Fails unless the node serves", "Fails if a replicated queue has no leader");
    Routes::new("Health")
        .get(&check("alarms"), node::alarms, "Fails if any node has an alarm")
        .get(&check("local-alarms"), node::local_alarms, "Fails if this node has an alarm")
        // Neither a vhost nor the metadata has a process of its own that could be down.
        .get(&check("virtual-hosts"), node::is_serving, serves)
        .get(&check("metadata-store/initialized"), node::is_serving, serves)
        .get(&check("metadata-store/initialized/with-data"), node::is_serving, serves)
        .get(&check("is-in-service"), node::is_in_service, "Fails unless the node serves and is not drained")
        .get(&check("below-node-connection-limit"), node::has_room, "Fails if the node can take no more connections")
        .get(&check("ready-to-serve-clients"), node::is_ready, "Fails unless the node serves and can take a connection")
        .get(&check("reached-target-cluster-size"), node::has_majority, "Fails unless a majority of the nodes run")
        .get(&check("failure-tolerance/{count}"), tolerance::check, "Fails unless that many more nodes may fail")
        .get(&check("port-listener/{port}"), node::port_listener, "Fails unless the node listens on the port")
        .get(&check("protocol-listener/{protocols}"), node::protocol_listener, "Fails unless it listens for each")
        .get(
            &check("certificate-expiration/{within}/{unit}"),
            node::certificates,
            "Fails if a certificate ends by then",
        )
        .get(&check("node-is-quorum-critical"), queues::quorum_critical, "Fails if a queue's majority needs this node")
        .get(&check("node-is-mirror-sync-critical"), queues::sync_critical, "Fails if no other mirror is up to date")
        .get(&leaderless("all-vhosts"), queues::leaderless, has_leaders)
        .get(&leaderless("all-vhosts/pattern/{pattern}"), queues::leaderless, has_leaders)
        .get(&leaderless("vhost/{vhost}"), queues::leaderless, has_leaders)
        .get(&leaderless("vhost/{vhost}/pattern/{pattern}"), queues::leaderless, has_leaders)
        .get("/healthchecks/node", node::is_serving, serves)
        .get("/healthchecks/node/{node}", node::runs, "Fails unless that node runs")
        .get("/aliveness-test/{vhost}", aliveness::test, "Sends a message through a queue that is declared for it")
}

#[derive(Serialize, JsonSchema)]
#[serde(tag = "status", rename_all = "lowercase")]
pub enum Health {
    Ok {
        #[serde(flatten)]
        found: Option<Tolerance>,
    },
    Failed {
        reason: String,
        #[serde(flatten)]
        evidence: Evidence,
    },
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Evidence {
    Alarms { alarms: Vec<Alarm> },
    Port { missing: u16, ports: Vec<u16> },
    Protocols { missing: Vec<String>, protocols: Vec<&'static str> },
    Certificates { expired: Vec<node::ExpiringCertificate> },
    Queues { queues: Vec<queues::EndangeredQueue> },
    Tolerance(Tolerance),
    None {},
}

/// The second comes from a node whose app is stopped.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "only its schema is used")]
enum Unhealthy {
    Checked(Health),
    Unchecked(Failure),
}

impl Health {
    const OK: Self = Self::Ok { found: None };

    fn new(is_well: bool, reason: &str, evidence: Evidence) -> Self {
        if is_well { Self::OK } else { Self::Failed { reason: reason.into(), evidence } }
    }
}

impl IntoResponse for Health {
    fn into_response(self) -> Response {
        let status = if matches!(self, Self::Ok { .. }) { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        (status, Json(self)).into_response()
    }
}

impl Output for Health {
    fn describe(operation: &mut Operation) {
        operation.answer::<Self>("200", "The check passed");
        operation.answer::<Unhealthy>("503", "The check failed");
    }
}
