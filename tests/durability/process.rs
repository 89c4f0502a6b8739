//! Starting and stopping, and what is said when a node cannot start.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use futures_util::StreamExt;
use rustix::process::Signal;

use crate::support::client::Client;
use crate::support::{Finished, Home, Node, in_time, wait_until};

#[tokio::test(flavor = "multi_thread")]
async fn stop_app_closes_clients_with_320_and_start_app_brings_their_messages_back() {
    let mut node = Node::start();
    let client = node.client().await;
    client.declare("kept").await;
    client.declare("idle").await;
    client.publish("kept", 0..100, 100).await;
    let mut consumer = client.consume("idle").await;

    for _ in 0..2 {
        node.ctl(&["stop_app"]).success();
    }
    let error = in_time("the close", consumer.next()).await.unwrap().unwrap_err();
    assert!(error.to_string().contains("CONNECTION_FORCED"), "{error}");
    assert!(!node.is_serving());
    node.ctl(&["list_queues"]).fails_with("start_app");

    for _ in 0..2 {
        node.ctl(&["start_app"]).success();
    }
    node.client().await.expect("kept", 0..100).await;
    assert!(node.end_with(Signal::INT).success());
    node.ctl(&["list_queues"]).fails_with("is not running");
}

#[test]
fn start_app_names_a_port_that_was_taken_meanwhile() {
    let node = Node::start();
    node.ctl(&["stop_app"]).success();
    let squatter = TcpListener::bind(node.amqp_address()).unwrap();
    node.ctl(&["start_app"]).fails_with("the port is in use");
    drop(squatter);
    wait_until("start_app to succeed", || node.ctl(&["start_app"]).code == Some(0));
    assert!(node.is_serving());
}

#[test]
fn a_node_that_cannot_start_says_why() {
    let mut node = Node::start();
    let other = Node::new(&node.home, "other");
    Finished::run(other.command().arg("--data-dir").arg(node.data_dir())).fails_with("another leveret is using");
    for (flag, port) in [("--http-port", node.http_port()), ("--cluster-port", node.cluster_port())] {
        Finished::run(other.command().args([flag, &port.to_string()]))
            .fails_with(&format!("{port}: the port is in use"));
    }
    let below_a_file = node.home.path().join("cookie/data");
    Finished::run(other.command().arg("--data-dir").arg(below_a_file)).fails_with("cannot write to the data folder");
    Finished::run(other.command().env("LEVERET_COOKIE", "secret")).fails_with("20 characters or more");

    node.terminate();
    let identity = node.data_dir().join("identity");
    let intact = fs::read(&identity).unwrap();
    fs::write(&identity, vec![0; intact.len()]).unwrap();
    Finished::run(&mut node.command()).fails_with("damaged");
    fs::remove_file(&identity).unwrap();
    Finished::run(&mut node.command()).fails_with("identity is missing");
    fs::write(&identity, intact).unwrap();
    node.up();
}

#[test]
fn flags_beat_the_environment_which_beats_the_file() {
    let mut node = Node::new(&Home::new(), "from-flag");
    let (port, file) = (node.amqp_port(), node.home.path().join("leveret.conf"));
    let lines = format!("node = from-file\nlisteners.tcp.default = {}\ndata_dir = beside\n", port + 1);
    fs::write(&file, lines).unwrap();
    let mut command = node.home.leveret();
    command.env("LEVERET_NODE", "from-variable").env("LEVERET_PORT", port.to_string());
    node.spawn(command.args(["--node", "from-flag", "--config"]).arg(&file));
    node.wait_until_serving();

    node.ctl(&["list_queues"]).success();
    assert!(node.home.path().join("beside/identity").exists());
}

#[tokio::test(flavor = "multi_thread")]
async fn running_out_of_descriptors_only_delays_new_connections() {
    let mut node = Node::new(&Home::new(), "leveret");
    let plain = node.command();
    let mut limited = Command::new("sh");
    limited.args(["-c", r#"ulimit -n 64 && exec "$@""#, "sh"]).arg(plain.get_program()).args(plain.get_args());
    node.spawn(limited.env("LEVERET_HOME", node.home.path()));
    node.wait_until_serving();

    let ports = [node.amqp_port(), node.http_port(), node.cluster_port()];
    let crowd: Vec<_> = ports.repeat(40).iter().map(|&port| TcpStream::connect(("127.0.0.1", port)).unwrap()).collect();
    wait_until("the warning", || node.log().contains("cannot accept"));
    drop(crowd);

    // The crowd keeps its places until the node has noticed that it is gone.
    let client = in_time("a place", async {
        loop {
            if let Ok(client) = Client::connect(&node.uri()).await {
                break client;
            }
        }
    });
    client.await.declare("after").await;
    assert!(node.ctl(&["list_queues"]).success().contains("after"));
    assert_eq!(node.http("GET", "/api/queues/%2f/after", None).0, 200);
}
