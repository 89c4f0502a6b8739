//! Export and import.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use crate::*;

pub fn document() -> Value {
    json!({
        "rabbit_version": "3.13.7",
        "users": [{ "name": "app", "password": PASSWORD, "tags": "monitoring", "limits": { "max-channels": 50 } }],
        "vhosts": [{ "name": "shop", "metadata": { "description": "Shop", "tags": ["eu"], "default_queue_type": "quorum" } }],
        "permissions": [{ "user": "app", "vhost": "shop", "configure": "", "write": ".*", "read": ".*" }],
        "topic_permissions": [{ "user": "app", "vhost": "shop", "exchange": "events", "write": "{username}$", "read": "" }],
        "global_parameters": [{ "name": "cluster_name", "value": "production" }, { "name": "internal_cluster_id", "value": "x" }, { "name": "site", "value": { "racks": [1] } }],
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
    assert_eq!(exported["global_parameters"][1], json!({ "name": "site", "value": { "racks": [1] } }));
    assert_eq!(exported["global_parameters"].as_array().unwrap().len(), 2);
    assert_eq!(get(&second, "cluster-name")["name"], "production");
    connect(&second, "app", "shop").await.unwrap();

    let one_vhost = get(&first, "definitions/shop");
    assert_eq!(second.http("POST", "/api/definitions/%2f", Some(&one_vhost)).0, 204);
    assert_eq!(get(&second, "definitions/%2f"), one_vhost);
    assert!(!first.settled_log().contains(PASSWORD));
}

#[test]
fn a_failed_import_changes_nothing() {
    let node = Node::start();
    let before = get(&node, "definitions");
    for (place, value, cause) in [
        ("/bindings/0/destination", json!("absent"), "no queue 'absent' in vhost 'shop'"),
        ("/exchanges/0/type", json!("x-unknown"), "exchange 'events' in vhost 'shop': unknown exchange type"),
        ("/queues/1/arguments", json!({ "x-max-length": -1 }), "x-max-length"),
        ("/queues/1/vhost", json!(null), "'plain' names no vhost"),
        ("/permissions/0/user", json!("stranger"), "user 'stranger' not found"),
        ("/permissions/0/read", json!("("), "regular expression"),
        ("/parameters/0/component", json!("shovel"), "parameter 'limits': "),
        ("/parameters/0/component", json!("federation-upstream"), "component federation-upstream not found"),
        ("/bindings/0/source", json!("inner"), "leaves out internal exchanges"),
        ("/users/0/limits", json!({ "max-colours": 1 }), "user 'app': limits"),
        ("", json!([]), "expected an object"),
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

#[test]
fn a_file_is_read_as_editors_save_it_and_as_forms_send_it() {
    let node = Node::start();
    let text = |name: &str| format!("\r\n{{\"queues\": [\r\n{{\"name\": \"{name} é\", \"type\": \"quorum\"}}]}}\r\n");
    let field =
        |name: &str, value: &str| format!("--b\r\nContent-Disposition: form-data; name={name}\r\n\r\n{value}\r\n");
    let (json, form) = ("application/json", "multipart/form-data; boundary=b");
    for (content_type, body, answer) in [
        (json, format!("\u{feff}{}", text("bom")).into_bytes(), " 204 "),
        (json, format!("\u{feff}{}", text("utf-16")).encode_utf16().flat_map(u16::to_le_bytes).collect(), " 204 "),
        (form, format!("{}{}--b--", field("other", "x"), field("file", &text("form"))).into_bytes(), " 204 "),
        (json, text("latin-1").chars().map(|character| character as u8).collect(), "not UTF-8"),
        (json, Vec::new(), "not_json"),
        (form, format!("{}--b--", field("other", "x")).into_bytes(), "no field 'file'"),
        (form, field("file", &text("cut")).into_bytes(), "incomplete"),
    ] {
        let head = format!(
            "Authorization: Basic Z3Vlc3Q6Z3Vlc3Q=\r\nContent-Type: {content_type}\r\nContent-Length: {}",
            body.len()
        );
        let mut socket = TcpStream::connect((Ipv4Addr::LOCALHOST, node.http_port())).unwrap();
        socket
            .write_all(&[format!("POST /api/definitions/%2f HTTP/1.0\r\n{head}\r\n\r\n").into_bytes(), body].concat())
            .unwrap();
        let mut response = String::new();
        socket.read_to_string(&mut response).unwrap();
        assert!(response.contains(answer), "{answer}: {response}");
    }
    let queues = ["bom é", "form é", "utf-16 é"].map(|name| json!({ "name": name, "type": "quorum" }));
    assert_eq!(get(&node, "queues?columns=name,type"), json!(queues));
}
