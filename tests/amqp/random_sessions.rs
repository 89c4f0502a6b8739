//! Whatever a client does short of acknowledging, and however it leaves, every message ends up back in its place.

use std::io::Write;
use std::net::Shutdown;

use leveret_protocol::{FieldTable, Method};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::Node;
use crate::wire::{CLOSE_CHANNEL, CLOSE_CONNECTION, Wire, declare, message, method};

const QUEUES: [&str; 2] = ["one", "two"];

/// Some of these are mistakes that close the channel, which then ignores the rest until it is reopened.
fn step(random: &mut StdRng, serial: u32) -> Vec<u8> {
    let (channel, queue) = (random.random_range(2..5), QUEUES[random.random_range(0..2)]);
    let on_channel = |it| method(channel, it);
    match random.random_range(0..14) {
        0..3 => on_channel(Method::BasicConsume {
            queue,
            consumer_tag: &serial.to_string(),
            no_local: false,
            no_ack: false,
            exclusive: random.random_ratio(1, 10),
            no_wait: random.random(),
            arguments: FieldTable::new(),
        }),
        3..5 => {
            let consumer_tag = &serial.saturating_sub(random.random_range(0..6)).to_string();
            method(channel, Method::BasicCancel { consumer_tag, no_wait: false })
        }
        5 => on_channel(Method::BasicGet { queue, no_ack: false }),
        6 => on_channel(Method::BasicQos {
            prefetch_size: 0,
            prefetch_count: random.random_range(0..4),
            global: random.random(),
        }),
        7 => on_channel(Method::BasicNack { delivery_tag: 0, multiple: true, requeue: true }),
        8 => on_channel(Method::BasicReject { delivery_tag: random.random_range(1..5), requeue: true }),
        9 => on_channel(Method::BasicRecover { requeue: true }),
        10 => on_channel(declare(queue, true, false)),
        11 => on_channel([Method::TxSelect, Method::TxCommit, Method::TxRollback][random.random_range(0..3)].clone()),
        _ => [on_channel(CLOSE_CHANNEL), on_channel(Method::ChannelOpen)].concat(),
    }
}

#[test]
fn no_message_is_lost_doubled_or_left_held() {
    let node = Node::start();
    let mut checker = Wire::open(&node);
    for seed in 0..30 {
        let (mut random, mut wire) = (StdRng::seed_from_u64(seed), Wire::open(&node));
        (2..5).for_each(|channel| wire.open_channel(channel));
        assert_eq!(QUEUES.map(|queue| checker.ready(queue)), [0, 0]);
        let mut socket = wire.socket.try_clone().unwrap();
        let reader = std::thread::spawn(move || wire.wait_for_end());

        let count = 100u32;
        for serial in 0..count {
            let body = serial.to_be_bytes().repeat(if random.random_ratio(1, 20) { 20_000 } else { 1 });
            let publishes = QUEUES.map(|queue| message("", queue, &body)).concat();
            socket.write_all(&[publishes, step(&mut random, serial)].concat()).unwrap();
        }
        if random.random() {
            socket.write_all(&method(0, CLOSE_CONNECTION)).unwrap();
        } else {
            socket.shutdown(Shutdown::Write).unwrap();
        }
        reader.join().unwrap();

        for queue in QUEUES {
            checker.wait_until_ready(queue, count);
            checker.consume(queue, true);
            for serial in 0..count {
                assert_eq!(checker.delivery().body[..4], serial.to_be_bytes(), "seed {seed}");
            }
            checker.send(Method::BasicCancel { consumer_tag: queue, no_wait: true });
        }
    }
}
