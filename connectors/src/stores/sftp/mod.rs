//! Files over SSH.

mod login;
mod session;
mod store;

use std::sync::Arc;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use leveret_flow::allow::Allowed;
use leveret_flow::component::{Secret, Span};
use leveret_flow::endpoint::{Described, Purpose, Service};
use leveret_flow::store::Store;
use schemars::JsonSchema;
use serde::Deserialize;

use self::session::Session;
use self::store::SftpStore;
use crate::server;

/// A server with SFTP.
///
/// Its host key is always verified. With none listed, a test of the connection fails and shows the server's.
#[derive(Deserialize, JsonSchema)]
pub struct Sftp {
    /// The server's name or address.
    host: String,
    /// The server's port.
    #[serde(default = "port")]
    port: u16,
    /// Who logs in. A relative directory is in their home.
    user: String,
    /// The user's password.
    password: Option<Secret>,
    /// The user's key, in OpenSSH's, PEM's or PuTTY's format. It is tried before the password.
    #[schemars(extend("format" = "multiline"))]
    private_key: Option<Secret>,
    /// For a key that is encrypted.
    passphrase: Option<Secret>,
    /// The keys that the server may have: lines of `ssh-keyscan` or `known_hosts`, or fingerprints such as `SHA256:...`.
    #[serde(default)]
    host_keys: Vec<String>,
    /// How long an answer may take.
    #[serde(default = "server::timeout")]
    timeout: Span,
}

fn port() -> u16 {
    22
}

impl Described for Sftp {
    const TYPE: &str = "sftp";
    const PURPOSE: Purpose = Purpose::Files;
    const SECRETS_GO_TO: &[&str] = &["host", "port", "host_keys"];
}

#[async_trait]
impl Service for Sftp {
    fn check(&self) -> Result<()> {
        ensure!(self.password.is_some() || self.private_key.is_some(), "give a password or a private_key");
        server::check_host(&self.host).and(server::check_timeout(self.timeout))?;
        login::fingerprints(&self.host_keys).map(drop)
    }

    fn hosts(&self) -> Result<Vec<(String, u16)>> {
        Ok(vec![(self.host.clone(), self.port)])
    }

    async fn test(self: Arc<Self>, allowed: &'static Allowed) -> Result<String> {
        let home = Session::open(&self, allowed).await?.real_path(".").await?;
        Ok(format!("logged in as {}, whose home is {home}", self.user))
    }

    async fn store(self: Arc<Self>, directory: &str, allowed: &'static Allowed) -> Result<Arc<dyn Store>> {
        Ok(Arc::new(SftpStore::new(self, directory, allowed)))
    }
}
