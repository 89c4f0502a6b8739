//! The messages that wait in a connection, or as a component's held failures.

use axum::http::StatusCode;
use leveret_broker::meta::Name;
use leveret_broker::ops::Role;
use leveret_flow::document::{Connection, names};
use leveret_flow::{FAILURE, Flow};
use schemars::JsonSchema;
use serde::Deserialize;
use tracing::info;

use super::Addressed;
use crate::answer::Serialized;
use crate::error::{ApiError, ApiResult};
use crate::input::{Count, Parameters};
use crate::messages::{self, Peek, PeekedMessage, Source, WantedEncoding};

/// A misspelt parameter is refused, lest other messages go than were meant.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Place {
    /// A component and its output, as `read.success`.
    from: String,
    /// Without it, `from` is a `failure`, and its held messages are meant.
    to: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Glance {
    /// A component and its output, as `read.success`.
    from: String,
    /// Without it, `from` is a `failure`, and its held messages are meant.
    to: Option<String>,
    /// How many to pass over first.
    skip: Option<Count>,
    /// 10 by default. An answer ends early at 10,000 messages or after 16 MiB.
    count: Option<Count>,
    encoding: Option<WantedEncoding>,
    /// The most bytes of each payload to show.
    truncate: Option<Count>,
}

impl Place {
    fn queue_in(self, flow: &Flow) -> ApiResult<Name> {
        let is_held = self.to.is_none();
        let wanted = Connection { from: self.from, to: self.to.unwrap_or_default(), ..Connection::default() };
        let ((from, output), Connection { from: given, to, .. }) = (wanted.origin(), &wanted);
        if !flow.graph.parts.contains_key(from) {
            let known = flow.graph.parts.keys().map(String::as_str);
            return Err(ApiError::Missing(names::unknown("component", from, known)));
        }
        if is_held {
            let held = (output == FAILURE).then(|| names::failures(&flow.name, from).into());
            return held.ok_or_else(|| ApiError::BadRequest(format!("give `to`, or ask for {from}.{FAILURE}")));
        }
        let link = flow.graph.links.iter().find(|link| link.from == from && link.output == output && link.to == *to);
        let missing = || ApiError::Missing(format!("there is no connection from {given:?} to {to:?}"));
        link.map(|link| Name::from(&*link.queue)).ok_or_else(missing)
    }

    /// `None` while the queue has not been needed.
    fn source(self, addressed: Addressed) -> ApiResult<Option<Source>> {
        let (name, session) = (self.queue_in(&addressed.flow)?, addressed.own_session()?);
        let exists = addressed.broker.topology().queue(session.vhost(), &name).is_some();
        Ok(exists.then(|| Source { caller: addressed.caller, session, name: name.to_string() }))
    }
}

pub async fn peek(
    addressed: Addressed,
    Parameters(Glance { from, to, skip, count, encoding, truncate }): Parameters<Glance>,
) -> ApiResult<Serialized<Vec<PeekedMessage>>> {
    addressed.require(Role::FlowContent)?;
    let wanted = Parameters(Peek { offset: skip, count, encoding, truncate, ..Peek::default() });
    match (Place { from, to }).source(addressed)? {
        Some(source) => messages::peek(source, wanted).await,
        None => Serialized::new(&Vec::new()),
    }
}

pub async fn empty(addressed: Addressed, Parameters(place): Parameters<Place>) -> ApiResult<StatusCode> {
    addressed.require(Role::Flows)?;
    let Some(source) = place.source(addressed)? else { return Ok(StatusCode::NO_CONTENT) };
    let (by, vhost) = (source.caller.login.name(), source.session.vhost());
    info!(?by, ?vhost, queue = ?source.name, "a flow's queue is being emptied");
    messages::purge(source).await
}
