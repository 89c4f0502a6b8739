//! Health checks, alarms and what nodes report.

use serde_json::{Value, json};

use crate::support::{Home, Node, cluster, wait_until};
use crate::{assert_fields, column, expect, full_name, get, publish};

fn check(node: &Node, name: &str) -> u16 {
    node.http("GET", &format!("/api/health/checks/{name}"), None).0
}

#[test]
fn listeners_are_checked_by_port_and_by_protocol() {
    let node = Node::start();
    let own_port = format!("port-listener/{}", node.amqp_port());
    let checks =
        [&own_port, "port-listener/1", "port-listener/x", "protocol-listener/amqp091", "protocol-listener/mqtt"];
    assert_eq!(checks.map(|name| check(&node, name)), [200, 503, 400, 200, 503]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_at_its_connection_limit_is_not_ready() {
    let mut node = Node::new(&Home::new(), "full");
    node.up_with("connection_max = 1\n");
    let checks =
        || ["ready-to-serve-clients", "below-node-connection-limit", "is-in-service"].map(|it| check(&node, it));
    wait_until("room", || checks() == [200; 3]);
    let _client = node.client().await;
    assert_eq!(checks(), [503, 503, 200]);
}

#[test]
fn what_older_tools_ask_for_is_answered() {
    let node = Node::start();
    let paths = ["", &full_name(&node), "stranger"].map(|name| format!("/api/healthchecks/node/{name}"));
    assert_eq!(paths.map(|path| node.http("GET", &path, None).0), [200, 200, 404]);
    assert_eq!(get(&node, "/api/overview")["contexts"][0]["port"], node.http_port().to_string());
}

#[test]
fn aliveness_tests_can_overlap_and_leave_nothing_behind() {
    let node = Node::start();
    let test = || assert_eq!(get(&node, "/api/aliveness-test/%2f"), json!({ "status": "ok" }));
    std::thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(|| (0..10).for_each(|_| test())))));
    test();
    assert_eq!(get(&node, "/api/queues"), json!([]));
}

#[test]
fn a_memory_alarm_shows_on_every_node_and_refuses_publishes() {
    let [full, other] = cluster();
    expect(&other, 201, "PUT", "/api/queues/%2f/q", json!({}));
    expect(&full, 401, "PUT", "/api/control/memory-watermark", json!({ "relative": 0 }));
    full.ctl(&["set_vm_memory_high_watermark", "0"]).success();
    wait_until("the alarm", || check(&other, "alarms") == 503);
    assert_eq!([check(&full, "local-alarms"), check(&other, "local-alarms")], [503, 200]);

    let alarm = json!({ "type": "resource_limit", "resource": "memory", "node": full_name(&full) });
    assert_eq!(get(&other, "/api/cluster-status")["alarms"], json!([alarm]));
    assert_fields(&get(&other, "/api/nodes")[0], json!({ "mem_alarm": true, "mem_limit": 0 }));
    assert_fields(&get(&full, "/api/nodes")[0], json!({ "mem_limit": 0, "os_pid": full.pid().to_string() }));
    let message = json!({ "routing_key": "q", "properties": {}, "payload": "", "payload_encoding": "string" });
    expect(&other, 503, "POST", "/api/exchanges/%2f/amq.default/publish", message);

    full.ctl(&["set_vm_memory_high_watermark", "absolute", "2GB"]).success();
    wait_until("the end of the alarm", || check(&other, "alarms") == 200);
    publish(&other, "q", "accepted");
}

#[test]
fn a_node_is_quorum_critical_once_another_is_down() {
    let [first, mut second, mut third] = cluster();
    expect(
        &first,
        201,
        "PUT",
        "/api/queues/%2f/q",
        json!({ "durable": true, "arguments": { "x-queue-type": "quorum" } }),
    );
    wait_until("three members", || check(&first, "node-is-quorum-critical") == 200);
    third.kill();
    wait_until("the warning", || check(&first, "node-is-quorum-critical") == 503);
    let failure = expect(&first, 503, "GET", "/api/health/checks/node-is-quorum-critical", Value::Null);
    assert_eq!(column(&failure["queues"], "name"), json!(["q"]));

    let leaders = |scope| check(&first, &format!("quorum-queues-without-elected-leaders/{scope}"));
    assert_eq!([leaders("all-vhosts"), check(&first, "reached-target-cluster-size")], [200; 2]);
    second.kill();
    wait_until("the minority", || leaders("all-vhosts") == 503 && check(&first, "reached-target-cluster-size") == 503);
    assert_eq!(["vhost/%2f/pattern/q", "all-vhosts/pattern/other", "vhost/absent"].map(leaders), [503, 200, 404]);
}

#[test]
fn the_last_node_with_a_queues_messages_is_sync_critical() {
    let [first, mut second] = cluster();
    first.set_ha_policy();
    expect(&first, 201, "PUT", "/api/queues/%2f/ha.q", json!({ "durable": true }));
    wait_until("the mirror", || check(&first, "node-is-mirror-sync-critical") == 200);
    second.kill();
    wait_until("the warning", || check(&first, "node-is-mirror-sync-critical") == 503);
}
