//! A headers exchange compares a message's headers with the arguments of each binding.

use std::sync::Arc;

use leveret_protocol::{FieldTable, FieldValue, Properties, RawTable};

use super::bag::Bag;
use crate::Error;
use crate::meta::{Plain, Target};

const MODE: &str = "x-match";
const MODES: [&str; 4] = ["all", "any", "all-with-x", "any-with-x"];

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
        let headers = Properties::decode(properties).ok().and_then(|all| all.headers).unwrap_or(RawTable(&[]));
        self.0.for_each(|rule| {
            if rule.matches(headers) {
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

    fn matches(&self, headers: RawTable) -> bool {
        // An argument without a value asks only that the header be there.
        let is_met = |(name, wanted): (&str, &FieldValue)| {
            headers.get(name.as_bytes()).is_some_and(|value| matches!(wanted, FieldValue::Void) || value.equals(wanted))
        };
        if self.any { self.wanted.iter().any(is_met) } else { self.wanted.iter().all(is_met) }
    }
}
