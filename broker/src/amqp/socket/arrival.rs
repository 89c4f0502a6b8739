//! What comes before AMQP on a socket: the PROXY header, then TLS.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;

use crate::amqp::Admission;
use crate::amqp::handshake::Caller;
use crate::registry::TlsInfo;
use crate::transport::proxy::{self, Header};
use crate::transport::{LoginFrom, Stream, Tls};

/// Finds dead peers among the clients that turn heartbeats off.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_secs(120));

/// A connection that has just been accepted.
pub struct Arrival {
    pub socket: TcpStream,
    pub peer: SocketAddr,
    pub tls: Option<Tls>,
}

impl Arrival {
    pub async fn receive(self, admission: &Admission) -> io::Result<(Stream, Caller)> {
        let Self { mut socket, peer, tls } = self;
        socket.set_nodelay(true)?;
        SockRef::from(&socket).set_tcp_keepalive(&KEEPALIVE)?;
        let header = if admission.proxy_protocol { proxy::read(&mut socket).await? } else { Header::Local };
        let is_loopback = is_loopback(peer, header);
        let (peer, local) = match header {
            Header::Tcp { source, destination } => (source, destination),
            Header::Local | Header::Unknown => (peer, socket.local_addr()?),
        };
        let stream = match tls {
            Some(tls) => tls.accept(socket).await?,
            None => Stream::Plain(socket),
        };
        let certificate = stream.tls().and_then(|session| session.peer_certificates()?.first());
        let user_from = |part: LoginFrom| certificate.and_then(|certificate| part.user(certificate));
        let tls = stream.tls().map(|session| TlsInfo {
            protocol: name(session.protocol_version().and_then(|it| it.as_str())).replace('_', ".").to_lowercase(),
            cipher: name(session.negotiated_cipher_suite().and_then(|it| it.suite().as_str())),
            peer_subject: user_from(LoginFrom::DistinguishedName),
        });
        let (has_certificate, certified_user) = (certificate.is_some(), user_from(admission.login_from));
        Ok((stream, Caller { peer, local, is_loopback, tls, has_certificate, certified_user }))
    }
}

fn name(known: Option<&str>) -> String {
    known.unwrap_or("unknown").to_owned()
}

/// The loopback of a proxy on another machine is not ours, and anyone who reaches the port can write a header.
fn is_loopback(socket_peer: SocketAddr, header: Header) -> bool {
    let on_loopback = |address: SocketAddr| address.ip().to_canonical().is_loopback();
    on_loopback(socket_peer)
        && match header {
            Header::Local => true,
            Header::Unknown => false,
            Header::Tcp { source, .. } => on_loopback(source),
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_from_another_machine_cannot_claim_loopback() {
        let [here, there] = ["[::ffff:127.0.0.1]:1", "192.0.2.1:1"].map(|address| address.parse().unwrap());
        let claim = Header::Tcp { source: here, destination: here };
        assert!(is_loopback(here, claim));
        assert!(!is_loopback(there, claim) && !is_loopback(there, Header::Local));
    }
}
