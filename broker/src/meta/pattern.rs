//! The regular expressions of policies and permissions.

use fancy_regex::{Regex, RegexBuilder};

use crate::Error;

/// A name that takes more steps does not match. A count, unlike a timeout, gives the same answer on every node.
const BACKTRACK_LIMIT: usize = 10_000;

/// Unanchored. `None` matches every name, at no cost.
pub struct Pattern(Option<Regex>);

impl Pattern {
    pub fn new(source: &str) -> Result<Self, Error> {
        if source == ".*" {
            return Ok(Self(None));
        }
        let regex = RegexBuilder::new(source).backtrack_limit(BACKTRACK_LIMIT).build().map_err(|error| {
            Error::precondition_failed(format!("pattern should be regular expression but is invalid: {error}"))
        })?;
        Ok(Self(Some(regex)))
    }

    pub fn matches_everything(&self) -> bool {
        self.0.is_none()
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.as_ref().is_none_or(|regex| regex.is_match(name).unwrap_or(false))
    }
}
