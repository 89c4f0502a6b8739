//! What is shown on stderr during a run: a live line on a terminal, and elsewhere one line for each phase.

use std::io::{self, IsTerminal};

use indicatif::{HumanCount, ProgressBar, ProgressStyle};

use super::ledger::Counts;

#[derive(Clone, Copy)]
pub enum Phase {
    Declaring,
    Filling,
    WarmingUp,
    Measuring,
    Finishing,
    CleaningUp,
}

impl Phase {
    /// Scripts wait for these words.
    fn name(self) -> &'static str {
        match self {
            Self::Declaring => "declaring",
            Self::Filling => "filling",
            Self::WarmingUp => "warming up",
            Self::Measuring => "measuring",
            Self::Finishing => "finishing",
            Self::CleaningUp => "cleaning up",
        }
    }
}

pub enum Progress {
    Quiet,
    Lines,
    Live(ProgressBar),
}

impl Progress {
    pub fn new(quiet: bool) -> Self {
        if quiet {
            Self::Quiet
        } else if io::stderr().is_terminal() {
            let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {prefix:11} {wide_msg}");
            Self::Live(ProgressBar::new_spinner().with_style(style.expect("the template is valid")))
        } else {
            Self::Lines
        }
    }

    pub fn enter(&self, phase: Phase) {
        match self {
            Self::Quiet => {}
            Self::Lines => eprintln!("perf: {}", phase.name()),
            Self::Live(bar) => bar.set_prefix(phase.name()),
        }
    }

    pub fn show(&self, before: Counts, after: Counts, seconds: f64, blocked: Option<&str>) {
        let Self::Live(bar) = self else { return };
        let rate = |count: fn(Counts) -> u64| HumanCount(((count(after) - count(before)) as f64 / seconds) as u64);
        bar.set_message(match blocked {
            Some(reason) => format!("blocked by the broker: {reason}"),
            None => format!(
                "published {}/s, confirmed {}/s, delivered {}/s",
                rate(|counts| counts.published),
                rate(|counts| counts.confirmed),
                rate(|counts| counts.delivered),
            ),
        });
        bar.tick();
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Self::Live(bar) = self {
            bar.finish_and_clear();
        }
    }
}
