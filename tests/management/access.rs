//! Who is let in over HTTP, and what bad requests get.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use serde_json::json;

use crate::support::{Node, PATIENCE};
use crate::{assert_fields, escaped, get};

const GUEST: &str = "Authorization: Basic Z3Vlc3Q6Z3Vlc3Q=\r\n";

/// All that the node answers before it closes the connection.
pub fn exchange(node: &Node, request: &str) -> String {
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
    assert_eq!(
        get(&node, "/api/whoami"),
        json!({ "name": "guest", "tags": ["administrator"], "is_internal_user": true })
    );

    for unreadable in ["", "Authorization: Basic !!!\r\n", "Authorization: Bearer Z3Vlc3Q6Z3Vlc3Q=\r\n"] {
        let response = whoami(&format!("Host: localhost\r\n{unreadable}"));
        assert!(response.starts_with("HTTP/1.1 401") && response.contains("www-authenticate: Basic "), "{response}");
    }
    let wrong_password = "Host: localhost\r\nAuthorization: Basic Z3Vlc3Q6c2VjcmV0\r\n".to_owned();
    for refused in [wrong_password, format!("Host: rebound.example\r\n{GUEST}")] {
        let response = whoami(&refused);
        assert!(response.starts_with("HTTP/1.1 401") && response.contains("not_authorized"), "{response}");
    }
    let log = node.settled_log();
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
    assert!(put("{").contains("not_json: EOF while parsing an object at line 1"));
    assert!(put(&"[".repeat(100_000)).starts_with("HTTP/1.0 400"));
    let nested = format!(r#"{{"pattern":"","definition":{{"a":{}{}}}}}"#, "[".repeat(50_000), "]".repeat(50_000));
    assert!(put(&nested).contains("recursion limit"));
    for key in ["$serde_json::private::RawValue", r"\u0024serde_json::private::RawValue"] {
        assert!(put(&format!(r#"{{"pattern":"","definition":{{"a":{{"{key}":"[]"}}}}}}"#)).contains("is reserved"));
    }
    for length in [1024 * 1024 + 1, 20_000_000] {
        assert!(put(&" ".repeat(length)).starts_with("HTTP/1.0 413"));
    }
    assert_eq!(get(&node, "/api/policies"), json!([]));
}

#[test]
fn a_page_of_another_site_changes_nothing() {
    let node = Node::start();
    let import = |headers: &str| {
        let body = r#"{"vhosts":[{"name":"new"}]}"#;
        let head =
            format!("Host: localhost:8\r\n{GUEST}{headers}Content-Type: text/plain\r\nContent-Length: {}", body.len());
        exchange(&node, &format!("POST /api/definitions HTTP/1.0\r\n{head}\r\n\r\n{body}"))[9..12].to_owned()
    };
    for foreign in
        ["Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-site", "Origin: null", "Origin: http://localhost:9"]
    {
        assert_eq!(import(&format!("{foreign}\r\n")), "403", "{foreign}");
    }
    assert_eq!(node.http("GET", "/api/vhosts/new", None).0, 404);
    // In the last, a proxy has changed the host.
    for own in ["", "Origin: http://localhost:8\r\n", "Origin: https://mq.example\r\nSec-Fetch-Site: same-origin\r\n"] {
        assert_eq!(import(own), "204", "{own}");
    }
}

#[test]
fn methods_and_headers_are_as_clients_expect() {
    let node = Node::start();
    let ask = |request: &str, body: &str| {
        exchange(&node, &format!("{request} HTTP/1.0\r\n{GUEST}Content-Length: {}\r\n\r\n{body}", body.len()))
    };
    let allow = "allow: GET,HEAD,PUT,DELETE\r\n";
    for (request, body, status, header) in [
        ("OPTIONS /api/vhosts/%2f", "", "200", allow),
        ("POST /api/vhosts/%2f", "", "405", allow),
        ("HEAD /api/vhosts/%2f", "", "200", "x-content-type-options: nosniff\r\n"),
        ("GET /api/vhosts/%ff", "", "400", "content-type: application/json\r\n"),
        ("GET /api/definitions?download=a%0D%0Ab.json", "", "200", "attachment; filename=a%0D%0Ab.json\r\n"),
        ("POST /api/bindings/%2f/e/amq.topic/e/amq.match", "{}", "201", "location: amq.match/~\r\n"),
        ("POST /api/bindings/%2f/e/amq.topic/e/amq.match", r##"{"routing_key":"# b"}"##, "201", "/%2523%2Bb\r\n"),
    ] {
        let response = ask(request, body);
        assert!(response[9..].starts_with(status) && response.contains(header), "{request}: {response}");
    }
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

#[tokio::test(flavor = "multi_thread")]
async fn a_user_sees_and_changes_only_what_tags_and_permissions_allow() {
    let node = Node::start();
    let client = node.client().await;
    client.declare("secret").await;
    let _consumer = client.consume("secret").await;
    let connection = format!("connections/{}", escaped(&get(&node, "/api/connections")[0]["name"]));
    let put = |path: &str, body| assert!(node.http("PUT", &format!("/api/{path}"), Some(&body)).0 < 300);
    put("vhosts/own", json!({}));
    put("users/ann", json!({ "password": "pw", "tags": "management" }));
    put("permissions/own/ann", json!({ "configure": "^mine$", "write": "", "read": "" }));

    // It serves every route that takes a body.
    let body = json!({
        "routing_key": "", "properties": {}, "payload": "", "payload_encoding": "string",
        "count": 1, "ackmode": "ack_requeue_true", "encoding": "auto",
    });
    let as_ann = |method: &str, path: &str| {
        let body = if matches!(method, "PUT" | "POST") { body.to_string() } else { String::new() };
        let head = format!("Authorization: Basic YW5uOnB3\r\nContent-Length: {}", body.len());
        exchange(&node, &format!("{method} /api/{path} HTTP/1.0\r\n{head}\r\n\r\n{body}"))
    };
    let assert_status = |status: u16, method, path: &str| {
        let response = as_ann(method, path);
        assert!(response.starts_with(&format!("HTTP/1.0 {status}")), "{method} {path}: {response}");
    };
    for list in ["queues", "bindings", "connections", "channels", "consumers"] {
        assert!(as_ann("GET", list).ends_with("\r\n[]"), "{list}");
    }
    assert!(as_ann("GET", "overview").contains(r#"{"connections":0,"channels":0,"queues":0,"exchanges":7,"#));
    assert_status(201, "PUT", "queues/own/mine");
    assert!(as_ann("POST", "exchanges/own/amq.default/publish").contains("403 ACCESS_REFUSED - write access"));
    for (method, path) in [
        ("GET", "queues/%2f"),
        ("GET", "queues/%2f/secret"),
        ("GET", "queues/%2f/secret/bindings"),
        ("GET", "exchanges/%2f/amq.topic"),
        ("GET", "bindings/%2f/e/amq.topic/q/secret"),
        ("GET", "consumers/%2f"),
        ("GET", &connection),
        ("GET", "connections/username/guest"),
        ("GET", "cluster-status"),
        ("GET", "aliveness-test/own"),
        ("DELETE", "queues/%2f/secret"),
        ("DELETE", "queues/own/mine/contents"),
        ("PUT", "queues/own/other"),
        ("PUT", "exchanges/own/other"),
        ("POST", "queues/own/mine/get"),
        ("POST", "bindings/own/e/amq.topic/q/mine"),
    ] {
        assert_status(401, method, path);
    }

    put("users/ann", json!({ "password": "pw", "tags": "monitoring" }));
    assert_status(200, "GET", &connection);
    assert_status(401, "GET", "queues/%2f/secret");
    assert!(!as_ann("GET", "queues").contains("secret") && as_ann("GET", "consumers").contains("secret"));
    assert_status(401, "DELETE", &connection);
    assert_status(401, "DELETE", "connections/username/guest");
    assert_status(401, "POST", "queues/%2f/secret/get");
}
