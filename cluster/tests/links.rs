//! Links between nodes, over real sockets.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use leveret_cluster::NodeId;
use leveret_cluster::home::{Cookie, Home, Registration};
use leveret_cluster::link::{
    Caller, ClusterId, ConnectError, Credentials, Dialer, Hello, LinkEvent, LinkSender, Links, Peer, Purpose,
    serve_port,
};
use leveret_storage::Parcel;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::timeout;

const COOKIE: &str = "a cookie that is long enough";
const PATIENCE: Duration = Duration::from_secs(30);
/// Longer than a link may be silent.
const A_WHILE: Duration = Duration::from_millis(1600);

struct TestNode {
    peer: Peer,
    dialer: Dialer,
    links: Links,
    events: UnboundedReceiver<LinkEvent>,
    _home: TempDir,
}

impl TestNode {
    async fn start(id: u32) -> Self {
        Self::start_as(Hello { cluster: ClusterId(1), node: NodeId(id), boot: 1 }, COOKIE).await
    }

    async fn start_as(hello: Hello, cookie: &str) -> Self {
        let (listener, address) = listen().await;
        let peer = Peer { id: hello.node, name: format!("node{}@here", hello.node.0), address: address.to_string() };
        let home = tempfile::tempdir().unwrap();
        let credentials = Credentials::new(&Cookie::new(cookie, "a test").unwrap());
        let dialer = Dialer { home: Home::at(home.path()), credentials: credentials.clone() };
        let (links, events) = Links::new(hello, peer.clone(), dialer.clone());
        let callee = links.clone();
        let serve = move |caller: Caller| Links::answer(Some(callee.clone()), caller.stream, drop);
        tokio::spawn(serve_port(listener, credentials, peer.name.clone(), serve));
        Self { peer, dialer, links, events, _home: home }
    }

    fn dial(&self, peer: &Peer) {
        self.links.set_peers(std::slice::from_ref(peer));
    }

    async fn next(&mut self) -> LinkEvent {
        timeout(PATIENCE, self.events.recv()).await.unwrap().unwrap()
    }

    async fn up(&mut self) -> LinkSender {
        match self.next().await {
            LinkEvent::Up(_, sender) => sender,
            other => panic!("expected Up, got {other:?}"),
        }
    }

    async fn down(&mut self) {
        assert!(matches!(self.next().await, LinkEvent::Down(_)));
    }

    async fn expect(&mut self, expected: &[Parcel]) {
        let mut received = Vec::new();
        while received.len() < expected.len() {
            match self.next().await {
                LinkEvent::Parcels(_, parcels) => received.extend(parcels),
                other => panic!("expected parcels, got {other:?}"),
            }
        }
        assert!(received == expected, "the parcels differ");
    }

    async fn stays_quiet(&mut self) {
        let event = timeout(A_WHILE, self.events.recv()).await;
        assert!(event.is_err(), "{event:?}");
    }
}

async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

fn parcel(number: usize, size: usize) -> Parcel {
    Parcel::new(&number, vec![Bytes::from(number.to_le_bytes().repeat(size / 8)), Bytes::from_static(b"end")])
}

/// Stands in for the network in front of a node: it can lose either direction, and be slow.
#[derive(Default)]
struct Wire {
    loses: [AtomicBool; 2],
    delay_per_read: Duration,
}

impl Wire {
    async fn in_front_of(self: &Arc<Self>, peer: &Peer) -> Peer {
        let ((listener, address), target, wire) = (listen().await, peer.address.clone(), self.clone());
        tokio::spawn(async move {
            while let Ok((caller, _)) = listener.accept().await {
                let (near, far) = (caller.into_split(), TcpStream::connect(&target).await.unwrap().into_split());
                tokio::spawn(wire.clone().carry(0, near.0, far.1));
                tokio::spawn(wire.clone().carry(1, far.0, near.1));
            }
        });
        Peer { address: address.to_string(), ..peer.clone() }
    }

    async fn carry(self: Arc<Self>, direction: usize, mut from: OwnedReadHalf, mut to: OwnedWriteHalf) {
        let mut buffer = vec![0; 16 << 10];
        let is_lost = || self.loses[direction].load(Ordering::Relaxed);
        while let Ok(length @ 1..) = from.read(&mut buffer).await {
            tokio::time::sleep(self.delay_per_read).await;
            if !is_lost() && to.write_all(&buffer[..length]).await.is_err() {
                return;
            }
        }
        while is_lost() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}

#[tokio::test]
async fn parcels_of_every_size_cross_both_ways_at_once_in_order() {
    let (mut a, mut b) = (TestNode::start(1).await, TestNode::start(2).await);
    a.dial(&b.peer);
    let senders = [a.up().await, b.up().await];
    let sizes = (0..3000).map(|n| n * 37 % 5000).chain([16 << 10, 1 << 20, 0, 20 << 20, 50]);
    let parcels: Vec<_> = sizes.enumerate().map(|(number, size)| parcel(number, size)).collect();
    for batch in parcels.chunks(7) {
        senders.iter().for_each(|sender| sender.send(batch.to_vec()));
    }
    a.expect(&parcels).await;
    b.expect(&parcels).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn nodes_that_dial_each_other_at_once_get_one_link_that_lasts_while_idle() {
    let mut pairs = tokio::task::JoinSet::new();
    for _ in 0..10 {
        let (mut a, mut b) = (TestNode::start(1).await, TestNode::start(2).await);
        pairs.spawn(async move {
            a.dial(&b.peer);
            b.dial(&a.peer);
            let (sender, _) = (a.up().await, b.up().await);
            tokio::join!(a.stays_quiet(), b.stays_quiet());
            sender.send(vec![parcel(1, 8)]);
            b.expect(&[parcel(1, 8)]).await;
        });
    }
    pairs.join_all().await;
}

#[tokio::test]
async fn a_node_that_restarts_elsewhere_replaces_its_old_link() {
    for (stays, moves) in [(1, 2), (2, 1)] {
        let (mut a, old) = (TestNode::start(stays).await, TestNode::start(moves).await);
        a.dial(&old.peer);
        let stale = a.up().await;

        let mut new = TestNode::start_as(Hello { cluster: ClusterId(1), node: NodeId(moves), boot: 2 }, COOKIE).await;
        new.dial(&a.peer);
        a.down().await;
        let (fresh, _) = (a.up().await, new.up().await);
        stale.send(vec![parcel(1, 8)]);
        fresh.send(vec![parcel(2, 8)]);
        new.expect(&[parcel(2, 8)]).await;

        new.links.close();
        a.down().await;
    }
}

#[tokio::test]
async fn loss_in_either_direction_or_both_ends_the_link_at_both_ends_until_it_heals() {
    async fn lose(directions: [bool; 2]) {
        let (mut a, mut b, wire) = (TestNode::start(1).await, TestNode::start(2).await, Arc::new(Wire::default()));
        let set = |lost: [bool; 2]| wire.loses.iter().zip(lost).for_each(|(way, is)| way.store(is, Ordering::Relaxed));
        a.dial(&wire.in_front_of(&b.peer).await);
        tokio::join!(a.up(), b.up());
        set(directions);
        tokio::join!(a.down(), b.down());
        set([false; 2]);
        tokio::join!(a.up(), b.up());
    }
    tokio::join!(lose([true, false]), lose([false, true]), lose([true, true]));
}

#[tokio::test]
async fn a_parcel_that_takes_long_is_not_silence() {
    let (mut a, mut b) = (TestNode::start(1).await, TestNode::start(2).await);
    let wire = Arc::new(Wire { delay_per_read: A_WHILE / 64, ..Wire::default() });
    a.dial(&wire.in_front_of(&b.peer).await);
    let (sender, _) = (a.up().await, b.up().await);
    sender.send(vec![parcel(1, 1 << 20)]);
    b.expect(&[parcel(1, 1 << 20)]).await;
    assert!(a.events.is_empty());
}

#[tokio::test]
async fn a_pause_of_the_whole_machine_is_not_silence() {
    let (mut a, mut b) = (TestNode::start(1).await, TestNode::start(2).await);
    a.dial(&b.peer);
    tokio::join!(a.up(), b.up());
    // Both nodes run on this thread.
    std::thread::sleep(A_WHILE);
    tokio::join!(a.stays_quiet(), b.stays_quiet());
}

#[tokio::test]
async fn another_cookie_another_cluster_and_another_member_are_refused() {
    let mut a = TestNode::start(1).await;
    let hello = |cluster, node| Hello { cluster: ClusterId(cluster), node: NodeId(node), boot: 1 };
    let stranger = TestNode::start_as(hello(1, 2), "quite another cookie, as long").await;
    let (foreigner, mistaken) = (TestNode::start_as(hello(2, 3), COOKIE).await, TestNode::start(4).await);
    stranger.dial(&a.peer);
    foreigner.dial(&a.peer);
    mistaken.dial(&Peer { id: NodeId(5), ..a.peer.clone() });
    a.stays_quiet().await;

    let name = format!("node1@{}", a.peer.address).parse().unwrap();
    assert!(matches!(stranger.dialer.call(&name, Purpose::Control).await, Err(ConnectError::WrongCookie { .. })));
}

#[tokio::test]
async fn a_node_in_the_same_home_is_found_by_name_and_no_other_passes_for_it() {
    let (mut a, b) = (TestNode::start(1).await, TestNode::start(2).await);
    for name in ["node2@here", "gone@here"] {
        let registration = Registration { name: name.parse().unwrap(), address: b.peer.address.parse().unwrap() };
        a.dialer.home.register(&registration).unwrap();
    }
    let call = async |name: &str| a.dialer.call(&name.parse().unwrap(), Purpose::Control).await.map(|call| call.name);
    assert_eq!(call("node2").await.unwrap(), "node2@here");
    assert!(matches!(call("gone").await, Err(ConnectError::OtherNode { .. })));
    assert!(call("node3").await.unwrap_err().to_string().contains("the nodes there are gone, node2"));

    a.dial(&Peer { address: a.peer.address.clone(), ..b.peer.clone() });
    a.up().await;
}
