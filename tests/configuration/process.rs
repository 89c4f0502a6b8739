//! A node in the background, and its end.

use std::fs;
use std::net::TcpListener;

use crate::support::{Finished, Node, wait_until};
use crate::unstarted;

/// Stops a detached node, however the test ends.
struct Detached<'n>(&'n Node);

impl Drop for Detached<'_> {
    fn drop(&mut self) {
        self.0.ctl(&["stop"]);
    }
}

#[test]
fn detach_returns_once_the_node_serves_and_stop_ends_its_process() {
    let node = unstarted();
    let (logs, pid_file) = (node.home.path().join("var"), node.home.path().join("pid"));
    let mut command = node.command_with("hipe_compile = true");
    command.arg("--detach").env("RABBITMQ_LOG_BASE", &logs).env("RABBITMQ_PID_FILE", &pid_file);
    let (started, _guard) = (Finished::run(&mut command), Detached(&node));
    assert!(node.is_serving() && started.stderr.contains("hipe_compile"), "{started:?}");
    let pid = fs::read_to_string(&pid_file).unwrap();
    let line = started.success();
    assert!(line.contains(&format!("serves as process {},", pid.trim())), "{line}");
    assert!(line.contains(&format!("amqp://{}; the dashboard", node.amqp_address())), "{line}");

    Finished::run(&mut command).fails_with("another leveret is using");
    assert_eq!(fs::read_to_string(&pid_file).unwrap(), pid);
    assert_eq!(node.http("POST", "/api/control/stop", None).0, 401);
    node.ctl(&["stop"]).success();
    wait_until("the process to end", || !pid_file.exists());
    let log = fs::read_to_string(logs.join("leveret.log")).unwrap();
    assert!(log.contains("serving AMQP") && log.contains("stopped serving"), "{log}");
}

#[test]
fn detach_fails_with_the_nodes_reason() {
    let node = unstarted();
    let _squatter = TcpListener::bind(node.amqp_address()).unwrap();
    Finished::run(node.command().arg("--detach")).fails_with("the port is in use");
    assert!(fs::read_to_string(node.home.path().join("logs/leveret.log")).unwrap().contains("the port is in use"));
    Finished::run(node.command_with("heartbeat = soon").arg("--detach")).fails_with("line 1 (heartbeat)");
}

#[test]
fn detach_does_not_wait_for_peers_that_have_yet_to_be_started() {
    let first = unstarted();
    let second = Node::new(&first.home, "second");
    let peers = "cluster_formation.classic_config.nodes.1 = leveret\ncluster_formation.classic_config.nodes.2 = second";
    let _guards = [Detached(&first), Detached(&second)];
    assert!(Finished::run(first.command_with(peers).arg("--detach")).success().contains("waits for its peers"));
    Finished::run(second.command_with(peers).arg("--detach")).success();
    wait_until("both to serve", || first.is_serving() && second.is_serving());
}
