//! Moves parcels both ways over one connection, and notices when the other end falls silent.
//!
//! Any byte counts as a sign of life, so a long parcel is not silence. Loss in one direction ends the link at both
//! ends without an echo: the deaf node closes it, and that travels in the direction that works.

use std::convert::Infallible;
use std::io::{self, BufRead, IoSlice, Write};
use std::mem::{self, MaybeUninit};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use leveret_storage::Parcel;
use socket2::SockRef;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::time::MissedTickBehavior;

use super::framing::{Incoming, Outgoing};
use super::note::{closed, plain_eof};
use super::tls::Stream;

const PING_INTERVAL: Duration = Duration::from_millis(200);
/// Silence is counted in ticks of our own, not in time, so that a pause of this process is not held against the peer.
const MAX_SILENT_TICKS: u32 = 5;
/// The most that is read, or encrypted and written, before other tasks get a turn.
const BURST: usize = 256 << 10;

pub(super) struct Pump {
    socket: TcpStream,
    tls: rustls::Connection,
    outgoing: Outgoing,
    incoming: Incoming,
    silent_ticks: u32,
}

impl Pump {
    pub fn new(stream: Stream) -> Self {
        fn apart<C: Into<rustls::Connection>>((socket, tls): (TcpStream, C)) -> (TcpStream, rustls::Connection) {
            (socket, tls.into())
        }
        // Driven by hand from here on, because the async wrapper reads the socket 4 KB at a time.
        let (socket, mut tls) = match stream {
            Stream::Client(stream) => apart(stream.into_inner()),
            Stream::Server(stream) => apart(stream.into_inner()),
        };
        tls.set_buffer_limit(Some(BURST));
        Self { socket, tls, outgoing: Outgoing::default(), incoming: Incoming::default(), silent_ticks: 0 }
    }

    /// Runs until the connection ends, and says why it did.
    pub async fn run(
        mut self,
        mut outbox: mpsc::UnboundedReceiver<Vec<Parcel>>,
        backlog: &AtomicUsize,
        mut deliver: impl FnMut(Vec<Parcel>),
    ) -> io::Result<Infallible> {
        let mut ticks = tokio::time::interval_at(tokio::time::Instant::now() + PING_INTERVAL, PING_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut buffer, mut parcels) = (Vec::with_capacity(BURST), Vec::new());
        self.outgoing.push_ping();
        // The handshake may have read beyond its own end.
        self.take_plaintext(&mut parcels)?;
        loop {
            if !parcels.is_empty() {
                deliver(mem::take(&mut parcels));
            }
            while let Ok(batch) = outbox.try_recv() {
                self.enqueue(batch)?;
            }
            self.write()?;
            backlog.store(self.outgoing.chunk_bytes(), Ordering::Relaxed);
            let has_more = self.tls.wants_write() || !self.outgoing.is_empty();
            if has_more || buffer.len() == buffer.capacity() {
                tokio::task::yield_now().await;
            }
            buffer.clear();
            let (mut reader, writer) = self.socket.split();
            tokio::select! {
                read = reader.read_buf(&mut buffer) => match read? {
                    0 => return Err(closed()),
                    _ => self.decrypt(&buffer, &mut parcels)?,
                },
                Some(batch) = outbox.recv() => self.enqueue(batch)?,
                ready = writer.writable(), if has_more => ready?,
                _ = ticks.tick() => self.tick()?,
            }
        }
    }

    fn enqueue(&mut self, batch: Vec<Parcel>) -> io::Result<()> {
        batch.into_iter().try_for_each(|parcel| self.outgoing.push(parcel))
    }

    fn write(&mut self) -> io::Result<()> {
        // Only once the last burst has left, or a slow socket would be topped up with tiny records.
        if !self.tls.wants_write() {
            self.outgoing.drain_into(&mut self.tls.writer())?;
        }
        while self.tls.wants_write() {
            match self.tls.write_tls(&mut WithoutWaiting(&self.socket)) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                written => written?,
            };
        }
        Ok(())
    }

    fn decrypt(&mut self, mut bytes: &[u8], parcels: &mut Vec<Parcel>) -> io::Result<()> {
        self.silent_ticks = 0;
        while !bytes.is_empty() {
            self.tls.read_tls(&mut bytes)?;
            self.tls.process_new_packets().map_err(io::Error::other)?;
            self.take_plaintext(parcels)?;
        }
        Ok(())
    }

    fn take_plaintext(&mut self, parcels: &mut Vec<Parcel>) -> io::Result<()> {
        let mut reader = self.tls.reader();
        loop {
            let plaintext = match reader.fill_buf() {
                Ok([]) => return Err(closed()),
                Ok(plaintext) => plaintext,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(()),
                Err(error) => return Err(plain_eof(error)),
            };
            let length = plaintext.len();
            self.incoming.feed(plaintext, parcels)?;
            reader.consume(length);
        }
    }

    fn tick(&mut self) -> io::Result<()> {
        self.silent_ticks += 1;
        if self.silent_ticks > MAX_SILENT_TICKS && !self.has_unread_bytes() {
            return Err(io::Error::new(io::ErrorKind::TimedOut, "it was silent for a second"));
        }
        if self.outgoing.is_empty() {
            self.outgoing.push_ping();
        }
        Ok(())
    }

    /// Asks the kernel, because after a pause the runtime may fire timers before it looks at sockets.
    fn has_unread_bytes(&self) -> bool {
        SockRef::from(&self.socket).peek(&mut [MaybeUninit::uninit()]).is_ok_and(|length| length > 0)
    }
}

struct WithoutWaiting<'a>(&'a TcpStream);

impl Write for WithoutWaiting<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.try_write(bytes)
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        self.0.try_write_vectored(slices)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
