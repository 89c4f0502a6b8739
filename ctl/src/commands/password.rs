//! A password, from the command line, a pipe or a keyboard.

use std::io::{self, BufRead, IsTerminal, Write};

use clap::Args;
use rustix::termios::{LocalModes, OptionalActions, SpecialCodeIndex, tcgetattr, tcsetattr};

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

/// `None` unless the typing ends with Enter.
pub fn ask_unseen(prompt: &str) -> io::Result<Option<String>> {
    let stdin = io::stdin();
    let usual = tcgetattr(&stdin)?;
    let mut unseen = usual.clone();
    // Ctrl-C ends the line instead of the process, which would leave the terminal without its echo.
    unseen.local_modes -= LocalModes::ECHO | LocalModes::ISIG;
    unseen.special_codes[SpecialCodeIndex::VEOL] = usual.special_codes[SpecialCodeIndex::VINTR];
    tcsetattr(&stdin, OptionalActions::Now, &unseen)?;
    let typed = write!(io::stderr(), "{prompt}").and_then(|()| Ok(stdin.lock().fill_buf()?.to_vec()));
    tcsetattr(&stdin, OptionalActions::Now, &usual)?;
    writeln!(io::stderr())?;
    let typed = String::from_utf8(typed?).map_err(|_| io::Error::other("the password is not UTF-8"))?;
    Ok(typed.strip_suffix('\n').map(str::to_owned))
}
