//! `leveret --nodes N`.

use std::net::{TcpListener, TcpStream};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Finished, Home, Node, wait_until};

fn command(parent: &Node) -> std::process::Command {
    let mut command = parent.home.leveret();
    command.args(["--nodes", "3", "--port", &parent.amqp_port().to_string()]);
    command
}

fn start(parent: &mut Node) {
    let starts = |parent: &Node| parent.log().matches("The cluster is up").count();
    let before = starts(parent);
    parent.spawn(&mut command(parent));
    wait_until("the cluster", || starts(parent) > before);
}

fn serving(parent: &Node) -> [bool; 3] {
    [0, 1, 2].map(|index| TcpStream::connect(("127.0.0.1", parent.amqp_port() + index)).is_ok())
}

#[tokio::test(flavor = "multi_thread")]
async fn one_command_runs_a_cluster_that_outlives_a_node_and_ends_with_its_parent() {
    // The parent's ports are node1's.
    let mut parent = Node::new(&Home::new(), "node1");
    start(&mut parent);
    assert_eq!(serving(&parent), [true; 3]);
    let client = parent.client().await;
    client.declare_quorum("work").await;
    parent.wait_for_members("work", 3);

    let log = parent.log();
    let pid = log.lines().find(|line| line.starts_with("node2  ")).unwrap().rsplit(' ').next().unwrap();
    kill_process(Pid::from_raw(pid.parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    parent.wait_for_log("node2 has ended");
    client.publish("work", 0..100, 16).await;
    parent.terminate();
    assert_eq!(serving(&parent), [false; 3]);

    start(&mut parent);
    parent.client().await.expect("work", 0..100).await;
    parent.kill();
    wait_until("the children to end", || serving(&parent) == [false; 3]);
}

#[test]
fn if_one_node_cannot_start_none_is_left_running() {
    let parent = Node::new(&Home::new(), "node1");
    let _squatter = TcpListener::bind(("127.0.0.1", parent.http_port() + 2)).unwrap();
    Finished::run(&mut command(&parent)).fails_with("node3 could not start");
    assert_eq!(serving(&parent), [false; 3]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_that_ran_alone_and_holds_messages_is_not_wiped() {
    let parent = Node::new(&Home::new(), "node1");
    let mut earlier = Node::start_in(&parent.home, "node2");
    let client = earlier.client().await;
    client.declare("precious").await;
    client.publish("precious", 0..3, 16).await;
    earlier.terminate();

    Finished::run(&mut command(&parent)).fails_with("holds 3 messages");
    earlier.up();
    earlier.client().await.expect("precious", 0..3).await;
}
