//! Declaring, altering and deleting, and who may.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;
use crate::support::{self, cluster, wait_until};

#[test]
fn a_super_stream_is_declared_whole_or_not_at_all() {
    let node = Node::start();
    declare(&node, "plain", json!({}));
    declare(&node, "orders", json!({ "partitions": 11, "arguments": { "x-max-age": "1D" } }));
    expect(&node, 204, "PUT", "orders", json!({ "partitions": 11, "arguments": { "x-max-age": "1D" } }));
    let orders = get(&node, "orders");
    assert_eq!(column(&orders["partitions"], "name"), Value::from_iter((0..11).map(|it| format!("orders-{it}"))));
    assert_eq!((&orders["records"], &orders["partitions"][10]["settings"]["max-age"]), (&json!(0), &json!("1D")));
    assert_eq!(get(&node, "orders-3")["super_stream"], "orders");

    assert_eq!(node.http("PUT", "/api/queues/%2f/clash-1", Some(&json!({ "durable": true }))).0, 201);
    for (name, body, cause) in [
        ("clash", json!({ "partitions": 3 }), "inequivalent arg 'x-queue-type'"),
        ("orders", json!({ "partitions": 12 }), "exists with 11 partitions"),
        ("orders", json!({}), "exists with 11 partitions"),
        ("plain", json!({ "partitions": 2 }), "exists without partitions"),
        ("amq.direct", json!({ "partitions": 2 }), "is no super stream"),
        ("new", json!({ "partitions": 0 }), "from 1 to 500"),
        ("new", json!({ "partitions": u64::MAX }), "from 1 to 500"),
        ("new", json!({ "partition": 2 }), "unknown field"),
        ("new", json!({ "binding-keys": "a, a" }), "given twice"),
        ("new", json!({ "binding-keys": "a", "partitions": 1 }), "not both"),
        ("new", json!({ "partitions": 2, "arguments": { "x-stream-compression": "zip" } }), "x-stream-compression"),
    ] {
        assert_refused(&node, "PUT", name, body, cause);
    }
    assert_eq!(column(&support::get(&node, "streams"), "name"), json!(["orders", "plain"]));
    assert_eq!(node.http("GET", "/api/exchanges/%2f/clash", None).0, 404);

    let (path, keys) = ("/api/stream/super-streams/%2f/regions", json!({ "binding-keys": "eu, amer" }));
    assert_eq!([Some(&json!({})), Some(&keys)].map(|body| node.http("PUT", path, body).0), [400, 204]);
    assert_eq!(column(&get(&node, "regions")["partitions"], "binding_key"), json!(["eu", "amer"]));
    assert_refused(&node, "DELETE", "regions-eu", Value::Null, "a partition of the super stream 'regions'");
    assert_eq!([(); 2].map(|()| node.http("DELETE", path, None).0), [204, 404]);
    ["orders", "plain"].into_iter().for_each(|name| drop(expect(&node, 204, "DELETE", name, Value::Null)));
    assert_eq!(column(&support::get(&node, "queues"), "name"), json!(["clash-1"]));
}

#[test]
fn altering_takes_over_the_policy_and_touches_no_other_stream() {
    let node = Node::start();
    let policy = json!({ "pattern": "^a", "definition": { "max-age": "2D" }, "priority": 7 });
    assert_eq!(node.http("PUT", "/api/policies/%2f/all", Some(&policy)).0, 201);
    declare(&node, "a.b", json!({ "partitions": 2, "arguments": { "x-max-length-bytes": 1000 } }));
    ["a.b-2", "axb-0"].into_iter().for_each(|name| declare(&node, name, json!({})));
    let setting = |name: &str, key: &str| get(&node, name)["partitions"][0]["settings"][key].clone();

    expect(&node, 204, "PATCH", "a.b", json!({ "set": { "stream-compression": "lz4" } }));
    assert_eq!(["a.b-1", "a.b-2", "axb-0"].map(|name| setting(name, "stream-compression")), ["lz4", "none", "none"]);
    assert_eq!(setting("a.b", "max-age"), "2D");
    expect(&node, 204, "PATCH", "a.b", json!({ "unset": ["max-age"] }));
    assert_eq!(setting("a.b", "max-age"), Value::Null);
    for (body, cause) in [
        (json!({ "set": { "message-ttl": 5 } }), "'message-ttl' is not a setting of streams"),
        (json!({ "set": { "stream-min-dirty-ratio": 2 } }), "stream-min-dirty-ratio"),
        (json!({ "unset": ["max-length-bytes"] }), "was declared as an argument"),
        (json!({ "unset": ["stream-compression"] }), "follows the policy 'all'"),
        (json!({ "set": { "max-age": "1h" }, "replicas": 2 }), "from 1 to 1"),
    ] {
        assert_refused(&node, "PATCH", "a.b", body, cause);
    }
    assert_eq!(setting("a.b", "max-age"), Value::Null);
    expect(&node, 204, "DELETE", "a.b", Value::Null);
    assert_eq!(column(&support::get(&node, "policies"), "name"), json!(["all"]));
}

#[test]
fn partitions_spread_over_a_cluster_and_any_node_serves_them() {
    let nodes = cluster::<3>();
    nodes[0].wait_for_cluster(3);
    declare(&nodes[0], "s", json!({ "partitions": 3, "arguments": { "x-initial-cluster-size": 1 } }));
    let leaders = column(&get(&nodes[1], "s")["partitions"], "leader");
    assert!(leaders[0] != leaders[1] && leaders[1] != leaders[2] && leaders[0] != leaders[2], "{leaders}");
    for replicas in [1, 3, 2] {
        expect(&nodes[1], 204, "PATCH", "s", json!({ "replicas": replicas }));
        wait_until("the replicas", || {
            let members = column(&get(&nodes[2], "s")["partitions"], "members");
            members.as_array().unwrap().iter().all(|members| members.as_array().unwrap().len() == replicas)
        });
        for round in 0..12 {
            let value = format!("{replicas}/{round}");
            produce(&nodes[round % 3], "s", &format!("k,{value}"));
            nodes.iter().for_each(|node| assert_eq!(get(node, "s/latest?key=k")["record"]["payload"], value));
        }
    }
}

#[test]
fn each_route_needs_what_amqp_would() {
    let node = Node::start();
    declare(&node, "s", json!({ "partitions": 2 }));
    produce(&node, "s", "k,v");
    let put = |path: &str, body: Value| assert!(node.http("PUT", path, Some(&body)).0 < 300);
    put("/api/users/ann", json!({ "password": "p", "tags": "management" }));
    let login = format!("Basic {}", BASE64_STANDARD.encode("ann:p"));
    for (method, path, body, needed) in [
        ("GET", "s/records?partition=s-0", json!({}), ["", "", "^s-0$"]),
        ("GET", "s/latest?key=k", json!({}), ["", "", "^s-"]),
        ("POST", "s/lines", json!("line"), ["", "^s$", ""]),
        ("PUT", "s/positions/c", json!({ "to": 0 }), ["", "", "^s-"]),
        ("DELETE", "s/positions/c", json!({}), ["", "", "^s-"]),
        ("PUT", "t", json!({ "partitions": 2 }), ["^t", "^t-", "^t$"]),
        ("PATCH", "s", json!({}), ["^s", "", ""]),
        ("DELETE", "t", json!({}), ["^t", "", ""]),
    ] {
        let status_with = |[configure, write, read]: [&str; 3]| {
            put("/api/permissions/%2f/ann", json!({ "configure": configure, "write": write, "read": read }));
            node.http_with(&login, method, &format!("/api/streams/%2f/{path}"), Some(&body)).0
        };
        for right in (0..3).filter(|right| !needed[*right].is_empty()) {
            let all_but_one = std::array::from_fn(|index| if index == right { "^$" } else { ".*" });
            assert_eq!(status_with(all_but_one), 401, "{method} {path} with {all_but_one:?}");
        }
        assert!(status_with(needed) < 300, "{method} {path}");
    }
    put("/api/permissions/%2f/ann", json!({ "configure": ".*", "write": ".*", "read": ".*" }));
    for body in [json!({ "set": { "max-age": "1s" } }), json!({ "replicas": 1 })] {
        assert_eq!(node.http_with(&login, "PATCH", "/api/streams/%2f/s", Some(&body)).0, 401, "{body}");
    }
}
