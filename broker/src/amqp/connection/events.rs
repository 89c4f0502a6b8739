//! What a connection does with news from the engine and from its operations.

use super::shared::Unsent;
use super::{Connection, Shared};
use crate::Error;
use crate::amqp::channel::Channel;
use crate::amqp::consume::channel_of;
use crate::amqp::fault::Fault;
use crate::amqp::operation::Answer;
use crate::engine::api::Event;

impl Connection {
    pub fn event(&mut self, event: Event) {
        match event {
            Event::Published { ticket, stored } => {
                if let Some(receipt) = self.unanswered.answer(ticket, stored).filter(|receipt| !receipt.tags.is_empty())
                    && let Some(channel) = self.channels.touch(receipt.sender.channel)
                    && channel.id == receipt.sender
                {
                    let (stored, refused) = receipt.into_verdicts();
                    channel.batch_answered(&stored, &refused);
                }
            }
            Event::Deliver { queue, consumer, delivery } => {
                let channel = self.channels.touch(channel_of(consumer));
                if channel.is_some_and(|channel| channel.admit(&mut self.shared, consumer, &delivery)) {
                    self.shared.throttle.unsent += delivery.run.bytes.len();
                    self.shared.unsent.push_back(Unsent::Delivery { queue, consumer, delivery });
                } else {
                    self.shared.give_back(queue, Some(consumer), &delivery);
                }
            }
            Event::Consuming { consumer } => {
                if let Some(channel) = self.channels.touch(channel_of(consumer)) {
                    channel.consumer_started(&mut self.shared, consumer);
                }
            }
            Event::ConsumerEnded { cause: None, .. } => {}
            Event::ConsumerEnded { consumer, cause: Some(cause) } => {
                self.on_channel(channel_of(consumer), |channel, shared| {
                    channel.check_refusal(shared, consumer, cause)?;
                    shared.unsent.push_back(Unsent::End { consumer });
                    Ok(())
                });
            }
            Event::Browsed { .. } => unreachable!("AMQP has no way to ask for it"),
            // A waiting channel closes only with its connection, so its number is ticket enough.
            Event::Got { queue, ticket, result } => match (self.channels.is_waiting(ticket as u16), result) {
                (true, result) => self.on_channel(ticket as u16, |channel, shared| channel.got(shared, queue, result)),
                (false, Ok(Some((delivery, _)))) => self.shared.give_back(queue, None, &delivery),
                (false, _) => {}
            },
        }
    }

    pub fn operation_ended(&mut self, channel: u16, result: Result<Answer, Error>) {
        self.on_channel(channel, |channel, shared| channel.operation_ended(shared, result));
    }

    pub(super) fn on_channel(&mut self, number: u16, act: impl FnOnce(&mut Channel, &mut Shared) -> Result<(), Fault>) {
        if let Some(channel) = self.channels.touch(number)
            && let Err(fault) = act(channel, &mut self.shared)
        {
            self.fail(number, &fault);
        }
    }

    /// Turns waiting deliveries into frames, for as long as the client keeps up.
    pub fn deliver(&mut self) {
        let shared = &mut self.shared;
        while shared.output.has_room_for_deliveries()
            && let Some(mut unsent) = shared.unsent.pop_front()
        {
            let (Unsent::Delivery { consumer: number, .. } | Unsent::End { consumer: number }) = unsent;
            shared.throttle.unsent -= unsent.bytes();
            match (&mut unsent, self.channels.touch(channel_of(number))) {
                (Unsent::End { .. }, Some(channel)) => channel.consumer_ended(shared, number),
                (Unsent::End { .. }, None) => {}
                (Unsent::Delivery { queue, delivery, .. }, None) => shared.give_back(*queue, Some(number), delivery),
                (Unsent::Delivery { delivery, .. }, Some(channel)) => {
                    let welcome = channel.deliver(shared, number, delivery);
                    if delivery.run.count > 0 {
                        shared.throttle.unsent += delivery.run.bytes.len();
                        shared.unsent.push_front(unsent);
                    }
                    if !welcome {
                        // All of them, or later messages would overtake those that go back.
                        let given_back = shared.give_back_unsent(|consumer| consumer == number);
                        given_back.iter().for_each(|delivery| channel.gave_back(number, delivery));
                    }
                }
            }
        }
        if shared.unsent.is_empty() {
            shared.unsent.shrink_to(4);
        }
    }
}
