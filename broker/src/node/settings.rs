//! What a node is told at its start, and the name and addresses that follow from it.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;

use leveret_cluster::home::{BadName, Home, NodeName, join_host_port, short_host_name};
use tokio::net::{TcpListener, TcpSocket};

use super::{Watermark, failure};
use crate::Error;
use crate::amqp::Admission;
use crate::transport::Tls;

/// Clients reconnect all at once after an outage. The kernel lowers this to its own limit.
const BACKLOG: u32 = 8192;

#[derive(Clone)]
pub struct Settings {
    pub home: Home,
    pub node: NodeName,
    pub data_dir: PathBuf,
    pub bind: IpAddr,
    /// The host by which other nodes reach this one.
    pub advertise: Option<String>,
    pub amqp_port: u16,
    pub http_port: u16,
    pub cluster_port: u16,
    /// Whether the AMQP port without TLS is opened.
    pub serves_plain: bool,
    pub tls: Option<TlsListener>,
    pub admission: Admission,
    pub watermark: Watermark,
}

#[derive(Clone)]
pub struct TlsListener {
    pub address: SocketAddr,
    pub tls: Tls,
}

#[derive(Clone, Copy, Debug)]
pub struct Listener {
    /// As RabbitMQ names it.
    pub protocol: &'static str,
    pub address: SocketAddr,
}

#[derive(Clone, Copy)]
pub enum Port {
    Amqp,
    AmqpTls(SocketAddr),
    Http,
    Cluster,
}

/// A port that is ours, but on which clients are still refused.
pub(super) struct Reserved {
    socket: TcpSocket,
    port: Port,
    address: SocketAddr,
}

impl Settings {
    pub fn address(&self, port: Port) -> SocketAddr {
        let number = match port {
            Port::Amqp => self.amqp_port,
            Port::AmqpTls(address) => return address,
            Port::Http => self.http_port,
            Port::Cluster => self.cluster_port,
        };
        SocketAddr::new(self.bind, number)
    }

    /// Those of the ports that are to be opened.
    pub fn listeners(&self) -> Vec<Listener> {
        let all = [
            ("amqp", self.serves_plain.then_some(Port::Amqp)),
            ("amqp/ssl", self.tls.as_ref().map(|listener| Port::AmqpTls(listener.address))),
            ("http", Some(Port::Http)),
            ("clustering", Some(Port::Cluster)),
        ];
        all.into_iter()
            .filter_map(|(protocol, port)| Some(Listener { protocol, address: self.address(port?) }))
            .collect()
    }

    pub fn listen(&self, port: Port) -> Result<TcpListener, Error> {
        self.reserve(port)?.listen()
    }

    pub(super) fn reserve(&self, port: Port) -> Result<Reserved, Error> {
        let address = self.address(port);
        let bind = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            Ok(Reserved { socket, port, address })
        };
        bind().map_err(|error| cannot_listen(port, address, &error))
    }

    /// Where this machine reaches the cluster port.
    pub(super) fn local_address(&self) -> SocketAddr {
        let ip = match self.bind {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            ip => ip,
        };
        SocketAddr::new(ip, self.cluster_port)
    }

    /// Where other nodes reach the cluster port. `joined_from` is for a cluster that does without host names.
    pub(super) fn advertised_address(&self, joined_from: Option<IpAddr>) -> String {
        let ip = Some(self.bind).filter(|ip| !ip.is_unspecified()).or(joined_from).map(|ip| ip.to_string());
        let host = self.advertise.clone().or(ip).or_else(|| self.node.host().map(str::to_owned));
        join_host_port(&host.unwrap_or_else(short_host_name), self.cluster_port)
    }

    /// Policies name nodes, so the `stored` name outlives a change of the machine's, unless another is asked for.
    pub(super) fn full_name(&self, stored: Option<&str>) -> Result<String, BadName> {
        let stored = stored.and_then(|name| name.parse::<NodeName>().ok());
        let host = self.node.host().or(stored.as_ref().and_then(NodeName::host)).or(self.advertise.as_deref());
        Ok(self.node.on(&host.map_or_else(short_host_name, str::to_owned))?.to_string())
    }
}

impl Reserved {
    pub fn listen(self) -> Result<TcpListener, Error> {
        self.socket.listen(BACKLOG).map_err(|error| cannot_listen(self.port, self.address, &error))
    }
}

fn cannot_listen(port: Port, address: SocketAddr, error: &io::Error) -> Error {
    let (purpose, flags) = match port {
        Port::Amqp => ("AMQP", "--port"),
        Port::AmqpTls(_) => ("AMQP over TLS", "listeners.ssl.default"),
        Port::Http => ("HTTP", "--port or --http-port"),
        Port::Cluster => ("the cluster", "--port or --cluster-port"),
    };
    let cause = match error.kind() {
        io::ErrorKind::AddrInUse => format!("the port is in use; stop what uses it, or choose another with {flags}"),
        io::ErrorKind::AddrNotAvailable => "--bind must be an address of this machine".to_owned(),
        _ => error.to_string(),
    };
    failure(format!("cannot listen for {purpose} on {address}: {cause}"))
}
