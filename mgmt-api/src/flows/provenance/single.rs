//! One event: its message before and after, and sending that again.

use axum::Json;
use axum::extract::Path;
use leveret_broker::ops::Role;
use leveret_flow::Id;
use leveret_flow::provenance::{Event, EventKind, Pack, Snapshot};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::chronicle::{Chronicle, Reader};
use super::{FlowEvent, MessageId, Spot, events_in, parsed};
use crate::answer::Serialized;
use crate::blocking::off_the_runtime;
use crate::error::{ApiError, ApiResult};
use crate::flows::Addressed;
use crate::input::{Count, Parameters};
use crate::messages::{Content, Showing, WantedEncoding};

const MOST_CHILDREN: usize = 100;

#[derive(Deserialize)]
pub struct EventPath {
    event: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Manner {
    encoding: Option<WantedEncoding>,
    /// The most bytes of each payload to show.
    truncate: Option<Count>,
}

#[derive(Serialize, JsonSchema)]
pub struct FlowEventDetails {
    #[serde(flatten)]
    event: FlowEvent,
    /// The first 100 of the messages that this step made from it.
    children: Vec<MessageId>,
    /// If the step changed the message.
    #[serde(skip_serializing_if = "Option::is_none")]
    before: Option<KeptContent>,
    after: KeptContent,
    can_replay: bool,
    /// Why the caller cannot replay it.
    #[serde(skip_serializing_if = "Option::is_none")]
    replay_obstacle: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct KeptContent {
    #[serde(flatten)]
    content: Content,
    /// Only the start of the body was kept.
    is_cut: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Replayed {
    /// Of the copy, which is a child of the event's message.
    id: MessageId,
}

/// An event's pack, as it is stored.
struct Kept {
    spot: Spot,
    record: Vec<u8>,
}

/// A step records the children that it makes right behind their parent.
struct Brood {
    after: Spot,
    parent: Id,
    component: String,
    /// A large one is stored in parts, and other components' packs may come between them.
    is_fork: bool,
    children: Vec<MessageId>,
    is_complete: bool,
}

impl Kept {
    async fn find(addressed: &Addressed, path: EventPath) -> ApiResult<(Chronicle, Self)> {
        addressed.require(Role::FlowContent)?;
        let spot: Spot = parsed(path.event)?;
        let chronicle = Chronicle::of(addressed).await?.filter(|it| it.offsets().contains(&spot.offset));
        let chronicle = chronicle.ok_or_else(gone)?;
        let record = chronicle.record(spot.offset).await?.ok_or_else(gone)?;
        Ok((chronicle, Self { spot, record }))
    }

    fn read(&self) -> ApiResult<(Pack<'_>, Event<'_>)> {
        Pack::read(&self.record).and_then(|pack| Some((pack, pack.events().nth(self.spot.index)?))).ok_or_else(gone)
    }
}

fn gone() -> ApiError {
    ApiError::Missing("there is no such event, or newer ones have displaced it".into())
}

impl Reader for Brood {
    fn read(&mut self, offset: u64, pack: &Pack) {
        if pack.component != self.component {
            self.is_complete |= !self.is_fork;
            return;
        }
        let own = events_in(offset, pack).filter(|(spot, it)| *spot > self.after && it.kind != EventKind::Replay);
        for (_, event) in own {
            // Only the step's next message comes by a connection or from outside.
            let is_next = event.input.is_some() || matches!(event.kind, EventKind::Create | EventKind::Receive);
            self.is_complete |= (is_next && event.id != self.parent) || self.children.len() == MOST_CHILDREN;
            if event.parent == Some(self.parent) && !self.is_complete {
                self.children.push(MessageId(event.id));
            }
        }
    }

    fn has_enough(&self) -> bool {
        self.is_complete
    }
}

pub async fn show(
    addressed: Addressed,
    Path(path): Path<EventPath>,
    Parameters(manner): Parameters<Manner>,
) -> ApiResult<Serialized<FlowEventDetails>> {
    let (chronicle, kept) = Kept::find(&addressed, path).await?;
    let ((pack, event), after) = (kept.read()?, kept.spot);
    let (parent, component) = (event.id, pack.component.to_owned());
    let is_fork = event.kind == EventKind::Fork && event.parent.is_none();
    let brood = Brood { after, parent, component, is_fork, children: Vec::new(), is_complete: false };
    let behind = after.offset..chronicle.offsets().end.min(after.offset + 2 * MOST_CHILDREN as u64);
    let children = chronicle.feed([behind], brood).await?.children;
    let showing = Showing::new(manner.encoding, manner.truncate);
    off_the_runtime(move || {
        let (pack, event) = kept.read()?;
        let right = addressed.require(Role::Flows).map_err(ApiError::into_reason);
        let replay_obstacle = right.and_then(|()| addressed.flow.check_replay(pack.component, &event)).err();
        let content = |it: Snapshot| KeptContent {
            content: showing.parts((it.exchange, it.key), it.properties, it.body, it.size as usize),
            is_cut: it.is_cut(),
        };
        Serialized::new(&FlowEventDetails {
            event: FlowEvent::new(kept.spot, &pack, &event, true),
            children,
            before: event.before.map(content),
            after: content(event.after),
            can_replay: replay_obstacle.is_none(),
            replay_obstacle,
        })
    })
    .await
}

pub async fn replay(addressed: Addressed, Path(path): Path<EventPath>) -> ApiResult<Json<Replayed>> {
    addressed.require(Role::Flows)?;
    let (_, kept) = Kept::find(&addressed, path).await?;
    let ((pack, event), Addressed { caller, broker, flow }) = (kept.read()?, addressed);
    let id = flow.replay(&broker, &caller.login, pack.component, &event).await?;
    Ok(Json(Replayed { id: MessageId(id) }))
}
