//! Puts values at their places in the result of a `shift`.

use std::mem::take;

use anyhow::{Context, Result};

use super::Budget;
use crate::json::Json;

pub enum Place {
    Key(String),
    Index(usize),
    End,
}

/// Several values for one place become an array.
pub fn put<'a>(mut target: &mut Json<'a>, path: Vec<Place>, value: Json<'a>, budget: &mut Budget) -> Result<()> {
    const NO_ARRAY: &str = "the spec puts an element where the result has something other than an array";
    for place in path {
        target = match place {
            Place::Key(key) => {
                let conflict = || format!("the spec puts {key:?} where the result has something other than an object");
                let object = target.or_object().with_context(conflict)?;
                budget.spend(1, if object.contains_key(key.as_str()) { 0 } else { key.len() })?;
                object.entry(key.into()).or_default()
            }
            Place::Index(index) => slot(target.or_array().context(NO_ARRAY)?, index, budget)?,
            Place::End => {
                let items = target.or_array().context(NO_ARRAY)?;
                slot(items, items.len(), budget)?
            }
        };
    }
    match target {
        Json::Null => *target = value,
        Json::Array(items) => items.push(value),
        _ => *target = Json::Array(vec![take(target), value]),
    }
    Ok(())
}

/// The array grows by nulls to have it.
pub fn slot<'a, 'b>(items: &'b mut Vec<Json<'a>>, index: usize, budget: &mut Budget) -> Result<&'b mut Json<'a>> {
    if let Some(gap) = index.checked_sub(items.len()) {
        budget.spend(gap.saturating_add(1), 0)?;
        items.resize(index + 1, Json::Null);
    }
    Ok(&mut items[index])
}
