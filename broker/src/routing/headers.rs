//! A headers exchange compares a message's headers with the arguments of its bindings.
//!
//! Each binding is filed under conditions of which a message must meet one, so only those are compared.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use leveret_protocol::{FieldTable, FieldValue, Properties, RawTable, RawValue};
use smallvec::SmallVec;

use super::bag::Bag;
use crate::Error;
use crate::meta::{Plain, Target};

const MODE: &str = "x-match";
const MODES: [&str; 4] = ["all", "any", "all-with-x", "any-with-x"];
/// Headers are searched in place if they are this short, and otherwise this many times before they are indexed.
const SHORT_HEADERS: usize = 256;
const SEARCHES_BEFORE_INDEX: usize = 32;

#[derive(Clone, Default)]
pub struct Headers {
    /// By the hash of a condition.
    filed: imbl::GenericHashMap<u64, Bag<Arc<Rule>>, RandomState, imbl::shared_ptr::DefaultSharedPtr>,
    hasher: RandomState,
    /// Whether a header's mere presence has ever been a condition.
    minds_presence: bool,
}

/// Where a binding without conditions is filed.
const ALWAYS: u64 = 0;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rule {
    target: Target,
    any: bool,
    wanted: FieldTable,
}

pub fn check_arguments(arguments: &FieldTable) -> Result<(), Error> {
    let Some(mode) = arguments.get(MODE) else { return Ok(()) };
    Err(Error::precondition_failed(match mode.as_str() {
        Some(mode) if MODES.contains(&mode) => return Ok(()),
        Some(mode) => {
            format!("Invalid x-match field value <<\"{mode}\">>; expected all, any, all-with-x, or any-with-x")
        }
        None => format!("Invalid x-match field type {} (value {}); expected longstr", mode.type_name(), Plain(mode)),
    }))
}

impl Headers {
    pub fn add(&mut self, arguments: &FieldTable, target: Target) {
        let rule = Rule::new(arguments, target);
        self.minds_presence |= rule.wanted.iter().any(|(_, value)| *value == FieldValue::Void);
        let mut places = self.places_for(&rule);
        if !rule.any {
            // Any one will do, and the rarest keeps out the most messages.
            places = Vec::from_iter(places.into_iter().min_by_key(|place| self.filed.get(place).map_or(0, Bag::len)));
        }
        places.into_iter().for_each(|place| self.filed.entry(place).or_default().add(rule.clone()));
    }

    pub fn remove(&mut self, arguments: &FieldTable, target: &Target) {
        let rule = Rule::new(arguments, target.clone());
        for place in self.places_for(&rule) {
            let Some(rules) = self.filed.get_mut(&place).filter(|rules| rules.contains(&rule)) else { continue };
            rules.remove(&rule);
            if rules.is_empty() {
                self.filed.remove(&place);
            }
            if !rule.any {
                return;
            }
        }
    }

    pub fn find<'t>(&'t self, properties: &[u8], found: &mut impl FnMut(&'t Target)) {
        let (headers, mut places) = (Properties::headers_in(properties), SmallVec::<[u64; 16]>::new());
        places.push(ALWAYS);
        for (name, value) in headers.entries() {
            places.extend(self.place_of_header(name, value));
            places.extend(self.minds_presence.then(|| self.place_of(name, &FieldValue::Void)));
        }
        // A header may be repeated, and a binding be in many places.
        places.sort_unstable();
        places.dedup();
        let mut candidates = SmallVec::<[&Rule; 8]>::new();
        for rules in places.iter().filter_map(|place| self.filed.get(place)) {
            rules.for_each(|rule| candidates.push(rule));
        }
        candidates.sort_unstable_by_key(|rule| std::ptr::from_ref(*rule));
        candidates.dedup_by(|one, other| std::ptr::eq(*one, *other));
        let mut headers = Lookup { headers, searches: 0, index: None };
        candidates.into_iter().filter(|rule| rule.matches(&mut headers)).for_each(|rule| found(&rule.target));
    }

    fn places_for(&self, rule: &Rule) -> Vec<u64> {
        let places = Vec::from_iter(rule.wanted.iter().map(|(name, value)| self.place_of(name.as_bytes(), value)));
        if places.is_empty() { vec![ALWAYS] } else { places }
    }

    fn place_of(&self, name: &[u8], value: &FieldValue) -> u64 {
        match value {
            FieldValue::String(text) => self.hasher.hash_one((name, &text[..])),
            other => self.hasher.hash_one((name, other)),
        }
    }

    fn place_of_header(&self, name: &[u8], value: RawValue) -> Option<u64> {
        match value.as_string() {
            Some(text) => Some(self.hasher.hash_one((name, text))),
            None => value.decode().ok().map(|value| self.place_of(name, &value)),
        }
    }
}

impl Rule {
    fn new(arguments: &FieldTable, target: Target) -> Arc<Self> {
        let mode = arguments.get(MODE).and_then(FieldValue::as_str).unwrap_or("all");
        let counts = |name: &str| name != MODE && (mode.ends_with("-with-x") || !name.starts_with("x-"));
        let wanted = arguments.iter().filter(|(name, _)| counts(name)).map(|(name, value)| (name, value.clone()));
        Arc::new(Self { target, any: mode.starts_with("any"), wanted: wanted.collect() })
    }

    fn matches(&self, headers: &mut Lookup) -> bool {
        let is_met = |(name, wanted): (&str, &FieldValue)| headers.has(name.as_bytes(), wanted);
        if self.any { self.wanted.iter().any(is_met) } else { self.wanted.iter().all(is_met) }
    }
}

/// One message's headers. Matching costs their size plus that of the bindings, and not the product.
struct Lookup<'a> {
    headers: RawTable<'a>,
    searches: usize,
    index: Option<HashMap<&'a [u8], Option<FieldValue>>>,
}

impl Lookup<'_> {
    /// An argument without a value asks only that the header be there.
    fn has(&mut self, name: &[u8], wanted: &FieldValue) -> bool {
        let any_value = matches!(wanted, FieldValue::Void);
        self.searches += 1;
        if self.headers.0.len() <= SHORT_HEADERS || self.searches <= SEARCHES_BEFORE_INDEX {
            return self.headers.get(name).is_some_and(|value| any_value || value.equals(wanted));
        }
        let index = self.index.get_or_insert_with(|| {
            let mut index = HashMap::default();
            for (name, value) in self.headers.entries() {
                index.entry(name).or_insert_with(|| value.decode().ok());
            }
            index
        });
        index.get(name).is_some_and(|value| any_value || value.as_ref() == Some(wanted))
    }
}
