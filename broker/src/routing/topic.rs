//! A topic exchange keeps its patterns in a trie of words, where `*` stands for one word and `#` for any number.
//!
//! A search visits a node at most once per word of the key, whatever the patterns. Recursion follows the words of a
//! pattern, of which the 255 bytes of a binding key hold at most 256.

use std::sync::Arc;

use smallvec::SmallVec;

use super::bag::Bag;
use super::seen::Seen;
use crate::meta::{BytesMap, Target};

/// Up to here a list is searched as quickly as a hash map, in a fraction of the memory.
const FEW_WORDS: usize = 4;

#[derive(Clone, Default)]
pub struct Topic {
    root: Arc<Node>,
}

#[derive(Clone, Default)]
struct Node {
    /// Of the patterns that end here.
    targets: Bag<Target>,
    literals: Literals,
    star: Option<Arc<Node>>,
    hash: Option<Arc<Node>>,
}

#[derive(Clone)]
enum Literals {
    Few(Vec<(Arc<[u8]>, Arc<Node>)>),
    Many(BytesMap<Arc<Node>>),
}

impl Topic {
    pub fn add(&mut self, pattern: &[u8], target: Target) {
        let end = words(pattern).iter().fold(Arc::make_mut(&mut self.root), |node, word| node.child_mut(word));
        end.targets.add(target);
    }

    pub fn remove(&mut self, pattern: &[u8], target: &Target) {
        Arc::make_mut(&mut self.root).remove(&words(pattern), target);
    }

    pub fn find<'t>(&'t self, key: &[u8], found: &mut impl FnMut(&'t Target)) {
        self.root.find(&words(key), &mut Seen::default(), found);
    }

    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        self.root.is_empty()
    }
}

/// The empty key has no words, not one empty word.
#[inline]
fn words(key: &[u8]) -> SmallVec<[&[u8]; 16]> {
    if key.is_empty() { SmallVec::new() } else { key.split(|&byte| byte == b'.').collect() }
}

impl Node {
    fn find<'t>(&'t self, words: &[&[u8]], entered: &mut Seen, found: &mut impl FnMut(&'t Target)) {
        if let Some(hash) = &self.hash {
            if hash.is_leaf() {
                hash.targets.for_each(&mut *found);
            } else if entered.insert(&**hash) {
                // The first entry has the most words left, so it tries all that a later one would.
                (0..=words.len()).for_each(|skipped| hash.find(&words[skipped..], entered, found));
            }
        }
        let Some((word, rest)) = words.split_first() else { return self.targets.for_each(found) };
        if let Some(literal) = self.literals.get(word) {
            literal.find(rest, entered, found);
        }
        if let Some(star) = &self.star {
            star.find(rest, entered, found);
        }
    }

    /// Made if it is not there, and copied if a snapshot shares it.
    fn child_mut(&mut self, word: &[u8]) -> &mut Self {
        Arc::make_mut(match word {
            b"*" => self.star.get_or_insert_default(),
            b"#" => self.hash.get_or_insert_default(),
            _ => self.literals.get_or_insert(word),
        })
    }

    fn remove(&mut self, pattern: &[&[u8]], target: &Target) {
        let Some((&word, rest)) = pattern.split_first() else { return self.targets.remove(target) };
        let child = self.child_mut(word);
        child.remove(rest, target);
        if child.is_empty() {
            match word {
                b"*" => self.star = None,
                b"#" => self.hash = None,
                _ => self.literals.remove(word),
            }
        }
    }

    fn is_leaf(&self) -> bool {
        self.star.is_none() && self.hash.is_none() && self.literals.is_empty()
    }

    fn is_empty(&self) -> bool {
        self.is_leaf() && self.targets.is_empty()
    }
}

impl Default for Literals {
    fn default() -> Self {
        Self::Few(Vec::new())
    }
}

impl Literals {
    fn is_empty(&self) -> bool {
        match self {
            Self::Few(list) => list.is_empty(),
            Self::Many(map) => map.is_empty(),
        }
    }

    #[inline]
    fn get(&self, word: &[u8]) -> Option<&Arc<Node>> {
        match self {
            Self::Few(list) => list.iter().find(|(other, _)| **other == *word).map(|(_, node)| node),
            Self::Many(map) => map.get(word),
        }
    }

    fn get_or_insert(&mut self, word: &[u8]) -> &mut Arc<Node> {
        if let Self::Few(list) = self
            && list.len() > FEW_WORDS
        {
            *self = Self::Many(list.drain(..).collect());
        }
        match self {
            Self::Few(list) => {
                let position = list.iter().position(|(other, _)| **other == *word).unwrap_or_else(|| {
                    list.reserve_exact(1);
                    list.push((word.into(), Arc::default()));
                    list.len() - 1
                });
                &mut list[position].1
            }
            Self::Many(map) => map.entry(word.into()).or_default(),
        }
    }

    fn remove(&mut self, word: &[u8]) {
        match self {
            Self::Few(list) => list.retain(|(other, _)| **other != *word),
            Self::Many(map) => drop(map.remove(word)),
        }
    }
}
