//! Searching a flow's events, the newest first.

use std::collections::VecDeque;
use std::ops::Range;

use axum::Json;
use leveret_flow::provenance::{EventKind, Pack};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::chronicle::{Chronicle, Reader};
use super::index::{Guide, Traits, own};
use super::{FlowEvent, MessageId, Spot, events_in};
use crate::error::{ApiError, ApiResult};
use crate::flows::Addressed;
use crate::input::{Count, Parameters};

const LISTED_BY_DEFAULT: u64 = 100;
const MOST_LISTED: u64 = 1000;
/// So much of the newest is read before the index is asked, which may have to be made first.
const GLANCE_BYTES: u64 = 8 << 20;
/// A stream is read forwards, so it is searched in windows, which begin with this many packs and double.
const FIRST_WINDOW: u64 = 2;
const WINDOW_BYTES: u64 = 4 << 20;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Wanted {
    /// Of the message.
    id: Option<MessageId>,
    component: Option<String>,
    r#type: Option<EventKind>,
    /// In milliseconds since 1970. It includes that moment, and so does `until`.
    since: Option<Count>,
    until: Option<Count>,
    /// The `next` of an earlier answer.
    before: Option<Spot>,
    /// 100 by default, and 1,000 at most.
    count: Option<Count>,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct FlowEvents {
    events: Vec<FlowEvent>,
    /// If there are older ones, give this as `before`.
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<Spot>,
}

struct Search {
    id: Option<MessageId>,
    traits: Traits,
    before: Option<Spot>,
    sees_content: bool,
    /// How many more are wanted.
    left: usize,
    /// The newest first.
    found: Vec<FlowEvent>,
    /// The newest of the window so far, the oldest first.
    candidates: VecDeque<FlowEvent>,
    /// What lies at this offset and above has been searched.
    below: u64,
    window: u64,
    /// The window so far has had no pack.
    is_in_gap: bool,
}

impl Reader for Search {
    fn read(&mut self, offset: u64, pack: &Pack) {
        self.is_in_gap = false;
        if !self.traits.suit(pack) {
            return;
        }
        for (spot, event) in events_in(offset, pack) {
            if self.id.is_none_or(|id| id.0 == event.id)
                && self.traits.kind.is_none_or(|kind| kind == event.kind)
                && self.before.is_none_or(|before| spot < before)
            {
                self.candidates.push_back(FlowEvent::new(spot, pack, &event, self.sees_content));
                if self.candidates.len() > self.left {
                    self.candidates.pop_front();
                }
            }
        }
    }
}

impl Search {
    async fn run(mut self, chronicle: &Chronicle) -> ApiResult<Vec<FlowEvent>> {
        let first = chronicle.offsets().start;
        if self.id.is_none() {
            let newest = self.below.saturating_sub(chronicle.packs_in(GLANCE_BYTES)).max(first)..self.below;
            self = self.backwards(chronicle, newest).await?;
        }
        if self.left > 0 && self.below > first {
            let guide = Guide::consult(chronicle, &self.traits).await;
            let ranges = match self.id {
                Some(id) => guide.noted_under(vec![own(id.0)]).await,
                None => guide.likely(),
            };
            for range in ranges.into_iter().rev() {
                self = self.backwards(chronicle, range).await?;
            }
        }
        Ok(self.found)
    }

    async fn backwards(mut self, chronicle: &Chronicle, range: Range<u64>) -> ApiResult<Self> {
        while self.left > 0 && self.below > range.start {
            let end = self.below.min(range.end);
            let start = end.saturating_sub(self.window).max(range.start);
            self = chronicle.feed(std::iter::once(start..end), Self { is_in_gap: true, ..self }).await?;
            // After a restore the offsets skip billions, which windows of the usual size would take days to cross.
            let widest = if self.is_in_gap { u64::MAX } else { chronicle.packs_in(WINDOW_BYTES) };
            (self.below, self.window) = (start, self.window.saturating_mul(2).min(widest));
            self.left -= self.candidates.len();
            self.found.extend(self.candidates.drain(..).rev());
        }
        Ok(self)
    }
}

pub async fn search(addressed: Addressed, Parameters(wanted): Parameters<Wanted>) -> ApiResult<Json<FlowEvents>> {
    let Wanted { id, component, r#type: kind, since, until, before, count } = wanted;
    let count = count.map_or(LISTED_BY_DEFAULT, |count| count.0).min(MOST_LISTED) as usize;
    if count == 0 {
        return Err(ApiError::BadRequest("count is at least 1".into()));
    }
    let Some(chronicle) = Chronicle::of(&addressed).await? else { return Ok(Json(FlowEvents::default())) };
    let search = Search {
        id,
        traits: Traits { component, kind, since: since.map(|it| it.0), until: until.map(|it| it.0) },
        before,
        sees_content: addressed.sees_content(),
        // One more tells whether there is another page.
        left: count + 1,
        found: Vec::new(),
        candidates: VecDeque::new(),
        below: before.map_or(u64::MAX, |spot| spot.offset.saturating_add(1)).min(chronicle.offsets().end),
        window: FIRST_WINDOW,
        is_in_gap: false,
    };
    let mut events = search.run(&chronicle).await?;
    let next = (events.len() > count).then(|| events[count - 1].event);
    events.truncate(count);
    Ok(Json(FlowEvents { events, next }))
}
