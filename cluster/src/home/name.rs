//! Node names as people write them: `NAME[@host[:cluster-port]]`.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

const MAX_SHORT_NAME: usize = 64;
const MAX_HOST: usize = 253;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeName {
    short: String,
    host: Option<String>,
    port: Option<u16>,
}

#[derive(Debug, thiserror::Error)]
#[error("{text:?} is not a node name: {reason}")]
pub struct BadName {
    text: String,
    reason: &'static str,
}

impl NodeName {
    /// The part before `@`. It is safe as a file name.
    pub fn short(&self) -> &str {
        &self.short
    }

    pub fn host(&self) -> Option<&str> {
        self.host.as_deref()
    }

    pub fn port(&self) -> Option<u16> {
        self.port
    }

    /// The same short name on `host`.
    pub fn on(&self, host: &str) -> Result<Self, BadName> {
        format!("{}@{host}", self.short).parse()
    }

    pub(crate) fn is_on_this_machine(&self) -> bool {
        self.host().is_none_or(|host| {
            let own_names = ["localhost".to_owned(), host_name(), short_host_name()];
            own_names.iter().any(|own| own.eq_ignore_ascii_case(host))
                || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        })
    }
}

impl FromStr for NodeName {
    type Err = BadName;

    fn from_str(text: &str) -> Result<Self, BadName> {
        let bad = |reason| BadName { text: text.to_owned(), reason };
        let (short, place) = text.split_once('@').map_or((text, None), |(short, place)| (short, Some(place)));
        if !is_word(short, MAX_SHORT_NAME) {
            return Err(bad("the name takes 1 to 64 letters, digits, '-', '_' and '.', and starts with none of '-.'"));
        }
        let (host, port) = place.map(split_port).unzip();
        if host.is_some_and(|host| !is_word(host, MAX_HOST) && host.parse::<Ipv6Addr>().is_err()) {
            return Err(bad("a host name or an IP address must follow the '@'"));
        }
        let port = port.flatten().map(str::parse).transpose().map_err(|_| bad("the port must be 1 to 65535"))?;
        Ok(Self { short: short.to_owned(), host: host.map(str::to_owned), port })
    }
}

impl fmt::Display for NodeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.host, self.port) {
            (Some(host), Some(port)) => write!(f, "{}@{}", self.short, join_host_port(host, port)),
            (Some(host), None) => write!(f, "{}@{host}", self.short),
            (None, _) => f.write_str(&self.short),
        }
    }
}

fn is_word(text: &str, max_len: usize) -> bool {
    (1..=max_len).contains(&text.len()) && !text.starts_with(['-', '.']) && text.chars().all(is_word_character)
}

fn is_word_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || "-_.".contains(character)
}

fn split_port(place: &str) -> (&str, Option<&str>) {
    let (host, port) = match place.rsplit_once(':') {
        Some((host, port)) if host.ends_with(']') || !host.contains(':') => (host, Some(port)),
        _ => (place, None),
    };
    (host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host), port)
}

/// `host:port`, with brackets around an IPv6 address.
pub fn join_host_port(host: &str, port: u16) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

fn host_name() -> String {
    gethostname::gethostname().to_string_lossy().into_owned()
}

/// This machine's name without its domain, as RabbitMQ puts it in node names.
pub fn short_host_name() -> String {
    let name = host_name();
    name.split('.').next().filter(|short| is_word(short, MAX_HOST)).unwrap_or("localhost").to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_taken_apart_and_put_together() {
        for (text, host, port) in [
            ("a", None, None),
            ("a@mq-1.example", Some("mq-1.example"), None),
            ("a@10.0.0.1:25673", Some("10.0.0.1"), Some(25673)),
            ("a@fd00::1", Some("fd00::1"), None),
            ("a@[fd00::1]:25673", Some("fd00::1"), Some(25673)),
        ] {
            let name: NodeName = text.parse().unwrap();
            assert_eq!((name.short(), name.host(), name.port()), ("a", host, port));
            assert_eq!(name.to_string(), text);
        }
    }

    #[test]
    fn what_could_be_a_path_or_a_flag_is_refused() {
        for text in ["", "..", "a/b", "-n", "a b", "@host", "a@", "a@b@c", "a@b:", "a@b:70000", "a\n", "a@b/c"] {
            assert!(text.parse::<NodeName>().is_err(), "{text:?}");
        }
    }
}
