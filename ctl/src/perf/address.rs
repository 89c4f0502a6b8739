//! Where a node is and how to log in, from an `amqp://` or `amqps://` URI.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use percent_encoding::percent_decode_str;
use rustls::ClientConfig;
use url::Url;

use crate::tls::client_config;

pub const DEFAULT_PORT: u16 = 5672;
const DEFAULT_TLS_PORT: u16 = 5671;

#[derive(Clone)]
pub struct Address {
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: String,
    pub vhost: String,
    pub tls: Option<Arc<ClientConfig>>,
}

impl Address {
    /// Errors do not quote the URI, which may hold a password.
    pub fn parse(uri: &str, authorities: Option<&Path>) -> Result<Self> {
        const FORM: &str = "a URI has the form amqp://USER:PASSWORD@HOST:PORT/VHOST";
        let url = Url::parse(uri).context(FORM)?;
        let has_tls = url.scheme() == "amqps";
        ensure!(has_tls || url.scheme() == "amqp", FORM);
        let part = |encoded: &str, default: &str| -> Result<String> {
            let text = percent_decode_str(encoded).decode_utf8().context("a URI must decode to UTF-8")?;
            Ok(if text.is_empty() { default.to_owned() } else { text.into_owned() })
        };
        Ok(Self {
            host: url.host_str().context(FORM)?.to_owned(),
            port: url.port().unwrap_or(if has_tls { DEFAULT_TLS_PORT } else { DEFAULT_PORT }),
            tls: has_tls.then(|| client_config(authorities)).transpose()?,
            user: part(url.username(), "guest")?,
            password: part(url.password().unwrap_or_default(), "guest")?,
            vhost: part(url.path().strip_prefix('/').unwrap_or_default(), "/")?,
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(uri: &str) -> [String; 4] {
        let address = Address::parse(uri, None).unwrap();
        [address.to_string(), address.user, address.password, address.vhost]
    }

    #[test]
    fn fills_in_defaults_and_decodes_escapes() {
        assert_eq!(parts("amqp://host"), ["host:5672", "guest", "guest", "/"]);
        assert_eq!(parts("amqp://a%40b:p%2fw@[::1]:7/%2fx"), ["[::1]:7", "a@b", "p/w", "/x"]);
    }

    #[test]
    fn errors_keep_the_password_to_themselves() {
        for uri in ["http://u:secret@host", "amqp://u:secret@host:port", "u:secret"] {
            let error = Address::parse(uri, None).err().unwrap();
            assert!(!format!("{error:#}").contains("secret"), "{uri}");
        }
    }
}
