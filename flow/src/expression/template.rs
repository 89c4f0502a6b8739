//! Text with `${expression}` in it.

use std::borrow::Cow;

use anyhow::{Context, Result, ensure};

use super::parser::Parser;
use super::tree::{Expression, Scope};
use super::{Pattern, Value, check_size};
use crate::message::Message;

const MOST_PLACEHOLDERS: usize = 1000;

#[derive(Clone, Debug, Default)]
pub struct Template {
    source: String,
    prefix: String,
    placeholders: Vec<Placeholder>,
}

#[derive(Clone, Debug)]
struct Placeholder {
    source: String,
    expression: Expression,
    /// The text up to the next one.
    suffix: String,
}

impl Template {
    pub fn parse(source: &str) -> Result<Self> {
        Self::parse_with_groups(source, None)
    }

    /// With a regex, `$1`, `${1}` and its groups' names stand for what they matched, and `$$` for `$`.
    pub fn parse_with_groups(source: &str, groups: Option<&Pattern>) -> Result<Self> {
        let (mut template, mut rest) = (Self { source: source.to_owned(), ..Self::default() }, source);
        while let Some((text, after)) = rest.split_once('$') {
            template.push(text);
            let mut parser = Parser::new(source, after.strip_prefix('{').unwrap_or(after), groups);
            let expression = if after.starts_with('{') {
                parser.placeholder()?
            } else if groups.is_some() && after.starts_with(|it: char| it.is_ascii_digit()) {
                parser.group()?
            } else {
                template.push("$");
                rest = after.strip_prefix('$').filter(|it| groups.is_some() || it.starts_with('{')).unwrap_or(after);
                continue;
            };
            rest = parser.rest;
            let source = format!("${}", &after[..after.len() - rest.len()]);
            template.placeholders.push(Placeholder { source, expression, suffix: String::new() });
            ensure!(
                template.placeholders.len() <= MOST_PLACEHOLDERS,
                "it has more than {MOST_PLACEHOLDERS} placeholders"
            );
        }
        template.push(rest);
        Ok(template)
    }

    fn push(&mut self, text: &str) {
        self.placeholders.last_mut().map_or(&mut self.prefix, |last| &mut last.suffix).push_str(text);
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// Its text, if that is the same for every message.
    pub fn literal(&self) -> Option<&str> {
        self.placeholders.is_empty().then_some(&self.prefix)
    }

    /// The text before the first placeholder.
    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    /// With what `mark` gives for each placeholder, which are counted from 1.
    pub fn marked(&self, mark: impl Fn(usize) -> String) -> String {
        let rest = self.placeholders.iter().zip(1..).map(|(placeholder, number)| mark(number) + &placeholder.suffix);
        self.prefix.clone() + &String::from_iter(rest)
    }

    /// Of its placeholders, in order.
    pub fn values<'a>(&'a self, message: &'a Message) -> Result<Vec<Value<'a>>> {
        let scope = Scope::of(message);
        self.placeholders.iter().map(|placeholder| placeholder.value(&scope)).collect()
    }

    pub fn render(&self, message: &Message) -> Result<String> {
        self.render_escaped(message, copy)
    }

    pub fn render_into(&self, message: &Message, out: &mut Vec<u8>) -> Result<()> {
        self.render_in(&Scope::of(message), out)
    }

    pub fn render_in(&self, scope: &Scope, out: &mut Vec<u8>) -> Result<()> {
        self.write(scope, copy, out)
    }

    /// `escape` is given the value of each placeholder, and writes what is to stand for it.
    pub fn render_escaped(
        &self,
        message: &Message,
        escape: impl Fn(&[u8], &mut Vec<u8>) -> Result<()>,
    ) -> Result<String> {
        let mut out = Vec::new();
        self.write(&Scope::of(message), escape, &mut out)?;
        String::from_utf8(out).ok().with_context(|| format!("`{}` gives text that is not UTF-8", self.source))
    }

    /// Text, but a lone placeholder's value keeps its type. It copies only to join parts, and is never missing.
    pub fn value<'a>(&'a self, message: &'a Message) -> Result<Value<'a>> {
        match &self.placeholders[..] {
            [] => Ok(self.prefix.as_bytes().into()),
            [only] if self.prefix.is_empty() && only.suffix.is_empty() => only.value(&Scope::of(message)),
            _ => {
                let mut out = Vec::new();
                self.render_into(message, &mut out).map(|()| out.into())
            }
        }
    }

    /// For a setting that says what to look at, and is the body unless it is given.
    pub fn or_body<'a>(template: Option<&'a Self>, message: &'a Message) -> Result<Cow<'a, [u8]>> {
        template.map_or(Ok(message.body[..].into()), |template| template.value(message)?.into_bytes())
    }

    fn write(
        &self,
        scope: &Scope,
        escape: impl Fn(&[u8], &mut Vec<u8>) -> Result<()>,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let start = out.len();
        out.extend_from_slice(self.prefix.as_bytes());
        for placeholder in &self.placeholders {
            escape(&placeholder.value(scope)?.into_bytes()?, out)?;
            out.extend_from_slice(placeholder.suffix.as_bytes());
            check_size(out.len() - start)?;
        }
        Ok(())
    }
}

impl Placeholder {
    fn value<'a>(&'a self, scope: &Scope<'a>) -> Result<Value<'a>> {
        match self.expression.value(scope).with_context(|| format!("in `{}`", self.source))? {
            missing @ Value::Missing(_) => missing.into_bytes().map(Value::Text),
            value => Ok(value),
        }
    }
}

fn copy(value: &[u8], out: &mut Vec<u8>) -> Result<()> {
    out.extend_from_slice(value);
    Ok(())
}
