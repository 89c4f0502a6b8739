//! Reads from RabbitMQ's management API.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http_body_util::{BodyExt, Empty};
use hyper::client::conn::http1;
use hyper::{Request, StatusCode, header};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::source::Source;
use crate::tls::client_config;

pub struct Management<'a> {
    source: &'a Source,
    patience: Duration,
}

impl<'a> Management<'a> {
    pub fn new(source: &'a Source, patience: Duration) -> Self {
        Self { source, patience }
    }

    /// `path` is what follows `/api/`.
    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        let Source { management, user, .. } = self.source;
        let answer = timeout(self.patience, self.exchange(path)).await.context("no answer; see --timeout").flatten();
        let (status, body) = answer.with_context(|| {
            format!("cannot reach {management}, where the plugin rabbitmq_management should be serving")
        })?;
        match status {
            StatusCode::OK => {
                serde_json::from_slice(&body).with_context(|| format!("{management} is not RabbitMQ's API"))
            }
            StatusCode::UNAUTHORIZED => {
                bail!("{management} refuses {user:?}: it takes an administrator and its password")
            }
            _ => bail!("{management} answers /api/{path} with {status}; is it RabbitMQ's management API?"),
        }
    }

    async fn exchange(&self, path: &str) -> Result<(StatusCode, Bytes)> {
        let Source { management: url, user, password, .. } = self.source;
        let prefix = url.path().trim_end_matches('/').trim_end_matches("/api");
        let request = Request::get(format!("{prefix}/api/{path}"))
            .header(header::HOST, url.authority())
            .header(header::AUTHORIZATION, format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))))
            .body(Empty::new())?;
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let socket = TcpStream::connect((host, url.port_or_known_default().unwrap_or_default())).await?;
        if url.scheme() == "http" {
            return send(socket, request).await;
        }
        send(self.tls()?.connect(ServerName::try_from(host.to_owned())?, socket).await?, request).await
    }

    fn tls(&self) -> Result<TlsConnector> {
        Ok(client_config(self.source.authorities.as_deref())?.into())
    }
}

async fn send(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    request: Request<Empty<Bytes>>,
) -> Result<(StatusCode, Bytes)> {
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let response = sender.send_request(request).await?;
    Ok((response.status(), response.collect().await?.to_bytes()))
}
