//! Man pages and completion scripts for the packages, made from a program's own grammar.

use std::path::Path;
use std::process::ExitCode;
use std::{env, fs, io};

use clap::Command;
use clap_complete::Shell;
use clap_mangen::Man;

/// Outside the grammar, because completion scripts offer even the flags that are hidden.
const FLAG: &str = "--write-manuals";

/// Answers `PROGRAM --write-manuals DIR`. `apart` has the subcommands with parsers of their own.
pub fn write_if_asked(program: fn() -> Command, apart: &[fn() -> Command]) -> Option<ExitCode> {
    let mut arguments = env::args_os().skip(1);
    arguments.next().filter(|first| first == FLAG)?;
    let folder = arguments.next()?;
    let Err(error) = write(program, apart, folder.as_ref()) else { return Some(ExitCode::SUCCESS) };
    eprintln!("Error: cannot write to {folder:?}: {error}");
    Some(ExitCode::FAILURE)
}

fn write(program: fn() -> Command, apart: &[fn() -> Command], folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    clap_mangen::generate_to(program(), folder)?;
    for subcommand in apart {
        Man::new(subcommand()).generate_to(folder)?;
    }
    for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
        clap_complete::generate_to(shell, &mut program(), program().get_name(), folder)?;
    }
    Ok(())
}
