//! Direct reply-to.

use leveret_protocol::{FieldTable, FieldValue, Method, Properties};
use serde_json::json;

use crate::support::{Node, cluster, wait_until};
use crate::wire::{CLOSE_CHANNEL, Wire, declare, expect_method, headers, message, message_with};

const REPLY_TO: &str = "amq.rabbitmq.reply-to";

fn request() -> Vec<u8> {
    let properties = Properties { reply_to: Some(REPLY_TO.as_bytes()), ..Default::default() };
    message_with("", "requests", &properties.to_bytes(), b"ping")
}

/// Starts to consume replies, sends a request, and returns the address that it carries.
fn ask(client: &mut Wire) -> String {
    client.ready("requests");
    client.consume(REPLY_TO, true);
    client.write(&request());
    String::from_utf8(client.get("requests").unwrap().properties().reply_to.unwrap().to_vec()).unwrap()
}

fn is_there(server: &mut Wire, address: &str) -> bool {
    server.send(declare(address, false, false));
    match server.method() {
        Method::QueueDeclareOk { queue, message_count: 0, consumer_count: 1 } if queue == address => return true,
        Method::ChannelClose { reply_code: 404, .. } => server.send(Method::ChannelCloseOk),
        other => panic!("{other:?}"),
    }
    server.open_channel(1);
    false
}

#[test]
fn a_reply_finds_its_requester_on_another_node() {
    let nodes = cluster::<2>();
    let (mut client, mut server) = (Wire::open(&nodes[0]), Wire::open(&nodes[1]));
    let address = ask(&mut client);
    assert!(is_there(&mut server, &address) && is_there(&mut server, REPLY_TO));
    server.write(&message("", &address, b"pong"));
    let reply = client.delivery();
    assert_eq!((&*reply.consumer, &*reply.body), (REPLY_TO, &b"pong"[..]));
}

#[test]
fn an_address_ends_with_its_consumer_its_channel_or_its_connection() {
    let node = Node::start();
    let (mut client, mut server) = (Wire::open(&node), Wire::open(&node));
    let cancelled = ask(&mut client);
    client.send(Method::BasicCancel { consumer_tag: REPLY_TO, no_wait: true });
    client.write(&request());
    assert_eq!(client.channel_refusal(), "PRECONDITION_FAILED - fast reply consumer does not exist");
    wait_until("the end of the address", || !is_there(&mut server, &cancelled));

    let closed = ask(&mut client);
    client.send(CLOSE_CHANNEL);
    expect_method!(client, Method::ChannelCloseOk);
    wait_until("the end of the address", || !is_there(&mut server, &closed));

    client.open_channel(1);
    let dropped = ask(&mut client);
    drop(client);
    wait_until("the end of the address", || !is_there(&mut server, &dropped));
    server.send(Method::ConfirmSelect { no_wait: true });
    server.write(&message("", &dropped, b"too late"));
    expect_method!(server, Method::BasicAck { delivery_tag: 1, .. });
}

#[test]
fn a_channel_has_one_reply_consumer_and_it_does_not_acknowledge() {
    let node = Node::start();
    let mut wire = Wire::open(&node);
    wire.send_consume(REPLY_TO, "", false, FieldTable::new());
    assert_eq!(wire.channel_refusal(), "PRECONDITION_FAILED - reply consumer cannot acknowledge");
    wire.consume(REPLY_TO, true);
    wire.send_consume(REPLY_TO, "second", true, FieldTable::new());
    assert_eq!(wire.channel_refusal(), "PRECONDITION_FAILED - reply consumer already set");
}

#[test]
fn replying_needs_no_permission_and_gives_none() {
    let node = Node::start();
    let (mut client, mut server) = (Wire::open(&node), Wire::open(&node));
    let address = ask(&mut client);
    let nothing = json!({"configure": "", "write": "", "read": ""});
    assert_eq!(node.http("PUT", "/api/permissions/%2F/guest", Some(&nothing)).0, 204);
    Wire::open(&node).consume(REPLY_TO, true);
    server.write(&message("", &address, b"pong"));
    assert_eq!(client.delivery().body, b"pong");

    let copy = headers(&FieldTable::new().with("CC", FieldValue::Array(vec!["requests".into()])));
    for smuggled in [message_with("", &address, &copy, b""), message("", "requests", b"")] {
        server.write(&[message("", &address, b"pong"), smuggled].concat());
        assert!(server.channel_refusal().starts_with("ACCESS_REFUSED"));
    }
}
