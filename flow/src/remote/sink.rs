//! Publishes to another broker, as mandatory and with confirms.

use std::future::ready;

use anyhow::{Error, Result};
use async_trait::async_trait;
use futures_util::future::{BoxFuture, maybe_done};
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, StreamExt};
use lapin::options::BasicPublishOptions;
use lapin::{Channel, Confirmation, Event};
use leveret_broker::ops::Published;

use super::{Link, plain, relay, short};
use crate::pump::{Message, Outcomes, Sink};

pub struct RemoteSink {
    link: Link,
    channel: Channel,
    errors: BoxStream<'static, lapin::Error>,
}

impl RemoteSink {
    pub async fn open(link: Link) -> Result<Self> {
        let as_error = |event| ready(if let Event::Error(error) = event { Some(error) } else { None });
        let channel = link.channel().await?;
        let errors = link.connection.events_listener().filter_map(as_error).boxed();
        channel.confirm_select(Default::default()).await.map_err(plain)?;
        Ok(Self { link, channel, errors })
    }

    fn publish(&self, message: &Message) -> Result<BoxFuture<'static, lapin::Result<Confirmation>>> {
        let (exchange, key) = message.route()?;
        let (exchange, key, properties) = (short(exchange)?, short(key)?, relay::wrap(&message.properties));
        let (channel, body) = (self.channel.clone(), message.body.clone());
        let options = BasicPublishOptions { mandatory: true, immediate: false };
        Ok(Box::pin(async move { channel.basic_publish(exchange, key, options, &body, properties).await?.await }))
    }

    fn publish_all(&self, batch: &[Message]) -> Result<Outcomes> {
        let (returns, returns_before) = (self.link.returns.clone(), self.link.returns.count());
        let mut confirms = Vec::with_capacity(batch.len());
        for message in batch {
            // The first poll puts its frames in line, so messages keep their order without waiting for each other.
            let mut confirm = maybe_done(self.publish(message)?);
            (&mut confirm).now_or_never();
            confirms.push((confirm, message.clone()));
        }
        Ok(Box::pin(async move {
            let mut outcomes = Vec::with_capacity(confirms.len());
            for (mut confirm, message) in confirms {
                (&mut confirm).await;
                outcomes.push(match std::pin::Pin::new(&mut confirm).take_output().transpose().map_err(plain)? {
                    Some(Confirmation::Ack(_)) if returns.include(&message, returns_before) => Published::Unroutable,
                    Some(Confirmation::Ack(_)) => Published::Stored,
                    _ => Published::Refused,
                });
            }
            Ok(outcomes)
        }))
    }
}

#[async_trait]
impl Sink for RemoteSink {
    fn send(&mut self, batch: &[Message]) -> Outcomes {
        self.publish_all(batch).unwrap_or_else(|error| Box::pin(ready(Err(error))))
    }

    fn overlaps_batches(&self) -> bool {
        true
    }

    async fn failure(&mut self) -> Error {
        self.errors.next().await.map_or_else(|| Error::msg("the connection was closed"), plain)
    }

    async fn close(&mut self) {
        self.link.close().await;
    }
}
