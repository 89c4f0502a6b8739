//! `/api/channels`

use std::sync::Arc;

use axum::extract::Path;
use leveret_broker::ids::NodeId;
use leveret_broker::meta::Name;
use leveret_broker::registry::ChannelInfo;
use schemars::JsonSchema;
use serde::Serialize;

use crate::answer::Serialized;
use crate::blocking::off_the_runtime;
use crate::caller::Caller;
use crate::clients::{self, Client, Depth, Find, Selection};
use crate::connections::ConnectionReference;
use crate::consumers::{self, Consumer};
use crate::error::{ApiError, ApiResult};
use crate::listing::{Listed, Listing};
use crate::members::{Gathered, Inquiry};
use crate::openapi::Routes;
use crate::scope::{Scope, Watched};
use crate::stats::{FiguresByNode, MessageStats, Ranges, Subject};

pub fn routes() -> Routes {
    Routes::new("Channels")
        .get("/channels", list, "The channels of all nodes")
        .get("/vhosts/{vhost}/channels", list_in_vhost, "The channels in a vhost")
        .get("/connections/{name}/channels", list_of_connection, "The channels of a connection")
        .get("/channels/{name}", show, "A channel, with its consumers")
}

#[derive(Serialize, JsonSchema)]
struct Channel {
    name: String,
    number: u16,
    node: Name,
    user: Name,
    user_who_performed_action: Name,
    vhost: Name,
    state: &'static str,
    connection_details: ConnectionReference,
    confirm: bool,
    transactional: bool,
    /// For each new consumer. 0 is no limit.
    prefetch_count: u16,
    /// For all its consumers together. 0 is no limit.
    global_prefetch_count: u16,
    consumer_count: usize,
    messages_unacknowledged: u64,
    messages_unconfirmed: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    message_stats: Option<MessageStats>,
}

#[derive(Serialize, JsonSchema)]
struct ChannelInDetail {
    #[serde(flatten)]
    channel: Channel,
    consumer_details: Vec<Consumer>,
}

/// A channel that has yet to be described.
struct Found {
    name: String,
    client: Arc<Client>,
    info: ChannelInfo,
}

pub fn name(connection: &str, number: u16) -> String {
    format!("{connection} ({number})")
}

/// The connection's name, and the channel's number.
fn split_name(name: &str) -> Option<(&str, u16)> {
    let (connection, number) = name.strip_suffix(')')?.rsplit_once(" (")?;
    Some((connection, number.parse().ok()?))
}

async fn list(Watched(scope): Watched, listing: Listing, ranges: Ranges) -> Gathered<Listed<Channel>> {
    list_in_vhost(scope, listing, ranges).await
}

async fn list_in_vhost(scope: Scope, listing: Listing, ranges: Ranges) -> Gathered<Listed<Channel>> {
    let inquiry = Inquiry::of(&scope.caller)?;
    let clients = clients::gather(&inquiry, Find(Selection::visible(&scope), Depth::Channels)).await?;
    let list = list_of(&inquiry, clients, listing, ranges).await?;
    Ok((inquiry.missing(), list))
}

async fn list_of_connection(
    caller: Caller,
    Path(name): Path<String>,
    listing: Listing,
    ranges: Ranges,
) -> ApiResult<Listed<Channel>> {
    let inquiry = Inquiry::of(&caller)?;
    let client = clients::named(&caller, &inquiry, &name, Depth::Channels).await?;
    list_of(&inquiry, vec![client], listing, ranges).await
}

async fn list_of(
    inquiry: &Inquiry,
    clients: Vec<Client>,
    listing: Listing,
    ranges: Ranges,
) -> ApiResult<Listed<Channel>> {
    let narrow = || listing.narrow(clients.into_iter().flat_map(Found::all_of).collect(), |found| &found.name);
    let (channels, rest) = off_the_runtime(narrow).await?;
    let figures = FiguresByNode::ask(inquiry, channels.iter().map(Found::subject).collect(), &ranges).await?;
    off_the_runtime(move || rest.list(channels.into_iter().map(|found| found.describe(&figures)))).await
}

async fn show(
    caller: Caller,
    Path(name): Path<String>,
    listing: Listing,
    ranges: Ranges,
) -> ApiResult<Serialized<ChannelInDetail>> {
    let (inquiry, (connection, number)) = (Inquiry::of(&caller)?, split_name(&name).ok_or(ApiError::NotFound)?);
    let mut client = clients::named(&caller, &inquiry, connection, Depth::Channels).await?;
    client.channels.retain(|channel| channel.number == number);
    let consumer_details = consumers::of_clients(&inquiry, std::slice::from_ref(&client)).await;
    let found = Found::all_of(client).next().ok_or(ApiError::NotFound)?;
    let figures = FiguresByNode::ask(&inquiry, vec![found.subject()], &ranges).await?;
    off_the_runtime(move || listing.show(ChannelInDetail { channel: found.describe(&figures), consumer_details })).await
}

impl Found {
    fn all_of(mut client: Client) -> impl Iterator<Item = Self> {
        let channels = std::mem::take(&mut client.channels);
        let client = Arc::new(client);
        channels.into_iter().map(move |info| Self {
            name: name(&client.name, info.number),
            client: client.clone(),
            info,
        })
    }

    fn subject(&self) -> (NodeId, Subject) {
        (self.client.node, Subject::Channel(self.info.serial))
    }

    fn describe(self, figures: &FiguresByNode) -> Channel {
        let message_stats = figures.get(self.subject()).and_then(|figure| figure.message_stats());
        let Self { name, client, info } = self;
        Channel {
            name,
            number: info.number,
            node: client.node_name.clone(),
            user: client.info.user.clone(),
            user_who_performed_action: client.info.user.clone(),
            vhost: client.info.vhost.clone(),
            state: "running",
            connection_details: ConnectionReference::to(&client),
            confirm: info.confirm,
            transactional: info.transactional,
            prefetch_count: info.prefetch,
            global_prefetch_count: info.global_prefetch,
            consumer_count: info.consumers.len(),
            messages_unacknowledged: info.unacknowledged,
            messages_unconfirmed: info.unconfirmed,
            message_stats,
        }
    }
}
