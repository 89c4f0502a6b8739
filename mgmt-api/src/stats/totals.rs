//! This node's counts since its process started, for metrics. Those read from the disk are left out: a crash loses their
//! last minute, and Prometheus would take that small fall for a new start from zero.

use foldhash::HashMap;
use leveret_broker::node::Node;
use leveret_broker::registry::Counter;

use super::sampler::with_keeper;
use super::series::Series;
use super::subject::{Field, Subject};

pub struct Totals(HashMap<Subject, Vec<(Counter, u64)>>);

impl Totals {
    pub async fn of(node: &Node) -> Option<Self> {
        let counts = |series: &Series| {
            let count = |(field, value)| match (field, value) {
                (Field::Count(counter), 1..) => Some((counter, value as u64)),
                _ => None,
            };
            Vec::from_iter(series.values_since_start().filter_map(count))
        };
        with_keeper(node, move |keeper| {
            let all = keeper.book.all().map(|(subject, series)| (subject.clone(), counts(series)));
            Self(all.filter(|(_, counts)| !counts.is_empty()).collect())
        })
        .await
    }

    pub fn has(&self, subject: &Subject) -> bool {
        self.0.contains_key(subject)
    }

    pub fn get(&self, subject: &Subject, counter: Counter) -> u64 {
        self.0.get(subject).into_iter().flatten().find(|(other, _)| *other == counter).map_or(0, |(_, count)| *count)
    }
}
