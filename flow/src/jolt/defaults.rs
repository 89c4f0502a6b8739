//! `default`: fills in what is missing or null.

use anyhow::{Context, Result, ensure};

use super::output::slot;
use super::{Budget, each_rule};
use crate::json::{Json, Object};

/// From the most specific key to the least.
pub struct Defaults(Vec<(Choice, Filling)>);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Choice {
    /// Only this kind makes a key.
    One(String),
    /// With their number, by which they are ordered.
    Any(usize, Vec<String>),
    All,
}

enum Filling {
    /// As JSON, which is read again for each use, since a tree cannot own its text.
    Value(String),
    Object(Defaults),
    Array(Defaults),
}

impl Defaults {
    pub fn parse(spec: &Object) -> Result<Self> {
        let mut rules = Vec::new();
        each_rule(spec, |key, value| {
            let (key, is_array) = key.strip_suffix("[]").map_or((key, false), |key| (key, true));
            let filling = match value {
                Json::Object(inner) if is_array => {
                    let inner = Self::parse(inner)?;
                    inner.check_indexes().map(|()| Filling::Array(inner))?
                }
                Json::Object(inner) => Filling::Object(Self::parse(inner)?),
                value => {
                    let mut text = Vec::new();
                    value.write(&mut text, usize::MAX)?;
                    Filling::Value(String::from_utf8(text)?)
                }
            };
            ensure!(key == "*" || !key.contains('*'), "in `default`, a `*` must stand alone");
            let choice = match Vec::from_iter(key.split('|').map(str::to_owned)) {
                _ if key == "*" => Choice::All,
                names if names.len() > 1 => Choice::Any(names.len(), names),
                _ => Choice::One(key.to_owned()),
            };
            rules.push((choice, filling));
            Ok(())
        })?;
        // Literal keys keep the spec's order, which is the order in which they are added.
        rules.sort_by_cached_key(|(choice, _)| (!matches!(choice, Choice::One(_))).then(|| choice.clone()));
        Ok(Self(rules))
    }

    fn check_indexes(&self) -> Result<()> {
        self.0.iter().flat_map(|(choice, _)| choice.names()).try_for_each(|name| index(name).map(drop))
    }

    pub fn apply<'a>(&'a self, document: &mut Json<'a>, budget: &mut Budget) -> Result<()> {
        if let Json::Array(items) = document {
            return self.fill_array(items, budget).context("the message is an array");
        }
        self.fill_object(document, budget)
    }

    fn fill_object<'a>(&'a self, value: &mut Json<'a>, budget: &mut Budget) -> Result<()> {
        let Some(object) = value.or_object() else { return Ok(()) };
        for (choice, filling) in &self.0 {
            if let Choice::One(name) = choice {
                filling.fill(object.entry(name.into()).or_default(), budget)?;
                continue;
            }
            let is_chosen = |key: &str| *choice == Choice::All || choice.names().iter().any(|name| name == key);
            for (_, value) in object.iter_mut().filter(|(key, _)| is_chosen(key)) {
                filling.fill(value, budget)?;
            }
        }
        Ok(())
    }

    fn fill_array<'a>(&'a self, items: &mut Vec<Json<'a>>, budget: &mut Budget) -> Result<()> {
        for (choice, filling) in &self.0 {
            match choice {
                Choice::One(name) => filling.fill(slot(items, index(name)?, budget)?, budget)?,
                Choice::Any(_, names) => {
                    for name in names {
                        items.get_mut(index(name)?).map(|item| filling.fill(item, budget)).transpose()?;
                    }
                }
                Choice::All => items.iter_mut().try_for_each(|item| filling.fill(item, budget))?,
            }
        }
        Ok(())
    }
}

impl Choice {
    fn names(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Any(_, names) => names,
            Self::All => &[],
        }
    }
}

impl Filling {
    /// A value of another type than the spec expects stays as it is.
    fn fill<'a>(&'a self, value: &mut Json<'a>, budget: &mut Budget) -> Result<()> {
        budget.spend(1, 0)?;
        match self {
            Self::Value(text) if *value == Json::Null => {
                *value = Json::of(text)?;
                budget.pay_for(value)
            }
            Self::Value(_) => Ok(()),
            Self::Object(inner) => inner.fill_object(value, budget),
            Self::Array(inner) => value.or_array().map_or(Ok(()), |items| inner.fill_array(items, budget)),
        }
    }
}

fn index(name: &str) -> Result<usize> {
    name.parse().ok().with_context(|| format!("{name:?} is not an index of an array"))
}
