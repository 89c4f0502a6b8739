//! An HTTP client that connects to the very addresses that were checked.

use anyhow::Result;
use reqwest::ClientBuilder;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::redirect::Policy;
use rustls::ClientConfig;
use url::Url;

use crate::allow::Allowed;

const USER_AGENT: &str = concat!("leveret/", env!("CARGO_PKG_VERSION"));

struct Resolver {
    allowed: &'static Allowed,
    port: u16,
}

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let Self { allowed, port } = *self;
        Box::pin(async move { Ok(Box::new(allowed.resolve(name.as_str(), port).await?.into_iter()) as Addrs) })
    }
}

/// For URLs with that port, each of which has passed [`check_host`]. It follows no redirect, and uses no proxy.
pub fn client(allowed: &'static Allowed, port: u16, tls: &ClientConfig) -> ClientBuilder {
    let builder = reqwest::Client::builder().no_proxy().redirect(Policy::none()).user_agent(USER_AGENT);
    builder.dns_resolver(Resolver { allowed, port }).tls_backend_preconfigured(tls.clone())
}

/// A host that is an address passes no resolver, so this is its only check.
pub fn check_host(allowed: &Allowed, url: &Url) -> Result<()> {
    allowed.check_host(url.host_str().unwrap_or_default(), port_of(url))
}

pub fn port_of(url: &Url) -> u16 {
    url.port_or_known_default().unwrap_or_default()
}
