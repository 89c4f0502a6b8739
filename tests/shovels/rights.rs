//! What is refused, whose rights a shovel has, and where passwords do not show.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::Node;
use crate::{LOCAL, between, client_with, define, start_with, unstarted, wait_for_length, wait_for_reason};

fn add_user(node: &Node, name: &str, tag: &str, pattern: &str) {
    node.ctl(&["add_user", name, "s3cret"]).success();
    node.ctl(&["set_user_tags", name, tag]).success();
    node.ctl(&["set_permissions", name, pattern, &format!("{pattern}|amq.default"), pattern]).success();
}

fn http_as(node: &Node, user: &str, method: &str, path: &str, value: Option<Value>) -> (u16, Value) {
    let login = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:s3cret")));
    node.http_with(&login, method, path, value.map(|value| json!({ "value": value })).as_ref())
}

#[test]
fn a_bad_definition_is_refused_with_its_cause() {
    let node = Node::start();
    for (more, cause) in [
        (json!({ "src-exchange": "x" }), "Cannot specify 'src-exchange' and 'src-queue'"),
        (json!({ "dest-exchange": "x" }), "Cannot specify 'dest-exchange' and 'dest-queue'"),
        (json!({ "src-quuee": "x" }), "Unrecognised terms"),
        (json!({ "src-queue": "q".repeat(256) }), "src-queue should be"),
        (json!({ "src-uri": [] }), "src-uri should be"),
        (json!({ "dest-uri": "http://host" }), "dest-uri is not valid"),
        (json!({ "dest-uri": "amqp:///nowhere" }), "may not connect to vhost"),
        (json!({ "dest-protocol": "amqp10" }), "dest-protocol should be"),
        (json!({ "src-prefetch-count": 65536 }), "src-prefetch-count should be"),
        (json!({ "src-delete-after": -1 }), "src-delete-after should be"),
        (json!({ "src-delete-after": 1, "ack-mode": "no-ack" }), "Cannot specify 'no-ack'"),
        (json!({ "reconnect-delay": 1e300 }), "reconnect-delay should be"),
        (json!({ "dest-publish-properties": { "headers": {} } }), "in dest-publish-properties"),
    ] {
        let body = json!({ "value": between((LOCAL, "a"), (LOCAL, "b"), more) });
        let (status, answer) = node.http("PUT", "/api/parameters/shovel/%2f/s", Some(&body));
        assert!(status == 400 && answer["reason"].as_str().unwrap().contains(cause), "{answer} for {cause}");
    }
    assert_eq!(node.http("GET", "/api/shovels", None).1, json!([]));
    node.ctl(&["restart_shovel", "s"]).fails_with("not found");
    node.ctl(&["delete_shovel", "s"]).fails_with("not found");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_local_end_has_the_rights_of_whoever_set_the_shovel() {
    let node = Node::start();
    let client = client_with(&node, &["ann.in", "secret"]).await;
    add_user(&node, "ann", "policymaker", "^ann");
    add_user(&node, "bob", "management", ".*");
    node.ctl(&["add_vhost", "other"]).success();
    let put = |user, source: (&str, &str)| {
        let value = between(source, (LOCAL, "ann.out"), json!({}));
        http_as(&node, user, "PUT", "/api/parameters/shovel/%2f/s", Some(value)).0
    };
    assert_eq!(put("bob", (LOCAL, "ann.in")), 401);
    assert_eq!(http_as(&node, "bob", "GET", "/api/shovels", None).0, 401);
    for uri in ["amqp:///other", "amqp://bob@", "amqp://bob:wrong@", "amqp://guest:guest@"] {
        assert_eq!(put("ann", (uri, "secret")), 400, "{uri}");
    }

    let refusal = |uri| {
        let value = between((uri, "secret"), (LOCAL, "ann.out"), json!({}));
        http_as(&node, "ann", "PUT", "/api/parameters/shovel/%2f/s", Some(value)).1
    };
    assert_eq!(refusal("amqp://guest:guest@"), refusal("amqp://guest:wrong@"));
    node.wait_for_log("user 'guest' - invalid credentials");

    client.publish("secret", 0..1, 16).await;
    assert_eq!(put("ann", (LOCAL, "secret")), 201);
    wait_for_reason(&node, "s", "refused for user 'ann'");
    assert_eq!(http_as(&node, "bob", "DELETE", "/api/shovels/vhost/%2f/s/restart", None).0, 401);
    assert_eq!(put("ann", (&node.uri(), "secret")), 204);
    wait_for_reason(&node, "s", "only an administrator");
    assert_eq!(put("ann", ("amqp://bob:s3cret@", "secret")), 204);
    wait_for_length(&node, "ann.out", 1);
    let anonymous = format!("amqp://nobody@{}?auth_mechanism=anonymous", node.amqp_address());
    assert_eq!(put("ann", (&anonymous, "secret")), 204);
    wait_for_reason(&node, "s", "only an administrator");

    assert_eq!(put("ann", (LOCAL, "ann.in")), 204);
    client.publish("ann.in", 1..2, 16).await;
    wait_for_length(&node, "ann.out", 2);
    node.ctl(&["delete_user", "ann"]).success();
    client.publish("ann.in", 2..3, 16).await;
    wait_for_reason(&node, "s", "'ann' does not exist");
    add_user(&node, "ann", "administrator", ".*");
    wait_for_reason(&node, "s", "another has its name");
    client.expect("ann.in", 2..3).await;
    node.ctl(&["add_user", "rmq-cli", "s3cret"]).fails_with("stands for leveretctl");
}

#[test]
fn local_ends_need_neither_guest_nor_a_plain_listener() {
    let (node, authority) = (unstarted(), crate::authority::Authority::new("root", None));
    authority.equip(&node);
    let config = crate::authority::tls_config(&node, "listeners.tcp = none");
    let node = start_with(node, &config);
    node.ctl(&["add_vhost", "other"]).success();
    add_user(&node, "ann", "administrator", ".*");
    node.ctl(&["delete_user", "guest"]).success();
    let value = between((LOCAL, "in"), ("amqp:///other", "out"), json!({}));
    node.ctl(&["set_parameter", "shovel", "s", &value.to_string()]).success();
    crate::support::wait_until("it to run", || node.ctl(&["shovel_status"]).success().contains("\trunning\t"));

    let message = json!({ "properties": {}, "routing_key": "in", "payload": "x", "payload_encoding": "string" });
    let login = format!("Basic {}", BASE64_STANDARD.encode("ann:s3cret"));
    assert_eq!(node.http_with(&login, "POST", "/api/exchanges/%2f/amq.default/publish", Some(&message)).0, 200);
    let queues = || node.ctl(&["list_queues", "-p", "other", "-s"]).success();
    crate::support::wait_until("the message", || queues() == "out\t1\n");
}

#[test]
fn a_password_shows_in_no_status_log_or_history() {
    let node = Node::start();
    let uri = format!("amqp://ann:wr0ng-s3cret@{}", node.amqp_address());
    define(&node, "s", between((LOCAL, "in"), (&uri, "out"), json!({})));
    let status = wait_for_reason(&node, "s", "ACCESS_REFUSED").to_string();
    for text in [status, node.ctl(&["shovel_status"]).success(), node.ctl(&["history"]).success(), node.settled_log()] {
        assert!(text.contains("shovel") || text.contains("dynamic"), "{text}");
        assert!(!text.contains("s3cret"), "{text}");
    }
}
