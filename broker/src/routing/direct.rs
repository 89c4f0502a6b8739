//! A direct exchange sends a message wherever exactly its key is bound.

use super::bag::Bag;
use crate::meta::{BytesMap, Target};

#[derive(Clone, Default)]
pub struct Direct(BytesMap<Bag<Target>>);

impl Direct {
    pub fn add(&mut self, key: &[u8], target: Target) {
        self.0.entry(key.into()).or_default().add(target);
    }

    pub fn remove(&mut self, key: &[u8], target: &Target) {
        let Some(targets) = self.0.get_mut(key) else { return };
        targets.remove(target);
        if targets.is_empty() {
            self.0.remove(key);
        }
    }

    pub fn find<'t>(&'t self, key: &[u8], found: &mut impl FnMut(&'t Target)) {
        if let Some(targets) = self.0.get(key) {
            targets.for_each(found);
        }
    }
}
