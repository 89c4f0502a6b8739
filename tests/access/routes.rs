//! What each tag allows over HTTP, and what bad input gets.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::*;

fn http_as(node: &Node, user: &str, request: &str, body: &Value) -> (u16, String) {
    let (login, body) = (BASE64_STANDARD.encode(format!("{user}:{PASSWORD}")), body.to_string());
    let head = format!("{request} HTTP/1.0\r\nAuthorization: Basic {login}\r\nContent-Length: {}", body.len());
    let mut socket = TcpStream::connect((Ipv4Addr::LOCALHOST, node.http_port())).unwrap();
    socket.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
    let mut response = String::new();
    socket.read_to_string(&mut response).unwrap();
    (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.to_owned())
}

#[test]
fn tags_and_permissions_decide_together() {
    const TAGS: [&str; 5] = ["none", "management", "policymaker", "monitoring", "administrator"];
    let node = Node::start();
    put(&node, "vhosts/other", json!({}));
    for tag in TAGS {
        add_user(&node, tag, "%2f", ["^own", "", ""]);
        put(&node, &format!("users/{tag}"), json!({ "password": PASSWORD, "tags": [tag] }));
    }
    let body = json!({
        "pattern": "", "definition": { "max-length": 1 }, "configure": "", "write": "", "read": "", "value": 9,
        "exchange": "x", "password": "p", "routing_key": "",
    });
    for (request, expected) in [
        ("GET /api/vhosts", "management policymaker monitoring administrator"),
        ("GET /api/policies/other", "administrator"),
        ("GET /api/exchanges/other", "administrator"),
        ("GET /api/vhost-limits/other", "monitoring administrator"),
        ("GET /api/parameters", "policymaker administrator"),
        ("GET /api/parameters/shovel/other", "administrator"),
        ("PUT /api/global-parameters/g", "policymaker administrator"),
        ("POST /api/vhosts/other/deletion/protection", "administrator"),
        ("PUT /api/policies/%2f/p", "policymaker administrator"),
        ("PUT /api/policies/other/p", "administrator"),
        ("DELETE /api/policies/other/p", "administrator"),
        ("PUT /api/operator-policies/%2f/p", "administrator"),
        ("POST /api/policies/%2f/p/preview", "policymaker administrator"),
        ("POST /api/policies/other/p/preview", "administrator"),
        ("GET /api/operator-policies/%2f/p/preview-clearing", "administrator"),
        ("POST /api/exchanges/%2f/amq.topic/route", "management policymaker monitoring administrator"),
        ("POST /api/exchanges/other/amq.topic/route", "administrator"),
        ("GET /api/concerns/other", "administrator"),
        ("POST /api/nodes/leveret/revive", "administrator"),
        ("GET /api/nodes/leveret/sole-copies", "administrator"),
        ("PUT /api/queues/%2f/own", "management policymaker monitoring administrator"),
        ("PUT /api/queues/%2f/foreign", ""),
        ("PUT /api/queues/other/own", ""),
        ("PUT /api/vhosts/new", "administrator"),
        ("PUT /api/users/new", "administrator"),
        ("PATCH /api/control/users/new", "administrator"),
        ("GET /api/users/management", "administrator"),
        ("PUT /api/permissions/other/new", "administrator"),
        ("PUT /api/topic-permissions/other/new", "administrator"),
        ("PUT /api/vhost-limits/%2f/max-queues", "administrator"),
        ("PUT /api/user-limits/new/max-channels", "administrator"),
        ("GET /api/definitions/%2f", "administrator"),
        ("POST /api/definitions", "administrator"),
    ] {
        let is_allowed = |tag: &&str| match http_as(&node, tag, request, &body) {
            (200 | 201 | 204, _) => true,
            (401, _) => false,
            other => panic!("{request} as {tag}: {other:?}"),
        };
        assert_eq!(Vec::from_iter(TAGS.into_iter().filter(is_allowed)).join(" "), expected, "{request}");
    }
    let limits = json!({ "value": { "max-queues": 99 } });
    for request in ["PUT /api/parameters/vhost-limits/%2f/limits", "DELETE /api/parameters/operator_policy/%2f/p"] {
        assert_eq!(["policymaker", "administrator"].map(|tag| http_as(&node, tag, request, &limits).0), [401, 204]);
    }
    let sees_other = |tag| http_as(&node, tag, "GET /api/vhosts", &body).1.contains(r#""name":"other""#);
    assert_eq!(["policymaker", "monitoring"].map(sees_other), [false, true]);
}

#[test]
fn putting_a_user_without_a_password_clears_it() {
    let node = Node::start();
    for (body, status) in [(json!({ "password": PASSWORD, "tags": "management" }), 200), (json!({}), 401)] {
        put(&node, "users/app", body);
        assert_eq!(http_as(&node, "app", "GET /api/whoami", &json!({})).0, status);
    }
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let node = Node::start();
    let policy = |definition, apply_to| json!({ "pattern": "", "definition": definition, "apply-to": apply_to });
    for (path, body, cause) in [
        ("users/u", json!({ "password_hash": "!" }), "not base64"),
        ("users/u", json!({ "password_hash": "AAAA" }), "wrong length"),
        ("users/u", json!({ "password": "p", "password_hash": "AAAA" }), "both_password_and_password_hash"),
        ("users/u", json!({ "password": "p", "hashing_algorithm": "crc" }), "hashing_algorithm"),
        ("users/u", json!({ "password": "p", "tags": 1 }), "list of tags"),
        ("users/u", json!({ "password": 1234 }), "password: a password and its hash must be strings"),
        ("users/u", json!({ "password": "p", "limits": { "max-queues": 1 } }), "the limits of a user are"),
        ("vhosts/v", json!({ "tracing": true }), "no tracing"),
        (&format!("users/{}", "u".repeat(256)), json!({ "password": "p", "tags": "" }), "the limit is 255"),
        ("vhosts/v", json!({ "default_queue_type": "lazy" }), "unsupported queue type"),
        ("permissions/%2f/guest", json!({ "configure": "(", "write": "", "read": "" }), "regular expression"),
        ("permissions/%2f/guest", json!({ "configure": "" }), "write"),
        ("permissions/%2f/absent", json!({ "configure": "", "write": "", "read": "" }), "vhost_or_user_not_found"),
        ("vhost-limits/%2f/max-channels", json!({ "value": 1 }), "the limits of a vhost are"),
        ("user-limits/guest/max-colours", json!({ "value": 1 }), "max-channels"),
        ("user-limits/guest/max-channels", json!({ "value": "1" }), "value"),
        ("operator-policies/%2f/p", policy(json!({ "dead-letter-exchange": "x" }), "queues"), "not recognised"),
        ("operator-policies/%2f/p", policy(json!({ "max-length": 1 }), "exchanges"), "queues only"),
    ] {
        let (status, error) = node.http("PUT", &format!("/api/{path}"), Some(&body));
        assert!(status == 400 && error["reason"].as_str().unwrap().contains(cause), "{path}: {status} {error}");
    }
    assert_eq!(get(&node, "users").as_array().unwrap().len(), 1);
}
