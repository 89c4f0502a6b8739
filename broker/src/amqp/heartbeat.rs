//! When to send a heartbeat, and when to give a silent client up.

use std::time::{Duration, Instant};

use super::limits::UNREAD_WAIT;

/// A socket that is not read shows that its peer has gone only when it is written to.
const PROBE_INTERVAL: Duration = Duration::from_secs(2);

pub struct Heartbeat {
    /// `None` when the client turned heartbeats off.
    interval: Option<Duration>,
    last_heard: Instant,
    last_sent: Instant,
    listening: bool,
    /// Since when the client has read nothing, while its unread replies are the reason for not listening.
    jammed_since: Option<Instant>,
}

impl Heartbeat {
    pub fn new(seconds: u16, now: Instant) -> Self {
        let interval = (seconds > 0).then(|| Duration::from_secs(seconds.into()));
        Self { interval, last_heard: now, last_sent: now, listening: true, jammed_since: None }
    }

    pub fn heard(&mut self, now: Instant) {
        self.last_heard = now;
    }

    pub fn sent(&mut self, now: Instant) {
        self.last_sent = now;
    }

    pub fn wrote(&mut self, now: Instant) {
        (self.last_sent, self.jammed_since) = (now, self.jammed_since.and(Some(now)));
    }

    /// A client that has only itself to blame for not being heard must show that it lives by reading.
    pub fn set_jammed(&mut self, jammed: bool, now: Instant) {
        self.jammed_since = jammed.then(|| self.jammed_since.unwrap_or(now));
    }

    /// A client cannot be blamed for silence while its socket is not read.
    pub fn set_listening(&mut self, listening: bool, now: Instant) {
        if !self.listening {
            self.last_heard = now;
        }
        self.listening = listening;
    }

    pub fn send_at(&self) -> Option<Instant> {
        let probe = (!self.listening).then_some(PROBE_INTERVAL);
        let pause = self.interval.map(|interval| interval / 2).into_iter().chain(probe).min()?;
        Some(self.last_sent + pause)
    }

    pub fn give_up_at(&self) -> Option<Instant> {
        let patience = self.interval.map(|interval| 2 * interval);
        match self.listening {
            true => Some(self.last_heard + patience?),
            false => Some(self.jammed_since? + patience.unwrap_or(UNREAD_WAIT)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_timeout_starts_again_after_a_pause_in_reading() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut heartbeat = Heartbeat::new(10, start);
        assert_eq!((heartbeat.send_at(), heartbeat.give_up_at()), (Some(at(5)), Some(at(20))));
        heartbeat.set_listening(false, at(1));
        assert_eq!(heartbeat.give_up_at(), None);
        heartbeat.set_listening(true, at(100));
        assert_eq!(heartbeat.give_up_at(), Some(at(120)));
    }

    #[test]
    fn a_client_with_unread_replies_is_given_up_unless_it_reads() {
        for (seconds, patience) in [(10, Duration::from_secs(20)), (0, UNREAD_WAIT)] {
            let [start, later, latest] = [0, 5, 9].map(|seconds| Instant::now() + Duration::from_secs(seconds));
            let mut heartbeat = Heartbeat::new(seconds, start);
            heartbeat.set_listening(false, start);
            heartbeat.set_jammed(true, start);
            heartbeat.wrote(later);
            heartbeat.sent(latest);
            heartbeat.set_jammed(true, latest);
            assert_eq!(heartbeat.give_up_at(), Some(later + patience));
            heartbeat.set_jammed(false, latest);
            assert_eq!(heartbeat.give_up_at(), None);
        }
    }

    #[test]
    fn a_paused_socket_is_probed_even_without_heartbeats() {
        let start = Instant::now();
        let mut heartbeat = Heartbeat::new(0, start);
        assert_eq!(heartbeat.send_at(), None);
        heartbeat.set_listening(false, start);
        assert_eq!(heartbeat.send_at(), Some(start + PROBE_INTERVAL));
    }
}
