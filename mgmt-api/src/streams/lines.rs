//! Appending lines of text as records: the console producer's path.
//!
//! The body is checked whole, and then stored a piece at a time, since a short line takes many times its size as a record.

use axum::Json;
use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use leveret_broker::ops::{Load, Publication, Published, Session, Stream};
use leveret_broker::routing::partition_of;
use leveret_broker::stream::{KEY, KeySource, TOMBSTONE};
use leveret_protocol::{FieldTable, Properties, RawTable, put_short_string};
use memchr::memmem::Finder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Addressed;
use crate::blocking::off_the_runtime;
use crate::body;
use crate::error::{ApiError, ApiResult};
use crate::input::{Count, Parameters};
use crate::openapi::{Input, Operation};

const MAX_BODY_BYTES: usize = 10 << 20;
/// A key is a header, and a message's headers must fit one frame.
const MAX_KEY_BYTES: usize = 16 << 10;
const PIECE_BYTES: usize = 1 << 20;
/// What a stored record takes besides its route, properties and body.
const RECORD_OVERHEAD: usize = 14;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// What precedes the first of these in a line is its key, and picks its partition.
    separator: Option<String>,
    /// A line with this value deletes its key.
    tombstone: Option<String>,
    /// The number by which errors call the body's first line. 1 by default.
    first_line: Option<Count>,
}

#[derive(Serialize, JsonSchema)]
pub struct Appended {
    /// How many records were stored and confirmed.
    stored: u64,
}

pub struct Text(Bytes);

impl<S: Sync> FromRequest<S> for Text {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> ApiResult<Self> {
        body::read(request, MAX_BODY_BYTES).await.map(Self)
    }
}

impl Input for Text {
    fn describe(operation: &mut Operation) {
        operation.body::<String>("text/plain");
    }
}

/// Takes the next line off the text, without its LF or CRLF.
fn take_line<'t>(text: &mut &'t [u8]) -> Option<&'t [u8]> {
    let end = memchr::memchr(b'\n', text).unwrap_or(text.len());
    let line = text.split_off(..text.len().min(end + 1)).filter(|line| !line.is_empty())?;
    Some(line[..end].strip_suffix(b"\r").unwrap_or(&line[..end]))
}

struct Producer {
    session: Session,
    stream: Stream,
    separator: Option<Finder<'static>>,
    tombstone: Option<String>,
    /// Where lines without keys go.
    sticky_partition: usize,
    /// What has yet to be loaded.
    text: Bytes,
}

impl Producer {
    fn new(session: Session, stream: Stream, options: Options, text: Bytes) -> Result<Self, String> {
        check_fitness(&stream, &options)?;
        let separator = options.separator.map(|separator| Finder::new(&separator).into_owned());
        let sticky_partition = rand::random_range(0..stream.partitions.len());
        Ok(Self { session, stream, separator, tombstone: options.tombstone, sticky_partition, text })
    }

    /// The key and the value. `None` if the separator is missing.
    fn split<'t>(&self, line: &'t [u8]) -> Option<(Option<&'t [u8]>, &'t [u8])> {
        let Some(separator) = &self.separator else { return Some((None, line)) };
        separator.find(line).map(|at| (Some(&line[..at]), &line[at + separator.needle().len()..]))
    }

    fn check_lines(&self, first_line: u64, max_value_bytes: usize) -> Result<(), String> {
        let mut text = &self.text[..];
        for (index, line) in std::iter::from_fn(|| take_line(&mut text)).enumerate() {
            let fault = match self.split(line) {
                None if !line.is_empty() => {
                    let separator = self.separator.as_ref().map(Finder::needle).unwrap_or_default();
                    format!("has no separator {:?}", String::from_utf8_lossy(separator))
                }
                Some((Some(key), _)) if key.len() > MAX_KEY_BYTES => format!("has a key of over {MAX_KEY_BYTES} bytes"),
                Some((_, value)) if value.len() > max_value_bytes => format!("is over {max_value_bytes} bytes long"),
                _ => continue,
            };
            return Err(format!("line {} {fault}", first_line.saturating_add(index as u64)));
        }
        Ok(())
    }

    /// The next piece, routed and in the stored form. `None` when no line is left.
    fn load(&mut self) -> ApiResult<Option<Load>> {
        let (mut text, mut bytes) = (&self.text[..], 0);
        let (mut records, mut encoder) = (Vec::new(), Encoder::new());
        while bytes + encoder.properties.len() < PIECE_BYTES
            && let Some(line) = take_line(&mut text)
        {
            let Some((key, value)) = self.split(line).filter(|_| !line.is_empty()) else { continue };
            let partitions = &self.stream.partitions;
            let partition = key.map_or(self.sticky_partition, |key| partition_of(key, partitions.len()));
            let (exchange, routing_key) = self.stream.route_to(&partitions[partition]);
            let is_tombstone = self.tombstone.as_ref().is_some_and(|mark| mark.as_bytes() == value);
            let body = if is_tombstone { &[] } else { value };
            bytes += RECORD_OVERHEAD + exchange.len() + routing_key.len() + body.len();
            records.push((exchange, routing_key, encoder.append(key, is_tombstone), body));
        }
        let publications = records.into_iter().map(|(exchange, key, properties, body)| Publication {
            exchange: exchange.as_bytes(),
            key: key.as_bytes(),
            properties: &encoder.properties[properties],
            body,
        });
        let publications: Vec<_> = publications.collect();
        let load = (!publications.is_empty()).then(|| self.session.load(&publications)).transpose()?;
        self.text = self.text.slice_ref(text);
        Ok(load)
    }

    async fn load_off_the_runtime(mut self) -> ApiResult<(Option<Load>, Self)> {
        off_the_runtime(move || Ok((self.load()?, self))).await
    }
}

/// The properties of many records, back to back.
struct Encoder {
    properties: Vec<u8>,
    headers: Vec<u8>,
    tombstone_header: Vec<u8>,
}

impl Encoder {
    fn new() -> Self {
        let tombstone_header = FieldTable::new().with(TOMBSTONE, true).to_raw();
        Self { properties: Vec::new(), headers: Vec::new(), tombstone_header }
    }

    /// Returns where they are.
    fn append(&mut self, key: Option<&[u8]>, is_tombstone: bool) -> std::ops::Range<usize> {
        let Self { properties, headers, tombstone_header } = self;
        headers.clear();
        if let Some(key) = key {
            put_short_string(KEY.as_bytes(), headers);
            headers.push(b'S');
            headers.extend_from_slice(&(key.len() as u32).to_be_bytes());
            headers.extend_from_slice(key);
        }
        if is_tombstone {
            headers.extend_from_slice(tombstone_header);
        }
        let (start, headers) = (properties.len(), key.map(|_| RawTable(headers)));
        Properties { headers, delivery_mode: Some(Properties::PERSISTENT), ..Properties::default() }.encode(properties);
        start..properties.len()
    }
}

fn check_fitness(Stream { name, partitions, .. }: &Stream, options: &Options) -> Result<(), String> {
    let has_keys = options.separator.is_some();
    if options.separator.as_deref().is_some_and(|separator| separator.is_empty() || separator.contains('\n')) {
        return Err("the separator cannot be empty, or hold a line's end".into());
    }
    if options.tombstone.is_some() && !has_keys {
        return Err("a tombstone needs a key, and so a separator".into());
    }
    if partitions.is_empty() {
        return Err(format!("the super stream '{name}' has no partitions"));
    }
    for rules in partitions.iter().filter_map(|partition| partition.queue.stream_rules()) {
        if rules.key_source == KeySource::RoutingKey && (has_keys || rules.compacts) {
            return Err(format!("'{name}' takes its keys from the routing key, which would be the same for all lines"));
        }
        if rules.compacts && !has_keys {
            return Err(format!("'{name}' is compacted, so each record needs a key: give a separator"));
        }
    }
    Ok(())
}

pub async fn append(
    Addressed { caller, session, stream }: Addressed,
    Parameters(options): Parameters<Options>,
    Text(text): Text,
) -> ApiResult<Json<Appended>> {
    let first_line = options.first_line.map_or(1, |number| number.0);
    let max_value_bytes = caller.broker()?.house_rules().max_message_size;
    let producer = Producer::new(session.clone(), stream, options, text).map_err(ApiError::BadRequest)?;
    let checked = move || producer.check_lines(first_line, max_value_bytes).map(|()| producer);
    let producer = off_the_runtime(|| checked().map_err(ApiError::BadRequest)).await?;
    let (mut next, mut stored) = (producer.load_off_the_runtime().await?, 0);
    while let (Some(load), producer) = next {
        let (outcomes, following) = tokio::join!(session.store(load), producer.load_off_the_runtime());
        let outcomes = outcomes.map_err(|error| cut_short(stored, &error.text))?;
        stored += outcomes.iter().filter(|outcome| **outcome == Published::Stored).count() as u64;
        match outcomes.into_iter().find(|outcome| *outcome != Published::Stored) {
            Some(Published::Unroutable) => return Err(cut_short(stored, "a partition was deleted or unbound")),
            Some(_) => return Err(cut_short(stored, "a partition, or another queue that is bound, refused records")),
            None => next = following.map_err(|error| cut_short(stored, &error.into_reason()))?,
        }
    }
    Ok(Json(Appended { stored }))
}

/// Only a 503 says that a request may have changed something.
fn cut_short(stored: u64, cause: &str) -> ApiError {
    ApiError::Unavailable(format!("{cause} ({stored} records of this request are confirmed)"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_end_in_lf_or_crlf_or_with_the_text() {
        for (text, expected) in [("", &[][..]), ("a\n", &["a"]), ("a\r\n\nb\rc\r\n\r\nd", &["a", "", "b\rc", "", "d"])]
        {
            let mut text = text.as_bytes();
            let lines = std::iter::from_fn(|| take_line(&mut text)).map(|line| str::from_utf8(line).unwrap());
            assert_eq!(Vec::from_iter(lines), expected);
        }
    }
}
