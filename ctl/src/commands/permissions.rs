//! Permissions and topic permissions.

use clap::{Args, Subcommand};
use hyper::Method;
use serde_json::{Value, json};

use super::users::Named;
use super::{Context, Name};
use crate::client::{Call, Refusal};
use crate::failure::{Exit, Failure};

struct Kind {
    title: &'static str,
    collection: &'static str,
    /// What comes before `write` and `read` in a table.
    column: &'static str,
}

const PLAIN: Kind = Kind { title: "permissions", collection: "permissions", column: "configure" };
const TOPIC: Kind = Kind { title: "topic permissions", collection: "topic-permissions", column: "exchange" };

#[derive(Subcommand)]
#[command(rename_all = "snake_case")]
pub enum Command {
    /// Let a user into a virtual host, and say what it may do there
    SetPermissions(Set),
    /// Give a user the same permissions in all virtual hosts that exist
    SetPermissionsGlobally(Set),
    /// Take away a user's permissions in a virtual host
    ClearPermissions(Named),
    /// List the permissions in a virtual host
    ListPermissions,
    /// List a user's permissions in all virtual hosts
    ListUserPermissions(Named),
    /// Restrict the keys that a user may use with a topic exchange
    SetTopicPermissions(SetTopic),
    /// Lift a user's restrictions on topics
    ClearTopicPermissions(ClearTopic),
    /// List the topic permissions in a virtual host
    ListTopicPermissions,
    /// List a user's topic permissions in all virtual hosts
    ListUserTopicPermissions(Named),
}

impl Command {
    pub async fn run(self, context: Context<'_>) -> Result<(), Failure> {
        match self {
            Self::SetPermissions(rights) => set(context, rights).await,
            Self::SetPermissionsGlobally(rights) => set_globally(context, rights).await,
            Self::ClearPermissions(user) => clear(context, user).await,
            Self::ListPermissions => list(context, PLAIN).await,
            Self::ListUserPermissions(user) => list_of_user(context, PLAIN, user).await,
            Self::SetTopicPermissions(rights) => set_topic(context, rights).await,
            Self::ClearTopicPermissions(which) => clear_topic(context, which).await,
            Self::ListTopicPermissions => list(context, TOPIC).await,
            Self::ListUserTopicPermissions(user) => list_of_user(context, TOPIC, user).await,
        }
    }
}

#[derive(Args)]
pub struct Set {
    user: Name,
    /// A regular expression for the queues and exchanges that the user may declare and delete
    configure: String,
    /// For the exchanges that the user may publish to, and the destinations that it may bind
    write: String,
    /// For the queues that the user may consume from, and the exchanges that it may bind to
    read: String,
}

#[derive(Args)]
pub struct SetTopic {
    user: Name,
    exchange: String,
    /// A regular expression for the keys that the user may publish with. It may hold {username} and {vhost}
    write: String,
    /// The same, for the keys that the user may bind with
    read: String,
}

#[derive(Args)]
pub struct ClearTopic {
    user: Name,
    /// If left out, for all exchanges
    exchange: Option<Name>,
}

async fn set(context: Context<'_>, Set { user, configure, write, read }: Set) -> Result<(), Failure> {
    context.output.banner(&format!(r#"Setting permissions for user "{user}" in vhost "{}" ..."#, context.vhost))?;
    put(context, PLAIN, &user, json!({ "configure": configure, "write": write, "read": read })).await
}

/// As an import, so that it is one change.
async fn set_globally(mut context: Context<'_>, Set { user, configure, write, read }: Set) -> Result<(), Failure> {
    context.output.banner(&format!(r#"Setting permissions for user "{user}" in all virtual hosts ..."#))?;
    context.expect_user(&user).await?;
    let vhosts: Vec<Value> = context.client.fetch(Call::new(Method::GET, &["vhosts"]).query("columns", "name")).await?;
    let grant = |vhost: &Value| json!({ "user": *user, "vhost": vhost["name"], "configure": configure, "write": write, "read": read });
    let document = json!({ "permissions": Value::from_iter(vhosts.iter().map(grant)) });
    context.client.send(Method::POST, &["definitions"], Some(document)).await?;
    Ok(())
}

async fn set_topic(context: Context<'_>, SetTopic { user, exchange, write, read }: SetTopic) -> Result<(), Failure> {
    let vhost = context.vhost;
    context
        .output
        .banner(&format!(r#"Setting topic permissions on "{exchange}" for user "{user}" in vhost "{vhost}" ..."#))?;
    put(context, TOPIC, &user, json!({ "exchange": exchange, "write": write, "read": read })).await
}

async fn clear(context: Context<'_>, Named { user }: Named) -> Result<(), Failure> {
    context.output.banner(&format!(r#"Clearing permissions for user "{user}" in vhost "{}" ..."#, context.vhost))?;
    delete(context, PLAIN, &user, None).await
}

async fn clear_topic(context: Context<'_>, ClearTopic { user, exchange }: ClearTopic) -> Result<(), Failure> {
    let (on, vhost) = (exchange.as_ref().map(|name| format!(r#" on "{name}""#)).unwrap_or_default(), context.vhost);
    context.output.banner(&format!(r#"Clearing topic permissions{on} for user "{user}" in vhost "{vhost}" ..."#))?;
    delete(context, TOPIC, &user, exchange.as_deref()).await
}

async fn put(mut context: Context<'_>, kind: Kind, user: &str, body: Value) -> Result<(), Failure> {
    context.expect_user(user).await?;
    context.expect_vhost(context.vhost).await.map_err(unavailable)?;
    context.client.send(Method::PUT, &[kind.collection, context.vhost, user], Some(body)).await?;
    Ok(())
}

/// Succeeds if there was nothing to clear.
async fn delete(mut context: Context<'_>, kind: Kind, user: &str, exchange: Option<&str>) -> Result<(), Failure> {
    context.expect_user(user).await?;
    context.expect_vhost(context.vhost).await.map_err(unavailable)?;
    let path: Vec<_> = [kind.collection, context.vhost, user].into_iter().chain(exchange).collect();
    Ok(context.client.ensure_gone(&path).await?)
}

fn unavailable(failure: Failure) -> Failure {
    failure.exiting(Exit::Unavailable)
}

async fn list(Context { mut client, vhost, output, .. }: Context<'_>, kind: Kind) -> Result<(), Failure> {
    output.banner(&format!(r#"Listing {} for vhost "{vhost}" ..."#, kind.title))?;
    let found = client.get(&["vhosts", vhost, kind.collection]).await;
    let granted: Vec<Value> = found.map_err(Refusal::missing(Failure::no_vhost(vhost)))?;
    Ok(output.fields(&["user", kind.column, "write", "read"], &granted)?)
}

async fn list_of_user(mut context: Context<'_>, kind: Kind, Named { user }: Named) -> Result<(), Failure> {
    context.output.banner(&format!(r#"Listing {} for user "{user}" ..."#, kind.title))?;
    let found = context.client.get(&["users", &user, kind.collection]).await;
    let granted: Vec<Value> = found.map_err(Refusal::missing(unavailable(Failure::no_user(&user))))?;
    Ok(context.output.fields(&["vhost", kind.column, "write", "read"], &granted)?)
}
