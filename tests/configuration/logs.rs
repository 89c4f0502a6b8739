//! Where the log goes, in which form, and what it can withstand.

use std::fs;
use std::process::Stdio;

use serde_json::Value;

use crate::support::{Finished, Node, wait_until};
use crate::{login, start_with, unstarted};

/// Causes one warning, with the name in it.
fn fail_to_log_in(node: &Node, user: &str) {
    assert_eq!(node.http_with(&login(user, "wrong"), "GET", "/api/whoami", None).0, 401);
}

#[test]
fn json_goes_to_the_console_and_text_to_files_that_rotate() {
    let node = start_with(
        "log.console.formatter = json\nlog.dir = logs\nlog.file = mq.log\nlog.file.level = warning\n\
         log.file.rotation.size = 1000\nlog.file.rotation.count = 2",
    );
    let read = |name: &str| fs::read_to_string(node.home.path().join("logs").join(name)).unwrap_or_default();
    (0..40).for_each(|number| fail_to_log_in(&node, &format!("user{number}\nforged")));
    wait_until("the last line", || read("mq.log").contains("user39") && node.log().contains("user39"));

    let events: Vec<Value> = node.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(events.iter().any(|event| event["level"] == "info" && event["msg"].to_string().contains("serving AMQP")));
    assert_eq!(fs::read_dir(node.home.path().join("logs")).unwrap().count(), 3);
    for text in ["mq.log", "mq.log.0", "mq.log.1"].map(read) {
        assert!(text.len() <= 1000 && text.lines().all(|line| line.contains("Z  WARN HTTP access denied")), "{text}");
    }
    assert!(node.ctl(&["log_location"]).success().contains("logs/mq.log"));
    node.ctl(&["rotate_logs"]).success();
    wait_until("the rotation", || read("mq.log.0").contains("user39"));
}

#[test]
fn the_level_changes_while_the_node_runs() {
    let mut node = unstarted();
    node.spawn(node.command_with("log.console.level = debug").args(["--log-level", "error"]));
    node.wait_until_serving();
    fail_to_log_in(&node, "unseen");
    node.ctl(&["set_log_level", "warning"]).success();
    fail_to_log_in(&node, "noticed");
    node.wait_for_log("noticed");
    assert_eq!(node.log().lines().count(), 1);
    assert_ne!(node.ctl(&["set_log_level", "loud"]).code, Some(0));
    node.ctl(&["rotate_logs"]).fails_with("logs to no file");
}

#[test]
fn a_log_that_nobody_reads_does_not_stop_the_node() {
    let node = unstarted();
    let mut process = node.command().stderr(Stdio::piped()).spawn().unwrap();
    let served = std::panic::catch_unwind(|| {
        wait_until("the AMQP port", || node.is_serving());
        (0..200).for_each(|_| fail_to_log_in(&node, &"x".repeat(10_000)));
        node.ctl(&["stop"]).success();
    });
    if served.is_err() {
        process.kill().unwrap();
    }
    assert!(process.wait().unwrap().success());
}

#[test]
fn a_log_file_that_cannot_be_written_stops_the_start() {
    let node = unstarted();
    Finished::run(&mut node.command_with("log.dir = leveret.conf/logs")).fails_with("cannot write the log");
}
