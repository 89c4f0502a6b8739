//! The buffers of huge messages, kept a moment for the next.
//!
//! The allocator gives them straight back to the system, and faulting in a new one takes longer than receiving its bytes.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;

const HUGE: usize = 16 << 20;
const MOST_BUFFERS: usize = 2;
const KEPT_FOR: Duration = Duration::from_millis(500);

static SPARES: Mutex<Vec<(Vec<u8>, Instant)>> = Mutex::new(Vec::new());

fn spares() -> MutexGuard<'static, Vec<(Vec<u8>, Instant)>> {
    SPARES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An empty one with little more than that capacity, since a queue accounts for a message by its length.
pub fn take(capacity: usize) -> Option<Vec<u8>> {
    let mut spares = (capacity >= HUGE).then(spares)?;
    let place = spares.iter().position(|(spare, _)| (capacity..capacity + capacity / 4).contains(&spare.capacity()))?;
    Some(spares.swap_remove(place).0)
}

/// If it is huge, it becomes a spare once it is no longer used.
pub fn share(buffer: Vec<u8>) -> Bytes {
    if buffer.len() >= HUGE { Bytes::from_owner(Lent(buffer)) } else { buffer.into() }
}

/// To be called now and then. Returning the memory may block.
pub fn drop_old() {
    let old = Vec::from_iter(spares().extract_if(.., |(_, since)| since.elapsed() > KEPT_FOR));
    drop(old);
}

struct Lent(Vec<u8>);

impl AsRef<[u8]> for Lent {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        let mut spares = spares();
        if spares.len() < MOST_BUFFERS {
            self.0.clear();
            spares.push((std::mem::take(&mut self.0), Instant::now()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffer_is_spare_after_its_last_use_and_only_for_a_like_size() {
        let part = share(vec![1; 2 * HUGE]).slice(..1);
        assert!(take(2 * HUGE).is_none());
        drop(part);
        assert!(take(HUGE).is_none() && take(3 * HUGE).is_none());
        assert_eq!(take(2 * HUGE).map(|spare| (spare.len(), spare.capacity())), Some((0, 2 * HUGE)));
    }
}
