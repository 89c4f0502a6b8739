use std::io;

pub fn ask_unseen(prompt: &str) -> io::Result<Option<String>> {
    let terminal = console::Term::stderr();
    terminal.write_str(prompt)?;
    terminal.read_secure_line().map(Some)
}

pub fn leave() -> io::Result<()> {
    super::unsupported("--detach")
}

pub fn fall_silent(_last_line: &str) -> io::Result<()> {
    leave()
}
