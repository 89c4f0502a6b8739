//! Keeps a complaint that comes again and again from filling the log.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

const REPEAT_AFTER: Duration = Duration::from_secs(60);
const MOST_LINES: usize = 32;

#[derive(Default)]
pub struct RecentLines(Mutex<Vec<(String, Instant)>>);

impl RecentLines {
    /// Whether to log it: not if it was logged within the last minute, or if very many others were.
    pub fn admit(&self, line: &str) -> bool {
        self.admit_at(line, Instant::now())
    }

    fn admit_at(&self, line: &str, now: Instant) -> bool {
        let mut recent = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        recent.retain(|(_, at)| now - *at < REPEAT_AFTER);
        let is_admitted = recent.len() < MOST_LINES && recent.iter().all(|(logged, _)| logged != line);
        recent.extend(is_admitted.then(|| (line.to_owned(), now)));
        is_admitted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_comes_once_a_minute_and_a_flood_is_cut_off() {
        let (lines, start) = (RecentLines::default(), Instant::now());
        assert_eq!(["a", "b", "a"].map(|line| lines.admit_at(line, start)), [true, true, false]);
        assert_eq!((0..100).filter(|number| lines.admit_at(&number.to_string(), start)).count(), MOST_LINES - 2);
        assert!(lines.admit_at("a", start + REPEAT_AFTER));
    }
}
