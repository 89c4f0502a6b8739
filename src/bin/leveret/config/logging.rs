//! The `log.*` keys.

use anyhow::{Context, Result};
use leveret_cluster::home::{Home, NodeName};
use tracing::level_filters::LevelFilter;

use super::entry::needs;
use super::sheet::Sheet;
use super::values::{self, choice, number};
use crate::command::Mode;
use crate::log::{Format, Period, Rotation, Settings, Style, parse_level};

const HOUR: u64 = 3600;
const DAY: u64 = 24 * HOUR;

pub fn read(sheet: &mut Sheet, home: &Home, node: &NodeName, mode: Mode) -> Result<Settings> {
    let (level, format) = (sheet.get("log.level", parse_level)?, sheet.get("log.formatter", parse_format)?);
    let usual_level = sheet.get_or("log.default.level", "info", parse_level)?;
    let mut style = |place: &str| -> Result<Style> {
        let own_level = sheet.get(&format!("log.{place}.level"), parse_level)?;
        let own_format = sheet.get(&format!("log.{place}.formatter"), parse_format)?;
        Ok(Style {
            level: level.or(own_level).unwrap_or(usual_level),
            format: format.or(own_format).unwrap_or(Format::Text),
        })
    };
    let (on_console, in_file) = (style("console")?, style("file")?);
    let has_console = sheet.get_or("log.console", true, values::flag)?;
    let console = match mode {
        // Until it has started, for whoever started it.
        Mode::Detached => Some(Style { level: LevelFilter::WARN, format: Format::Text }),
        _ => has_console.then_some(on_console),
    };

    let (folder, name, rotation) = (sheet.take("log.dir"), sheet.take("log.file"), rotation(sheet)?);
    let is_off = name.as_ref().is_some_and(|entry| entry.value == "false");
    let name = name.filter(|_| !is_off);
    if let Mode::Trial(_) = mode {
        needs(name.as_ref(), false, "a node that is started on its own, without --nodes")?;
        return Ok(Settings { console, file: None });
    }
    let is_ordered = folder.as_ref().is_some_and(|entry| !entry.is_in_a_file());
    let is_wanted = folder.is_some() || name.is_some() || !has_console || mode == Mode::Detached;
    if !is_ordered && (is_off || !is_wanted) {
        return Ok(Settings { console, file: None });
    }
    let folder = folder.map_or_else(|| Ok(std::path::absolute(home.path())?.join("logs")), |entry| entry.path())?;
    let path = folder.join(name.map_or_else(|| format!("{node}.log"), |entry| entry.value));
    sheet.assume("log.file", path.display());
    Ok(Settings { console, file: Some((path, rotation, in_file)) })
}

fn parse_format(text: &str) -> Result<Format> {
    choice(text, &[("plaintext", Format::Text), ("text", Format::Text), ("json", Format::Json)])
}

fn rotation(sheet: &mut Sheet) -> Result<Rotation> {
    let date = sheet.take("log.file.rotation.date").filter(|entry| !entry.value.is_empty());
    let period = match date {
        Some(monthly) if monthly.value.starts_with("$M") => {
            sheet.pass_over(monthly);
            None
        }
        date => date.map(|entry| entry.parse(parse_period)).transpose()?,
    };
    // Files that are kept for a number of days must not be pushed out early.
    let size = sheet.get_or("log.file.rotation.size", if period.is_some() { "0" } else { "10MiB" }, values::size)?;
    let count = sheet.get_or("log.file.rotation.count", 5, number(0..=10_000))?;
    Ok(Rotation { size: Some(size).filter(|&size| size > 0), period, count })
}

/// As in newsyslog: `$H30`, `$D0`, or `$W0D23` for Sundays at 23:00.
fn parse_period(text: &str) -> Result<Period> {
    let up_to = |most, digits: &str| if digits.is_empty() { Some(0) } else { number(0..=most)(digits).ok() };
    let period = || match text.split_at_checked(2)? {
        ("$H", minute) => Some(Period { length: HOUR, offset: up_to(59, minute)? * 60 }),
        ("$D", hour) => Some(Period { length: DAY, offset: up_to(23, hour)? * HOUR }),
        ("$W", when) => {
            let (day, hour) = when.split_once('D').unwrap_or((when, ""));
            // Unix time began on a Thursday.
            Some(Period { length: 7 * DAY, offset: (up_to(6, day)? + 3) % 7 * DAY + up_to(23, hour)? * HOUR })
        }
        _ => None,
    };
    period().context("expected a time such as $H0 (hourly), $D0 (at midnight) or $W0D23 (Sundays at 23:00)")
}
