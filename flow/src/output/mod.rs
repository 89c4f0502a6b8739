//! Writes messages to the files of any store: rolling files, a file for each message, and files that come in parts.

mod joining;
mod ledger;
mod putting;
mod rolling;
#[cfg(test)]
mod tests;

pub use self::joining::Joiner;
pub use self::ledger::{Ledger, holds_messages};
pub use self::putting::Putter;
pub use self::rolling::{Naming, Roller, Rules};

/// The type of the component.
pub const FILE_OUT: &str = "file-out";
