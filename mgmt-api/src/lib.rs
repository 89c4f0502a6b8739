//! Leveret's HTTP management API.
