//! The cookie that stands in for a password, and the dashboard's files.

use serde_json::{Value, json};

use crate::access::exchange;
use crate::expect;
use crate::support::{Node, cluster};

fn ask(node: &Node, request: &str, headers: &[&str], body: &str) -> String {
    let host = headers.iter().all(|header| !header.starts_with("Host")).then_some("Host: localhost");
    let headers: String = headers.iter().copied().chain(host).map(|header| format!("{header}\r\n")).collect();
    exchange(node, &format!("{request} HTTP/1.0\r\n{headers}Content-Length: {}\r\n\r\n{body}", body.len()))
}

fn status(node: &Node, request: &str, headers: &[&str]) -> u16 {
    ask(node, request, headers, "")[9..12].parse().unwrap()
}

fn header<'a>(answer: &'a str, name: &str) -> Option<&'a str> {
    answer.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
}

fn log_in(node: &Node, user: &str, headers: &[&str]) -> String {
    ask(node, "POST /api/login", headers, &json!({ "username": user, "password": user }).to_string())
}

/// As a browser would send it back.
fn cookie_of(node: &Node, user: &str) -> String {
    format!("Cookie: other=é; {}", header(&log_in(node, user, &[]), "set-cookie").unwrap().split(';').next().unwrap())
}

#[test]
fn a_login_holds_on_every_node_and_so_does_its_end() {
    let [mut first, second, mut third] = cluster();
    let (ended, kept) = (cookie_of(&first, "guest"), cookie_of(&first, "guest"));
    assert_eq!(status(&third, "GET /api/users", &[&ended]), 200);
    third.kill();
    assert_eq!(status(&second, "DELETE /api/login", &[&ended]), 204);
    third.up();
    first.wait_for_cluster(3);
    first.terminate();
    first.up();
    for node in [&first, &second, &third] {
        // It is answered once this node has all earlier changes.
        expect(node, 204, "PUT", "/api/cluster-name", json!({ "name": node.name }));
        assert_eq!([&ended, &kept].map(|cookie| status(node, "GET /api/users", &[cookie])), [401, 200]);
    }
    assert_eq!(status(&Node::start(), "GET /api/users", &[&kept]), 401);
}

#[test]
fn a_cookie_has_the_rights_that_its_user_has_now() {
    let node = Node::start();
    let user = |tags| json!({ "password": "app", "tags": tags });
    expect(&node, 201, "PUT", "/api/users/app", user(""));
    assert!(log_in(&node, "app", &[]).contains("Not management user"));
    expect(&node, 204, "PUT", "/api/users/app", user("administrator"));
    let cookie = cookie_of(&node, "app");
    assert_eq!(status(&node, "GET /api/users", &[&cookie]), 200);
    assert_eq!(status(&node, "GET /api/users", &[&cookie, "Authorization: Basic bm86b25l"]), 401);
    let (head, tail) = cookie.split_at(cookie.len() - 5);
    let altered = format!("{head}{}{}", if tail.starts_with('A') { 'B' } else { 'A' }, &tail[1..]);
    assert_eq!(status(&node, "GET /api/whoami", &[&altered]), 401);

    expect(&node, 204, "PATCH", "/api/control/users/app", json!({ "tags": "management" }));
    assert_eq!(["users", "whoami"].map(|it| status(&node, &format!("GET /api/{it}"), &[&cookie])), [401, 200]);
    let hash = crate::get(&node, "/api/users/app")["password_hash"].clone();
    expect(&node, 204, "DELETE", "/api/users/app", Value::Null);
    expect(&node, 201, "PUT", "/api/users/app", json!({ "password_hash": hash, "tags": "management" }));
    assert_eq!(status(&node, "GET /api/whoami", &[&cookie]), 401);
}

#[test]
fn a_cookie_is_of_no_use_to_another_site_or_to_guest_from_afar() {
    let mut node = crate::support::unstarted();
    node.up_with("management.login_session_timeout = 2");
    let secure = log_in(&node, "guest", &["Origin: https://localhost"]);
    assert!(header(&secure, "set-cookie").unwrap().ends_with("; HttpOnly; SameSite=Strict; Secure; Max-Age=120"));
    assert!(log_in(&node, "guest", &["Sec-Fetch-Site: cross-site"]).starts_with("HTTP/1.0 403"));
    assert!(log_in(&node, "guest", &["Host: mq.example"]).starts_with("HTTP/1.0 401"));

    let cookie = cookie_of(&node, "guest");
    for (request, extra, expected) in [
        ("PUT /api/vhosts/a", "Sec-Fetch-Site: same-origin", 201),
        ("PUT /api/vhosts/b", "Sec-Fetch-Site: same-site", 403),
        ("PUT /api/vhosts/b", "Origin: http://localhost:3000", 403),
        ("DELETE /api/login", "Sec-Fetch-Site: same-site", 403),
        ("GET /api/aliveness-test/a", "Sec-Fetch-Site: same-site", 401),
        ("GET /api/users", "Host: mq.example", 401),
    ] {
        assert_eq!(status(&node, request, &[&cookie, extra]), expected, "{request} with {extra}");
    }
    assert!(ask(&node, "GET /api/login", &[], "").ends_with("\r\n\r\nnull"));
    assert_eq!(header(&ask(&node, "GET /api/users", &["X-Requested-With: fetch"], ""), "www-authenticate"), None);
}

#[test]
fn the_page_needs_no_login_and_allows_only_its_own_files() {
    let node = Node::start();
    let page = ask(&node, "GET /", &["Accept-Encoding: gzip;q=0"], "");
    let policy = header(&page, "content-security-policy").unwrap();
    assert!(policy.starts_with("default-src 'none'; script-src 'self';") && !policy.contains("unsafe"), "{policy}");
    assert_eq!(header(&page, "cache-control"), Some("no-cache"));

    let script = page.split('"').find(|part| part.ends_with(".js")).unwrap().trim_start_matches('.');
    let script = ask(&node, &format!("HEAD {script}"), &["Accept-Encoding: br, gzip"], "");
    assert_eq!(header(&script, "content-type"), Some("text/javascript; charset=utf-8"));
    assert_eq!(header(&script, "content-encoding"), Some("gzip"));
    for path in ["/assets/missing.js", "/assets/..%2f..%2fpackage.json", "/package.json"] {
        assert_eq!(status(&node, &format!("GET {path}"), &[]), 404, "{path}");
    }
}
