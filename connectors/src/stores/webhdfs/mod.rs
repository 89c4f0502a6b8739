//! HDFS through its REST API.

mod cluster;
mod store;

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use leveret_flow::allow::Allowed;
use leveret_flow::component::{Secret, Span};
use leveret_flow::endpoint::{Described, Purpose, Service};
use leveret_flow::store::Store;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use self::cluster::Cluster;
use self::store::HdfsStore;
use super::web::{Web, host_of, parse_url};
use crate::server::{self, Trust};

/// HDFS through WebHDFS, HttpFS or Knox, from Hadoop 2.8 on.
///
/// A name node sends each transfer on to a data node, so `flow.allow.hosts` must list those too. There is no Kerberos:
/// use a delegation token, or a gateway with a password.
#[derive(Deserialize, JsonSchema)]
pub struct WebHdfs {
    /// The name nodes, such as `https://name1.example:9871`. The one that is active is used.
    urls: Vec<String>,
    /// Who the files belong to.
    user: Option<String>,
    /// For a gateway that asks for one.
    password: Option<Secret>,
    /// A delegation token, in place of the user.
    token: Option<Secret>,
    #[serde(flatten)]
    trust: Trust,
    /// How long an answer may take, and as long again for each 4 MiB that are sent.
    #[serde(default = "server::timeout")]
    timeout: Span,
}

impl WebHdfs {
    fn urls(&self) -> Result<Vec<Url>> {
        ensure!(!self.urls.is_empty(), "urls is empty");
        self.urls.iter().map(|url| parse_url(url).context("urls")).collect()
    }

    async fn open(self: Arc<Self>, directory: &str, allowed: &'static Allowed) -> Result<HdfsStore> {
        let web = Web::new(allowed, self.trust.configure().await?, self.timeout);
        Ok(HdfsStore::new(Cluster::new(self.urls()?, self, web), directory))
    }
}

impl Described for WebHdfs {
    const TYPE: &str = "webhdfs";
    const PURPOSE: Purpose = Purpose::Files;
    const SECRETS_GO_TO: &[&str] = &["urls", "ca_certificate"];
}

#[async_trait]
impl Service for WebHdfs {
    fn check(&self) -> Result<()> {
        ensure!(self.password.is_none() || self.user.is_some(), "password needs a user");
        server::check_timeout(self.timeout)?;
        self.trust.check(self.urls()?.iter().any(|url| url.scheme() == "https"))
    }

    fn hosts(&self) -> Result<Vec<(String, u16)>> {
        Ok(self.urls()?.iter().map(host_of).collect())
    }

    async fn test(self: Arc<Self>, allowed: &'static Allowed) -> Result<String> {
        self.open("/", allowed).await?.status("").await?.context("the server has no WebHDFS at that URL")?;
        Ok("an active name node answers".to_owned())
    }

    async fn store(self: Arc<Self>, directory: &str, allowed: &'static Allowed) -> Result<Arc<dyn Store>> {
        Ok(Arc::new(self.open(directory, allowed).await?))
    }
}
