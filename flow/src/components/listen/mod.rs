//! `listen`: a port on which others send messages.

mod datagrams;
mod intake;
mod server;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use async_trait::async_trait;
use leveret_broker::transport::{ClientCertificates, Tls, TlsSettings};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::net::{TcpListener, UdpSocket};

use self::intake::{Intake, Rules};
use crate::allow::Allowed;
use crate::component::{Category, Component, Context, Feed, Input, Part, Secret, Size, Span};

/// Takes messages on a port, over HTTP, HTTPS or UDP.
///
/// The body of each POST or PUT is a message, and is answered with 200 only once that is confirmed. The answer is 401
/// without the token, 413 over `max_body`, and 503 under back pressure or while it stops. After a 503 or no answer the
/// sender should try again, and the message may then arrive twice. It sets `remote_address`, `http_method`, `http_path`
/// and `http_query`, and the `content_type` property.
///
/// Each UDP datagram is a message with `remote_address`. Nothing can hold up its sender, so what does not fit into
/// 8 MiB while messages wait is dropped, and counted in `dropped`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Listen {
    /// `flow.allow.ports` must list it.
    port: NonZeroU16,
    /// The address to listen on. `0.0.0.0` is every interface.
    #[serde(default = "loopback")]
    address: IpAddr,
    /// https needs `certificate_file` and `key_file`.
    #[serde(default)]
    protocol: Protocol,
    /// The only path to answer, such as `/orders`. By default any will do.
    path: Option<String>,
    /// Requests must bring it, as `Authorization: Bearer` and the token.
    token: Option<Secret>,
    /// A header that holds the bare token instead, such as `X-Gitlab-Token`.
    token_header: Option<String>,
    /// Request headers to keep: `X-Request-Id` becomes `http_header_x_request_id`.
    #[serde(default)]
    copy_headers: Vec<String>,
    /// The largest body or datagram.
    #[serde(default = "usual_max_body")]
    max_body: Size,
    /// Further clients wait until a connection closes.
    #[serde(default = "usual_max_connections")]
    max_connections: NonZeroU16,
    /// How long a client has for the TLS handshake, and for the head of each request. It ends idle connections too.
    #[serde(default = "usual_head_timeout")]
    head_timeout: Span,
    /// How long a body may take to come (408), and then its confirm (503).
    #[serde(default = "usual_timeout")]
    timeout: Span,
    /// The server's certificate, as PEM in an allowed directory. It is read when the component starts.
    certificate_file: Option<PathBuf>,
    /// Its private key.
    key_file: Option<PathBuf>,
    /// If it is given, clients need a certificate from one of these authorities.
    client_ca_file: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Protocol {
    #[default]
    Http,
    Https,
    Udp,
}

const REMOTE_ADDRESS: &str = "remote_address";

fn loopback() -> IpAddr {
    Ipv4Addr::LOCALHOST.into()
}

fn usual_max_body() -> Size {
    Size(1 << 20)
}

fn usual_max_connections() -> NonZeroU16 {
    const { NonZeroU16::new(128).unwrap() }
}

fn usual_head_timeout() -> Span {
    Span::seconds(10)
}

fn usual_timeout() -> Span {
    Span::seconds(30)
}

#[async_trait]
impl Component for Listen {
    const TYPE: &str = "listen";
    const CATEGORY: Category = Category::Network;
    const INPUT: Input = Input::Never;
    const SECRETS_GO_TO: &[&str] = &["token_header"];

    fn check(&self, _has_input: bool) -> Result<()> {
        match self.protocol {
            Protocol::Https => ensure!(self.tls_settings().is_some(), "https needs certificate_file and key_file"),
            _ => ensure!(self.files().next().is_none(), "certificates need the protocol https"),
        }
        let has_http_settings = self.path.is_some() || self.token.is_some() || !self.copy_headers.is_empty();
        ensure!(self.protocol != Protocol::Udp || !has_http_settings, "udp has no path, token or copy_headers");
        let is_path =
            |path: &String| path.starts_with('/') && path.bytes().all(|it| it.is_ascii_graphic() && it != b'?');
        ensure!(self.path.iter().all(is_path), "path must begin with `/`, be percent-encoded and have no query");
        ensure!(!self.timeout.0.is_zero() && !self.head_timeout.0.is_zero(), "a timeout must be above 0");
        Rules::of(self).map(drop)
    }

    fn check_allowed(&self, allowed: &Allowed) -> Result<()> {
        allowed.ports.check(self.socket_address())?;
        self.files().try_for_each(|file| allowed.directories.check(file))
    }

    fn is_pinned(&self, _has_input: bool) -> bool {
        true
    }

    async fn open(self: Arc<Self>, context: Context) -> Result<Part> {
        let (address, max_body) = (self.socket_address(), context.capped(self.max_body));
        let cannot = || format!("cannot listen on {address}");
        if self.protocol == Protocol::Udp {
            let socket = UdpSocket::bind(address).await.with_context(cannot)?;
            return Ok(Feed::spawn(move |feed| datagrams::receive(socket, max_body, context, feed)));
        }
        let (settings, rules) = (self.tls_settings(), Rules::of(&self)?);
        let tls = tokio::task::spawn_blocking(|| settings.map(Tls::load).transpose()).await??;
        let listener = TcpListener::bind(address).await.with_context(cannot)?;
        Ok(Feed::spawn(move |feed| server::serve(listener, tls, Intake::new(self, rules, max_body, context, feed))))
    }
}

impl Listen {
    fn socket_address(&self) -> SocketAddr {
        SocketAddr::new(self.address, self.port.get())
    }

    fn files(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.certificate_file, &self.key_file, &self.client_ca_file].into_iter().flatten()
    }

    fn tls_settings(&self) -> Option<TlsSettings> {
        Some(TlsSettings {
            certificate: self.certificate_file.clone()?,
            key: self.key_file.clone()?,
            authorities: self.client_ca_file.clone(),
            clients: self.client_ca_file.as_ref().map_or(ClientCertificates::Ignored, |_| ClientCertificates::Required),
            versions: Vec::new(),
            ciphers: Vec::new(),
            chooses_cipher: false,
            depth: None,
        })
    }
}
