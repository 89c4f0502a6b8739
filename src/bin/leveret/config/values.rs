//! The kinds of value that several keys share. No error quotes the value.

use std::fmt::Display;
use std::net::{IpAddr, Ipv4Addr};
use std::ops::RangeInclusive;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use leveret_broker::node::byte_count;
use leveret_cluster::home::NodeName;

/// The value that goes with a word.
pub fn choice<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T> {
    let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text)).map(|&(_, value)| value);
    chosen.with_context(|| format!("expected {}", choices.iter().map(|it| it.0).collect::<Vec<_>>().join(" or ")))
}

pub fn flag(text: &str) -> Result<bool> {
    choice(text, &[("true", true), ("false", false)])
}

pub fn number<T: FromStr + PartialOrd + Display>(range: RangeInclusive<T>) -> impl Fn(&str) -> Result<T> {
    move |text| {
        let number = text.parse().ok().filter(|number| range.contains(number));
        number.with_context(|| format!("expected a whole number from {} to {}", range.start(), range.end()))
    }
}

pub fn size(text: &str) -> Result<u64> {
    byte_count(text).context("expected a whole number of bytes or of a unit, such as 512MiB or 2GB")
}

/// Of a user, a vhost or the like.
pub fn name(text: &str) -> Result<String> {
    ensure!((1..=255).contains(&text.len()), "expected a name of 1 to 255 bytes");
    Ok(text.to_owned())
}

pub fn node(text: &str) -> Result<NodeName> {
    let name: NodeName = text.parse()?;
    ensure!(name.port().is_none(), "a node's own name takes no port; set the cluster port instead");
    Ok(name)
}

pub fn ip(text: &str) -> Result<IpAddr> {
    if text == "localhost" {
        return Ok(Ipv4Addr::LOCALHOST.into());
    }
    text.trim_matches(['[', ']']).parse().ok().context("expected an IP address, such as 127.0.0.1 or 0.0.0.0")
}

pub fn host(text: &str) -> Result<String> {
    match node(&format!("any@{text}")).ok().as_ref().and_then(NodeName::host) {
        Some(host) if !host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified()) => Ok(host.to_owned()),
        _ => bail!("expected the name or IP address of one host, without a port"),
    }
}

pub fn port(text: &str) -> Result<u16> {
    number(1..=u16::MAX)(text).ok().context("expected a port from 1 to 65535")
}

/// A port, or an address and a port.
pub fn listener(text: &str) -> Result<(Option<IpAddr>, u16)> {
    match text.rsplit_once(':') {
        Some((address, number)) => Ok((Some(ip(address)?), port(number)?)),
        None => Ok((None, port(text)?)),
    }
}

/// For what the broker itself judges.
pub fn plainly<T>(outcome: Result<T, leveret_broker::Error>) -> Result<T> {
    outcome.map_err(|error| anyhow::Error::msg(error.text))
}
