//! No client can make the broker's memory grow with what it sends or fails to read.

use std::io::{ErrorKind, Write};
use std::time::Duration;

use leveret_protocol::{Method, frame};

use crate::support::Node;
use crate::wire::{FRAME_MAX, NO_PROPERTIES, Wire, declare, message, method};

const MIB: usize = 1 << 20;

fn anonymous_memory(pid: u32) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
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
