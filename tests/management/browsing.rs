//! Peeking at, moving, replaying and deleting messages, and the commands that publish and consume.

use std::io::{Read, Write};
use std::ops::Range;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::{Finished, Node, cluster, wait_until};
use crate::{assert_fields, column, expect, get};

fn declare(node: &Node, queue: &str, arguments: Value) {
    expect(node, 201, "PUT", &format!("/api/queues/%2f/{queue}"), json!({ "durable": true, "arguments": arguments }));
}

fn ctl(node: &Node, arguments: &[&str]) -> Command {
    let mut command = node.home.leveretctl();
    command.args(["-n", &node.name]).args(arguments);
    command
}

fn ctl_reading(node: &Node, arguments: &[&str], input: &[u8]) -> Finished {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(input).unwrap();
    Finished::run(ctl(node, arguments).stdin(file.reopen().unwrap()))
}

fn lines(numbers: Range<u32>) -> String {
    numbers.map(|number| format!("{number:0100}\n")).collect()
}

fn fill(node: &Node, queue: &str, numbers: Range<u32>) {
    ctl_reading(node, &["publish", queue], lines(numbers).as_bytes()).success();
}

fn drain(node: &Node, queue: &str) -> String {
    node.ctl(&["consume", queue, "--count", &count(node, queue).to_string()]).success()
}

fn count(node: &Node, queue: &str) -> u64 {
    get(node, &format!("/api/queues/%2f/{queue}"))["messages"].as_u64().unwrap()
}

fn peek(node: &Node, queue: &str, query: &str) -> Value {
    get(node, &format!("/api/queues/%2f/{queue}/messages?{query}"))
}

fn act(node: &Node, status: u16, queue: &str, action: &str, body: Value) -> Value {
    expect(node, status, "POST", &format!("/api/queues/%2f/{queue}/messages/{action}"), body)
}

#[test]
fn a_peek_deep_into_a_backlog_changes_nothing_and_ids_outlive_a_failover() {
    let [mut first, second, _third] = cluster();
    declare(&first, "q", json!({ "x-queue-type": "quorum", "x-delivery-limit": 0 }));
    fill(&second, "q", 0..100_000);
    let deep = peek(&second, "q", "offset=70000&count=2");
    assert_eq!(column(&deep, "payload"), json!(lines(70_000..70_002).lines().collect::<Vec<_>>()));
    assert_fields(&deep[0], json!({ "state": "ready", "redelivered": false, "routing_key": "q" }));

    first.kill();
    let id = deep[0]["id"].as_str().unwrap();
    assert_eq!(peek(&second, "q", &format!("after={id}&count=1")), json!([deep[1]]));
    assert_eq!(peek(&second, "q", "count=99999&truncate=0").as_array().unwrap().len(), 10_000);
    assert_eq!(drain(&second, "q"), lines(0..100_000));
}

#[test]
fn a_peek_tells_the_states_apart_and_a_deletion_spares_what_is_held() {
    let mut node = Node::start();
    declare(&node, "q", json!({ "x-delayed-retry-type": "all", "x-delayed-retry-min": 600_000 }));
    node.ctl(&["publish", "q", "delayed", "held", "é", "kept"]).success();
    expect(
        &node,
        200,
        "POST",
        "/api/queues/%2f/q/get",
        json!({ "count": 1, "ackmode": "reject_requeue_true", "encoding": "auto" }),
    );
    expect(&node, 200, "POST", "/api/queues/%2f/q/consume", json!({ "count": 1, "wait": 30_000 }));
    let all = peek(&node, "q", "truncate=1");
    assert_eq!(column(&all, "state"), json!(["delayed", "unacknowledged", "ready", "ready"]));
    assert_eq!(column(&all, "payload"), json!(["d", "h", "", "k"]));
    assert_eq!(column(&peek(&node, "q", "state=ready"), "payload"), json!(["é", "kept"]));

    for vague in [json!({}), json!({ "id": "1", "all": true }), json!({ "ids": "" }), json!({ "ids": "3-1" })] {
        act(&node, 400, "q", "delete", vague);
    }
    let ids = format!("{}-{}", all[0]["id"].as_str().unwrap(), all[2]["id"].as_str().unwrap());
    assert_eq!(act(&node, 200, "q", "delete", json!({ "ids": ids }))["done"], 2);
    node.kill();
    node.up();
    assert_eq!(drain(&node, "q"), "held\nkept\n");
}

#[test]
fn moving_and_copying_keep_the_order_across_nodes_and_vhosts() {
    let [first, second, third] = cluster();
    declare(&first, "from", json!({}));
    declare(&second, "to", json!({ "x-queue-type": "quorum" }));
    fill(&first, "from", 0..60_000);
    assert!(third.ctl(&["move", "from", "to", "--offset", "10"]).success().contains("Moved 59990 messages"));
    third.ctl(&["add_vhost", "other"]).success();
    act(&third, 401, "from", "copy", json!({ "to": "q", "to_vhost": "other", "all": true }));
    third.ctl(&["set_permissions", "-p", "other", "guest", ".*", ".*", ".*"]).success();
    expect(&third, 201, "PUT", "/api/queues/other/q", json!({}));
    third.ctl(&["copy", "from", "q", "--to-vhost", "other", "--count", "3"]).success();
    assert_eq!(third.ctl(&["consume", "-p", "other", "q", "--idle", "0"]).success(), lines(0..3));

    // Into its own queue, each goes to the back once.
    act(&third, 200, "from", "move", json!({ "to": "from", "all": true }));
    assert_eq!(drain(&third, "from"), lines(0..10));
    assert_eq!(drain(&third, "to"), lines(10..60_000));
}

#[test]
fn what_a_target_does_not_take_stays_where_it_was() {
    let node = Node::start();
    declare(&node, "from", json!({}));
    declare(&node, "small", json!({ "x-max-length": 3 }));
    fill(&node, "from", 0..10);
    node.ctl(&["move", "from", "nowhere"]).fails_with("no queue 'nowhere'");
    node.ctl(&["move", "from", "small"]).fails_with("stopped with 3 moved");
    node.ctl(&["set_permissions", "guest", ".*", "^$", ".*"]).success();
    act(&node, 401, "from", "move", json!({ "to": "small", "all": true }));
    act(&node, 401, "from", "replay", json!({ "all": true }));
    assert_eq!(column(&peek(&node, "from", "count=1"), "redelivered"), json!([false]));
    assert_eq!([drain(&node, "small"), drain(&node, "from")], [lines(0..3), lines(3..10)]);
}

#[test]
fn a_replay_reaches_only_the_queue_in_which_each_died_even_if_that_deduplicates() {
    let node = Node::start();
    let dying =
        json!({ "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead", "x-message-deduplication": true });
    declare(&node, "dead", json!({}));
    for queue in ["work", "gone", "bystander"] {
        declare(&node, queue, dying.clone());
        expect(&node, 201, "POST", &format!("/api/bindings/%2f/e/amq.topic/q/{queue}"), json!({ "routing_key": "#" }));
    }
    node.ctl(&["publish", "-e", "amq.topic", "a.b", "order", "-H", "x-deduplication-header=1"]).success();
    node.ctl(&["publish", "dead", "never died"]).success();
    for queue in ["work", "gone"] {
        let reject = json!({ "count": 1, "ackmode": "reject_requeue_false", "encoding": "auto" });
        expect(&node, 200, "POST", &format!("/api/queues/%2f/{queue}/get"), reject);
    }
    wait_until("the dead letters", || count(&node, "dead") == 3);
    expect(&node, 204, "DELETE", "/api/queues/%2f/gone", Value::Null);

    assert_fields(&act(&node, 200, "dead", "replay", json!({ "all": true })), json!({ "done": 1, "skipped": 2 }));
    let back = peek(&node, "work", "");
    assert_fields(&back[0], json!({ "payload": "order", "exchange": "amq.topic", "routing_key": "a.b" }));
    assert_eq!(["work", "bystander", "dead"].map(|queue| count(&node, queue)), [1, 1, 2]);
}

#[test]
fn publish_reads_files_as_people_save_them_and_names_a_bad_line() {
    let node = Node::start();
    declare(&node, "q", json!({}));
    ctl_reading(&node, &["publish", "q"], "\u{feff}a\r\n\r\nb".as_bytes()).success();
    assert_eq!(drain(&node, "q"), "a\nb\n");
    ctl_reading(&node, &["publish", "q"], b"\xff\xfea\0").fails_with("UTF-16");
    ctl_reading(&node, &["publish", "nobody"], b"\na").fails_with("line 2: there is no queue 'nobody'");

    let whole = ["publish", "q", "--input", "whole", "--property", "priority=3", "-H", "k=v"];
    ctl_reading(&node, &whole, b"\xff\r\n\0").success();
    let printed = node.ctl(&["consume", "q", "--count", "1", "--formatter", "json"]).success();
    ctl_reading(&node, &["publish", "q", "--input", "json"], format!("{printed}oops\n").as_bytes())
        .fails_with("line 2");
    let properties = json!({ "headers": { "k": "v" }, "delivery_mode": 2, "priority": 3 });
    assert_fields(&peek(&node, "q", "")[0], json!({ "payload": "/w0KAA==", "properties": properties }));
}

#[test]
fn consume_acknowledges_only_what_it_has_printed() {
    let node = Node::start();
    declare(&node, "q", json!({}));
    node.ctl(&["publish", "q", "first"]).success();
    let mut consumer = ctl(&node, &["consume", "q"]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    consumer.stdout.take().unwrap().read_exact(&mut [0; 6]).unwrap();
    node.ctl(&["publish", "q", "second"]).success();
    assert!(!consumer.wait().unwrap().success());
    let left = peek(&node, "q", "");
    assert_eq!([column(&left, "payload"), column(&left, "redelivered")], [json!(["second"]), json!([true])]);
}

#[test]
fn the_history_is_the_same_on_every_node_and_keeps_no_secret() {
    let [first, mut second] = cluster();
    first.ctl(&["add_user", "ann", "s3cret"]).success();
    declare(&first, "kept", json!({}));
    expect(&first, 204, "PUT", "/api/queues/%2f/kept", json!({ "durable": true }));
    expect(&first, 201, "PUT", "/api/queues/%2f/passing", json!({ "auto_delete": true }));
    fill(&first, "kept", 0..2);
    expect(&second, 204, "DELETE", "/api/queues/%2f/kept", Value::Null);
    second.kill();
    second.up();

    let history = get(&second, "/api/history");
    assert_eq!(history, get(&first, "/api/history"));
    assert_eq!(column(&history, "action"), json!(["deleted", "created", "created"]));
    assert_fields(
        &history[0],
        json!({ "user": "guest", "kind": "queue", "name": "kept", "details": { "messages": 2 } }),
    );
    assert_fields(&history[2], json!({ "user": "rmq-cli", "kind": "user", "name": "ann" }));
    assert_eq!(history[2]["details"]["password"], "set");
    assert_eq!(first.ctl(&["history", "--user", "guest", "-s"]).success().lines().count(), 2);
    let newest = first.ctl(&["history", "--count", "1", "-s"]).success();
    assert!(newest.lines().count() == 1 && newest.contains("deleted"), "{newest}");
    assert_eq!(first.ctl(&["history", "--count", "501", "-s"]).success().lines().count(), 3);
}
