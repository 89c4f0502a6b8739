//! What a connection does while the cluster cannot answer, and when its node stops.

use leveret_protocol::{FieldTable, Method};

use crate::support::{Node, cluster, wait_until};
use crate::wire::{Wire, declare, expect_method, message};

#[test]
fn a_waiting_channel_holds_up_no_other() {
    let [node, peer] = cluster();
    let mut wire = Wire::open(&node);
    wire.ready("local");
    wire.open_channel(2);
    peer.freeze();

    wire.send_on(2, declare("needs a majority", false, false));
    wire.send_on(2, Method::BasicGet { queue: "needs a majority", no_ack: true });
    wire.consume("local", true);
    wire.write(&message("", "local", b"meanwhile"));
    assert_eq!(wire.delivery().body, b"meanwhile");

    peer.thaw();
    expect_method!(wire, Method::QueueDeclareOk { queue: "needs a majority", .. });
    expect_method!(wire, Method::BasicGetEmpty);
}

#[test]
fn an_unroutable_publish_is_nacked_without_a_majority() {
    let [node, mut peer] = cluster();
    let mut wire = Wire::open(&node);
    wire.ready("local");
    wire.send(Method::ConfirmSelect { no_wait: true });
    let mut is_acked = |key| {
        wire.write(&message("", key, b""));
        matches!(wire.method(), Method::BasicAck { .. })
    };
    assert!(is_acked("nowhere"));
    peer.kill();
    wait_until("a nack", || !is_acked("nowhere"));
    assert!(is_acked("local"));
    peer.up();
    wait_until("an ack", || is_acked("nowhere"));
}

#[test]
fn stopping_the_node_closes_its_connections_with_320() {
    let mut node = Node::start();
    let mut wire = Wire::open(&node);
    node.terminate();
    assert_eq!(wire.refusal(), 320);
    wire.wait_for_end();
}

#[test]
fn a_stale_node_does_not_vouch_for_a_binding() {
    let [node, mut peer] = cluster();
    let mut wire = Wire::open(&node);
    wire.ready("q");
    wire.bind("q", "amq.direct", "key");
    wire.open_channel(2);
    wire.send(Method::ConfirmSelect { no_wait: true });
    peer.kill();
    wait_until("a nack", || {
        wire.write(&message("", "nowhere", b""));
        matches!(wire.method(), Method::BasicNack { .. })
    });
    wire.send_bind("q", "amq.direct", "key");
    wire.send_on(2, declare("q", false, false));
    expect_method!(wire, Method::QueueDeclareOk { .. });
    assert_eq!(wire.refusal(), 541);
}

#[test]
fn a_node_that_was_taken_for_dead_closes_the_owners_of_its_exclusive_queues() {
    let [node, other, _third] = cluster();
    let (mut owner, mut bystander, mut publisher) = (Wire::open(&node), Wire::open(&node), Wire::open(&other));
    let (passive, durable, auto_delete, no_wait, arguments) = (false, false, false, false, FieldTable::new());
    owner.send(Method::QueueDeclare {
        queue: "mine",
        passive,
        durable,
        exclusive: true,
        auto_delete,
        no_wait,
        arguments,
    });
    expect_method!(owner, Method::QueueDeclareOk { .. });
    owner.bind("mine", "amq.fanout", "");
    publisher.ready("shared");
    publisher.bind("shared", "amq.fanout", "");
    publisher.send(Method::ConfirmSelect { no_wait: true });

    node.freeze();
    wait_until("an ack", || {
        publisher.write(&message("amq.fanout", "", b""));
        matches!(publisher.method(), Method::BasicAck { .. })
    });
    node.thaw();
    assert_eq!(owner.refusal(), 320);
    assert_eq!(bystander.ready("mine"), 0);
}
