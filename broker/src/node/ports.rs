//! The ports that a node listens on.

use std::net::SocketAddr;
use std::{fmt, io};

use socket2::SockRef;
use tokio::net::{TcpListener, TcpSocket};

use super::failure;
use crate::Error;
use crate::transport::Tls;

/// Clients reconnect all at once after an outage. The kernel lowers this to its own limit.
const BACKLOG: u32 = 8192;
const DASHBOARD: &str = "the dashboard and HTTP API";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Service {
    Amqp,
    Http,
    Metrics,
    Cluster,
}

#[derive(Clone)]
pub struct Port {
    pub service: Service,
    pub address: SocketAddr,
    pub tls: Option<Tls>,
    /// The node does without it if it is taken.
    pub is_optional: bool,
    /// It leaves IPv4 to another port with the same number.
    pub is_v6_only: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Listener {
    /// As RabbitMQ names it.
    pub protocol: &'static str,
    pub address: SocketAddr,
}

/// A port that is ours, but on which clients are still refused.
pub(super) struct Reserved {
    socket: TcpSocket,
    pub port: Port,
}

struct Names {
    protocol: &'static str,
    purpose: &'static str,
    scheme: &'static str,
    settings: &'static str,
}

impl Port {
    pub fn new(service: Service, address: SocketAddr) -> Self {
        Self { service, address, tls: None, is_optional: false, is_v6_only: false }
    }

    pub(super) fn listener(&self) -> Listener {
        Listener { protocol: self.names().protocol, address: self.address }
    }

    pub(super) fn reserve(&self) -> Result<Reserved, Error> {
        let bind = || {
            let socket = if self.address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            // On Windows it would let this node take a port that another is using.
            socket.set_reuseaddr(cfg!(unix))?;
            if self.is_v6_only {
                SockRef::from(&socket).set_only_v6(true)?;
            }
            socket.bind(self.address)?;
            Ok(Reserved { socket, port: self.clone() })
        };
        bind().map_err(|error| self.cannot_listen(&error))
    }

    fn cannot_listen(&self, error: &io::Error) -> Error {
        let Names { purpose, settings, .. } = self.names();
        let cause = match error.kind() {
            io::ErrorKind::AddrInUse => {
                format!("the port is in use; stop what uses it, or choose another with {settings}")
            }
            io::ErrorKind::AddrNotAvailable => {
                "--bind, and any listener's own address, must be an address of this machine".to_owned()
            }
            _ => error.to_string(),
        };
        failure(format!("cannot listen for {purpose} on {}: {cause}", self.address))
    }

    fn names(&self) -> Names {
        let (protocol, purpose, scheme, settings) = match (self.service, self.tls.is_some()) {
            (Service::Amqp, false) => ("amqp", "AMQP", "amqp://", "--port"),
            (Service::Amqp, true) => ("amqp/ssl", "AMQP", "amqps://", "listeners.ssl.default"),
            (Service::Http, false) => ("http", DASHBOARD, "http://", "--port or --http-port"),
            (Service::Http, true) => ("https", DASHBOARD, "https://", "management.ssl.port"),
            (Service::Metrics, false) => ("http/prometheus", "metrics", "http://", "prometheus.tcp.port"),
            (Service::Metrics, true) => ("https/prometheus", "metrics", "https://", "prometheus.ssl.port"),
            (Service::Cluster, _) => ("clustering", "the cluster", "", "--port or --cluster-port"),
        };
        Names { protocol, purpose, scheme, settings }
    }
}

/// Such as `AMQP on amqp://127.0.0.1:5672`.
impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Names { purpose, scheme, .. } = self.names();
        write!(f, "{purpose} on {scheme}{}", self.address)
    }
}

impl Reserved {
    pub fn listen(self) -> Result<TcpListener, Error> {
        self.socket.listen(BACKLOG).map_err(|error| self.port.cannot_listen(&error))
    }
}
