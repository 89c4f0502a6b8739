//! Compresses, converts and encrypts bodies, and undoes that.

use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use async_trait::async_trait;
use leveret_protocol::Properties;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::charset::Charset;
use crate::cipher::Cipher;
use crate::component::{Category, Component, Context, Message, Outcome, Part, SUCCESS, Secret, Size};
use crate::compression::Compression;

/// Compresses or decompresses the body, converts its character set, or encrypts or decrypts it.
///
/// Compressing adds the format to the property `content_encoding`, and decompressing takes it off. A body that is damaged,
/// or that has a character which cannot be converted, fails.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Codec {
    /// What to do with the body.
    action: Action,
    /// To compress and decompress.
    #[serde(default = "gzip")]
    format: Compression,
    /// To decompress: a body that would be larger fails. It is never more than the node's largest message.
    max_size: Option<Size>,
    /// To convert: the character set that the body has, such as `windows-1252`, `utf-16le` or `shift_jis`.
    #[serde(default = "utf8")]
    from_charset: String,
    /// To convert: the character set that it is to have.
    #[serde(default = "utf8")]
    to_charset: String,
    /// To encrypt and decrypt, with AES-256-GCM: 32 random bytes, as `openssl rand -base64 32` prints them.
    key: Option<Secret>,
    /// To decrypt: a key to try as well, while keys are being changed.
    old_key: Option<Secret>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    Compress,
    Decompress,
    Convert,
    Encrypt,
    Decrypt,
}

fn gzip() -> Compression {
    Compression::Gzip
}

fn utf8() -> String {
    "utf-8".to_owned()
}

type Coder = Box<dyn Fn(&Message) -> Result<Message> + Send>;

#[async_trait]
impl Component for Codec {
    const TYPE: &str = "codec";
    const CATEGORY: Category = Category::Transform;
    // Whoever may edit the flow must not turn a key that encrypts into one that decrypts.
    const SECRETS_GO_TO: &[&str] = &["action"];

    fn check(&self, _has_input: bool) -> Result<()> {
        let uses_key = matches!(self.action, Action::Encrypt | Action::Decrypt);
        ensure!(self.key.is_none() || uses_key, "key is for the actions encrypt and decrypt");
        ensure!(self.old_key.is_none() || self.action == Action::Decrypt, "old_key is for the action decrypt");
        ensure!(self.format != Compression::None, "format must be gzip, zstd, lz4 or snappy");
        self.coder(0).map(drop)
    }

    async fn open(self: Arc<Self>, context: Context) -> Result<Part> {
        let coder = self.coder(context.max_message_bytes())?;
        Ok(Part::transform(move |message: &Message| Ok(Outcome::Change(SUCCESS, coder(message)?))))
    }
}

impl Codec {
    fn coder(&self, most: usize) -> Result<Coder> {
        let (format, most) = (self.format, self.max_size.map_or(most, |size| most.min(size.0 as usize)));
        let cipher = || Cipher::new(self.key.as_ref().context("the setting `key` is missing")?.expose()).context("key");
        Ok(match self.action {
            Action::Compress => Box::new(move |message| compress(format, message)),
            Action::Decompress => Box::new(move |message| decompress(format, message, most)),
            Action::Convert => {
                let from = Charset::named(&self.from_charset).context("from_charset")?;
                let to = Charset::named(&self.to_charset).context("to_charset")?;
                Box::new(move |message| Ok(message.with_body(to.encode(&from.decode(&message.body)?)?)))
            }
            Action::Encrypt => {
                let cipher = cipher()?;
                Box::new(move |message| Ok(message.with_body(cipher.seal(&message.body)?)))
            }
            Action::Decrypt => {
                let old = self.old_key.as_ref().map(|key| Cipher::new(key.expose())).transpose().context("old_key")?;
                let ciphers = Vec::from_iter([cipher()?].into_iter().chain(old));
                Box::new(move |message| {
                    let plain = ciphers.iter().find_map(|cipher| cipher.open(&message.body));
                    Ok(message
                        .with_body(plain.context("the body was not encrypted with this key, or has been changed")?))
                })
            }
        })
    }
}

/// Encodings are listed in the order in which they were applied, as in HTTP.
fn compress(format: Compression, message: &Message) -> Result<Message> {
    let earlier = message.decoded().content_encoding.filter(|earlier| !earlier.is_empty());
    let encoding = Vec::from_iter(earlier.into_iter().chain([format.name().as_bytes()])).join(b", ".as_slice());
    ensure!(encoding.len() <= 255, "content_encoding would be longer than 255 bytes");
    Ok(encoded(message, format.compress(&message.body)?, &encoding))
}

fn decompress(format: Compression, message: &Message, most: usize) -> Result<Message> {
    let encoding = message.decoded().content_encoding.unwrap_or_default();
    let comma = memchr::memrchr(b',', encoding);
    let is_last =
        encoding[comma.map_or(0, |comma| comma + 1)..].trim_ascii().eq_ignore_ascii_case(format.name().as_bytes());
    let left = if is_last { &encoding[..comma.unwrap_or(0)] } else { encoding };
    Ok(encoded(message, format.expand(&message.body, most)?, left))
}

fn encoded(message: &Message, body: Vec<u8>, encoding: &[u8]) -> Message {
    let properties = Properties { content_encoding: Some(encoding).filter(|it| !it.is_empty()), ..message.decoded() };
    Message { body: body.into(), ..message.with_properties(properties) }
}
