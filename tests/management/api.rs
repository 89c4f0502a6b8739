//! The routes' shapes and status codes.

use serde_json::{Value, json};

use crate::support::{Node, cluster, wait_for, wait_until};
use crate::{assert_fields, column, full_name, get};

#[test]
fn a_policy_is_put_read_kept_and_deleted() {
    let mut node = Node::start();
    let (path, definition) = ("/api/policies/%2f/my%20policy", json!({ "max-age": "1D", "ha-mode": "all" }));
    let body = json!({ "pattern": "^ha\\.", "definition": definition });
    assert_eq!([(); 2].map(|()| node.http("PUT", path, Some(&body)).0), [201, 204]);
    assert!(node.log().contains(r#"not enforced vhost="/" policy="my policy" keys=["max-age"]"#), "{}", node.log());

    node.kill();
    node.up();
    let stored = json!({
        "vhost": "/", "name": "my policy", "pattern": "^ha\\.", "apply-to": "all", "definition": definition, "priority": 0,
    });
    assert_eq!(get(&node, path), stored);
    for list in ["/api/policies", "/api/policies/", "/api/policies/%2F"] {
        assert_eq!(get(&node, list), json!([stored]));
    }
    assert_eq!(["DELETE", "DELETE", "GET"].map(|method| node.http(method, path, None).0), [204, 404, 404]);
    assert_eq!(node.http("PUT", "/api/policies/other/p", Some(&body)).1["reason"], "vhost_not_found");
}

#[test]
fn a_bad_policy_is_refused_with_its_cause() {
    let node = Node::start();
    for (field, value, cause) in [
        ("pattern", json!("("), "pattern should be regular expression"),
        ("pattern", json!("a".repeat(5000)), "the limit is 4096"),
        ("priority", json!("1"), "priority"),
        ("apply-to", json!("everything"), "classic_queues"),
        ("definition", json!(3), "definition"),
        ("definition", json!({}), "no policy provided"),
        ("definition", json!({ "max-lenght": 1 }), "not recognised policy settings"),
        ("definition", json!({ "max-length": "1" }), "\"1\" is not a valid max-length"),
        ("definition", json!({ "ha-mode": "most" }), "one of all, exactly, nodes"),
        ("definition", json!({ "ha-mode": "exactly", "ha-params": 0 }), "positive integer"),
        ("definition", json!({ "ha-mode": "nodes", "ha-params": [1] }), "list of node names"),
        ("definition", json!({ "ha-params": 2 }), "ha-mode must be specified"),
    ] {
        let mut body = json!({ "pattern": "", "definition": { "ha-mode": "all" } });
        body[field] = value;
        let (status, error) = node.http("PUT", "/api/policies/%2f/p", Some(&body));
        assert!(status == 400 && error["reason"].as_str().unwrap().contains(cause), "{status} {error}");
    }
    assert_eq!(get(&node, "/api/policies"), json!([]));
}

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

    let totals = json!({
        "cluster_name": get(&node, "/api/cluster-name")["name"],
        "object_totals": { "connections": 1, "channels": 1, "queues": 2, "exchanges": 7, "consumers": 0 },
        "queue_totals": { "messages": 3, "messages_ready": 2, "messages_unacknowledged": 1, "messages_delayed": 0 },
    });
    assert_fields(&get(&node, "/api/overview"), totals);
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
    assert_eq!(node, json!({ "name": names[0], "type": "disc", "running": false }));
    let refusal = third.client().await.count("local").await.unwrap_err().to_string();
    assert!(refusal.contains("of durable queue 'local' in vhost '/' is down or inaccessible"), "{refusal}");

    second.kill();
    let alone = mirrored_when("the minority", &|queue| queue["state"] == "minority");
    assert_fields(&alone, json!({ "node": null, "online": names[2..], "messages": null }));
    wait_until("the warning", || third.ctl(&["cluster_status"]).success().contains("cannot reach a majority"));
    third.ctl(&["clear_policy", "ha-all"]).fails_with("cannot reach a majority");
}
