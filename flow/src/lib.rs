//! Data flows, and the shovels and migrations that are built from their parts. All move messages at least once.
//!
//! A `document` names `components` and connects them, and a [`Flow`] is one in the cluster's metadata. The `engine`
//! runs each component as a pump, which acknowledges to its source only what its sink has confirmed.

pub mod allow;
mod amqp;
mod charset;
mod cipher;
pub mod component;
mod components;
pub mod compression;
pub mod document;
pub mod endpoint;
mod engine;
pub mod expression;
mod flow;
mod form;
mod jolt;
pub mod json;
mod message;
pub mod migration;
mod named;
pub mod net;
mod output;
pub mod provenance;
pub mod shovel;
pub mod store;
mod tail;
pub mod text;
mod values;
mod xml;

use std::sync::{LazyLock, OnceLock};

use anyhow::{Context, Result};
pub use leveret_broker::meta::FLOW_COMPONENT as COMPONENT;
use leveret_broker::node::Node;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;

use self::allow::Allowed;
pub use self::component::catalog::Kind;
pub use self::component::{Category, FAILURE};
pub use self::document::Document;
use self::endpoint::ServiceKind;
pub use self::engine::board::{Bulletin, Counts, Level, Phase, Report, reports};
pub use self::engine::plan::EXPIRY;
pub use self::engine::worker::STOP_TIME;
pub use self::flow::{Change, Flow, Problems, Refusal, Saved, Saving};
pub use self::form::Form;
pub use self::message::Id;

/// It comes from the node's configuration, and nothing can change it.
static ALLOWED: OnceLock<Allowed> = OnceLock::new();
static EXTENSION: OnceLock<Extension> = OnceLock::new();
/// Apart from the broker's, so that what flows compute and encrypt keeps no client waiting.
static RUNTIME: OnceLock<Runtime> = OnceLock::new();

/// The types that another crate adds. Their schemas are made when they are first asked for.
pub struct Extension {
    pub components: fn() -> Vec<Kind>,
    pub services: fn() -> Vec<ServiceKind>,
}

/// Runs this node's share of the flows and shovels whenever it serves. To be called before any flow is looked at.
/// Its answer tells whether any component runs here.
pub fn start(node: Node, allowed: Allowed, extension: Option<Extension>) -> Result<watch::Receiver<bool>> {
    ALLOWED.get_or_init(|| allowed);
    extension.map(|extension| EXTENSION.set(extension));
    let workers = std::thread::available_parallelism()?.get().div_ceil(2);
    let runtime = Builder::new_multi_thread().worker_threads(workers).thread_name("flows").enable_all().build()?;
    let (runs_flows, answer) = watch::channel(false);
    RUNTIME.get_or_init(|| runtime).spawn(async move {
        loop {
            let (broker, stop) = node.next_run().await;
            engine::supervisor::supervise(broker, stop, &runs_flows).await;
        }
    });
    Ok(answer)
}

/// The types of components, in the order in which they are listed.
pub fn catalog() -> &'static [Kind] {
    static ALL: LazyLock<Vec<Kind>> = LazyLock::new(|| {
        components::all().into_iter().chain(EXTENSION.get().into_iter().flat_map(|it| (it.components)())).collect()
    });
    &ALL
}

/// The types of endpoints.
pub fn services() -> &'static [ServiceKind] {
    static ALL: LazyLock<Vec<ServiceKind>> =
        LazyLock::new(|| EXTENSION.get().map_or_else(Vec::new, |it| (it.services)()));
    &ALL
}

fn allowed() -> &'static Allowed {
    ALLOWED.get_or_init(Allowed::default)
}

fn runtime() -> Result<&'static Runtime> {
    RUNTIME.get().context("this node runs no flows")
}

/// For property tests that try the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
