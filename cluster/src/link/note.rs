//! The short, versioned messages that open a connection to the cluster port.

use std::io;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::Stream;

/// Of all that nodes say to each other, parcels included.
const PROTOCOL_VERSION: u16 = 1;
const HANDSHAKE_TIME: Duration = Duration::from_secs(10);

pub async fn write_note<T: Serialize>(stream: &mut Stream, note: &T) -> io::Result<()> {
    let body = leveret_storage::encode(note);
    let length = u16::try_from(body.len()).map_err(|_| io::Error::other("the message is too long"))?;
    stream.write_all(&[&PROTOCOL_VERSION.to_le_bytes(), &length.to_le_bytes(), &body[..]].concat()).await?;
    stream.flush().await
}

pub async fn read_note<T: DeserializeOwned>(stream: &mut Stream) -> io::Result<T> {
    let version = stream.read_u16_le().await.map_err(plain_eof)?;
    if version != PROTOCOL_VERSION {
        let text = format!("it speaks version {version} of the cluster protocol, and this is {PROTOCOL_VERSION}");
        return Err(io::Error::other(text));
    }
    let mut body = vec![0; stream.read_u16_le().await?.into()];
    stream.read_exact(&mut body).await?;
    leveret_storage::decode(&body).map_err(io::Error::other)
}

/// Replaces the TLS library's long text for a closed connection.
pub(super) fn plain_eof(error: io::Error) -> io::Error {
    if error.kind() == io::ErrorKind::UnexpectedEof { closed() } else { error }
}

pub(super) fn closed() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "it closed the connection")
}

pub(super) async fn in_handshake_time<T>(steps: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    within(HANDSHAKE_TIME, steps).await
}

pub(super) async fn within<T>(limit: Duration, steps: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let late = || io::Error::new(io::ErrorKind::TimedOut, format!("no answer within {} s", limit.as_secs()));
    tokio::time::timeout(limit, steps).await.map_err(|_| late())?
}
