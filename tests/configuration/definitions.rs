//! Definitions that are loaded at the start.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Finished, Node, cluster, wait_until};
use crate::{login, unstarted};

const LOAD: &str = "load_definitions = definitions.json\n";

fn document(queue: &str) -> Value {
    json!({
        "vhosts": [{"name": "shop"}],
        "users": [{"name": "ann", "password": "secret", "tags": "administrator"}],
        "permissions": [{"vhost": "shop", "user": "ann", "configure": ".*", "write": ".*", "read": ".*"}],
        "queues": [{"vhost": "shop", "name": queue, "durable": true, "auto_delete": false, "arguments": {}}],
    })
}

fn write(node: &Node, text: impl ToString) {
    fs::write(node.home.path().join("definitions.json"), text.to_string()).unwrap();
}

fn status_of(node: &Node, method: &str, queue: &str) -> u16 {
    node.http_with(&login("ann", "secret"), method, &format!("/api/queues/shop/{queue}"), None).0
}

#[test]
fn they_are_there_when_the_port_opens_in_place_of_guest_and_come_back_at_every_start() {
    let mut node = unstarted();
    write(&node, format!("\u{feff}{}", document("orders")));
    node.up_with(LOAD);
    assert_eq!(status_of(&node, "DELETE", "orders"), 204);
    assert!(!node.ctl(&["list_users"]).success().contains("guest"));
    node.terminate();
    node.up_with(LOAD);
    assert_eq!(status_of(&node, "GET", "orders"), 200);
}

#[test]
fn unchanged_files_can_be_skipped_except_after_a_reset() {
    let mut node = unstarted();
    write(&node, document("orders"));
    node.up_with(
        "definitions.import_backend = local_filesystem\ndefinitions.local.path = .\n\
        definitions.skip_if_unchanged = true",
    );
    let run = |commands: &[&str]| commands.iter().for_each(|command| drop(node.ctl(&[command]).success()));
    assert_eq!(status_of(&node, "DELETE", "orders"), 204);
    run(&["stop_app", "start_app"]);
    assert_eq!(status_of(&node, "GET", "orders"), 404);
    run(&["stop_app", "reset", "start_app"]);
    assert_eq!(status_of(&node, "GET", "orders"), 200);
    write(&node, document("refunds"));
    run(&["stop_app", "start_app"]);
    assert_eq!(status_of(&node, "GET", "refunds"), 200);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_file_stops_the_start_and_leaves_the_node_as_it_was() {
    let mut node = unstarted();
    write(&node, "{\"queues\": [");
    Finished::run(&mut node.command_with(LOAD)).fails_with("cannot load the definitions in");
    node.up();
    let client = node.client().await;
    client.declare("kept").await;
    client.publish("kept", 0..3, 16).await;
    node.terminate();

    let mut half_good = document("orders");
    half_good["queues"][0]["vhost"] = "absent".into();
    write(&node, half_good);
    Finished::run(&mut node.command_with(LOAD)).fails_with("absent");
    node.up();
    assert_eq!(node.http("GET", "/api/vhosts/shop", None).0, 404);
    node.client().await.expect("kept", 0..3).await;
}

#[test]
fn a_member_without_a_majority_serves_and_loads_them_once_it_has_one() {
    let [mut first, mut second] = cluster();
    first.set_ha_policy();
    second.kill();
    first.kill();
    write(&first, document("orders"));
    first.up_with(LOAD);
    assert_eq!(first.http("GET", "/api/vhosts/shop", None).0, 404);
    second.up();
    wait_until("the definitions", || second.http("GET", "/api/vhosts/shop", None).0 == 200);
}
