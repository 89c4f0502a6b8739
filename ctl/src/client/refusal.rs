//! The ways in which a request fails that a command may want to tell apart.

use serde_json::Value;

use crate::failure::{Exit, Failure};

/// Why a request had no success. A command may put it in its own words; any other becomes a [`Failure`] as it is.
pub enum Refusal {
    NotFound,
    NoVhost,
    AppNotRunning(String),
    /// The request itself is at fault, for this reason.
    Rejected(String),
    /// The report of a health check that failed.
    Unwell(Value),
    Other(Failure),
}

impl Refusal {
    /// Says `failure` of an object that is not found.
    pub fn missing(failure: Failure) -> impl FnOnce(Self) -> Failure {
        |refusal| if matches!(refusal, Self::NotFound | Self::NoVhost) { failure } else { refusal.into() }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NotFound | Refusal::NoVhost => Self::new(Exit::Unavailable, "the node has no such object"),
            Refusal::AppNotRunning(reason) => Self::new(Exit::Usage, reason),
            Refusal::Rejected(reason) => Self::new(Exit::Unavailable, reason),
            Refusal::Unwell(report) => Self::new(Exit::Unavailable, report["reason"].as_str().unwrap_or_default()),
            Refusal::Other(failure) => failure,
        }
    }
}
