//! What `/metrics` says, and to whom. A real parser reads it in `tests/clients`.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::support::{Home, Node, Ports, cluster, wait_for, wait_until};

const GUEST: Option<&str> = Some("guest:guest");

fn request(port: u16, host: &str, path: &str, login: Option<&str>) -> (u16, String) {
    let login = login.map(|it| format!("Authorization: Basic {}\r\n", BASE64_STANDARD.encode(it))).unwrap_or_default();
    let (mut socket, mut response) = (TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap(), String::new());
    socket.write_all(format!("GET {path} HTTP/1.0\r\nHost: {host}\r\n{login}\r\n").as_bytes()).unwrap();
    socket.read_to_string(&mut response).unwrap();
    (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.to_owned())
}

fn scrape(node: &Node, path: &str) -> String {
    let (status, text) = request(node.http_port(), "localhost", path, GUEST);
    assert_eq!(status, 200, "{text}");
    text
}

/// Of the first series that begins so.
fn value(text: &str, series: &str) -> Option<f64> {
    let line = text.lines().find(|line| line.strip_prefix(series).is_some_and(|rest| !rest.starts_with('_')))?;
    line.rsplit(' ').next()?.parse().ok()
}

#[track_caller]
fn await_value(node: &Node, path: &str, series: &str, expected: f64) {
    wait_until(&format!("{series} {expected}"), || value(&scrape(node, path), series) == Some(expected));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_three_views_agree_and_totals_outlast_a_queue() {
    let node = Node::start();
    let client = node.client().await;
    client.declare("orders").await;
    client.publish("orders", 0..7, 100).await;
    await_value(&node, "/metrics", "rabbitmq_global_messages_confirmed_total{protocol=\"amqp091\"}", 7.0);
    let sums = scrape(&node, "/metrics");
    assert!(!sums.contains("orders"));
    for (series, expected) in [
        ("rabbitmq_queue_messages_ready", 7.0),
        ("rabbitmq_queue_messages_bytes", 700.0),
        ("rabbitmq_global_publishers", 1.0),
        ("rabbitmq_connections", 1.0),
        ("rabbitmq_queues", 1.0),
        ("leveret_has_majority", 1.0),
    ] {
        assert_eq!(value(&sums, series), Some(expected), "{series}");
    }
    let syncs = value(&sums, "leveret_sync_duration_seconds_count");
    assert!(syncs > Some(0.0) && syncs == value(&sums, "leveret_sync_duration_seconds_bucket{le=\"+Inf\"}"));

    let labels = r#"{vhost="/",queue="orders"}"#;
    await_value(&node, "/metrics/per-object", &format!("rabbitmq_queue_messages_published_total{labels}"), 7.0);
    let detailed = scrape(&node, "/metrics/detailed?family=queue_coarse_metrics&family=vhost_status&vhost=%2f");
    assert_eq!(value(&detailed, &format!("rabbitmq_detailed_queue_messages{labels}")), Some(7.0));
    assert!(detailed.contains("rabbitmq_cluster_vhost_status") && !detailed.contains("consumers"), "{detailed}");
    assert!(!scrape(&node, "/metrics/detailed?family=queue_coarse_metrics&vhost=other").contains("orders"));

    node.http("DELETE", "/api/queues/%2f/orders", None);
    assert!(!scrape(&node, "/metrics/per-object").contains("orders"));
    assert_eq!(value(&scrape(&node, "/metrics"), "rabbitmq_queue_messages_published_total"), Some(7.0));
}

#[test]
fn the_http_port_gives_sums_to_local_callers_and_names_only_to_monitoring_users() {
    let node = Node::start();
    for tag in ["management", "monitoring"] {
        node.http("PUT", &format!("/api/users/{tag}"), Some(&json!({ "password": "secret", "tags": tag })));
    }
    for (host, path, login, status) in [
        ("localhost", "/metrics", None, 200),
        ("broker.example", "/metrics", None, 401),
        ("broker.example", "/metrics", Some("monitoring:secret"), 200),
        ("localhost", "/metrics/per-object", None, 401),
        ("localhost", "/metrics/detailed?family=queue_metrics", None, 401),
        ("localhost", "/metrics/per-object", Some("management:secret"), 401),
        ("localhost", "/metrics/per-object", Some("monitoring:secret"), 200),
    ] {
        assert_eq!(request(node.http_port(), host, path, login).0, status, "{host}{path} as {login:?}");
    }
}

#[test]
fn prometheus_has_a_port_of_its_own_that_shows_what_the_settings_allow() {
    for (setting, sums, names, has_names_by_default) in [
        ("", 200, 401, false),
        ("prometheus.authentication.enabled = true", 401, 401, false),
        ("prometheus.authentication.enabled = false", 200, 200, false),
        ("prometheus.return_per_object_metrics = true", 200, 200, true),
    ] {
        let (mut node, ports) = (Node::new(&Home::new(), "leveret"), Ports::reserve());
        let file = node.home.path().join("test.conf");
        std::fs::write(&file, format!("prometheus.tcp.port = {}\n{setting}\n", ports.first)).unwrap();
        node.spawn(node.command().arg("--config").arg(file));
        node.wait_until_serving();
        node.http("PUT", "/api/queues/%2f/orders", Some(&json!({})));
        let ask = |path, login| request(ports.first, "localhost", path, login);
        assert_eq!([ask("/metrics", None).0, ask("/metrics/per-object", None).0], [sums, names], "{setting}");
        assert_eq!(ask("/metrics", GUEST).1.contains("orders"), has_names_by_default, "{setting}");
        assert_eq!(ask("/api/overview", GUEST).0, 404);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lost_node_shows_in_elections_lag_and_availability() {
    let mut nodes: [Node; 3] = cluster();
    let client = nodes[0].client().await;
    client.declare("local").await;
    client.declare_quorum("q").await;
    assert_eq!(nodes[1].wait_for_members("q", 3), 0);
    let total = |nodes: &[Node], series| -> f64 {
        nodes.iter().map(|node| value(&scrape(node, "/metrics"), series).unwrap()).sum()
    };
    let elections = total(&nodes[1..], "leveret_elections_won_total");

    nodes[0].kill();
    nodes[1].client().await.publish("q", 0..5, 16).await;
    wait_until("an election", || total(&nodes[1..], "leveret_elections_won_total") > elections);
    await_value(&nodes[1], "/metrics", "rabbitmq_unreachable_cluster_peers_count", 1.0);
    await_value(&nodes[1], "/metrics", "leveret_queues_unavailable", 1.0);
    assert_eq!(total(&nodes[1..], "leveret_queues_degraded"), 1.0);
    let lagging = r#"leveret_queue_replica_lag_entries{vhost="/",queue="q",replica="node1@"#;
    let lag =
        wait_for("the lag", || nodes[1..].iter().find_map(|it| value(&scrape(it, "/metrics/per-object"), lagging)));
    assert!(lag > 0.0);

    nodes[0].up();
    wait_until("the replica to catch up", || total(&nodes, "leveret_max_replica_lag_entries") == 0.0);
    assert_eq!(total(&nodes, "rabbitmq_queue_messages"), 5.0);
}
