//! The keys that limit clients, and the marks at which publishers are blocked.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use leveret_broker::HouseRules;
use leveret_broker::amqp::FRAME_MIN;
use leveret_broker::meta::QueueKind;
use leveret_broker::node::Watermark;

use super::sheet::Sheet;
use super::values::{self, choice, number, plainly};

pub fn house_rules(sheet: &mut Sheet) -> Result<HouseRules> {
    let usual = HouseRules::default();
    let frame_max = |text: &str| {
        let size = values::size(text)?;
        ensure!(size == 0 || size >= FRAME_MIN.into(), "expected {FRAME_MIN} or more");
        Ok(if size == 0 { u64::MAX } else { size })
    };
    let message_size = |text: &str| values::size(text).ok().filter(|&size| size > 0).context("expected 1 byte or more");
    let channels = |text: &str| number(0..=u16::MAX)(text).map(|most| if most == 0 { u16::MAX } else { most });
    let queue_type = |text: &str| QueueKind::named(text).map_err(anyhow::Error::msg);
    Ok(HouseRules {
        heartbeat: sheet.get_or("heartbeat", usual.heartbeat, number(0..=u16::MAX))?,
        frame_max: at_most(sheet, "frame_max", usual.frame_max.into(), frame_max)? as u32,
        channel_max: sheet.get_or("channel_max", usual.channel_max, channels)?,
        max_message_size: at_most(sheet, "max_message_size", usual.max_message_size as u64, message_size)? as usize,
        consumer_timeout: sheet.get("consumer_timeout", number(1..=i64::MAX as u64))?.map(Duration::from_millis),
        default_queue_type: sheet.get_or("default_queue_type", usual.default_queue_type.name(), queue_type)?,
        login_minutes: sheet.get_or("management.login_session_timeout", usual.login_minutes, number(1..=525_600))?,
        loopback_users: loopback_users(sheet, usual.loopback_users)?,
    })
}

/// For a limit whose default is also the highest. A file that was written for RabbitMQ may ask for more.
fn at_most(sheet: &mut Sheet, key: &str, most: u64, parse: impl Fn(&str) -> Result<u64>) -> Result<u64> {
    let Some(entry) = sheet.take(key) else {
        sheet.assume(key, most);
        return Ok(most);
    };
    let asked = entry.parse(parse)?;
    if asked > most {
        sheet.lower(&entry, most);
    }
    Ok(asked.min(most))
}

/// Unlike in RabbitMQ, naming another user does not let `guest` out.
fn loopback_users(sheet: &mut Sheet, mut users: Vec<String>) -> Result<Vec<String>> {
    let named = sheet.take_family("loopback_users.");
    if sheet.get("loopback_users", |text| choice(text, &[("none", ())]))?.is_some() {
        users.clear();
    }
    for (user, entry) in named {
        users.retain(|other| *other != user);
        users.extend(entry.parse(values::flag)?.then_some(user));
    }
    users.iter().for_each(|user| sheet.assume(&format!("loopback_users.{user}"), true));
    Ok(users)
}

pub fn max_connections(sheet: &mut Sheet) -> Result<Option<usize>> {
    let limit = sheet.take_first(&["connection_max", "ranch_connection_max"]).filter(|entry| entry.value != "infinity");
    limit.map(|entry| entry.parse(|text| text.parse().ok().context("expected a whole number or infinity"))).transpose()
}

pub fn watermark(sheet: &mut Sheet) -> Result<Watermark> {
    const RELATIVE: &str = "vm_memory_high_watermark.relative";
    let relative = sheet.get(RELATIVE, |text| plainly(Watermark::relative(text)))?;
    let absolute = sheet.get("vm_memory_high_watermark.absolute", |text| plainly(Watermark::absolute(text)))?;
    let watermark = absolute.or(relative).unwrap_or_default();
    if let Watermark::Relative(share) = watermark {
        sheet.assume(RELATIVE, share);
    }
    Ok(watermark)
}

pub fn disk_free_limit(sheet: &mut Sheet) -> Result<Watermark> {
    let multiple = |text: &str| {
        let multiple = text.parse().ok().filter(|multiple| (0.0..=1000.0).contains(multiple));
        multiple.context("expected a multiple of the machine's memory, such as 1.5")
    };
    let relative = sheet.get("disk_free_limit.relative", multiple)?.map(Watermark::Relative);
    let absolute = sheet.get("disk_free_limit.absolute", values::size)?.map(Watermark::Absolute);
    Ok(absolute.or(relative).unwrap_or(Watermark::Absolute(0)))
}
