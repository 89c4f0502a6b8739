//! Setting, clearing and listing policies and operator policies.

use clap::{Args, Subcommand};
use serde_json::{Value, json};

use super::{Context, Name};
use crate::failure::Failure;

const COLUMNS: [&str; 6] = ["vhost", "name", "pattern", "apply-to", "definition", "priority"];

struct Tier {
    collection: &'static str,
    /// What the commands that set, clear and list say that they work on.
    titles: [&'static str; 3],
}

const USER: Tier = Tier { collection: "policies", titles: ["policy", "policy", "policies"] };
const OPERATOR: Tier = Tier {
    collection: "operator-policies",
    titles: ["operator policy override", "operator policy", "operator policy overrides"],
};

#[derive(Subcommand)]
#[command(rename_all = "snake_case")]
pub enum Command {
    /// Set a policy, which applies at once to all that it matches
    SetPolicy(Set),
    /// Remove a policy
    ClearPolicy(Clear),
    /// List the policies of a virtual host
    ListPolicies,
    /// Set an operator policy, which bounds what arguments and policies ask for
    SetOperatorPolicy(Set),
    /// Remove an operator policy
    ClearOperatorPolicy(Clear),
    /// List the operator policies of a virtual host
    ListOperatorPolicies,
}

impl Command {
    pub async fn run(self, context: Context<'_>) -> Result<(), Failure> {
        match self {
            Self::SetPolicy(policy) => set(context, USER, policy).await,
            Self::ClearPolicy(policy) => clear(context, USER, policy).await,
            Self::ListPolicies => list(context, USER).await,
            Self::SetOperatorPolicy(policy) => set(context, OPERATOR, policy).await,
            Self::ClearOperatorPolicy(policy) => clear(context, OPERATOR, policy).await,
            Self::ListOperatorPolicies => list(context, OPERATOR).await,
        }
    }
}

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

async fn set(mut context: Context<'_>, tier: Tier, set: Set) -> Result<(), Failure> {
    let [title, ..] = tier.titles;
    let Set { name, pattern, definition, priority, apply_to } = set;
    let vhost = context.vhost;
    context.output.banner(&format!(
        r#"Setting {title} "{name}" for pattern "{pattern}" to "{definition}" with priority "{priority}" for vhost "{vhost}" ..."#
    ))?;
    let definition: Value = serde_json::from_str(&definition).map_err(Failure::bad_json)?;
    let body = json!({ "pattern": pattern, "definition": definition, "priority": priority, "apply-to": apply_to });
    context.put_parameter(&[tier.collection, vhost, &name], body).await
}

async fn clear(mut context: Context<'_>, tier: Tier, Clear { name }: Clear) -> Result<(), Failure> {
    let vhost = context.vhost;
    context.output.banner(&format!(r#"Clearing {} "{name}" on vhost "{vhost}" ..."#, tier.titles[1]))?;
    context.delete_parameter(&[tier.collection, vhost, &name]).await
}

async fn list(mut context: Context<'_>, tier: Tier) -> Result<(), Failure> {
    context.output.banner(&format!(r#"Listing {} for vhost "{}" ..."#, tier.titles[2], context.vhost))?;
    let mut policies = context.list(tier.collection).await?;
    // It is text in JSON output too.
    policies.iter_mut().for_each(|policy| policy["definition"] = policy["definition"].to_string().into());
    Ok(context.output.fields(&COLUMNS, &policies)?)
}
