//! The programs that flows may run.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::Listed;

#[derive(Clone, Debug, Default)]
pub struct Commands(pub Listed<PathBuf>);

impl Commands {
    /// Links are not followed, since a program such as busybox acts on the name by which it is called.
    pub fn check(&self, program: &Path) -> Result<()> {
        let Self(listed) = self;
        if !program.is_absolute() {
            let namesake = listed.items.iter().find(|path| path.file_name() == Some(program.as_os_str()));
            let example = namesake.map_or(Path::new("/usr/local/bin/to-invoice"), PathBuf::as_path);
            bail!("a command is the absolute path of a program, such as {}, without arguments", example.display());
        }
        if listed.items.iter().any(|path| path == program) {
            return Ok(());
        }
        let shown = program.display();
        Err(listed.refusal(format_args!("flows may not run {shown}"), "commands", &shown))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_very_path_is_run() {
        let commands = Commands(Listed { items: vec!["/opt/bin/jq".into()], last_number: 7 });
        commands.check(Path::new("/opt/bin/jq")).unwrap();
        for (program, said) in [
            ("jq", "such as /opt/bin/jq"),
            ("/opt/bin/jq2", "`flow.allow.commands.8 = /opt/bin/jq2`"),
            ("/opt/bin/jq/../sh", "`flow.allow.commands.8 = /opt/bin/jq/../sh`"),
            ("/opt/c#/run", "`flow.allow.commands.8 = \"/opt/c#/run\"`"),
        ] {
            let refusal = commands.check(Path::new(program)).unwrap_err().to_string();
            assert!(refusal.contains(said), "{refusal}");
        }
    }
}
