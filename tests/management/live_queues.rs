//! Queues, their counts and their replicas.

use serde_json::{Value, json};

use crate::support::{Node, cluster, wait_for, wait_until};
use crate::{assert_fields, column, expect, full_name, get, publish};

#[tokio::test(flavor = "multi_thread")]
async fn queues_are_shown_with_live_counts() {
    let node = Node::start();
    let (client, name) = (node.client().await, full_name(&node));
    client.declare("jobs/1").await;
    client.declare_quorum("audit").await;
    client.publish("jobs/1", 0..3, 16).await;
    client.channel.basic_get("jobs/1".into(), Default::default()).await.unwrap().unwrap();

    let jobs = get(&node, "/api/queues/%2f/jobs%2f1");
    let expected = json!({
        "name": "jobs/1", "vhost": "/", "type": "classic", "durable": true, "auto_delete": false, "exclusive": false,
        "arguments": {}, "policy": null, "effective_policy_definition": {}, "state": "running",
        "node": name, "members": [name], "online": [name], "leader": name,
        "messages": 3, "messages_ready": 2, "messages_unacknowledged": 1, "consumers": 0,
    });
    assert_fields(&jobs, expected);
    let all = get(&node, "/api/queues");
    assert_fields(&all[0], json!({ "name": "audit", "type": "quorum", "arguments": { "x-queue-type": "quorum" } }));
    assert_fields(&all[1], json!({ "name": "jobs/1", "messages": 3 }));
    assert_eq!(column(&get(&node, "/api/queues/%2f"), "name"), column(&all, "name"));

    assert_eq!(column(&get(&node, "/api/queues/detailed"), "name"), column(&all, "name"));
    let plain = get(&node, "/api/queues?disable_stats=true");
    assert_fields(&plain[1], json!({ "messages": 3, "message_stats": null, "messages_details": null }));

    let overview = get(&node, "/api/overview");
    let objects = json!({ "connections": 1, "channels": 1, "queues": 2, "exchanges": 7, "consumers": 0 });
    assert_fields(&overview, json!({ "object_totals": objects, "missing_nodes": null, "uncounted_queues": null }));
    let totals = json!({ "messages": 3, "messages_ready": 2, "messages_unacknowledged": 1, "messages_delayed": 0 });
    assert_fields(&overview["queue_totals"], totals);
    for missing in ["/api/queues/%2f/absent", "/api/queues/absent", "/api/nodes/absent", "/api/absent"] {
        let not_found = json!({ "error": "Object Not Found", "reason": "Not Found" });
        assert_eq!(node.http("GET", missing, None), (404, not_found));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn any_node_shows_mirrors_and_what_it_cannot_reach() {
    let [mut first, mut second, third] = cluster();
    let names = [&first, &second, &third].map(full_name);
    let client = first.client().await;
    client.declare("ha.jobs").await;
    client.declare("local").await;
    client.publish("ha.jobs", 0..5, 16).await;
    second.ctl(&["set_policy", "ha-all", r"^ha\.", r#"{"ha-mode":"all"}"#]).success();

    let mirrored_when = |what, holds: &dyn Fn(&Value) -> bool| {
        wait_for(what, || Some(get(&third, "/api/queues/%2f/ha.jobs")).filter(holds))
    };
    let synchronised = mirrored_when("mirrors", &|queue| queue["synchronised_slave_nodes"] == json!(names[1..]));
    let expected = json!({
        "node": names[0], "members": names, "online": names, "slave_nodes": names[1..], "messages": 5,
        "type": "classic", "policy": "ha-all", "effective_policy_definition": { "ha-mode": "all" },
    });
    assert_fields(&synchronised, expected);

    first.kill();
    let survived = mirrored_when("a new leader", &|queue| queue["state"] == "running" && queue["node"] != names[0]);
    assert_fields(&survived, json!({ "members": names, "online": names[1..], "messages": 5 }));
    let local = get(&third, "/api/queues/%2f/local");
    assert_fields(&local, json!({ "state": "down", "node": names[0], "messages": null }));
    let node = get(&third, &format!("/api/nodes/{}", names[0]));
    assert_eq!(node, json!({ "name": names[0], "type": "disc", "running": false, "being_drained": false }));
    let refusal = third.client().await.count("local").await.unwrap_err().to_string();
    assert!(refusal.contains("of durable queue 'local' in vhost '/' is down or inaccessible"), "{refusal}");

    second.kill();
    let alone = mirrored_when("the minority", &|queue| queue["state"] == "minority");
    assert_fields(&alone, json!({ "node": null, "online": names[2..], "messages": null }));
    wait_until("the warning", || third.ctl(&["cluster_status"]).success().contains("cannot reach a majority"));
    third.ctl(&["clear_policy", "ha-all"]).fails_with("cannot reach a majority");
}

#[test]
fn queues_start_where_they_are_put_and_any_node_sorts_them_by_their_counts() {
    let nodes = cluster::<3>();
    let names = nodes.each_ref().map(full_name);
    for (queue, kind, home, count) in [("a", "classic", 1, 2), ("b", "quorum", 2, 3), ("c", "classic", 0, 1)] {
        let body = json!({ "durable": true, "node": names[home], "arguments": { "x-queue-type": kind } });
        expect(&nodes[0], 201, "PUT", &format!("/api/queues/%2f/{queue}"), body);
        (0..count).for_each(|_| publish(&nodes[0], queue, "x"));
    }
    for node in &nodes {
        let page = get(node, "/api/queues?page=1&page_size=2&sort=messages&sort_reverse=true");
        assert_eq!(column(&page["items"], "messages"), json!([3, 2]));
        assert_eq!(column(&page["items"], "node"), json!([names[2], names[1]]));
        assert_eq!(page["items"][0]["message_stats"]["publish"], 3);
    }
    let lag = json!({ &names[0]: 0, &names[1]: 0 });
    wait_until("the replicas", || get(&nodes[0], "/api/queues/%2f/b")["replica_lag"] == lag);

    let refusal = expect(&nodes[0], 400, "PUT", "/api/queues/%2f/d", json!({ "node": "absent@nowhere" }));
    assert_eq!(refusal["reason"], "Node absent@nowhere could not be contacted");
    expect(&nodes[0], 204, "POST", "/api/queues/%2f/b/actions", json!({ "action": "sync" }));
    expect(&nodes[0], 400, "POST", "/api/queues/%2f/b/actions", json!({ "action": "cancel_sync" }));
}

#[test]
fn looking_at_a_queue_does_not_keep_it_from_expiring() {
    let node = Node::start();
    expect(&node, 201, "PUT", "/api/queues/%2f/q", json!({ "arguments": { "x-expires": 500 } }));
    wait_until("the queue to expire", || node.http("GET", "/api/queues/%2f/q", None).0 == 404);
}
