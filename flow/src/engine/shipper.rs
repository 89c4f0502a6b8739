//! Stores what a component has made, and counts it once that is confirmed.

use std::sync::Arc;

use anyhow::Result;
use leveret_broker::ops::Consignment;

use super::dispatch::{Dispatcher, Shipment, Work};
use crate::amqp::conveyor::Conveyor;
use crate::amqp::local::until_unblocked;
use crate::component::{Context, Level, UnderWay};

#[derive(Clone)]
pub struct Shipper {
    context: Context,
    dispatcher: Arc<Dispatcher>,
    conveyor: Conveyor,
}

impl Shipper {
    pub fn new(context: Context, dispatcher: Dispatcher) -> Self {
        Self { conveyor: Conveyor::despite_alarms(&context.queues.session), dispatcher: dispatcher.into(), context }
    }

    /// Returns once the last shipment has been sent, with the wait for its confirm.
    pub async fn ship(&self, mut work: Work) -> Result<UnderWay> {
        loop {
            let (dispatcher, shipment);
            dispatcher = self.dispatcher.clone();
            (shipment, work) = tokio::task::spawn_blocking(move || (dispatcher.dispatch(&mut work), work)).await?;
            let confirm = self.send(shipment).await?;
            if work.is_done() {
                return Ok(confirm);
            }
            confirm.await?;
        }
    }

    async fn send(&self, Shipment { mut consignments, mut events, kept, tally }: Shipment) -> Result<UnderWay> {
        let Context { plan, queues, entry, .. } = &self.context;
        let keeper = plan.failures.clone().filter(|_| !kept.is_empty());
        if let Some(spec) = &keeper {
            let mut consignment = Consignment::new(&*queues.ensure(spec).await?, None);
            kept.iter().for_each(|message| consignment.push(message.publication()));
            consignments.push(consignment);
        }
        let is_blocked = queues.broker.conditions().borrow().blocks_publishers();
        if is_blocked && consignments.iter().any(|it| it.bytes() > 0) {
            let _pause = entry.pause();
            until_unblocked(&queues.broker).await?;
        } else if is_blocked && events.take().is_some() {
            // An alarm must not hold up a sink, which may be what can end it.
            self.context.bulletin(Level::Warning, "a memory or disk alarm keeps provenance from being recorded");
        }
        consignments.extend(events);

        let (confirm, context) = (queues.store(&self.conveyor, consignments), self.context.clone());
        Ok(Box::pin(async move {
            confirm.await?;
            if let Some(reason) = &tally.last_failure {
                context.bulletin_with_content(Level::Warning, &format!("a message failed: {reason}"));
            }
            if let Some(name) = keeper.map(|spec| spec.name) {
                let text =
                    format!("messages have failed, and are kept in the queue {name:?} until `failure` is connected");
                context.bulletin(Level::Error, &text);
            }
            tally.add_to(&mut context.entry.counts(), &context.plan.exits);
            Ok(())
        }))
    }
}
