//! The keys that say how a new node finds its cluster, and what the cluster is given at the start.

use std::fs::File;

use anyhow::{Result, ensure};
use leveret_broker::HouseRules;
use leveret_broker::meta::{Defaults, Permission};
use leveret_broker::node::{Contents, Directory, Furnishing, Peers};
use leveret_cluster::home::NodeName;

use super::DEFAULT_NAME;
use super::entry::needs;
use super::sheet::Sheet;
use super::values::{self, number, plainly};

const LISTED: &str = "cluster_formation.classic_config.nodes.";
const HOSTNAME: &str = "cluster_formation.dns.hostname";
const SIZE: &str = "cluster_formation.target_cluster_size_hint";

pub fn peers(sheet: &mut Sheet, node: &NodeName) -> Result<Option<Peers>> {
    let backend = sheet.take("cluster_formation.peer_discovery_backend");
    let is_dns = |text: &str| match text.trim_start_matches("rabbit_peer_discovery_") {
        "classic_config" | "classic" | "config" => Ok(false),
        "dns" => Ok(true),
        _ => anyhow::bail!("Leveret cannot honour this: it finds its peers by classic_config or dns"),
    };
    let by_dns = backend.as_ref().map(|entry| entry.parse(is_dns)).transpose()?;
    let (listed, hostname) = (sheet.take_list(LISTED), sheet.take(HOSTNAME));
    let directory = if by_dns.unwrap_or(listed.is_empty() && hostname.is_some()) {
        needs(backend.as_ref(), hostname.is_some(), HOSTNAME)?;
        // DNS may list just some of the nodes, and no default could keep those from taking themselves for all.
        let advice = format!("the line `{SIZE} = N`, with the number of nodes for N, or two clusters could form");
        needs(hostname.as_ref(), sheet.has(SIZE), &advice)?;
        listed.into_iter().for_each(|entry| sheet.pass_over(entry));
        hostname.map(|entry| entry.parse(values::host)).transpose()?.map(Directory::Dns)
    } else {
        hostname.into_iter().for_each(|entry| sheet.pass_over(entry));
        let names = listed.iter().map(|entry| entry.parse(|text| peer(text, node))).collect::<Result<Vec<_>>>()?;
        (!names.is_empty()).then_some(Directory::Listed(names))
    };
    let Some(directory) = directory else { return Ok(None) };
    let least = sheet.get_or(SIZE, 1, number(1..=1000))?;
    Ok(Some(Peers { directory, least }))
}

/// As in RabbitMQ, 0 is no limit.
pub fn copy_rate(text: &str) -> Result<u64> {
    match values::size(text)? {
        0 => Ok(u64::MAX),
        1..100_000 => anyhow::bail!("expected bytes a second: 100kB or more, or 0 for no limit"),
        rate => Ok(rate),
    }
}

/// A list that was written for RabbitMQ has its default name, where nodes that were not named have ours.
fn peer(text: &str, own: &NodeName) -> Result<NodeName> {
    match text.strip_prefix("rabbit@").filter(|_| own.short() == DEFAULT_NAME) {
        Some(place) => Ok(format!("{DEFAULT_NAME}@{place}").parse()?),
        None => Ok(text.parse()?),
    }
}

pub fn furnishing(sheet: &mut Sheet, rules: &HouseRules) -> Result<Furnishing> {
    let files = sheet.take_first(&["definitions.local.path", "load_definitions", "management.load_definitions"]);
    let contents = match files {
        None => Contents::Defaults(defaults(sheet, rules)?),
        Some(entry) => {
            let path = entry.path()?;
            File::open(&path).map_err(|error| entry.error(format_args!("cannot read {}: {error}", path.display())))?;
            let skip_if_unchanged = sheet.get_or("definitions.skip_if_unchanged", false, values::flag)?;
            Contents::Files { path, skip_if_unchanged }
        }
    };
    Ok(Furnishing { cluster_name: sheet.get("cluster_name", values::name)?, contents })
}

fn defaults(sheet: &mut Sheet, rules: &HouseRules) -> Result<Defaults> {
    let usual = Defaults::default();
    let password = |text: &str| {
        ensure!(!text.is_empty(), "the password is empty");
        ensure!(!text.starts_with("encrypted:"), "Leveret cannot decrypt values; use $(VARIABLE) to keep it elsewhere");
        Ok(text.to_owned())
    };
    let pattern = |text: &str| plainly(Permission::check_pattern(text)).map(|()| text.to_owned());
    let permission = Permission {
        configure: sheet.get_or("default_permissions.configure", usual.permission.configure, pattern)?,
        write: sheet.get_or("default_permissions.write", usual.permission.write, pattern)?,
        read: sheet.get_or("default_permissions.read", usual.permission.read, pattern)?,
    };
    let named = sheet.take_family("default_user_tags.");
    let mut tags = if named.is_empty() { usual.tags } else { Vec::new() };
    tags.iter().for_each(|tag| sheet.assume(&format!("default_user_tags.{tag}"), true));
    for (tag, entry) in named {
        tags.extend(entry.parse(values::flag)?.then_some(tag));
    }
    let chosen = sheet.take("default_user");
    sheet.assume("default_user", &usual.user);
    let user = chosen.as_ref().map_or(Ok(usual.user), |entry| entry.parse(values::name))?;
    let advice = "a password that is not empty, in default_pass, LEVERET_DEFAULT_PASS or RABBITMQ_DEFAULT_PASS, \
        since that user can log in from other machines";
    needs(chosen.as_ref(), sheet.has("default_pass") || rules.loopback_users.contains(&user), advice)?;
    Ok(Defaults {
        vhost: sheet.get_or("default_vhost", usual.vhost, values::name)?,
        user,
        password: sheet.get_or("default_pass", usual.password, password)?,
        tags,
        permission,
        queue_type: rules.default_queue_type,
    })
}
