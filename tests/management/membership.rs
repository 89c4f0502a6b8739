//! Adding and removing nodes through another, and watching a replica get its backlog.

use serde_json::{Value, json};

use crate::support::{Node, cluster, wait_for, wait_until};
use crate::{column, expect, get, publish};

fn refusal(node: &Node, method: &str, path: &str, body: Value) -> String {
    expect(node, 400, method, path, body)["reason"].as_str().unwrap().to_owned()
}

#[test]
fn neither_the_last_member_nor_a_node_in_use_gives_up_its_data() {
    let first = Node::start();
    let (used, new) = (Node::start_in(&first.home, "used"), Node::start_in(&first.home, "new"));
    expect(&used, 201, "PUT", "/api/users/app", json!({}));
    assert!(refusal(&first, "POST", "/api/nodes", json!({ "node": "used" })).contains("is not a new node"));
    assert_eq!(column(&get(&used, "/api/users"), "name"), json!(["app", "guest"]));
    assert!(refusal(&first, "POST", "/api/nodes", json!({ "node": "nobody" })).contains("no node named nobody"));

    expect(&first, 201, "PUT", "/api/queues/%2f/q", json!({ "durable": true }));
    let message = json!({ "routing_key": "q", "properties": { "delivery_mode": 2 }, "payload": "kept", "payload_encoding": "string" });
    expect(&first, 200, "POST", "/api/exchanges/%2f/amq.default/publish", message);
    let leave = format!("/api/nodes/{}/leave", first.name);
    assert!(refusal(&first, "POST", &leave, Value::Null).contains("is the only member"));

    expect(&first, 204, "POST", "/api/nodes", json!({ "node": "new" }));
    first.wait_for_cluster(2);
    expect(&first, 204, "POST", &leave, Value::Null);
    assert_eq!(column(&get(&new, "/api/queues/%2f/q/messages"), "payload"), json!(["kept"]));
    assert_eq!(expect(&first, 503, "GET", "/api/login", Value::Null)["error"], "app_not_running");
}

#[test]
fn a_dead_node_stays_if_more_queues_would_go_with_it_than_were_agreed() {
    let [first, mut second, _third] = cluster();
    expect(&second, 201, "PUT", "/api/queues/%2f/only", json!({ "durable": true }));
    second.kill();
    let path = format!("/api/nodes/{}", second.name);
    wait_until("it is down", || column(&get(&first, "/api/concerns")["concerns"], "kind") == json!(["down"]));
    assert_eq!(column(&get(&first, &format!("{path}/sole-copies")), "name"), json!(["only"]));
    assert!(
        refusal(&first, "DELETE", &format!("{path}?max_deleted_queues=0"), Value::Null).contains("nothing was changed")
    );
    expect(&first, 200, "DELETE", &format!("{path}?max_deleted_queues=1"), Value::Null);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_replica_shows_how_much_it_has_yet_to_copy() {
    let mut first = crate::support::unstarted();
    first.up_with("mirroring_sync_max_throughput = 8MB");
    let _second = Node::start_in(&first.home, "second");
    expect(&first, 204, "POST", "/api/nodes", json!({ "node": "second" }));

    let client = first.client().await;
    client.declare("ha.q").await;
    client.declare("busy").await;
    client.publish("ha.q", 0..3000, 10_000).await;
    first.set_ha_policy();

    let copy = || {
        // Only a node that has traffic holds back.
        publish(&first, "busy", "");
        get(&first, "/api/queues/%2f/ha.q")["replicas"].as_array()?.iter().find(|it| it["state"] != "leader").cloned()
    };
    let left =
        wait_for("a part is copied", || copy()?["messages_to_copy"].as_u64().filter(|left| (1..3000).contains(left)));
    assert_eq!(column(&get(&first, "/api/queues?concern=syncing"), "name"), json!(["ha.q"]));
    wait_until("more is copied", || copy().is_some_and(|copy| copy["messages_to_copy"].as_u64() < Some(left)));
    let done = wait_for("all is copied", || copy().filter(|copy| copy["state"] == "in_sync"));
    assert_eq!(done["messages_to_copy"], Value::Null);
}
