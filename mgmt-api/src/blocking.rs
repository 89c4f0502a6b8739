//! Work that must not hold up the runtime, and locks that are held only briefly.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::error::ApiResult;

/// For work that grows with the number of objects: the runtime's few threads carry the messages.
pub async fn off_the_runtime<T: Send + 'static>(work: impl FnOnce() -> ApiResult<T> + Send + 'static) -> ApiResult<T> {
    tokio::task::spawn_blocking(work).await?
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
