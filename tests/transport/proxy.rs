//! The test plays the proxy. The addresses in its headers are only text: nothing connects to them.

use std::io::{Read, Write};
use std::net::TcpStream;

use crate::add_user;
use crate::authority::{start_with_tls, tls_port};
use crate::link::{Link, dial};
use crate::support::Node;

const FROM_AFAR: &[u8] = b"PROXY TCP4 192.0.2.1 192.0.2.2 258 5672\r\n";
const FROM_AFAR_V2: &[u8] = b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0f\xc0\0\x02\x01\xc0\0\x02\x02\x01\x02\x16\x28\x04\0\0";
const HEALTH_CHECK: &[u8] = b"\r\n\r\n\0\r\nQUIT\n\x20\0\0\0";

fn proxied(port: u16, header: &[u8]) -> TcpStream {
    let mut socket = dial(port);
    socket.write_all(header).unwrap();
    socket
}

#[test]
fn guest_is_judged_by_the_real_clients_address() {
    let (node, authority) = start_with_tls("proxy_protocol = true");
    for (header, refusal) in [
        (FROM_AFAR, Some(403)),
        (FROM_AFAR_V2, Some(403)),
        (b"PROXY UNKNOWN\r\n", Some(403)),
        (b"PROXY TCP6 ::1 ::1 258 5672\r\n", None),
        (HEALTH_CHECK, None),
    ] {
        let plain = Link::greet(proxied(node.amqp_port(), header)).unwrap();
        assert_eq!(plain.plain("guest", "guest").err(), refusal);
        let secure = Link::greet(authority.secure(proxied(tls_port(&node), header), None)).unwrap();
        assert_eq!(secure.plain("guest", "guest").err(), refusal);
    }
}

#[test]
fn a_connection_is_listed_under_the_real_addresses() {
    let node = crate::start_with(crate::unstarted(), "proxy_protocol = true");
    add_user(&node, "ann");
    let mut link = Link::greet(proxied(node.amqp_port(), FROM_AFAR_V2)).unwrap().plain("ann", "secret").unwrap();
    assert_eq!(link.declare("q"), 0);
    assert_eq!(node.http("GET", "/api/connections", None).1[0]["name"], "192.0.2.1:258 -> 192.0.2.2:5672");
}

#[test]
fn a_header_that_is_missing_endless_or_unfinished_ends_the_connection() {
    let node = crate::start_with(crate::unstarted(), "proxy_protocol = true");
    let mut unfinished = proxied(node.amqp_port(), &FROM_AFAR[..20]);
    assert!(Link::greet(dial(node.amqp_port())).is_err());
    assert!(Link::greet(proxied(node.amqp_port(), &b"PROXY ".repeat(50))).is_err());
    assert_eq!(unfinished.read(&mut [0]).unwrap(), 0);
    for reason in ["does not begin with a PROXY header", "PROXY header is too long", "took too long"] {
        node.wait_for_log(reason);
    }
}

#[test]
fn a_listener_that_did_not_ask_takes_no_header() {
    let node = Node::start();
    assert!(Link::greet(proxied(node.amqp_port(), FROM_AFAR)).is_err());
}
