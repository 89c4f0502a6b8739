//! Kafka: its endpoint, a source and a sink. The library has the protocol's messages, and the rest is here.

mod cluster;
mod connection;
mod consuming;
mod fetching;
mod producing;
mod records;

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use leveret_flow::allow::Allowed;
use leveret_flow::component::{Secret, Span};
use leveret_flow::endpoint::{Described, Purpose, Service};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::cluster::Cluster;
pub use self::consuming::KafkaIn;
pub use self::producing::KafkaOut;
use crate::server::{self, Trust};

const USUAL_PORT: u16 = 9092;
const TOPIC: &str = "kafka_topic";
const PARTITION: &str = "kafka_partition";
const OFFSET: &str = "kafka_offset";
const TIMESTAMP: &str = "kafka_timestamp";
const RECORDS: &str = "kafka_records";

/// A host and a port.
type Address = (String, u16);

/// A Kafka cluster, from version 1.0 on.
///
/// The brokers tell their own addresses, so `flow.allow.hosts` must list each of them.
#[derive(Deserialize, JsonSchema)]
pub struct Kafka {
    /// Some of the brokers, each as `host:port`.
    brokers: Vec<String>,
    /// Whether the connections have TLS.
    #[serde(default = "server::yes")]
    tls: bool,
    #[serde(flatten)]
    trust: Trust,
    /// How the user logs in.
    #[serde(default)]
    sasl: Sasl,
    /// For `sasl`.
    user: Option<String>,
    /// The user's password.
    password: Option<Secret>,
    /// How long an answer may take.
    #[serde(default = "server::timeout")]
    timeout: Span,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
enum Sasl {
    #[default]
    #[serde(rename = "none")]
    None,
    #[serde(rename = "plain", alias = "PLAIN")]
    Plain,
    #[serde(rename = "scram-sha-256", alias = "SCRAM-SHA-256")]
    Scram256,
    #[serde(rename = "scram-sha-512", alias = "SCRAM-SHA-512")]
    Scram512,
}

impl Described for Kafka {
    const TYPE: &str = "kafka";
    const PURPOSE: Purpose = Purpose::Kafka;
    const SECRETS_GO_TO: &[&str] = &["brokers", "tls", "ca_certificate", "sasl"];
}

#[async_trait]
impl Service for Kafka {
    fn check(&self) -> Result<()> {
        let logs_in = self.sasl != Sasl::None;
        ensure!(
            logs_in == self.user.is_some() && logs_in == self.password.is_some(),
            "sasl, user and password go together"
        );
        self.hosts().and(server::check_timeout(self.timeout)).and(self.trust.check(self.tls))
    }

    /// Kafka's own clients take them with commas between.
    fn hosts(&self) -> Result<Vec<Address>> {
        ensure!(!self.brokers.is_empty(), "brokers is empty");
        let parse = |text: &str| {
            let url = url::Url::parse(&format!("kafka://{}", text.trim())).ok();
            let url = url.filter(|url| url.path().is_empty() && !text.contains('@'));
            let address = url.and_then(|url| Some((url.host_str()?.trim_matches(['[', ']']).to_owned(), url.port())));
            address.map(|(host, port)| (host, port.unwrap_or(USUAL_PORT))).context("brokers: each must be host:port")
        };
        self.brokers.iter().flat_map(|text| text.split(',')).map(parse).collect()
    }

    async fn test(self: Arc<Self>, allowed: &'static Allowed) -> Result<String> {
        let cluster = Cluster::open(self, allowed).await?;
        let brokers = cluster.brokers().await?;
        for address in &brokers {
            cluster.connect(address).await?;
        }
        Ok(format!("each broker answers, of {} in all", brokers.len()))
    }
}

fn check_topic(name: &str) -> Result<()> {
    let is_plain = name.chars().all(|it| it.is_ascii_alphanumeric() || "._-".contains(it));
    let is_fit = is_plain && (1..=249).contains(&name.len()) && !matches!(name, "." | "..");
    ensure!(is_fit, "{name:.60?} is not a topic's name: up to 249 ASCII letters, digits, '.', '_' and '-'");
    Ok(())
}
