//! Makes many messages of one.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow, ensure};
use async_trait::async_trait;
use bytes::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::component::{Category, Component, Context, Headers, Message, Outcome, Part, SUCCESS, Size};
use crate::json::{self, JsonPath};
use crate::text::{line_at, without_mark};

const MOST_COPIED: Size = Size(1 << 30);

/// Splits a message into lines, CSV records or the elements of a JSON array.
///
/// Each part has the message's headers, and `split_index` (from 0), `split_count` and `split_id`, the id of the whole.
/// A part of text has no line end of its own. A message with no lines or elements gives no parts.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Split {
    /// What to split into: `lines`; `csv` records, which are lines but for breaks within quotes; or `json` elements.
    by: Unit,
    /// How many lines or records make a part.
    lines: usize,
    /// How many lines or records at the start are a header, which is put before each part.
    header_lines: usize,
    /// Count blank lines too, and make parts of them.
    keep_empty: bool,
    /// For JSON: the array, such as `$.items`, or the values, such as `$.orders[*].id`. The default is the whole body.
    /// A message in which it finds nothing fails. A string loses its quotes.
    path: Option<JsonPath>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Unit {
    Lines,
    Csv,
    Json,
}

impl Default for Split {
    fn default() -> Self {
        Self { by: Unit::Lines, lines: 1, header_lines: 0, keep_empty: false, path: None }
    }
}

type Parts = Box<dyn Iterator<Item = Bytes> + Send>;

#[async_trait]
impl Component for Split {
    const TYPE: &str = "split";
    const CATEGORY: Category = Category::Transform;

    fn check(&self, _has_input: bool) -> Result<()> {
        ensure!(self.lines > 0, "lines must be 1 or more");
        ensure!(self.path.is_none() || self.by == Unit::Json, "path needs by = \"json\"");
        let is_for_text = self.lines > 1 || self.header_lines > 0 || self.keep_empty;
        ensure!(!is_for_text || self.by != Unit::Json, "lines, header_lines and keep_empty are not for JSON");
        Ok(())
    }

    async fn open(self: Arc<Self>, context: Context) -> Result<Part> {
        let most = context.max_message_bytes();
        Ok(Part::transform(move |message: &Message| {
            let (count, parts) = self.parts(&message.body, most)?;
            let mut headers = Headers::default();
            headers.integer("split_count", count as i64).text("split_id", message.id().unwrap_or_default().digits());
            let whole = message.with_headers(&headers);
            check_copies(count, whole.properties.len())?;
            Ok(Outcome::Fork(Box::new(parts.zip(0..).map(move |(body, index)| {
                (SUCCESS, Message { body, ..whole.with_headers(headers.clear().integer("split_index", index)) })
            }))))
        }))
    }
}

impl Split {
    /// With their number. Counting them finds every fault before the first is made.
    fn parts(&self, body: &Bytes, most: usize) -> Result<(usize, Parts)> {
        if self.by == Unit::Json { self.elements(body, most) } else { self.groups_of_lines(body) }
    }

    fn elements(&self, body: &[u8], most: usize) -> Result<(usize, Parts)> {
        let document = json::validate(body)?;
        let array = match &self.path {
            Some(path) => {
                path.find(document, most)?.with_context(|| format!("the JSON has no {}", path.source()))?.into_owned()
            }
            None => document.to_owned(),
        };
        ensure!(array.starts_with('['), "{} is not an array", self.path.as_ref().map_or("the JSON", JsonPath::source));
        let count = json::elements(&array).try_fold(0, |count, element| json::plain(element).map(|_| count + 1))?;
        let mut left = array.len();
        let next = move || {
            let mut rest = &array[array.len() - left..];
            let element = json::plain(json::next_element(&mut rest)?).ok()?;
            left = rest.len();
            Some(element.into_owned().into())
        };
        Ok((count, Box::new(std::iter::from_fn(next))))
    }

    fn groups_of_lines(&self, body: &Bytes) -> Result<(usize, Parts)> {
        let text = body.slice_ref(without_mark(body)?);
        let has_only_returns = !text.contains(&b'\n') && text.trim_ascii_end().contains(&b'\r');
        ensure!(!has_only_returns, "its lines end with CR alone: replace that with LF first");
        let mut records =
            Records { text: text.clone(), next: 0, is_csv: self.by == Unit::Csv, keeps_empty: self.keep_empty };
        let total = records.clone().try_fold(0_usize, |count, record| record.map(|_| count + 1))?;
        let too_few = || format!("the text has {total} lines, and its header alone should have {}", self.header_lines);
        let count = total.checked_sub(self.header_lines).or((total == 0).then_some(0)).with_context(too_few)?;
        let header = records.span(self.header_lines).map_or(0..0, |header| header.start..records.next);
        let lines = self.lines;
        check_copies(count.div_ceil(lines), header.len())?;
        let next = move || {
            let part = records.span(lines)?;
            Some(if header.is_empty() {
                text.slice(part)
            } else {
                [&text[header.clone()], &text[part]].concat().into()
            })
        };
        Ok((count.div_ceil(lines), Box::new(std::iter::from_fn(next))))
    }
}

/// All parts of a message are stored whatever room their connection has.
fn check_copies(parts: usize, bytes: usize) -> Result<()> {
    let fits = parts.saturating_mul(bytes) as u64 <= MOST_COPIED.0;
    ensure!(fits, "the headers of its {parts} parts would take more than {MOST_COPIED}: split it in two stages");
    Ok(())
}

#[derive(Clone)]
struct Records {
    text: Bytes,
    next: usize,
    is_csv: bool,
    keeps_empty: bool,
}

impl Records {
    /// Of the next ones, up to that many.
    fn span(&mut self, count: usize) -> Option<Range<usize>> {
        self.take(count).map_while(Result::ok).reduce(|first, last| first.start..last.end)
    }
}

impl Iterator for Records {
    type Item = Result<Range<usize>>;

    fn next(&mut self) -> Option<Self::Item> {
        let (mut start, mut is_quoted) = (self.next, false);
        while let Some((line, next)) = line_at(&self.text, self.next) {
            self.next = next;
            is_quoted = self.is_csv && ends_in_quotes(&self.text[line.clone()], is_quoted);
            if !self.keeps_empty && start == line.start && self.text[line.clone()].trim_ascii().is_empty() {
                start = next;
            } else if !is_quoted {
                return Some(Ok(start..line.end));
            }
        }
        let number = || memchr::memchr_iter(b'\n', &self.text[..start]).count() + 1;
        is_quoted.then(|| Err(anyhow!("a quote of the record in line {} is not closed", number())))
    }
}

/// A quote opens only at the start of a field, or as the second of a doubled one. So the inches of `5" disk` do not.
fn ends_in_quotes(line: &[u8], mut is_quoted: bool) -> bool {
    let mut closed_at = None;
    for place in memchr::memchr_iter(b'"', line) {
        let begins_field = || line[..place].last().is_none_or(|before| b",;\t|".contains(before));
        let opens = !is_quoted && (begins_field() || closed_at == place.checked_sub(1));
        (closed_at, is_quoted) = (is_quoted.then_some(place), opens);
    }
    is_quoted
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, from_value, json};

    use super::*;

    fn parts(settings: Value, body: impl Into<Bytes>) -> Result<Vec<String>> {
        let (count, parts) = from_value::<Split>(settings)?.parts(&body.into(), 1000)?;
        let parts = Vec::from_iter(parts.map(|part| String::from_utf8_lossy(&part).into_owned()));
        assert_eq!(count, parts.len());
        Ok(parts)
    }

    #[test]
    fn text_and_json_are_split_as_people_save_them() {
        let cases: [(_, _, &[&str]); 8] = [
            (json!({}), "\u{feff}a\r\n\r\nb\n \t\nc", &["a", "b", "c"]),
            (json!({"keep_empty": true}), "a\n\r\nb\n", &["a", "", "b"]),
            (json!({"lines": 2, "header_lines": 1}), "\u{feff}h\r\n1\r\n2\r\n3\r\n\r\n", &["h\r\n1\r\n2", "h\r\n3"]),
            (json!({"header_lines": 1}), "h", &[]),
            (
                json!({"by": "csv"}),
                "1;\"a \"\"b\"\"\n\nc\"\n2;5\" disk\n3;\"\"",
                &["1;\"a \"\"b\"\"\n\nc\"", "2;5\" disk", "3;\"\""],
            ),
            (
                json!({"by": "json"}),
                "\u{feff}[ 1.10,\"a,]\\n\" ,{\"b\": [\r\n null]},true]\r\n",
                &["1.10", "a,]\n", "{\"b\":[null]}", "true"],
            ),
            (json!({"by": "json", "path": "$.a"}), r#"{"a": [ ]}"#, &[]),
            (json!({"by": "json", "path": "$[?@.n > 1].n"}), r#"[{"n": 1}, {"n": 2.50}]"#, &["2.50"]),
        ];
        for (settings, body, expected) in cases {
            assert_eq!(parts(settings, body).unwrap(), expected);
        }
    }

    #[test]
    fn what_cannot_be_split_fails_whole() {
        let wide = ("h".repeat(40_000) + &"\na".repeat(40_000)).leak();
        for (settings, body, cause) in [
            (json!({}), b"\xff\xfea\0\n\0".as_slice(), "UTF-16LE"),
            (json!({"header_lines": 1}), b"a\rb\r", "CR alone"),
            (json!({"by": "json", "path": "$.a[*]"}), b"{}", "has no $.a[*]"),
            (json!({"header_lines": 1}), wide.as_bytes(), "more than 1GiB"),
            (json!({"header_lines": 2}), b"a\n", "has 1 lines"),
            (json!({"by": "csv"}), b"a\n\"b\nc", "line 2 is not closed"),
            (json!({"by": "json"}), b"[1,2", "not JSON"),
            (json!({"by": "json"}), br#"["a","\ud800"]"#, "not valid Unicode"),
            (json!({"by": "json"}), b"{}", "not an array"),
            (json!({"by": "json", "path": "$.items"}), b"{}", "has no $.items"),
        ] {
            let error = format!("{:#}", parts(settings, body).unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn no_line_is_lost(body in "[ab\n]{0,30}", lines in 1..5_usize) {
            let parts = parts(json!({"lines": lines, "keep_empty": true}), body.clone()).unwrap();
            prop_assert_eq!(parts, Vec::from_iter(Vec::from_iter(body.lines()).chunks(lines).map(|chunk| chunk.join("\n"))));
        }
    }
}
