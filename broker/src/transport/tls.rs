//! TLS for clients, from PEM files that may be replaced while the node runs.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arc_swap::ArcSwap;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::version::{TLS12, TLS13};
use rustls::{RootCertStore, ServerConfig};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tracing::{error, info};

use super::certificate::{complete_chain, expiry};
use super::{Cipher, Stream};

const RELOAD_INTERVAL: Duration = Duration::from_secs(1);
const FILE_MAX: u64 = 4 << 20;

#[derive(Clone, Debug)]
pub struct TlsSettings {
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// Needed unless client certificates are ignored.
    pub authorities: Option<PathBuf>,
    pub clients: ClientCertificates,
    /// All of them if this is empty.
    pub versions: Vec<TlsVersion>,
    /// All of them if this is empty. A version of which none is listed is not spoken.
    pub ciphers: Vec<Cipher>,
    /// Whether the order of `ciphers` counts, rather than the client's.
    pub chooses_cipher: bool,
    /// How many intermediate certificates a client may send.
    pub depth: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ClientCertificates {
    Ignored,
    VerifiedIfSent,
    Required,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TlsVersion {
    V1_2,
    V1_3,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TlsFile {
    Certificate,
    Key,
    Authorities,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{text}")]
pub struct TlsError {
    /// The one to blame.
    pub file: TlsFile,
    text: String,
}

#[derive(Clone)]
pub struct Tls(Arc<Loaded>);

struct Loaded {
    settings: TlsSettings,
    first: Contents,
    config: ArcSwap<Configured>,
}

struct Configured {
    server: Arc<ServerConfig>,
    authorities: Vec<CertificateDer<'static>>,
    expiry: Option<SystemTime>,
}

/// Files are compared by what they hold, which is right however they are replaced.
#[derive(Clone, PartialEq)]
struct Contents {
    certificate: Vec<u8>,
    key: Vec<u8>,
    authorities: Option<Vec<u8>>,
}

impl Tls {
    /// Blocks while it reads the files.
    pub fn load(settings: TlsSettings) -> Result<Self, TlsError> {
        let first = settings.read()?;
        let config = ArcSwap::from_pointee(settings.configure(&first)?);
        Ok(Self(Arc::new(Loaded { settings, first, config })))
    }

    pub async fn accept(&self, socket: TcpStream) -> io::Result<Stream> {
        let config = self.0.config.load_full();
        let stream = TlsAcceptor::from(config.server.clone()).accept(socket).await?;
        let chain = stream.get_ref().1.peer_certificates().unwrap_or_default();
        let intermediates = chain.iter().skip(1).filter(|sent| !config.authorities.contains(sent)).count();
        if self.0.settings.depth.is_some_and(|depth| intermediates > depth) {
            return Err(io::Error::other("the client's chain of certificates is longer than `depth` allows"));
        }
        Ok(Stream::Tls(Box::new(stream)))
    }

    /// Of the certificate that new connections get.
    pub(crate) fn expiry(&self) -> Option<SystemTime> {
        self.0.config.load().expiry
    }

    /// Gives new connections whatever the files hold, as long as that works. Never returns.
    pub(crate) async fn follow_files(self) {
        let mut seen = Ok(self.0.first.clone());
        loop {
            tokio::time::sleep(RELOAD_INTERVAL).await;
            let tls = self.clone();
            let Ok(now) = tokio::task::spawn_blocking(move || tls.reload(&seen)).await else { return };
            seen = now;
        }
    }

    fn reload(&self, seen: &Result<Contents, TlsError>) -> Result<Contents, TlsError> {
        let Loaded { settings, config, .. } = &*self.0;
        let contents = settings.read();
        if contents != *seen {
            match contents.clone().and_then(|contents| settings.configure(&contents)) {
                Ok(new) => {
                    config.store(Arc::new(new));
                    info!("reloaded the TLS certificates");
                }
                Err(error) => error!("keeping the old TLS certificates: {error}"),
            }
        }
        contents
    }
}

impl TlsSettings {
    fn read(&self) -> Result<Contents, TlsError> {
        let read = |file, path: &Path| {
            let mut bytes = Vec::new();
            match File::open(path).and_then(|open| open.take(FILE_MAX + 1).read_to_end(&mut bytes)) {
                Ok(size) if size as u64 > FILE_MAX => Err(self.blame(file, "it is larger than 4 MiB")),
                Ok(_) => Ok(bytes),
                Err(error) => Err(self.blame(file, error)),
            }
        };
        Ok(Contents {
            certificate: read(TlsFile::Certificate, &self.certificate)?,
            key: read(TlsFile::Key, &self.key)?,
            authorities: self.authorities.as_deref().map(|path| read(TlsFile::Authorities, path)).transpose()?,
        })
    }

    fn configure(&self, contents: &Contents) -> Result<Configured, TlsError> {
        let mut chain = self.certificates(TlsFile::Certificate, &contents.certificate)?;
        ParsedCertificate::try_from(&chain[0]).map_err(|error| self.blame(TlsFile::Certificate, error))?;
        // The parser's own message could quote a line of the key.
        let key = PrivateKeyDer::from_pem_slice(&contents.key)
            .map_err(|_| self.blame(TlsFile::Key, "it holds no private key in PEM form without a password"))?;
        let authorities = contents.authorities.as_ref().map(|pem| self.certificates(TlsFile::Authorities, pem));
        let authorities = authorities.transpose()?.unwrap_or_default();
        let expiry = expiry(&chain[0]);
        complete_chain(&mut chain, &authorities);

        let mut roots = RootCertStore::empty();
        for authority in authorities.iter().cloned() {
            roots.add(authority).map_err(|error| self.blame(TlsFile::Authorities, error))?;
        }
        #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds with a C compiler alone")]
        let mut provider = rustls::crypto::ring::default_provider();
        if !self.ciphers.is_empty() {
            provider.cipher_suites = self.ciphers.iter().map(|cipher| cipher.suite()).collect();
        }
        let provider = Arc::new(provider);
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
        let verifier = match self.clients {
            ClientCertificates::Ignored => Ok(WebPkiClientVerifier::no_client_auth()),
            ClientCertificates::VerifiedIfSent => verifier.allow_unauthenticated().build(),
            ClientCertificates::Required => verifier.build(),
        };
        let verifier = verifier.map_err(|error| self.blame(TlsFile::Authorities, error))?;

        let versions = [(TlsVersion::V1_3, &TLS13), (TlsVersion::V1_2, &TLS12)].into_iter();
        let versions = versions.filter(|(version, _)| self.versions.is_empty() || self.versions.contains(version));
        let mut server = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&versions.map(|(_, supported)| supported).collect::<Vec<_>>())
            .and_then(|builder| builder.with_client_cert_verifier(verifier).with_single_cert(chain, key))
            .map_err(|error| match error {
                rustls::Error::InconsistentKeys(_) => self.blame(TlsFile::Key, "it is not the certificate's key"),
                other => self.blame(TlsFile::Key, other),
            })?;
        server.ignore_client_order = self.chooses_cipher;
        Ok(Configured { server: Arc::new(server), authorities, expiry })
    }

    /// At least one.
    fn certificates(&self, file: TlsFile, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, TlsError> {
        match CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>() {
            Ok(certificates) if !certificates.is_empty() => Ok(certificates),
            Ok(_) => Err(self.blame(file, "it holds no certificate in PEM form")),
            Err(_) => Err(self.blame(file, "its PEM text is damaged or cut short")),
        }
    }

    fn blame(&self, file: TlsFile, cause: impl ToString) -> TlsError {
        let path = match file {
            TlsFile::Certificate => &self.certificate,
            TlsFile::Key => &self.key,
            TlsFile::Authorities => self.authorities.as_deref().unwrap_or(Path::new("an empty list of authorities")),
        };
        TlsError { file, text: format!("cannot use {}: {}", path.display(), cause.to_string()) }
    }
}
