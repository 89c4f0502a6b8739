//! Certificates made for one test, and TLS clients that use them.

use std::net::{Ipv4Addr, TcpStream};
use std::sync::Arc;

use rcgen::{BasicConstraints, Certificate, CertificateParams, DistinguishedName, DnType, IsCa, Issuer, KeyPair};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned, SupportedProtocolVersion};

use crate::support::Node;

pub type Secured = StreamOwned<ClientConnection, TcpStream>;

pub struct Authority {
    pub certificate: Certificate,
    issuer: Issuer<'static, KeyPair>,
}

pub struct Identity {
    pub certificate: Certificate,
    pub key: KeyPair,
    /// Sent along with it.
    issuer: CertificateDer<'static>,
}

fn params(common_name: &str, alternatives: &[&str]) -> CertificateParams {
    let mut params = CertificateParams::new(alternatives.iter().map(|&it| it.into()).collect::<Vec<_>>()).unwrap();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::OrganizationName, "Hares, Ltd");
    params.distinguished_name.push(DnType::CommonName, common_name);
    params
}

impl Authority {
    pub fn new(name: &str, parent: Option<&Self>) -> Self {
        let (mut params, key) = (params(name, &[]), KeyPair::generate().unwrap());
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let certificate = match parent {
            Some(parent) => params.signed_by(&key, &parent.issuer),
            None => params.self_signed(&key),
        };
        Self { certificate: certificate.unwrap(), issuer: Issuer::new(params, key) }
    }

    pub fn issue(&self, common_name: &str, alternatives: &[&str]) -> Identity {
        let key = KeyPair::generate().unwrap();
        let certificate = params(common_name, alternatives).signed_by(&key, &self.issuer).unwrap();
        Identity { certificate, key, issuer: self.certificate.der().clone() }
    }

    /// Writes the files that [`tls_config`] names.
    pub fn equip(&self, node: &Node) {
        let server = self.issue("server", &["127.0.0.1"]);
        write(node, "ca.pem", &self.certificate.pem());
        write(node, "cert.pem", &server.certificate.pem());
        write(node, "key.pem", &server.key.serialize_pem());
    }

    /// A client that trusts this authority alone. Its handshake comes with the first write.
    pub fn secure(&self, socket: TcpStream, identity: Option<&Identity>) -> Secured {
        self.secure_with(socket, identity, &rustls::version::TLS13)
    }

    pub fn secure_with(
        &self,
        socket: TcpStream,
        identity: Option<&Identity>,
        version: &'static SupportedProtocolVersion,
    ) -> Secured {
        let mut roots = RootCertStore::empty();
        roots.add(self.certificate.der().clone()).unwrap();
        #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds with a C compiler alone")]
        let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let builder = builder.with_protocol_versions(&[version]).unwrap().with_root_certificates(roots);
        let config = match identity {
            Some(Identity { certificate, key, issuer }) => {
                let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
                builder.with_client_auth_cert(vec![certificate.der().clone(), issuer.clone()], key).unwrap()
            }
            None => builder.with_no_client_auth(),
        };
        StreamOwned::new(ClientConnection::new(Arc::new(config), Ipv4Addr::LOCALHOST.into()).unwrap(), socket)
    }
}

pub fn write(node: &Node, name: &str, text: &str) {
    std::fs::write(node.home.path().join(name), text).unwrap();
}

pub fn tls_port(node: &Node) -> u16 {
    node.amqp_port() + 1
}

/// Four lines, and then `more`.
pub fn tls_config(node: &Node, more: &str) -> String {
    let files = "ssl_options.certfile = cert.pem\nssl_options.keyfile = key.pem\nssl_options.cacertfile = ca.pem";
    format!("listeners.ssl.default = {}\n{files}\n{more}", tls_port(node))
}

pub fn start_with_tls(more: &str) -> (Node, Authority) {
    let (node, authority) = (crate::unstarted(), Authority::new("root", None));
    authority.equip(&node);
    let config = tls_config(&node, more);
    (crate::start_with(node, &config), authority)
}
