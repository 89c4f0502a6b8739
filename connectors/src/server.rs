//! The settings that several types of endpoints have.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use leveret_flow::component::{Secret, Span};
use leveret_flow::net::tls::{Credentials, certificates, private_key};
use rustls::ClientConfig;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const BYTES_PER_TIMEOUT: usize = 4 << 20;

#[derive(Clone, Deserialize, JsonSchema)]
pub struct Trust {
    /// The authorities to trust in place of the system's, as PEM. The server's name is always verified.
    #[schemars(extend("format" = "multiline"))]
    ca_certificate: Option<String>,
    /// A certificate to log in with, as PEM.
    #[schemars(extend("format" = "multiline"))]
    client_certificate: Option<String>,
    /// Its private key, as PEM.
    #[schemars(extend("format" = "multiline"))]
    client_key: Option<Secret>,
}

/// For a protocol that can begin with TLS or change to it.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Security {
    #[default]
    Starttls,
    Tls,
    None,
}

impl Trust {
    pub fn check(&self, uses_tls: bool) -> Result<()> {
        let is_given = self.ca_certificate.is_some() || self.client_certificate.is_some();
        ensure!(uses_tls || !is_given, "certificates are given, and TLS is off");
        if is_given || self.client_key.is_some() { self.read()?.configure().map(drop) } else { Ok(()) }
    }

    fn read(&self) -> Result<Credentials> {
        let authorities = self.ca_certificate.as_ref().map(|pem| certificates(pem.as_bytes(), "ca_certificate"));
        let identity = match self.identity() {
            Some((chain, key)) => Some((
                certificates(chain.as_bytes(), "client_certificate")?,
                private_key(key.as_bytes(), "client_key")?,
            )),
            None if self.client_certificate.is_none() && self.client_key.is_none() => None,
            None => bail!("give both client_certificate and client_key"),
        };
        Ok(Credentials::new(authorities.transpose()?, identity))
    }

    /// The certificate and the key, for a library that takes them as PEM.
    pub fn identity(&self) -> Option<(&str, &str)> {
        self.client_certificate.as_deref().zip(self.client_key.as_ref().map(Secret::expose))
    }

    /// As DER, for a library that makes its own configuration.
    pub async fn authorities(&self) -> Result<Vec<Vec<u8>>> {
        let is_usable = |it: &_| rustls::RootCertStore::empty().add(Clone::clone(it)).is_ok();
        Ok(self.load().await?.authorities.into_iter().filter(is_usable).map(|it| it.to_vec()).collect())
    }

    pub async fn configure(&self) -> Result<Arc<ClientConfig>> {
        Ok(self.load().await?.configure()?.into())
    }

    async fn load(&self) -> Result<Credentials> {
        let trust = self.clone();
        tokio::task::spawn_blocking(move || trust.read()).await?
    }
}

pub fn yes() -> bool {
    true
}

pub fn timeout() -> Span {
    Span::seconds(30)
}

/// For a transfer of that many bytes.
pub fn time_for(bytes: usize, timeout: Span) -> Span {
    Span(timeout.0.saturating_mul((1 + bytes / BYTES_PER_TIMEOUT) as u32))
}

pub fn check_timeout(timeout: Span) -> Result<()> {
    ensure!(!timeout.0.is_zero(), "timeout must be above 0");
    Ok(())
}

pub fn check_host(host: &str) -> Result<()> {
    let is_bare = !host.contains(['/', '@']) && host.matches(':').count() != 1;
    ensure!(is_bare && !host.is_empty(), "host must be a name or an address, without a scheme, a user or a port");
    Ok(())
}

/// An empty text if there is none.
pub fn exposed(secret: &Option<Secret>) -> &str {
    secret.as_ref().map_or("", Secret::expose)
}
