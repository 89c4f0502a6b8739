//! The limits of virtual hosts and users.

use std::collections::BTreeMap;

use clap::{Args, Subcommand};
use hyper::Method;
use serde_json::{Value, json};

use super::{Context, Name};
use crate::failure::{Exit, Failure};

const OF_VHOSTS: [&str; 2] = ["max-connections", "max-queues"];
const OF_USERS: [&str; 2] = ["max-connections", "max-channels"];

#[derive(Subcommand)]
#[command(rename_all = "snake_case")]
pub enum Command {
    /// Limit a virtual host's connections and queues
    SetVhostLimits(SetForVhost),
    /// Lift a virtual host's limits
    ClearVhostLimits,
    /// Show a virtual host's limits
    ListVhostLimits(ListForVhost),
    /// Limit a user's connections and channels
    SetUserLimits(SetForUser),
    /// Lift one or all of a user's limits
    ClearUserLimits(ClearForUser),
    /// Show a user's limits
    ListUserLimits(ListForUser),
}

impl Command {
    pub async fn run(self, context: Context<'_>) -> Result<(), Failure> {
        match self {
            Self::SetVhostLimits(limits) => set_for_vhost(context, limits).await,
            Self::ClearVhostLimits => clear_for_vhost(context).await,
            Self::ListVhostLimits(wanted) => list_for_vhost(context, wanted).await,
            Self::SetUserLimits(limits) => set_for_user(context, limits).await,
            Self::ClearUserLimits(which) => clear_for_user(context, which).await,
            Self::ListUserLimits(wanted) => list_for_user(context, wanted).await,
        }
    }
}

#[derive(Args)]
pub struct SetForVhost {
    /// A JSON object with max-connections, max-queues or both. It replaces the limits that are set
    definition: String,
}

#[derive(Args)]
pub struct SetForUser {
    user: Name,
    /// A JSON object with max-connections, max-channels or both
    definition: String,
}

#[derive(Args)]
pub struct ClearForUser {
    user: Name,
    #[arg(value_parser = [OF_USERS[0], OF_USERS[1], "all"])]
    limit: String,
}

#[derive(Args)]
pub struct ListForVhost {
    /// Of all virtual hosts
    #[arg(long)]
    global: bool,
}

#[derive(Args)]
pub struct ListForUser {
    #[arg(long, default_value = "guest")]
    user: Name,
    /// Of all users
    #[arg(long)]
    global: bool,
}

/// `None` clears a limit.
type Wanted<'a> = Vec<(&'a str, Option<i64>)>;

async fn set_for_vhost(mut context: Context<'_>, SetForVhost { definition }: SetForVhost) -> Result<(), Failure> {
    let vhost = context.vhost;
    context.output.banner(&format!(r#"Setting vhost limits to "{definition}" for vhost "{vhost}" ..."#))?;
    context.expect_vhost(vhost).await?;
    store(context, "vhost-limits", vhost, parse(&definition, OF_VHOSTS)?).await
}

async fn clear_for_vhost(mut context: Context<'_>) -> Result<(), Failure> {
    let vhost = context.vhost;
    context.output.banner(&format!(r#"Clearing vhost "{vhost}" limits ..."#))?;
    context.expect_vhost(vhost).await?;
    store(context, "vhost-limits", vhost, OF_VHOSTS.map(|limit| (limit, None)).into()).await
}

async fn set_for_user(mut context: Context<'_>, SetForUser { user, definition }: SetForUser) -> Result<(), Failure> {
    context.output.banner(&format!(r#"Setting user limits to "{definition}" for user "{user}" ..."#))?;
    context.expect_user(&user).await?;
    let mut wanted = parse(&definition, OF_USERS)?;
    wanted.retain(|(_, value)| value.is_some());
    store(context, "user-limits", &user, wanted).await
}

async fn clear_for_user(mut context: Context<'_>, ClearForUser { user, limit }: ClearForUser) -> Result<(), Failure> {
    let what = if limit == "all" { "all limits".to_owned() } else { format!(r#""{limit}" limit"#) };
    context.output.banner(&format!(r#"Clearing {what} for user "{user}" ..."#))?;
    context.expect_user(&user).await?;
    let cleared = OF_USERS.into_iter().filter(|known| limit == "all" || limit == *known);
    store(context, "user-limits", &user, cleared.map(|limit| (limit, None)).collect()).await
}

async fn list_for_vhost(mut context: Context<'_>, ListForVhost { global }: ListForVhost) -> Result<(), Failure> {
    if global {
        context.output.banner("Listing limits for all vhosts ...")?;
        return list_all(context, "vhost").await;
    }
    context.output.banner(&format!(r#"Listing limits for vhost "{}" ..."#, context.vhost))?;
    let found = context.list("vhost-limits").await?;
    print_one(context, found)
}

async fn list_for_user(mut context: Context<'_>, ListForUser { user, global }: ListForUser) -> Result<(), Failure> {
    if global {
        context.output.banner("Listing limits for all users ...")?;
        return list_all(context, "user").await;
    }
    context.output.banner(&format!(r#"Listing limits for user "{user}" ..."#))?;
    context.expect_user(&user).await.map_err(|failure| failure.exiting(Exit::Unavailable))?;
    let found = context.client.get(&["user-limits", &user]).await?;
    print_one(context, found)
}

async fn list_all(mut context: Context<'_>, holder: &str) -> Result<(), Failure> {
    let found: Vec<Value> = context.client.get(&[&format!("{holder}-limits")]).await?;
    let rows = found.iter().map(|limits| vec![limits[holder].clone(), limits["value"].to_string().into()]);
    Ok(context.output.table(&[holder, "limits"], rows.collect())?)
}

fn print_one(context: Context, found: Vec<Value>) -> Result<(), Failure> {
    Ok(context.output.json(found.first().map_or(&json!({}), |limits| &limits["value"]))?)
}

/// All is checked before the first limit is sent.
fn parse<'a>(definition: &str, known: [&'a str; 2]) -> Result<Wanted<'a>, Failure> {
    let mut given: BTreeMap<String, i64> = serde_json::from_str(definition).map_err(Failure::bad_json)?;
    let wanted = known.map(|limit| (limit, given.remove(limit)));
    if given.is_empty() {
        return Ok(wanted.into());
    }
    let text = format!("Validation failed\n\nUnrecognised terms {:?}: expected {}", given.keys(), known.join(" or "));
    Err(Failure::new(Exit::Unavailable, text))
}

async fn store(mut context: Context<'_>, collection: &str, name: &str, wanted: Wanted<'_>) -> Result<(), Failure> {
    for (limit, value) in wanted {
        let method = if value.is_some() { Method::PUT } else { Method::DELETE };
        context.client.send(method, &[collection, name, limit], value.map(|value| json!({ "value": value }))).await?;
    }
    Ok(())
}
