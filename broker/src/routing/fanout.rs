//! A fanout exchange sends a message to all that is bound, whatever the key.

use super::bag::Bag;
use crate::meta::Target;

#[derive(Clone, Default)]
pub struct Fanout(Bag<Target>);

impl Fanout {
    pub fn add(&mut self, target: Target) {
        self.0.add(target);
    }

    pub fn remove(&mut self, target: &Target) {
        self.0.remove(target);
    }

    pub fn find<'t>(&'t self, found: &mut impl FnMut(&'t Target)) {
        self.0.for_each(found);
    }
}
