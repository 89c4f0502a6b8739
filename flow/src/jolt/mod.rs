//! Reshapes JSON as Jolt's `shift`, `default` and `remove` do.

mod defaults;
mod keys;
mod output;
mod removal;
mod shift;
mod spec;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result, bail, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::defaults::Defaults;
use self::removal::Removal;
use crate::json::{self, Json, Object};

/// With the length of a path, it bounds how deep a result can be.
const MOST_OPERATIONS: usize = 16;
/// Values made and keys visited, for one message.
const MOST_EFFORT: usize = 4_000_000;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Operation {
    #[default]
    Chain,
    Shift,
    Default,
    Remove,
}

pub struct Chain(Vec<Step>);

enum Step {
    Shift(spec::Rules),
    Default(Defaults),
    Remove(Removal),
}

impl Chain {
    pub fn parse(operation: Operation, spec: &str) -> Result<Self> {
        let spec = Json::of(json::validate(spec.as_bytes())?)?;
        let steps = match (operation, &spec) {
            (Operation::Chain, Json::Array(links)) => {
                ensure!((1..=MOST_OPERATIONS).contains(&links.len()), "a chain has 1 to {MOST_OPERATIONS} operations");
                let step = |(link, number)| Step::of_link(link).with_context(|| format!("operation {number}"));
                links.iter().zip(1..).map(step).collect::<Result<_>>()?
            }
            _ => vec![Step::new(operation, &spec)?],
        };
        Ok(Self(steps))
    }

    /// The result has up to `most` bytes.
    pub fn apply(&self, body: &[u8], most: usize) -> Result<Vec<u8>> {
        let (mut document, mut budget) =
            (Json::of(json::validate(body)?)?, Budget { effort: MOST_EFFORT, bytes: most });
        for step in &self.0 {
            match step {
                Step::Shift(rules) => {
                    document = shift::apply(rules, &document, &mut budget)?;
                    ensure!(document != Json::Null, "the spec matched nothing");
                }
                Step::Default(defaults) => defaults.apply(&mut document, &mut budget)?,
                Step::Remove(removal) => removal.apply(&mut document),
            }
            budget.bytes = most;
        }
        let mut out = Vec::with_capacity(body.len());
        document.write(&mut out, most).map(|()| out)
    }
}

impl Step {
    fn of_link(link: &Json) -> Result<Self> {
        let name = link.get("operation").and_then(Json::text).context("it has no `operation`")?;
        let operation = match &*name {
            "shift" => Operation::Shift,
            "default" => Operation::Default,
            "remove" => Operation::Remove,
            _ => bail!("{name:?} is not shift, default or remove"),
        };
        Self::new(operation, link.get("spec").context("it has no `spec`")?)
    }

    fn new(operation: Operation, spec: &Json) -> Result<Self> {
        Ok(match (operation, spec) {
            (Operation::Shift, Json::Object(spec)) => Self::Shift(spec::Rules::of_root(spec)?),
            (Operation::Default, Json::Object(spec)) => Self::Default(Defaults::parse(spec)?),
            (Operation::Remove, Json::Object(spec)) => Self::Remove(Removal::parse(spec)?),
            (Operation::Chain, _) => {
                bail!("a chain is a list of objects with `operation` and `spec`; for a lone spec, set `operation`")
            }
            _ => bail!("the spec must be an object"),
        })
    }
}

/// Reads each member of a spec. An error names the keys that lead to it.
fn each_rule(spec: &Object, mut read: impl FnMut(&str, &Json) -> Result<()>) -> Result<()> {
    spec.iter().try_for_each(|(key, value)| read(key, value).with_context(|| format!("in {key:?}")))
}

/// What is left, so that neither a spec nor a message can take all memory.
struct Budget {
    effort: usize,
    bytes: usize,
}

impl Budget {
    fn spend(&mut self, effort: usize, bytes: usize) -> Result<()> {
        let left = self.effort.checked_sub(effort).zip(self.bytes.checked_sub(bytes));
        (self.effort, self.bytes) = left.context("the result would be too large: split the message first")?;
        Ok(())
    }

    fn copy<'a>(&mut self, value: &Json<'a>) -> Result<Json<'a>> {
        self.pay_for(value).map(|()| value.clone())
    }

    fn pay_for(&mut self, value: &Json) -> Result<()> {
        let bytes = match value {
            Json::Scalar(scalar) => scalar.len(),
            Json::Object(object) => object.keys().map(|key| key.len()).sum(),
            _ => 0,
        };
        self.spend(1, bytes)?;
        value.children().try_for_each(|child| self.pay_for(child))
    }
}
