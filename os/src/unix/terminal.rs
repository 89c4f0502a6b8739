//! Reading from the terminal, and leaving it.

use std::fs::File;
use std::io::{self, BufRead, Write};

use rustix::stdio::{dup2_stderr, dup2_stdout};
use rustix::termios::{LocalModes, OptionalActions, SpecialCodeIndex, tcgetattr, tcsetattr};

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

/// So that neither Ctrl-C nor the end of the terminal reaches this process.
pub fn leave() -> io::Result<()> {
    Ok(rustix::process::setsid().map(drop)?)
}

/// Gives up stdout after that line, and stderr before it, since a script may be reading that to its end.
pub fn fall_silent(last_line: &str) -> io::Result<()> {
    let nowhere = File::options().write(true).open("/dev/null")?;
    dup2_stderr(&nowhere)?;
    // The reader may have been interrupted, which is no reason to stop.
    writeln!(io::stdout(), "{last_line}").ok();
    Ok(dup2_stdout(&nowhere)?)
}
