//! The components and endpoints that need a client library. The engine of flows does their retries and back pressure.

mod idle;
mod kafka;
mod mail;
mod server;
mod sql;
mod stores;

use leveret_flow::endpoint::ServiceKind;
use leveret_flow::{Extension, Kind};

pub const EXTENSION: Extension = Extension { components, services };

fn components() -> Vec<Kind> {
    vec![Kind::of::<sql::Sql>(), Kind::of::<kafka::KafkaIn>(), Kind::of::<kafka::KafkaOut>(), Kind::of::<mail::Email>()]
}

fn services() -> Vec<ServiceKind> {
    vec![
        ServiceKind::of::<sql::Postgres>(),
        ServiceKind::of::<sql::Mysql>(),
        ServiceKind::of::<stores::S3>(),
        ServiceKind::of::<stores::Sftp>(),
        ServiceKind::of::<stores::Ftp>(),
        ServiceKind::of::<stores::WebHdfs>(),
        ServiceKind::of::<kafka::Kafka>(),
        ServiceKind::of::<mail::Smtp>(),
    ]
}

/// For property tests that try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
