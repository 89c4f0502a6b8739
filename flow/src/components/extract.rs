//! Finds values in a message, and makes headers or the body of them.

use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use async_trait::async_trait;
use bytes::Bytes;
use regex::bytes::CaptureLocations;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::component::{Category, Component, Context, Headers, Message, Outcome, Output, Part, Transform};
use crate::expression::{Pattern, Template};
use crate::json::{self, JsonPath};
use crate::message::{check_header_name, check_headers_size};
use crate::named::Named;
use crate::text::without_mark;
use crate::xml::XPaths;

const MATCHED: Output = 0;
const UNMATCHED: Output = 1;
const BODY: &str = "body";

/// Finds values with JSONPath, XPath or regexes, and puts them into headers or the body.
///
/// Each value becomes the header of its name, as text, but one that is named `body` becomes the body. A message in which
/// too little is found goes to `unmatched` as it came. One that is not JSON or XML, where that is needed, fails.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Extract {
    /// One regex whose named groups are the values, such as `(?<level>\w+) (?<status>\d+)`. If it matches, all count as found,
    /// though an optional group that takes no part gives no header.
    groups: Option<Pattern>,
    /// Names with a regex each. The value is the first group of its first match, or else the whole match.
    regex: Named<Pattern>,
    /// Names with a JSONPath each, such as `$.order.id`. A path with `*`, `..` or a filter gives a JSON array of all that
    /// it finds. A null counts as not found.
    json: Named<JsonPath>,
    /// Names with an XPath 1.0 expression each, such as `/order/@id`. The value is the text of the first node; for
    /// `body`, an element gives its XML. A document with a DTD is refused.
    xpath: Named<String>,
    /// The prefixes that `xpath` uses, with their namespaces' URIs.
    namespaces: Named<String>,
    /// What to search, such as `${file_path}`. The default is the body.
    subject: Option<Template>,
    /// Whether `all` of the values must be found, or `any` will do. The header of one that is not found is removed.
    require: Requirement,
}

#[derive(Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Requirement {
    #[default]
    All,
    Any,
}

#[async_trait]
impl Component for Extract {
    const TYPE: &str = "extract";
    const CATEGORY: Category = Category::Transform;
    const OUTPUTS: &[&str] = &["matched", "unmatched"];

    fn check(&self, _has_input: bool) -> Result<()> {
        let groups = self.named_groups();
        ensure!(self.groups.is_none() || !groups.is_empty(), r"groups: name at least one, as in (?<status>\d+)");
        let grouped = groups.iter().map(|(_, name)| name.as_str());
        let names =
            Vec::from_iter(grouped.chain(self.regex.names()).chain(self.json.names()).chain(self.xpath.names()));
        ensure!(!names.is_empty(), "give groups, regex, json or xpath");
        for (place, name) in names.iter().enumerate() {
            check_header_name(name)?;
            ensure!(!names[..place].contains(name), "two values are named {name:?}");
        }
        self.xpaths().map(drop)
    }

    async fn open(self: Arc<Self>, context: Context) -> Result<Part> {
        Ok(Part::transform(Extracting {
            groups: self.groups.as_ref().map(|pattern| (pattern.clone(), pattern.capture_locations())),
            group_names: self.named_groups(),
            xpaths: self.xpaths()?,
            most: context.max_message_bytes(),
            found: Found::default(),
            settings: self,
        }))
    }
}

impl Extract {
    fn xpaths(&self) -> Result<(XPaths, Vec<String>)> {
        let xpaths = XPaths::new(&self.namespaces);
        let prepare = |(name, path): &(String, String)| xpaths.prepare(path).with_context(|| format!("xpath.{name}"));
        let prepared = self.xpath.iter().map(prepare).collect::<Result<_>>()?;
        Ok((xpaths, prepared))
    }

    fn named_groups(&self) -> Vec<(usize, String)> {
        let names = self.groups.iter().flat_map(|pattern| pattern.capture_names().enumerate());
        names.filter_map(|(index, name)| Some((index, name?.to_owned()))).collect()
    }
}

struct Extracting {
    settings: Arc<Extract>,
    groups: Option<(Pattern, CaptureLocations)>,
    group_names: Vec<(usize, String)>,
    xpaths: (XPaths, Vec<String>),
    most: usize,
    found: Found,
}

#[derive(Default)]
struct Found {
    headers: Headers,
    body: Option<Bytes>,
    hits: usize,
    misses: usize,
}

impl Found {
    fn note(&mut self, name: &str, value: Option<&[u8]>) -> Result<()> {
        match value {
            Some(value) if name == BODY => self.body = Some(Bytes::copy_from_slice(value)),
            Some(value) => check_headers_size(self.headers.text(name, value))?,
            // An older header must not pass for something that was found.
            None if name != BODY => _ = self.headers.remove(name),
            None => {}
        }
        Ok(())
    }

    fn count(&mut self, is_hit: bool) {
        *(if is_hit { &mut self.hits } else { &mut self.misses }) += 1;
    }

    fn add(&mut self, name: &str, value: Option<&[u8]>) -> Result<()> {
        self.count(value.is_some());
        self.note(name, value)
    }
}

impl Extracting {
    fn search(&mut self, subject: &[u8]) -> Result<()> {
        let Self { settings, found, most, .. } = self;
        let text = without_mark(subject)?;
        if let Some((pattern, places)) = &mut self.groups {
            let is_hit = pattern.captures_read(places, text).is_some();
            found.count(is_hit);
            for (index, name) in &self.group_names {
                found.note(name, places.get(*index).filter(|_| is_hit).map(|(start, end)| &text[start..end]))?;
            }
        }
        for (name, pattern) in settings.regex.iter() {
            found.add(name, pattern.capture(text))?;
        }
        if !settings.json.is_empty() {
            let document = json::validate(text)?;
            for (name, path) in settings.json.iter() {
                let value = path.find(document, *most)?.filter(|value| value != "null");
                found.add(name, value.as_deref().map(json::plain).transpose()?.as_deref().map(str::as_bytes))?;
            }
        }
        if !settings.xpath.is_empty() {
            let document = crate::xml::parse(text)?;
            let (xpaths, prepared) = &self.xpaths;
            for (name, path) in settings.xpath.names().zip(prepared) {
                let value = xpaths.find(&document, path, name == BODY)?;
                found.add(name, value.as_deref().map(str::as_bytes))?;
            }
        }
        Ok(())
    }
}

impl Transform for Extracting {
    fn apply(&mut self, message: &Message) -> Result<Outcome> {
        self.found.headers.clear();
        (self.found.body, self.found.hits, self.found.misses) = (None, 0, 0);
        let settings = self.settings.clone();
        self.search(&Template::or_body(settings.subject.as_ref(), message)?)?;
        let Found { headers, body, hits, misses } = &mut self.found;
        if *hits == 0 || (*misses > 0 && settings.require == Requirement::All) {
            return Ok(Outcome::Route(UNMATCHED));
        }
        let mut changed = message.with_headers(headers);
        changed.body = body.take().unwrap_or(changed.body);
        Ok(Outcome::Change(MATCHED, changed))
    }
}
