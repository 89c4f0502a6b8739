//! Nodes are killed under RabbitMQ's Java client, which reconnects by itself. `.ci/run clients` installs what this needs.

#[path = "../support/mod.rs"]
mod support;

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use crate::support::{Node, Ports, cluster, wait_for, wait_until};

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recovery");
const LIBRARIES: &str =
    "/usr/share/java/amqp-client.jar:/usr/share/java/slf4j-api.jar:/usr/share/java/slf4j-simple.jar";

/// Killed when dropped.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

/// `RecoveringClients.java`.
struct Clients(Process);

impl Clients {
    fn start(addresses: &str) -> Self {
        let mut java = Command::new("java");
        java.args(["-cp", LIBRARIES, &format!("{HERE}/RecoveringClients.java"), addresses]);
        Self(Process(java.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("java is installed")))
    }

    #[track_caller]
    fn advance(&mut self) {
        let (java, mut answer) = (&mut self.0.0, String::new());
        writeln!(java.stdin.as_mut().unwrap()).unwrap();
        BufReader::new(java.stdout.as_mut().unwrap()).read_line(&mut answer).unwrap();
        assert_eq!(answer.trim(), "flowing");
    }

    fn check_that_all_arrived(mut self) {
        // Waiting closes its input.
        assert!(self.0.0.wait().unwrap().success());
    }
}

/// The index of the node that has the connection with this name.
fn host_of(nodes: &[Node], connection: &str) -> usize {
    wait_for("the connection", || {
        let (_, all) = nodes[0].http("GET", "/api/connections", None);
        let host = all.as_array()?.iter().find(|it| it["user_provided_name"] == connection)?["node"].as_str()?;
        nodes.iter().position(|node| host.split('@').next() == Some(&node.name))
    })
}

fn kill_each_node_that_matters(mut nodes: [Node; 3], addresses: &str) {
    nodes[0].set_ha_policy();
    let mut clients = Clients::start(addresses);
    clients.advance();
    let victims: [fn(&[Node]) -> usize; 4] = [
        |nodes| host_of(nodes, "publisher"),
        |nodes| host_of(nodes, "consumer"),
        |nodes| nodes[0].wait_for_members("ha.orders", 3),
        |nodes| nodes[0].wait_for_members("quorum.orders", 3),
    ];
    for choose in victims {
        for queue in ["ha.orders", "quorum.orders"] {
            nodes[0].wait_for_members(queue, 3);
        }
        let victim = choose(&nodes);
        nodes[victim].kill();
        clients.advance();
        nodes[victim].up();
        clients.advance();
    }
    clients.check_that_all_arrived();
}

#[test]
#[ignore = "needs Debian's Java client"]
fn clients_with_an_address_list_lose_no_confirmed_message() {
    let nodes = cluster();
    let addresses = nodes.each_ref().map(|node| node.amqp_address().to_string()).join(",");
    kill_each_node_that_matters(nodes, &addresses);
}

#[test]
#[ignore = "needs HAProxy and Debian's Java client"]
fn clients_behind_haproxy_lose_no_confirmed_message() {
    let (nodes, ports) = (cluster(), Ports::reserve());
    let mut haproxy = Command::new("/usr/sbin/haproxy");
    haproxy.args(["-db", "-f", &format!("{HERE}/haproxy.cfg")]).env("PROXY_PORT", ports.first.to_string());
    for node in &nodes {
        haproxy.env(format!("{}_PORT", node.name.to_uppercase()), node.amqp_port().to_string());
    }
    let _haproxy = Process(haproxy.spawn().expect("HAProxy is installed"));
    let address = format!("127.0.0.1:{}", ports.first);
    wait_until("HAProxy", || TcpStream::connect(&address).is_ok());
    kill_each_node_that_matters(nodes, &address);
}
