//! What `leveret check` and `leveret salvage` print.

use std::io::{self, Write};
use std::process::ExitCode;

use leveret_broker::node::{self, Findings, QueueFindings, Settings};

use crate::log::printable;

/// `EX_DATAERR` of `sysexits.h`.
const EXIT_DAMAGED: u8 = 65;

pub fn check(settings: &Settings) -> anyhow::Result<ExitCode> {
    let findings = node::check(settings)?;
    let is_sound = findings.journal_damage.is_none() && findings.queues.iter().all(|queue| queue.audit.unreadable == 0);
    let verdict = if is_sound { "is sound" } else { "is damaged" };
    let journal = findings.journal_damage.iter().map(|damage| format!("{damage}. {}", outlook(&findings)));
    let last = format!("{} {verdict}: {}", findings.node, totals(&findings));
    print(findings.queues.iter().map(describe).chain(journal).chain([last]))?;
    Ok(if is_sound { ExitCode::SUCCESS } else { EXIT_DAMAGED.into() })
}

pub fn salvage(settings: &Settings) -> anyhow::Result<ExitCode> {
    let findings = node::salvage(settings)?;
    let warning =
        "Definitions were lost. Check the users and their rights before you let clients in: old ones may be back.";
    let warning = (!findings.has_all_definitions).then(|| warning.to_owned());
    let last = format!("{} is now a cluster of its own: {}", findings.node, totals(&findings));
    print(findings.queues.iter().map(describe).chain(warning).chain([last]))?;
    Ok(ExitCode::SUCCESS)
}

fn outlook(findings: &Findings) -> &'static str {
    match (findings.has_other_members, findings.has_all_definitions) {
        (true, _) => "At its next start the node is rebuilt from its cluster.",
        (false, true) => "At its next start the node goes on with what can be read.",
        (false, false) => "Definitions are lost, so the node will not start before `leveret salvage`.",
    }
}

fn describe(QueueFindings { name, is_replicated, audit }: &QueueFindings) -> String {
    let name = name.as_ref().map_or("a queue whose definition is lost".into(), |(vhost, name)| {
        format!("queue '{name}' in vhost '{vhost}'")
    });
    let damage = match (audit.unreadable, is_replicated) {
        (0, _) => String::new(),
        (count, true) => format!("; {count} more are unreadable, and will be fetched from another replica"),
        (count, false) => format!("; {count} more are unreadable"),
    };
    format!("{name}: {} messages, checksum {:08x}{damage}", audit.readable, audit.checksum)
}

fn totals(findings: &Findings) -> String {
    format!("{} messages can be read", findings.queues.iter().map(|queue| queue.audit.readable).sum::<u64>())
}

fn print(mut lines: impl Iterator<Item = String>) -> io::Result<()> {
    let mut out = io::stdout().lock();
    lines.try_for_each(|line| writeln!(out, "{}", printable(&line)))
}
