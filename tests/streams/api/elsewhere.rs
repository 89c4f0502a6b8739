//! Streams in shovels, definitions, totals and metrics.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use super::*;
use crate::support::{self, wait_until};

fn set_shovel(node: &Node, name: &str, delete_after: &str) {
    let value = json!({
        "src-uri": "amqp://", "src-queue": "s", "src-consumer-args": { "x-stream-offset": "first" },
        "src-delete-after": delete_after, "src-prefetch-count": 2, "dest-uri": "amqp://", "dest-queue": name,
    });
    let path = format!("/api/parameters/shovel/%2f/{name}");
    assert_eq!(node.http("PUT", &path, Some(&json!({ "value": value }))).0, 201);
}

#[test]
fn a_shovel_goes_on_from_its_stored_position() {
    let mut node = Node::start();
    ["s", "copy", "once"].into_iter().for_each(|name| declare(&node, name, json!({})));
    produce(&node, "s", "a,1\nb,2\nc,3");
    set_shovel(&node, "copy", "never");
    let wait_for_position = |node: &Node, offset: u64| {
        let position = json!([{ "name": "copy", "offset": offset, "lag": 0, "readers": 1 }]);
        wait_until("the shovel", || get(node, "s")["partitions"][0]["positions"] == position);
    };
    wait_for_position(&node, 3);
    assert_refused(&node, "PUT", "s/positions/copy", json!({ "to": "first" }), "stop its readers first");
    node.terminate();
    node.up();
    produce(&node, "s", "d,4");
    wait_for_position(&node, 4);

    set_shovel(&node, "once", "queue-length");
    wait_until("the shovel to finish", || node.http("GET", "/api/parameters/shovel/%2f/once", None).0 == 404);
    for name in ["copy", "once"] {
        assert_eq!(column(&get(&node, &format!("{name}/records"))["records"], "key"), json!(["a", "b", "c", "d"]));
    }
}

#[test]
fn the_rest_of_the_api_knows_streams() {
    let node = Node::start();
    declare(&node, "orders", json!({ "binding-keys": "z,a", "arguments": { "x-stream-min-dirty-ratio": 0.25 } }));
    expect(&node, 204, "PATCH", "orders", json!({ "set": { "stream-compression": "zstd" } }));
    let partitions = || ["name", "settings"].map(|field| column(&get(&node, "orders")["partitions"], field));
    let (before, definitions) = (partitions(), support::get(&node, "definitions"));
    expect(&node, 204, "DELETE", "orders", Value::Null);
    assert!(node.http("POST", "/api/definitions", Some(&definitions)).0 < 300);
    assert_eq!(partitions(), before);

    produce(&node, "orders-a", "a,1\nb,2\nc,3");
    expect(&node, 204, "PUT", "orders-a/positions/billing", json!({ "to": 1 }));
    let queue = support::get(&node, "queues/%2f/orders-a");
    assert_eq!((&queue["type"], &queue["stream"]["positions"][0]["lag"]), (&json!("stream"), &json!(2)));
    assert_eq!(support::get(&node, "queues?type=classic,quorum"), json!([]));
    assert_eq!(support::get(&node, "overview")["queue_totals"]["messages"], 0);
    assert_eq!(
        support::get(&node, "search?text=orders")[0],
        json!({ "kind": "stream", "vhost": "/", "name": "orders" })
    );

    let (mut socket, mut metrics) =
        (TcpStream::connect((Ipv4Addr::LOCALHOST, node.http_port())).unwrap(), String::new());
    socket.write_all(b"GET /metrics/per-object HTTP/1.0\r\nAuthorization: Basic Z3Vlc3Q6Z3Vlc3Q=\r\n\r\n").unwrap();
    socket.read_to_string(&mut metrics).unwrap();
    for line in [
        r#"rabbitmq_stream_consumer_max_offset_lag{vhost="/",queue="orders-a"} 2"#,
        r#"leveret_stream_consumer_offset{vhost="/",queue="orders-a",consumer="billing"} 1"#,
        r#"leveret_stream_next_offset{vhost="/",queue="orders-a"} 3"#,
        r#"rabbitmq_queue_info{vhost="/",queue="orders-a",queue_type="rabbit_stream_queue",membership="leader"} 1"#,
    ] {
        assert!(metrics.lines().any(|found| found == line), "no {line} in {metrics}");
    }
}
