//! Prefetch, recovery and cancellation.

use leveret_protocol::{FieldTable, Method};

use crate::support::Node;
use crate::wire::{CLOSE_CONNECTION, Wire, expect_method, message};

/// The bodies of the next deliveries, with a `'` after each redelivered one.
fn next(wire: &mut Wire, count: usize) -> String {
    let deliveries = std::iter::repeat_with(|| wire.delivery()).take(count);
    deliveries.map(|it| String::from_utf8(it.body).unwrap() + if it.redelivered { "'" } else { "" }).collect()
}

#[test]
fn recover_redelivers_what_is_unacknowledged_under_new_tags() {
    let node = Node::start();
    let mut wire = Wire::open(&node);
    wire.fill("q", b"abcde");
    wire.qos(3, false);
    wire.consume("q", false);
    assert_eq!(next(&mut wire, 3), "abc");
    wire.ack(2);
    assert_eq!(next(&mut wire, 1), "d");
    wire.send(Method::BasicRecover { requeue: true });
    expect_method!(wire, Method::BasicRecoverOk);
    assert_eq!(next(&mut wire, 3), "a'c'd'");
    wire.ack(1);
    expect_method!(wire, Method::ChannelClose { reply_code: 406, .. });
}

#[test]
fn a_new_prefetch_reaches_existing_consumers_only_for_py_amqp() {
    let node = Node::start();
    for (product, more) in [("py-amqp", "bc"), ("pika", "")] {
        let mut wire = Wire::open_as(&node, FieldTable::new().with("product", product));
        wire.fill(product, b"abcd");
        wire.qos(1, false);
        wire.consume(product, false);
        assert_eq!(next(&mut wire, 1), "a");
        wire.qos(3, false);
        assert_eq!(next(&mut wire, more.len()), more);
        assert_eq!(wire.ready(product) as usize, 3 - more.len());
    }
}

#[test]
fn a_global_prefetch_is_shared_fairly_and_in_order() {
    let node = Node::start();
    let (mut wire, bodies) = (Wire::open(&node), Vec::from_iter(0..100));
    wire.qos(1, true);
    for queue in ["one", "two"] {
        wire.ready(queue);
        wire.consume(queue, false);
    }
    let mut publisher = Wire::open(&node);
    for queue in ["one", "two"] {
        publisher.write(&bodies.chunks(1).flat_map(|body| message("", queue, body)).collect::<Vec<_>>());
    }
    publisher.ready("two");
    let mut received = Vec::new();
    for _ in 0..200 {
        let delivery = wire.delivery();
        assert!(!delivery.redelivered);
        // Its answer would not come next if a second delivery had been sent.
        wire.ready("one");
        wire.ack(delivery.tag);
        received.push(delivery);
    }
    for queue in ["one", "two"] {
        let own = received.iter().filter(|it| it.consumer == queue).map(|it| it.body[0]);
        assert_eq!(own.collect::<Vec<_>>(), bodies);
        assert!(received[..100].iter().filter(|it| it.consumer == queue).count() > 25, "{queue} starves");
    }
}

#[test]
fn nothing_follows_cancel_ok_and_nothing_is_lost() {
    const COUNT: u32 = 5000;
    let node = Node::start();
    let mut wire = Wire::open(&node);
    wire.ready("q");
    (0..COUNT).for_each(|n| wire.write(&message("", "q", &n.to_be_bytes().repeat(1000))));
    wire.consume("q", true);
    wire.delivery();
    wire.send(Method::BasicCancel { consumer_tag: "q", no_wait: false });
    let mut received = 1;
    while !matches!(wire.method(), Method::BasicCancelOk { .. }) {
        wire.body();
        received += 1;
    }
    wire.wait_until_ready("q", COUNT - received);
    wire.consume("q", true);
    for n in received..COUNT {
        let delivery = wire.delivery();
        assert_eq!((&delivery.body[..4], delivery.redelivered), (&n.to_be_bytes()[..], false));
    }
}

#[test]
fn acknowledgements_in_any_order_settle_exactly_their_messages() {
    let node = Node::start();
    let mut wire = Wire::open(&node);
    wire.fill("q", b"abcdefgh");
    wire.consume("q", false);
    next(&mut wire, 8);
    [7, 2, 5].into_iter().for_each(|tag| wire.ack(tag));
    wire.send(Method::BasicAck { delivery_tag: 3, multiple: true });
    wire.send_on(0, CLOSE_CONNECTION);
    expect_method!(wire, Method::ConnectionCloseOk);

    let mut wire = Wire::open(&node);
    wire.consume("q", false);
    assert_eq!(next(&mut wire, 3), "d'f'h'");
    assert_eq!(wire.ready("q"), 0);
}

#[test]
fn a_client_that_is_not_reading_its_deliveries_can_still_publish() {
    let node = Node::start();
    let mut wire = Wire::open(&node);
    wire.ready("q");
    wire.consume("q", true);
    let large = message("", "q", &[0; 100_000]);
    (0..500).for_each(|_| wire.write(&large));
    for tag in 1..=500 {
        assert_eq!(wire.delivery().tag, tag);
    }
}

#[test]
fn a_global_prefetch_is_not_kept_for_a_queue_that_others_have_emptied() {
    let node = Node::start();
    let (mut wire, mut other) = (Wire::open(&node), Wire::open(&node));
    wire.qos(1, true);
    for queue in ["one", "two"] {
        wire.ready(queue);
        wire.consume(queue, false);
    }
    other.write(&[message("", "one", b"a"), message("", "two", b"a")].concat());
    let winner = wire.delivery();
    let loser = if winner.consumer == "one" { "two" } else { "one" };
    other.consume(loser, true);
    other.delivery();
    other.fill(&winner.consumer, b"b");
    wire.ack(winner.tag);
    assert_eq!(next(&mut wire, 1), "b");
}

#[test]
fn a_nack_and_a_recover_return_a_message_where_a_reject_fails_it() {
    let node = Node::start();
    let mut wire = Wire::open(&node);
    let retry = FieldTable::new().with("x-delayed-retry-type", "failed").with("x-delayed-retry-min", 3_600_000);
    wire.declare_durable("q", retry);
    wire.write(&[message("", "q", b"first"), message("", "q", b"second")].concat());
    wire.qos(1, false);
    wire.consume("q", false);
    let delivery_tag = wire.delivery().tag;
    wire.send(Method::BasicNack { delivery_tag, multiple: false, requeue: true });
    assert_eq!(wire.delivery().body, b"first");
    wire.send(Method::BasicRecoverAsync { requeue: true });
    let again = wire.delivery();
    assert_eq!(again.body, b"first");
    wire.send(Method::BasicReject { delivery_tag: again.tag, requeue: true });
    assert_eq!(wire.delivery().body, b"second");
}

#[test]
fn a_channel_that_deletes_its_consumers_queue_gets_delete_ok_before_the_cancel() {
    let node = Node::start();
    let capabilities = FieldTable::new().with("consumer_cancel_notify", true);
    let mut wire = Wire::open_as(&node, FieldTable::new().with("capabilities", capabilities));
    for no_wait in [false, true].repeat(10) {
        wire.ready("q");
        wire.consume("q", false);
        wire.send(Method::QueueDelete { queue: "q", if_unused: false, if_empty: false, no_wait });
        if !no_wait {
            expect_method!(wire, Method::QueueDeleteOk { .. });
        }
        expect_method!(wire, Method::BasicCancel { consumer_tag: "q", .. });
    }
}
