//! Finds and reads the configuration files.

use std::fs::{self, File};
use std::io::Read;
use std::path::{self, Path, PathBuf};
use std::{env, io};

use anyhow::{Context, anyhow, ensure};

use super::entry::{Entry, Source};
use super::sheet::Sheet;
use super::syntax::{self, Statement};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// Writes a file, or a folder's `*.conf`, onto the sheet, and returns all the files that this took.
pub fn read(path: &Path, sheet: &mut Sheet) -> anyhow::Result<Vec<PathBuf>> {
    let mut seen = Vec::new();
    read_all(&path::absolute(path)?, sheet, &mut seen)?;
    ensure!(!seen.is_empty(), "there is no .conf file in {}", path.display());
    Ok(seen)
}

fn read_all(path: &Path, sheet: &mut Sheet, seen: &mut Vec<PathBuf>) -> anyhow::Result<()> {
    // A file that is added to such a folder would be read at the next start.
    let is_pattern = path.file_name().is_some_and(|name| name.to_string_lossy().contains('*'));
    sheet.keep_private(if is_pattern { path.with_file_name("") } else { path.to_owned() });
    for file in matching(path).with_context(|| format!("cannot read {}", path.display()))? {
        sheet.keep_private(file.clone());
        let real = |file: &PathBuf| fs::canonicalize(file).unwrap_or_else(|_| file.clone());
        ensure!(seen.iter().all(|other| real(other) != real(&file)), "{} is included twice", file.display());
        seen.push(file.clone());
        let mut bytes = Vec::new();
        let size = File::open(&file).and_then(|open| open.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
        let size = size.with_context(|| format!("cannot read {}", file.display()))?;
        ensure!(size as u64 <= MAX_FILE_BYTES, "{} is larger than 1 MiB", file.display());
        // Comments may be in any encoding.
        write_onto(sheet, &file, &String::from_utf8_lossy(&bytes), seen)?;
    }
    Ok(())
}

pub fn write_onto(sheet: &mut Sheet, file: &Path, text: &str, seen: &mut Vec<PathBuf>) -> anyhow::Result<()> {
    for (number, line) in (1..).zip(text.lines()) {
        let source = Source::Line(file.to_owned(), number);
        let here = |cause: anyhow::Error| anyhow!("{source}: {cause:#}");
        match syntax::parse(line).map_err(here)? {
            Statement::Nothing => {}
            Statement::Include(path) => read_all(&file.with_file_name("").join(path), sheet, seen).map_err(here)?,
            Statement::Setting { key, value, is_cut } => {
                let mut entry = Entry { key: key.to_owned(), value: value.to_owned(), source };
                entry.value = entry.parse(|value| syntax::expand(value, |name| env::var(name).ok()))?;
                if is_cut {
                    sheet.remark(format!("{entry}: the value ends at the #; quote it if that is a part of it"));
                }
                sheet.put(entry)?;
            }
        }
    }
    Ok(())
}

/// In order of name. The last part of the path may have a `*`, which hidden files do not match.
fn matching(path: &Path) -> io::Result<Vec<PathBuf>> {
    let pattern = if path.is_dir() { path.join("*.conf") } else { path.to_owned() };
    let name = pattern.file_name().unwrap_or_default().to_string_lossy();
    let Some((start, end)) = name.split_once('*') else { return Ok(vec![path.to_owned()]) };
    let mut files = Vec::new();
    for file in fs::read_dir(pattern.with_file_name(""))? {
        let file = file?;
        let name = file.file_name().to_string_lossy().into_owned();
        if !name.starts_with('.') && name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)) {
            files.push(file.path());
        }
    }
    files.sort();
    Ok(files)
}
