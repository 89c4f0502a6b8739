//! Where flows may connect. Nothing here does I/O.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Error, Result};

use super::Listed;
use super::host_rule::{Host, HostRule, inward_block};

#[derive(Clone, Debug, Default)]
pub struct Hosts {
    pub listed: Listed<HostRule>,
    /// Where the node itself listens.
    pub own_ports: Vec<SocketAddr>,
}

/// What may be connected to, as far as can be told without a look-up.
pub(super) enum Target {
    Addresses(Vec<SocketAddr>),
    /// It is listed, and its addresses have yet to pass [`Hosts::sift`].
    Name(String),
}

impl Hosts {
    pub(super) fn target(&self, host: &str, port: u16) -> Result<Target> {
        match Host::parse(host).with_context(|| format!("{host:?} is neither a host's name nor an address"))? {
            Host::Localhost => self.sift(None, &Host::LOOPBACK, port).map(Target::Addresses),
            Host::Address(ip) => self.sift(None, &[ip], port).map(Target::Addresses),
            Host::Name(name) if self.rules_for(port).any(|rule| rule.covers_name(&name)) => Ok(Target::Name(name)),
            Host::Name(name) => Err(self.refusal(&format!("{name}:{port}"), "")),
        }
    }

    /// Those of the addresses that are permitted, or else why the first is not. `name` is listed, and has led to them.
    pub(super) fn sift(&self, name: Option<&str>, found: &[IpAddr], port: u16) -> Result<Vec<SocketAddr>> {
        let addresses = found.iter().map(|ip| SocketAddr::new(ip.to_canonical(), port));
        let judged = addresses.map(|address| self.judge(name, address).map(|()| address));
        let (permitted, refused): (Vec<_>, Vec<_>) = judged.partition(Result::is_ok);
        if permitted.is_empty() { refused } else { permitted }.into_iter().collect()
    }

    fn judge(&self, name: Option<&str>, address: SocketAddr) -> Result<()> {
        let (ip, port) = (address.ip(), address.port());
        // Whoever controls a name can point it anywhere, so it does not vouch for an inward address.
        let voucher = name.filter(|_| inward_block(ip).is_none());
        let covers = |rule: &&HostRule| rule.covers_address(ip) || voucher.is_some_and(|name| rule.covers_name(name));
        let rules: Vec<_> = self.rules_for(port).filter(covers).collect();
        let remark = match name {
            Some(name) if rules.is_empty() => format!(", a local address to which {name} resolves"),
            None if rules.is_empty() => String::new(),
            _ if self.may_be_own(address) && rules.iter().all(|rule| rule.port.is_none()) => {
                format!(", since this node listens on port {port} itself")
            }
            _ => return Ok(()),
        };
        Err(self.refusal(&voucher.map_or_else(|| address.to_string(), |name| format!("{name}:{port}")), &remark))
    }

    /// A port that is open on all interfaces may be behind any address.
    fn may_be_own(&self, address: SocketAddr) -> bool {
        let ip = address.ip();
        let leads_to = |own: IpAddr| {
            own == ip || own.is_unspecified() || ip.is_unspecified() || own.is_loopback() && ip.is_loopback()
        };
        self.own_ports.iter().any(|own| own.port() == address.port() && leads_to(own.ip().to_canonical()))
    }

    fn rules_for(&self, port: u16) -> impl Iterator<Item = &HostRule> {
        self.listed.items.iter().filter(move |rule| rule.port.is_none_or(|listed| listed == port))
    }

    fn refusal(&self, place: &str, remark: &str) -> Error {
        self.listed.refusal(format_args!("flows may not connect to {place}{remark}"), "hosts", place)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn hosts(rules: &[&str]) -> Hosts {
        let rules: Vec<_> = rules.iter().map(|rule| rule.parse().expect(rule)).collect();
        Hosts {
            listed: rules.into(),
            own_ports: vec!["127.0.0.1:15672".parse().unwrap(), "[::]:5672".parse().unwrap()],
        }
    }

    /// As if a name resolved to `found`. The error is the value of the line to add.
    fn reach(rules: &[&str], host: &str, found: &[&str], port: u16) -> Result<Vec<String>, String> {
        let (hosts, found) = (hosts(rules), found.iter().map(|ip| ip.parse().unwrap()).collect::<Vec<_>>());
        let permitted = hosts.target(host, port).and_then(|target| match target {
            Target::Addresses(addresses) => Ok(addresses),
            Target::Name(name) => hosts.sift(Some(&name), &found, port),
        });
        let key = format!("`flow.allow.hosts.{} = ", rules.len() + 1);
        let value = |error: Error| error.to_string().split_once(&key).unwrap().1.split('`').next().unwrap().to_owned();
        permitted.map(|addresses| addresses.iter().map(|address| address.ip().to_string()).collect()).map_err(value)
    }

    #[test]
    fn what_is_listed_is_reached_and_all_else_gives_its_line() {
        for (rules, host, port, expected) in [
            (&[][..], "shop.example", 443, Err("shop.example:443")),
            (&["Shop.Example."], "SHOP.example", 443, Ok("192.0.2.1")),
            (&["shop.example:443"], "shop.example.", 80, Err("shop.example:80")),
            (&["bücher.example"], "xn--bcher-kva.example", 80, Ok("192.0.2.1")),
            (&["*.shop.example"], "a.b.shop.example", 80, Ok("192.0.2.1")),
            (&["*.shop.example"], "shop.example", 80, Err("shop.example:80")),
            (&["*.shop.example"], "workshop.example", 80, Err("workshop.example:80")),
            (&["192.0.2.0/24"], "shop.example", 80, Err("shop.example:80")),
            (&["192.0.2.0/24:80"], "192.0.2.7", 80, Ok("192.0.2.7")),
            (&["192.0.2.0/24"], "192.0.3.7", 80, Err("192.0.3.7:80")),
            (&["[2001:db8::/32]:80"], "[2001:db8::1]", 80, Ok("2001:db8::1")),
            (&["2001:db8::1"], "2001:db8::2", 80, Err("[2001:db8::2]:80")),
            (&["localhost"], "127.0.0.2", 80, Ok("127.0.0.2")),
            (&["[::1]:80"], "localhost", 80, Ok("::1")),
            (&["127.0.0.0/8"], "127.0.0.1", 80, Ok("127.0.0.1")),
            (&["localhost"], "0.0.0.0", 80, Err("0.0.0.0:80")),
            (&["0.0.0.0/0", "0.0.0.0/1", "::/0"], "0x7f.1", 80, Err("127.0.0.1:80")),
            (&["0.0.0.0/0", "::/0"], "[::ffff:169.254.0.9]", 80, Err("169.254.0.9:80")),
            (&["localhost"], "localhost", 15672, Err("127.0.0.1:15672")),
            (&["0.0.0.0"], "0.0.0.0", 15672, Err("0.0.0.0:15672")),
            (&["localhost:15672"], "127.0.0.1", 15672, Ok("127.0.0.1")),
            (&["shop.example"], "shop.example", 15672, Ok("192.0.2.1")),
            (&["shop.example"], "shop.example", 5672, Err("shop.example:5672")),
        ] {
            let expected = expected.map(|ip| vec![ip.to_owned()]).map_err(str::to_owned);
            assert_eq!(reach(rules, host, &["192.0.2.1"], port), expected, "{rules:?} {host}");
        }
    }

    #[test]
    fn a_name_does_not_vouch_for_an_inward_address() {
        for ip in ["127.0.0.9", "169.254.0.9", "0.0.0.0", "::", "::1", "fe80::1", "::ffff:127.0.0.1"] {
            assert!(reach(&["shop.example"], "shop.example", &[ip], 80).is_err(), "{ip}");
            assert_eq!(reach(&["shop.example"], "shop.example", &[ip, "10.0.0.1"], 80).unwrap(), ["10.0.0.1"]);
            assert!(reach(&["shop.example", ip], "shop.example", &[ip], 80).is_ok(), "{ip}");
        }
        let rules = ["shop.example:15672", "localhost"];
        assert_eq!(reach(&rules, "shop.example", &["127.0.0.1"], 15672).unwrap_err(), "127.0.0.1:15672");
    }

    #[test]
    fn a_rule_that_could_be_misread_is_refused() {
        let rules = "* *. a*.example *.10.0.0.1 https://a.example a.example/path a.example: a.example:0 a,b 8080 10.1 \
            010.0.0.1 10.0.0.1/8 10.0.0.0/33 [::1 a..example user@a.example";
        rules.split(' ').for_each(|rule| assert!(rule.parse::<HostRule>().is_err(), "{rule}"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_line_of_a_refusal_lifts_it(
            host in prop_oneof![any::<IpAddr>().prop_map(|ip| ip.to_string()), "[a-z]{1,5}\\.example|localhost"],
            port in prop_oneof![1..=u16::MAX, Just(5672), Just(15672)],
        ) {
            let line = reach(&[], &host, &["192.0.2.1"], port).unwrap_err();
            prop_assert!(reach(&[&line], &host, &["192.0.2.1"], port).is_ok());
        }
    }
}
