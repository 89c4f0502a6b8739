//! A client that sits on one unacknowledged message of the first queue, while the run's traffic passes it.

use anyhow::{Context, Result, ensure};
use leveret_protocol::Method;

use super::batch::properties;
use super::connection::{CHANNEL, Connection};
use super::plan::Plan;

const BODY: &[u8] = b"left unacknowledged";

pub struct Straggler<'a> {
    connection: Connection,
    queue: &'a str,
    delivery_tag: u64,
}

impl<'a> Straggler<'a> {
    /// The queue must be empty, and have no consumer yet.
    pub fn take_message(plan: &Plan, queue: &'a str) -> Result<Self> {
        let mut connection = Connection::open(&plan.consume_on, plan.timeout)?;
        connection.call(&Method::ConfirmSelect { no_wait: false })?;
        connection.publish_confirmed(queue, &properties(plan, None), BODY)?;
        let delivery_tag = get_intact(&mut connection, queue, false)?;
        Ok(Self { connection, queue, delivery_tag })
    }

    /// Once the consumers have left, shows that the broker still has the message, and removes it.
    pub fn finish(self) -> Result<()> {
        let Self { mut connection, queue, delivery_tag } = self;
        connection.send(CHANNEL, &Method::BasicReject { delivery_tag, requeue: true })?;
        get_intact(&mut connection, queue, true)?;
        connection.close()
    }
}

fn get_intact(connection: &mut Connection, queue: &str, no_ack: bool) -> Result<u64> {
    let (delivery_tag, body) = connection.get(queue, no_ack)?.context("the unacknowledged message is missing")?;
    ensure!(body == BODY, "the unacknowledged message is damaged");
    Ok(delivery_tag)
}
