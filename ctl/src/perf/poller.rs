//! Waits for sockets, or for a deadline that may be microseconds away.

use std::io;
use std::time::Duration;

use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};

use super::meter::Clock;

pub struct Poller {
    poll: Poll,
    events: Events,
    alarm: Alarm,
}

impl Poller {
    pub fn new() -> io::Result<Self> {
        let poll = Poll::new()?;
        Ok(Self { alarm: Alarm::new(&poll)?, poll, events: Events::with_capacity(1024) })
    }

    /// Events are edge-triggered.
    pub fn watch(&self, socket: &mut TcpStream, token: usize) -> io::Result<()> {
        self.poll.registry().register(socket, Token(token), Interest::READABLE | Interest::WRITABLE)
    }

    /// With no deadline, it only collects what has already happened.
    pub fn wait(&mut self, clock: Clock, deadline: Option<u64>) -> io::Result<&Events> {
        let timeout = match deadline {
            Some(deadline) => self.alarm.set(clock, deadline)?,
            None => Some(Duration::ZERO),
        };
        match self.poll.poll(&mut self.events, timeout) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => Err(error),
            _ => Ok(&self.events),
        }
    }
}

/// epoll's own timeout is in milliseconds, and the kernel adds slack to it. A timerfd has neither fault.
#[cfg(target_os = "linux")]
struct Alarm {
    timer: std::os::fd::OwnedFd,
    set_for: u64,
}

#[cfg(target_os = "linux")]
impl Alarm {
    fn new(poll: &Poll) -> io::Result<Self> {
        use mio::unix::SourceFd;
        use rustix::time::{TimerfdClockId, TimerfdFlags, timerfd_create};
        use std::os::fd::AsRawFd;

        let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        poll.registry().register(&mut SourceFd(&timer.as_raw_fd()), Token(usize::MAX), Interest::READABLE)?;
        Ok(Self { timer, set_for: 0 })
    }

    /// Returns the timeout to poll with. Setting the timer clears its last expiry, so it is never read.
    fn set(&mut self, clock: Clock, deadline: u64) -> io::Result<Option<Duration>> {
        use rustix::time::{Itimerspec, TimerfdTimerFlags, Timespec, timerfd_settime};

        let left = time_left(clock, deadline);
        if left.is_zero() {
            return Ok(Some(left));
        }
        if deadline != self.set_for {
            let it_value = Timespec::try_from(left).map_err(io::Error::other)?;
            let once = Itimerspec { it_interval: Timespec::default(), it_value };
            timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &once)?;
            self.set_for = deadline;
        }
        Ok(None)
    }
}

/// kqueue's own timeout is in nanoseconds. Windows has only milliseconds.
#[cfg(not(target_os = "linux"))]
struct Alarm;

#[cfg(not(target_os = "linux"))]
impl Alarm {
    fn new(_: &Poll) -> io::Result<Self> {
        Ok(Self)
    }

    fn set(&mut self, clock: Clock, deadline: u64) -> io::Result<Option<Duration>> {
        Ok(Some(time_left(clock, deadline)))
    }
}

fn time_left(clock: Clock, deadline: u64) -> Duration {
    Duration::from_nanos(deadline.saturating_sub(clock.now()))
}
