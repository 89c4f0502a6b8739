//! Changes the text of a body.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context as _, Result, bail, ensure};
use async_trait::async_trait;
use regex::bytes::CaptureLocations;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use crate::component::{Category, Component, Context, Message, Outcome, Part, SUCCESS, Size, Span, Transform};
use crate::expression::{Pattern, Scope, Template};
use crate::text::{line_at, without_mark};

const MOST_TIME: Span = Span::seconds(10);

/// Replaces text in the body, or the whole body, or adds text before or after it.
///
/// A message in which nothing is found passes as it is.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Replace {
    /// Replace `all` that `find` or `regex` finds, or the `first`; replace the `whole`; or `prepend` or `append`.
    #[serde(default)]
    mode: Mode,
    /// The exact text to find.
    find: Option<String>,
    /// In place of `find`: a regex.
    regex: Option<Pattern>,
    /// The new text. With `regex`, `$1` and `${name}` stand for its groups, and `$$` for a dollar sign. By default what is
    /// found is deleted.
    #[schemars(extend("format" = "template"))]
    with: Option<String>,
    /// Work on `each` line, on the `first`, on the `last`, or on the `rest` after the first, rather than on the body.
    /// Line ends stay as they are, and `${body}` is the line.
    lines: Option<Lines>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Mode {
    #[default]
    All,
    First,
    Whole,
    Prepend,
    Append,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Lines {
    Each,
    First,
    Last,
    Rest,
}

#[async_trait]
impl Component for Replace {
    const TYPE: &str = "replace";
    const CATEGORY: Category = Category::Transform;

    fn check(&self, _has_input: bool) -> Result<()> {
        self.prepare(0).map(drop)
    }

    async fn open(self: Arc<Self>, context: Context) -> Result<Part> {
        let most = context.max_message_bytes();
        spawn_blocking(move || self.prepare(most)).await?.map(Part::transform)
    }
}

impl Replace {
    fn prepare(&self, most: usize) -> Result<Replacing> {
        let pattern = match (matches!(self.mode, Mode::All | Mode::First), &self.find, &self.regex) {
            (true, Some(text), None) if text.is_empty() => bail!("find is empty"),
            (true, Some(text), None) => Some(Pattern::parse(&regex::escape(text))?),
            (true, None, Some(pattern)) => Some(pattern.clone()),
            (true, Some(_), Some(_)) => bail!("give find or regex, not both"),
            (true, None, None) => bail!("give find or regex, or set mode to whole, prepend or append"),
            (false, None, None) => None,
            (false, ..) => bail!("find and regex are for the modes all and first"),
        };
        ensure!(pattern.is_some() || self.with.is_some(), "the setting `with` is missing");
        let with = Template::parse_with_groups(self.with.as_deref().unwrap_or_default(), self.regex.as_ref());
        let search = pattern.map(|pattern| (pattern.capture_locations(), pattern));
        Ok(Replacing {
            mode: self.mode,
            lines: self.lines,
            with: with.context("with")?,
            search,
            most,
            clock: Clock::default(),
        })
    }
}

struct Replacing {
    mode: Mode,
    lines: Option<Lines>,
    with: Template,
    search: Option<(CaptureLocations, Pattern)>,
    most: usize,
    clock: Clock,
}

/// Each search is linear, but a search or a `${hash(body)}` for every match is not.
#[derive(Default)]
struct Clock {
    insertions: usize,
    since: Option<Instant>,
}

impl Clock {
    /// Most messages are done before it is first read.
    fn tick(&mut self) -> Result<()> {
        self.insertions += 1;
        let is_late =
            self.insertions.is_multiple_of(16) && self.since.get_or_insert_with(Instant::now).elapsed() > MOST_TIME.0;
        ensure!(!is_late, "replacing takes more than {MOST_TIME}");
        Ok(())
    }
}

impl Transform for Replacing {
    fn apply(&mut self, message: &Message) -> Result<Outcome> {
        self.clock = Clock::default();
        // These look at nothing, so the body may be anything.
        let is_blind = self.lines.is_none() && matches!(self.mode, Mode::Whole | Mode::Append);
        let text = if is_blind { &message.body } else { without_mark(&message.body)? };
        let mut out = Vec::with_capacity(text.len() + self.with.source().len());
        match self.lines {
            Some(lines) => self.rewrite_lines(lines, message, text, &mut out)?,
            None => self.rewrite(message, text, &mut out)?,
        }
        Ok(if out == text { Outcome::Route(SUCCESS) } else { Outcome::Change(SUCCESS, message.with_body(out)) })
    }
}

impl Replacing {
    fn rewrite_lines(&mut self, lines: Lines, message: &Message, text: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let mut start = 0;
        while let Some((line, next)) = line_at(text, start) {
            let is_chosen = match lines {
                Lines::Each => true,
                Lines::First => start == 0,
                Lines::Last => next == text.len(),
                Lines::Rest => start > 0,
            };
            if is_chosen {
                self.rewrite(message, &text[line.clone()], out)?;
            }
            out.extend_from_slice(&text[if is_chosen { line.end } else { start }..next]);
            start = next;
        }
        Ok(())
    }

    fn rewrite(&mut self, message: &Message, body: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let mut insert = |groups: Option<&CaptureLocations>, out: &mut Vec<u8>| {
            self.clock.tick()?;
            self.with.render_in(&Scope { message, body, groups }, out)?;
            ensure!(out.len() <= self.most, "the body would be larger than {}", Size(self.most as u64));
            Ok(())
        };
        let Some((groups, pattern)) = &mut self.search else {
            out.extend_from_slice(if self.mode == Mode::Append { body } else { b"" });
            insert(None, out)?;
            out.extend_from_slice(if self.mode == Mode::Prepend { body } else { b"" });
            return Ok(());
        };
        let (mut copied, needs_groups) = (0, self.with.literal().is_none());
        for found in pattern.find_iter(body).take(if self.mode == Mode::First { 1 } else { usize::MAX }) {
            // An empty match is found between the bytes of a character too.
            if found.is_empty() && body.get(found.start()).is_some_and(|byte| byte & 0xc0 == 0x80) {
                continue;
            }
            if needs_groups {
                pattern.captures_read_at(groups, body, found.start());
            }
            out.extend_from_slice(&body[copied..found.start()]);
            insert(Some(groups), out)?;
            copied = found.end();
        }
        out.extend_from_slice(&body[copied..]);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, from_value, json};

    use super::*;
    use crate::component::Headers;

    fn replaced(settings: Value, body: &str) -> Result<String> {
        let message = Message::new(body.to_owned()).with_headers(Headers::default().text("host", "web$1"));
        let body = match from_value::<Replace>(settings)?.prepare(1000)?.apply(&message)? {
            Outcome::Change(_, changed) => changed.body,
            _ => message.body,
        };
        Ok(String::from_utf8(body.into())?)
    }

    #[test]
    fn each_mode_changes_what_it_says() {
        for (settings, body, expected) in [
            (json!({"find": "a.", "with": "$1 ${host}"}), "ab a. a.", "ab $1 web$1 $1 web$1"),
            (json!({"find": "a", "mode": "first"}), "banana", "bnana"),
            (
                json!({"regex": r"(?<unit>[a-z]+)(\d+)?", "with": "$$$2${upper(unit)}${1}x"}),
                "eur5 usd",
                "$5EUReurx $USDusdx",
            ),
            (json!({"regex": r"\d+", "with": "${$0 * 2}"}), "3 and 21", "6 and 42"),
            (json!({"regex": "", "with": "-"}), "aé", "-a-é-"),
            (json!({"regex": "(?m)^a.*$", "with": "x"}), "\u{feff}ab\r\nac\r\n", "x\r\nx\r\n"),
            (json!({"mode": "whole", "with": r#"{"line":"${json(body)}"}"#}), "a\"\n", r#"{"line":"a\"\n"}"#),
            (json!({"mode": "prepend", "with": "> ", "lines": "each"}), "\u{feff}a\r\n\nb", "> a\r\n> \n> b"),
            (json!({"mode": "append", "with": ",${length(body)}", "lines": "rest"}), "h\r\nab\r\n", "h\r\nab,2\r\n"),
            (json!({"mode": "whole", "with": "x", "lines": "last"}), "a\nb\n", "a\nx\n"),
            (json!({"regex": "^.", "with": "x", "lines": "first"}), "a\nb\n", "x\nb\n"),
        ] {
            assert_eq!(replaced(settings, body).unwrap(), expected);
        }
    }

    #[test]
    fn faults_are_named() {
        for (settings, cause) in [
            (json!({"with": "x"}), "give find or regex"),
            (json!({"mode": "whole"}), "`with` is missing"),
            (json!({"regex": "(a)", "with": "x$2"}), "at character 3: the regex has no such group"),
            (json!({"find": "a", "with": "${nothing}"}), "no header `nothing`"),
            (json!({"find": "a", "with": "${body}"}), "larger than 1kB"),
        ] {
            let error = format!("{:#}", replaced(settings, &"a".repeat(100)).unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(100))]

        #[test]
        fn it_agrees_with_the_regex_library(body in "[ab é\n]{0,20}", regex in r"\([ab.]\+?\)(\\b|b\?|\$|\|é)") {
            let expected = regex::Regex::new(&regex).unwrap().replace_all(&body, "<${1}>").into_owned();
            prop_assert_eq!(replaced(json!({"regex": regex, "with": "<$1>"}), &body).unwrap(), expected);
        }
    }
}
