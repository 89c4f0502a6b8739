//! HAProxy's PROXY protocol, versions 1 and 2, by which a load balancer says whom it is passing on.

use std::io;
use std::net::{IpAddr, SocketAddr};

use tokio::io::{AsyncRead, AsyncReadExt};

const V1_START: &[u8] = b"PROXY ";
const V1_MAX: usize = 107;
const V2_SIGNATURE: &[u8] = b"\r\n\r\n\0\r\nQUIT\n";
const V2_LOCAL: u8 = 0x20;
const V2_PROXY: u8 = 0x21;
const V2_TCP4: u8 = 0x11;
const V2_TCP6: u8 = 0x21;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Header {
    /// The proxy speaks for itself, as in a health check.
    Local,
    /// A client whose address the proxy cannot give.
    Unknown,
    Tcp {
        source: SocketAddr,
        destination: SocketAddr,
    },
}

/// Reads the header and not a byte more. What is no header gives `InvalidData`.
pub async fn read(input: &mut (impl AsyncRead + Unpin)) -> io::Result<Header> {
    // Less than any protocol opens with, so that a client which came without a proxy is not kept waiting.
    let mut start = [0; V1_START.len()];
    input.read_exact(&mut start).await?;
    match &start[..] {
        V1_START => read_v1(input).await,
        start if V2_SIGNATURE.starts_with(start) => read_v2(input).await,
        _ => Err(invalid("it does not begin with a PROXY header")),
    }
}

async fn read_v1(input: &mut (impl AsyncRead + Unpin)) -> io::Result<Header> {
    let mut line = Vec::new();
    while V1_START.len() + line.len() < V1_MAX {
        line.push(input.read_u8().await?);
        if let Some(line) = line.strip_suffix(b"\r\n") {
            return parse_v1(line).ok_or_else(|| invalid("its PROXY header is malformed"));
        }
    }
    Err(invalid("its PROXY header is too long"))
}

fn parse_v1(line: &[u8]) -> Option<Header> {
    match str::from_utf8(line).ok()?.split(' ').collect::<Vec<_>>()[..] {
        ["UNKNOWN", ..] => Some(Header::Unknown),
        [family @ ("TCP4" | "TCP6"), source, destination, source_port, destination_port] => {
            let address = |ip: &str, port: &str| {
                Some(SocketAddr::new(ip.parse().ok()?, port.parse().ok()?))
                    .filter(|address| address.is_ipv4() == (family == "TCP4"))
            };
            let (source, destination) = address(source, source_port).zip(address(destination, destination_port))?;
            Some(Header::Tcp { source, destination })
        }
        _ => None,
    }
}

async fn read_v2(input: &mut (impl AsyncRead + Unpin)) -> io::Result<Header> {
    let mut head = [0; V2_SIGNATURE.len() - V1_START.len() + 4];
    input.read_exact(&mut head).await?;
    let [signature @ .., command, family, high, low] = head;
    if !V2_SIGNATURE.ends_with(&signature) || !matches!(command, V2_LOCAL | V2_PROXY) {
        return Err(invalid("its PROXY header has an unknown version or command"));
    }
    // The extensions that follow the addresses are of no use here, and are not kept.
    let mut body = input.take(u16::from_be_bytes([high, low]).into());
    let mut addresses = Vec::new();
    (&mut body).take(2 * (16 + 2)).read_to_end(&mut addresses).await?;
    tokio::io::copy(&mut body, &mut tokio::io::sink()).await?;
    let header = match (command, family) {
        _ if body.limit() > 0 => return Err(io::ErrorKind::UnexpectedEof.into()),
        (V2_LOCAL, _) => Some(Header::Local),
        (_, V2_TCP4) => parse_v2::<4>(&addresses),
        (_, V2_TCP6) => parse_v2::<16>(&addresses),
        _ => Some(Header::Unknown),
    };
    header.ok_or_else(|| invalid("its PROXY header is too short for its addresses"))
}

fn parse_v2<const N: usize>(addresses: &[u8]) -> Option<Header>
where
    IpAddr: From<[u8; N]>,
{
    let (source, rest) = addresses.split_first_chunk::<N>()?;
    let (destination, rest) = rest.split_first_chunk::<N>()?;
    let &[a, b, c, d] = rest.first_chunk()?;
    let address = |ip: &[u8; N], port| SocketAddr::new(IpAddr::from(*ip), u16::from_be_bytes(port));
    Some(Header::Tcp { source: address(source, [a, b]), destination: address(destination, [c, d]) })
}

fn invalid(reason: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason)
}

#[cfg(test)]
mod tests {
    use std::net::Ipv6Addr;

    use super::*;

    fn v2(command: u8, family: u8, body: &[u8]) -> Vec<u8> {
        [V2_SIGNATURE, &[command, family], &(body.len() as u16).to_be_bytes(), body].concat()
    }

    fn tcp(source: &str, destination: &str) -> Header {
        Header::Tcp { source: source.parse().unwrap(), destination: destination.parse().unwrap() }
    }

    #[tokio::test]
    async fn a_header_is_read_to_its_last_byte_and_no_further() {
        let (four, six) = (tcp("192.0.2.1:258", "192.0.2.2:5672"), tcp("[::1]:258", "[::]:5672"));
        let ports = [1, 2, 0x16, 0x28];
        let ips = [Ipv6Addr::LOCALHOST.octets(), [0; 16]].concat();
        for (bytes, header) in [
            (b"PROXY TCP4 192.0.2.1 192.0.2.2 258 5672\r\n".to_vec(), four),
            (b"PROXY TCP6 ::1 :: 258 5672\r\n".to_vec(), six),
            (b"PROXY UNKNOWN\r\n".to_vec(), Header::Unknown),
            (v2(V2_PROXY, V2_TCP4, &[&[192, 0, 2, 1, 192, 0, 2, 2][..], &ports, &[7; 300]].concat()), four),
            (v2(V2_PROXY, V2_TCP6, &[&ips[..], &ports].concat()), six),
            (v2(V2_PROXY, 0x31, &[0; 216]), Header::Unknown),
            (v2(V2_LOCAL, 0, &[]), Header::Local),
        ] {
            let mut input = &[&bytes[..], b"AMQP"].concat()[..];
            assert_eq!((read(&mut input).await.unwrap(), input), (header, &b"AMQP"[..]));
            for cut in 0..bytes.len() {
                assert_eq!(read(&mut &bytes[..cut]).await.unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
            }
        }
    }

    #[tokio::test]
    async fn anything_else_is_refused() {
        for bytes in [
            b"AMQP\0\0\x09\x01".to_vec(),
            b"PROXY TCP4 ::1 ::1 1 2\r\n".to_vec(),
            b"PROXY TCP4 192.0.2.1 192.0.2.2 65536 2\r\n".to_vec(),
            b"PROXY TCP4 192.0.2.1 192.0.2.2 1\r\n".to_vec(),
            [&b"PROXY UNKNOWN "[..], &[b'x'; 92], b"\r\n"].concat(),
            v2(0x31, V2_TCP4, &[0; 12]),
            v2(V2_PROXY, V2_TCP6, &[0; 12]),
        ] {
            let error = read(&mut &bytes[..]).await.unwrap_err();
            assert_eq!(error.kind(), io::ErrorKind::InvalidData, "{}", bytes.escape_ascii());
        }
    }
}
