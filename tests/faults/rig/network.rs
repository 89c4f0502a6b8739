//! Three hosts: a network namespace each, joined by a bridge in another.

use std::fs::File;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::AsFd;
use std::process::Command;
use std::thread;
use std::time::Duration;

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::{Undo, sh};
use crate::support::relay::relay;
use crate::support::{Node, wait_until};

pub const HOSTS: usize = 3;

/// What is wrong with one host's connection.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cut {
    Cable,
    /// It hears nobody.
    Deaf,
    /// Nobody hears it.
    Mute,
    /// It and the next host cannot reach each other, and the third reaches both.
    FromNext,
    /// It does not hear the next host.
    DeafToNext,
}

pub struct Network {
    prefix: String,
    _namespaces: Undo,
}

impl Network {
    pub fn new(name: &str) -> Self {
        let prefix = format!("leveret-{}-{name}", std::process::id());
        let namespaces = Undo(format!("for n in switch 0 1 2; do ip netns delete {prefix}-$n; done"));
        sh(&format!("ip netns add {prefix}-switch; ip -n {prefix}-switch link add bridge0 up type bridge"));
        for host in 0..HOSTS {
            let (namespace, address) = (format!("{prefix}-{host}"), address(host));
            sh(&format!(
                "ip netns add {namespace}
                ip -n {prefix}-switch link add port{host} up master bridge0 type veth peer eth0 netns {namespace}
                ip -n {namespace} address add {address}/24 dev eth0
                ip -n {namespace} link set eth0 up
                ip -n {namespace} link set lo up"
            ));
        }
        Self { prefix, _namespaces: namespaces }
    }

    /// A serving node.
    pub fn start(&self, host: usize, bind: &str) -> Node {
        let mut node = self.place(host);
        self.boot([(host, &mut node)], bind);
        node
    }

    /// A node that does not run yet, and whose ports will appear on the test's loopback too. Its clients then come from
    /// its own loopback, as guest must, and no partition touches them.
    pub fn place(&self, host: usize) -> Node {
        let node = Node::apart(&format!("node{}", host + 1));
        for port in [node.amqp_port(), node.http_port(), node.cluster_port()] {
            let address = (Ipv4Addr::LOCALHOST, port).into();
            let (listener, namespace) = (TcpListener::bind(address).unwrap(), File::open(self.path(host)).unwrap());
            thread::spawn(move || {
                move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
                relay(listener, address, Duration::ZERO);
            });
        }
        node
    }

    /// Starts the nodes at once, each on its host, and waits until they serve.
    pub fn boot<'a>(&self, nodes: impl IntoIterator<Item = (usize, &'a mut Node)>, bind: &str) {
        let starts = |node: &Node| node.log().matches("serving AMQP").count();
        let spawn = |(host, node): (usize, &'a mut Node)| {
            // `ip netns exec` would copy the mounts too, and so keep other nodes' old disks alive.
            let (plain, mut command, before) = (node.command(), Command::new("nsenter"), starts(node));
            command.arg(format!("--net={}", self.path(host))).arg(plain.get_program()).args(plain.get_args());
            node.spawn(command.args(["--bind", bind]).env("LEVERET_HOME", node.home.path()));
            (node, before)
        };
        for (node, before) in Vec::from_iter(nodes.into_iter().map(spawn)) {
            wait_until("the node to serve", || {
                node.assert_running();
                starts(node) > before
            });
        }
    }

    pub fn cut(&self, host: usize, cut: Cut) {
        let next = address((host + 1) % HOSTS);
        let (from_next, to_next) = (format!("ip saddr {next} drop;"), format!("ip daddr {next} drop;"));
        let (input, output) = match cut {
            Cut::Cable => return self.set_cable(host, "down"),
            Cut::Deaf => ("iifname eth0 drop;", ""),
            Cut::Mute => ("", "oifname eth0 drop;"),
            Cut::FromNext => (&*from_next, &*to_next),
            Cut::DeafToNext => (&*from_next, ""),
        };
        let chain = |hook, rule| format!("chain {hook} {{ type filter hook {hook} priority 0; {rule} }};");
        self.nft(host, &format!("table inet cut {{ {} {} }}", chain("input", input), chain("output", output)));
    }

    pub fn mend(&self, host: usize, cut: Cut) {
        if cut == Cut::Cable { self.set_cable(host, "up") } else { self.nft(host, "delete table inet cut") }
    }

    fn nft(&self, host: usize, script: &str) {
        sh(&format!("nsenter --net={} nft '{script}'", self.path(host)));
    }

    fn set_cable(&self, host: usize, state: &str) {
        sh(&format!("ip -n {}-switch link set port{host} {state}", self.prefix));
    }

    fn path(&self, host: usize) -> String {
        format!("/run/netns/{}-{host}", self.prefix)
    }
}

fn address(host: usize) -> String {
    format!("192.0.2.1{host}")
}

pub fn name_by_ip(node: &Node, host: usize) -> String {
    format!("{}@{}:{}", node.name, address(host), node.cluster_port())
}
