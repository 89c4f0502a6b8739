//! The routes' shapes and status codes.

use serde_json::json;

use crate::get;
use crate::support::Node;

#[test]
fn a_policy_is_put_read_kept_and_deleted() {
    let mut node = Node::start();
    let (path, definition) = ("/api/policies/%2f/my%20policy", json!({ "max-age": "1D", "ha-mode": "all" }));
    let body = json!({ "pattern": "^ha\\.", "definition": definition });
    assert_eq!([(); 2].map(|()| node.http("PUT", path, Some(&body)).0), [201, 204]);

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
