//! `email`: sends a mail for each message.

mod smtp;

use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use async_trait::async_trait;
use lettre::message::header::ContentType;
use lettre::message::{Attachment, Mailbox, Mailboxes, MessageBuilder, MultiPart, SinglePart};
use lettre::transport::smtp::client::AsyncSmtpConnection;
use leveret_flow::allow::Allowed;
use leveret_flow::component::errand::{self, Errand};
use leveret_flow::component::{Category, Component, Context, Message, Outcome, Part};
use leveret_flow::endpoint::{EndpointName, Purpose};
use leveret_flow::expression::Template;
use leveret_flow::text::{escape_markup, utf8};
use schemars::JsonSchema;
use serde::Deserialize;

pub use self::smtp::Smtp;
use crate::idle::Idle;

/// As many as every server must take.
const MOST_RECIPIENTS: usize = 100;
const LONGEST_HEADER: usize = 16 << 10;

/// Sends a mail for each message.
///
/// A message leaves the flow once the server has taken the mail, and may be sent twice after a fault, with the same
/// `Message-ID`. A mail that the server refuses for good goes to `failure`, and then none of its recipients gets it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Email {
    /// A server of the type `smtp`.
    #[expect(dead_code, reason = "the engine reads it")]
    endpoint: EndpointName,
    /// The sender, such as `Shop <orders@shop.example>`.
    from: Template,
    /// The recipients, with commas between them. With `cc` and `bcc` they may be up to 100.
    to: Template,
    /// Further recipients.
    cc: Option<Template>,
    /// Recipients whom the others do not see.
    bcc: Option<Template>,
    /// Where answers are to go.
    reply_to: Option<Template>,
    /// Line breaks in it become spaces.
    subject: Template,
    /// The mail's text. The default is the message's body, or nothing if that is attached.
    #[schemars(extend("format" = "multiline"))]
    text: Option<Template>,
    /// In place of `text`, or beside it: the mail as HTML. The values of its placeholders are escaped.
    #[schemars(extend("format" = "multiline"))]
    html: Option<Template>,
    /// A file's name, under which the message's body is attached.
    attachment: Option<Template>,
    /// How many mails may be under way at once, each on a connection of its own.
    #[serde(default = "one")]
    concurrency: usize,
}

fn one() -> usize {
    1
}

#[async_trait]
impl Component for Email {
    const TYPE: &str = "email";
    const CATEGORY: Category = Category::Network;
    const OUTPUTS: &[&str] = &[];
    const ENDPOINT: Option<Purpose> = Some(Purpose::Mail);

    fn check(&self, _has_input: bool) -> Result<()> {
        for (name, template) in self.address_settings().filter(|(_, template)| template.literal().is_some()) {
            mailboxes(template, &Message::new("")).context(name)?;
        }
        errand::check_concurrency(self.concurrency)
    }

    async fn open(self: Arc<Self>, context: Context) -> Result<Part> {
        let (server, allowed) = (context.service::<Smtp>().context("the endpoint sends no mail")?, context.allowed());
        let (idle, concurrency) = (Idle::of(server.connect(allowed).await?), self.concurrency);
        Ok(errand::part(Postman { settings: self, server, allowed, idle }, concurrency))
    }
}

/// On one line.
fn header_text(template: &Template, message: &Message) -> Result<String> {
    let text = template.render(message)?;
    ensure!(text.len() <= LONGEST_HEADER, "it has more than {LONGEST_HEADER} bytes");
    Ok(text.replace(char::is_control, " "))
}

fn mailboxes(template: &Template, message: &Message) -> Result<Vec<Mailbox>> {
    let text = header_text(template, message)?;
    let all = if text.trim().is_empty() { Ok(Mailboxes::new()) } else { text.trim().parse() };
    Ok(all.ok().with_context(|| format!("{text:.200?} is not a list of addresses"))?.into())
}

impl Email {
    fn address_settings(&self) -> impl Iterator<Item = (&'static str, &Template)> {
        let optional = [("cc", &self.cc), ("bcc", &self.bcc), ("reply_to", &self.reply_to)];
        let optional = optional.into_iter().filter_map(|(name, template)| Some((name, template.as_ref()?)));
        [("from", &self.from), ("to", &self.to)].into_iter().chain(optional)
    }

    fn head(&self, message: &Message) -> Result<MessageBuilder> {
        let mut head = lettre::Message::builder().subject(header_text(&self.subject, message).context("subject")?);
        let mut recipients = 0;
        for (name, template) in self.address_settings() {
            for mailbox in mailboxes(template, message).context(name)? {
                recipients += usize::from(!matches!(name, "from" | "reply_to"));
                ensure!(recipients <= MOST_RECIPIENTS, "the mail has more than {MOST_RECIPIENTS} recipients");
                head = match name {
                    "from" => head
                        .message_id(message.id().map(|id| format!("<{id}@{}>", mailbox.email.domain())))
                        .from(mailbox),
                    "to" => head.to(mailbox),
                    "cc" => head.cc(mailbox),
                    "bcc" => head.bcc(mailbox),
                    _ => head.reply_to(mailbox),
                };
            }
        }
        Ok(head)
    }

    fn compose(&self, message: &Message) -> Result<lettre::Message> {
        let escape = |value: &[u8], out: &mut Vec<u8>| utf8(value).map(|text| out.extend(escape_markup(text).bytes()));
        let html = self.html.as_ref().map(|html| html.render_escaped(message, escape)).transpose().context("html")?;
        let text = match &self.text {
            Some(text) => Some(text.render(message).context("text")?),
            None if html.is_some() || self.attachment.is_some() => None,
            None => Some(utf8(&message.body).context("the body can only be an attachment")?.to_owned()),
        };
        let content = match (text, html) {
            (Some(text), Some(html)) => Err(MultiPart::alternative_plain_html(text, html)),
            (_, Some(html)) => Ok(SinglePart::html(html)),
            (text, None) => Ok(SinglePart::plain(text.unwrap_or_default())),
        };
        let head = self.head(message)?;
        Ok(match (content, self.attachment(message)?) {
            (Ok(single), None) => head.singlepart(single),
            (Err(both), None) => head.multipart(both),
            (Ok(single), Some(file)) => head.multipart(MultiPart::mixed().singlepart(single).singlepart(file)),
            (Err(both), Some(file)) => head.multipart(MultiPart::mixed().multipart(both).singlepart(file)),
        }?)
    }

    fn attachment(&self, message: &Message) -> Result<Option<SinglePart>> {
        let Some(name) = &self.attachment else { return Ok(None) };
        let given = message.decoded().content_type.and_then(|it| ContentType::parse(str::from_utf8(it).ok()?).ok());
        let kind = given.map_or_else(|| ContentType::parse("application/octet-stream"), Ok)?;
        // Any other encoding would let servers change its line ends.
        let body = lettre::message::Body::new_with_encoding(
            message.body.to_vec(),
            lettre::message::header::ContentTransferEncoding::Base64,
        );
        let body = body.ok().context("the body cannot be encoded")?;
        Ok(Some(Attachment::new(header_text(name, message).context("attachment")?).body(body, kind)))
    }
}

struct Postman {
    settings: Arc<Email>,
    server: Arc<Smtp>,
    allowed: &'static Allowed,
    idle: Idle<AsyncSmtpConnection>,
}

#[async_trait]
impl Errand for Postman {
    async fn run(&self, message: &Message) -> Result<Outcome> {
        let (settings, own) = (self.settings.clone(), message.clone());
        let compose = move || settings.compose(&own).map(|mail| (mail.envelope().clone(), mail.formatted()));
        let (envelope, mail) = match tokio::task::spawn_blocking(compose).await? {
            Ok(composed) => composed,
            Err(error) => return Ok(Outcome::failure(&error)),
        };
        let mut connection = self.idle.take_or(self.server.connect(self.allowed)).await?;
        if let Some(refusal) = self.server.send(&mut connection, &envelope, &mail).await? {
            return Ok(Outcome::Failure(refusal, None));
        }
        self.idle.put(connection);
        Ok(Outcome::Sent(self.server.address().into(), None))
    }
}
