//! A cluster whose nodes each have a host and a disk, and the ways to break and heal it.

use super::faults::{Fault, Kind};
use crate::rig::disk::Disk;
use crate::rig::network::{HOSTS, Network, name_by_ip};
use crate::support::Node;

/// Enough for the journal to grow, until a fault fills it.
const DISK_MEGABYTES: u32 = 400;
const BIND: &str = "0.0.0.0";

pub struct Site {
    pub nodes: [Node; HOSTS],
    disks: [Disk; HOSTS],
    network: Network,
}

impl Site {
    pub fn new() -> Self {
        let network = Network::new("soak");
        let nodes: [Node; HOSTS] = std::array::from_fn(|host| network.place(host));
        let disks = nodes.each_ref().map(|node| Disk::new(&node.home, DISK_MEGABYTES));
        let mut site = Self { nodes, disks, network };
        site.network.boot(site.nodes.iter_mut().enumerate(), BIND);
        site.nodes[1..].iter().for_each(|node| node.join_at(&name_by_ip(&site.nodes[0], 0)));
        site
    }

    pub fn strike(&mut self, fault: Fault) {
        let hosts = (0..HOSTS).filter(|host| fault.strikes(*host));
        if matches!(fault.kind, Kind::Kill | Kind::PowerCut | Kind::Freeze) {
            // So that no node sees another die before it.
            hosts.clone().for_each(|host| self.nodes[host].freeze());
        }
        for host in hosts {
            match fault.kind {
                Kind::Freeze => {}
                Kind::Kill => self.nodes[host].kill(),
                Kind::Stop => self.nodes[host].terminate(),
                Kind::PowerCut => {
                    self.nodes[host].kill();
                    self.disks[host].lose_power();
                }
                Kind::FullDisk => self.disks[host].fill(),
                Kind::Partition(cut) => self.network.cut(host, cut),
            }
        }
    }

    pub fn heal(&mut self, fault: Fault) {
        let struck = self.nodes.iter_mut().enumerate().filter(|(host, _)| fault.strikes(*host));
        match fault.kind {
            Kind::Kill | Kind::Stop | Kind::PowerCut => self.network.boot(struck, BIND),
            Kind::Freeze => struck.for_each(|(_, node)| node.thaw()),
            Kind::FullDisk => struck.for_each(|(host, _)| self.disks[host].free()),
            Kind::Partition(cut) => struck.for_each(|(host, _)| self.network.mend(host, cut)),
        }
    }
}
