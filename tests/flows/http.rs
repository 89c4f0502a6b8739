//! `http`, against servers on loopback.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Barrier};
use std::time::{Duration, Instant};

use crate::around::between;
use crate::flows::{Flow, document, header, text, with_headers};
use crate::support::{Finished, Home, Node, start_with, unstarted};
use crate::web::Server;

fn sender(name: &str, port: u16, rest: &str, more: &str) -> String {
    between(name, true, &format!("type = 'http'\nurl = 'http://localhost:{port}{rest}'\nbackoff = '10ms'\n{more}"))
}

fn allow(servers: &[&Server]) -> String {
    (1..).zip(servers).map(|(number, it)| format!("flow.allow.hosts.{number} = 127.0.0.1:{}\n", it.port)).collect()
}

fn answer(head: &str, body: &str) -> (String, String) {
    (head.to_owned(), body.to_owned())
}

#[tokio::test(flavor = "multi_thread")]
async fn each_message_is_sent_and_its_answer_decides_where_it_goes() {
    let server = Server::start(|request, before| match (request.subject(), before) {
        ("/gone", _) => answer("404 Not Found", "no such order"),
        ("/large", _) => answer("200 OK", &"x".repeat(2000)),
        ("/busy", 0) => answer("503 Busy", ""),
        ("/busy", 1) => answer("408 Late", ""),
        ("/busy", 2) => answer("429 Slow\r\nretry-after: 1", ""),
        ("/seen", _) => answer("303 See Other\r\nlocation: /down", ""),
        ("/down", _) => answer("500 Down", ""),
        _ => answer("201 Created\r\ncontent-type: text/plain\r\nx-trace: 7", &request.body.to_uppercase()),
    });
    let (proxy, mut node) = (Server::start(|_, _| answer("200 OK", "")), unstarted());
    node.spawn(
        node.command_with(&allow(&[&server, &proxy])).env("http_proxy", format!("http://127.0.0.1:{}", proxy.port)),
    );
    node.wait_until_serving();
    let client = node.client().await;
    let settings = "method = 'PUT'\nheaders.X-Order = '${x}'\nauthorization = 'Bearer hunter2'\nmax_response = '1kB'\n\
        secret_headers.X-Key = 'hunter3'\ncopy_headers = ['X-Trace']";
    let flow = Flow::run(&node, &sender("send", server.port, "/${x}", settings));
    let since = Instant::now();
    for x in ["a/b?c é", "gone", "..", "large", "seen", "busy"] {
        client.put("send.in", x, with_headers(&[("x", x)]).with_content_type("text/csv".into())).await;
    }
    let done = client.take("send.out", 2).await;
    assert!(since.elapsed() >= Duration::from_secs(1), "Retry-After was not kept");
    assert_eq!(Vec::from_iter(done.iter().map(text)), ["A/B?C É", "BUSY"]);
    assert_eq!(["http_status", "http_header_x_trace"].map(|name| header(&done[0], name).unwrap()), ["201", "7"]);
    assert_eq!(done[0].properties.content_type().as_ref().unwrap().as_str(), "text/plain");
    let failed = client.take("send.failed", 4).await;
    assert_eq!(Vec::from_iter(failed.iter().map(text)), ["gone", "..", "large", "seen"]);
    assert!(header(&failed[3], "failure_reason").unwrap().contains("has arrived"));
    assert_eq!(
        ["http_status", "http_response"].map(|name| header(&failed[0], name).unwrap()),
        ["404", "no such order"]
    );
    assert!(header(&failed[2], "failure_reason").unwrap().contains("larger than 1kB"));

    let requests = server.requests();
    assert!(requests[0].head.starts_with("PUT /a%2Fb%3Fc%20%C3%A9 "), "{requests:?}");
    let sent = ["x-order", "authorization", "x-key", "content-type"].map(|name| requests[0].header(name).unwrap());
    assert_eq!(sent, ["a/b?c é", "Bearer hunter2", "hunter3", "text/csv"]);
    assert_eq!((requests.len(), proxy.requests().len()), (9, 0));
    assert!(!format!("{}{}{}", flow.get(""), flow.get("/status"), node.settled_log()).contains("hunter"));
    let mut moved = flow.get("")["document"].clone();
    moved["components"]["it"]["url"] = format!("http://localhost:{}/", proxy.port).into();
    assert!(flow.put("", &moved).1["reason"].as_str().unwrap().contains("give the secret"));

    Flow::run(&node, &sender("drop", server.port, "/${x}", "response = 'drop'\nattempts = 2\nmax_response = 1"));
    for x in ["down", "large"] {
        client.put("drop.in", x, with_headers(&[("x", x)])).await;
    }
    assert_eq!(text(&client.take("drop.out", 1).await[0]), "large");
    assert!(header(&client.take("drop.failed", 1).await[0], "failure_reason").unwrap().contains("500"));
}

#[tokio::test(flavor = "multi_thread")]
async fn requests_overlap_up_to_a_bound_and_one_that_hangs_is_tried_again() {
    let (counts, never) = (Arc::new([AtomicUsize::new(0), AtomicUsize::new(0)]), Barrier::new(2));
    let seen = counts.clone();
    let server = Server::start(move |request, before| {
        let [under_way, most] = &*seen;
        if (request.subject(), before) == ("/hang", 0) {
            never.wait();
        }
        if (request.subject(), before) == ("/flaky/5", 0) {
            return answer("503 Busy", "");
        }
        most.fetch_max(under_way.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
        // The later ones are answered sooner.
        std::thread::sleep(Duration::from_millis(60 - 5 * request.body.parse::<u64>().unwrap()));
        under_way.fetch_sub(1, Ordering::SeqCst);
        answer("200 OK", &request.body)
    });
    let node = start_with(unstarted(), &allow(&[&server]));
    let (client, numbers) = (node.client().await, Vec::from_iter((0..12).map(|number| number.to_string())));
    let flow = Flow::apply(&node, &sender("many", server.port, "/", "concurrency = 3"));
    for number in &numbers {
        client.put("many.in", number, with_headers(&[])).await;
    }
    flow.start(&[]);
    assert_eq!(Vec::from_iter(client.take("many.out", 12).await.iter().map(text)), numbers);
    assert!((2..=3).contains(&counts[1].load(Ordering::SeqCst)), "{counts:?}");

    let flow = Flow::apply(&node, &sender("flaky", server.port, "/flaky/${x}", "concurrency = 12"));
    for number in &numbers {
        client.put("flaky.in", number, with_headers(&[("x", number)])).await;
    }
    flow.start(&[]);
    client.take("flaky.out", 12).await;
    assert_eq!(server.requests().len(), 12 + 13, "only the one that met trouble is repeated");

    let flow = Flow::run(&node, &sender("hang", server.port, "/hang", "timeout = '500ms'"));
    client.put("hang.in", "11", with_headers(&[])).await;
    assert_eq!(text(&client.take("hang.out", 1).await[0]), "11");
    flow.wait_for_bulletin("it", "within 500ms");
}

#[tokio::test(flavor = "multi_thread")]
async fn only_listed_hosts_are_reached_even_by_redirects() {
    let [other, unlisted] = [(); 2].map(|()| Server::start(|request, _| answer("200 OK", &request.body)));
    let ports = [other.port, unlisted.port];
    let server = Server::start(move |request, _| match request.subject() {
        "/other" => answer(&format!("307 On\r\nlocation: http://localhost:{}/", ports[0]), ""),
        "/unlisted" => answer(&format!("307 On\r\nlocation: http://127.0.0.1:{}/", ports[1]), ""),
        "/moved" => answer("301 Moved\r\nlocation: /other", ""),
        _ => answer("308 Again\r\nlocation: /loop", ""),
    });
    let node = start_with(unstarted(), &allow(&[&server, &other]));
    let client = node.client().await;
    Flow::run(&node, &sender("on", server.port, "/${x}", "authorization = 'hunter2'"));
    for x in ["other", "unlisted", "moved", "loop"] {
        client.put("on.in", x, with_headers(&[("x", x)])).await;
    }
    assert_eq!(text(&client.take("on.out", 1).await[0]), "other");
    let line = format!("`flow.allow.hosts.3 = 127.0.0.1:{}`", unlisted.port);
    for (failed, cause) in
        client.take("on.failed", 3).await.iter().zip([&*line, "keep the method", "max_redirects is 5"])
    {
        assert!(header(failed, "failure_reason").unwrap().contains(cause), "{failed:?}");
    }
    assert_eq!((other.requests()[0].header("authorization"), unlisted.requests().len()), (None, 0));
    assert!(Flow::refusal(&node, &sender("no", unlisted.port, "/", "")).contains(&line));
    assert!(Flow::refusal(&node, &sender("no", server.port, "${x}", "")).contains("cannot choose the host"));
}

#[test]
fn every_node_of_a_trial_cluster_has_the_lists_and_guards_its_own_ports() {
    let mut parent = Node::new(&Home::new(), "node1");
    let mut command = parent.home.leveret();
    command.args(["--nodes", "2", "--port", &parent.amqp_port().to_string(), "--config"]);
    parent.spawn(command.arg(parent.write_config("\u{feff}flow.allow.hosts.1 = localhost\r\n")));
    parent.wait_for_log("The cluster is up");
    for (name, own_port) in [("node1", parent.http_port()), ("node2", parent.http_port() + 1)] {
        let try_out = |port| {
            let file = parent.home.path().join("flow.json");
            std::fs::write(&file, document(&sender("own", port, "/", "")).to_string()).unwrap();
            Finished::run(parent.home.leveretctl().args(["-n", name, "flow", "apply", "--dry-run"]).arg(file))
        };
        try_out(parent.amqp_port() + 3).success();
        try_out(own_port).fails_with(&format!("`flow.allow.hosts.2 = 127.0.0.1:{own_port}`"));
    }
    parent.terminate();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_poll_asks_only_for_changes_also_after_a_restart() {
    const DATE: &str = "Sat, 02 Jan 2027 12:00:00 GMT";
    let version = Arc::new(AtomicUsize::new(1));
    let current = version.clone();
    let server = Server::start(move |request, before| match current.load(Ordering::SeqCst).to_string() {
        _ if before == 0 => answer("502 Bad Gateway", ""),
        _ if request.subject() == "/private" => answer("403 Forbidden", ""),
        tag if request.header("if-none-match") == Some(&tag) => answer("304 Not Modified", ""),
        tag => answer(&format!("200 OK\r\netag: {tag}\r\nlast-modified: {DATE}"), &tag),
    });
    let mut node = start_with(unstarted(), &allow(&[&server]));
    let poller = |name: &str, schedule: &str| {
        let url = format!("http://127.0.0.1:{}/{name}", server.port);
        between(name, false, &format!("type = 'http'\nurl = '{url}'\nbackoff = '10ms'\nevery = '{schedule}'"))
    };
    let has_asked_in_vain = |node: &Node| {
        Flow::at(node, "feed").wait_for("it", |it| it["counters"]["not_modified"].as_u64() > Some(1));
    };
    Flow::run(&node, &poller("private", "1h"));
    Flow::run(&node, &poller("feed", "20ms"));
    assert_eq!(header(&node.client().await.take("private.failed", 1).await[0], "http_status").unwrap(), "403");
    has_asked_in_vain(&node);
    node.terminate();
    node.up_with(&allow(&[&server]));
    has_asked_in_vain(&node);
    version.store(2, Ordering::SeqCst);
    assert_eq!(Vec::from_iter(node.client().await.take("feed.out", 2).await.iter().map(text)), ["1", "2"]);
    assert_eq!(server.requests().last().unwrap().header("if-modified-since"), Some(DATE));
}
