//! This version finds everything in every fixture, and can go on from it.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::answers::Answers;
use crate::api::Vhost;
use crate::archive::{self, BACKUP};
use crate::contents::{KINDS, PASSWORD};
use crate::flows::{self, Outside};
use crate::support::{Finished, Node};
use crate::writing::OUTSIDE_TEXT;

#[test]
fn every_data_folder_is_whole() {
    for file in archive::all() {
        let (outside, mut node) = (Outside::new("after"), archive::unpack(&file));
        let answers = Answers::read(&node);
        Finished::run(node.command().arg("check")).success();
        node.up_with(&outside.allowance());
        answers.compare(&node, &[]);
        assert!(!node.settled_log().contains(" ERROR ") && !node.log().contains("cannot read the history"));

        Vhost::all(&node).into_iter().for_each(|vhost| flows::resume(vhost, &outside));
        for vhost in Vhost::all(&node) {
            use_definitions(vhost);
            KINDS.into_iter().for_each(|kind| use_queues(vhost, kind, &answers));
            flows::expect_memories(vhost, OUTSIDE_TEXT, &outside, &answers);
        }
        node.terminate();
        Finished::run(node.command().arg("check")).success();
    }
}

#[test]
fn every_backup_is_restored() {
    for file in archive::all() {
        let mut node = archive::unpack(&file);
        fs::remove_dir_all(node.data_dir()).unwrap();
        node.spawn(node.command().args(["--advertise", "localhost"]));
        node.wait_until_serving();
        node.ctl(&["restore", node.home.path().join(BACKUP).to_str().unwrap()]).success();
        // A restore flags every message, and moves each stream's end far on, with a reader that had reached it.
        Answers::read(&node)
            .compare(&node, &[" redelivered", " next_offset", " end_offset", " lag", "flow.records?columns"]);
    }
}

fn can_log_in(node: &Node, user: &str) -> bool {
    let login = format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{PASSWORD}")));
    node.http_with(&login, "GET", "/api/whoami", None).0 == 200
}

fn use_definitions(vhost: Vhost) {
    let logins = ["~-sha256", "~-sha512", "~-md5", "~-no-password", "~-gone"];
    assert_eq!(logins.map(|user| can_log_in(vhost.node, &vhost.path(user))), [true, true, true, false, false]);
    let exchanges = ["direct", "fanout", "topic", "headers", "x-consistent-hash", "x-delayed-message"];
    exchanges.into_iter().for_each(|name| vhost.publish(name, "key", name, json!({ "headers": { "n": -1 } })));
    vhost.expect("routed", &exchanges);
    vhost.send("shovel.in", "shovelled", json!({}));
    vhost.expect("shovel.out", &["shovelled"]);
    // An endpoint that had lost its password would have a problem.
    assert!(!vhost.get("flow-endpoints/~/database")["problem"].to_string().contains("give the secret"));
}

/// For what a queue knows and no peek shows.
fn use_queues(vhost: Vhost, kind: &str, answers: &Answers) {
    let returned = vhost.take(&format!("{kind}.returned"), "ack_requeue_false");
    assert_eq!(returned["properties"]["headers"]["x-delivery-count"], 2, "{returned}");

    let target = format!("{kind}.careful.target");
    vhost.declare(&target, json!({}));
    vhost.expect(&target, &["had nowhere to go"]);

    if !answers.have_deadlines_passed() {
        let unique = format!("{kind}.timed.unique");
        ["seen", "new"].into_iter().for_each(|key| vhost.send(&unique, key, json!({ "x-deduplication-header": key })));
        vhost.expect(&unique, &["first", "new"]);
    }
}
