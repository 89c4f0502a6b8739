//! Finding, awaiting, resetting and stopping a node.

use std::net::TcpStream;
use std::{fs, thread};

use serde_json::json;

use crate::support::Home;
use crate::*;

#[test]
fn rabbitmqs_variables_name_the_node_and_give_the_cookie() {
    let node = Node::start_in(&Home::new(), "rabbit");
    let cookie = fs::read_to_string(node.home.path().join("cookie")).unwrap();
    let ping = |home: &Home, variables: &[(&str, &str)]| {
        Finished::run(home.leveretctl().arg("ping").envs(variables.iter().copied()))
    };
    ping(&node.home, &[]).fails_with("the nodes there are rabbit");
    ping(&node.home, &[("RABBITMQ_NODENAME", "rabbit@localhost"), ("LEVERET_NODE", "")]).success();
    ping(&node.home, &[("RABBITMQ_NODENAME", "other"), ("LEVERET_NODE", "rabbit")]).success();

    let address = format!("rabbit@127.0.0.1:{}", node.cluster_port());
    let from_afar = |cookie| ping(&Home::new(), &[("RABBITMQ_NODENAME", &address), ("RABBITMQ_ERLANG_COOKIE", cookie)]);
    from_afar(&cookie).success();
    from_afar("another-cookie-that-is-long-enough").fails_with("different cookie");
}

#[test]
fn wait_outlasts_a_start_and_not_a_process_that_has_ended() {
    let mut node = Node::new(&Home::new(), "leveret");
    let (home, file) = (node.home.clone(), node.home.path().join("pid"));
    expect_failures(&node, &[("wait -t 1", 75, "timed out"), ("await_startup", 69, "no node named")]);
    thread::scope(|scope| {
        scope.spawn(|| Finished::run(home.leveretctl().args(["wait", "-t", "60"]).arg(&file)).success());
        node.spawn(&mut node.command());
        fs::write(&file, format!("{}\n", node.pid())).unwrap();
    });
    assert!(node.is_serving());
    let pid = node.pid();
    node.kill();
    expect_failures(&node, &[(&format!("wait -t 60 --pid {pid}"), 69, "is not running")]);
}

#[test]
fn stop_returns_once_the_node_is_gone_and_loses_nothing() {
    let mut node = Node::start();
    put(&node, "queues/%2f/jobs", json!({ "durable": true }));
    let wrong_cookie = [("LEVERET_COOKIE", "another-cookie-that-is-long-enough")];
    Finished::run(node.home.leveretctl().args(["stop", "--idempotent"]).envs(wrong_cookie))
        .fails_with("different cookie");

    for command in ["stop", "shutdown"] {
        ctl(&node, command).success();
        assert!(TcpStream::connect(("127.0.0.1", node.cluster_port())).is_err());
        expect_failures(&node, &[(command, 69, "is not running"), ("ping", 69, "is not running")]);
        ctl(&node, "stop --idempotent").success();
        node.kill();
        node.up();
        expect_output(&node, &[("list_queues -s name", "jobs\n")]);
    }
}

#[test]
fn a_reset_needs_a_stopped_app_and_erases_all() {
    let node = Node::start();
    for command in ["reset", "force_reset"] {
        put(&node, "queues/%2f/jobs", json!({ "durable": true }));
        expect_failures(&node, &[(command, 64, "stop_app")]);
        ctl(&node, "stop_app").success();
        expect_failures(
            &node,
            &[("check_running", 69, "start_app"), ("status", 64, "start_app"), ("check_alarms", 64, "start_app")],
        );
        assert_eq!(ctl_json(&node, "is_running")["result"], false);
        for line in ["ping", command, "start_app"] {
            ctl(&node, line).success();
        }
        expect_output(&node, &[("list_queues -s", "")]);
    }
}

#[test]
fn a_frozen_node_times_out() {
    let node = Node::start();
    node.freeze();
    expect_failures(&node, &[("list_queues -t 1", 75, "timed out"), ("stop --idempotent -t 1", 75, "timed out")]);
}
