//! A socket with or without TLS. Either way, what a write has taken is on its way.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use anyhow::Result;
use rustls::ClientConnection;

use super::address::Address;

pub struct Socket {
    pub tcp: mio::net::TcpStream,
    tls: Option<Box<Tls>>,
}

struct Tls {
    session: ClientConnection,
    /// So many bytes of the last write are encrypted, and count as taken once they have left.
    encrypted: usize,
}

impl Socket {
    pub fn connect(address: &Address, timeout: Duration) -> Result<Self> {
        let mut outcome = Err(io::Error::other("the host has no address"));
        for candidate in address.to_string().to_socket_addrs()? {
            outcome = outcome.or_else(|_| TcpStream::connect_timeout(&candidate, timeout));
        }
        let tcp = outcome?;
        tcp.set_nodelay(true)?;
        tcp.set_read_timeout(Some(timeout))?;
        tcp.set_write_timeout(Some(timeout))?;
        let mut tcp = mio::net::TcpStream::from_std(tcp);
        let Some(config) = address.tls.clone() else { return Ok(Self { tcp, tls: None }) };
        let mut session = ClientConnection::new(config, address.host.trim_matches(['[', ']']).to_owned().try_into()?)?;
        session.complete_io(&mut tcp)?;
        Ok(Self { tcp, tls: Some(Box::new(Tls { session, encrypted: 0 })) })
    }

    pub fn set_nonblocking(&self, is_nonblocking: bool) -> io::Result<()> {
        socket2::SockRef::from(&self.tcp).set_nonblocking(is_nonblocking)
    }

    /// TLS gives one record at a time, and on Windows only `WouldBlock` asks for the next event.
    pub fn must_be_read_out(&self) -> bool {
        self.tls.is_some() || cfg!(windows)
    }
}

impl Read for Socket {
    fn read(&mut self, room: &mut [u8]) -> io::Result<usize> {
        let Some(Tls { session, .. }) = self.tls.as_deref_mut() else { return self.tcp.read(room) };
        loop {
            match session.reader().read(room) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => session.read_tls(&mut self.tcp)?,
                read => return read,
            };
            session.process_new_packets().map_err(io::Error::other)?;
        }
    }
}

/// After `WouldBlock`, the next write must begin with the same bytes.
impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let Some(Tls { session, encrypted }) = self.tls.as_deref_mut() else { return self.tcp.write(bytes) };
        if *encrypted == 0 {
            *encrypted = session.writer().write(bytes)?;
        }
        while session.wants_write() {
            session.write_tls(&mut self.tcp)?;
        }
        Ok(std::mem::take(encrypted))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
