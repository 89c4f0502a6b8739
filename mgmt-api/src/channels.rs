//! `/api/channels`, of this node.

use axum::extract::Path;
use axum::response::Response;
use axum::routing::get;
use axum::{Json, Router};
use leveret_broker::registry::{ChannelInfo, ConnectionEntry, ConnectionInfo};
use serde_json::{Value, json};

use crate::caller::Caller;
use crate::error::{ApiError, ApiResult};
use crate::listing::{Listing, long_answer};
use crate::scope::Scope;
use crate::{connections, consumers};

pub fn routes() -> Router {
    Router::new()
        .route("/channels", get(list))
        .route("/vhosts/{vhost}/channels", get(list))
        .route("/connections/{name}/channels", get(list_of_connection))
        .route("/channels/{name}", get(show))
}

pub fn name(connection: &ConnectionInfo, number: u16) -> String {
    format!("{} ({number})", connection.name())
}

/// The connection's name, and the channel's number.
fn split_name(name: &str) -> Option<(&str, u16)> {
    let (connection, number) = name.strip_suffix(')')?.rsplit_once(" (")?;
    Some((connection, number.parse().ok()?))
}

async fn list(scope: Scope, listing: Listing) -> ApiResult<Response> {
    long_answer(move || {
        let node = scope.caller.node.name();
        listing.of(connections::visible(&scope).iter().flat_map(|connection| describe_all(&node, connection)))
    })
    .await
}

async fn list_of_connection(caller: Caller, Path(name): Path<String>, listing: Listing) -> ApiResult<Response> {
    long_answer(move || listing.of(describe_all(&caller.node.name(), &*connections::find(&caller, &name)?))).await
}

async fn show(caller: Caller, Path(name): Path<String>, listing: Listing) -> ApiResult<Json<Value>> {
    let (connection, number) = split_name(&name).ok_or(ApiError::NotFound)?;
    let connection = connections::find(&caller, connection)?;
    let channel = connection.channels().into_iter().find(|it| it.number == number).ok_or(ApiError::NotFound)?;
    let mut fields = describe(&caller.node.name(), &connection, &channel);
    fields["consumer_details"] = consumers::of_channel(&caller, &connection, &channel).await?.into();
    Ok(listing.one(fields))
}

fn describe_all(node: &str, connection: &ConnectionEntry) -> Vec<Value> {
    connection.channels().iter().map(|channel| describe(node, connection, channel)).collect()
}

fn describe(node: &str, connection: &ConnectionEntry, channel: &ChannelInfo) -> Value {
    let info = &connection.info;
    json!({
        "name": name(info, channel.number),
        "number": channel.number,
        "node": node,
        "user": info.user,
        "vhost": info.vhost,
        "connection_details": connections::details(info),
        "confirm": channel.confirm,
        "transactional": channel.transactional,
        "prefetch_count": channel.prefetch,
        "global_prefetch_count": channel.global_prefetch,
        "consumer_count": channel.consumers.len(),
        "messages_unacknowledged": channel.unacknowledged,
    })
}
