//! The client's side of TLS.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::amqp::endpoint::TlsOptions;

const MAX_FILE_BYTES: u64 = 4 << 20;

type Certificates = Vec<CertificateDer<'static>>;

/// Whom a client believes, and who it says it is.
pub struct Credentials {
    pub authorities: Certificates,
    pub identity: Option<(Certificates, PrivateKeyDer<'static>)>,
}

impl Credentials {
    /// Without `authorities` it reads the system's, which blocks.
    pub fn new(authorities: Option<Certificates>, identity: Option<(Certificates, PrivateKeyDer<'static>)>) -> Self {
        Self { authorities: authorities.unwrap_or_else(|| rustls_native_certs::load_native_certs().certs), identity }
    }

    pub fn configure(self) -> Result<ClientConfig> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(self.authorities);
        #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds with a C compiler alone")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        let Some((chain, key)) = self.identity else { return Ok(builder.with_no_client_auth()) };
        Ok(builder.with_client_auth_cert(chain, key)?)
    }
}

pub async fn secure(socket: TcpStream, host: &str, config: Arc<ClientConfig>) -> Result<TlsStream<TcpStream>> {
    TlsConnector::from(config).connect(ServerName::try_from(host.to_owned())?, socket).await.context("TLS")
}

pub(crate) async fn from_files(options: TlsOptions) -> Result<ClientConfig> {
    let configure = move || {
        let in_file = |path: &Path| certificates(&read(path)?, path.display());
        let identity = options.identity.as_ref();
        let identity =
            identity.map(|(chain, key)| anyhow::Ok((in_file(chain)?, private_key(&read(key)?, key.display())?)));
        Credentials::new(options.authorities.as_deref().map(in_file).transpose()?, identity.transpose()?).configure()
    };
    tokio::task::spawn_blocking(configure).await?
}

/// The parser's errors quote the text, so they are left out.
pub fn certificates(pem: &[u8], place: impl std::fmt::Display) -> Result<Certificates> {
    let found: Vec<_> = CertificateDer::pem_slice_iter(crate::text::without_mark(pem)?).map_while(Result::ok).collect();
    ensure!(!found.is_empty(), "{place} holds no certificate in PEM");
    Ok(found)
}

pub fn private_key(pem: &[u8], place: impl std::fmt::Display) -> Result<PrivateKeyDer<'static>> {
    let key = PrivateKeyDer::from_pem_slice(crate::text::without_mark(pem)?);
    key.ok().with_context(|| format!("{place} holds no private key in PEM"))
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let cannot = || format!("cannot read {}", path.display());
    let metadata = fs::metadata(path).with_context(cannot)?;
    ensure!(metadata.is_file() && metadata.len() <= MAX_FILE_BYTES, "{} is not a file of up to 4 MiB", path.display());
    fs::read(path).with_context(cannot)
}
