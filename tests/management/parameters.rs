//! Parameters and global parameters.

use serde_json::{Value, json};

use crate::support::Node;
use crate::{column, expect, get};

#[test]
fn limits_and_operator_policies_are_parameters_too() {
    let node = Node::start();
    let (limits, policy) = ("/api/parameters/vhost-limits/%2f/limits", "/api/parameters/operator_policy/%2f/cap");
    let terms = json!({ "pattern": "^a", "apply-to": "queues", "definition": { "max-length": 1 }, "priority": 2 });
    expect(&node, 201, "PUT", policy, json!({ "value": terms }));
    expect(&node, 201, "PUT", limits, json!({ "value": { "max-queues": 5 } }));
    expect(&node, 204, "PUT", limits, json!({ "value": { "max-connections": 6 } }));
    expect(&node, 400, "PUT", limits, json!({ "value": { "max-queues": 7, "max-channels": 8 } }));
    assert_eq!(get(&node, "/api/vhost-limits"), json!([{ "vhost": "/", "value": { "max-connections": 6 } }]));
    assert_eq!(get(&node, "/api/operator-policies/%2f/cap")["priority"], 2);
    assert_eq!(
        get(&node, policy),
        json!({ "vhost": "/", "component": "operator_policy", "name": "cap", "value": terms })
    );
    for (list, names) in
        [("", json!(["cap", "limits"])), ("/vhost-limits/%2f", json!(["limits"])), ("/other", json!([]))]
    {
        assert_eq!(column(&get(&node, &format!("/api/parameters{list}")), "name"), names);
    }

    for path in [limits, policy] {
        assert_eq!(["DELETE", "DELETE", "GET"].map(|method| node.http(method, path, None).0), [204, 404, 404]);
    }
    let refusal = expect(&node, 400, "PUT", "/api/parameters/federation-upstream/%2f/u", json!({ "value": {} }));
    assert!(refusal["reason"].as_str().unwrap().contains("component federation-upstream not found"), "{refusal}");
    expect(&node, 404, "GET", "/api/parameters/shovel/absent", Value::Null);
}

#[test]
fn global_parameters_keep_any_value_and_name_the_cluster() {
    let mut node = Node::start();
    let (path, value) = ("/api/global-parameters/site", json!({ "racks": [1, 2.5, null], "name": "Zürich" }));
    expect(&node, 201, "PUT", path, json!({ "value": value }));
    expect(&node, 400, "PUT", path, json!({}));
    expect(&node, 204, "PUT", "/api/global-parameters/cluster_name", json!({ "value": "north" }));
    expect(&node, 400, "PUT", "/api/global-parameters/cluster_name", json!({ "value": 1 }));
    node.kill();
    node.up();
    assert_eq!(column(&get(&node, "/api/global-parameters"), "value"), json!(["north", value]));
    assert_eq!(get(&node, "/api/cluster-name")["name"], "north");
    assert_eq!(["DELETE", "DELETE", "GET"].map(|method| node.http(method, path, None).0), [204, 404, 404]);
}
