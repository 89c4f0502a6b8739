//! Connections to other servers, only ever to addresses that the node allows.

pub mod http;
pub mod tls;

use std::fmt;

use anyhow::{Context, Result};
use tokio::net::TcpStream;

use crate::allow::Allowed;
use crate::values::Span;

/// In an error, it tells that the trouble is with the server, and not with what was asked of it.
#[derive(Debug)]
pub struct Unreachable(pub String);

impl fmt::Display for Unreachable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unreachable {}

pub async fn connect(allowed: &Allowed, host: &str, port: u16) -> Result<TcpStream> {
    let connecting = async {
        let socket = TcpStream::connect(&*allowed.resolve(host, port).await?).await?;
        socket.set_nodelay(true)?;
        anyhow::Ok(socket)
    };
    connecting.await.with_context(|| Unreachable(format!("cannot connect to {host}:{port}")))
}

/// Gives up on a server that takes longer.
pub async fn within<T>(limit: Span, work: impl Future<Output = Result<T>>) -> Result<T> {
    let late = |_| Unreachable(format!("the server gave no answer within {limit}"));
    tokio::time::timeout(limit.0, work).await.map_err(late)?
}
