//! What lies under a client's protocol: room for its socket, the PROXY header, and TLS.

mod certificate;
mod ciphers;
mod gate;
pub(crate) mod proxy;
mod stream;
mod tls;

pub use self::certificate::{AlternativeName, LoginFrom};
pub use self::ciphers::Cipher;
pub use self::gate::{Gate, Gates};
pub use self::stream::Stream;
pub use self::tls::{ClientCertificates, Tls, TlsError, TlsFile, TlsSettings, TlsVersion};
