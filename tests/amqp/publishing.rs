//! Publishes arrive whole and in order, however they are framed, routed and cut short.

use std::collections::BTreeSet;

use leveret_protocol::{FieldTable, Method};

use crate::support::Node;
use crate::wire::{CLOSE_CHANNEL, CLOSE_CONNECTION, Wire, declare, expect_method, message, method};

fn pattern(len: usize) -> Vec<u8> {
    let mut bytes = (0..251).collect::<Vec<u8>>().repeat(len / 251 + 1);
    bytes.truncate(len);
    bytes
}

#[test]
fn the_largest_message_arrives_intact() {
    let node = Node::start();
    let (mut wire, body) = (Wire::open(&node), pattern(128 << 20));
    wire.ready("q");
    wire.write(&message("", "q", &body));
    wire.consume("q", false);
    assert!(wire.delivery().body == body);
}

#[test]
fn bodies_around_every_threshold_keep_their_order() {
    let node = Node::start();
    let mut wire = Wire::open(&node);
    let sizes = [32 << 10, (128 << 10) - 8, 256 << 10, 2 << 20].into_iter().flat_map(|at| [at - 40, 0, at, 1, at + 1]);
    let bodies: Vec<_> = sizes.map(pattern).collect();
    wire.ready("q");
    wire.write(&bodies.iter().map(|body| message("", "q", body)).collect::<Vec<_>>().concat());
    wire.consume("q", true);
    for body in bodies {
        assert!(wire.delivery().body == body, "{} bytes", body.len());
    }
}

#[test]
fn overlapping_routes_keep_each_queues_order_and_confirm_each_tag_once() {
    let node = Node::start();
    let (mut wire, queues) = (Wire::open(&node), ["a", "b", "c"]);
    for queue in queues {
        wire.ready(queue);
        let (routing_key, arguments) = (&*format!("#.{queue}.#"), FieldTable::new());
        wire.send(Method::QueueBind { queue, exchange: "amq.topic", routing_key, no_wait: true, arguments });
    }
    wire.send(Method::ConfirmSelect { no_wait: true });
    let keys = ["a.b", "a", "none", "b.c", "a.b.c", "c"];
    let sent: Vec<_> = (0..3000u32).map(|n| (keys[(n * n / 97) as usize % keys.len()], n.to_be_bytes())).collect();
    wire.write(&sent.iter().flat_map(|(key, body)| message("amq.topic", key, body)).collect::<Vec<_>>());

    let mut waiting: BTreeSet<u64> = (1..=sent.len() as u64).collect();
    while !waiting.is_empty() {
        let (tag, multiple) =
            expect_method!(wire, Method::BasicAck { delivery_tag, multiple } => (delivery_tag, multiple));
        assert!(waiting.remove(&tag), "tag {tag} twice");
        if multiple {
            waiting = waiting.split_off(&tag);
        }
    }
    for queue in queues {
        wire.consume(queue, true);
        for (_, body) in sent.iter().filter(|(key, _)| key.contains(queue)) {
            assert_eq!(wire.delivery().body, body);
        }
        assert_eq!(wire.ready(queue), 0);
    }
}

#[test]
fn a_pipelined_session_is_finished_before_close_ok() {
    let node = Node::start();
    let mut session: Vec<u8> = (0..20).flat_map(|n| method(1, declare(&format!("q{n}"), false, true))).collect();
    session.extend(message("", "q19", &[0; 1000]).repeat(3000));
    session.extend(method(0, CLOSE_CONNECTION));
    let mut wire = Wire::open(&node);
    wire.write(&session);
    expect_method!(wire, Method::ConnectionCloseOk);
    assert_eq!(Wire::open(&node).ready("q19"), 3000);
}

#[test]
fn a_dropped_socket_keeps_its_whole_messages_and_not_its_last_part() {
    let node = Node::start();
    let (mut wire, whole) = (Wire::open(&node), message("", "q", &[0; 100_000]));
    wire.write(&[&method(1, declare("q", false, true))[..], &whole, &whole, &whole[..whole.len() - 1]].concat());
    wire.socket.shutdown(std::net::Shutdown::Write).unwrap();
    wire.wait_for_end();
    assert_eq!(Wire::open(&node).ready("q"), 2);
}

#[test]
fn a_reopened_channel_gets_no_confirms_of_its_predecessor() {
    let node = Node::start();
    let (mut wire, select) = (Wire::open(&node), method(1, Method::ConfirmSelect { no_wait: true }));
    wire.ready("q");
    let reopen = [method(1, CLOSE_CHANNEL), method(1, Method::ChannelOpen)].concat();
    wire.write(
        &[&select[..], &message("", "q", b"old").repeat(5), &reopen, &select, &message("", "q", b"new")].concat(),
    );
    expect_method!(wire, Method::ChannelCloseOk);
    expect_method!(wire, Method::ChannelOpenOk);
    expect_method!(wire, Method::BasicAck { delivery_tag: 1, .. });
    assert_eq!(wire.ready("q"), 6);
}

#[test]
fn an_open_transaction_is_limited() {
    let node = Node::start();
    let (mut wire, large) = (Wire::open(&node), message("", "q", &vec![0; 8 << 20]));
    wire.ready("q");
    wire.send(Method::TxSelect);
    expect_method!(wire, Method::TxSelectOk);
    (0..32).for_each(|_| wire.write(&large));
    expect_method!(wire, Method::ChannelClose { reply_code: 406, .. });
    assert_eq!(Wire::open(&node).ready("q"), 0);
}

#[test]
fn a_queue_that_fills_up_within_a_batch_nacks_only_the_rest() {
    let node = Node::start();
    let mut wire = Wire::open(&node);
    wire.declare_durable("q", FieldTable::new().with("x-max-length", 5).with("x-overflow", "reject-publish"));
    let (one, select) = (message("", "q", b"m"), method(1, Method::ConfirmSelect { no_wait: true }));
    wire.write(&[one.repeat(2), select, one.repeat(6)].concat());
    let (mut waiting, mut nacked) = (BTreeSet::from_iter(1..=6), Vec::new());
    while !waiting.is_empty() {
        match wire.method() {
            Method::BasicAck { delivery_tag, multiple } => {
                waiting.retain(|&tag| tag > delivery_tag || (tag < delivery_tag && !multiple));
            }
            Method::BasicNack { delivery_tag, multiple: false, .. } => nacked.extend(waiting.take(&delivery_tag)),
            other => panic!("{other:?}"),
        }
    }
    assert_eq!(nacked, [4, 5, 6]);
    wire.send(declare("q", true, false));
    expect_method!(wire, Method::QueueDeclareOk { message_count: 5, .. });

    let mut wire = Wire::open(&node);
    wire.send(Method::TxSelect);
    expect_method!(wire, Method::TxSelectOk);
    wire.write(&[one, method(1, Method::TxCommit)].concat());
    assert_eq!(wire.channel_refusal(), "PRECONDITION_FAILED - partial tx completion");
}
