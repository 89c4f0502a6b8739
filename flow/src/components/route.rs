//! Chooses each message's output.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::sync::Arc;

use aho_corasick::AhoCorasick;
use anyhow::{Context as _, Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::component::{Category, Component, Context, FAILURE, Message, Outcome, Output, Part, Transform};
use crate::expression::{Condition, Pattern, Template};
use crate::named::Named;
use crate::text::without_mark;

const UNMATCHED: &str = "unmatched";

/// Sends each message to a named output, by conditions, regexes, word lists or weights.
///
/// Give one of those four: its names are the outputs, and are tried in their order. What none takes goes to `unmatched`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Route {
    /// Outputs with a condition each, such as `status >= 500`.
    conditions: Named<Condition>,
    /// Outputs with a regex each, which may match anywhere in the subject.
    regex: Named<Pattern>,
    /// Outputs with a list of words or phrases each, separated by commas or line breaks.
    words: Named<String>,
    /// Outputs with their shares of the messages, as whole numbers. There is then no `unmatched`.
    weights: Named<u32>,
    /// Whether a message goes to the `first` output that takes it, or a copy to `all` that do.
    to: Reach,
    /// What `regex` and `words` look at, such as `${user_agent}`. The default is the body.
    subject: Option<Template>,
    /// Whether one of `words` must be a whole `word`, may be any `part` of the subject, or must be the `whole` subject.
    word_match: WordMatch,
    /// For `words`. A regex begins with `(?i)` for that.
    ignore_case: bool,
}

#[derive(Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Reach {
    #[default]
    First,
    All,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum WordMatch {
    #[default]
    Word,
    Part,
    Whole,
}

#[async_trait]
impl Component for Route {
    const TYPE: &str = "route";
    const CATEGORY: Category = Category::Route;
    const OUTPUTS: &[&str] = &[UNMATCHED];

    fn outputs(&self) -> Vec<String> {
        self.names().chain(self.weights.is_empty().then_some(UNMATCHED)).map(str::to_owned).collect()
    }

    fn check(&self, _has_input: bool) -> Result<()> {
        let counts = [self.conditions.len(), self.regex.len(), self.words.len(), self.weights.len()];
        ensure!(
            counts.iter().filter(|count| **count > 0).count() == 1,
            "give one of conditions, regex, words and weights"
        );
        ensure!(
            !self.names().any(|name| [UNMATCHED, FAILURE].contains(&name)),
            "no route can be named {UNMATCHED} or {FAILURE}"
        );
        ensure!(self.subject.is_none() || self.regex.len() + self.words.len() > 0, "subject is for regex and words");
        let is_for_words = self.ignore_case || self.word_match != WordMatch::default();
        ensure!(!is_for_words || !self.words.is_empty(), "ignore_case and word_match are for words");
        ensure!(self.weights.is_empty() || self.to == Reach::First, "with weights, a message goes to one output");
        ensure!(self.weights.is_empty() || self.weights.iter().any(|(_, weight)| *weight > 0), "all weights are 0");
        self.words
            .iter()
            .try_for_each(|(name, list)| words(list).next().map(drop).with_context(|| format!("words.{name} is empty")))
    }

    async fn open(self: Arc<Self>, _context: Context) -> Result<Part> {
        if !self.weights.is_empty() {
            let mut shares = Shares(self.weights.iter().map(|(_, weight)| (i64::from(*weight), 0)).collect());
            return Ok(Part::transform(move |_: &Message| Ok(Outcome::Route(shares.next()))));
        }
        tokio::task::spawn_blocking(|| Routing::new(self)).await?.map(Part::transform)
    }
}

impl Route {
    fn names(&self) -> impl Iterator<Item = &str> {
        self.conditions.names().chain(self.regex.names()).chain(self.words.names()).chain(self.weights.names())
    }

    fn folded<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        if self.ignore_case { String::from_utf8_lossy(text).to_lowercase().into_bytes().into() } else { text.into() }
    }
}

fn words(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', '\n']).map(str::trim).filter(|word| !word.is_empty())
}

struct Routing {
    settings: Arc<Route>,
    lists: Vec<AhoCorasick>,
    unmatched: Output,
}

impl Routing {
    fn new(settings: Arc<Route>) -> Result<Self> {
        let list = |(_, list): &(_, String)| AhoCorasick::new(words(list).map(|word| settings.folded(word.as_bytes())));
        let lists = settings.words.iter().map(list).collect::<Result<_, _>>()?;
        Ok(Self { lists, unmatched: settings.names().count(), settings })
    }

    fn choose(&self, message: &Message, takes: impl Fn(Output) -> Result<bool>) -> Result<Outcome> {
        let mut takers =
            (0..self.unmatched).filter_map(|output| takes(output).map(|it| it.then_some(output)).transpose());
        let first = takers.next().unwrap_or(Ok(self.unmatched))?;
        let others = if self.settings.to == Reach::All { takers.collect::<Result<_>>()? } else { Vec::new() };
        if others.is_empty() {
            return Ok(Outcome::Route(first));
        }
        let message = message.clone();
        Ok(Outcome::Fork(Box::new([first].into_iter().chain(others).map(move |output| (output, message.clone())))))
    }
}

impl Transform for Routing {
    fn apply(&mut self, message: &Message) -> Result<Outcome> {
        let Route { conditions, regex, subject, word_match, .. } = &*self.settings;
        if !conditions.is_empty() {
            return self.choose(message, |output| conditions[output].1.holds(message));
        }
        let subject = Template::or_body(subject.as_ref(), message)?;
        let text = self.settings.folded(without_mark(&subject)?);
        self.choose(message, |output| match self.lists.get(output) {
            Some(list) => Ok(word_match.finds(list, &text)),
            None => Ok(regex[output].1.is_match(&text)),
        })
    }
}

impl WordMatch {
    fn finds(self, list: &AhoCorasick, text: &[u8]) -> bool {
        let text = text.trim_ascii();
        let is_in_word = |letter: char| letter.is_alphanumeric() || letter == '_';
        list.find_overlapping_iter(text).any(|found| match self {
            Self::Part => true,
            Self::Whole => found.len() == text.len(),
            Self::Word => {
                // A character has up to four bytes.
                let before = &text[found.start().saturating_sub(4)..found.start()];
                let after = &text[found.end()..text.len().min(found.end() + 4)];
                !String::from_utf8_lossy(before).ends_with(is_in_word)
                    && !String::from_utf8_lossy(after).starts_with(is_in_word)
            }
        })
    }
}

/// Each output's weight and credit. They take turns as evenly as their weights allow.
struct Shares(Vec<(i64, i64)>);

impl Shares {
    fn next(&mut self) -> Output {
        self.0.iter_mut().for_each(|(weight, credit)| *credit += *weight);
        let richest = (0..self.0.len()).min_by_key(|output| Reverse(self.0[*output].1)).unwrap_or(0);
        self.0[richest].1 -= self.0.iter().map(|(weight, _)| weight).sum::<i64>();
        richest
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn words_are_found_as_asked() {
        for (word_match, body, is_found) in [
            ("word", "the CAFÉ\r\n", true),
            ("word", "«cat»", true),
            ("word", "cats and écat", false),
            ("word", "catalog, then out of stock.", true),
            ("part", "catalog", true),
            ("whole", "\u{feff}Cat\r\n", true),
            ("whole", "a cat", false),
        ] {
            let settings =
                json!({"words": {"a": "cat, Café\r\nout of stock"}, "word_match": word_match, "ignore_case": true});
            let outcome = Routing::new(Arc::new(from_value(settings).unwrap())).unwrap().apply(&Message::new(body));
            assert_eq!(matches!(outcome, Ok(Outcome::Route(0))), is_found, "{body}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(100))]

        #[test]
        fn each_round_gives_every_output_its_weight(weights in prop::collection::vec(0..9_i64, 1..6)) {
            let mut shares = Shares(weights.iter().map(|weight| (*weight, 0)).collect());
            for _ in 0..3 {
                let mut counts = vec![0; weights.len()];
                (0..weights.iter().sum()).for_each(|_: i64| counts[shares.next()] += 1);
                prop_assert_eq!(&counts, &weights);
            }
        }
    }
}
