//! Reading the books of one node or of all, and adding them up.

use foldhash::HashMap;
use futures_util::future::join_all;
use leveret_broker::Broker;
use leveret_broker::ids::NodeId;
use leveret_broker::node::Node;
use serde::{Deserialize, Serialize};

use super::book::Book;
use super::ranges::Ranges;
use super::sampler::with_keeper;
use super::subject::{Field, Subject};
use crate::error::{ApiError, ApiResult};
use crate::members::{Inquiry, Question};

/// One number of one subject.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub field: Field,
    pub value: i64,
    /// Within the span of a rate.
    pub movement: i64,
    /// At the times of its range. A line that has stood still may have none.
    pub samples: Vec<i64>,
}

/// A node's lines, for those subjects that it has any of.
pub type Share = HashMap<Subject, Vec<Line>>;

impl Line {
    pub(super) fn still(field: Field, value: i64) -> Self {
        Self { field, value, movement: 0, samples: Vec::new() }
    }

    pub(super) fn sample(&self, index: usize) -> i64 {
        self.samples.get(index).copied().unwrap_or(self.value)
    }

    pub(super) fn add(&mut self, other: &Self) {
        let sum = |index| self.sample(index).saturating_add(other.sample(index));
        self.samples = (0..self.samples.len().max(other.samples.len())).map(sum).collect();
        self.value = self.value.saturating_add(other.value);
        self.movement = self.movement.saturating_add(other.movement);
    }
}

pub(super) fn add_line(lines: &mut Vec<Line>, line: Line) {
    match lines.iter_mut().find(|other| other.field == line.field) {
        Some(other) => other.add(&line),
        None => lines.push(line),
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ShareWanted {
    subjects: Vec<Subject>,
    ranges: Ranges,
}

impl ShareWanted {
    fn read(self, book: &Book) -> Share {
        let lines = |subject: Subject| {
            let series = book.series(&subject)?;
            let line = |(field, value)| Line {
                field,
                value,
                movement: series.movement(field, book.complete),
                samples: self.ranges.of(field).map(|range| series.samples(field, range.times())).unwrap_or_default(),
            };
            Some((subject, series.values().map(line).collect()))
        };
        self.subjects.into_iter().filter_map(lines).collect()
    }
}

impl Question for ShareWanted {
    const TOPIC: &str = "statistics";
    type Answer = Share;

    async fn answer(self, node: Node, _: Broker) -> ApiResult<Share> {
        with_keeper(&node, |keeper| self.read(&keeper.book)).await.ok_or_else(|| ApiError::NotServing(node.name()))
    }
}

/// The counts, rates and history of some subjects.
pub struct Figures {
    lines: Share,
    ranges: Ranges,
}

/// Those of one subject, or a sum.
pub struct Figure<'a> {
    pub(super) lines: Vec<&'a Line>,
    pub(super) ranges: &'a Ranges,
}

impl Figures {
    pub async fn of_cluster(inquiry: &Inquiry, subjects: Vec<Subject>, ranges: &Ranges) -> ApiResult<Self> {
        ranges.check_size(subjects.len())?;
        let shares = inquiry.ask_all(ShareWanted { subjects: subjects.clone(), ranges: ranges.clone() }).await;
        let sum = with_keeper(inquiry.node(), move |keeper| {
            keeper.remembered.add_up(keeper.broker.origin().node, subjects, shares)
        });
        Ok(Self {
            lines: sum.await.ok_or_else(|| ApiError::NotServing(inquiry.node().name()))?,
            ranges: ranges.clone(),
        })
    }

    pub fn get(&self, subject: &Subject) -> Figure<'_> {
        Figure { lines: self.lines.get(subject).into_iter().flatten().collect(), ranges: &self.ranges }
    }

    pub fn sum(&self) -> Figure<'_> {
        Figure { lines: self.lines.values().flatten().collect(), ranges: &self.ranges }
    }
}

/// For subjects that each belong to one node: connections, channels, and the nodes themselves.
pub struct FiguresByNode(HashMap<NodeId, Figures>);

impl FiguresByNode {
    pub async fn ask(inquiry: &Inquiry, subjects: Vec<(NodeId, Subject)>, ranges: &Ranges) -> ApiResult<Self> {
        ranges.check_size(subjects.len())?;
        let mut by_node = HashMap::<_, Vec<_>>::default();
        subjects.into_iter().for_each(|(node, subject)| by_node.entry(node).or_default().push(subject));
        let ask = async |(node, subjects)| {
            let lines = inquiry.ask(node, ShareWanted { subjects, ranges: ranges.clone() }).await?;
            Some((node, Figures { lines, ranges: ranges.clone() }))
        };
        Ok(Self(join_all(by_node.into_iter().map(ask)).await.into_iter().flatten().collect()))
    }

    /// `None` if the node did not answer.
    pub fn get(&self, (node, subject): (NodeId, Subject)) -> Option<Figure<'_>> {
        Some(self.0.get(&node)?.get(&subject))
    }
}
