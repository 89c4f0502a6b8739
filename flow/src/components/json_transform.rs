//! Reshapes JSON with a Jolt spec.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use async_trait::async_trait;
use leveret_protocol::Properties;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::component::{Category, Component, Context, Message, Outcome, Part, SUCCESS};
use crate::jolt::{Chain, Operation};

/// Reshapes a JSON body with Jolt's `shift`, `default` and `remove`.
///
/// Numbers and strings come through exactly as they were written. The content type becomes `application/json`. A message
/// fails if it is not JSON, or if a `shift` leaves nothing of it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JsonTransform {
    /// What the spec is for. That of a `chain` is a list of objects with `operation` and `spec`.
    #[serde(default)]
    operation: Operation,
    /// The Jolt spec: JSON, or text that holds JSON.
    #[schemars(extend("format" = "json"))]
    spec: Value,
}

#[async_trait]
impl Component for JsonTransform {
    const TYPE: &str = "json-transform";
    const CATEGORY: Category = Category::Transform;

    fn check(&self, _has_input: bool) -> Result<()> {
        self.chain().map(drop)
    }

    async fn open(self: Arc<Self>, context: Context) -> Result<Part> {
        let (chain, most) = (tokio::task::spawn_blocking(move || self.chain()).await??, context.max_message_bytes());
        Ok(Part::transform(move |message: &Message| {
            let body = chain.apply(&message.body, most)?.into();
            let properties = Properties { content_type: Some(b"application/json"), ..message.decoded() };
            Ok(Outcome::Change(SUCCESS, Message { body, ..message.with_properties(properties) }))
        }))
    }
}

impl JsonTransform {
    fn chain(&self) -> Result<Chain> {
        let text = self.spec.as_str().map_or_else(|| self.spec.to_string(), str::to_owned);
        Chain::parse(self.operation, &text).context("spec")
    }
}
