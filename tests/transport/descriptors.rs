//! A node with a low limit on open files.

use std::fs;
use std::process::Command;

use crate::link::{Link, dial};
use crate::support::{Node, wait_until};

const LIMIT: usize = 128;

fn start_with_few_descriptors() -> Node {
    let mut node = crate::unstarted();
    let (leveret, mut shell) = (node.command(), Command::new("sh"));
    shell.args(["-c", &format!("ulimit -n {LIMIT} && exec \"$@\""), "sh"]);
    shell.arg(leveret.get_program()).args(leveret.get_args());
    for (name, value) in leveret.get_envs() {
        match value {
            Some(value) => shell.env(name, value),
            None => shell.env_remove(name),
        };
    }
    node.spawn(&mut shell);
    node.wait_until_serving();
    node
}

fn has_segments(node: &Node) -> bool {
    let mut stores = fs::read_dir(node.data_dir()).unwrap().filter_map(|it| fs::read_dir(it.unwrap().path()).ok());
    stores.any(|mut files| files.any(|file| file.unwrap().file_name().to_string_lossy().starts_with("segment")))
}

#[tokio::test(flavor = "multi_thread")]
async fn too_many_clients_are_refused_and_the_node_goes_on_working() {
    let mut node = start_with_few_descriptors();
    let client = node.client().await;
    let mut crowd: Vec<_> =
        (0..2 * LIMIT).filter_map(|_| Link::greet(dial(node.amqp_port())).ok()?.plain("guest", "guest").ok()).collect();
    assert!((50..56).contains(&crowd.len()), "{} got in", crowd.len());
    assert_eq!(node.settled_log().matches("refusing AMQP connections").count(), 1);
    assert_eq!(node.http("GET", "/api/overview", None).0, 200);
    let _http_crowd: Vec<_> = (0..2 * LIMIT).map(|_| dial(node.http_port())).collect();
    let _callers_without_the_cookie: Vec<_> = (0..LIMIT / 2).map(|_| dial(node.cluster_port())).collect();

    client.declare("backlog").await;
    let mut count = 0;
    while !has_segments(&node) {
        client.publish("backlog", count..count + 8, 1 << 20).await;
        count += 8;
        assert!(count < 1000, "no segment file was made");
    }
    let peer = Node::start_in(&node.home, "peer");
    peer.join(&node);
    peer.client().await.expect("backlog", 0..count).await;
    assert!(crowd.iter_mut().all(|link| link.declare("q") == 0));

    crowd.truncate(40);
    wait_until("room for a client", || Link::greet(dial(node.amqp_port())).is_ok());
    node.terminate();
    assert!(!node.log().contains("Too many open files"));
}
