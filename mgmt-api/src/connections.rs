//! `/api/connections`

use std::net::IpAddr;
use std::time::UNIX_EPOCH;

use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode};
use leveret_broker::ids::NodeId;
use leveret_broker::meta::Name;
use leveret_broker::ops::Role;
use schemars::JsonSchema;
use serde::Serialize;

use crate::answer::Serialized;
use crate::blocking::off_the_runtime;
use crate::caller::Caller;
use crate::clients::{self, Client, Close, Depth, Find, Selection, require_unless_own};
use crate::error::ApiResult;
use crate::listing::{Listed, Listing};
use crate::members::{Gathered, Inquiry};
use crate::openapi::Routes;
use crate::scope::{Scope, Watched};
use crate::stats::{DataRates, FiguresByNode, Ranges, Subject};
use crate::tables::{self, Object};

pub fn routes() -> Routes {
    Routes::new("Connections")
        .get("/connections", list, "The connections of all nodes, the oldest first")
        .get("/vhosts/{vhost}/connections", list_in_vhost, "The connections to a vhost")
        .get("/connections/{name}", show, "A connection")
        .delete("/connections/{name}", close, "Closes a connection, with the header X-Reason as the reason")
        .get("/connections/username/{user}", list_of_user, "The connections of a user")
        .delete("/connections/username/{user}", close_of_user, "Closes the connections of a user")
}

#[derive(Serialize, JsonSchema)]
struct Connection {
    name: String,
    node: Name,
    user: Name,
    user_who_performed_action: Name,
    vhost: Name,
    state: ConnectionState,
    #[serde(rename = "type")]
    kind: &'static str,
    protocol: &'static str,
    host: IpAddr,
    port: u16,
    peer_host: IpAddr,
    peer_port: u16,
    ssl: bool,
    ssl_protocol: Option<String>,
    ssl_cipher: Option<String>,
    peer_cert_subject: Option<String>,
    auth_mechanism: String,
    channels: usize,
    channel_max: u16,
    frame_max: u32,
    /// The heartbeat's, in seconds.
    timeout: u16,
    /// In milliseconds since 1970.
    connected_at: u64,
    client_properties: Object,
    #[serde(skip_serializing_if = "Option::is_none")]
    user_provided_name: Option<String>,
    #[serde(flatten)]
    data_rates: Option<DataRates>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum ConnectionState {
    Running,
    /// There is an alarm, and a publish would block it.
    Blocking,
    Blocked,
}

/// How another object refers to a connection.
#[derive(Serialize, JsonSchema)]
pub struct ConnectionReference {
    name: String,
    peer_host: IpAddr,
    peer_port: u16,
}

impl ConnectionReference {
    pub fn to(client: &Client) -> Self {
        Self { name: client.name.clone(), peer_host: client.info.peer.ip(), peer_port: client.info.peer.port() }
    }
}

async fn list(Watched(scope): Watched, listing: Listing, ranges: Ranges) -> Gathered<Listed<Connection>> {
    list_in_vhost(scope, listing, ranges).await
}

async fn list_in_vhost(scope: Scope, listing: Listing, ranges: Ranges) -> Gathered<Listed<Connection>> {
    list_selected(&scope.caller, Selection::visible(&scope), listing, ranges).await
}

async fn list_of_user(
    caller: Caller,
    Path(user): Path<Name>,
    listing: Listing,
    ranges: Ranges,
) -> Gathered<Listed<Connection>> {
    require_unless_own(&caller, &user, Role::Monitoring)?;
    list_selected(&caller, Selection::OfUser(user), listing, ranges).await
}

async fn list_selected(
    caller: &Caller,
    selection: Selection,
    listing: Listing,
    ranges: Ranges,
) -> Gathered<Listed<Connection>> {
    let inquiry = Inquiry::of(caller)?;
    let clients = clients::gather(&inquiry, Find(selection, Depth::Connections)).await?;
    let (clients, rest) = off_the_runtime(|| listing.narrow(clients, |client| &client.name)).await?;
    let figures = FiguresByNode::ask(&inquiry, clients.iter().map(subject).collect(), &ranges).await?;
    let list = off_the_runtime(move || rest.list(clients.into_iter().map(|client| describe(client, &figures)))).await?;
    Ok((inquiry.missing(), list))
}

async fn show(
    caller: Caller,
    Path(name): Path<String>,
    listing: Listing,
    ranges: Ranges,
) -> ApiResult<Serialized<Connection>> {
    let inquiry = Inquiry::of(&caller)?;
    let client = clients::named(&caller, &inquiry, &name, Depth::Connections).await?;
    let figures = FiguresByNode::ask(&inquiry, vec![subject(&client)], &ranges).await?;
    off_the_runtime(move || listing.show(describe(client, &figures))).await
}

async fn close(caller: Caller, Path(name): Path<String>, headers: HeaderMap) -> ApiResult<StatusCode> {
    let inquiry = Inquiry::of(&caller)?;
    let client = clients::named(&caller, &inquiry, &name, Depth::Connections).await?;
    require_unless_own(&caller, &client.info.user, Role::Administrator)?;
    let closed = inquiry.ask(client.node, closing(Selection::Named(name), &headers)).await;
    closed.map(|()| StatusCode::NO_CONTENT).ok_or_else(|| inquiry.missing().unavailable("it may still be open"))
}

async fn close_of_user(caller: Caller, Path(user): Path<Name>, headers: HeaderMap) -> ApiResult<StatusCode> {
    require_unless_own(&caller, &user, Role::Administrator)?;
    let inquiry = Inquiry::of(&caller)?;
    inquiry.ask_all(closing(Selection::OfUser(user), &headers)).await;
    match inquiry.missing() {
        missing if missing.is_empty() => Ok(StatusCode::NO_CONTENT),
        missing => Err(missing.unavailable("only the connections on the other nodes were closed")),
    }
}

fn closing(selection: Selection, headers: &HeaderMap) -> Close {
    let given = headers.get("x-reason").map(|reason| String::from_utf8_lossy(reason.as_bytes()));
    Close { selection, reason: given.as_deref().unwrap_or("Closed via management plugin").to_owned() }
}

fn subject(client: &Client) -> (NodeId, Subject) {
    (client.node, Subject::Connection(client.info.client))
}

fn describe(client: Client, figures: &FiguresByNode) -> Connection {
    let data_rates = figures.get(subject(&client)).map(|figure| figure.data_rates());
    let info = client.info;
    Connection {
        name: client.name,
        node: client.node_name,
        state: match (client.is_blocked, client.has_alarm) {
            (true, _) => ConnectionState::Blocked,
            (false, true) => ConnectionState::Blocking,
            (false, false) => ConnectionState::Running,
        },
        kind: "network",
        protocol: "AMQP 0-9-1",
        host: info.local.ip(),
        port: info.local.port(),
        peer_host: info.peer.ip(),
        peer_port: info.peer.port(),
        ssl: info.tls.is_some(),
        ssl_protocol: info.tls.as_ref().map(|tls| tls.protocol.clone()),
        ssl_cipher: info.tls.as_ref().map(|tls| tls.cipher.clone()),
        user_provided_name: info.user_provided_name().map(str::to_owned),
        peer_cert_subject: info.tls.and_then(|tls| tls.peer_subject),
        user_who_performed_action: info.user.clone(),
        user: info.user,
        vhost: info.vhost,
        auth_mechanism: info.mechanism,
        channels: client.channel_count,
        channel_max: info.channel_max,
        frame_max: info.frame_max,
        timeout: info.heartbeat,
        connected_at: info.connected_at.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64,
        client_properties: tables::to_json(&info.client_properties),
        data_rates,
    }
}
