//! The limits of virtual hosts and users.

use std::collections::BTreeMap;

use clap::{Args, Subcommand};
use hyper::Method;
use serde_json::{Value, json};

use super::{Context, Name};
use crate::failure::{Exit, Failure};

const OF_USERS: [&str; 2] = ["max-connections", "max-channels"];

#[derive(Subcommand)]
#[command(rename_all = "snake_case")]
#[expect(clippy::enum_variant_names, reason = "they are the names of the commands")]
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

async fn set_for_vhost(mut context: Context<'_>, SetForVhost { definition }: SetForVhost) -> Result<(), Failure> {
    let vhost = context.vhost;
    context.output.banner(&format!(r#"Setting vhost limits to "{definition}" for vhost "{vhost}" ..."#))?;
    let limits: Value = serde_json::from_str(&definition).map_err(Failure::bad_json)?;
    context.put_parameter(&["parameters", "vhost-limits", vhost, "limits"], json!({ "value": limits })).await
}

async fn clear_for_vhost(mut context: Context<'_>) -> Result<(), Failure> {
    let vhost = context.vhost;
    context.output.banner(&format!(r#"Clearing vhost "{vhost}" limits ..."#))?;
    context.delete_parameter(&["parameters", "vhost-limits", vhost, "limits"]).await
}

async fn set_for_user(mut context: Context<'_>, SetForUser { user, definition }: SetForUser) -> Result<(), Failure> {
    context.output.banner(&format!(r#"Setting user limits to "{definition}" for user "{user}" ..."#))?;
    context.expect_user(&user).await?;
    let limits: BTreeMap<String, i64> = serde_json::from_str(&definition).map_err(Failure::bad_json)?;
    if let Some(unknown) = limits.keys().find(|limit| !OF_USERS.contains(&limit.as_str())) {
        let text = format!("Validation failed\n\nUnrecognised term {unknown:?}: expected {}", OF_USERS.join(" or "));
        return Err(Failure::new(Exit::Unavailable, text));
    }
    context.client.send(Method::PATCH, &["control", "users", &user], Some(json!({ "limits": limits }))).await?;
    Ok(())
}

async fn clear_for_user(mut context: Context<'_>, ClearForUser { user, limit }: ClearForUser) -> Result<(), Failure> {
    let what = if limit == "all" { "all limits".to_owned() } else { format!(r#""{limit}" limit"#) };
    context.output.banner(&format!(r#"Clearing {what} for user "{user}" ..."#))?;
    context.expect_user(&user).await?;
    for cleared in OF_USERS.into_iter().filter(|known| limit == "all" || limit == *known) {
        context.client.send(Method::DELETE, &["user-limits", &user, cleared], None).await?;
    }
    Ok(())
}

async fn list_for_vhost(mut context: Context<'_>, ListForVhost { global }: ListForVhost) -> Result<(), Failure> {
    if global {
        context.output.banner("Listing limits for all vhosts ...")?;
        return list_all(context, "vhost").await;
    }
    context.output.banner(&format!(r#"Listing limits for vhost "{}" ..."#, context.vhost))?;
    let limits = as_document(&context.list("vhost-limits").await?);
    let report = |limits| json!({ "node": context.client.node, "result": "ok", "value": limits });
    Ok(context.output.either(&limits.as_ref().map_or(json!([]), report), [limits.as_deref().unwrap_or_default()])?)
}

async fn list_for_user(mut context: Context<'_>, ListForUser { user, global }: ListForUser) -> Result<(), Failure> {
    if global {
        context.output.banner("Listing limits for all users ...")?;
        return list_all(context, "user").await;
    }
    context.output.banner(&format!(r#"Listing limits for user "{user}" ..."#))?;
    context.expect_user(&user).await.map_err(|failure| failure.exiting(Exit::Unavailable))?;
    let found: Vec<Value> = context.client.get(&["user-limits", &user]).await?;
    let limits = as_document(&found).unwrap_or_else(|| "{}".to_owned());
    Ok(context.output.either(&json!({ "message": limits }), [&limits])?)
}

async fn list_all(mut context: Context<'_>, holder: &str) -> Result<(), Failure> {
    let found: Vec<Value> = context.client.get(&[&format!("{holder}-limits")]).await?;
    let rows = found.iter().map(|limits| vec![limits[holder].clone(), limits["value"].to_string().into()]);
    Ok(context.output.table(&[holder, "limits"], rows.collect())?)
}

/// The API lists nothing for a holder without limits.
fn as_document(found: &[Value]) -> Option<String> {
    found.first().map(|limits| limits["value"].to_string())
}
