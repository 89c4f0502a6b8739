//! Reads the spec of a `shift`. `levels` has the number of stars of each key on the way to the place being read.

use std::cmp::Reverse;
use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;

use super::each_rule;
use super::keys::{Stars, has, split, unescape};
use crate::json::{Json, Object};

const MOST_SEGMENTS: usize = 32;
const MOST_RULES: usize = 20_000;

#[derive(Default)]
pub struct Rules {
    /// They apply whatever keys the input has.
    pub special: Vec<(Special, Action)>,
    pub literal: IndexMap<String, Action, foldhash::fast::RandomState>,
    /// In the order in which they are tried.
    pub computed: Vec<(Computed, Action)>,
    /// Whether a key might match both kinds. Jolt then goes by the input's order, and else by the spec's.
    pub overlaps: bool,
}

pub enum Special {
    /// `@`
    Value,
    /// `$`
    Key(Reference),
    /// `#text`
    Constant(String),
    /// `@(2,path)`
    Lookup(Lookup),
}

pub enum Computed {
    References(Vec<Piece>),
    Stars(Stars),
}

pub enum Action {
    Descend(Rules),
    Write(Vec<Vec<Segment>>),
}

/// The key that many levels up, or what one of its stars stood for.
#[derive(Clone, Copy)]
pub struct Reference {
    pub up: usize,
    pub star: usize,
}

pub struct Lookup {
    pub up: usize,
    pub path: Vec<Segment>,
}

pub enum Piece {
    Text(String),
    Reference(Reference),
    Lookup(Lookup),
    /// `#2`: how many keys have matched that many levels up.
    Count(usize),
}

pub enum Segment {
    Key(Vec<Piece>),
    Index(Piece),
    End,
}

impl Rules {
    pub fn of_root(spec: &Object) -> Result<Self> {
        ensure!(
            count_rules(spec) <= MOST_RULES,
            "with its alternatives, the spec has more than {MOST_RULES} keys and paths"
        );
        Self::parse(spec, &[0, 0])
    }

    fn parse(spec: &Object, levels: &[usize]) -> Result<Self> {
        ensure!(!spec.is_empty(), "the spec is empty");
        let (mut rules, mut seen, mut computed) = (Self::default(), HashSet::new(), Vec::new());
        each_rule(spec, |keys, value| {
            for key in split(keys, '|') {
                ensure!(seen.insert(key.to_owned()), "the key {key:?} comes twice");
                let action = |stars| Action::parse(value, &[levels, &[stars]].concat());
                if let Some((special, stars)) = Special::parse(key, levels)? {
                    let may_descend = matches!(special, Special::Lookup(_) | Special::Constant(_));
                    ensure!(may_descend || !matches!(value, Json::Object(_)), "`@` and `$` take a path, not an object");
                    rules.special.push((special, action(stars)?));
                } else if has(key, '&') {
                    ensure!(!has(key, '*'), "a key cannot have both `&` and `*`");
                    computed.push((key.to_owned(), Computed::References(pieces(key, levels)?), action(0)?));
                } else if has(key, '*') {
                    let stars = Stars::parse(key);
                    let action = action(stars.count())?;
                    computed.push((key.to_owned(), Computed::Stars(stars), action));
                } else {
                    ensure!(
                        !has(key, '['),
                        r#"a key cannot have `[`: name an index as a key, as in "list": {{"0": ...}}"#
                    );
                    rules.literal.insert(unescape(key), action(0)?);
                }
            }
            Ok(())
        })?;
        computed.sort_by_cached_key(|(key, it, _)| (matches!(it, Computed::Stars(_)), Reverse(key.len()), key.clone()));
        rules.computed = computed.into_iter().map(|(_, key, action)| (key, action)).collect();
        rules.overlaps = rules.computed.iter().any(|(computed, _)| match computed {
            Computed::References(_) => true,
            Computed::Stars(stars) => rules.literal.keys().any(|key| stars.capture(key).is_some()),
        });
        Ok(rules)
    }
}

/// Each alternative has a copy of what follows it, so nested ones multiply. Long text counts as several.
fn count_rules(spec: &Object) -> usize {
    let within = |value: &Json| match value {
        Json::Object(inner) => count_rules(inner),
        paths => paths.children().chain([paths]).filter_map(Json::text).map(|path| 1 + path.len() / 32).sum(),
    };
    spec.iter()
        .map(|(keys, value)| split(keys, '|').count() * (within(value) + 1 + keys.len() / 1024))
        .sum::<usize>()
        .min(MOST_RULES + 1)
}

impl Special {
    /// With the stars of the level that it makes.
    fn parse(key: &str, levels: &[usize]) -> Result<Option<(Self, usize)>> {
        let (parents, mut rest) = (levels.last().copied().unwrap_or(0), key.get(1..).unwrap_or_default());
        let special = match key.chars().next() {
            Some('@') if rest.is_empty() => (Self::Value, parents),
            Some('@') if rest.starts_with('(') => (Self::Lookup(lookup(rest, levels)?), parents),
            Some('@') => (Self::Lookup(lookup(&format!("({rest})"), levels)?), parents),
            Some('#') => (Self::Constant(unescape(rest)), 0),
            Some('$') => {
                let reference = reference(&mut rest, levels)?;
                ensure!(rest.is_empty(), r"write `$`, `$1` or `$(1,2)`, or `\$` for the sign itself");
                (Self::Key(reference), 0)
            }
            _ => return Ok(None),
        };
        Ok(Some(special))
    }
}

impl Action {
    fn parse(value: &Json, levels: &[usize]) -> Result<Self> {
        let destination = |value: &Json| {
            let is_string = matches!(value, Json::Scalar(scalar) if scalar.starts_with('"'));
            let text = value.text().filter(|_| is_string).context("expected a path, a list of paths or an object")?;
            path(text.trim(), levels).with_context(|| format!("the path {text:?}"))
        };
        Ok(match value {
            Json::Object(spec) => Self::Descend(Rules::parse(spec, levels)?),
            Json::Null => Self::Write(Vec::new()),
            Json::Array(paths) => Self::Write(paths.iter().map(destination).collect::<Result<_>>()?),
            path => Self::Write(vec![destination(path)?]),
        })
    }
}

/// Up to the first of `ends` that is neither escaped nor in parentheses.
fn until<'a>(text: &'a str, ends: &[char]) -> (&'a str, &'a str) {
    let (mut depth, mut is_escaped) = (0_usize, false);
    let end = text.find(|letter| {
        let is_end = !is_escaped && depth == 0 && ends.contains(&letter);
        match letter {
            '(' if !is_escaped => depth += 1,
            ')' if !is_escaped => depth = depth.saturating_sub(1),
            _ => {}
        }
        is_escaped = letter == '\\' && !is_escaped;
        is_end
    });
    text.split_at(end.unwrap_or(text.len()))
}

fn path(mut text: &str, levels: &[usize]) -> Result<Vec<Segment>> {
    let mut segments = Vec::new();
    while !text.is_empty() {
        if let Some(rest) = text.strip_prefix('.') {
            text = rest;
        } else if let Some(rest) = text.strip_prefix('[') {
            let (inside, rest) = until(rest, &[']']);
            text = rest.strip_prefix(']').context("a `[` is not closed")?;
            segments.push(if inside.is_empty() { Segment::End } else { Segment::Index(index(inside, levels)?) });
        } else {
            let key;
            (key, text) = until(text, &['.', '[']);
            segments.push(Segment::Key(match key.strip_prefix('@') {
                Some(rest) => vec![Piece::Lookup(lookup(rest, levels)?)],
                None => pieces(key, levels)?,
            }));
        }
        ensure!(segments.len() <= MOST_SEGMENTS, "it has more than {MOST_SEGMENTS} parts");
    }
    Ok(segments)
}

fn index(text: &str, levels: &[usize]) -> Result<Piece> {
    let mut rest = text.get(1..).unwrap_or_default();
    let piece = match text.chars().next() {
        Some('@') => return lookup(rest, levels).map(Piece::Lookup),
        Some('&') => Piece::Reference(reference(&mut rest, levels)?),
        Some('#') => Piece::Count(reference(&mut rest, levels)?.up),
        _ if text.parse::<usize>().is_ok() => return Ok(Piece::Text(text.to_owned())),
        _ => bail!("an index is a number, or begins with `&`, `#` or `@`"),
    };
    ensure!(rest.is_empty(), "{rest:?} follows an index");
    Ok(piece)
}

fn pieces(key: &str, levels: &[usize]) -> Result<Vec<Piece>> {
    if let Some(sign) = ['*', '@', '$'].into_iter().find(|sign| has(key, *sign)) {
        bail!(r"`{sign}` has no meaning here: write `\{sign}` for the sign itself");
    }
    let mut pieces = Vec::new();
    for (place, mut part) in split(key, '&').enumerate() {
        if place > 0 {
            pieces.push(Piece::Reference(reference(&mut part, levels)?));
        }
        pieces.extend((!part.is_empty()).then(|| Piece::Text(unescape(part))));
    }
    Ok(pieces)
}

/// Takes what follows a `&`, `$` or `#`: nothing, `1`, `(1)` or `(1,2)`.
fn reference(text: &mut &str, levels: &[usize]) -> Result<Reference> {
    let numbers;
    (numbers, *text) = match text.strip_prefix('(') {
        Some(inside) => inside.split_once(')').context("a `(` is not closed")?,
        None => text.split_at(text.find(|it: char| !it.is_ascii_digit()).unwrap_or(text.len())),
    };
    let (up, star) = numbers.split_once(',').unwrap_or((numbers, ""));
    let (up, star) = (number(up)?, number(star)?);
    let stars = levels.iter().rev().nth(up).with_context(|| format!("there is no key {up} levels up"))?;
    ensure!(star <= *stars, "the key {up} levels up has no star number {star}");
    Ok(Reference { up, star })
}

fn number(text: &str) -> Result<usize> {
    if text.is_empty() { Ok(0) } else { text.trim().parse().ok().with_context(|| format!("{text:?} is not a number")) }
}

/// What follows an `@`.
fn lookup(text: &str, levels: &[usize]) -> Result<Lookup> {
    ensure!(!text.is_empty(), r"in a path, `@` needs a key behind it: write `\@` for the sign itself");
    ensure!(!has(text, '@'), "one `@` cannot be inside another");
    let inside = text.strip_prefix('(').map_or(Some(text), |it| it.strip_suffix(')')).context("a `(` is not closed")?;
    let is_raised = inside.starts_with(|it: char| it.is_ascii_digit());
    let (up, way) = if is_raised { inside.split_once(',').unwrap_or((inside, "")) } else { ("", inside) };
    let path = path(way, levels)?;
    ensure!(!path.iter().any(|segment| matches!(segment, Segment::End)), "`[]` cannot be looked up");
    Ok(Lookup { up: number(up)?, path })
}
