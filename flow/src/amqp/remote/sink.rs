//! Publishes to another broker, as mandatory and with confirms.

use std::future::ready;

use anyhow::{Error, Result};
use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::{BoxFuture, maybe_done};
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, StreamExt};
use lapin::{Channel, Confirmation, Event};
use leveret_broker::ops::{Publication, Published};

use super::head::Head;
use super::{Link, plain, relay};
use crate::amqp::config::Readdressing;
use crate::engine::pump::{Outcomes, Sink};
use crate::message::Batch;

pub struct RemoteSink {
    link: Link,
    channel: Channel,
    readdressing: Readdressing,
    errors: BoxStream<'static, lapin::Error>,
}

impl RemoteSink {
    pub async fn open(link: Link, readdressing: Readdressing) -> Result<Self> {
        let as_error = |event| ready(if let Event::Error(error) = event { Some(error) } else { None });
        let channel = link.channel().await?;
        let errors = link.connection.events_listener().filter_map(as_error).boxed();
        channel.confirm_select(Default::default()).await.map_err(plain)?;
        Ok(Self { link, channel, readdressing, errors })
    }

    fn publish(&self, packed_head: &[u8], body: Bytes) -> BoxFuture<'static, lapin::Result<Confirmation>> {
        let (channel, head) = (self.channel.clone(), relay::wrap(packed_head));
        Box::pin(
            async move { channel.basic_publish("".into(), "".into(), Default::default(), &body, head).await?.await },
        )
    }
}

#[async_trait]
impl Sink for RemoteSink {
    fn send(&mut self, batch: &Batch) -> Outcomes {
        let (returns, mut confirms) = (self.link.returns.clone(), Vec::with_capacity(batch.len()));
        for message in batch.iter() {
            let Publication { exchange, key, properties, .. } = self.readdressing.apply(message);
            let ticket = returns.watch(Head { exchange, key, properties });
            // The first poll puts its frames in line, so messages keep their order without waiting for each other.
            let mut confirm = maybe_done(self.publish(&ticket.head, message.body.clone()));
            (&mut confirm).now_or_never();
            confirms.push((confirm, ticket));
        }
        Box::pin(async move {
            let mut outcomes = Vec::with_capacity(confirms.len());
            for (mut confirm, ticket) in confirms {
                (&mut confirm).await;
                let has_returned = returns.settle(ticket);
                outcomes.push(match std::pin::Pin::new(&mut confirm).take_output().transpose().map_err(plain)? {
                    Some(Confirmation::Ack(_)) if has_returned => Published::Unroutable,
                    Some(Confirmation::Ack(_)) => Published::Stored,
                    _ => Published::Refused,
                });
            }
            Ok(outcomes)
        })
    }

    fn most_flights(&self) -> usize {
        usize::MAX
    }

    async fn failure(&mut self) -> Error {
        self.errors.next().await.map_or_else(|| Error::msg("the connection was closed"), plain)
    }

    async fn close(&mut self) {
        self.link.close().await;
    }
}
