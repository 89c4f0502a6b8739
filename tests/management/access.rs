//! Who is let in over HTTP, and what bad requests get.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use serde_json::json;

use crate::support::{Node, PATIENCE};
use crate::{assert_fields, get};

const GUEST: &str = "Authorization: Basic Z3Vlc3Q6Z3Vlc3Q=\r\n";

/// All that the node answers before it closes the connection.
fn exchange(node: &Node, request: &str) -> String {
    let mut socket = TcpStream::connect((Ipv4Addr::LOCALHOST, node.http_port())).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.write_all(request.as_bytes()).unwrap();
    let mut response = String::new();
    socket.read_to_string(&mut response).unwrap();
    response
}

#[test]
fn guest_needs_the_password_and_a_loopback_host_name() {
    let node = Node::start();
    let whoami =
        |headers: &str| exchange(&node, &format!("GET /api/whoami HTTP/1.1\r\nConnection: close\r\n{headers}\r\n"));
    assert_eq!(get(&node, "/api/whoami"), json!({ "name": "guest", "tags": ["administrator"] }));

    for unreadable in ["", "Authorization: Basic !!!\r\n", "Authorization: Bearer Z3Vlc3Q6Z3Vlc3Q=\r\n"] {
        let response = whoami(&format!("Host: localhost\r\n{unreadable}"));
        assert!(response.starts_with("HTTP/1.1 401") && response.contains("www-authenticate: Basic "), "{response}");
    }
    let wrong_password = "Host: localhost\r\nAuthorization: Basic Z3Vlc3Q6c2VjcmV0\r\n".to_owned();
    for refused in [wrong_password, format!("Host: rebound.example\r\n{GUEST}")] {
        let response = whoami(&refused);
        assert!(response.starts_with("HTTP/1.1 401") && response.contains("not_authorized"), "{response}");
    }
    let log = node.log();
    assert!(
        log.contains("invalid credentials") && log.contains("only connect via localhost") && !log.contains("secret")
    );
}

#[test]
fn only_the_cookie_may_stop_a_node() {
    let node = Node::start();
    for route in ["stop-app", "start-app", "join-cluster"] {
        assert_eq!(node.http("POST", &format!("/api/control/{route}"), Some(&json!({ "seed": "other" }))).0, 401);
    }
    assert!(node.is_serving());

    node.ctl(&["stop_app"]).success();
    let (status, body) = node.http("GET", "/api/queues", None);
    assert_eq!(status, 503);
    assert_fields(&body, json!({ "error": "app_not_running" }));
}

#[test]
fn malformed_and_oversized_bodies_are_refused() {
    let node = Node::start();
    let put = |body: &str| {
        let head = format!("PUT /api/policies/%2f/p HTTP/1.0\r\n{GUEST}Content-Length: {}", body.len());
        exchange(&node, &format!("{head}\r\n\r\n{body}"))
    };
    assert!(put("{").ends_with(r#"{"error":"bad_request","reason":"not_json"}"#));
    assert!(put(&"[".repeat(100_000)).starts_with("HTTP/1.0 400"));
    assert!(put(&" ".repeat(1024 * 1024 + 1)).starts_with("HTTP/1.0 413"));
    assert_eq!(get(&node, "/api/policies"), json!([]));
}

#[test]
fn a_request_that_stalls_is_cut_off() {
    let node = Node::start();
    let unfinished_body = format!("PUT /api/policies/%2f/p HTTP/1.0\r\n{GUEST}Content-Length: 9\r\n\r\n{{");
    std::thread::scope(|scope| {
        scope.spawn(|| assert!(exchange(&node, &unfinished_body).starts_with("HTTP/1.0 408")));
        assert_eq!(exchange(&node, "GET /api/whoami HTTP/1.1\r\nHost: loc"), "");
    });
}
