//! How many more nodes may fail, for the cluster's definitions and for its replicated queues.

use axum::extract::Path;
use leveret_broker::engine::api::QueueStatus;
use leveret_broker::ids::NodeId;
use schemars::JsonSchema;
use serde::Serialize;

use super::queues::{EndangeredQueue, Findings, is_replicated};
use super::{Evidence, Health};
use crate::caller::Caller;
use crate::cluster::running_nodes;
use crate::error::{ApiError, ApiResult};
use crate::survey::Report;

const MOST_NAMED: usize = 20;

/// How many more nodes may fail. `None` if there is no majority as it is.
type Spare = Option<usize>;

#[derive(Serialize, JsonSchema)]
pub struct Tolerance {
    /// How many more nodes may fail with a majority of the members left.
    failures_tolerated: usize,
    /// The same for the replicated queue that can take the fewest, if there is any.
    queue_failures_tolerated: Option<usize>,
    /// Up to 20 of the replicated queues that can take fewer than the cluster, the weakest first.
    weakest_queues: Vec<WeakQueue>,
    /// All that, in plain words.
    tolerance: String,
    #[serde(skip)]
    least: Spare,
}

#[derive(Serialize, JsonSchema)]
struct WeakQueue {
    #[serde(flatten)]
    queue: EndangeredQueue,
    replicas: usize,
    /// 0 if the queue has no leader.
    up_to_date: usize,
}

pub async fn check(caller: Caller, Path(count): Path<String>) -> ApiResult<Health> {
    let count: usize = count.parse().map_err(|_| ApiError::BadRequest("Invalid number of failures".into()))?;
    let found = Tolerance::of(&caller).await?;
    Ok(match found.least >= Some(count) {
        true => Health::Ok { found: Some(found) },
        false => Health::Failed { reason: found.tolerance.clone(), evidence: Evidence::Tolerance(found) },
    })
}

impl Tolerance {
    pub async fn of(caller: &Caller) -> ApiResult<Self> {
        let Findings { mut reports, topology } = Findings::of(caller, is_replicated).await?;
        let broker = caller.broker()?;
        // One that has yet to get the metadata has no vote.
        let has_started = |node: &NodeId| topology.member(*node).is_some_and(|member| member.boot > 0);
        let running = running_nodes(&broker).into_iter().filter(has_started).count();
        let cluster = spare(running, topology.members().count()).filter(|_| broker.conditions().borrow().has_majority);

        let spare_of = |report: &Report| spare_replicas(report.status()?, None);
        reports.sort_by_cached_key(spare_of);
        let weakest = reports.first().map(spare_of);
        let weaker = &reports[..reports.partition_point(|report| spare_of(report) < cluster)];
        let name = |report: &Report| {
            Some(WeakQueue {
                queue: EndangeredQueue::seen_by(caller, &topology, &report.queue)?,
                replicas: report.queue.placement.wanted_nodes().count(),
                up_to_date: report.status().map_or(0, |status| status.synchronised.len()),
            })
        };
        let example = weaker.iter().take_while(|report| Some(spare_of(report)) == weakest).find_map(name);
        Ok(Self {
            failures_tolerated: cluster.unwrap_or(0),
            queue_failures_tolerated: weakest.map(|spare| spare.unwrap_or(0)),
            weakest_queues: weaker.iter().filter_map(name).take(MOST_NAMED).collect(),
            tolerance: in_words(cluster, &Vec::from_iter(weaker.iter().map(spare_of)), example),
            least: weakest.map_or(cluster, |weakest| weakest.min(cluster)),
        })
    }
}

fn spare(well: usize, all: usize) -> Spare {
    well.checked_sub(all / 2 + 1)
}

/// A replica that is still catching up does not count: the queue would confirm nothing until it had.
pub fn spare_replicas(status: &QueueStatus, without: Option<NodeId>) -> Spare {
    spare(status.synchronised.iter().filter(|node| Some(**node) != without).count(), status.members.len())
}

/// `weaker` has the queues that can take fewer than the cluster, the weakest first. `example` is one of the weakest.
fn in_words(cluster: Spare, weaker: &[Spare], example: Option<WeakQueue>) -> String {
    let mut text = match cluster {
        None => "The cluster has no majority, as far as this node can tell".to_owned(),
        Some(0) => "The cluster can take no further failure of a node".to_owned(),
        Some(1) => "The cluster can take the failure of one more node".to_owned(),
        Some(more) => format!("The cluster can take the failure of {more} more nodes"),
    };
    for (index, alike) in weaker.chunk_by(Spare::eq).enumerate() {
        let (queues, lack) = if alike.len() == 1 { ("queue", "lacks") } else { ("queues", "lack") };
        let plight = match alike[0] {
            None => format!("{lack} a majority already"),
            Some(0) => "can take none".to_owned(),
            Some(fewer) => format!("can take only {fewer}"),
        };
        text += &format!(", {} {} replicated {queues} {plight}", if index == 0 { "but" } else { "and" }, alike.len());
    }
    if let Some(WeakQueue { queue, replicas, up_to_date }) = example {
        text += &format!(". The weakest is {}, ", queue.readable_name);
        text += &match up_to_date {
            0 => "which has no leader".to_owned(),
            1 if replicas == 1 => "which has one replica".to_owned(),
            _ if up_to_date >= replicas => format!("which has {replicas} replicas"),
            _ => format!("with {up_to_date} of its {replicas} replicas up to date"),
        };
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_even_number_takes_no_more_failures_than_one_less() {
        assert_eq!([1, 2, 3, 4, 5, 7].map(|all| spare(all, all)), [0, 0, 1, 1, 2, 3].map(Some));
        assert_eq!([spare(2, 3), spare(2, 4), spare(0, 1)], [Some(0), None, None]);
    }

    #[test]
    fn queues_are_counted_by_what_they_can_take() {
        assert_eq!(
            in_words(Some(2), &[None, Some(0), Some(0), Some(1)], None),
            "The cluster can take the failure of 2 more nodes, but 1 replicated queue lacks a majority already, and 2 \
             replicated queues can take none, and 1 replicated queue can take only 1"
        );
    }
}
