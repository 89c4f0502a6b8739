//! `listen`.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream, UdpSocket};
use std::{fs, thread};

use crate::around::between;
use crate::flows::{Flow, header, text, with_headers};
use crate::support::{Home, Node, start_with, unstarted, wait_until};
use crate::web::{connect, exchange, request};

/// With the port that its flows may listen on, and its config.
fn node_with_port(more: &str) -> (Node, u16, String) {
    let node = unstarted();
    let port = node.amqp_port() + 1;
    let config = format!("flow.allow.ports.1 = {port}\n{more}");
    (start_with(node, &config), port, config)
}

fn listener(port: u16, more: &str) -> String {
    between("door", false, &format!("type = 'listen'\nport = {port}\n{more}"))
}

fn open<'a>(node: &'a Node, toml: &str, components: &[&str]) -> Flow<'a> {
    let flow = Flow::apply(node, toml);
    flow.start(components);
    flow.wait_for("it", |it| it["state"] == "running");
    flow
}

#[tokio::test(flavor = "multi_thread")]
async fn a_request_is_let_in_by_its_token_path_method_and_size() {
    let (node, port, _) = node_with_port("");
    let settings = "token = 'hunter2'\npath = '/orders'\nmax_body = '1kB'\ncopy_headers = ['X-Trace']\n\
        head_timeout = '500ms'\ntimeout = '1s'\nmax_connections = 1";
    let flow = open(&node, &listener(port, settings), &[]);
    let token = "authorization: Bearer hunter2\r\n";
    let chunked = format!("POST /orders HTTP/1.1\r\n{token}transfer-encoding: chunked\r\n\r\n");
    let chunk = format!("258\r\n{}\r\n", "x".repeat(600));
    let described = format!("{token}x-trace: 1\r\nx-trace: 2\r\ncookie: a\r\ncontent-type: text/csv\r\n");
    for (sent, status) in [
        (request("POST /orders", "", "a"), "401"),
        (request("POST /orders", "authorization: Bearer hunter\r\n", "a"), "401"),
        (request("POST /other", token, "a"), "404"),
        (request("GET /orders", token, ""), "405"),
        (request("POST /orders", token, &"x".repeat(4 << 20)), "413"),
        (format!("{chunked}{chunk}{chunk}0\r\n\r\n"), "413"),
        (format!("{chunked}{chunk}"), "408"),
        (request("PUT /orders?a=1", &described, "first"), "200"),
        (format!("{chunked}{chunk}0\r\n\r\n"), "200"),
    ] {
        assert_eq!(exchange(&connect(port), &sent).subject(), status, "{sent:.80}");
    }
    let stored = node.client().await.take("door.out", 2).await;
    assert_eq!((text(&stored[0]), stored[1].data.len()), ("first", 600));
    let headers =
        ["http_method", "http_path", "http_query", "http_header_x_trace"].map(|name| header(&stored[0], name).unwrap());
    assert_eq!(headers, ["PUT", "/orders", "a=1", "1, 2"]);
    assert_eq!(stored[0].properties.content_type().as_ref().unwrap().as_str(), "text/csv");
    assert_eq!(stored[0].properties.headers().as_ref().unwrap().inner().len(), 6, "{stored:?}");
    assert_eq!(flow.component("it")["counters"]["refused_401"], 2);

    // The only place is held by a client that never finishes its head, until it is sent away.
    let mut dawdler = connect(port);
    dawdler.write_all(b"POST /orders HTTP/1.1\r\n").unwrap();
    assert_eq!(exchange(&connect(port), &request("POST /orders", token, "next")).subject(), "200");
    dawdler.set_nonblocking(true).unwrap();
    dawdler.read_to_end(&mut Vec::new()).expect("it was closed first");

    for (settings, cause) in [
        ("address = '0.0.0.0'", &*format!("`flow.allow.ports.2 = 0.0.0.0:{port}`")),
        ("token = 'a'\ncopy_headers = ['Authorization']", "holds the token"),
        ("token = ''", "not empty"),
        ("protocol = 'udp'\ntoken = 'a'", "udp has no"),
        ("protocol = 'https'", "needs certificate_file"),
    ] {
        let reason = Flow::refusal(&node, &listener(port, settings));
        assert!(reason.contains(cause), "{reason}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_got_200_survives_a_kill_and_back_pressure_or_a_stop_is_503() {
    let (mut node, port, config) = node_with_port("");
    let flow = open(&node, &listener(port, "").replace("from = 'it',", "from = 'it', max_messages = 100,"), &["it"]);
    let send_until_refused = |sender: usize| {
        let (socket, mut accepted) = (connect(port), Vec::new());
        loop {
            let body = format!("{sender}.{}", accepted.len());
            let answer = exchange(&socket, &request("POST /", "", &body));
            if answer.subject() != "200" {
                assert_eq!((answer.subject(), answer.header("retry-after")), ("503", Some("1")));
                return accepted;
            }
            accepted.push(body);
        }
    };
    let accepted: BTreeSet<String> = thread::scope(|scope| {
        let senders = Vec::from_iter((0..8).map(|sender| scope.spawn(move || send_until_refused(sender))));
        senders.into_iter().flat_map(|sender| sender.join().unwrap()).collect()
    });
    assert!((92..=116).contains(&accepted.len()), "{}", accepted.len());
    assert_eq!(flow.component("it")["is_paused"], true);
    node.kill();
    node.up_with(&config);
    let flow = Flow::at(&node, "door");
    wait_until("the connection", || flow.queued("it.success") > 0);
    let count = flow.queued("it.success") as usize;
    flow.start(&[]);
    let stored =
        BTreeSet::from_iter(node.client().await.take("door.out", count).await.iter().map(|it| text(it).to_owned()));
    assert!(stored.is_superset(&accepted));

    flow.wait_for("it", |it| it["state"] == "running" && it["is_paused"] == false);
    let socket = connect(port);
    assert_eq!(
        exchange(&socket, "POST / HTTP/1.1\r\nexpect: 100-continue\r\ncontent-length: 9\r\n\r\n").subject(),
        "100"
    );
    flow.stop(&[]);
    assert_eq!(exchange(&socket, "").subject(), "503");
    wait_until("the port to close", || TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_err());
}

#[tokio::test(flavor = "multi_thread")]
async fn https_needs_trust_in_both_directions() {
    let folder = Home::new();
    let place = folder.path().display();
    for name in ["server", "client"] {
        let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        fs::write(format!("{place}/{name}.pem"), made.cert.pem()).unwrap();
        fs::write(format!("{place}/{name}.key"), made.signing_key.serialize_pem()).unwrap();
    }
    let (node, port, _) =
        node_with_port(&format!("flow.allow.hosts.1 = localhost\nflow.allow.directories.1 = {place}"));
    let identity = |name: &str| format!("certificate_file = '{place}/{name}.pem'\nkey_file = '{place}/{name}.key'");
    let sender = |more: &str| {
        between(
            "send",
            true,
            &format!("type = 'http'\nurl = 'https://localhost:{port}'\nmax_backoff = '100ms'\n{more}"),
        )
    };
    let (client, flow) = (node.client().await, Flow::run(&node, &sender("")));
    client.put("send.in", "sealed", with_headers(&[])).await;
    flow.wait_for_bulletin("it", "refused");
    let settings = format!("protocol = 'https'\nclient_ca_file = '{place}/client.pem'\n{}", identity("server"));
    let door = open(&node, &listener(port, &settings), &[]);
    flow.wait_for_bulletin("it", "UnknownIssuer");
    let trust = format!("ca_file = '{place}/server.pem'");
    Flow::run(&node, &sender(&trust));
    let refused = door.component("it")["counters"]["failed_handshakes"].as_u64().unwrap_or(0);
    door.wait_for("it", |it| {
        it["counters"]["failed_handshakes"].as_u64() > Some(refused + 2) && it["messages_out"] == 0
    });
    Flow::run(&node, &sender(&format!("{trust}\n{}", identity("client"))));
    assert_eq!(text(&client.take("door.out", 1).await[0]), "sealed");
    assert!(Flow::refusal(&node, &sender("ca_file = '/no/such.pem'")).contains("flow.allow.directories.2"));
}

#[tokio::test(flavor = "multi_thread")]
async fn datagrams_become_messages_and_those_that_are_dropped_are_counted() {
    let (node, port, _) = node_with_port("");
    let toml =
        listener(port, "protocol = 'udp'\nmax_body = 8000").replace("from = 'it',", "from = 'it', max_messages = 2,");
    let flow = open(&node, &toml, &["it"]);
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    socket.connect((Ipv4Addr::LOCALHOST, port)).unwrap();
    for datagram in [&b"first"[..], &[0; 8001], b""] {
        socket.send(datagram).unwrap();
    }
    flow.wait_for("it", |it| it["counters"]["dropped"] == 1 && it["messages_out"] == 2);
    wait_until("its room to be full", || {
        (0..100).for_each(|_| drop(socket.send(&[0; 8000])));
        flow.component("it")["counters"]["dropped"] != 1
    });
    flow.wait_for_bulletin("it", "faster than the flow takes them");
    flow.stop(&["it"]);
    flow.start(&["write"]);
    let stored = node.client().await.take("door.out", 2).await;
    assert_eq!(Vec::from_iter(stored.iter().map(text)), ["first", ""]);
    assert_eq!(header(&stored[0], "remote_address").unwrap(), socket.local_addr().unwrap().to_string());
}
