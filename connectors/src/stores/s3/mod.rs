//! Amazon S3, and what speaks its protocol.

mod bucket;
mod store;
mod upload;

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use leveret_flow::allow::Allowed;
use leveret_flow::component::{Secret, Span};
use leveret_flow::endpoint::{Described, Purpose, Service};
use leveret_flow::store::Store;
use rusty_s3::{Credentials, UrlStyle};
use schemars::JsonSchema;
use serde::Deserialize;

use self::bucket::Bucket;
use self::store::S3Store;
use super::web::{Web, host_of, parse_url};
use crate::server::{self, Trust, exposed};

/// A bucket on Amazon S3, or on a server with its protocol such as MinIO.
///
/// It uses the keys given here, and never those of the machine or its instance role.
#[derive(Deserialize, JsonSchema)]
pub struct S3 {
    /// The bucket's name.
    bucket: String,
    /// The bucket's region.
    #[serde(default = "region")]
    region: String,
    /// For a server other than Amazon's, such as `https://minio.example:9000`.
    url: Option<String>,
    /// Whether the bucket is named in the path and not in the host. By default it is with a `url`, or a dot in its name.
    path_style: Option<bool>,
    /// Without it requests are anonymous.
    access_key: Option<String>,
    /// The secret of that key.
    secret_key: Option<Secret>,
    /// For temporary keys.
    session_token: Option<Secret>,
    #[serde(flatten)]
    trust: Trust,
    /// How long an answer may take, and as long again for each 4 MiB that are sent.
    #[serde(default = "server::timeout")]
    timeout: Span,
}

fn region() -> String {
    "us-east-1".to_owned()
}

impl S3 {
    fn location(&self) -> Result<rusty_s3::Bucket> {
        let is_plain =
            |name: &str| !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric() || "-._".contains(it));
        ensure!(is_plain(&self.bucket), "bucket must be a bucket's name alone, without s3:// or a path");
        ensure!(is_plain(&self.region), "region must be a name such as eu-west-1");
        let url = self.url.clone().unwrap_or_else(|| format!("https://s3.{}.amazonaws.com", self.region));
        let is_in_path = self.path_style.unwrap_or(self.url.is_some() || self.bucket.contains('.'));
        let style = if is_in_path { UrlStyle::Path } else { UrlStyle::VirtualHost };
        let bucket =
            rusty_s3::Bucket::new(parse_url(&url).context("url")?, style, self.bucket.clone(), self.region.clone());
        bucket.context("the bucket cannot be named in the host: set path_style")
    }

    async fn open(&self, allowed: &'static Allowed) -> Result<Bucket> {
        let keys = self.access_key.as_ref();
        let keys =
            keys.map(|key| Credentials::new_with_token(key, exposed(&self.secret_key), exposed(&self.session_token)));
        Ok(Bucket {
            location: self.location()?,
            keys,
            web: Web::new(allowed, self.trust.configure().await?, self.timeout),
        })
    }
}

impl Described for S3 {
    const TYPE: &str = "s3";
    const PURPOSE: Purpose = Purpose::Files;
    const SECRETS_GO_TO: &[&str] = &["bucket", "region", "url", "ca_certificate"];
}

#[async_trait]
impl Service for S3 {
    fn check(&self) -> Result<()> {
        ensure!(self.access_key.is_some() == self.secret_key.is_some(), "give both access_key and secret_key");
        server::check_timeout(self.timeout)?;
        self.trust.check(self.location()?.base_url().scheme() == "https")
    }

    fn hosts(&self) -> Result<Vec<(String, u16)>> {
        Ok(vec![host_of(self.location()?.base_url())])
    }

    async fn test(self: Arc<Self>, allowed: &'static Allowed) -> Result<String> {
        self.open(allowed).await?.list("", None).await?;
        Ok(format!("the bucket {} can be listed", self.bucket))
    }

    async fn store(self: Arc<Self>, directory: &str, allowed: &'static Allowed) -> Result<Arc<dyn Store>> {
        Ok(Arc::new(S3Store::new(self.open(allowed).await?, directory)))
    }
}
