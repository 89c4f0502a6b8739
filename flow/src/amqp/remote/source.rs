//! Takes messages from a queue of another broker.

use std::collections::BTreeSet;
use std::future::pending;
use std::sync::Arc;

use anyhow::{Context, Error, Result};
use async_trait::async_trait;
use bytes::Bytes;
use futures_util::stream::{BoxStream, Fuse, Stream};
use futures_util::{FutureExt, StreamExt};
use lapin::Channel;
use lapin::message::Delivery;
use lapin::options::BasicAckOptions;

use super::head::Head;
use super::{Link, plain};
use crate::engine::pump::{MAX_BATCH, Source};
use crate::message::Message;

pub struct RemoteSource {
    link: Arc<Link>,
    channel: Channel,
    deliveries: Fuse<BoxStream<'static, Result<Delivery>>>,
    window: usize,
    unacknowledged: BTreeSet<u64>,
    /// It came behind messages that were handed out first.
    error: Option<Error>,
}

impl RemoteSource {
    /// `deliveries` are all those of the channel, in order.
    pub fn new(
        link: Arc<Link>,
        channel: Channel,
        deliveries: impl Stream<Item = Result<Delivery>> + Send + 'static,
        window: u16,
    ) -> Self {
        let (deliveries, window) = (deliveries.boxed().fuse(), window.into());
        Self { link, channel, deliveries, window, unacknowledged: BTreeSet::new(), error: None }
    }
}

#[async_trait]
impl Source for RemoteSource {
    async fn next(&mut self) -> Result<Vec<Message>> {
        self.error.take().map_or(Ok(()), Err)?;
        // A consumer is bound by its prefetch, but `basic.get` is not.
        if self.unacknowledged.len() > self.window {
            return pending().await;
        }
        let Some(first) = self.deliveries.next().await else { return Ok(Vec::new()) };
        let mut batch = vec![message(first?)?];
        while batch.len() < MAX_BATCH
            && let Some(Some(delivery)) = self.deliveries.next().now_or_never()
        {
            match delivery.and_then(message) {
                Ok(message) => batch.push(message),
                Err(error) => {
                    self.error = Some(error);
                    break;
                }
            }
        }
        self.unacknowledged.extend(batch.iter().map(|message| message.tag));
        Ok(batch)
    }

    async fn acknowledge(&mut self, messages: &[Message]) -> Result<()> {
        let tags = Vec::from_iter(messages.iter().map(|message| message.tag));
        for tag in &tags {
            self.unacknowledged.remove(tag);
        }
        let oldest = self.unacknowledged.first().copied().unwrap_or(u64::MAX);
        let together = tags.iter().filter(|&&tag| tag < oldest).max().map(|&tag| (tag, true));
        let singly = tags.iter().filter(|&&tag| tag > oldest).map(|&tag| (tag, false));
        for (tag, multiple) in Vec::from_iter(together.into_iter().chain(singly)) {
            self.channel.basic_ack(tag, BasicAckOptions { multiple }).await.map_err(plain)?;
        }
        Ok(())
    }

    async fn close(&mut self) {
        super::close(&self.channel).await;
        if let Some(link) = Arc::get_mut(&mut self.link) {
            link.close().await;
        }
    }
}

fn message(delivery: Delivery) -> Result<Message> {
    let data = Bytes::from(delivery.data);
    let (head, body) = Head::unpack(&data).context("a message came without its head")?;
    let [exchange, key, properties, body] =
        [head.exchange, head.key, head.properties, body].map(|it| data.slice_ref(it));
    Ok(Message { tag: delivery.delivery_tag, exchange, key, properties, body, ..Message::default() })
}
