//! Connections that are kept between uses.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// Servers and firewalls drop idle connections, and that should not pass for trouble.
const FRESH: Duration = Duration::from_secs(10);

/// A connection is taken out for its use, and put back only if that went well.
pub struct Idle<T>(Mutex<Vec<(T, Instant)>>);

impl<T> Default for Idle<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Idle<T> {
    pub fn of(connection: T) -> Self {
        Self(vec![(connection, Instant::now())].into())
    }

    pub async fn take_or<E>(&self, connect: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        let kept = self.fresh().pop();
        if let Some((connection, _)) = kept { Ok(connection) } else { connect.await }
    }

    pub fn put(&self, connection: T) {
        self.fresh().push((connection, Instant::now()));
    }

    fn fresh(&self) -> MutexGuard<'_, Vec<(T, Instant)>> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|(_, since)| since.elapsed() < FRESH);
        all
    }
}
