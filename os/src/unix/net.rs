use std::io;
use std::os::fd::OwnedFd;

use tokio::net::{TcpStream, UnixStream};

/// The ends of a connection that nobody else can join. They are good only for reading and writing.
pub async fn private_pair() -> io::Result<(TcpStream, TcpStream)> {
    let as_tcp = |end: UnixStream| TcpStream::from_std(OwnedFd::from(end.into_std()?).into());
    let (one, other) = UnixStream::pair()?;
    Ok((as_tcp(one)?, as_tcp(other)?))
}
