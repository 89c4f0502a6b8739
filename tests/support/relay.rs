//! Passing TCP connections on to another address.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

/// Never returns. Bytes take `delay` in each direction, however many are under way.
pub fn relay(listener: TcpListener, target: SocketAddr, delay: Duration) {
    for outside in listener.incoming().flatten() {
        let Ok(inside) = TcpStream::connect(target) else { continue };
        for (from, to) in [(outside.try_clone().unwrap(), inside.try_clone().unwrap()), (inside, outside)] {
            to.set_nodelay(true).unwrap();
            thread::spawn(move || {
                let copied =
                    if delay.is_zero() { io::copy(&mut &from, &mut &to).map(drop) } else { lag(from, &to, delay) };
                to.shutdown(if copied.is_ok() { Shutdown::Write } else { Shutdown::Both })
            });
        }
    }
}

fn lag(mut from: TcpStream, mut to: &TcpStream, delay: Duration) -> io::Result<()> {
    let (departures, arrivals) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer)
            && departures.send((Instant::now() + delay, buffer[..length].to_vec())).is_ok()
        {}
    });
    arrivals.into_iter().try_for_each(|(due, bytes)| {
        thread::sleep(due.saturating_duration_since(Instant::now()));
        to.write_all(&bytes)
    })
}
