//! The functions of expressions.

use std::ops::RangeInclusive;

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use jiff::fmt::strtime;
use jiff::tz::TimeZone;
use md5::{Digest, Md5};
use memchr::memmem;
use percent_encoding::{percent_decode, percent_encode};
use ring::digest;

use super::tree::{Expression, Scope, TOO_LONG};
use super::value::Value;
use super::{Pattern, check_size};
use crate::document::names::unknown;
use crate::text::RESERVED_IN_URLS;

const ANY: usize = usize::MAX;

type Plain = fn(&[Value]) -> Result<Value<'static>>;
type Prepare = fn(&[Expression]) -> Result<Function>;

/// A missing argument makes the result missing, except in the first four.
#[derive(Clone, Debug)]
enum Function {
    Exists,
    IsNumber,
    Default,
    If,
    Plain(Plain),
    Hash(fn(&[u8]) -> Vec<u8>),
    Capture(Pattern),
    Date { format: String, zone: TimeZone, is_now: bool },
}

const PLAIN: &[(&str, RangeInclusive<usize>, Plain)] = &[
    ("upper", 1..=1, |it| Ok(it[0].text()?.to_uppercase().into())),
    ("lower", 1..=1, |it| Ok(it[0].text()?.to_lowercase().into())),
    ("trim", 1..=1, |it| Ok(it[0].text()?.trim().to_owned().into())),
    ("length", 1..=1, |it| Ok(Value::integer(it[0].text()?.chars().count() as u64))),
    ("substring", 2..=3, substring),
    ("field", 3..=3, field),
    ("replace", 3..=3, replace),
    ("pad", 2..=2, |it| Ok(format!("{:0>1$}", it[0].text()?, it[1].whole::<u8>()?.into()).into())),
    ("concat", 1..=ANY, |it| Ok(it.iter().map(Value::bytes).collect::<Result<Vec<_>>>()?.concat().into())),
    ("text", 1..=1, |it| Ok(it[0].bytes()?.into_owned().into())),
    ("number", 1..=1, |it| it[0].number().map(Value::Number)),
    ("abs", 1..=1, |it| it[0].number()?.abs().map(Value::Number).context(TOO_LONG)),
    ("floor", 1..=1, |it| it[0].number()?.floor().map(Value::Number).context(TOO_LONG)),
    ("round", 1..=2, |it| {
        let places = it.get(1).map_or(Ok(0), Value::whole)?;
        it[0].number()?.round(places).map(Value::Number).context(TOO_LONG)
    }),
    ("mime", 1..=1, |it| Ok(mime(&it[0].bytes()?).to_owned().into())),
    ("json", 1..=1, |it| {
        let quoted = serde_json::to_vec(&it[0].text()?)?;
        Ok(quoted[1..quoted.len() - 1].to_vec().into())
    }),
    ("xml", 1..=1, |it| Ok(crate::text::escape_markup(&it[0].text()?).into())),
    ("url", 1..=1, |it| Ok(percent_encode(&it[0].bytes()?, RESERVED_IN_URLS).to_string().into())),
    ("from_url", 1..=1, |it| Ok(Vec::from_iter(percent_decode(&it[0].bytes()?)).into())),
    ("base64", 1..=1, |it| Ok(BASE64_STANDARD.encode(it[0].bytes()?).into())),
    ("from_base64", 1..=1, |it| {
        let mut digits = it[0].bytes()?.into_owned();
        digits.retain(|byte| !byte.is_ascii_whitespace());
        Ok(BASE64_STANDARD.decode(digits).context("the text is not base64")?.into())
    }),
    ("uuid", 0..=0, |_| Ok(uuid(rand::random()).into())),
];

/// Those that work on expressions rather than values, or that check some arguments beforehand.
const SPECIAL: &[(&str, RangeInclusive<usize>, Prepare)] = &[
    ("exists", 1..=1, |_| Ok(Function::Exists)),
    ("is_number", 1..=1, |_| Ok(Function::IsNumber)),
    ("default", 2..=ANY, |_| Ok(Function::Default)),
    ("if", 3..=3, |_| Ok(Function::If)),
    ("hash", 1..=2, |it| hasher(constant(it, 1, "the algorithm")?.as_deref().unwrap_or("sha256"))),
    ("capture", 2..=2, |it| Pattern::parse(&constant(it, 1, "the regex")?.unwrap_or_default()).map(Function::Capture)),
    ("date", 1..=3, |it| date(it, false)),
    ("now", 1..=2, |it| date(it, true)),
];

#[derive(Clone, Debug)]
pub struct Call {
    function: Function,
    arguments: Vec<Expression>,
}

impl Call {
    pub fn new(name: &str, arguments: Vec<Expression>) -> Result<Self> {
        let function = if let Some((_, count, plain)) = PLAIN.iter().find(|it| it.0 == name) {
            check_count(name, count, arguments.len()).map(|()| Function::Plain(*plain))?
        } else if let Some((_, count, prepare)) = SPECIAL.iter().find(|it| it.0 == name) {
            check_count(name, count, arguments.len()).and_then(|()| prepare(&arguments))?
        } else {
            bail!(unknown("function", name, PLAIN.iter().map(|it| it.0).chain(SPECIAL.iter().map(|it| it.0))));
        };
        Ok(Self { function, arguments })
    }

    pub fn value<'a>(&'a self, scope: &Scope<'a>) -> Result<Value<'a>> {
        let argument = |index: usize| self.arguments[index].value(scope);
        let unless_missing = |index, then: &dyn Fn(Value) -> Result<Value<'static>>| match argument(index)? {
            Value::Missing(name) => Ok(Value::Missing(name)),
            value => then(value),
        };
        match &self.function {
            Function::Exists => Ok(Value::Bool(!argument(0)?.is_missing())),
            Function::IsNumber => Ok(Value::Bool(argument(0)?.as_number().is_some())),
            Function::If => argument(if argument(0)?.truth()? { 1 } else { 2 }),
            Function::Default => {
                let last = self.arguments.len() - 1;
                let found = (0..last).map(argument).find(|value| !matches!(value, Ok(Value::Missing(_))));
                found.unwrap_or_else(|| argument(last))
            }
            Function::Plain(plain) => self.apply(*plain, scope),
            Function::Hash(hash) => unless_missing(0, &|value| Ok(hex(&hash(&value.bytes()?)).into())),
            Function::Capture(pattern) => {
                unless_missing(0, &|value| Ok(pattern.capture(&value.bytes()?).unwrap_or_default().to_vec().into()))
            }
            Function::Date { format, zone, .. } if self.arguments.len() == 3 => unless_missing(2, &|seconds| {
                let seconds = Value::Number(seconds.number()?.floor().context(TOO_LONG)?);
                format_time(format, zone, Some(seconds.whole()?))
            }),
            Function::Date { format, zone, is_now } => {
                let seconds = scope.message.decoded().timestamp.filter(|_| !is_now);
                format_time(format, zone, seconds.map(u64::cast_signed))
            }
        }
    }

    fn apply<'a>(&'a self, plain: Plain, scope: &Scope<'a>) -> Result<Value<'a>> {
        let size = |value: &Value| if let Value::Text(text) = value { text.len() } else { 0 };
        let (mut values, mut total) = (Vec::with_capacity(self.arguments.len()), 0);
        for argument in &self.arguments {
            let value = argument.value(scope)?;
            if value.is_missing() {
                return Ok(value);
            }
            total += size(&value);
            check_size(total)?;
            values.push(value);
        }
        let result = plain(&values)?;
        check_size(size(&result)).map(|()| result)
    }
}

fn check_count(name: &str, wanted: &RangeInclusive<usize>, given: usize) -> Result<()> {
    let count = match (*wanted.start(), *wanted.end()) {
        _ if wanted.contains(&given) => return Ok(()),
        (1, 1) => "1 argument".to_owned(),
        (least, ANY) => format!("{least} or more arguments"),
        (least, most) if least == most => format!("{least} arguments"),
        (least, most) => format!("{least} to {most} arguments"),
    };
    bail!("`{name}` takes {count}, not {given}")
}

fn constant(arguments: &[Expression], index: usize, what: &str) -> Result<Option<String>> {
    match arguments.get(index) {
        None => Ok(None),
        Some(Expression::Constant(text @ Value::Text(_))) => Ok(Some(text.text()?.into_owned())),
        Some(_) => bail!("{what}, argument {}, must be text in quotes", index + 1),
    }
}

fn hasher(algorithm: &str) -> Result<Function> {
    fn by(algorithm: &'static digest::Algorithm, bytes: &[u8]) -> Vec<u8> {
        digest::digest(algorithm, bytes).as_ref().to_vec()
    }
    Ok(Function::Hash(match algorithm.to_ascii_lowercase().replace('-', "").as_str() {
        "md5" => |bytes| Md5::digest(bytes).to_vec(),
        "sha1" => |bytes| by(&digest::SHA1_FOR_LEGACY_USE_ONLY, bytes),
        "sha256" => |bytes| by(&digest::SHA256, bytes),
        "sha512" => |bytes| by(&digest::SHA512, bytes),
        _ => bail!("{algorithm:?} is not md5, sha1, sha256 or sha512"),
    }))
}

fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.filter_map(|digit| char::from_digit(digit.into(), 16)).collect()
}

fn date(arguments: &[Expression], is_now: bool) -> Result<Function> {
    let format = constant(arguments, 0, "the format")?.unwrap_or_default();
    let zone = constant(arguments, 1, "the time zone")?.map_or(Ok(TimeZone::UTC), |name| TimeZone::get(&name))?;
    ensure!(format.contains('%'), "the format {format:?} has no field: write it as in '%Y-%m-%d %H:%M:%S'");
    format_time(&format, &zone, None).with_context(|| format!("the format {format:?} is not valid"))?;
    Ok(Function::Date { format, zone, is_now })
}

fn format_time(format: &str, zone: &TimeZone, seconds: Option<i64>) -> Result<Value<'static>> {
    let time =
        |seconds| Timestamp::from_second(seconds).map_err(|_| anyhow!("{seconds} is not a time in seconds since 1970"));
    let time = seconds.map_or_else(|| Ok(Timestamp::now()), time)?;
    Ok(strtime::format(format, &time.to_zoned_datetime(zone.clone()))?.into())
}

/// A negative place counts from the end.
fn place(index: &Value, length: impl FnOnce() -> usize) -> Result<Option<usize>> {
    let index: isize = index.whole()?;
    Ok(usize::try_from(index).ok().or_else(|| length().checked_add_signed(index)))
}

fn substring(arguments: &[Value]) -> Result<Value<'static>> {
    let text = arguments[0].text()?;
    let place = |index| place(index, || text.chars().count()).map(Option::unwrap_or_default);
    let (start, end) = (place(&arguments[1])?, arguments.get(2).map_or(Ok(usize::MAX), place)?);
    Ok(String::from_iter(text.chars().take(end).skip(start)).into())
}

fn field(arguments: &[Value]) -> Result<Value<'static>> {
    let (text, separator) = (arguments[0].text()?, arguments[1].text()?);
    ensure!(!separator.is_empty(), "the separator is empty");
    let index = place(&arguments[2], || text.split(&*separator).count())?;
    Ok(index.and_then(|index| text.split(&*separator).nth(index)).unwrap_or_default().to_owned().into())
}

fn replace(arguments: &[Value]) -> Result<Value<'static>> {
    let (text, old, new) = (arguments[0].bytes()?, arguments[1].bytes()?, arguments[2].bytes()?);
    ensure!(!old.is_empty(), "the text to replace is empty");
    let (mut result, mut copied) = (Vec::with_capacity(text.len()), 0);
    for start in memmem::find_iter(&text, &old) {
        result.extend_from_slice(&text[copied..start]);
        result.extend_from_slice(&new);
        check_size(result.len())?;
        copied = start + old.len();
    }
    result.extend_from_slice(&text[copied..]);
    Ok(result.into())
}

fn mime(content: &[u8]) -> &'static str {
    let is_json =
        |text: &str| text.trim_start().starts_with(['{', '[']) && crate::json::validate(text.as_bytes()).is_ok();
    let is_binary = |letter: char| letter.is_ascii_control() && !letter.is_ascii_whitespace() && letter != '\x1b';
    let text = str::from_utf8(content).ok().filter(|text| !text.contains(is_binary));
    // Some signatures are two letters, such as `BM` and `MZ`, with which text may well begin.
    let is_textual = |kind: &infer::Type| {
        kind.matcher_type() == infer::MatcherType::Text || matches!(kind.extension(), "pdf" | "ps" | "rtf" | "pem")
    };
    match (infer::get(content).filter(|kind| text.is_none() || is_textual(kind)), text) {
        (Some(kind), _) => kind.mime_type(),
        (None, Some(text)) if is_json(text.trim_start_matches('\u{feff}')) => "application/json",
        (None, Some(_)) => "text/plain",
        (None, None) => "application/octet-stream",
    }
}

/// Of version 4.
fn uuid(mut random: [u8; 16]) -> String {
    (random[6], random[8]) = (random[6] & 0x0f | 0x40, random[8] & 0x3f | 0x80);
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex(&random[part])).join("-")
}
