//! The calling side of the cluster port.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::task::spawn_blocking;

use super::note::{in_handshake_time, plain_eof, read_note, within};
use super::tls::{Credentials, Purpose, Stream, is_wrong_cookie};
use crate::home::{BadName, CookieError, Home, NoHome, NodeName, join_host_port};

const DEFAULT_CLUSTER_PORT: u16 = 25672;
/// Short, because the kernel tries ever less often, and a healed partition should be noticed soon.
const CONNECT_TIME: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error(transparent)]
    BadName(#[from] BadName),
    #[error(transparent)]
    NoHome(#[from] NoHome),
    #[error("{0}; run as the node's user with its LEVERET_HOME, or set LEVERET_COOKIE")]
    NoCookie(#[from] CookieError),
    #[error("no node named {node} has run in {home}; {advice}")]
    Unknown { node: String, home: String, advice: String },
    #[error("{node} is not running at {address} ({error}); start it with `leveret --node {short}`")]
    NotRunning { node: String, short: String, address: String, error: io::Error },
    #[error(
        "cannot reach {node} at {address} ({error}); check that it runs, that its --bind is an address that this \
         machine can reach, and that this is its cluster port"
    )]
    Unreachable { node: String, address: String, error: io::Error },
    #[error(
        "{node} at {address} has a different cookie; copy the file `cookie` from its LEVERET_HOME, or give both \
         sides the same LEVERET_COOKIE"
    )]
    WrongCookie { node: String, address: String },
    #[error("the node at {address} is {found}, not {node}; is {node} running, and on which cluster port?")]
    OtherNode { node: String, address: String, found: String },
}

/// An open connection to a node's cluster port.
pub struct Call {
    /// What the node calls itself.
    pub name: String,
    pub address: String,
    pub stream: Stream,
}

#[derive(Clone)]
pub struct Dialer {
    pub home: Home,
    pub credentials: Credentials,
}

/// Connects to a node for `leveretctl`, and returns its full name and a stream on which it serves HTTP/1.1.
pub async fn connect_control(
    node: &str,
) -> Result<(String, impl AsyncRead + AsyncWrite + Unpin + Send + use<>), ConnectError> {
    let (node, home) = (node.parse()?, Home::locate()?);
    // Looked up first, as "no such node" says more than "no cookie" where no node has ever run.
    let place = Place::of(&node, &home)?;
    let dialer = Dialer { credentials: Credentials::new(&home.cookie()?), home };
    let call = dialer.call_at(&node, place, Purpose::Control).await?;
    Ok((call.name, call.stream))
}

struct Place {
    address: String,
    registered: bool,
}

impl Place {
    fn of(node: &NodeName, home: &Home) -> Result<Self, ConnectError> {
        if let Some(address) = home.find(node) {
            return Ok(Self { address: address.to_string(), registered: true });
        }
        if let Some(host) = node.host() {
            let address = join_host_port(host, node.port().unwrap_or(DEFAULT_CLUSTER_PORT));
            return Ok(Self { address, registered: false });
        }
        let advice = match home.known_names().join(", ") {
            none if none.is_empty() => "start one with `leveret`, or set LEVERET_HOME to the node's".to_owned(),
            known => format!("the nodes there are {known}, and one elsewhere is NAME@host[:cluster-port]"),
        };
        Err(ConnectError::Unknown { node: node.to_string(), home: home.path().display().to_string(), advice })
    }
}

impl Dialer {
    /// Finds a node by the name that a person gave, and makes sure that it is the one that answers.
    pub async fn call(&self, node: &NodeName, purpose: Purpose) -> Result<Call, ConnectError> {
        let name = node.clone();
        let place = self.in_home(move |home| Place::of(&name, home)).await?;
        self.call_at(node, place, purpose).await
    }

    /// The name by which [`Self::call`] reaches whichever node is at an address.
    pub async fn name_at(&self, address: SocketAddr) -> Result<NodeName, ConnectError> {
        let (node, address) = ("the node".to_owned(), address.to_string());
        match self.open(&address, Purpose::Discover).await {
            Ok((name, _)) => Ok(format!("{}@{address}", name.parse::<NodeName>()?.short()).parse()?),
            Err(error) if is_wrong_cookie(&error) => Err(ConnectError::WrongCookie { node, address }),
            Err(error) => Err(ConnectError::Unreachable { node, address, error }),
        }
    }

    async fn call_at(&self, node: &NodeName, place: Place, purpose: Purpose) -> Result<Call, ConnectError> {
        let (address, short, node) = (place.address, node.short().to_owned(), node.to_string());
        match self.open(&address, purpose).await {
            Ok((name, stream)) if name.split('@').next() == Some(&short) => Ok(Call { name, address, stream }),
            Ok((found, _)) => Err(ConnectError::OtherNode { node, address, found }),
            Err(error) if is_wrong_cookie(&error) => Err(ConnectError::WrongCookie { node, address }),
            Err(error) if place.registered && error.kind() == io::ErrorKind::ConnectionRefused => {
                Err(ConnectError::NotRunning { node, short, address, error })
            }
            Err(error) => Err(ConnectError::Unreachable { node, address, error }),
        }
    }

    pub(super) async fn open(&self, address: &str, purpose: Purpose) -> io::Result<(String, Stream)> {
        let socket = within(CONNECT_TIME, TcpStream::connect(address)).await?;
        in_handshake_time(async {
            let mut stream = self.credentials.connect(socket, purpose).await.map_err(plain_eof)?;
            Ok((read_note(&mut stream).await?, stream))
        })
        .await
    }

    /// Reads the home's files off the async threads.
    pub(super) async fn in_home<T: Send + 'static>(&self, read: impl FnOnce(&Home) -> T + Send + 'static) -> T {
        let home = self.home.clone();
        match spawn_blocking(move || read(&home)).await {
            Ok(found) => found,
            // The runtime is shutting down, and drops this task next.
            Err(_) => std::future::pending().await,
        }
    }
}
