//! Which broker a URI names, and how to log in there. No text from here holds a password.

use std::path::PathBuf;

use anyhow::{Context, Error, Result, bail, ensure};
use lapin::uri::AMQPUri;

use crate::allow::Allowed;
use crate::values::Secret;

#[derive(Clone)]
pub struct Endpoint {
    /// Without the login and the query.
    pub shown: String,
    pub uri: AMQPUri,
    pub place: Place,
}

#[derive(Clone)]
pub enum Place {
    /// A URI without a host means this cluster.
    Local(LocalLogin),
    Remote(TlsOptions),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LocalLogin {
    None,
    User,
    UserAndPassword,
}

#[derive(Clone, Default)]
pub struct TlsOptions {
    pub authorities: Option<PathBuf>,
    /// A certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
    pub server_name: Option<String>,
}

impl Endpoint {
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        let Some((scheme, rest)) = text.split_once("://") else { bail!("a URI begins with amqp:// or amqps://") };
        let (authority, rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        // Or a part of the password would be taken for the host, and shown.
        ensure!(!rest.contains('@'), "write '/', '?', '#' and '@' in names and passwords as %2F, %3F, %23 and %40");
        let (login, address) = authority.rsplit_once('@').map_or((None, authority), |(login, to)| (Some(login), to));
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));

        let mut uri: AMQPUri = text.parse().map_err(Error::msg)?;
        if uri.vhost.is_empty() {
            uri.vhost = "/".to_owned();
        }
        let place = match login {
            _ if !address.is_empty() => Place::Remote(TlsOptions::parse(query)?),
            None => Place::Local(LocalLogin::None),
            Some(login) if login.contains(':') => Place::Local(LocalLogin::UserAndPassword),
            Some(_) => Place::Local(LocalLogin::User),
        };
        Ok(Self { shown: format!("{scheme}://{address}{path}"), uri, place })
    }

    /// A component's `uri`. One without a host or a path means the flow's own vhost.
    pub fn of(uri: Option<&Secret>, own_vhost: &str) -> Result<Self> {
        let mut endpoint = Self::parse(uri.map_or("amqp://", Secret::expose)).context("uri")?;
        if endpoint.is_local() && endpoint.shown.ends_with("://") {
            own_vhost.clone_into(&mut endpoint.uri.vhost);
        }
        Ok(endpoint)
    }

    pub fn is_local(&self) -> bool {
        matches!(self.place, Place::Local(_))
    }

    pub fn check_allowed(&self, allowed: &Allowed) -> Result<()> {
        let Place::Remote(TlsOptions { authorities, identity, .. }) = &self.place else { return Ok(()) };
        allowed.check_host(&self.uri.authority.host, self.uri.authority.port)?;
        let mut files = authorities.iter().chain(identity.iter().flat_map(|(certificate, key)| [certificate, key]));
        files.try_for_each(|file| allowed.directories.check(file))
    }

    /// Of a queue or an exchange there, for provenance.
    pub fn address_of(&self, name: &str) -> String {
        if self.shown.ends_with("://") { name.to_owned() } else { format!("{name} at {}", self.shown) }
    }
}

impl TlsOptions {
    fn parse(query: &str) -> Result<Self> {
        let get = |wanted: &str| {
            url::form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == wanted).map(|(_, it)| it.into_owned())
        };
        ensure!(
            get("verify").is_none_or(|verify| verify == "verify_peer"),
            "the server's certificate is always verified: give cacertfile, and server_name_indication if its name differs"
        );
        ensure!(get("password").is_none(), "keys with a password are not supported");
        let identity = match (get("certfile"), get("keyfile")) {
            (Some(certificate), key) => Some((certificate.clone().into(), key.unwrap_or(certificate).into())),
            (None, Some(_)) => bail!("keyfile needs certfile"),
            (None, None) => None,
        };
        let server_name = get("server_name_indication").filter(|name| name != "disable");
        Ok(Self { authorities: get("cacertfile").map(PathBuf::from), identity, server_name })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_uri_without_a_host_is_local() {
        for (text, vhost, login) in [
            ("amqp://", "/", LocalLogin::None),
            ("amqp:///", "/", LocalLogin::None),
            ("amqp:///a%2Fb", "a/b", LocalLogin::None),
            ("amqp://ann@/shop", "shop", LocalLogin::User),
            ("amqp://ann:secret@", "/", LocalLogin::UserAndPassword),
        ] {
            let endpoint = Endpoint::parse(text).unwrap();
            assert!(matches!(endpoint.place, Place::Local(found) if found == login), "{text}");
            assert_eq!(endpoint.uri.vhost, vhost);
        }
    }

    #[test]
    fn no_text_holds_the_password() {
        assert_eq!(Endpoint::parse("amqps://u:secret@host:1/v?heartbeat=5").unwrap().shown, "amqps://host:1/v");
        for text in [
            "u:secret@host",
            "http://u:secret@host",
            "amqp://u:12/secret@host",
            "amqp://u:secret",
            "amqp://u:secret@host:port",
            "amqps://host?password=secret",
        ] {
            let error = Endpoint::parse(text).err().unwrap();
            assert!(!format!("{error:#}").contains("secret"), "{text}");
        }
    }
}
