//! A persistent multiset that is small when it holds little.
//!
//! Most routing keys lead to one queue, and a tree node for each would take several hundred bytes.

use imbl::OrdMap;
use smallvec::SmallVec;

/// Up to here, copying the list for a change costs no more than copying a path of the tree.
const FEW: usize = 32;

#[derive(Clone)]
pub enum Bag<T> {
    Few(SmallVec<[T; 1]>),
    Many(OrdMap<T, u32>),
}

impl<T> Default for Bag<T> {
    fn default() -> Self {
        Self::Few(SmallVec::new())
    }
}

impl<T: Ord + Clone> Bag<T> {
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Few(items) => items.is_empty(),
            Self::Many(counts) => counts.is_empty(),
        }
    }

    /// Copies may count as one.
    pub fn len(&self) -> usize {
        match self {
            Self::Few(items) => items.len(),
            Self::Many(counts) => counts.len(),
        }
    }

    pub fn contains(&self, item: &T) -> bool {
        match self {
            Self::Few(items) => items.binary_search(item).is_ok(),
            Self::Many(counts) => counts.contains_key(item),
        }
    }

    pub fn add(&mut self, item: T) {
        match self {
            Self::Few(items) if items.len() < FEW => items.insert(items.partition_point(|other| *other < item), item),
            Self::Few(items) => {
                let items = std::mem::take(items);
                *self = Self::Many(OrdMap::new());
                items.into_iter().chain([item]).for_each(|item| self.add(item));
            }
            Self::Many(counts) => *counts.entry(item).or_insert(0) += 1,
        }
    }

    /// Takes out one copy.
    pub fn remove(&mut self, item: &T) {
        match self {
            Self::Few(items) => {
                if let Ok(position) = items.binary_search(item) {
                    items.remove(position);
                }
            }
            Self::Many(counts) => match counts.get_mut(item) {
                Some(count) if *count > 1 => *count -= 1,
                _ => drop(counts.remove(item)),
            },
        }
    }

    /// Visits each item at least once.
    #[inline]
    pub fn for_each<'a>(&'a self, visit: impl FnMut(&'a T)) {
        match self {
            Self::Few(items) => items.iter().for_each(visit),
            Self::Many(counts) => counts.keys().for_each(visit),
        }
    }
}
