//! `shift`: walks the input and the spec together, and copies values to where the spec says.

use std::cell::Cell;

use anyhow::Result;

use super::Budget;
use super::output::{Place, put};
use super::spec::{Action, Computed, Lookup, Piece, Reference, Rules, Segment, Special};
use crate::json::Json;

/// What Jolt calls the two levels above the input's own keys.
const ROOT: &str = "root";
const BYTES_IN_A_STEP: usize = 64;

struct Walk<'a, 'i, 'b> {
    levels: Vec<Level<'a, 'i>>,
    output: Json<'a>,
    budget: &'b mut Budget,
    /// Bytes of keys that have been put together, and not yet paid for.
    joined: Cell<usize>,
}

struct Level<'a, 'i> {
    value: &'i Json<'a>,
    /// The level whose key and count stand for this one: itself, or for an `@` its parent's.
    owner: usize,
    /// The key, and then what its stars stood for.
    keys: Vec<String>,
    matches: usize,
}

pub fn apply<'a>(rules: &Rules, input: &Json<'a>, budget: &mut Budget) -> Result<Json<'a>> {
    let root = |owner| Level { value: input, owner, keys: vec![ROOT.to_owned()], matches: 0 };
    let mut walk = Walk { levels: vec![root(0), root(1)], output: Json::Null, budget, joined: Cell::new(0) };
    walk.descend(rules, input)?;
    Ok(walk.output)
}

impl<'a, 'i> Walk<'a, 'i, '_> {
    fn descend(&mut self, rules: &Rules, value: &'i Json<'a>) -> Result<()> {
        for (special, action) in &rules.special {
            self.apply_special(special, action, value)?;
        }
        if let Some(text) = value.text() {
            return self.offer(rules, &text, &Json::Null, false);
        }
        if !rules.overlaps {
            for (key, action) in &rules.literal {
                value.get(key).map(|child| self.enter(vec![key.clone()], child, action)).transpose()?;
            }
        }
        if rules.computed.is_empty() {
            return Ok(());
        }
        let mut offer = |key: &str, child| self.offer(rules, key, child, !rules.overlaps);
        match value {
            Json::Object(object) => object.iter().try_for_each(|(key, child)| offer(key, child)),
            _ => value.children().enumerate().try_for_each(|(index, child)| offer(&index.to_string(), child)),
        }
    }

    /// The first rule that matches the key takes it.
    fn offer(&mut self, rules: &Rules, key: &str, value: &'i Json<'a>, has_literals_done: bool) -> Result<()> {
        self.pay(key.len() * rules.computed.len().max(1))?;
        if let Some(action) = rules.literal.get(key).filter(|_| !has_literals_done) {
            return self.enter(vec![key.to_owned()], value, action);
        }
        for (computed, action) in &rules.computed {
            let captures = match computed {
                Computed::References(pieces) => self.join(pieces).filter(|wanted| wanted == key).map(|_| Vec::new()),
                Computed::Stars(stars) => stars.capture(key),
            };
            if let Some(captures) = captures {
                return self.enter([key].into_iter().chain(captures).map(str::to_owned).collect(), value, action);
            }
        }
        Ok(())
    }

    fn enter(&mut self, keys: Vec<String>, value: &'i Json<'a>, action: &Action) -> Result<()> {
        self.act(Some(keys), value, action, value)?;
        self.count_match();
        Ok(())
    }

    fn apply_special(&mut self, special: &Special, action: &Action, value: &'i Json<'a>) -> Result<()> {
        let key = match special {
            Special::Value => return self.act(None, value, action, value),
            Special::Key(reference) => self.key(*reference).unwrap_or_default().to_owned(),
            Special::Constant(text) => text.clone(),
            Special::Lookup(lookup) => {
                let Some(found) = self.look_up(lookup) else { return Ok(()) };
                let Action::Descend(_) = action else { return self.act(None, value, action, found) };
                return self.act(None, found, action, found).map(|()| self.count_match());
            }
        };
        let written = Json::string(&key);
        self.act(Some(vec![key]), value, action, &written)
    }

    /// On a new level, which has its parent's keys unless it is given some.
    fn act(
        &mut self,
        keys: Option<Vec<String>>,
        value: &'i Json<'a>,
        action: &Action,
        written: &Json<'a>,
    ) -> Result<()> {
        self.pay(keys.iter().flatten().map(String::len).sum())?;
        let owner = self.level(0).filter(|_| keys.is_none()).map_or(self.levels.len(), |parent| parent.owner);
        self.levels.push(Level { value, owner, keys: keys.unwrap_or_default(), matches: 0 });
        match action {
            Action::Descend(rules) => self.descend(rules, value)?,
            Action::Write(paths) => {
                for path in paths {
                    self.pay(0)?;
                    // A path that needs what the input lacks leads nowhere.
                    if let Some(places) = path.iter().map(|segment| self.place(segment)).collect() {
                        put(&mut self.output, places, self.budget.copy(written)?, self.budget)?;
                    }
                }
            }
        }
        self.levels.pop();
        Ok(())
    }

    /// For a step, and for the bytes of keys that it reads.
    fn pay(&mut self, bytes: usize) -> Result<()> {
        self.budget.spend(1 + (bytes + self.joined.take()) / BYTES_IN_A_STEP, 0)
    }

    fn count_match(&mut self) {
        if let Some(owner) = self.level(0).map(|level| level.owner) {
            self.levels[owner].matches += 1;
        }
    }

    fn level(&self, up: usize) -> Option<&Level<'a, 'i>> {
        self.levels.iter().rev().nth(up)
    }

    fn owner(&self, up: usize) -> Option<&Level<'a, 'i>> {
        self.levels.get(self.level(up)?.owner)
    }

    fn key(&self, Reference { up, star }: Reference) -> Option<&str> {
        self.owner(up)?.keys.get(star).map(String::as_str)
    }

    fn look_up(&self, lookup: &Lookup) -> Option<&'i Json<'a>> {
        lookup.path.iter().try_fold(self.level(lookup.up)?.value, |value, segment| {
            match (self.place(segment)?, value) {
                (Place::Key(key), Json::Object(object)) => object.get(key.as_str()),
                (Place::Index(index), Json::Array(items)) => items.get(index),
                _ => None,
            }
        })
    }

    fn place(&self, segment: &Segment) -> Option<Place> {
        Some(match segment {
            Segment::Key(pieces) => Place::Key(self.join(pieces)?),
            Segment::Index(piece) => Place::Index(self.join(std::slice::from_ref(piece))?.parse().ok()?),
            Segment::End => Place::End,
        })
    }

    fn join(&self, pieces: &[Piece]) -> Option<String> {
        let mut text = String::new();
        for piece in pieces {
            match piece {
                Piece::Text(literal) => text += literal,
                Piece::Reference(reference) => text += self.key(*reference)?,
                Piece::Lookup(lookup) => text += &self.look_up(lookup)?.text()?,
                Piece::Count(up) => text += &self.owner(*up)?.matches.to_string(),
            }
        }
        self.joined.set(self.joined.get() + text.len());
        Some(text)
    }
}
