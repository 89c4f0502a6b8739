//! Regular expressions, which search in linear time.

use std::ops::Deref;

use anyhow::{Result, anyhow};
use regex::bytes::{Regex, RegexBuilder};

const MOST_COMPILED_BYTES: usize = 4 << 20;

#[derive(Clone, Debug)]
pub struct Pattern(Regex);

impl Pattern {
    pub fn parse(source: &str) -> Result<Self> {
        // With `crlf`, neither `.` nor the `$` of `(?m)` takes a CR for a part of its line.
        RegexBuilder::new(source).crlf(true).size_limit(MOST_COMPILED_BYTES).build().map(Self).map_err(|error| {
            // The lines before the last draw the place, which needs a terminal.
            let error = error.to_string();
            let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            anyhow!("the regex `{source}` is not valid: {cause}")
        })
    }

    pub fn source(&self) -> &str {
        self.0.as_str()
    }

    /// What the first group matched, or the whole match if there is no group.
    pub fn capture<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        let found = if self.captures_len() > 1 { self.captures(text)?.get(1) } else { self.find(text) };
        Some(found?.as_bytes())
    }
}

impl Deref for Pattern {
    type Target = Regex;

    fn deref(&self) -> &Regex {
        &self.0
    }
}
