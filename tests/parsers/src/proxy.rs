//! The PROXY header with which a load balancer opens a connection.

#[path = "../../../broker/src/transport/proxy.rs"]
mod parser;

use std::io::ErrorKind;

use futures_util::FutureExt;

use self::parser::Header;
use crate::Target;

pub const TARGET: Target = Target { name: "proxy", seeds, check, fixed_memory: 16 << 10 };

/// The header and its length.
fn read(input: &[u8]) -> Result<(Header, usize), ErrorKind> {
    let mut rest = input;
    let header = parser::read(&mut rest).now_or_never().expect("a slice keeps nobody waiting");
    header.map(|header| (header, input.len() - rest.len())).map_err(|error| error.kind())
}

fn check(input: &[u8]) -> bool {
    let Ok((header, length)) = read(input) else { return false };
    assert_eq!(read(&input[..length]), Ok((header, length)), "what follows is the client's");
    assert_eq!(read(&input[..length - 1]), Err(ErrorKind::UnexpectedEof));
    if let Header::Tcp { source, destination } = header {
        assert_eq!(source.is_ipv4(), destination.is_ipv4());
    }
    true
}

fn seeds() -> Vec<Vec<u8>> {
    let text = ["TCP4 192.0.2.1 192.0.2.2 258 5672", "TCP6 2001:db8::1 ::ffff:192.0.2.2 1 65535", "UNKNOWN"];
    let binary = [(0x21, 0x11, 12), (0x21, 0x21, 50), (0x20, 0, 0)].map(|(command, family, length)| {
        [&b"\r\n\r\n\0\r\nQUIT\n"[..], &[command, family, 0, length], &vec![1; length.into()], b"AMQP"].concat()
    });
    text.map(|line| format!("PROXY {line}\r\nAMQP").into_bytes()).into_iter().chain(binary).collect()
}
