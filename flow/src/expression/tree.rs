//! Parsed expressions, and their values for a message.

use anyhow::{Context, Result, ensure};
use memchr::memmem;
use regex::bytes::CaptureLocations;

use super::Pattern;
use super::functions::Call;
use super::number::Number;
use super::value::Value;
use crate::message::{ID, Message};

/// What names stand for.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub message: &'a Message,
    /// The body, or the part of it that is being worked on.
    pub body: &'a [u8],
    /// Places in `body`.
    pub groups: Option<&'a CaptureLocations>,
}

impl<'a> Scope<'a> {
    pub fn of(message: &'a Message) -> Self {
        Self { message, body: &message.body, groups: None }
    }
}

type Reader = for<'a> fn(&'a Message) -> Option<Value<'a>>;

pub const PROPERTIES: &[(&str, Reader)] = &[
    ("message.id", |it| it.header(ID)?.as_string().map(Value::from)),
    ("message.size", |it| Some(Value::integer(it.body.len() as u64))),
    ("message.routing_key", |it| Some(it.key[..].into())),
    ("message.exchange", |it| Some(it.exchange[..].into())),
    ("message.content_type", |it| it.decoded().content_type.map(Value::from)),
    ("message.content_encoding", |it| it.decoded().content_encoding.map(Value::from)),
    ("message.delivery_mode", |it| it.decoded().delivery_mode.map(Value::integer)),
    ("message.priority", |it| it.decoded().priority.map(Value::integer)),
    ("message.correlation_id", |it| it.decoded().correlation_id.map(Value::from)),
    ("message.reply_to", |it| it.decoded().reply_to.map(Value::from)),
    ("message.expiration", |it| it.decoded().expiration.map(Value::from)),
    ("message.message_id", |it| it.decoded().message_id.map(Value::from)),
    ("message.timestamp", |it| it.decoded().timestamp.map(Value::integer)),
    ("message.type", |it| it.decoded().kind.map(Value::from)),
    ("message.user_id", |it| it.decoded().user_id.map(Value::from)),
    ("message.app_id", |it| it.decoded().app_id.map(Value::from)),
];

/// Chains of operators are lists, so that only brackets make a tree deep.
#[derive(Clone, Debug)]
pub enum Expression {
    Constant(Value<'static>),
    Header(String),
    Property(&'static str, Reader),
    Body,
    Group(usize),
    Call(Box<Call>),
    Arithmetic(Box<Self>, Vec<(Operator, Self)>),
    Comparison(Box<Self>, Box<Test>),
    Not(Box<Self>),
    All(Vec<Self>),
    Any(Vec<Self>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    Plus,
    Minus,
    Times,
    Over,
    Remainder,
}

#[derive(Clone, Debug)]
pub enum Test {
    Against(Relation, Expression),
    Matches(Pattern),
    In(Vec<Expression>),
}

#[derive(Clone, Copy, Debug)]
pub enum Relation {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Contains,
    StartsWith,
    EndsWith,
}

impl Expression {
    pub fn value<'a>(&'a self, scope: &Scope<'a>) -> Result<Value<'a>> {
        Ok(match self {
            Self::Constant(value) => value.borrowed(),
            Self::Header(name) => Value::of_header(name, scope.message.header(name)),
            Self::Property(name, read) => read(scope.message).unwrap_or(Value::Missing(name)),
            Self::Body => scope.body.into(),
            Self::Group(index) => {
                let place = scope.groups.and_then(|groups| groups.get(*index));
                place.and_then(|(start, end)| scope.body.get(start..end)).unwrap_or_default().into()
            }
            Self::Call(call) => call.value(scope)?,
            Self::Arithmetic(first, others) => calculate(first.value(scope)?, others, scope)?,
            Self::Comparison(subject, test) => Value::Bool(test.passes(&subject.value(scope)?, scope)?),
            Self::Not(inner) => Value::Bool(!inner.holds(scope)?),
            Self::All(parts) => Value::Bool(!any(parts, |part| Ok(!part.holds(scope)?))?),
            Self::Any(parts) => Value::Bool(any(parts, |part| part.holds(scope))?),
        })
    }

    pub fn holds(&self, scope: &Scope) -> Result<bool> {
        self.value(scope)?.truth()
    }
}

fn any<'a>(all: &'a [Expression], test: impl Fn(&'a Expression) -> Result<bool>) -> Result<bool> {
    all.iter().map(test).find(|outcome| !matches!(outcome, Ok(false))).unwrap_or(Ok(false))
}

fn calculate<'a>(mut sum: Value<'a>, terms: &'a [(Operator, Expression)], scope: &Scope<'a>) -> Result<Value<'a>> {
    for (operator, term) in terms {
        sum = match (sum, term.value(scope)?) {
            (Value::Missing(name), _) | (_, Value::Missing(name)) => Value::Missing(name),
            (left, right) => Value::Number(operator.apply(left.number()?, right.number()?)?),
        };
    }
    Ok(sum)
}

pub const TOO_LONG: &str = "the result has more than 38 digits";

impl Operator {
    fn apply(self, left: Number, right: Number) -> Result<Number> {
        ensure!(!(matches!(self, Self::Over | Self::Remainder) && right.is_zero()), "it divides by zero");
        let result = match self {
            Self::Plus => left.plus(right),
            Self::Minus => left.minus(right),
            Self::Times => left.times(right),
            Self::Over => left.over(right),
            Self::Remainder => left.remainder(right),
        };
        result.context(TOO_LONG)
    }
}

impl Test {
    fn passes(&self, subject: &Value, scope: &Scope) -> Result<bool> {
        match self {
            _ if subject.is_missing() => Ok(false),
            Self::Against(relation, other) => relation.holds(subject, &other.value(scope)?),
            Self::Matches(pattern) => Ok(pattern.is_match(&subject.bytes()?)),
            Self::In(list) => any(list, |item| Relation::Equal.holds(subject, &item.value(scope)?)),
        }
    }
}

impl Relation {
    fn holds(self, left: &Value, right: &Value) -> Result<bool> {
        Ok(match self {
            _ if right.is_missing() => false,
            Self::Equal => left.equals(right)?,
            Self::Unequal => !left.equals(right)?,
            Self::Less => left.order(right)?.is_lt(),
            Self::AtMost => left.order(right)?.is_le(),
            Self::Greater => left.order(right)?.is_gt(),
            Self::AtLeast => left.order(right)?.is_ge(),
            Self::Contains => memmem::find(&left.bytes()?, &right.bytes()?).is_some(),
            Self::StartsWith => left.bytes()?.starts_with(&right.bytes()?),
            Self::EndsWith => left.bytes()?.ends_with(&right.bytes()?),
        })
    }
}
