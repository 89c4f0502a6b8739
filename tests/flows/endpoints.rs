//! Named endpoints, over HTTP and the command line. `tests/connectors` has them meet real servers.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};

use serde_json::{Value, json};

use crate::api::call;
use crate::flows::Flow;
use crate::support::{Node, expect_failures, get, start_with, unstarted};

const SECRET: &str = "hunter2-hunter2";
const PATH: &str = "flow-endpoints/%2f/db";
const ORDERS: &str = r#"
    name = "orders"
    components.read = { type = "sql", endpoint = "db", query = "SELECT 1", terminate = ["success"] }
"#;

fn database(port: u16, password: &str) -> Value {
    json!({ "type": "postgres", "host": "127.0.0.1", "port": port, "database": "a", "user": "b", "password": password, "timeout": "100ms" })
}

fn allowing_loopback() -> Node {
    start_with(unstarted(), "flow.allow.hosts.1 = localhost")
}

#[track_caller]
fn refusal(node: &Node, status: u16, method: &str, path: &str, body: Value) -> String {
    call(node, status, method, path, body)["reason"].as_str().unwrap().to_owned()
}

#[test]
fn a_secret_is_never_shown_and_cannot_be_sent_elsewhere() {
    let node = allowing_loopback();
    call(&node, 201, "PUT", PATH, database(1, SECRET));
    for path in [PATH, "flow-endpoints/%2f", "parameters", "parameters/flow-endpoint/%2f/db", "definitions", "history"]
    {
        let shown = get(&node, path).to_string();
        assert!(shown.contains("\"db\"") && !shown.contains(SECRET), "{shown}");
    }
    call(&node, 204, "PUT", PATH, get(&node, PATH)["document"].clone());
    let exported = get(&node, "definitions/%2f");
    call(&node, 204, "POST", "definitions/%2f", exported.clone());
    assert_eq!((&get(&node, PATH)["problem"], &get(&node, PATH)["hosts"]), (&Value::Null, &json!(["127.0.0.1:1"])));

    let elsewhere = database(2, "********");
    assert!(refusal(&node, 400, "PUT", PATH, elsewhere.clone()).contains("give the secret"));
    refusal(&node, 400, "PUT", "parameters/flow-endpoint/%2f/db", json!({ "value": elsewhere }));
    let tried = call(&node, 200, "POST", &format!("{PATH}/test"), json!({ "document": elsewhere }));
    assert!(tried["text"].as_str().unwrap().contains("give the secret"), "{tried}");
    call(&node, 201, "PUT", "vhosts/copy", json!({}));
    call(&node, 204, "POST", "definitions/copy", exported);
    assert!(get(&node, "flow-endpoints/copy/db")["problem"].as_str().unwrap().contains("give the secret"));

    for wrong in
        [json!({ "type": "postgres", "pasword": SECRET }), json!({ "type": "smtp", "host": "a", "password": [SECRET] })]
    {
        let reason = refusal(&node, 400, "PUT", PATH, wrong);
        assert!(reason.contains("password") && !reason.contains(SECRET), "{reason}");
    }
    assert!(!node.settled_log().contains(SECRET));
}

#[test]
fn a_flow_needs_a_fitting_endpoint_follows_its_changes_and_keeps_it_from_deletion() {
    let (node, silent) = (allowing_loopback(), TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap());
    assert!(Flow::refusal(&node, ORDERS).contains(r#"no endpoint "db""#));
    call(&node, 201, "PUT", PATH, json!({ "type": "smtp", "host": "localhost" }));
    assert!(Flow::refusal(&node, ORDERS).contains("it takes postgres, mysql"));
    call(&node, 204, "PUT", PATH, database(node.http_port(), SECRET));
    assert!(Flow::refusal(&node, ORDERS).contains("flow.allow.hosts.2"));

    call(&node, 204, "PUT", PATH, database(silent.local_addr().unwrap().port(), SECRET));
    let flow = Flow::run(&node, ORDERS);
    flow.wait_for_bulletin("read", "no answer within 100ms");
    call(&node, 204, "PUT", PATH, database(1, SECRET));
    flow.wait_for_bulletin("read", "cannot connect to 127.0.0.1:1:");

    assert_eq!(get(&node, PATH)["used_by"], json!(["orders"]));
    for path in [PATH, "parameters/flow-endpoint/%2f/db"] {
        assert!(refusal(&node, 412, "DELETE", path, Value::Null).contains("orders"));
    }
    assert_eq!(flow.http("DELETE", "", None).0, 204);
    call(&node, 204, "DELETE", PATH, Value::Null);
    call(&node, 404, "DELETE", PATH, Value::Null);
}

#[test]
fn the_command_line_applies_exports_tests_and_deletes() {
    let node = allowing_loopback();
    let file = node.home.path().join("db.toml");
    let run = |arguments: &[&str]| node.ctl(&[&["flow", "endpoint"], arguments].concat());
    let text = format!("name = 'db'\n{}", toml::to_string(&database(1, SECRET)).unwrap());
    fs::write(&file, format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
    run(&["apply", file.to_str().unwrap()]).success();
    run(&["export", "db", file.to_str().unwrap()]).success();
    assert_eq!(fs::read_to_string(&file).unwrap().len(), text.replace(SECRET, "********").len());
    run(&["apply", file.to_str().unwrap()]).success();
    assert_eq!(run(&["list", "--silent"]).success(), "db\tpostgres\t127.0.0.1:1\t\t\n");
    assert!(run(&["types", "sftp"]).success().contains("host_keys"));
    let script = [("flow endpoint test db", 69, "cannot connect"), ("flow endpoint test other", 65, "was not found")];
    expect_failures(&node, &script);
    run(&["delete", "db"]).success();
    assert_eq!(get(&node, "flow-endpoints/%2f"), json!([]));
}
