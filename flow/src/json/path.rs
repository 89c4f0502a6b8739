//! JSONPath, as in RFC 9535. A path of names and indexes is followed through the text, without building a tree.

use std::borrow::Cow;
use std::ptr;

use anyhow::{Result, anyhow, ensure};
use foldhash::HashMap;
use nom::Parser;
use nom::branch::alt;
use nom::bytes::complete::{is_not, take_while1};
use nom::character::complete::{char, isize};
use nom::multi::many0;
use nom::sequence::{delimited, preceded};
use serde_json::Value;

use super::{Json, each_member, elements};
use crate::expression::written_as_text;

const MOST_SOURCE_BYTES: usize = 1024;
/// The library's parser recurses, and tries each level several times.
const MOST_NESTING: usize = 6;
/// How often the lists of a path, such as `[0,0]`, may choose one value.
const MOST_REPEATS: usize = 256;
const MOST_CHOSEN: usize = 4_000_000;
/// The library compares numbers as floats, which would take longer ids for their neighbours.
const MOST_DIGITS: usize = 15;

#[derive(Clone, Debug)]
pub struct JsonPath {
    source: String,
    way: Way,
}

#[derive(Clone, Debug)]
enum Way {
    Steps(Vec<Step>),
    Query { query: serde_json_path::JsonPath, is_singular: bool, repeats: usize },
}

#[derive(Clone, Debug)]
enum Step {
    Name(String),
    Index(isize),
}

written_as_text!(JsonPath => "jsonpath");

impl JsonPath {
    pub fn parse(source: &str) -> Result<Self> {
        let way = match steps(source.trim()) {
            Some(("", steps)) => Way::Steps(steps),
            _ => query(source.trim())?,
        };
        Ok(Self { source: source.to_owned(), way })
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// As JSON. A path that can choose several values gives an array of them, of up to `most` bytes.
    pub fn find<'a>(&self, valid: &'a str, most: usize) -> Result<Option<Cow<'a, str>>> {
        match &self.way {
            Way::Steps(steps) => {
                let follow = |value: Option<&'a str>, step: &Step| value.map_or(Ok(None), |value| step.follow(value));
                Ok(steps.iter().try_fold(Some(valid), follow)?.map(Cow::from))
            }
            Way::Query { query, is_singular, repeats } => {
                let (exact, mut out) = (Json::of(valid)?, Vec::new());
                ensure!(repeats * count_values(&exact) <= MOST_CHOSEN, "the JSON is too large for the path's lists");
                match run(query, &exact)[..] {
                    [] => return Ok(None),
                    [only] if *is_singular => only.write(&mut out, most)?,
                    ref all => Json::write_array(all.iter().copied(), &mut out, most)?,
                }
                Ok(Some(String::from_utf8(out)?.into()))
            }
        }
    }
}

impl Step {
    fn follow<'a>(&self, value: &'a str) -> Result<Option<&'a str>> {
        let mut found = None;
        match self {
            Self::Name(wanted) if value.starts_with('{') => {
                each_member(value, |name, member| found = (name == *wanted).then_some(member).or(found))?;
            }
            Self::Index(index) if value.starts_with('[') => {
                let index = usize::try_from(*index).ok().or_else(|| elements(value).count().checked_add_signed(*index));
                found = index.and_then(|index| elements(value).nth(index));
            }
            _ => {}
        }
        Ok(found)
    }
}

/// Beyond the RFC, a name after a dot may have `-`, `@` and `:`, as other tools allow. Returns what follows them too.
fn steps(source: &str) -> Option<(&str, Vec<Step>)> {
    let dotted = preceded(char('.'), take_while1(|it: char| it.is_alphanumeric() || "_-@:".contains(it)));
    let quoted =
        alt((delimited(char('\''), is_not("'\\"), char('\'')), delimited(char('"'), is_not("\"\\"), char('"'))));
    let name = alt((dotted, delimited(char('['), quoted, char(']')))).map(|name: &str| Step::Name(name.to_owned()));
    let step = alt((name, delimited(char('['), isize, char(']')).map(Step::Index)));
    let parsed: nom::IResult<_, _, ()> = preceded(char('$'), many0(step)).parse_complete(source);
    parsed.ok()
}

fn query(source: &str) -> Result<Way> {
    let repeats = check_effort(source)?;
    let invalid = |error| anyhow!("`{source}` is not a JSONPath, such as `$.items[0].price`: {error}");
    let query = serde_json_path::JsonPath::parse(source).map_err(invalid)?;
    // Only a path that chooses one value at most may be compared.
    Ok(Way::Query {
        query,
        repeats,
        is_singular: serde_json_path::JsonPath::parse(&format!("$[?{source}==0]")).is_ok(),
    })
}

/// The library has no limits of its own. Returns how often the path may choose one value.
fn check_effort(source: &str) -> Result<usize> {
    ensure!(source.len() <= MOST_SOURCE_BYTES, "the path is longer than {MOST_SOURCE_BYTES} bytes");
    let (mut open, mut repeats, mut descents) = (Vec::<usize>::new(), 1_usize, 0);
    let mut letters = source.chars().peekable();
    while let Some(letter) = letters.next() {
        match letter {
            '\'' | '"' => {
                while let Some(inner) = letters.next().filter(|inner| *inner != letter) {
                    letters.next_if(|_| inner == '\\');
                }
            }
            '[' | '(' => open.push(1),
            ',' => open.last_mut().into_iter().for_each(|choices| *choices += 1),
            ']' => repeats = repeats.saturating_mul(open.pop().unwrap_or(1)),
            ')' => drop(open.pop()),
            '$' if !open.is_empty() => {
                let path = String::from_iter(['$'].into_iter().chain(letters.clone()));
                let is_plain = steps(&path).is_some_and(|(rest, _)| !rest.trim_start().starts_with(['.', '[']));
                ensure!(is_plain, "in a filter, a path from `$` may have only names and indexes");
            }
            '0'..='9' => {
                let digits = 1 + std::iter::from_fn(|| letters.next_if(char::is_ascii_digit)).count();
                ensure!(digits <= MOST_DIGITS, "a number in a path may have up to {MOST_DIGITS} digits");
            }
            '.' if letters.next_if_eq(&'.').is_some() => descents += 1,
            _ => {}
        }
        ensure!(open.len() <= MOST_NESTING, "the path has brackets more than {MOST_NESTING} deep");
    }
    ensure!(descents <= 1, "a path may have only one `..`");
    ensure!(repeats <= MOST_REPEATS, "the path's lists make more than {MOST_REPEATS} combinations");
    Ok(repeats)
}

fn count_values(json: &Json) -> usize {
    1 + json.children().map(count_values).sum::<usize>()
}

/// The library chooses among values whose numbers are rounded, so each is traced back to its original.
fn run<'a>(query: &serde_json_path::JsonPath, exact: &'a Json<'a>) -> Vec<&'a Json<'a>> {
    let rounded = round(exact);
    let chosen = query.query(&rounded);
    let mut originals = chosen.iter().map(|&value| (ptr::from_ref(value), None)).collect();
    trace(&rounded, exact, &mut originals);
    chosen.iter().filter_map(|&value| *originals.get(&ptr::from_ref(value))?).collect()
}

fn round(exact: &Json) -> Value {
    match exact {
        Json::Null => Value::Null,
        Json::Scalar(scalar) => serde_json::from_str(scalar).unwrap_or_default(),
        Json::Array(items) => items.iter().map(round).collect(),
        Json::Object(object) => object.iter().map(|(name, value)| (name.clone(), round(value))).collect(),
    }
}

fn trace<'a>(rounded: &Value, exact: &'a Json<'a>, originals: &mut HashMap<*const Value, Option<&'a Json<'a>>>) {
    originals.entry(rounded).and_modify(|original| *original = Some(exact));
    let members = rounded.as_object().into_iter().flat_map(|object| object.values());
    for (rounded, exact) in rounded.as_array().into_iter().flatten().chain(members).zip(exact.children()) {
        trace(rounded, exact, originals);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ORDER: &str = r#"{"id": 12345678901234567890123, "user-id": "x", "a\"b": [1], "caf\u00e9": 2, "user-id": "y",
        "items": [{"sku": "a", "price": 1.10}, {"sku": "b", "price": 20.000000000000000001}]}"#;

    #[test]
    fn values_are_found_as_they_were_written() {
        for (path, expected) in [
            ("$.id", Some("12345678901234567890123")),
            ("$.user-id", Some(r#""y""#)),
            ("$.café", Some("2")),
            ("$['items'][-2].price", Some("1.10")),
            (r#"$["a\"b"][0]"#, Some("1")),
            ("$..price", Some("[1.10,20.000000000000000001]")),
            ("$.items[?(@.price > 10)].sku", Some(r#"["b"]"#)),
            ("$.items[?@.sku == $.items[1].sku].sku", Some(r#"["b"]"#)),
            ("$.items[2]", None),
            ("$.items[-3]", None),
            ("$.id.more", None),
            ("$..nothing", None),
        ] {
            assert_eq!(JsonPath::parse(path).unwrap().find(ORDER, 100).unwrap().as_deref(), expected, "{path}");
        }
        assert!(
            JsonPath::parse("$..*").unwrap().find(ORDER, 100).unwrap_err().to_string().contains("larger than 100B")
        );
    }

    #[test]
    fn paths_that_are_wrong_or_would_explode_are_refused() {
        for (path, cause) in [
            ("items", "is not a JSONPath"),
            ("$..a..b", "only one"),
            ("$[?$[?@]]", "only names and indexes"),
            ("$[?@.id == 9007199254740993]", "15 digits"),
            (&format!("${}", "[*,*]".repeat(9)), "combinations"),
            (&format!("$[?{}@.a{}]", "(".repeat(400), ")".repeat(400)), "deep"),
        ] {
            assert!(JsonPath::parse(path).unwrap_err().to_string().contains(cause), "{path}");
        }
    }
}
