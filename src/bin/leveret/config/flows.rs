//! The `flow.allow.*` keys, and the files that no flow may reach whatever they say.

use std::path::{self, PathBuf};

use anyhow::{Result, ensure};
use leveret_broker::node::{Contents, Settings};
use leveret_flow::allow::{Allowed, Commands, Directories, Hosts, Listed, Ports};

use super::entry::Entry;
use super::sheet::Sheet;
use super::values;

/// `private` has the node's files that `settings` does not tell of.
pub fn allowed(sheet: &mut Sheet, settings: &Settings, mut private: Vec<PathBuf>) -> Result<Allowed> {
    let directories = list(sheet, "directories", directory)?;
    let commands = list(sheet, "commands", |entry| entry.parse(program))?;
    let ports = list(sheet, "ports", |entry| entry.parse(values::listener))?;
    let hosts = list(sheet, "hosts", |entry| entry.parse(str::parse))?;

    private.extend([path::absolute(settings.home.path())?, path::absolute(&settings.data_dir)?]);
    if let Contents::Files { path, .. } = &settings.furnishing.contents {
        private.push(path.clone());
    }
    // A flow that could replace a program could run anything.
    private.extend(commands.items.iter().cloned().chain(std::env::current_exe()));
    let own_ports = settings.ports.iter().map(|port| port.address).chain([settings.cluster_address]).collect();
    Ok(Allowed {
        directories: Directories::new(directories, private),
        commands: Commands(commands),
        ports: Ports(ports),
        hosts: Hosts { listed: hosts, own_ports },
    })
}

fn list<T>(sheet: &mut Sheet, name: &str, parse: impl Fn(&Entry) -> Result<T>) -> Result<Listed<T>> {
    let key = format!("flow.allow.{name}");
    let entries = sheet.take_family(&format!("{key}."));
    if let Some(entry) = sheet.take(&key) {
        return Err(entry.error(format_args!("each item has a line and a number of its own, as in {key}.1")));
    }
    Ok(Listed {
        items: entries.iter().map(|(_, entry)| parse(entry)).collect::<Result<_>>()?,
        last_number: entries.iter().filter_map(|(number, _)| number.parse().ok()).max().unwrap_or(0),
    })
}

fn directory(entry: &Entry) -> Result<PathBuf> {
    entry.parse(|text| {
        ensure!(!text.contains('*'), "expected a directory and not a pattern; all that is below it is allowed too");
        ensure!(!text.starts_with('~'), "`~` is not expanded; write the whole path, or begin it with $(HOME)");
        expect_one_path(text)
    })?;
    entry.path()
}

fn program(text: &str) -> Result<PathBuf> {
    ensure!(text.starts_with('/'), "expected the absolute path of a program, such as /usr/local/bin/to-invoice");
    ensure!(!text.contains('*') && !text.contains(" -"), "expected one program, without a pattern or arguments");
    expect_one_path(text).map(|()| text.into())
}

fn expect_one_path(text: &str) -> Result<()> {
    let is_list = [",/", ", /", ":/", ";/", "; /"].iter().any(|between| text.contains(between));
    ensure!(!is_list, "expected one path; each has a line and a number of its own");
    Ok(())
}
