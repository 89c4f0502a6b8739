//! Peeking at, moving, copying, replaying and deleting chosen messages.

use axum::Json;
use leveret_broker::engine::api::Place;
use leveret_broker::id_set::{IdList, IdSet};
use leveret_broker::ops::{self, Selection, Target, Transfer};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Source;
use super::view::{Message, Showing, WantedEncoding};
use crate::answer::Serialized;
use crate::blocking::off_the_runtime;
use crate::body::JsonBody;
use crate::error::{ApiError, ApiResult};
use crate::input::{Count, Flag, Parameters};

const PEEKED_BY_DEFAULT: u64 = 10;

/// Ids and ranges of them, separated by commas, such as `7,12-20`.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Ids(IdSet);

/// As text, since JavaScript's numbers cannot hold every id.
#[derive(Clone, Copy, Deserialize, Serialize, JsonSchema)]
#[serde(from = "Count", into = "String")]
#[schemars(with = "String")]
pub struct MessageId(u64);

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum MessageState {
    Ready,
    /// Waiting for its delay or its retry.
    Delayed,
    Unacknowledged,
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct Peek {
    pub ids: Option<Ids>,
    /// Only messages behind the one with this id.
    pub after: Option<MessageId>,
    /// How many to pass over first.
    pub offset: Option<Count>,
    /// 10 by default. An answer ends early at 10,000 messages or after 16 MiB.
    pub count: Option<Count>,
    pub state: Option<MessageState>,
    pub encoding: Option<WantedEncoding>,
    /// The most bytes of each payload to show.
    pub truncate: Option<Count>,
}

/// A misspelt field is refused, as it would otherwise choose more than was meant.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Chosen {
    ids: Option<Ids>,
    /// Only messages behind the one with this id.
    after: Option<MessageId>,
    /// How many to pass over first.
    offset: Option<Count>,
    count: Option<Count>,
    /// Must be true unless `ids` or `count` is given.
    #[serde(default)]
    all: Flag,
    /// The queue to move or copy to.
    to: Option<String>,
    /// Its vhost, if that is another.
    to_vhost: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct PeekedMessage {
    /// It stays the same for as long as the message is in this queue.
    id: MessageId,
    state: MessageState,
    #[serde(flatten)]
    message: Message,
}

#[derive(Serialize, JsonSchema)]
pub struct Tally {
    done: u64,
    /// Chosen, and left in place: a consumer was quicker, or there is no queue to replay it to.
    skipped: u64,
    /// To go on from here, give this as `after`. It is absent if no message was chosen.
    #[serde(skip_serializing_if = "Option::is_none")]
    last_id: Option<MessageId>,
}

impl TryFrom<String> for Ids {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let range = |item: &str| {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            let (first, last): (u64, u64) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
            (first <= last).then(|| first..last.saturating_add(1))
        };
        let checked = |item| range(item).ok_or_else(|| format!("{item:?} is not an id, or a range such as 12-20"));
        text.split(',').map(checked).collect::<Result<IdList, _>>().map(|ids| Self(ids.into()))
    }
}

impl From<Count> for MessageId {
    fn from(count: Count) -> Self {
        Self(count.0)
    }
}

impl From<MessageId> for String {
    fn from(id: MessageId) -> Self {
        id.0.to_string()
    }
}

impl From<Place> for MessageState {
    fn from(place: Place) -> Self {
        match place {
            Place::Ready => Self::Ready,
            Place::Delayed => Self::Delayed,
            Place::Unacknowledged => Self::Unacknowledged,
        }
    }
}

fn selection(ids: Option<Ids>, after: Option<MessageId>, offset: Option<Count>, count: u64) -> Selection {
    let behind = after.map_or(0, |id| id.0.saturating_add(1))..u64::MAX;
    let among = ids.map_or_else(|| behind.clone().into(), |ids| ids.0.within(behind.clone()).collect());
    Selection { among, skip: offset.map_or(0, |offset| offset.0), count }
}

impl Chosen {
    fn into_selection(self) -> ApiResult<Selection> {
        if self.ids.is_none() && self.count.is_none() && !self.all.0 {
            return Err(ApiError::BadRequest(
                r#"choose the messages with "ids" or "count", or give "all": true"#.into(),
            ));
        }
        if self.to.is_some() || self.to_vhost.is_some() {
            return Err(ApiError::BadRequest(r#"only move and copy take "to" and "to_vhost""#.into()));
        }
        Ok(selection(self.ids, self.after, self.offset, self.count.map_or(u64::MAX, |count| count.0)))
    }

    fn take_target(&mut self, source: &Source) -> ApiResult<Target> {
        let name = self.to.take().ok_or_else(|| ApiError::BadRequest(r#""to" must name a queue"#.into()))?;
        let session = self.to_vhost.take().map(|vhost| source.caller.session(&vhost)).transpose()?;
        session.as_ref().unwrap_or(&source.session).target(&name).map_err(|error| match error.clone().into() {
            // A 404 would be taken to mean the queue in the path.
            ApiError::NotFound => ApiError::BadRequest(error.text),
            other => other,
        })
    }
}

pub async fn peek(source: Source, Parameters(peek): Parameters<Peek>) -> ApiResult<Serialized<Vec<PeekedMessage>>> {
    let selection = selection(peek.ids, peek.after, peek.offset, peek.count.map_or(PEEKED_BY_DEFAULT, |it| it.0));
    let is_wanted = |place: &Place| peek.state.is_none_or(|state| state == (*place).into());
    let places: Vec<_> = Place::ALL.into_iter().filter(is_wanted).collect();
    let runs = source.session.peek(&source.name, selection, &places).await.map_err(|error| source.failure(error))?;
    let showing = Showing::new(peek.encoding, peek.truncate);
    off_the_runtime(move || {
        let described = runs.iter().flat_map(|(place, delivery)| {
            let state = (*place).into();
            showing.all(delivery).map(move |(id, message)| PeekedMessage { id: MessageId(id), state, message })
        });
        Serialized::new(&described.collect())
    })
    .await
}

pub async fn move_to(source: Source, JsonBody(mut chosen): JsonBody<Chosen>) -> ApiResult<Json<Tally>> {
    let target = chosen.take_target(&source)?;
    transfer(source, chosen, Transfer::Move(target)).await
}

pub async fn copy_to(source: Source, JsonBody(mut chosen): JsonBody<Chosen>) -> ApiResult<Json<Tally>> {
    let target = chosen.take_target(&source)?;
    transfer(source, chosen, Transfer::Copy(target)).await
}

pub async fn replay(source: Source, JsonBody(chosen): JsonBody<Chosen>) -> ApiResult<Json<Tally>> {
    transfer(source, chosen, Transfer::Replay).await
}

pub async fn delete(source: Source, JsonBody(chosen): JsonBody<Chosen>) -> ApiResult<Json<Tally>> {
    let deleted = source.session.delete_messages(&source.name, chosen.into_selection()?).await;
    deleted.map(answer).map_err(|error| source.failure(error))
}

async fn transfer(source: Source, chosen: Chosen, transfer: Transfer) -> ApiResult<Json<Tally>> {
    let carried = source.session.transfer(&source.name, chosen.into_selection()?, transfer).await;
    carried.map(answer).map_err(|error| source.failure(error))
}

fn answer(ops::Tally { done, skipped, last_id }: ops::Tally) -> Json<Tally> {
    Json(Tally { done, skipped, last_id: last_id.map(MessageId) })
}
