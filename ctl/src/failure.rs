//! Why a command failed, and the exit code that `rabbitmqctl` gives for it.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use crate::output::printable;

/// As in `sysexits.h`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Failed = 1,
    Usage = 64,
    BadData = 65,
    NoUser = 67,
    Unavailable = 69,
    Software = 70,
    TimedOut = 75,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

#[derive(Debug)]
pub struct Failure {
    exit: Exit,
    text: String,
    /// `rabbitmqctl` mostly gives it a line of its own.
    heading: &'static str,
}

impl Failure {
    pub fn new(exit: Exit, text: impl ToString) -> Self {
        Self { exit, text: text.to_string(), heading: "Error:\n" }
    }

    #[must_use]
    pub fn on_one_line(self) -> Self {
        Self { heading: "Error: ", ..self }
    }

    #[must_use]
    pub fn without_heading(self) -> Self {
        Self { heading: "", ..self }
    }

    /// `rabbitmqctl` does not give one cause the same code in every command.
    #[must_use]
    pub fn exiting(self, exit: Exit) -> Self {
        Self { exit, ..self }
    }

    #[must_use]
    pub fn followed_by(self, line: &str) -> Self {
        Self { text: format!("{}\n{line}", self.text), ..self }
    }

    pub fn no_vhost(vhost: &str) -> Self {
        Self::new(Exit::BadData, format!("Virtual host '{vhost}' does not exist"))
    }

    pub fn no_user(user: &str) -> Self {
        Self::new(Exit::NoUser, format!(r#"User "{user}" does not exist"#))
    }

    pub fn no_queue(queue: &str, vhost: &str) -> Self {
        Self::new(
            Exit::BadData,
            format!("Queue '{queue}' was not found in vhost '{vhost}'; see `leveretctl list_queues`"),
        )
    }

    /// RabbitMQ keeps policies as parameters too, and scripts look for its words.
    pub fn no_parameter() -> Self {
        Self::new(Exit::Unavailable, "Parameter does not exist")
    }

    pub fn in_file(file: &Path, cause: impl Display) -> Self {
        let name = if file == "-" { Path::new("standard input") } else { file };
        Self::new(Exit::BadData, format!("{}: {cause}", name.display()))
    }

    pub fn bad_json(error: serde_json::Error) -> Self {
        Self::new(Exit::Unavailable, format!("Could not parse JSON document: {error}"))
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn report(self) -> ExitCode {
        let lines: Vec<_> = self.text.lines().map(printable).collect();
        // With nowhere to print, the exit code is all that can be said.
        let _ = writeln!(io::stderr(), "{}{}", self.heading, lines.join("\n"));
        self.exit.into()
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::new(Exit::Software, error)
    }
}
