//! Mutual TLS 1.3 from a shared cookie: all who know it derive the same certificate, and trust that one alone.

use std::io;
use std::num::NonZeroU32;
use std::sync::Arc;

use ring::{hmac, pbkdf2};
use rustls::crypto::CryptoProvider;
use rustls::crypto::ring::cipher_suite;
use rustls::pki_types::{PrivateKeyDer, PrivatePkcs8KeyDer, ServerName};
use rustls::server::WebPkiClientVerifier;
use rustls::{AlertDescription, ClientConfig, RootCertStore, ServerConfig};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::home::Cookie;

pub type Stream = tokio_rustls::TlsStream<TcpStream>;

const SUBJECT: &str = "cluster.leveret.invalid";
const SALT: &[u8] = b"leveret cluster key 1";
const LOGIN_LABEL: &[u8] = b"leveret login key 1";
/// Every `leveretctl` call pays for these. The cookie's length is what defeats guessing.
const ROUNDS: NonZeroU32 = NonZeroU32::new(4096).unwrap();
/// PKCS #8 for an Ed25519 key is these bytes and then the seed (RFC 8410).
const PKCS8_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

/// Why someone calls the cluster port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Link,
    Join,
    Control,
    /// Like `Control`, but the node first says which member of which cluster it is.
    MemberControl,
    /// To learn whether the node is in a cluster yet.
    Discover,
}

impl Purpose {
    const ALL: [Self; 5] = [Self::Link, Self::Join, Self::Control, Self::MemberControl, Self::Discover];

    fn alpn(self) -> &'static [u8] {
        match self {
            Self::Link => b"leveret-link",
            Self::Join => b"leveret-join",
            Self::Control => b"leveret-control",
            Self::MemberControl => b"leveret-member-control",
            Self::Discover => b"leveret-discover",
        }
    }
}

#[derive(Clone)]
pub struct Credentials {
    connector: TlsConnector,
    acceptor: TlsAcceptor,
    login_key: hmac::Key,
}

impl Credentials {
    pub fn new(cookie: &Cookie) -> Self {
        let mut seed = [0; 32];
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, ROUNDS, SALT, cookie.as_bytes(), &mut seed);
        Self::from_seed(&seed).expect("any 32 bytes are an Ed25519 key")
    }

    fn from_seed(seed: &[u8; 32]) -> Result<Self, Box<dyn std::error::Error>> {
        let key = PrivatePkcs8KeyDer::from([PKCS8_PREFIX, seed].concat());
        let pair = rcgen::KeyPair::from_pkcs8_der_and_sign_algo(&key, &rcgen::PKCS_ED25519)?;
        let certificate = rcgen::CertificateParams::new([SUBJECT.to_owned()])?.self_signed(&pair)?.der().clone();
        let key = PrivateKeyDer::from(key);

        let mut roots = RootCertStore::empty();
        roots.add(certificate.clone())?;
        let roots = Arc::new(roots);
        let cipher_suites = vec![cipher_suite::TLS13_AES_128_GCM_SHA256];
        #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds with a C compiler alone")]
        let provider = Arc::new(CryptoProvider { cipher_suites, ..rustls::crypto::ring::default_provider() });

        let client = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_root_certificates(roots.clone())
            .with_client_auth_cert(vec![certificate.clone()], key.clone_key())?;
        let mut server = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_client_cert_verifier(WebPkiClientVerifier::builder_with_provider(roots, provider).build()?)
            .with_single_cert(vec![certificate], key)?;
        server.alpn_protocols = Purpose::ALL.map(|purpose| purpose.alpn().to_vec()).into();
        server.send_tls13_tickets = 0;
        let login_key = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, seed), LOGIN_LABEL);
        let login_key = hmac::Key::new(hmac::HMAC_SHA256, login_key.as_ref());
        Ok(Self { connector: Arc::new(client).into(), acceptor: Arc::new(server).into(), login_key })
    }

    /// Signs the logins of browsers, so that one node can believe what another has checked.
    pub fn login_key(&self) -> &hmac::Key {
        &self.login_key
    }

    pub(super) async fn connect(&self, socket: TcpStream, purpose: Purpose) -> io::Result<Stream> {
        socket.set_nodelay(true)?;
        let subject = ServerName::try_from(SUBJECT).map_err(io::Error::other)?;
        Ok(self.connector.with_alpn(vec![purpose.alpn().to_vec()]).connect(subject, socket).await?.into())
    }

    pub(super) async fn accept(&self, socket: TcpStream) -> io::Result<(Purpose, Stream)> {
        socket.set_nodelay(true)?;
        let stream = self.acceptor.accept(socket).await?;
        let asked = stream.get_ref().1.alpn_protocol();
        let purpose = Purpose::ALL.into_iter().find(|purpose| Some(purpose.alpn()) == asked);
        Ok((purpose.ok_or_else(|| io::Error::other("it named no purpose"))?, stream.into()))
    }
}

/// Whether a handshake failed because one side did not trust the other's certificate.
pub(super) fn is_wrong_cookie(error: &io::Error) -> bool {
    use AlertDescription::{BadCertificate, DecryptError, UnknownCA};
    matches!(
        error.get_ref().and_then(|inner| inner.downcast_ref()),
        Some(
            rustls::Error::InvalidCertificate(_)
                | rustls::Error::AlertReceived(BadCertificate | DecryptError | UnknownCA)
        )
    )
}
