//! Export and import.

use crate::*;

pub fn document() -> Value {
    json!({
        "rabbit_version": "3.13.7",
        "users": [{ "name": "app", "password": PASSWORD, "tags": "monitoring", "limits": { "max-channels": 50 } }],
        "vhosts": [{ "name": "shop", "metadata": { "description": "Shop", "tags": ["eu"], "default_queue_type": "quorum" } }],
        "permissions": [{ "user": "app", "vhost": "shop", "configure": "", "write": ".*", "read": ".*" }],
        "topic_permissions": [{ "user": "app", "vhost": "shop", "exchange": "events", "write": "{username}$", "read": "" }],
        "global_parameters": [{ "name": "cluster_name", "value": "production" }, { "name": "internal_cluster_id", "value": "x" }],
        "parameters": [
            { "vhost": "shop", "component": "vhost-limits", "name": "limits", "value": { "max-queues": 1 } },
            {
                "vhost": "shop", "component": "operator_policy", "name": "cap",
                "value": [["pattern", ""], ["definition", [["max-length", 2]]], ["priority", 0], ["apply-to", "queues"]],
            },
        ],
        "policies": [{ "vhost": "shop", "name": "p", "pattern": "jobs", "definition": { "max-length": 9, "message-ttl": 600000 } }],
        "queues": [
            { "vhost": "shop", "name": "jobs", "durable": true, "auto_delete": false, "arguments": {} },
            { "vhost": "shop", "name": "plain", "durable": true, "arguments": { "x-queue-type": "classic" } },
        ],
        "exchanges": [{ "vhost": "shop", "name": "events", "type": "topic" }],
        "bindings": [
            { "vhost": "shop", "source": "events", "destination": "jobs", "destination_type": "queue", "routing_key": "job.#" },
        ],
    })
}

#[tokio::test(flavor = "multi_thread")]
async fn an_export_rebuilds_another_broker() {
    let (first, second) = (Node::start(), Node::start());
    assert_eq!(first.http("POST", "/api/definitions", Some(&document())).0, 204);
    let jobs = get(&first, "queues/shop/jobs");
    assert_eq!([&jobs["type"], &jobs["policy"], &jobs["operator_policy"]], ["quorum", "p", "cap"]);
    assert_eq!(jobs["effective_policy_definition"], json!({ "max-length": 2, "message-ttl": 600000 }));
    let client = first.client().await;
    let exclusive = QueueDeclareOptions { exclusive: true, ..Default::default() };
    client.declare_with("mine", exclusive, table(&[])).await.unwrap();
    client
        .channel
        .queue_bind("mine".into(), "amq.fanout".into(), "".into(), Default::default(), table(&[]))
        .await
        .unwrap();

    let file = first.home.path().join("definitions.json");
    first.ctl(&["export_definitions", file.to_str().unwrap()]).success();
    second.ctl(&["import_definitions", file.to_str().unwrap()]).success();
    let exported = get(&second, "definitions");
    assert_eq!(exported, get(&first, "definitions"));
    assert_eq!(exported["exchanges"][0]["durable"], true);
    assert!(!exported.to_string().contains("mine"));
    assert_eq!(get(&second, "cluster-name")["name"], "production");
    connect(&second, "app", "shop").await.unwrap();

    let one_vhost = get(&first, "definitions/shop");
    assert_eq!(second.http("POST", "/api/definitions/%2f", Some(&one_vhost)).0, 204);
    assert_eq!(get(&second, "definitions/%2f"), one_vhost);
    assert!(!first.log().contains(PASSWORD));
}

#[test]
fn a_failed_import_changes_nothing() {
    let node = Node::start();
    let before = get(&node, "definitions");
    for (place, value, cause) in [
        ("/bindings/0/destination", json!("absent"), "no queue 'absent' in vhost 'shop'"),
        ("/exchanges/0/type", json!("x-unknown"), "unknown exchange type"),
        ("/queues/1/arguments", json!({ "x-max-length": -1 }), "x-max-length"),
        ("/queues/1/vhost", json!(null), "'plain' names no vhost"),
        ("/permissions/0/user", json!("stranger"), "user 'stranger' not found"),
        ("/permissions/0/read", json!("("), "regular expression"),
        ("/parameters/0/component", json!("shovel"), "no 'shovel'"),
        ("/parameters/0/value", json!({ "max-channels": 1 }), "the limits of a vhost are"),
        ("/vhosts/0/name", json!(""), "a vhost's name is empty"),
        ("/users", json!(3), "users"),
    ] {
        let mut document = document();
        *document.pointer_mut(place).unwrap() = value;
        let (status, error) = node.http("POST", "/api/definitions", Some(&document));
        assert!(status == 400 && error["reason"].as_str().unwrap().contains(cause), "{place}: {status} {error}");
        assert_eq!(get(&node, "definitions"), before, "{place}");
    }
}
