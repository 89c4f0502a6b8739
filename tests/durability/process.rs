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
fn a_node_says_where_to_connect_and_where_its_dashboard_is() {
    let node = Node::start();
    let dashboard = format!("serving the dashboard and HTTP API on http://127.0.0.1:{}\n", node.http_port());
    node.wait_for_log(&dashboard);
    node.wait_for_log(&format!("serving AMQP on amqp://{}\n", node.amqp_address()));
}

#[test]
fn a_node_that_cannot_start_says_why() {
    let mut node = Node::start();
    let other = Node::new(&node.home, "other");
    let says = |command: &mut Command, reason: &str| {
        let line = Finished::run(command).only_error();
        assert!(line.contains(reason), "{line}");
    };
    says(other.command().arg("--data-dir").arg(node.data_dir()), "another leveret is using");
    for port in [other.amqp_port(), other.http_port(), other.cluster_port()] {
        let _squatter = TcpListener::bind(("127.0.0.1", port)).unwrap();
        says(&mut other.command(), &format!("{port}: the port is in use"));
    }
    let below_a_file = node.home.path().join("cookie/data");
    says(other.command().arg("--data-dir").arg(below_a_file), "cannot write to the data folder");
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

#[cfg(target_os = "linux")]
#[test]
fn a_folder_that_takes_no_new_file_is_refused_at_the_start() {
    use std::os::unix::fs::PermissionsExt;

    use rustix::thread::{CapabilitySet, remove_capability_from_bounding_set};

    let mut node = Node::start();
    node.terminate();
    let start = || {
        // So that modes hold for root too, in what this thread starts. Other users cannot do this, and need not.
        remove_capability_from_bounding_set(CapabilitySet::DAC_OVERRIDE).ok();
        Finished::run(&mut node.command()).only_error()
    };
    for folder in [node.data_dir(), node.store()] {
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o500)).unwrap();
        let line = std::thread::scope(|scope| scope.spawn(start).join().unwrap());
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o700)).unwrap();
        assert!(line.starts_with(&format!("cannot write to the data folder {}: ", folder.display())), "{line}");
    }

    fs::remove_file(node.home.path().join("cookie")).unwrap();
    fs::set_permissions(node.home.path(), fs::Permissions::from_mode(0o500)).unwrap();
    let line = std::thread::scope(|scope| scope.spawn(start).join().unwrap());
    fs::set_permissions(node.home.path(), fs::Permissions::from_mode(0o700)).unwrap();
    assert!(line.starts_with("cannot create the cookie") && line.contains("cookie: permission denied; set"), "{line}");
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
    node.wait_for_log("cannot accept");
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
