//! HTTP clients that take more than their share.

use std::io::{ErrorKind, Read, Write};

use crate::link::dial;
use crate::support::{Node, PATIENCE};

#[test]
fn a_client_that_reads_no_answer_loses_its_connection() {
    let node = Node::start();
    let mut socket = dial(node.http_port());
    socket.set_write_timeout(Some(PATIENCE)).unwrap();
    let requests = "GET /api/overview HTTP/1.1\r\nHost: localhost\r\n\r\n".repeat(1000);
    let error = std::iter::repeat_with(|| socket.write_all(requests.as_bytes())).find_map(Result::err).unwrap();
    assert!(matches!(error.kind(), ErrorKind::ConnectionReset | ErrorKind::BrokenPipe), "{error}");
    assert_eq!(node.http("GET", "/api/overview", None).0, 200);
}

#[test]
fn a_head_is_refused_just_beyond_its_limit() {
    let node = Node::start();
    for (padding, status) in [(63 << 10, b"HTTP/1.1 401"), (64 << 10, b"HTTP/1.1 431")] {
        let (mut socket, mut answer) = (dial(node.http_port()), [0; 12]);
        let request = format!("GET /api/overview HTTP/1.1\r\nHost: localhost\r\nX: {}\r\n\r\n", "x".repeat(padding));
        socket.write_all(request.as_bytes()).unwrap();
        socket.read_exact(&mut answer).unwrap();
        assert_eq!(&answer, status);
    }
}
