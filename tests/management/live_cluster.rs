//! Any node answers for the whole cluster, and says what it could not find out.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::future::join_all;
use lapin::options::QueueDeclareOptions;
use serde_json::{Value, json};

use crate::support::client::next_delivery;
use crate::support::{Node, cluster, in_time, wait_until};
use crate::{assert_fields, column, escaped, expect, full_name, get, publish};

const LISTS: [&str; 5] = ["connections", "channels", "consumers", "queues?page=1&sort=messages", "nodes"];

/// The header `X-Missing-Nodes` of an answer that must be a success.
fn missing_nodes(node: &Node, path: &str) -> Option<String> {
    let mut socket = TcpStream::connect((Ipv4Addr::LOCALHOST, node.http_port())).unwrap();
    write!(socket, "GET /api/{path} HTTP/1.0\r\nAuthorization: Basic Z3Vlc3Q6Z3Vlc3Q=\r\n\r\n").unwrap();
    let mut response = String::new();
    socket.read_to_string(&mut response).unwrap();
    assert!(response.starts_with("HTTP/1.0 200"), "{path}: {response}");
    response.lines().find_map(|line| line.strip_prefix("x-missing-nodes: ")).map(str::to_owned)
}

#[tokio::test(flavor = "multi_thread")]
async fn clients_are_seen_and_closed_from_any_node() {
    let nodes = cluster::<3>();
    let names = nodes.each_ref().map(full_name);
    let arguments = json!({ "x-single-active-consumer": true, "x-consumer-timeout": 600_000 });
    expect(&nodes[0], 201, "PUT", "/api/queues/%2f/q", json!({ "durable": true, "arguments": arguments }));
    let (first, second) = (nodes[1].client().await, nodes[2].client().await);
    let (mut active, _waiting) = (first.consume("q").await, second.consume("q").await);
    let exclusive = QueueDeclareOptions { exclusive: true, ..Default::default() };
    second.declare_with("own", exclusive, Default::default()).await.unwrap();
    second.publish("q", 0..1, 16).await;
    next_delivery(&mut active).await;

    for node in &nodes {
        let connections = get(node, "/api/connections");
        assert_eq!(column(&connections, "node"), json!(names[1..]));
        assert!(connections[1]["recv_oct"].as_u64().unwrap() > 0, "{connections}");
        wait_until("the count", || column(&get(node, "/api/channels"), "messages_unacknowledged") == json!([1, 0]));
        let channels = get(node, "/api/channels");
        assert_eq!(channels[1]["message_stats"]["publish"], 1);

        let consumers = get(node, "/api/consumers");
        assert_eq!(column(&consumers, "activity_status"), json!(["single_active", "waiting"]));
        assert_eq!(column(&consumers, "consumer_timeout"), json!([600_000, 600_000]));
        let queue = json!({ "consumer_details": consumers, "single_active_consumer_tag": active.tag().as_str() });
        assert_fields(&get(node, "/api/queues/%2f/q"), queue);
        let channel = get(node, &format!("/api/channels/{}", escaped(&channels[1]["name"])));
        assert_eq!(channel["consumer_details"], json!([consumers[1]]));
        assert_eq!(get(node, "/api/queues/%2f/own")["owner_pid_details"], channel["connection_details"]);

        let totals = json!({ "connections": 2, "channels": 2, "queues": 2, "consumers": 2 });
        assert_fields(&get(node, "/api/overview")["object_totals"], totals);
        LISTS.iter().for_each(|list| assert_eq!(missing_nodes(node, list), None));
    }

    let path = format!("/api/connections/{}", escaped(&get(&nodes[0], "/api/connections")[0]["name"]));
    expect(&nodes[0], 204, "DELETE", &path, Value::Null);
    let end = in_time("the close", active.next()).await.unwrap().unwrap_err().to_string();
    assert!(end.contains("Closed via management plugin"), "{end}");
    wait_until("the connection to go", || nodes[2].http("GET", &path, None).0 == 404);
    assert_eq!(column(&get(&nodes[0], "/api/connections"), "node"), json!([names[2]]));
    expect(&nodes[1], 204, "DELETE", "/api/connections/username/guest", Value::Null);
    wait_until("the other to go", || get(&nodes[0], "/api/connections") == json!([]));
}

#[test]
fn any_node_shows_the_gauges_and_listeners_of_all_and_renames_the_cluster() {
    let mut nodes = cluster::<2>();
    for _ in 0..2 {
        let pids = json!(nodes.each_ref().map(|node| node.pid().to_string()));
        wait_until("the gauges", || column(&get(&nodes[0], "/api/nodes"), "os_pid") == pids);
        // The connection that was kept to it ends with it.
        nodes[1].kill();
        nodes[1].up();
    }
    let other = get(&nodes[1], &format!("/api/nodes/{}", full_name(&nodes[0])));
    assert_fields(&other, json!({ "running": true, "mem_alarm": false, "db_dir": nodes[0].data_dir() }));
    let ports = column(&get(&nodes[1], "/api/overview")["contexts"], "port");
    assert_eq!(ports, json!(nodes.each_ref().map(|node| node.http_port().to_string())));

    expect(&nodes[0], 204, "PUT", "/api/cluster-name", json!({ "name": "shop" }));
    assert_eq!(get(&nodes[1], "/api/cluster-name"), json!({ "name": "shop" }));
    expect(&nodes[0], 400, "PUT", "/api/cluster-name", json!({}));
    // What members ask each other is not for any user, whatever its tags.
    expect(&nodes[0], 404, "POST", "/member/close-connections", Value::Null);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_frozen_node_is_named_and_holds_up_no_answer() {
    let nodes = cluster::<3>();
    let (asked, frozen) = (&nodes[0], full_name(&nodes[2]));
    let clients = join_all([asked, &nodes[2]].map(Node::client)).await;
    for (client, queue) in clients.iter().zip(["here", "there"]) {
        client.declare(queue).await;
        publish(asked, queue, "x");
    }
    let connections = get(asked, "/api/connections");
    let lost = connections.as_array().unwrap().iter().find(|it| it["node"] == frozen).unwrap();
    let lost = format!("/api/connections/{}", escaped(&lost["name"]));
    nodes[2].freeze();

    // All at once, before the links have noticed. The bound is for a hang, with room for a busy machine.
    let since = Instant::now();
    std::thread::scope(|scope| {
        for path in LISTS.into_iter().chain(["overview", "queues/%2f/here"]) {
            let frozen = &frozen;
            scope.spawn(move || assert_eq!(missing_nodes(asked, path).as_ref(), Some(frozen), "{path}"));
        }
    });
    assert!(since.elapsed() < Duration::from_secs(5));

    assert_eq!(column(&get(asked, "/api/queues"), "messages"), json!([1, null]));
    let there = json!({ "missing_nodes": [frozen], "consumers": null, "messages_details": null });
    assert_fields(&get(asked, "/api/queues/%2f/there"), there);
    assert_fields(&get(asked, "/api/nodes")[2], json!({ "name": frozen, "mem_used": null, "queue_created": null }));
    assert_fields(&get(asked, "/api/overview"), json!({ "missing_nodes": [frozen], "uncounted_queues": 1 }));
    for (method, path) in [("GET", &*lost), ("DELETE", &lost), ("DELETE", "/api/connections/username/nobody")] {
        assert!(expect(asked, 503, method, path, Value::Null)["reason"].as_str().unwrap().contains(&frozen));
    }
    expect(asked, 204, "DELETE", "/api/queues/%2f/here", Value::Null);
    let overview = get(asked, "/api/overview");
    assert_eq!([&overview["queue_totals"], &overview["object_totals"]["consumers"]], [&json!({}), &Value::Null]);

    nodes[2].thaw();
    wait_until("the node", || missing_nodes(asked, "overview").is_none());
    assert_eq!(get(asked, "/api/queues/%2f/there")["messages"], 1);
}
