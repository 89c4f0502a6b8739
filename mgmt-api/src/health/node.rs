//! The checks of a node and its listeners.

use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use axum::extract::Path;
use leveret_broker::Broker;
use leveret_broker::node::Listener;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Evidence, Health};
use crate::caller::Caller;
use crate::cluster::{self, running_nodes};
use crate::error::{ApiError, ApiResult};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Serialize, JsonSchema)]
pub struct ExpiringCertificate {
    node: String,
    protocol: &'static str,
    interface: IpAddr,
    port: u16,
    /// In seconds since 1970.
    expires_at: u64,
}

pub async fn is_serving(caller: Caller) -> ApiResult<Health> {
    caller.broker().map(|_| Health::OK)
}

pub async fn is_in_service(caller: Caller) -> ApiResult<Health> {
    Ok(Health::new(
        !caller.broker()?.is_drained(),
        "the node is drained; `leveretctl revive` ends that",
        Evidence::None {},
    ))
}

pub async fn is_ready(caller: Caller) -> ApiResult<Health> {
    if caller.broker()?.is_drained() { is_in_service(caller).await } else { has_room(caller).await }
}

pub async fn has_room(caller: Caller) -> ApiResult<Health> {
    caller.broker()?;
    Ok(Health::new(caller.node.amqp_gate().has_room(), "node connection limit is reached", Evidence::None {}))
}

pub async fn has_majority(caller: Caller) -> ApiResult<Health> {
    let has_majority = caller.broker()?.conditions().borrow().has_majority;
    Ok(Health::new(has_majority, "The node cannot reach a majority of its cluster", Evidence::None {}))
}

pub fn is_running(broker: &Broker, name: &str) -> ApiResult<bool> {
    let member = crate::cluster::member_named(&broker.topology(), name)?;
    Ok(running_nodes(broker).contains(&member.ok_or(ApiError::NotFound)?))
}

pub async fn runs(caller: Caller, Path(name): Path<String>) -> ApiResult<Health> {
    Ok(Health::new(is_running(&caller.broker()?, &name)?, "The node is not running", Evidence::None {}))
}

pub async fn alarms(caller: Caller) -> ApiResult<Health> {
    let alarms = cluster::alarms(&caller.broker()?, |_| true);
    Ok(Health::new(alarms.is_empty(), "There are alarms in effect in the cluster", Evidence::Alarms { alarms }))
}

pub async fn local_alarms(caller: Caller) -> ApiResult<Health> {
    let broker = caller.broker()?;
    let alarms = cluster::alarms(&broker, |node| node == broker.origin().node);
    Ok(Health::new(alarms.is_empty(), "There are alarms in effect on the node", Evidence::Alarms { alarms }))
}

pub async fn port_listener(caller: Caller, Path(port): Path<String>) -> ApiResult<Health> {
    let port: u16 = port.parse().map_err(|_| ApiError::BadRequest("Invalid port".into()))?;
    let ports: Vec<_> = listeners(&caller)?.map(|listener| listener.address.port()).collect();
    Ok(Health::new(ports.contains(&port), "No active listener", Evidence::Port { missing: port, ports }))
}

/// With commas between the protocols.
pub async fn protocol_listener(caller: Caller, Path(wanted): Path<String>) -> ApiResult<Health> {
    let (wanted, protocols) = (wanted.to_lowercase(), Vec::from_iter(listeners(&caller)?.map(|it| it.protocol)));
    let wanted = wanted.split(',').map(|protocol| match protocol.trim() {
        "amqp091" | "amqp0.9.1" | "amqp0-9-1" | "amqp0_9_1" => "amqp",
        "amqps" | "amqp+tls" | "amqp+ssl" => "amqp/ssl",
        "http_api" | "management" | "management_ui" | "ui" => "http",
        "prometheus" => "http/prometheus",
        "cli" | "distribution" => "clustering",
        other => other,
    });
    let missing: Vec<_> = wanted.filter(|protocol| !protocols.contains(protocol)).map(Into::into).collect();
    Ok(Health::new(missing.is_empty(), "No active listener", Evidence::Protocols { missing, protocols }))
}

/// A stopped app has closed its AMQP ports.
fn listeners(caller: &Caller) -> ApiResult<impl Iterator<Item = Listener> + use<>> {
    caller.broker().map(|_| caller.node.listeners().into_iter())
}

pub async fn certificates(caller: Caller, Path((within, unit)): Path<(String, String)>) -> ApiResult<Health> {
    let refusal = |reason: &str| ApiError::BadRequest(reason.into());
    let within: u32 = within.parse().map_err(|_| refusal("Invalid expiration value."))?;
    let days = match &*unit {
        "days" => 1,
        "weeks" => 7,
        "months" => 30,
        "years" => 365,
        _ => return Err(refusal("Time unit not recognised. Supported units: days, weeks, months, years.")),
    };
    let (now, span) = (SystemTime::now(), (DAY * days).saturating_mul(within));
    let expiries = caller.node.certificate_expiries().into_iter();
    let soon = expiries.filter(|(_, expiry)| expiry.duration_since(now).unwrap_or_default() <= span);
    let expired = Vec::from_iter(soon.map(|(listener, expiry)| ExpiringCertificate {
        node: caller.node.name(),
        protocol: listener.protocol,
        interface: listener.address.ip(),
        port: listener.address.port(),
        expires_at: expiry.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs(),
    }));
    Ok(Health::new(expired.is_empty(), "Certificates expiring", Evidence::Certificates { expired }))
}
