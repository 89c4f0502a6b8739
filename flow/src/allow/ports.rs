//! Where flows may listen.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use anyhow::Result;

use super::Listed;

/// Each is a port and its address. Without an address it is on loopback.
#[derive(Clone, Debug, Default)]
pub struct Ports(pub Listed<(Option<IpAddr>, u16)>);

impl Ports {
    pub fn check(&self, address: SocketAddr) -> Result<()> {
        let (Self(listed), ip) = (self, address.ip());
        let covers = |allowed: Option<IpAddr>| match allowed {
            None => ip.is_loopback(),
            Some(allowed) => allowed == ip || (allowed.is_unspecified() && allowed.is_ipv4() == ip.is_ipv4()),
        };
        if listed.items.iter().any(|&(allowed, port)| port == address.port() && covers(allowed)) {
            return Ok(());
        }
        let value = if ip == Ipv4Addr::LOCALHOST { address.port().to_string() } else { address.to_string() };
        Err(listed.refusal(format_args!("flows may not listen on {address}"), "ports", value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_port_is_on_loopback_and_a_wildcard_covers_its_family() {
        let ip = |text: &str| text.parse().ok();
        let ports = Ports(vec![(None, 80), (ip("0.0.0.0"), 81), (ip("192.0.2.1"), 82)].into());
        for address in ["127.0.0.1:80", "[::1]:80", "0.0.0.0:81", "192.0.2.9:81", "192.0.2.1:82"] {
            ports.check(address.parse().unwrap()).unwrap();
        }
        for (address, value) in
            [("0.0.0.0:80", "0.0.0.0:80"), ("[::]:81", "[::]:81"), ("0.0.0.0:82", "0.0.0.0:82"), ("127.0.0.1:82", "82")]
        {
            let refusal = ports.check(address.parse().unwrap()).unwrap_err().to_string();
            assert!(refusal.contains(&format!("`flow.allow.ports.4 = {value}`")), "{refusal}");
        }
    }
}
