//! Sets and removes headers and properties.

use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use async_trait::async_trait;
use bytes::Bytes;
use globset::{GlobBuilder, GlobSet};
use leveret_protocol::{Properties, RawTable};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::component::{Category, Component, Context, Headers, Message, Outcome, Part, SUCCESS};
use crate::expression::{Condition, Template, Value};
use crate::message::{ID, check_header_name, check_headers_size};
use crate::named::Named;

const PROPERTIES: &str = "content_type, content_encoding, correlation_id, reply_to, message_id, type, app_id, priority, \
                          timestamp and expiration";

/// Sets and removes headers, AMQP properties and the routing key.
///
/// Every template sees the message as it came. A header whose template is one placeholder keeps its type if that is a
/// whole number, or true or false.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Set {
    /// The headers to set.
    headers: Named<Template>,
    /// The headers to remove first. A `*` stands for any text.
    remove: Vec<String>,
    /// The properties to set: content_type, content_encoding, correlation_id, reply_to, message_id, type, app_id,
    /// priority, timestamp (seconds since 1970) and expiration (milliseconds). Empty text removes one, or user_id.
    properties: Named<Template>,
    /// The routing key, for a `queue-out` to an exchange.
    routing_key: Option<Template>,
    /// Change only the messages for which this holds. The others pass as they are.
    when: Option<Condition>,
}

#[async_trait]
impl Component for Set {
    const TYPE: &str = "set";
    const CATEGORY: Category = Category::Transform;

    fn check(&self, _has_input: bool) -> Result<()> {
        let is_idle = self.headers.is_empty() && self.remove.is_empty() && self.properties.is_empty();
        ensure!(!is_idle || self.routing_key.is_some(), "give headers, remove, properties or routing_key");
        self.headers.names().try_for_each(check_header_name)?;
        for (name, template) in self.properties.iter() {
            let sample = template.literal().unwrap_or("0").as_bytes();
            set_property(&mut Properties::default(), name, sample).with_context(|| format!("properties.{name}"))?;
        }
        self.unwanted().map(drop)
    }

    async fn open(self: Arc<Self>, _context: Context) -> Result<Part> {
        let (unwanted, mut changes) = (self.unwanted()?, Headers::default());
        Ok(Part::transform(move |message: &Message| {
            Ok(match &self.when {
                Some(condition) if !condition.holds(message)? => Outcome::Route(SUCCESS),
                _ => Outcome::Change(SUCCESS, self.change(message, &unwanted, changes.clear())?),
            })
        }))
    }
}

impl Set {
    fn unwanted(&self) -> Result<GlobSet> {
        let glob = |name: &String| {
            let parts = Vec::from_iter(name.split('*').map(globset::escape));
            GlobBuilder::new(&parts.join("*")).backslash_escape(false).build()
        };
        GlobSet::new(self.remove.iter().map(glob).collect::<Result<Vec<_>, _>>().context("remove")?).context("remove")
    }

    fn change(&self, message: &Message, unwanted: &GlobSet, changes: &mut Headers) -> Result<Message> {
        render_headers(&self.headers, message, changes)?;
        let is_unwanted = |name: &[u8]| {
            !unwanted.is_empty() && name != ID.as_bytes() && unwanted.is_match(&*String::from_utf8_lossy(name))
        };
        let mut headers = Vec::with_capacity(message.properties.len() + changes.table().0.len());
        message.headers().copy_those(|name| changes.table().get(name).is_none() && !is_unwanted(name), &mut headers);
        headers.extend_from_slice(changes.table().0);

        let values = self.properties.iter().map(|(_, template)| template.value(message)?.into_bytes());
        let values = values.collect::<Result<Vec<_>>>()?;
        let mut properties = Properties { headers: Some(RawTable(&headers)), ..message.decoded() };
        for (name, value) in self.properties.names().zip(&values) {
            set_property(&mut properties, name, value).with_context(|| format!("the property {name}"))?;
        }
        let mut changed = message.with_properties(properties);
        if let Some(key) = &self.routing_key {
            changed.key = Bytes::copy_from_slice(short(&key.value(message)?.bytes()?).context("the routing key")?);
        }
        Ok(changed)
    }
}

pub(super) fn render_headers(templates: &Named<Template>, message: &Message, changes: &mut Headers) -> Result<()> {
    for (name, template) in templates.iter() {
        match template.value(message).with_context(|| format!("the header {name}"))? {
            Value::Bool(flag) => changes.value(name, flag),
            Value::Number(number) if let Some(integer) = number.as_integer() => changes.integer(name, integer),
            other => changes.text(name, other.bytes()?),
        };
        check_headers_size(changes)?;
    }
    Ok(())
}

fn short(text: &[u8]) -> Result<&[u8]> {
    ensure!(text.len() <= 255, "it would take {} bytes, and the limit is 255", text.len());
    Ok(text)
}

fn set_property<'a>(properties: &mut Properties<'a>, name: &str, text: &'a [u8]) -> Result<()> {
    let text = Some(short(text)?).filter(|text| !text.is_empty());
    match name {
        "content_type" => properties.content_type = text,
        "content_encoding" => properties.content_encoding = text,
        "correlation_id" => properties.correlation_id = text,
        "reply_to" => properties.reply_to = text,
        "message_id" => properties.message_id = text,
        "type" => properties.kind = text,
        "app_id" => properties.app_id = text,
        "priority" => properties.priority = text.map(|text| Value::from(text).whole()).transpose()?,
        "timestamp" => properties.timestamp = text.map(|text| Value::from(text).whole()).transpose()?,
        "expiration" => {
            let is_valid =
                |text: &[u8]| text.iter().all(u8::is_ascii_digit) && Value::from(text).whole::<u32>().is_ok();
            ensure!(text.is_none_or(is_valid), "it must be a whole number of milliseconds, up to 49 days");
            properties.expiration = text;
        }
        "user_id" if text.is_none() => properties.user_id = None,
        "user_id" => bail!("it says who published the message, so it can only be removed"),
        _ => bail!("the properties that can be set are {PROPERTIES}"),
    }
    Ok(())
}
