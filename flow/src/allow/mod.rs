//! What the node's config file lets flows reach. No API can change it, and without it they reach nothing.

mod commands;
mod directories;
mod host_rule;
mod hosts;
mod listed;
mod ports;

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use tokio::net::lookup_host;

pub use self::commands::Commands;
pub use self::directories::{Directories, Permitted};
pub use self::host_rule::HostRule;
pub use self::hosts::Hosts;
use self::hosts::Target;
pub use self::listed::Listed;
pub use self::ports::Ports;

#[derive(Clone, Default)]
pub struct Allowed {
    pub directories: Directories,
    pub commands: Commands,
    pub ports: Ports,
    pub hosts: Hosts,
}

impl Allowed {
    /// What can be told without a look-up.
    pub fn check_host(&self, host: &str, port: u16) -> Result<()> {
        self.hosts.target(host, port).map(drop)
    }

    /// At least one address, and only permitted ones. Connect to these and not to the name, which may resolve anew.
    pub async fn resolve(&self, host: &str, port: u16) -> Result<Vec<SocketAddr>> {
        let name = match self.hosts.target(host, port)? {
            Target::Addresses(addresses) => return Ok(addresses),
            Target::Name(name) => name,
        };
        let found = lookup_host((&*name, port)).await.with_context(|| format!("cannot resolve {name}"))?;
        let found: Vec<_> = found.map(|address| address.ip()).collect();
        ensure!(!found.is_empty(), "{name} has no address");
        self.hosts.sift(Some(&name), &found, port)
    }
}
