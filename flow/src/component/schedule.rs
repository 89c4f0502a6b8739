//! When a component acts: at an interval, or by a cron pattern.

use std::future::pending;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use croner::Cron;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use tokio::time::{Instant, sleep, sleep_until};

use super::Span;

/// The wall clock may be set meanwhile, so it is read again after this long.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq)]
pub enum Schedule {
    Every(Duration),
    Cron(Box<Cron>, TimeZone),
}

impl Schedule {
    pub fn of(every: Option<Span>, cron: Option<&str>, zone: Option<&str>) -> Result<Option<Self>> {
        ensure!(zone.is_none() || cron.is_some(), "time_zone needs cron");
        let pattern = match (every, cron) {
            (Some(_), Some(_)) => bail!("give every or cron, not both"),
            (every, None) => return Ok(every.map(|every| Self::Every(every.0))),
            (None, Some(pattern)) => pattern,
        };
        let cron: Cron = pattern.parse().with_context(|| format!("cron: {pattern:?} is not valid"))?;
        let zone = zone.map_or(Ok(TimeZone::UTC), TimeZone::get).context("time_zone")?;
        ensure!(next_time(&cron, &zone, Timestamp::now()).is_some(), "cron: {pattern:?} never comes");
        Ok(Some(Self::Cron(Box::new(cron), zone)))
    }
}

fn next_time(cron: &Cron, zone: &TimeZone, after: Timestamp) -> Option<Timestamp> {
    let after = Timestamp::from_second(after.as_second()).ok()?.to_zoned_datetime(zone.clone());
    Some(cron.find_next_occurrence(&after, false).ok()?.timestamp())
}

/// An interval's first tick comes at once. Ticks that were missed are not made up for, but for one.
pub struct Ticker {
    schedule: Schedule,
    next: Instant,
    last: Timestamp,
}

impl Ticker {
    pub fn new(schedule: Schedule) -> Self {
        Self { schedule, next: Instant::now(), last: Timestamp::now() }
    }

    /// It is safe to cancel.
    pub async fn tick(&mut self) {
        match &self.schedule {
            Schedule::Every(interval) if interval.is_zero() => tokio::task::yield_now().await,
            Schedule::Every(interval) => {
                sleep_until(self.next).await;
                let (now, next) = (Instant::now(), self.next + *interval);
                self.next = if next < now { now + *interval } else { next };
            }
            Schedule::Cron(cron, zone) => {
                let Some(due) = next_time(cron, zone, self.last) else { return pending().await };
                while let Ok(left) = Duration::try_from(Timestamp::now().duration_until(due)) {
                    sleep(left.min(LONGEST_SLEEP)).await;
                }
                self.last = Timestamp::now();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cron_follows_its_zone_and_bad_patterns_are_named() {
        let Ok(Some(Schedule::Cron(cron, zone))) = Schedule::of(None, Some("30 9 * * MON"), Some("Asia/Tokyo")) else {
            panic!("it is valid")
        };
        let next = next_time(&cron, &zone, "2027-01-02T12:00:00.5Z".parse().unwrap());
        assert_eq!(next, "2027-01-04T00:30:00Z".parse().ok());
        for (pattern, zone, cause) in
            [("61 * * * *", None, "not valid"), ("0 0 30 2 *", None, "never"), ("* * * * *", Some("Moon"), "time_zone")]
        {
            assert!(format!("{:#}", Schedule::of(None, Some(pattern), zone).unwrap_err()).contains(cause), "{pattern}");
        }
    }
}
