//! Which broker leads each partition, and connections to them.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, anyhow, bail, ensure};
use kafka_protocol::ResponseError;
use kafka_protocol::error::ParseResponseErrorCode;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{MetadataRequest, MetadataResponse, TopicName};
use kafka_protocol::protocol::StrBytes;
use leveret_flow::allow::Allowed;
use leveret_flow::component::Context as FlowContext;
use leveret_flow::endpoint::Service;
use rustls::ClientConfig;

use super::connection::{Connection, Request};
use super::{Address, Kafka};
use crate::idle::Idle;

pub struct Cluster {
    pub settings: Arc<Kafka>,
    allowed: &'static Allowed,
    tls: Option<Arc<ClientConfig>>,
    idle: Mutex<HashMap<Address, Arc<Idle<Connection>>>>,
    /// Who may be asked about the cluster, with the last that answered first.
    informants: Mutex<Vec<Address>>,
}

pub struct Layout {
    /// Tells the topic from those of other clusters, and where brokers have ids for topics, from an earlier one.
    pub identity: String,
    /// By partition.
    pub leaders: Vec<Option<Address>>,
}

impl Layout {
    /// Its identity, but for the id.
    pub fn topic(&self) -> &str {
        self.identity.rsplit_once('/').map_or("", |(topic, _id)| topic)
    }

    pub fn by_leader(&self) -> BTreeMap<&Address, Vec<i32>> {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for (leader, partition) in self.leaders.iter().zip(0..) {
            leader.iter().for_each(|leader| all.entry(leader).or_default().push(partition));
        }
        all
    }
}

pub fn topic_name(topic: &str) -> TopicName {
    StrBytes::from_string(topic.to_owned()).into()
}

/// Another look at the cluster will most likely mend it.
pub fn has_moved(error: ResponseError) -> bool {
    use ResponseError::*;
    matches!(
        error,
        NotLeaderOrFollower | LeaderNotAvailable | FencedLeaderEpoch | UnknownLeaderEpoch | OffsetNotAvailable
    )
}

fn addresses(answer: &MetadataResponse) -> BTreeMap<i32, Address> {
    let with_port = answer.brokers.iter().filter_map(|broker| Some((broker, broker.port.try_into().ok()?)));
    with_port.map(|(broker, port)| (broker.node_id.0, (broker.host.to_string(), port))).collect()
}

impl Cluster {
    pub async fn open(settings: Arc<Kafka>, allowed: &'static Allowed) -> Result<Self> {
        let tls = if settings.tls { Some(settings.trust.configure().await?) } else { None };
        Ok(Self { informants: settings.hosts()?.into(), settings, allowed, tls, idle: Mutex::default() })
    }

    pub async fn of(context: &FlowContext) -> Result<Self> {
        Self::open(context.service().context("the endpoint is no Kafka")?, context.allowed()).await
    }

    /// Of a topic, for provenance.
    pub fn address(&self, topic: &str) -> Arc<str> {
        format!("kafka://{}/{topic}", self.settings.brokers.first().map_or("", String::as_str)).into()
    }

    pub async fn connect(&self, address: &Address) -> Result<Connection> {
        let opened = Connection::open(&self.settings, address, self.tls.clone(), self.allowed).await;
        opened.with_context(|| format!("broker {}:{}", address.0, address.1))
    }

    pub async fn ask<R: Request>(&self, address: &Address, request: &R) -> Result<R::Response> {
        let idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner).entry(address.clone()).or_default().clone();
        let mut connection = idle.take_or(self.connect(address)).await?;
        if connection.is_stale() {
            connection = self.connect(address).await?;
        }
        let answer = connection.ask(request).await.with_context(|| format!("broker {}:{}", address.0, address.1))?;
        idle.put(connection);
        Ok(answer)
    }

    async fn metadata(&self, topic: Option<&str>, may_create: bool) -> Result<MetadataResponse> {
        let topics = topic.map(|topic| MetadataRequestTopic::default().with_name(Some(topic_name(topic))));
        let request = MetadataRequest::default()
            .with_topics(Some(Vec::from_iter(topics)))
            .with_allow_auto_topic_creation(may_create);
        let (informants, mut trouble) = (self.informants.lock().unwrap_or_else(PoisonError::into_inner).clone(), None);
        for informant in informants {
            match self.ask(&informant, &request).await {
                Ok(answer) => {
                    let known =
                        [informant].into_iter().chain(addresses(&answer).into_values()).chain(self.settings.hosts()?);
                    let known = indexmap::IndexSet::<_>::from_iter(known).into_iter().collect();
                    *self.informants.lock().unwrap_or_else(PoisonError::into_inner) = known;
                    return Ok(answer);
                }
                Err(error) => trouble = trouble.or(Some(error)),
            }
        }
        Err(trouble.unwrap_or_else(|| anyhow!("there is no broker")))
    }

    pub async fn brokers(&self) -> Result<Vec<Address>> {
        Ok(addresses(&self.metadata(None, false).await?).into_values().collect())
    }

    /// A broker may be set to create a topic that a producer asks for.
    pub async fn layout(&self, topic: &str, may_create: bool) -> Result<Layout> {
        let answer = self.metadata(Some(topic), may_create).await?;
        let (brokers, found) = (addresses(&answer), answer.topics.first().context("the broker tells of no topic")?);
        match found.error_code.err() {
            Some(ResponseError::UnknownTopicOrPartition) => bail!("there is no topic {topic:?}"),
            Some(error) => bail!("topic {topic:?}: {error}"),
            None => ensure!(!found.partitions.is_empty(), "the topic {topic:?} has no partitions"),
        }
        let mut leaders = vec![None; found.partitions.len()];
        for partition in &found.partitions {
            let place = usize::try_from(partition.partition_index).ok().and_then(|place| leaders.get_mut(place));
            *place.context("the partitions are not numbered in order")? = brokers.get(&partition.leader_id.0).cloned();
        }
        let cluster = answer.cluster_id.as_ref().map_or("", StrBytes::as_str);
        Ok(Layout { identity: format!("{cluster}/{topic}/{}", found.topic_id), leaders })
    }
}
