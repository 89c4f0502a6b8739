//! The syntax of the configuration file, and settings that remember their line.

use std::fmt;

use anyhow::{Context, anyhow, ensure};

#[derive(Clone, Debug)]
pub struct Line {
    number: usize,
    pub key: String,
    pub value: String,
}

impl Line {
    pub fn split(text: &str) -> impl Iterator<Item = anyhow::Result<Self>> {
        let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
        lines.filter_map(|(number, line)| {
            Self::parse(number, line).with_context(|| format!("line {number}")).transpose()
        })
    }

    fn parse(number: usize, line: &str) -> anyhow::Result<Option<Self>> {
        ensure!(!line.contains('\r'), "it has a bare CR in it; lines must end with LF or CRLF");
        if line.is_empty() || line.starts_with('#') {
            return Ok(None);
        }
        let (key, value) = line.split_once('=').context("expected `key = value`")?;
        Ok(Some(Self { number, key: key.trim().to_owned(), value: bare(value.trim())?.to_owned() }))
    }

    pub fn error(&self, cause: impl fmt::Display) -> anyhow::Error {
        anyhow!("{self}: {cause}")
    }

    /// The value that goes with this line's word.
    pub fn choose<T: Copy>(&self, choices: &[(&str, T)]) -> anyhow::Result<T> {
        let chosen = choices.iter().find(|(word, _)| *word == self.value).map(|&(_, value)| value);
        chosen.with_context(|| format!("expected {}", choices.iter().map(|it| it.0).collect::<Vec<_>>().join(" or ")))
    }

    pub fn flag(&self) -> anyhow::Result<bool> {
        self.choose(&[("true", true), ("false", false)])
    }
}

/// Without the value, which may be a password.
impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "line {} ({})", self.number, self.key.escape_debug())
    }
}

/// The value without its quotes, and without a comment after it.
fn bare(value: &str) -> anyhow::Result<&str> {
    let bare = match value.chars().next() {
        Some(quote @ ('"' | '\'')) => {
            let (inside, after) = value[1..].split_once(quote).context("the quote is not closed")?;
            ensure!(after.is_empty() || after.trim_start().starts_with('#'), "text follows the closing quote");
            inside
        }
        _ => value.split('#').next().unwrap_or_default().trim_end(),
    };
    ensure!(!bare.is_empty(), "the value is missing");
    Ok(bare)
}

pub fn set<T: PartialEq>(setting: &mut Option<T>, value: T) -> anyhow::Result<()> {
    ensure!(setting.as_ref().is_none_or(|earlier| *earlier == value), "an earlier line gives this another value");
    *setting = Some(value);
    Ok(())
}

/// A setting that can turn out to be wrong only when the rest of the file is known.
#[derive(Debug)]
pub struct Given<T> {
    value: Option<T>,
    line: Option<Line>,
}

impl<T> Default for Given<T> {
    fn default() -> Self {
        Self { value: None, line: None }
    }
}

impl<T: Clone + PartialEq> Given<T> {
    pub fn set(&mut self, value: T, line: &Line) -> anyhow::Result<()> {
        self.line = Some(line.clone());
        set(&mut self.value, value)
    }

    pub fn value(&self) -> Option<T> {
        self.value.clone()
    }

    pub fn line(&self) -> Option<&Line> {
        self.line.as_ref()
    }

    /// Its line, if it has this value.
    pub fn is(&self, value: T) -> Option<&Line> {
        self.line().filter(|_| self.value == Some(value))
    }
}

/// Fails if there is such a line and what it depends on does not hold.
pub fn needs(line: Option<&Line>, holds: bool, what: &str) -> anyhow::Result<()> {
    line.filter(|_| !holds).map_or(Ok(()), |line| Err(line.error(format_args!("this needs {what}"))))
}
