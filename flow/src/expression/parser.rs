//! Reads expressions. Its errors say where in the setting they lie.

use anyhow::{Error, Result, anyhow};
use nom::Parser as _;
use nom::bytes::complete::take_while;
use nom::character::complete::{char, digit1, one_of, satisfy};
use nom::combinator::{opt, recognize};

use super::Pattern;
use super::functions::Call;
use super::number::Number;
use super::tree::{Expression, Operator, PROPERTIES, Relation, Test};
use super::value::Value;
use crate::document::names::unknown;

const MOST_SOURCE_BYTES: usize = 16 << 10;
const MOST_NESTING: usize = 32;

/// Each comes before any that it begins with.
const RELATIONS: [(&str, Relation); 9] = [
    ("==", Relation::Equal),
    ("!=", Relation::Unequal),
    ("<=", Relation::AtMost),
    (">=", Relation::AtLeast),
    ("<", Relation::Less),
    (">", Relation::Greater),
    ("contains", Relation::Contains),
    ("starts_with", Relation::StartsWith),
    ("ends_with", Relation::EndsWith),
];
const SUMS: &[(&str, Operator)] = &[("+", Operator::Plus), ("-", Operator::Minus)];
const PRODUCTS: &[(&str, Operator)] = &[("*", Operator::Times), ("/", Operator::Over), ("%", Operator::Remainder)];
/// What other languages have, and what to write here.
const HABITS: [(&str, &str); 6] = [
    ("${", "write a header's name without `${}` here"),
    ("=", "write `==` to compare"),
    ("&&", "write `and`"),
    ("||", "write `or`"),
    ("!", "write `not`"),
    (":", "write a function before its arguments, as in `upper(name)`"),
];

pub fn condition(source: &str) -> Result<Expression> {
    let mut parser = Parser::new(source, source, None);
    let test = parser.expression()?;
    if !parser.ahead().is_empty() {
        return Err(parser.expected("an operator or the end"));
    }
    match test {
        Expression::Arithmetic(..) | Expression::Constant(Value::Number(_) | Value::Text(_)) => {
            Err(anyhow!("a condition must be true or false, as `status >= 500` is"))
        }
        test => Ok(test),
    }
}

pub struct Parser<'a> {
    source: &'a str,
    /// The end of `source` that has not been read.
    pub rest: &'a str,
    /// The regex whose groups may be named.
    groups: Option<&'a Pattern>,
    start: &'a str,
    depth: usize,
}

impl<'a> Parser<'a> {
    pub fn new(source: &'a str, rest: &'a str, groups: Option<&'a Pattern>) -> Self {
        Self { source, rest, groups, start: rest, depth: 0 }
    }

    /// What follows a `${`, with its `}`.
    pub fn placeholder(&mut self) -> Result<Expression> {
        let is_group = |digits: &str| !digits.is_empty() && digits.bytes().all(|it| it.is_ascii_digit());
        let is_group = self.groups.is_some() && self.ahead().split_once('}').is_some_and(|(it, _)| is_group(it.trim()));
        let inside = if is_group { self.group()? } else { self.expression()? };
        self.require("}")?;
        Ok(inside)
    }

    /// What follows a `$`.
    pub fn group(&mut self) -> Result<Expression> {
        let (place, count) = (self.rest, self.groups.map_or(0, |it| it.captures_len()));
        let index = self.lexeme(digit1).and_then(|digits| digits.parse().ok()).filter(|index| *index < count);
        index.map(Expression::Group).ok_or_else(|| self.error(place, "the regex has no such group"))
    }

    fn expression(&mut self) -> Result<Expression> {
        self.nested(|it| it.joined("or", Expression::Any, |it| it.joined("and", Expression::All, Self::negation)))
    }

    fn nested(&mut self, inner: fn(&mut Self) -> Result<Expression>) -> Result<Expression> {
        if self.depth == MOST_NESTING {
            return Err(self.error(self.rest, format!("it is nested more than {MOST_NESTING} deep")));
        }
        self.depth += 1;
        let inner = inner(self);
        self.depth -= 1;
        inner
    }

    fn joined(
        &mut self,
        word: &str,
        join: fn(Vec<Expression>) -> Expression,
        part: fn(&mut Self) -> Result<Expression>,
    ) -> Result<Expression> {
        let mut parts = vec![part(self)?];
        while self.take(word) {
            parts.push(part(self)?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { join(parts) })
    }

    fn negation(&mut self) -> Result<Expression> {
        if self.take("not") { Ok(Expression::Not(self.nested(Self::negation)?.into())) } else { self.comparison() }
    }

    fn comparison(&mut self) -> Result<Expression> {
        let subject = self.sum()?;
        let test = if let Some(relation) = self.take_one(&RELATIONS) {
            Test::Against(relation, self.sum()?)
        } else if self.take("matches") {
            let place = self.ahead();
            let source = self.quoted()?.ok_or_else(|| self.expected("a regex in quotes"))?;
            Test::Matches(Pattern::parse(&source).map_err(|error| self.error(place, error))?)
        } else if self.take("in") {
            self.require("[")?;
            Test::In(self.list("]")?)
        } else {
            return Ok(subject);
        };
        Ok(Expression::Comparison(subject.into(), test.into()))
    }

    fn sum(&mut self) -> Result<Expression> {
        self.chain(SUMS, |it| it.chain(PRODUCTS, Self::operand))
    }

    fn chain(
        &mut self,
        operators: &[(&str, Operator)],
        term: fn(&mut Self) -> Result<Expression>,
    ) -> Result<Expression> {
        let (first, mut others) = (term(self)?, Vec::new());
        while let Some(operator) = self.take_one(operators) {
            others.push((operator, term(self)?));
        }
        Ok(if others.is_empty() { first } else { Expression::Arithmetic(first.into(), others) })
    }

    fn operand(&mut self) -> Result<Expression> {
        let place = self.ahead();
        let fraction = opt((char('.'), digit1));
        let exponent = opt((one_of("eE"), opt(one_of("+-")), digit1));
        let operand = if self.take("(") {
            let inside = self.expression()?;
            self.require(")")?;
            inside
        } else if let Some(digits) = self.lexeme((opt(char('-')), digit1, fraction, exponent)) {
            let number = Number::parse(digits.as_bytes()).ok_or_else(|| self.error(place, "the number is too long"))?;
            Expression::Constant(Value::Number(number))
        } else if self.take("-") {
            let zero = Expression::Constant(Value::integer(0));
            Expression::Arithmetic(zero.into(), vec![(Operator::Minus, self.nested(Self::operand)?)])
        } else if let Some(text) = self.quoted()? {
            Expression::Constant(text.into())
        } else if self.take("`") {
            let (name, rest) = self.rest.split_once('`').ok_or_else(|| self.error(place, "the ` is not closed"))?;
            self.rest = rest;
            Expression::Header(name.to_owned())
        } else if self.groups.is_some() && self.take("$") {
            self.group()?
        } else if let Some(name) = self.lexeme((satisfy(|it| it.is_alphabetic() || it == '_'), take_while(is_in_name)))
        {
            self.named(name, place)?
        } else {
            return Err(self.expected("a name, a number or text in quotes"));
        };
        if self.start.len() - self.rest.len() > MOST_SOURCE_BYTES {
            return Err(self.error(place, format!("the expression is longer than {MOST_SOURCE_BYTES} bytes")));
        }
        Ok(operand)
    }

    fn named(&mut self, name: &str, place: &str) -> Result<Expression> {
        if self.take("(") {
            let call = Call::new(name, self.list(")")?).map_err(|error| self.error(place, error))?;
            return Ok(Expression::Call(call.into()));
        }
        if let Some(index) = self.groups.and_then(|it| it.capture_names().position(|it| it == Some(name))) {
            return Ok(Expression::Group(index));
        }
        Ok(match name {
            "body" => Expression::Body,
            "true" | "false" => Expression::Constant(Value::Bool(name == "true")),
            "null" => return Err(self.error(place, "there is no null: write `exists(name)` or `not exists(name)`")),
            "and" | "or" | "not" => return Err(self.error(place, format!("something is missing before `{name}`"))),
            _ if name.starts_with("message.") => {
                let found = PROPERTIES.iter().find(|(known, _)| *known == name);
                let unknown = || self.error(place, unknown("property", name, PROPERTIES.iter().map(|it| it.0)));
                found.map(|&(name, read)| Expression::Property(name, read)).ok_or_else(unknown)?
            }
            _ => Expression::Header(name.to_owned()),
        })
    }

    fn list(&mut self, end: &str) -> Result<Vec<Expression>> {
        let mut items = Vec::new();
        while !self.take(end) {
            if !items.is_empty() && !self.take(",") {
                return Err(self.expected(&format!("`,` or `{end}`")));
            }
            items.push(self.expression()?);
        }
        Ok(items)
    }

    /// A backslash before anything but a quote, `n`, `r`, `t` or itself stays, so that regexes read as usual.
    fn quoted(&mut self) -> Result<Option<String>> {
        let (place, mut text) = (self.ahead(), String::new());
        let mut letters = place.chars();
        let Some(quote @ ('"' | '\'')) = letters.next() else { return Ok(None) };
        loop {
            match letters.next().ok_or_else(|| self.error(place, "the quote is not closed"))? {
                '\\' => match letters.next() {
                    Some('n') => text.push('\n'),
                    Some('r') => text.push('\r'),
                    Some('t') => text.push('\t'),
                    Some(itself @ ('"' | '\'' | '\\')) => text.push(itself),
                    other => text.extend(['\\'].into_iter().chain(other)),
                },
                letter if letter == quote => break,
                letter => text.push(letter),
            }
        }
        self.rest = letters.as_str();
        Ok(Some(text))
    }

    fn ahead(&mut self) -> &'a str {
        self.rest = self.rest.trim_start();
        self.rest
    }

    fn lexeme(&mut self, shape: impl nom::Parser<&'a str, Error = ()>) -> Option<&'a str> {
        let (rest, lexeme) = recognize(shape).parse_complete(self.rest).ok()?;
        self.rest = rest;
        Some(lexeme)
    }

    /// A word must not be the start of a name.
    fn take(&mut self, token: &str) -> bool {
        let is_whole = |rest: &&str| !(token.ends_with(char::is_alphabetic) && rest.starts_with(is_in_name));
        self.ahead().strip_prefix(token).filter(is_whole).map(|rest| self.rest = rest).is_some()
    }

    fn take_one<T: Copy>(&mut self, tokens: &[(&str, T)]) -> Option<T> {
        tokens.iter().find(|(token, _)| self.take(token)).map(|(_, meaning)| *meaning)
    }

    fn require(&mut self, token: &str) -> Result<()> {
        if self.take(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    fn expected(&self, what: &str) -> Error {
        match HABITS.iter().find(|(token, _)| self.rest.starts_with(token)) {
            Some((_, advice)) => self.error(self.rest, advice),
            None => self.error(self.rest, format!("expected {what}")),
        }
    }

    /// `place` is an end of the source.
    fn error(&self, place: &str, cause: impl std::fmt::Display) -> Error {
        if place.is_empty() {
            return anyhow!("at the end: {cause:#}");
        }
        anyhow!("at character {}: {cause:#}", self.source.chars().count() - place.chars().count() + 1)
    }
}

fn is_in_name(letter: char) -> bool {
    letter.is_alphanumeric() || matches!(letter, '_' | '.' | '-')
}
