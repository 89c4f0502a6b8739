//! `/api/connections`, of this node.

use std::sync::Arc;
use std::time::UNIX_EPOCH;

use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use axum::routing::get;
use axum::{Json, Router};
use leveret_broker::ops::Role;
use leveret_broker::registry::{ConnectionEntry, ConnectionInfo};
use serde_json::{Value, json};

use crate::caller::Caller;
use crate::error::{ApiError, ApiResult};
use crate::listing::{Listing, long_answer};
use crate::scope::Scope;
use crate::tables;

pub fn routes() -> Router {
    Router::new()
        .route("/connections", get(list))
        .route("/vhosts/{vhost}/connections", get(list))
        .route("/connections/{name}", get(show).delete(close))
        .route("/connections/username/{user}", get(list_of_user).delete(close_of_user))
}

/// The oldest first.
pub fn visible(scope: &Scope) -> Vec<Arc<ConnectionEntry>> {
    let mut connections = scope.broker.registry().connections();
    connections.retain(|entry| scope.covers(&entry.info.vhost) && scope.caller.sees_user(&entry.info.user));
    connections
}

pub fn find(caller: &Caller, name: &str) -> ApiResult<Arc<ConnectionEntry>> {
    let connection = caller.broker()?.registry().connection(name).ok_or(ApiError::NotFound)?;
    require_unless_own(caller, &connection.info.user, Role::Monitoring)?;
    Ok(connection)
}

fn require_unless_own(caller: &Caller, user: &str, role: Role) -> ApiResult<()> {
    if caller.login.name() == user { Ok(()) } else { caller.require(role) }
}

fn of_user(caller: &Caller, user: &str, role: Role) -> ApiResult<Vec<Arc<ConnectionEntry>>> {
    require_unless_own(caller, user, role)?;
    let mut connections = caller.broker()?.registry().connections();
    connections.retain(|entry| *entry.info.user == *user);
    Ok(connections)
}

async fn list(scope: Scope, listing: Listing) -> ApiResult<Response> {
    describe_all(&scope.caller, visible(&scope), listing).await
}

async fn list_of_user(caller: Caller, Path(user): Path<String>, listing: Listing) -> ApiResult<Response> {
    describe_all(&caller, of_user(&caller, &user, Role::Monitoring)?, listing).await
}

async fn show(caller: Caller, Path(name): Path<String>, listing: Listing) -> ApiResult<Json<Value>> {
    Ok(listing.one(describe(&Here::of(&caller)?, &*find(&caller, &name)?)))
}

async fn close(caller: Caller, Path(name): Path<String>, headers: HeaderMap) -> ApiResult<StatusCode> {
    let connection = find(&caller, &name)?;
    require_unless_own(&caller, &connection.info.user, Role::Administrator)?;
    Ok(close_all(&[connection], &headers))
}

async fn close_of_user(caller: Caller, Path(user): Path<String>, headers: HeaderMap) -> ApiResult<StatusCode> {
    Ok(close_all(&of_user(&caller, &user, Role::Administrator)?, &headers))
}

fn close_all(connections: &[Arc<ConnectionEntry>], headers: &HeaderMap) -> StatusCode {
    let given = headers.get("x-reason").map(|reason| String::from_utf8_lossy(reason.as_bytes()));
    let reason = given.as_deref().unwrap_or("Closed via management plugin");
    connections.iter().for_each(|connection| connection.close(reason));
    StatusCode::NO_CONTENT
}

/// What this node's connections have in common.
struct Here {
    node: String,
    has_alarm: bool,
}

impl Here {
    fn of(caller: &Caller) -> ApiResult<Self> {
        let has_alarm = caller.broker()?.conditions().borrow().blocks_publishers();
        Ok(Self { node: caller.node.name(), has_alarm })
    }
}

fn describe_all(
    caller: &Caller,
    connections: Vec<Arc<ConnectionEntry>>,
    listing: Listing,
) -> impl Future<Output = ApiResult<Response>> + use<> {
    let here = Here::of(caller);
    long_answer(move || {
        let here = here?;
        listing.of(connections.iter().map(|connection| describe(&here, connection)))
    })
}

fn describe(here: &Here, connection: &ConnectionEntry) -> Value {
    let info = &connection.info;
    let state = match (connection.is_blocked(), here.has_alarm) {
        (true, _) => "blocked",
        (false, true) => "blocking",
        (false, false) => "running",
    };
    let mut fields = json!({
        "name": info.name(),
        "node": here.node,
        "user": info.user,
        "vhost": info.vhost,
        "state": state,
        "type": "network",
        "protocol": "AMQP 0-9-1",
        "host": info.local.ip(),
        "port": info.local.port(),
        "peer_host": info.peer.ip(),
        "peer_port": info.peer.port(),
        "ssl": info.tls.is_some(),
        "ssl_protocol": info.tls.as_ref().map(|tls| &tls.protocol),
        "ssl_cipher": info.tls.as_ref().map(|tls| &tls.cipher),
        "peer_cert_subject": info.tls.as_ref().map(|tls| &tls.peer_subject),
        "auth_mechanism": info.mechanism,
        "channels": connection.channel_count(),
        "channel_max": info.channel_max,
        "frame_max": info.frame_max,
        "timeout": info.heartbeat,
        "connected_at": info.connected_at.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64,
        "client_properties": tables::to_json(&info.client_properties),
    });
    if let Some(name) = info.user_provided_name() {
        fields["user_provided_name"] = name.into();
    }
    fields
}

/// How a channel refers to its connection.
pub fn details(info: &ConnectionInfo) -> Value {
    json!({ "name": info.name(), "peer_host": info.peer.ip(), "peer_port": info.peer.port() })
}
