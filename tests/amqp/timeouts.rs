//! Consumer timeouts.

use std::time::{Duration, Instant};

use leveret_protocol::{FieldTable, Method};

use crate::support::Node;
use crate::wire::{Wire, expect_method, message};

fn timeout(millis: i32) -> FieldTable {
    FieldTable::new().with("x-consumer-timeout", millis)
}

/// Takes a new message from `q` as its only consumer.
fn hold(wire: &mut Wire, arguments: FieldTable) -> u64 {
    wire.send_consume("q", "", false, arguments);
    expect_method!(wire, Method::BasicConsumeOk { .. });
    wire.write(&message("", "q", b"m"));
    wire.delivery().tag
}

fn expect_timeout(wire: &mut Wire, millis: u64, since: Instant) {
    let expected = format!(
        "PRECONDITION_FAILED - delivery acknowledgement on channel 1 timed out. Timeout value used: {millis} ms. \
         This timeout value can be configured, see consumers doc guide to learn more"
    );
    assert_eq!(wire.channel_refusal(), expected);
    assert!(since.elapsed() >= Duration::from_millis(millis));
    wire.send(Method::BasicGet { queue: "q", no_ack: true });
    expect_method!(wire, Method::BasicGetOk { redelivered: true, .. });
    wire.body();
}

#[test]
fn a_consumers_own_timeout_wins_over_its_queues() {
    let node = Node::start();
    let mut wire = Wire::open(&node);
    wire.declare_durable("q", timeout(200));
    for (arguments, millis) in [(FieldTable::new(), 200), (timeout(500), 500)] {
        let since = Instant::now();
        hold(&mut wire, arguments);
        expect_timeout(&mut wire, millis, since);
    }
    wire.send_consume("q", "", false, timeout(-1));
    assert!(wire.channel_refusal().starts_with("PRECONDITION_FAILED - invalid arg 'x-consumer-timeout'"));
}

#[test]
fn the_time_is_counted_for_each_delivery() {
    let node = Node::start();
    let mut wire = Wire::open(&node);
    wire.ready("q");
    let (mut held, start) = (hold(&mut wire, timeout(1500)), Instant::now());
    let mut since = start;
    // There is always a message to acknowledge, but never an old one.
    while start.elapsed() < Duration::from_millis(2000) {
        since = Instant::now();
        wire.write(&message("", "q", b"m"));
        let next = wire.delivery().tag;
        wire.ack(std::mem::replace(&mut held, next));
    }
    expect_timeout(&mut wire, 1500, since);
}

#[test]
fn a_policy_reaches_a_consumer_that_is_already_there() {
    let node = Node::start();
    let (mut wire, since) = (Wire::open(&node), Instant::now());
    wire.ready("q");
    hold(&mut wire, FieldTable::new());
    node.ctl(&["set_policy", "impatient", "^q$", r#"{"consumer-timeout": 100}"#]).success();
    expect_timeout(&mut wire, 100, since);
}
