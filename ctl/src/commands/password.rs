//! A password, from the command line, a pipe or a keyboard.

use std::io::{self, IsTerminal};

use clap::Args;
use leveret_os::terminal::ask_unseen;

use crate::failure::{Exit, Failure};

#[derive(Args)]
pub struct Password {
    /// If left out, it is read from standard input, where other users of the machine cannot see it
    password: Option<String>,
}

impl Password {
    pub fn read(self) -> Result<String, Failure> {
        let line = match self.password {
            Some(given) => return Ok(given),
            None if io::stdin().is_terminal() => ask_unseen("Password: ")?,
            None => io::stdin().lines().next().transpose()?,
        };
        let password = line.map(|line| line.trim_start_matches('\u{feff}').to_owned()).filter(|line| !line.is_empty());
        password.ok_or_else(|| Failure::new(Exit::BadData, "Password is not provided via argument or stdin"))
    }
}
