//! The client's side of `amqps`.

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

pub async fn secure(socket: TcpStream, host: String, options: &TlsOptions) -> Result<TlsStream<TcpStream>> {
    let (name, options) = (ServerName::try_from(options.server_name.clone().unwrap_or(host))?, options.clone());
    let config = tokio::task::spawn_blocking(move || configure(&options)).await??;
    TlsConnector::from(Arc::new(config)).connect(name, socket).await.context("TLS")
}

pub fn configure(options: &TlsOptions) -> Result<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match &options.authorities {
        Some(path) => certificates(path)?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds with a C compiler alone")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);
    let Some((chain, key)) = &options.identity else { return Ok(builder.with_no_client_auth()) };
    let no_key = || format!("{} holds no private key in PEM", key.display());
    let key = PrivateKeyDer::from_pem_slice(&read(key)?).ok().with_context(no_key)?;
    Ok(builder.with_client_auth_cert(certificates(chain)?, key)?)
}

/// The parser's errors quote the file, so they are left out.
fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let found: Vec<_> = CertificateDer::pem_slice_iter(&read(path)?).map_while(Result::ok).collect();
    ensure!(!found.is_empty(), "{} holds no certificate in PEM", path.display());
    Ok(found)
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let cannot = || format!("cannot read {}", path.display());
    let metadata = fs::metadata(path).with_context(cannot)?;
    ensure!(metadata.is_file() && metadata.len() <= MAX_FILE_BYTES, "{} is not a file of up to 4 MiB", path.display());
    let bytes = fs::read(path).with_context(cannot)?;
    Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec())
}
