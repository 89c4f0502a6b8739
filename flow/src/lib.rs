//! Data flows, and the shovels and migrations that are built from their parts. All move messages at least once.
//!
//! A `document` names `components` and connects them, and a [`Flow`] is one in the cluster's metadata. The `engine`
//! runs each component as a pump, which acknowledges to its source only what its sink has confirmed.

pub mod allow;
mod amqp;
mod charset;
mod cipher;
mod component;
mod components;
mod compression;
pub mod document;
mod engine;
mod expression;
mod flow;
mod jolt;
mod json;
mod message;
pub mod migration;
mod named;
pub mod provenance;
mod rolling;
pub mod shovel;
mod store;
mod tail;
mod text;
mod values;
mod xml;

use std::sync::OnceLock;

pub use leveret_broker::meta::FLOW_COMPONENT as COMPONENT;
use leveret_broker::node::Node;

use self::allow::Allowed;
pub use self::component::catalog::{Kind, catalog};
pub use self::component::{Category, FAILURE};
pub use self::document::Document;
pub use self::engine::board::{Bulletin, Counts, Level, Phase, Report, reports};
pub use self::engine::plan::EXPIRY;
pub use self::flow::{Change, Flow, Problems, Refusal, Saved, Saving};
pub use self::message::Id;

/// It comes from the node's configuration, and nothing can change it.
static ALLOWED: OnceLock<Allowed> = OnceLock::new();

/// Runs this node's share of the flows and shovels whenever it serves. To be called before any flow is looked at.
pub fn run(node: Node, allowed: Allowed) -> impl Future<Output = ()> {
    ALLOWED.get_or_init(|| allowed);
    async move {
        loop {
            let (broker, stop) = node.next_run().await;
            engine::supervisor::supervise(broker, stop).await;
        }
    }
}

fn allowed() -> &'static Allowed {
    ALLOWED.get_or_init(Allowed::default)
}

/// For property tests that try the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
