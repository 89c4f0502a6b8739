//! `publish`.

use std::ffi::OsString;
use std::io::{self, BufRead, Read};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::{Args, ValueEnum};
use hyper::Method;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use crate::client::{Call, Refusal};
use crate::commands::Context;
use crate::failure::{Exit, Failure};
use crate::text_input::{without_line_end, without_mark};

/// In base64 and with its properties, it still fits in one request.
const MAX_BODY_BYTES: usize = 6 << 20;
const BATCH_MESSAGES: usize = 2000;
const BATCH_BYTES: usize = 1 << 20;
const PROPERTIES: [&str; 11] = [
    "content_type",
    "content_encoding",
    "priority",
    "correlation_id",
    "reply_to",
    "expiration",
    "message_id",
    "timestamp",
    "type",
    "user_id",
    "app_id",
];

#[derive(Args)]
pub struct Publish {
    /// The routing key. Without --exchange, that is a queue's name
    key: String,
    /// A message each. Without any, standard input is read
    bodies: Vec<OsString>,
    #[arg(short, long, default_value = "amq.default")]
    exchange: String,
    /// What standard input holds
    #[arg(long, value_enum, default_value_t, conflicts_with = "bodies")]
    input: Input,
    /// A header with a text as its value
    #[arg(short = 'H', long = "header", value_name = "NAME=VALUE", value_parser = pair)]
    headers: Vec<(String, String)>,
    /// Such as content_type=text/plain, priority=5 or expiration=60000
    #[arg(long = "property", value_name = "NAME=VALUE", value_parser = property)]
    properties: Vec<(String, String)>,
    /// Do not make the messages persistent
    #[arg(long)]
    transient: bool,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Input {
    /// A message on each line that is not empty
    #[default]
    Lines,
    /// One message, byte for byte
    Whole,
    /// On each line, what `consume --formatter json` prints: the payload and the properties are taken
    Json,
}

#[derive(Deserialize)]
struct Outcomes {
    outcomes: Vec<String>,
}

#[derive(Deserialize)]
struct Line {
    payload: String,
    payload_encoding: Option<String>,
    #[serde(default)]
    properties: Map<String, Value>,
}

/// A body or a line of JSON, with its number.
type Item = Result<(usize, Vec<u8>), Failure>;

fn pair(text: &str) -> Result<(String, String), String> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or_else(|| "expected NAME=VALUE".into())
}

fn property(text: &str) -> Result<(String, String), String> {
    let (name, value) = pair(text)?;
    let name = name.to_lowercase().replace('-', "_");
    PROPERTIES
        .contains(&&*name)
        .then_some((name, value))
        .ok_or_else(|| format!("expected one of {}", PROPERTIES.join(", ")))
}

fn bad_input(number: usize, cause: impl std::fmt::Display) -> Failure {
    Failure::new(Exit::BadData, format!("line {number}: {cause}"))
}

fn read_items(input: Input, mut reader: impl BufRead) -> impl Iterator<Item = Item> {
    let read = move |number: usize| {
        let (mut bytes, mut limited) = (Vec::new(), (&mut reader).take(MAX_BODY_BYTES as u64 + 1));
        let read = match input {
            Input::Whole if number > 1 => return None,
            Input::Whole => limited.read_to_end(&mut bytes),
            Input::Lines | Input::Json => {
                Some(limited.read_until(b'\n', &mut bytes)).filter(|read| !matches!(read, Ok(0)))?
            }
        };
        Some(match read {
            Err(error) => Err(error.into()),
            Ok(length) if length > MAX_BODY_BYTES => Err(bad_input(number, "a message may have 6 MiB here; use AMQP")),
            Ok(_) if input == Input::Whole => Ok((number, bytes)),
            Ok(_) if number == 1 => without_mark(&bytes)
                .map(|line| (number, without_line_end(line).to_vec()))
                .map_err(|cause| bad_input(number, format!("{cause}, or give --input whole"))),
            Ok(_) => Ok((number, without_line_end(&bytes).to_vec())),
        })
    };
    (1..).map_while(read).filter(move |item| input == Input::Whole || !matches!(item, Ok((_, line)) if line.is_empty()))
}

impl Publish {
    pub async fn run(self, Context { mut client, vhost, output, .. }: Context<'_>) -> Result<(), Failure> {
        let (progress, mut items, mut published) = (output.progress("Published", None), self.items(), 0);
        let (noun, defaults) = (if self.bodies.is_empty() { "line" } else { "body" }, self.default_properties());
        let exchange = if self.exchange.is_empty() { "amq.default" } else { &self.exchange };
        let mut publish_all = async || {
            while let Some(first) = items.recv().await {
                let (mut batch, mut bytes, mut next) = (Vec::new(), 0, Some(first));
                // What came before a bad line is published first.
                let mut failure = Ok(());
                while let Some((item, _room)) = next {
                    let message = item.and_then(|(number, item)| {
                        bytes += item.len();
                        Ok((number, self.message(item, &defaults).map_err(|cause| bad_input(number, cause))?))
                    });
                    failure = message.map(|message| batch.push(message));
                    let has_room = failure.is_ok() && batch.len() < BATCH_MESSAGES && bytes < BATCH_BYTES;
                    next = has_room.then(|| items.try_recv().ok()).flatten();
                }
                let (numbers, messages): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
                let body = Value::from_iter([("messages", messages)]);
                let call = Call::new(Method::POST, &["exchanges", vhost, exchange, "publish-many"]).json(&body);
                let no_exchange = Failure::new(Exit::BadData, format!("no exchange '{exchange}' in vhost '{vhost}'"));
                let Outcomes { outcomes } = client.fetch(call).await.map_err(Refusal::missing(no_exchange))?;
                published += outcomes.iter().filter(|outcome| *outcome == "stored").count() as u64;
                progress.set_position(published);
                if let Some((number, outcome)) = numbers.iter().zip(&outcomes).find(|(_, outcome)| *outcome != "stored")
                {
                    let cause = match &**outcome {
                        "unroutable" if exchange == "amq.default" => {
                            format!("there is no queue '{}'; declare_queue makes one", self.key)
                        }
                        "unroutable" => format!("no queue is bound to '{exchange}' for the key '{}'", self.key),
                        _ => "a queue refused it, being full or out of reach".to_owned(),
                    };
                    return Err(Failure::new(Exit::Unavailable, format!("{noun} {number}: {cause}")));
                }
                failure?;
            }
            Ok(())
        };
        let outcome = publish_all().await;
        drop(progress);
        let summary = format!("Published {published} {}", if published == 1 { "message" } else { "messages" });
        if output.is_json() { output.json(&json!({ "published": published })) } else { output.banner(&summary) }?;
        outcome
    }

    /// Read on a thread of their own, so that a batch is whatever came while the last one was being confirmed.
    fn items(&self) -> mpsc::UnboundedReceiver<(Item, OwnedSemaphorePermit)> {
        let (bodies, input, runtime) = (self.bodies.clone(), self.input, Handle::current());
        let ((sender, items), room) =
            (mpsc::unbounded_channel(), Arc::new(Semaphore::new(MAX_BODY_BYTES + BATCH_BYTES)));
        std::thread::spawn(move || {
            let send = |item: Item| {
                let cost = BATCH_BYTES / BATCH_MESSAGES + item.as_ref().map_or(0, |(_, bytes)| bytes.len());
                let permit = runtime.block_on(room.clone().acquire_many_owned(cost.min(MAX_BODY_BYTES) as u32)).ok()?;
                sender.send((item, permit)).ok()
            };
            match bodies.is_empty() {
                true => read_items(input, io::stdin().lock()).try_for_each(send),
                false => (1..).zip(bodies.into_iter().map(OsString::into_encoded_bytes)).map(Ok).try_for_each(send),
            }
        });
        items
    }

    fn default_properties(&self) -> Map<String, Value> {
        let object = |pairs: &[(String, String)]| -> Map<_, _> {
            pairs.iter().map(|(name, value)| (name.clone(), value.as_str().into())).collect()
        };
        let mut properties = object(&self.properties);
        properties.insert("delivery_mode".into(), json!(if self.transient { 1 } else { 2 }));
        if !self.headers.is_empty() {
            properties.insert("headers".into(), object(&self.headers).into());
        }
        properties
    }

    fn message(&self, item: Vec<u8>, defaults: &Map<String, Value>) -> serde_json::Result<Value> {
        let mut properties = defaults.clone();
        let (payload, encoding) = if self.input == Input::Json {
            let line: Line = serde_json::from_slice(&item)?;
            properties.extend(line.properties);
            (line.payload, line.payload_encoding.unwrap_or_else(|| "string".into()))
        } else {
            // As JSON text, a control character would take six bytes.
            (BASE64_STANDARD.encode(item), "base64".into())
        };
        Ok(
            json!({ "routing_key": self.key, "properties": properties, "payload": payload, "payload_encoding": encoding }),
        )
    }
}
