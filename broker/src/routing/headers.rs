//! A headers exchange compares a message's headers with the arguments of each binding.

use std::sync::Arc;

use foldhash::HashMap;
use leveret_protocol::{FieldTable, FieldValue, Properties, RawTable};

use super::bag::Bag;
use crate::Error;
use crate::meta::{Plain, Target};

const MODE: &str = "x-match";
const MODES: [&str; 4] = ["all", "any", "all-with-x", "any-with-x"];
/// Headers are searched in place if they are this short, and otherwise this many times before they are indexed.
const SHORT_HEADERS: usize = 256;
const SEARCHES_BEFORE_INDEX: usize = 32;

#[derive(Clone, Default)]
pub struct Headers(Bag<Arc<Rule>>);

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
        self.0.add(Rule::new(arguments, target));
    }

    pub fn remove(&mut self, arguments: &FieldTable, target: &Target) {
        self.0.remove(&Rule::new(arguments, target.clone()));
    }

    pub fn find<'t>(&'t self, properties: &[u8], found: &mut impl FnMut(&'t Target)) {
        let headers = Properties::headers_in(properties);
        let mut headers = Lookup { headers, searches: 0, index: None };
        self.0.for_each(|rule| {
            if rule.matches(&mut headers) {
                found(&rule.target);
            }
        });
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
