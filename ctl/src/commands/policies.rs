//! Setting, clearing and listing policies and operator policies.

use clap::Args;
use hyper::Method;
use serde_json::{Value, json};

use super::{Context, Name};
use crate::client::Refusal;
use crate::failure::{Exit, Failure};

const COLUMNS: [&str; 6] = ["vhost", "name", "pattern", "apply-to", "definition", "priority"];

pub struct Tier {
    collection: &'static str,
    /// What the commands that set, clear and list say that they work on.
    titles: [&'static str; 3],
}

pub const USER: Tier = Tier { collection: "policies", titles: ["policy", "policy", "policies"] };
pub const OPERATOR: Tier = Tier {
    collection: "operator-policies",
    titles: ["operator policy override", "operator policy", "operator policy overrides"],
};

#[derive(Args)]
pub struct Set {
    name: Name,
    /// A regular expression for the names that the policy applies to
    pattern: String,
    /// A JSON object, such as '{"ha-mode":"all"}'
    definition: String,
    /// Of the policies that match, only the one with the highest priority applies
    #[arg(long, default_value_t = 0, allow_negative_numbers = true)]
    priority: i64,
    /// all, queues, classic_queues, quorum_queues, streams or exchanges
    #[arg(long, default_value = "all", value_name = "KIND")]
    apply_to: String,
}

#[derive(Args)]
pub struct Clear {
    name: Name,
}

pub async fn set(Context { mut client, vhost, output }: Context<'_>, tier: Tier, set: Set) -> Result<(), Failure> {
    let [title, ..] = tier.titles;
    let Set { name, pattern, definition, priority, apply_to } = set;
    output.banner(&format!(
        r#"Setting {title} "{name}" for pattern "{pattern}" to "{definition}" with priority "{priority}" for vhost "{vhost}" ..."#
    ))?;
    let definition: Value = serde_json::from_str(&definition).map_err(Failure::bad_json)?;
    let body = json!({ "pattern": pattern, "definition": definition, "priority": priority, "apply-to": apply_to });
    match client.send(Method::PUT, &[tier.collection, vhost, &name], Some(body)).await {
        Ok(_) => Ok(()),
        Err(Refusal::NoVhost) => Err(Failure::no_vhost(vhost)),
        Err(other) => Err(other.into()),
    }
}

pub async fn clear(
    Context { mut client, vhost, output }: Context<'_>,
    tier: Tier,
    Clear { name }: Clear,
) -> Result<(), Failure> {
    output.banner(&format!(r#"Clearing {} "{name}" on vhost "{vhost}" ..."#, tier.titles[1]))?;
    match client.send(Method::DELETE, &[tier.collection, vhost, &name], None).await {
        Ok(_) => Ok(()),
        Err(Refusal::NoVhost) => Err(Failure::no_vhost(vhost)),
        // RabbitMQ keeps policies as parameters, and scripts look for its words.
        Err(Refusal::NotFound) => Err(Failure::new(Exit::Unavailable, "Parameter does not exist")),
        Err(other) => Err(other.into()),
    }
}

pub async fn list(mut context: Context<'_>, tier: Tier) -> Result<(), Failure> {
    context.output.banner(&format!(r#"Listing {} for vhost "{}" ..."#, tier.titles[2], context.vhost))?;
    let rows = context.list(tier.collection).await?.into_iter().map(|mut policy| {
        // It is text in JSON output too.
        policy["definition"] = policy["definition"].to_string().into();
        COLUMNS.iter().map(|column| policy[column].take()).collect()
    });
    Ok(context.output.table(&COLUMNS, rows.collect())?)
}
