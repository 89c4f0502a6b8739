//! Ports that no other test uses, in this process or another.

use std::fs::{self, File};
use std::net::Ipv4Addr;

use tokio::net::TcpSocket;

/// With HTTP 10,000 and the cluster 20,000 higher, all stay below the ports that outgoing connections get.
const RANGE: std::ops::Range<u16> = 10_000..12_760;
const BLOCK: u16 = 4;

/// Four consecutive AMQP ports and the ports that go with them, held by a file lock until dropped.
pub struct Ports {
    pub first: u16,
    _lock: File,
}

impl Ports {
    pub fn reserve() -> Self {
        let locks = std::env::temp_dir().join(format!("leveret-test-ports-{}", rustix::process::getuid().as_raw()));
        fs::create_dir_all(&locks).unwrap();
        let claim = |first: u16| {
            let lock = File::create(locks.join(first.to_string())).unwrap();
            let mut ports = (first..first + BLOCK).flat_map(|amqp| [amqp, amqp + 10_000, amqp + 20_000]);
            (lock.try_lock().is_ok() && ports.all(is_free)).then_some(Self { first, _lock: lock })
        };
        RANGE.step_by(BLOCK.into()).find_map(claim).expect("a block of ports is free")
    }
}

/// On every address, since a relay outlives its test.
fn is_free(port: u16) -> bool {
    [Ipv4Addr::LOCALHOST, Ipv4Addr::UNSPECIFIED].into_iter().all(|address| {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind((address, port).into()).is_ok()
    })
}
