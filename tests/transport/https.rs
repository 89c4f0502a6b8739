//! The HTTP API and the metrics over TLS.

use std::io::{self, Read, Write};
use std::net::TcpStream;

use rustls::version::{TLS12, TLS13};

use crate::authority::{Authority, Secured};
use crate::link::dial;
use crate::{start_with, unstarted};

fn get(mut stream: Secured, path: &str) -> io::Result<String> {
    write!(stream, "GET {path} HTTP/1.0\r\nHost: localhost\r\nAuthorization: Basic Z3Vlc3Q6Z3Vlc3Q=\r\n\r\n")?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer).map(|_| answer)
}

fn keys(start: &str, port: u16) -> String {
    format!("{start}.port = {port}\n{start}.certfile = cert.pem\n{start}.keyfile = key.pem\n")
}

#[test]
fn https_takes_the_place_of_http_and_a_silent_caller_keeps_nobody_waiting() {
    let (node, authority) = (unstarted(), Authority::new("root", None));
    authority.equip(&node);
    let (api, metrics) = (node.http_port() + 1, node.http_port() + 2);
    let node = start_with(node, &(keys("management.ssl", api) + &keys("prometheus.ssl", metrics)));
    let _silent = dial(api);
    assert!(get(authority.secure(dial(api), None), "/api/overview").unwrap().contains(r#""protocol":"https""#));
    assert!(get(authority.secure(dial(metrics), None), "/metrics").unwrap().contains("rabbitmq_connections"));
    assert!(TcpStream::connect(("127.0.0.1", node.http_port())).is_err());
}

#[test]
fn client_certificates_and_the_list_of_ciphers_are_enforced() {
    let (node, authority) = (unstarted(), Authority::new("root", None));
    authority.equip(&node);
    let (plain, port) = (node.http_port(), node.http_port() + 1);
    let strict = "management.ssl.cacertfile = ca.pem\nmanagement.ssl.verify = verify_peer\n\
        management.ssl.fail_if_no_peer_cert = true\nmanagement.ssl.secure_renegotiate = true\n\
        management.ssl.ciphers.1 = AES256-SHA\nmanagement.ssl.ciphers.2 = ECDHE-ECDSA-CHACHA20-POLY1305";
    let node = start_with(node, &format!("{}management.tcp.port = {plain}\n{strict}", keys("management.ssl", port)));
    let ann = authority.issue("ann", &[]);
    let whoami = |identity, version| get(authority.secure_with(dial(port), identity, version), "/api/whoami");
    assert!(whoami(Some(&ann), &TLS12).unwrap().contains("guest"));
    assert!(whoami(None, &TLS12).is_err() && whoami(Some(&ann), &TLS13).is_err());
    assert_eq!(node.http("GET", "/api/whoami", None).0, 200);
}
