//! One line of `flow.allow.hosts`.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use anyhow::{Context, Error, Result, ensure};
use ipnet::IpNet;

const EXPECTED: &str =
    "expected a name, *.suffix, an address or a range such as 10.0.0.0/8, each with an optional :port";

/// The metadata services that are not link-local.
const ALIBABA_METADATA: Ipv4Addr = Ipv4Addr::new(100, 100, 100, 200);
const AWS_METADATA: Ipv6Addr = Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254);

#[derive(Clone, Debug, PartialEq)]
pub struct HostRule {
    pattern: Pattern,
    pub(super) port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq)]
enum Pattern {
    Host(Host),
    /// With its first dot.
    Suffix(String),
    Range(IpNet),
}

/// In the one spelling in which hosts are compared.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Host {
    Localhost,
    Name(String),
    Address(IpAddr),
}

impl Host {
    pub const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

    /// As a URL's host is read, so that `0x7f.1` is the address that a resolver would take it for.
    pub fn parse(text: &str) -> Option<Self> {
        if let Ok(ip) = text.parse::<IpAddr>() {
            return Some(Self::Address(ip.to_canonical()));
        }
        let is_label = |label: &str| {
            !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        match url::Host::parse(text.strip_suffix('.').unwrap_or(text)).ok()? {
            url::Host::Domain(name) if name == "localhost" => Some(Self::Localhost),
            url::Host::Domain(name) => name.split('.').all(is_label).then_some(Self::Name(name)),
            url::Host::Ipv4(ip) => Some(Self::Address(ip.into())),
            url::Host::Ipv6(ip) => Some(Self::Address(ip.to_canonical())),
        }
    }
}

impl FromStr for HostRule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        ensure!(!text.contains("://"), "expected a host and not a URL, such as example.com:443");
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if host.ends_with(']') || !host.contains(':') => {
                (host, Some(port.parse().ok().filter(|&port| port > 0).context("expected a port from 1 to 65535")?))
            }
            _ => (text, None),
        };
        let bare = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(host);
        let pattern = match (bare.parse::<IpNet>(), host.strip_prefix("*.").map(Host::parse)) {
            (Ok(range), _) => {
                ensure!(range == range.trunc(), "a range is written with its first address: {}", range.trunc());
                Pattern::Range(range)
            }
            (_, Some(Some(Host::Name(name)))) => Pattern::Suffix(format!(".{name}")),
            _ => {
                let parsed = Host::parse(host).context(EXPECTED)?;
                // Or `8080` and `10.1` would allow addresses that nobody meant.
                ensure!(!matches!(parsed, Host::Address(_)) || bare.parse::<IpAddr>().is_ok(), EXPECTED);
                Pattern::Host(parsed)
            }
        };
        Ok(Self { pattern, port })
    }
}

impl HostRule {
    pub(super) fn covers_name(&self, name: &str) -> bool {
        match &self.pattern {
            Pattern::Host(Host::Name(listed)) => listed == name,
            Pattern::Suffix(suffix) => name.ends_with(suffix),
            _ => false,
        }
    }

    pub(super) fn covers_address(&self, ip: IpAddr) -> bool {
        match &self.pattern {
            Pattern::Host(Host::Localhost) => ip.is_loopback(),
            Pattern::Host(Host::Address(listed)) => *listed == ip,
            // Whoever lists 0.0.0.0/0 means the network, and not this machine or its cloud's metadata service.
            Pattern::Range(range) => range.contains(&ip) && inward_block(ip).is_none_or(|block| block.contains(range)),
            _ => false,
        }
    }
}

/// These lead to this machine or no further than its link, where services trust whoever can reach them.
pub(super) fn inward_block(ip: IpAddr) -> Option<IpNet> {
    let prefix = match ip {
        IpAddr::V4(ip) if ip.is_loopback() || ip.octets()[0] == 0 => 8,
        IpAddr::V4(ip) if ip.is_link_local() => 16,
        IpAddr::V6(ip) if ip.is_loopback() || ip.is_unspecified() => 128,
        IpAddr::V4(ALIBABA_METADATA) => 32,
        IpAddr::V6(AWS_METADATA) => 128,
        IpAddr::V6(ip) if ip.is_unicast_link_local() => 10,
        _ => return None,
    };
    IpNet::new(ip, prefix).ok()
}
