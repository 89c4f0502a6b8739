//! Nodes on separate hosts: a network namespace each, with a home of its own, joined by a bridge in another.

use std::fs::{self, File};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::process::Command;
use std::sync::Arc;
use std::{io, thread};

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use crate::support::load::{Publisher, Reader, assert_sound};
use crate::support::{Home, Node, wait_until};
use crate::{Undo, sh};

const QUEUE: &str = "ha.orders";

struct Network {
    prefix: String,
    _namespaces: Undo,
}

impl Network {
    fn new(name: &str) -> Self {
        let prefix = format!("leveret-{}-{name}", std::process::id());
        let namespaces = Undo(format!("for n in switch 0 1 2; do ip netns delete {prefix}-$n; done"));
        sh(&format!(
            "switch={prefix}-switch
            ip netns add $switch
            ip -n $switch link add bridge0 up type bridge
            for n in 0 1 2; do
                ip netns add {prefix}-$n
                ip -n $switch link add port$n up master bridge0 type veth peer eth0 netns {prefix}-$n
                ip -n {prefix}-$n address add 192.0.2.1$n/24 dev eth0
                ip -n {prefix}-$n link set eth0 up
                ip -n {prefix}-$n link set lo up
            done"
        ));
        Self { prefix, _namespaces: namespaces }
    }

    /// Starts a node on host `index`, and makes its ports appear on the test's loopback too.
    fn start(&self, index: usize, bind: &str) -> Node {
        let namespace = format!("{}-{index}", self.prefix);
        let mut node = Node::new(&Home::new(), &format!("node{}", index + 1));
        fs::write(node.home.path().join("cookie"), "the cookie of all three hosts").unwrap();
        let (plain, mut command) = (node.command(), Command::new("ip"));
        command.args(["netns", "exec", &namespace]).arg(plain.get_program()).args(plain.get_args());
        node.spawn(command.args(["--bind", bind]).env("LEVERET_HOME", node.home.path()));
        wait_until("the node", || node.log().contains("serving AMQP"));
        for port in [node.amqp_port(), node.http_port(), node.cluster_port()] {
            forward(port, &namespace);
        }
        node
    }

    fn on_host(&self, index: usize, command: &str) {
        sh(&format!("ip netns exec {}-{index} {command}", self.prefix));
    }

    fn set_cable(&self, index: usize, state: &str) {
        sh(&format!("ip -n {}-switch link set port{index} {state}", self.prefix));
    }
}

/// Clients then come from the node's own loopback, as guest must, and no partition touches them.
fn forward(port: u16, namespace: &str) {
    let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
    let namespace = File::open(format!("/run/netns/{namespace}")).unwrap();
    thread::spawn(move || {
        move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
        for outside in listener.incoming().flatten() {
            let Ok(inside) = TcpStream::connect(("127.0.0.1", port)) else { continue };
            let (outside, inside) = (Arc::new(outside), Arc::new(inside));
            for (from, to) in [(outside.clone(), inside.clone()), (inside, outside)] {
                to.set_nodelay(true).unwrap();
                thread::spawn(move || (io::copy(&mut &*from, &mut &*to), to.shutdown(Shutdown::Write)));
            }
        }
    });
}

fn name_by_ip(node: &Node, index: usize) -> String {
    format!("{}@192.0.2.1{index}:{}", node.name, node.cluster_port())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_cluster_across_hosts_rides_out_partitions_of_its_leader() {
    let network = Network::new("cut");
    let nodes = [0, 1, 2].map(|index| network.start(index, "0.0.0.0"));
    for index in 1..3 {
        let seed = name_by_ip(&nodes[index - 1], index - 1);
        for command in [&["stop_app"][..], &["join_cluster", &seed], &["start_app"]] {
            nodes[index].ctl(command).success();
        }
    }
    nodes[0].set_ha_policy();
    nodes[0].client().await.declare(QUEUE).await;

    let (mut end, mut received, mut witness) = (0, Vec::new(), 0);
    // A pulled cable, then a host that hears nobody, then one that nobody hears.
    for hook in [None, Some(("input", "iifname")), Some(("output", "oifname"))] {
        let leader = nodes[witness].wait_for_members(QUEUE, 3);
        witness = (leader + 1) % 3;
        let mut publisher = Publisher::start(&nodes[witness], QUEUE, end, 500).await;
        let mut reader = Reader::start(&nodes[(leader + 2) % 3], QUEUE).await;
        publisher.advance(1000).await;
        match hook {
            None => network.set_cable(leader, "down"),
            Some((hook, side)) => {
                let chain = format!("chain cut {{ type filter hook {hook} priority 0; {side} eth0 drop; }}");
                network.on_host(leader, &format!("nft 'table inet cut {{ {chain}; }}'"));
            }
        }
        publisher.advance(1000).await;
        assert_ne!(nodes[witness].wait_for_members(QUEUE, 3), leader);

        match hook {
            None => network.set_cable(leader, "up"),
            Some(_) => network.on_host(leader, "nft delete table inet cut"),
        }
        end = publisher.finish().await;
        nodes[leader].client().await.publish(QUEUE, end..end + 100, 500).await;
        end += 100;
        reader.until(end).await;
        received.extend(reader.finish().await);
    }
    assert_eq!(assert_sound(&received), end);
}

#[test]
#[ignore = "needs root"]
fn a_node_on_loopback_cannot_join_another_host() {
    let network = Network::new("loopback");
    let (seed, joiner) = (network.start(0, "0.0.0.0"), network.start(1, "127.0.0.1"));
    joiner.ctl(&["stop_app"]).success();
    joiner.ctl(&["join_cluster", &name_by_ip(&seed, 0)]).fails_with("--bind 192.0.2.11");
}
