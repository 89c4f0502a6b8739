//! Remembers which objects one walk has visited, without allocating on a short walk.

use foldhash::HashSet;
use smallvec::SmallVec;

const INLINE: usize = 16;

#[derive(Default)]
pub struct Seen {
    first: SmallVec<[usize; INLINE]>,
    rest: Option<HashSet<usize>>,
}

impl Seen {
    /// True the first time. Objects are told apart by their address.
    pub fn insert<T>(&mut self, object: &T) -> bool {
        let address = std::ptr::from_ref(object).addr();
        if self.first.contains(&address) {
            false
        } else if self.first.len() < INLINE {
            self.first.push(address);
            true
        } else {
            self.rest.get_or_insert_default().insert(address)
        }
    }
}
