//! What arrives, and in what shape. Most tests run with local and with remote ends.

use std::io::{Read, Write};

use lapin::BasicProperties;
use lapin::types::AMQPValue;
use leveret_protocol::{FieldTable, FieldValue, Method, Properties, RawTable, frame};
use serde_json::json;

use crate::authority::{start_with_tls, tls_port, write};
use crate::link::{Link, dial};
use crate::support::client::{assert_numbers, body, next_delivery};
use crate::support::{Node, wait_until};
use crate::{LOCAL, between, client_with, define, status, wait_for_length, wait_for_reason, wait_for_status};

fn both(node: &Node) -> [String; 2] {
    [LOCAL.to_owned(), node.uri()]
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backlog_of_all_sizes_crosses_each_pair_of_ends_in_order() {
    let node = Node::start();
    let client = client_with(&node, &["q0"]).await;
    client.publish("q0", 0..5000, 100).await;
    client.publish("q0", 5000..5020, 1_500_000).await;
    let [local, remote] = both(&node);
    for (hop, (from, to)) in
        [(&local, &local), (&local, &remote), (&remote, &remote), (&remote, &local)].iter().enumerate()
    {
        let (source, destination) = (format!("q{hop}"), format!("q{}", hop + 1));
        define(&node, &source, between((from, &source), (to, &destination), json!({})));
    }
    wait_for_length(&node, "q4", 5020);
    (0..4).for_each(|hop| wait_for_length(&node, &format!("q{hop}"), 0));
    client.expect("q4", 0..5020).await;

    let shown = wait_for_status(&node, "q1", |status| status["forwarded"] == 5020);
    assert_eq!(shown["dest_uri"], format!("amqp://{}/%2f", node.amqp_address()));
    assert_eq!([&shown["state"], &shown["src_queue"], &shown["dest_queue"]], ["running", "q1", "q2"]);
    assert_eq!(node.http("GET", "/api/shovels/%2f", None).1.as_array().unwrap().len(), 4);
}

/// Through a bare socket, since client libraries tidy such properties up.
#[test]
fn properties_arrive_byte_for_byte() {
    let node = Node::start();
    define(&node, "s", between((&node.uri(), "in"), (&node.uri(), "out"), json!({})));
    wait_for_status(&node, "s", |status| status["state"] == "running");
    let headers =
        FieldTable::from_iter([("z", FieldValue::U8(1)), ("a", FieldValue::Void), ("z", FieldValue::I16(2))]).to_raw();
    let sent = Properties {
        headers: Some(RawTable(&headers)),
        correlation_id: Some(b"\xff\x00\xfe"),
        user_id: Some(b"guest"),
        ..Properties::default()
    };

    let (mut link, mut frames) = (Link::guest(dial(node.amqp_port())), Vec::new());
    link.consume("out");
    link.send(Method::BasicPublish { exchange: b"", routing_key: b"in", mandatory: false, immediate: false });
    frame::encode_content(1, &sent.to_bytes(), b"body", 4096, &mut frames);
    link.stream.write_all(&frames).unwrap();
    assert!(matches!(link.method(), Method::BasicDeliver { .. }));
    let mut received = vec![0; frames.len()];
    link.stream.read_exact(&mut received).unwrap();
    assert_eq!(received, frames);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_exchange_is_forwarded_with_its_keys_and_the_asked_for_headers() {
    let node = Node::start();
    let client = client_with(&node, &["out"]).await;
    let binding = json!({ "routing_key": "eu.paris" });
    node.http("POST", "/api/bindings/%2f/e/amq.direct/q/out", Some(&binding));
    let mut consumer = client.consume("out").await;
    for uri in both(&node) {
        let value = json!({
            "src-uri": uri, "src-exchange": "amq.topic", "src-exchange-key": "eu.*",
            "dest-uri": [uri], "dest-exchange": "amq.direct", "dest-add-forward-headers": true,
            "dest-add-timestamp-header": true, "dest-publish-properties": { "app_id": "shovel", "delivery_mode": 2 },
        });
        define(&node, "s", value);
        let shown = wait_for_status(&node, "s", |status| status["state"] == "running" && status["forwarded"] == 0);
        for key in ["us.boston", "eu.paris"] {
            let properties = BasicProperties::default().with_message_id("id".into()).with_app_id("app".into());
            let publish =
                client.channel.basic_publish("amq.topic".into(), key.into(), Default::default(), b"x", properties);
            publish.await.unwrap().await.unwrap();
        }
        let delivery = next_delivery(&mut consumer).await;
        assert_eq!([delivery.exchange.as_str(), delivery.routing_key.as_str()], ["amq.direct", "eu.paris"]);
        let got = &delivery.properties;
        assert_eq!([got.message_id(), got.app_id()].map(|id| id.as_ref().unwrap().as_str()), ["id", "shovel"]);
        assert_eq!(*got.delivery_mode(), Some(2));
        let headers = got.headers().as_ref().unwrap().inner();
        assert!(matches!(headers["x-shovelled-timestamp"], AMQPValue::LongLongInt(1..)));
        let hop = headers["x-shovelled"].as_array().unwrap().as_slice()[0].as_field_table().unwrap().inner();
        let text = |name: &str| hop[name].as_long_string().unwrap().to_string();
        assert_eq!([text("shovel-name"), text("src-exchange-key")], ["s", "eu.*"]);
        assert_eq!(text("src-uri"), shown["src_uri"]);
        wait_for_status(&node, "s", |status| status["forwarded"] == 1);
    }
    node.ctl(&["delete_shovel", "s"]).success();
    wait_until("its queue to go", || node.http("GET", "/api/queues", None).1.as_array().unwrap().len() == 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_shovel_deletes_itself_after_a_count_or_the_queues_length() {
    let node = Node::start();
    let client = client_with(&node, &["in"]).await;
    for uri in both(&node) {
        client.publish("in", 0..3000, 16).await;
        for (after, moved) in [(json!(0), 0..0), (json!(1234), 0..1234), (json!("queue-length"), 1234..3000)] {
            define(&node, "s", between((&uri, "in"), (&uri, "out"), json!({ "src-delete-after": after })));
            wait_until("the shovel to go", || node.http("GET", "/api/parameters/shovel/%2f/s", None).0 == 404);
            wait_for_length(&node, "in", 3000 - moved.end);
            client.expect("out", moved).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_destination_holds_the_shovel_up_and_loses_nothing() {
    let node = Node::start();
    let client = client_with(&node, &["in"]).await;
    for (uri, queue) in both(&node).iter().zip(["a", "b"]) {
        let limit = json!({ "dest-queue-args": { "x-max-length": 30, "x-overflow": "reject-publish" } });
        client.publish("in", 0..200, 16).await;
        define(&node, queue, between((uri, "in"), (uri, queue), limit));
        assert_eq!(wait_for_reason(&node, queue, "nacks")["blocked_status"], "blocked");
        wait_for_length(&node, "in", 170);

        let mut consumer = client.consume(queue).await;
        for number in 0..200 {
            let delivery = next_delivery(&mut consumer).await;
            assert_eq!(delivery.data, body(number, 16));
            delivery.ack(Default::default()).await.unwrap();
        }
        wait_for_length(&node, "in", 0);
        node.ctl(&["delete_shovel", queue]).success();
        wait_until("its consumer to go", || node.http("GET", "/api/queues/%2f/in", None).1["consumers"] == 0);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_message_that_cannot_be_routed_waits_for_a_binding() {
    let node = Node::start();
    let client = client_with(&node, &["in", "out"]).await;
    let bind =
        |exchange: &str, queue: &str, key: &str| crate::bind(&node, exchange, queue, json!({ "routing_key": key }));
    bind("amq.fanout", "in", "");
    bind("amq.direct", "out", "bound");
    for (uri, late) in both(&node).iter().zip(["late1", "late2"]) {
        for number in 0..300 {
            let (key, persistent) =
                (if number == 150 { late } else { "bound" }, BasicProperties::default().with_delivery_mode(2));
            let body = body(number, 16);
            let publish =
                client.channel.basic_publish("amq.fanout".into(), key.into(), Default::default(), &body, persistent);
            publish.await.unwrap().await.unwrap();
        }
        define(
            &node,
            late,
            json!({ "src-uri": uri, "src-queue": "in", "dest-uri": uri, "dest-exchange": "amq.direct" }),
        );
        wait_for_reason(&node, late, late);
        bind("amq.direct", "out", late);
        wait_for_length(&node, "in", 0);
        let mut numbers = Vec::from_iter(client.drain("out").await.iter().map(|message| message.number));
        numbers.sort_unstable();
        assert_numbers(numbers, 0..300);
        node.ctl(&["delete_shovel", late]).success();
        wait_until("its consumer to go", || node.http("GET", "/api/queues/%2f/in", None).1["consumers"] == 0);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn queues_that_are_deleted_are_declared_again() {
    let node = Node::start();
    let client = node.client().await;
    for (uri, name) in both(&node).iter().zip(["a", "b"]) {
        let (source, destination) = (format!("{name}.in"), format!("{name}.out"));
        define(&node, name, between((uri, &source), (uri, &destination), json!({})));
        for queue in [&source, &destination] {
            wait_for_status(&node, name, |status| status["state"] == "running");
            assert_eq!(node.http("DELETE", &format!("/api/queues/%2f/{queue}"), None).0, 204);
            wait_for_length(&node, &source, 0);
            client.publish(&source, 0..10, 16).await;
            wait_for_length(&node, &destination, 10);
            client.expect(&destination, 0..10).await;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn amqps_checks_the_server_and_can_log_in_by_certificate() {
    let external = "ssl_options.verify = verify_peer\nauth_mechanisms.1 = EXTERNAL\nauth_mechanisms.2 = PLAIN\n\
                    ssl_cert_login_from = common_name";
    let ((far, authority), near) = (start_with_tls(external), Node::start());
    let identity = authority.issue("guest", &[]);
    write(&far, "client.pem", &(identity.certificate.pem() + &identity.key.serialize_pem()));
    client_with(&near, &["in"]).await.publish("in", 0..500, 50_000).await;

    let address = format!("amqps://nobody@127.0.0.1:{}", tls_port(&far));
    define(&near, "s", between((LOCAL, "in"), (&address, "out"), json!({})));
    wait_for_reason(&near, "s", "TLS");
    let home = far.home.path().display();
    let uri = format!("{address}?cacertfile={home}/ca.pem&certfile={home}/client.pem&auth_mechanism=external");
    define(&near, "s", between((LOCAL, "in"), (&uri, "out"), json!({})));
    wait_for_length(&far, "out", 500);
    far.client().await.expect("out", 0..500).await;
    assert_eq!(status(&near, "s")["dest_uri"], format!("amqps://127.0.0.1:{}", tls_port(&far)));
}
