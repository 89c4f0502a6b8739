//! What a node is told at its start, and the name and addresses that follow from it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;

use leveret_cluster::home::{BadName, Home, NodeName, join_host_port, short_host_name};

use super::{Furnishing, Peers, Port, Service, Watermark};
use crate::HouseRules;
use crate::amqp::Admission;

#[derive(Clone)]
pub struct Settings {
    pub home: Home,
    pub node: NodeName,
    pub data_dir: PathBuf,
    /// The host by which other nodes reach this one.
    pub advertise: Option<String>,
    pub cluster_address: SocketAddr,
    /// All but the cluster's.
    pub ports: Vec<Port>,
    /// For every answer over HTTP. Each is a valid name in lower case and a valid value.
    pub http_headers: Vec<(&'static str, String)>,
    pub admission: Admission,
    pub house_rules: HouseRules,
    pub max_connections: Option<usize>,
    pub watermark: Watermark,
    pub disk_free_limit: Watermark,
    /// How long a member may be down before others take over its replicas, if not the usual time.
    pub replace_after: Option<std::time::Duration>,
    /// Bytes a second to each node that catches up, if not the usual number.
    pub copy_rate: Option<u64>,
    /// Without any, a new node founds a cluster of its own at once.
    pub peers: Option<Peers>,
    pub furnishing: Furnishing,
}

impl Settings {
    pub fn ports_of(&self, service: Service) -> impl Iterator<Item = &Port> {
        self.ports.iter().filter(move |port| port.service == service)
    }

    /// Where this machine reaches the cluster port.
    pub(super) fn local_address(&self) -> SocketAddr {
        let ip = match self.cluster_address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            ip => ip,
        };
        SocketAddr::new(ip, self.cluster_address.port())
    }

    /// Where other nodes reach the cluster port. `joined_from` is for a cluster that does without host names.
    pub(super) fn advertised_address(&self, joined_from: Option<IpAddr>) -> String {
        let ip = Some(self.cluster_address.ip()).filter(|ip| !ip.is_unspecified()).or(joined_from);
        let host = self.advertise.clone().or(ip.map(|ip| ip.to_string()));
        let host = host.or_else(|| self.node.host().map(str::to_owned)).unwrap_or_else(short_host_name);
        join_host_port(&host, self.cluster_address.port())
    }

    /// Policies name nodes, so the `stored` name outlives a change of the machine's, unless another is asked for.
    pub(super) fn full_name(&self, stored: Option<&str>) -> Result<String, BadName> {
        let stored = stored.and_then(|name| name.parse::<NodeName>().ok());
        let host = self.node.host().or(stored.as_ref().and_then(NodeName::host)).or(self.advertise.as_deref());
        Ok(self.node.on(&host.map_or_else(short_host_name, str::to_owned))?.to_string())
    }
}
