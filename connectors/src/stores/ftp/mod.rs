//! FTP, with or without TLS.

mod listing;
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
use self::store::FtpStore;
use crate::server::{self, Security, Trust};

const MOST_CONNECTIONS: usize = 16;

/// A server with FTPS or plain FTP.
///
/// Transfers are passive and binary, and go to the server's own address whichever it names.
#[derive(Deserialize, JsonSchema)]
pub struct Ftp {
    /// The server's name or address.
    host: String,
    /// The default is 21, and 990 with `security = "tls"`.
    port: Option<u16>,
    /// `starttls` is explicit FTPS, and `tls` implicit. With `none` the password and the files are sent in the clear.
    #[serde(default)]
    security: Security,
    /// Who logs in. A relative directory is in their home.
    #[serde(default = "anonymous")]
    user: String,
    /// The user's password.
    password: Option<Secret>,
    #[serde(flatten)]
    trust: Trust,
    /// How many a component may have at once, up to 16.
    #[serde(default = "connections")]
    connections: usize,
    /// How long an answer may take, and as long again for each 4 MiB of a transfer.
    #[serde(default = "server::timeout")]
    timeout: Span,
}

fn anonymous() -> String {
    "anonymous".to_owned()
}

fn connections() -> usize {
    2
}

impl Ftp {
    fn port(&self) -> u16 {
        self.port.unwrap_or(if self.security == Security::Tls { 990 } else { 21 })
    }
}

impl Described for Ftp {
    const TYPE: &str = "ftp";
    const PURPOSE: Purpose = Purpose::Files;
    const SECRETS_GO_TO: &[&str] = &["host", "port", "security", "ca_certificate"];
}

#[async_trait]
impl Service for Ftp {
    fn check(&self) -> Result<()> {
        ensure!((1..=MOST_CONNECTIONS).contains(&self.connections), "connections must be from 1 to {MOST_CONNECTIONS}");
        server::check_host(&self.host).and(server::check_timeout(self.timeout))?;
        self.trust.check(self.security != Security::None)
    }

    fn hosts(&self) -> Result<Vec<(String, u16)>> {
        Ok(vec![(self.host.clone(), self.port())])
    }

    /// With a listing, since a firewall may let only the commands through.
    async fn test(self: Arc<Self>, allowed: &'static Allowed) -> Result<String> {
        let mut session = Session::open(&self, allowed).await?;
        session.listing("").await?;
        Ok(format!("logged in as {}, whose home is {}", self.user, session.absolute("")))
    }

    async fn store(self: Arc<Self>, directory: &str, allowed: &'static Allowed) -> Result<Arc<dyn Store>> {
        Ok(Arc::new(FtpStore::new(self, directory, allowed)))
    }
}
