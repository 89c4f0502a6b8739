use std::io;
use std::net::Ipv4Addr;

use tokio::net::{TcpListener, TcpStream};

pub async fn private_pair() -> io::Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let one = TcpStream::connect(listener.local_addr()?).await?;
    let (other, peer) = listener.accept().await?;
    if peer != one.local_addr()? {
        return Err(io::Error::other("another program has connected to a private port"));
    }
    one.set_nodelay(true).and(other.set_nodelay(true)).map(|()| (one, other))
}
