//! No client can make the broker's memory grow with what it sends or fails to read.

use std::collections::BTreeSet;
use std::io::{ErrorKind, Write};
use std::time::Duration;

use leveret_protocol::{FieldTable, Method, frame};

use crate::support::{Node, wait_until};
use crate::wire::{FRAME_MAX, NO_PROPERTIES, Wire, declare, expect_method, message, method, publish_method};

const MIB: usize = 1 << 20;

fn anonymous_memory(pid: u32) -> usize {
    memory(pid, "RssAnon:")
}

fn peak_memory(pid: u32) -> usize {
    memory(pid, "VmHWM:")
}

fn memory(pid: u32, kind: &str) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(kind)).unwrap();
    line.trim_end_matches("kB").trim().parse::<usize>().unwrap() * 1024
}

/// Writes `bytes` over and over, and fails unless the broker stops reading before it has taken 200 MiB.
fn write_until_blocked(wire: &mut Wire, bytes: &[u8]) {
    wire.socket.set_write_timeout(Some(Duration::from_secs(1))).unwrap();
    let error = (0..200 * MIB / bytes.len()).find_map(|_| wire.socket.write_all(bytes).err());
    assert_eq!(error.map(|error| error.kind()), Some(ErrorKind::WouldBlock));
}

#[test]
fn a_fast_publisher_and_a_consumer_that_never_reads() {
    const COUNT: usize = 100_000;
    let node = Node::start();
    let (mut publisher, mut consumer) = (Wire::open(&node), Wire::open(&node));
    publisher.ready("q");
    consumer.consume("q", true);
    let before = anonymous_memory(node.pid());
    let hundred = message("", "q", &[7; 5000]).repeat(100);
    let mut peak = 0;
    for _ in 0..COUNT / 100 {
        publisher.write(&hundred);
        peak = peak.max(anonymous_memory(node.pid()));
    }
    let ready = publisher.ready("q") as usize;
    assert!(ready > COUNT * 9 / 10, "only {ready} messages are left for other consumers");
    assert!(peak < before + 150 * MIB, "500 MB of messages grew it from {before} to {peak}");
    for tag in 1..=COUNT as u64 {
        assert_eq!(consumer.delivery().tag, tag);
    }
}

#[test]
fn a_client_that_never_reads_its_replies() {
    let node = Node::start();
    let mut bystander = Wire::open(&node);
    bystander.ready("large");
    bystander.write(&message("", "large", &vec![0; MIB]));
    assert_eq!(bystander.ready("large"), 1);

    let long_name = "n".repeat(255);
    let mut returned =
        method(1, Method::BasicPublish { exchange: b"", routing_key: b"nowhere", mandatory: true, immediate: false });
    frame::encode_content(1, NO_PROPERTIES, &[0; 1000], FRAME_MAX, &mut returned);
    let get_and_requeue = [
        method(1, Method::BasicGet { queue: "large", no_ack: false }),
        method(1, Method::BasicNack { delivery_tag: 0, multiple: true, requeue: true }),
    ];
    let before = anonymous_memory(node.pid());
    for requests in [
        method(1, Method::BasicCancel { consumer_tag: &long_name, no_wait: false }),
        method(1, declare(&long_name, false, false)),
        returned,
        get_and_requeue.concat(),
    ] {
        let mut wire = Wire::open(&node);
        write_until_blocked(&mut wire, &requests.repeat(1000));
        let after = anonymous_memory(node.pid());
        assert!(after < before + 40 * MIB, "it grew from {before} to {after}");
        assert_eq!(bystander.ready("other"), 0);
    }
}

#[test]
fn a_blocked_client_that_leaves_is_noticed() {
    let node = Node::start();
    let (mut wire, mut other) = (Wire::open(&node), Wire::open(&node));
    wire.fill("q", b"a");
    wire.consume("q", false);
    wire.delivery();
    write_until_blocked(
        &mut wire,
        &method(1, Method::BasicCancel { consumer_tag: &"t".repeat(255), no_wait: false }).repeat(1000),
    );
    drop(wire);
    other.wait_until_ready("q", 1);
}

#[test]
fn idle_connections_hold_no_buffers() {
    const COUNT: usize = 400;
    let node = Node::start();
    let connect = || {
        let mut wire = Wire::open(&node);
        wire.write(&message("", "q", &[0; 100_000]));
        wire.consume("q", true);
        wire.delivery();
        wire.send(Method::BasicCancel { consumer_tag: "q", no_wait: true });
        wire.consume("idle", false);
        wire
    };
    let mut first = Wire::open(&node);
    assert_eq!((first.ready("q"), first.ready("idle")), (0, 0));
    let before = anonymous_memory(node.pid());
    let _idle: Vec<_> = std::iter::repeat_with(connect).take(COUNT).collect();
    let each = anonymous_memory(node.pid()).saturating_sub(before) / COUNT;
    assert!(each < 50_000, "{each} bytes for each connection");
}

#[test]
fn a_client_that_is_frozen_with_unread_replies_loses_its_messages() {
    let node = Node::start();
    let (mut other, mut frozen) = (Wire::open(&node), Wire::authenticated(&node, FieldTable::new()).tuned(1));
    frozen.ready("q");
    frozen.write(&message("", "q", &vec![0; 20 * MIB]));
    frozen.send(Method::BasicGet { queue: "q", no_ack: false });
    expect_method!(frozen, Method::BasicGetOk { .. });
    other.wait_until_ready("q", 1);
    node.wait_for_log("it does not read its replies");
}

#[test]
fn small_publishes_that_each_make_a_request_to_many_queues() {
    const COUNT: u32 = 2000;
    let node = Node::start();
    let mut wire = Wire::open(&node);
    for queue in (0..300).map(|number| number.to_string()) {
        wire.ready(&queue);
        wire.bind(&queue, "amq.fanout", "");
    }
    // A change of delivery mode ends a batch.
    let mut pair = message("amq.fanout", "", b"");
    pair.extend(publish_method(1, "amq.fanout", ""));
    frame::encode_content(1, &[0x10, 0, 2], b"", FRAME_MAX, &mut pair);
    let (publishes, before) = (pair.repeat(COUNT as usize / 2), peak_memory(node.pid()));
    wire.write(&publishes);
    assert_eq!(wire.ready("0"), COUNT);

    wire.send(Method::TxSelect);
    expect_method!(wire, Method::TxSelectOk);
    wire.write(&[publishes, method(1, Method::TxCommit)].concat());
    expect_method!(wire, Method::TxCommitOk);
    assert_eq!(wire.ready("299"), 2 * COUNT);
    let growth = peak_memory(node.pid()) - before;
    assert!(growth < 80 * MIB, "it grew by {growth}");
}

#[test]
fn many_consumers_of_large_messages_share_a_bound_and_none_starves() {
    const BUSY: usize = 100;
    const EACH: u8 = 3;
    let node = Node::start();
    let (mut publisher, mut consumer) = (Wire::open(&node), Wire::open(&node));
    let queues: Vec<_> = (0..5 * BUSY).map(|number| number.to_string()).collect();
    for queue in &queues {
        consumer.ready(queue);
        consumer.consume(queue, true);
    }
    let busy = &queues[queues.len() - BUSY..];
    for position in 0..EACH {
        busy.iter().for_each(|queue| publisher.write(&message("", queue, &vec![position; MIB])));
    }
    wait_until("all beyond the bound to be back in their queues", || {
        let ready: u32 = busy.iter().map(|queue| publisher.ready(queue)).sum();
        BUSY * usize::from(EACH) - (ready as usize) < 80
    });

    let mut seen = BTreeSet::new();
    for _ in 0..BUSY * usize::from(EACH) {
        let delivery = consumer.delivery();
        let is_next = delivery.body[0] == 0 || seen.contains(&(delivery.consumer.clone(), delivery.body[0] - 1));
        assert!(is_next && !delivery.redelivered && seen.insert((delivery.consumer, delivery.body[0])));
    }
}
