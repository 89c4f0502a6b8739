//! Between the headers of HTTP and those of a message.

use anyhow::{Context, Result, ensure};
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use leveret_protocol::Properties;

use crate::component::{Headers, Message};

const LONGEST_NAME: usize = 200;

pub fn name(text: &str) -> Result<HeaderName> {
    let name = HeaderName::try_from(text).ok().filter(|_| text.len() <= LONGEST_NAME);
    name.with_context(|| format!("{text:?} is not the name of an HTTP header"))
}

/// The headers that are to be copied into messages, each with the name that it has there.
pub struct Copied(Vec<(HeaderName, String)>);

impl Copied {
    pub fn new(names: &[String]) -> Result<Self> {
        let mut all = Vec::new();
        for text in names {
            let name = name(text).context("copy_headers")?;
            let own = format!("http_header_{}", name.as_str().replace('-', "_"));
            ensure!(all.iter().all(|(_, other)| *other != own), "copy_headers: {text:?} is given twice");
            all.push((name, own));
        }
        Ok(Self(all))
    }

    pub fn contains(&self, name: &HeaderName) -> bool {
        self.0.iter().any(|(copied, _)| copied == name)
    }

    /// One that is absent is removed, so that an earlier component's is not taken for it.
    pub fn copy(&self, from: &HeaderMap, to: &mut Headers) {
        for (name, own) in &self.0 {
            let values = Vec::from_iter(from.get_all(name).iter().map(HeaderValue::as_bytes));
            if values.is_empty() {
                to.remove(own)
            } else {
                to.text(own, values.join(&b", "[..]))
            };
        }
    }
}

/// The message, with the content type and encoding that its body came with.
pub fn with_content_of(message: &Message, headers: &HeaderMap) -> Message {
    let short = |name| headers.get(name).map(HeaderValue::as_bytes).filter(|value| value.len() <= u8::MAX.into());
    let (content_type, content_encoding) = (short(CONTENT_TYPE), short(CONTENT_ENCODING));
    message.with_properties(Properties { content_type, content_encoding, ..message.decoded() })
}

/// The other way, for a request that has the message's body. Headers that are there already stay.
pub fn add_content_of(message: &Message, headers: &mut HeaderMap) {
    let Properties { content_type, content_encoding, .. } = message.decoded();
    // Celery and Spring put the character set there, which a server would refuse as an unknown compression.
    let is_compression = |name: &&[u8]| [&b"gzip"[..], b"deflate", b"br", b"zstd"].contains(name);
    for (name, value) in [(CONTENT_TYPE, content_type), (CONTENT_ENCODING, content_encoding.filter(is_compression))] {
        if let Some(value) = value.and_then(|value| HeaderValue::from_bytes(value).ok()) {
            headers.entry(name).or_insert(value);
        }
    }
}
