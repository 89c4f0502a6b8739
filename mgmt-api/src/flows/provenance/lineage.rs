//! The events of a message, of what it was made from, and of what was made from it.

use axum::Json;
use axum::extract::Path;
use foldhash::HashSet;
use leveret_flow::Id;
use leveret_flow::provenance::Pack;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::chronicle::{Chronicle, Reader};
use super::index::{Guide, Traits, offspring, own};
use super::{FlowEvent, MessageId, Spot, events_in, parsed};
use crate::error::ApiResult;
use crate::flows::Addressed;

const MOST_EVENTS: usize = 500;
const MOST_DESCENDANTS: usize = 100;
/// In each direction. Without an index each takes a search of the whole stream.
const MOST_GENERATIONS: usize = 16;

#[derive(Deserialize)]
pub struct LineagePath {
    id: String,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Lineage {
    /// The oldest first.
    events: Vec<FlowEvent>,
    edges: Vec<LineageEdge>,
    /// There is more than 500 events, 100 descendants or 16 generations.
    is_cut: bool,
}

#[derive(Serialize, JsonSchema)]
struct LineageEdge {
    from: Spot,
    to: Spot,
}

/// Messages that are equally far from the one that was asked for. That one counts as both.
#[derive(Default)]
struct Generation {
    ancestors: HashSet<Id>,
    descendants: HashSet<Id>,
}

#[derive(Default)]
struct Tracer {
    sees_content: bool,
    sought: Generation,
    next: Generation,
    /// Ids come from headers, which anybody can set, so they may even form a ring.
    known: HashSet<Id>,
    descendants: usize,
    events: Vec<FlowEvent>,
    is_cut: bool,
}

impl Reader for Tracer {
    fn read(&mut self, offset: u64, pack: &Pack) {
        for (spot, event) in events_in(offset, pack) {
            let is_ancestor = self.sought.ancestors.contains(&event.id);
            if is_ancestor || self.sought.descendants.contains(&event.id) {
                self.events.push(FlowEvent::new(spot, pack, &event, self.sees_content));
            }
            match event.parent {
                Some(parent) if is_ancestor && self.known.insert(parent) => drop(self.next.ancestors.insert(parent)),
                Some(parent) if self.sought.descendants.contains(&parent) => self.adopt(event.id),
                _ => {}
            }
        }
    }

    fn has_enough(&self) -> bool {
        self.events.len() > MOST_EVENTS
    }
}

impl Tracer {
    fn adopt(&mut self, child: Id) {
        if self.descendants == MOST_DESCENDANTS {
            self.is_cut |= !self.known.contains(&child);
        } else if self.known.insert(child) {
            self.descendants += 1;
            self.next.descendants.insert(child);
        }
    }

    fn has_next(&self) -> bool {
        !(self.next.ancestors.is_empty() && self.next.descendants.is_empty())
    }

    async fn run(mut self, chronicle: &Chronicle) -> ApiResult<Lineage> {
        let guide = Guide::consult(chronicle, &Traits::default()).await;
        for _ in 0..=MOST_GENERATIONS {
            if !self.has_next() || self.has_enough() {
                break;
            }
            self.sought = std::mem::take(&mut self.next);
            let Generation { ancestors, descendants } = &self.sought;
            let hashes =
                ancestors.union(descendants).copied().map(own).chain(descendants.iter().copied().map(offspring));
            self = chronicle.feed(guide.noted_under(hashes.collect()).await, self).await?;
        }
        let (is_cut, mut events) = (self.is_cut || self.has_next() || self.has_enough(), self.events);
        events.truncate(MOST_EVENTS);
        events.sort_by_key(|event| (event.at, event.event));
        let edges = (0..events.len()).filter_map(|place| edge_to(&events, place)).collect();
        Ok(Lineage { events, edges, is_cut })
    }
}

/// From the message's last event before it, or from its parent's, if it can be in the component that made it.
fn edge_to(events: &[FlowEvent], place: usize) -> Option<LineageEdge> {
    let (earlier, event) = (&events[..place], &events[place]);
    let mut candidates = earlier.iter().rev().filter(|it| it.id == event.parent.unwrap_or(event.id));
    let maker = event.parent.and_then(|_| candidates.clone().find(|it| it.component == event.component));
    Some(LineageEdge { from: maker.or(candidates.next())?.event, to: event.event })
}

pub async fn lineage(addressed: Addressed, Path(path): Path<LineagePath>) -> ApiResult<Json<Lineage>> {
    let MessageId(id) = parsed(path.id)?;
    let Some(chronicle) = Chronicle::of(&addressed).await? else { return Ok(Json(Lineage::default())) };
    let known = HashSet::from_iter([id]);
    let next = Generation { ancestors: known.clone(), descendants: known.clone() };
    let tracer = Tracer { sees_content: addressed.sees_content(), next, known, ..Tracer::default() };
    tracer.run(&chronicle).await.map(Json)
}
