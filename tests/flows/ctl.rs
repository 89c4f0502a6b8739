//! `leveretctl flow`.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};

use serde_json::{Value, json};

use crate::flows::{Flow, text, with_headers};
use crate::support::{Finished, Home, Node, expect_failures, start_with, unstarted, wait_for};

const RELAY: &str = r#"name = "my relay"
components.read = { type = "queue-in", queue = "in" }
components.mark = { type = "set", headers = { z = "${x}", a = "two\nlines" }, position = [10, -20] }
components.store = { type = "queue-out", queue = "out" }
connections = [{ from = "read", to = "mark" }, { from = "mark", to = "store", max_messages = 5 }]
"#;

fn flow(node: &Node, arguments: &[&str]) -> Finished {
    node.ctl(&[&["flow"], arguments].concat())
}

fn flow_json(node: &Node, arguments: &[&str]) -> Value {
    serde_json::from_str(&flow(node, &[arguments, &["--formatter", "json"]].concat()).success()).unwrap()
}

fn apply(node: &Node, text: &str, flags: &[&str]) -> Finished {
    let file = node.home.path().join("flow.toml");
    fs::write(&file, text).unwrap();
    Finished::run(node.home.leveretctl().args(["flow", "apply", "-"]).args(flags).stdin(File::open(file).unwrap()))
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_is_applied_started_changed_and_exported() {
    let (folder, node) = (Home::new(), unstarted());
    let (place, port) = (folder.path().display(), node.amqp_port() + 1);
    let node = start_with(node, &format!("flow.allow.directories.1 = {place}\nflow.allow.ports.1 = {port}"));
    fs::create_dir_all(folder.path().join("a/b")).unwrap();
    let logs = format!(
        r#"name = "logs"
        components.read = {{ type = "tail", paths = ["{place}/*/*/*.log"] }}
        components.store = {{ type = "queue-out", queue = "logs" }}
        connections = [{{ from = "read.success", to = "store" }}]"#
    );
    assert!(apply(&node, &logs, &["--dry-run"]).success().contains("is valid, and would be created"));
    assert_eq!(flow_json(&node, &["list"]), json!([]));
    assert!(
        apply(&node, &logs, &[])
            .success()
            .contains("Not running: read, store. To start them, run `leveretctl flow start logs`")
    );
    assert!(flow(&node, &["start", "logs"]).success().contains("It is running"));
    fs::write(folder.path().join("a/b/c.log"), "a line\n").unwrap();
    assert_eq!(text(&node.client().await.take("logs", 1).await[0]), "a line");

    // The flow was running, so its new component starts too, and finds its port taken.
    let squatter = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).unwrap();
    let door = format!(
        ", {{ from = 'door', to = 'store' }}]\ncomponents.door = {{ type = 'listen', port = {port}, token = 'hunter2' }}"
    );
    let wider = format!("{}{door}", logs.strip_suffix(']').unwrap());
    apply(&node, &wider, &[]).fails_with(&format!("component \"door\": cannot listen on 127.0.0.1:{port}"));
    assert!(flow(&node, &["status", "logs"]).success().contains("door\tcannot listen"));
    assert!(flow(&node, &["bulletins", "logs"]).success().contains("cannot listen"));
    flow(&node, &["stop", "logs", "door"]).success();
    drop(squatter);
    assert!(apply(&node, RELAY, &["--start"]).success().contains("`leveretctl flow status 'my relay'`"));
    let listed = flow(&node, &["list", "-s"]).success();
    assert!(listed.starts_with("logs\t2\t3\t2\t1\t0\t") && listed.contains("\nmy relay\t1\t3\t3\t"), "{listed}");

    for name in ["logs", "my relay"] {
        let exported = flow(&node, &["export", name]).success();
        assert!(!exported.contains("hunter2") && exported.contains("\n\n[components.read]\ntype = "), "{exported}");
        let from_windows = format!("\u{feff}{}", exported.replace('\n', "\r\n"));
        assert!(apply(&node, &from_windows, &[]).success().contains("is unchanged"));
        let file = format!("{place}/flow.json");
        flow(&node, &["export", name, &file]).success();
        assert_eq!(flow_json(&node, &["apply", &file])["result"], "unchanged");
    }
    assert_eq!(Flow::at(&node, "logs").component("door")["state"], "stopped");
    assert_eq!(flow_json(&node, &["history", "logs"])[0]["summary"], "created");
}

#[tokio::test(flavor = "multi_thread")]
async fn messages_are_looked_at_traced_replayed_and_never_dropped_unasked() {
    let node = Node::start();
    let (client, relay) = (node.client().await, RELAY.replace("my relay", "relay"));
    apply(&node, &relay, &[]).success();
    assert!(flow(&node, &["start", "relay", "read", "mark"]).success().contains("Not running: store."));
    client.put("in", "good\u{1b}[2J", with_headers(&[("x", "1")])).await;
    client.put("in", "bad", with_headers(&[])).await;
    Flow::at(&node, "relay").wait_for("mark", |mark| mark["held_failures"] == 1);
    assert!(flow(&node, &["peek", "relay", "mark"]).success().ends_with("\tgood\\u{1b}[2J\n"));
    assert_eq!(flow_json(&node, &["peek", "relay", "mark.failure"])[0]["payload"], "bad");
    assert_eq!(flow_json(&node, &["peek", "relay", "mark", "store", "--offset", "1"]), json!([]));

    let search = ["events", "relay", "--component", "mark", "--type", "attributes_modified", "--since", "1h"];
    let event = wait_for("the event", || flow_json(&node, &search).get(0).cloned());
    let (id, event) = (event["id"].as_str().unwrap(), event["event"].as_str().unwrap());
    assert!(flow(&node, &["events", "relay", event]).success().contains("\nz\t1\n"));
    assert_eq!(flow_json(&node, &["events", "relay", "--lineage", id])[0]["type"], "RECEIVE");
    assert_eq!(flow_json(&node, &["events", "relay", "--until", "2001-01-01T00:00:00Z"]), json!([]));
    assert!(flow(&node, &["replay", "relay", event]).success().starts_with("Replayed as message "));
    wait_for("the replay", || flow_json(&node, &["peek", "relay", "mark"]).get(1).cloned());

    let rewired = relay.replace("max_messages = 5", "priority = true");
    apply(&node, &rewired, &[]).fails_with("--discard drops them");
    apply(&node, &relay.replace("queue =", "queue = 1, description ="), &[])
        .fails_with("\ncomponent \"store\": queue: ");
    apply(&node, &relay.replace("\"out\"", "out"), &[]).fails_with("standard input: line 4: ");
    apply(&node, &relay.replace("= 5", "= '5'"), &[])
        .fails_with("max_messages: invalid type: string \"5\", expected u64\n");
    expect_failures(
        &node,
        &[
            ("flow delete relay", 65, "--discard drops them"),
            ("flow start relay stoer", 65, "did you mean \"store\"?"),
            ("flow peek relay store", 65, "mark.success store"),
            ("flow status other", 65, "Flow 'other' was not found"),
            ("flow bulletins other", 65, "Flow 'other' was not found"),
            ("flow list -p nowhere", 65, "'nowhere' does not exist"),
            ("flow components tale", 65, "tail"),
            ("flow apply absent.toml", 65, "absent.toml: No such file"),
            ("flow events relay --since soon", 64, "such as 10m"),
        ],
    );
    apply(&node, &rewired, &["--discard"]).success();
    flow(&node, &["delete", "relay", "--discard"]).success();
    assert_eq!(flow_json(&node, &["list"]), json!([]));
}
