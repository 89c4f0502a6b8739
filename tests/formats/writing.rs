//! Writes this version's fixture.

use std::fs::File;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use lapin::options::QueueDeclareOptions;
use serde_json::{Value, json};

use crate::answers::Answers;
use crate::api::Vhost;
use crate::archive::{self, BACKUP, NODE};
use crate::contents::{self, KINDS, PASSWORD, long_text};
use crate::flows::{self, Outside};
use crate::support::client::Client;
use crate::support::damage::files;
use crate::support::{Home, Node, wait_until};

pub const OUTSIDE_TEXT: &str = "before";

#[tokio::test(flavor = "multi_thread")]
#[ignore = "adds a file to the repository"]
async fn write_the_fixture_of_this_version() {
    let file = archive::of_this_version();
    assert!(!file.exists(), "{} is there already; it may be deleted only if it was never released", file.display());
    let (outside, mut node) = (Outside::new(OUTSIDE_TEXT), Node::new(&Home::new(), NODE));
    start(&mut node, &outside.allowance());

    let [bases, entries] = Vhost::all(&node);
    fill(bases, &outside);
    fill_segments(bases);
    let owner = own_a_queue(&node).await;
    turn_the_journal(&node).await;
    owner.connection.close(200, "".into()).await.unwrap();
    fill(entries, &outside);
    // A record this long is written in pieces.
    entries.send("local.plain", &long_text(0, 600 << 10), json!({}));

    // What a stop and a start leave in the journal is to be there too.
    node.terminate();
    start(&mut node, "");
    Answers::record(&node);
    node.ctl(&["backup", node.home.path().join(BACKUP).to_str().unwrap()]).success();
    node.terminate();
    archive::pack(&node, &file);
}

/// Under a name that says nothing of this machine.
fn start(node: &mut Node, config: &str) {
    node.spawn(node.command_with(config).args(["--advertise", "localhost"]));
    node.wait_until_serving();
}

fn fill(vhost: Vhost, outside: &Outside) {
    contents::define(vhost);
    KINDS.into_iter().for_each(|kind| contents::fill_queues(vhost, kind));
    host_a_member(vhost);
    contents::fill_streams(vhost);
    flows::fill(vhost, outside);
    log_in_and_out(vhost);
}

/// A second node joins, takes replicas and leaves. So the fixture has the records of a cluster, and yet calls nobody.
fn host_a_member(vhost: Vhost) {
    let mut member = Node::new(&vhost.node.home, "member");
    start(&mut member, "");
    member.join(vhost.node);
    let has_replicas = |queue: &str, count: usize| {
        let online = || vhost.get(&format!("queues/~/{queue}"))["online"].as_array().map(Vec::len);
        wait_until("the replicas", || online() == Some(count));
    };
    ["quorum.plain", "mirrored.plain"].into_iter().for_each(|queue| has_replicas(queue, 2));
    vhost.node.ctl(&["delete_member", "-p", vhost.name, "quorum.plain", "member@localhost"]).success();
    has_replicas("quorum.plain", 1);
    vhost.send("mirrored.plain", "confirmed by two", json!({}));
    ["stop_app", "reset"].into_iter().for_each(|command| drop(member.ctl(&[command]).success()));
    vhost.node.wait_for_cluster(1);
}

fn log_in_and_out(vhost: Vhost) {
    let ask = |method: &str, header: &str, body: Value| {
        let (mut socket, body) =
            (TcpStream::connect((Ipv4Addr::LOCALHOST, vhost.node.http_port())).unwrap(), body.to_string());
        let head = format!("{method} /api/login HTTP/1.0\r\nHost: localhost\r\n{header}Content-Length: {}", body.len());
        socket.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
        let answer = std::io::read_to_string(socket).unwrap();
        assert!(answer[9..].starts_with("20"), "{answer}");
        answer
    };
    let answer = ask("POST", "", json!({ "username": vhost.path("~-sha256"), "password": PASSWORD }));
    let cookie = answer.split_once("set-cookie: ").unwrap().1.split(';').next().unwrap();
    ask("DELETE", &format!("Cookie: {cookie}\r\n"), Value::Null);
}

/// Backlogs that are too long to stay in memory, with holes in them.
fn fill_segments(vhost: Vhost) {
    let segments = || files(&vhost.node.store(), "segment-").len();
    vhost.declare("local.backlog", json!({ "x-max-priority": 1 }));
    vhost.declare("quorum.backlog", json!({ "x-queue-type": "quorum" }));
    vhost.declare("backlog", json!({ "x-queue-type": "stream" }));
    for queue in ["local.backlog", "quorum.backlog", "backlog"] {
        let before = segments();
        for number in 0..18 {
            vhost.publish("amq.default", queue, &long_text(number, 256 << 10), json!({ "priority": number % 2 }));
        }
        wait_until("a segment", || segments() > before);
        if queue != "backlog" {
            vhost.post(&format!("queues/~/{queue}/messages/delete"), json!({ "offset": 2, "count": 1 }));
        }
    }
}

async fn own_a_queue(node: &Node) -> Client {
    let (client, exclusive) = (node.client().await, QueueDeclareOptions { exclusive: true, ..Default::default() });
    client.declare_with("exclusive", exclusive, Default::default()).await.unwrap();
    client
}

/// Publishes until every file that was in use has been used again, for which each log has needed a new base.
async fn turn_the_journal(node: &Node) {
    let (before, client) = (journal_salts(node), node.client().await);
    let vhost = Vhost { node, name: "%2f" };
    vhost.declare("churn", json!({ "x-max-length": 1 }));
    while journal_salts(node).iter().any(|salt| before.contains(salt)) {
        client.publish("churn", 0..1, 256 << 10).await;
    }
    vhost.delete("queues/~/churn");
}

fn journal_salts(node: &Node) -> Vec<[u8; 8]> {
    let salt = |file| {
        let mut header = [0; 20];
        File::open(file).and_then(|mut file| file.read_exact(&mut header)).ok()?;
        header.last_chunk().copied().filter(|salt| *salt != [0; 8])
    };
    files(&node.store(), "journal-").into_iter().filter_map(salt).collect()
}
