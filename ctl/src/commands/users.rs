//! Users, their passwords and their tags.

use std::io::{self, IsTerminal};

use clap::Args;
use hyper::Method;
use serde_json::{Value, json};

use super::{Context, Name};
use crate::client::Refusal;
use crate::failure::{Exit, Failure};
use crate::output::as_text;

#[derive(Args)]
pub struct Named {
    pub user: Name,
}

#[derive(Args)]
pub struct Credentials {
    user: Name,
    /// If left out, it is read from standard input, where other users of the machine cannot see it
    password: Option<String>,
}

#[derive(Args)]
pub struct Add {
    #[command(flatten)]
    credentials: Credentials,
    /// The password is a hash, as in exported definitions
    #[arg(long)]
    pre_hashed_password: bool,
}

#[derive(Args)]
pub struct Tags {
    user: Name,
    /// Such as management, policymaker, monitoring, administrator or impersonator. None removes all
    tags: Vec<String>,
}

impl Credentials {
    /// Before connecting, since the node does not wait for someone to type.
    pub fn complete(self) -> Result<(Name, String), Failure> {
        if self.password.is_none() && io::stdin().is_terminal() {
            eprint!("Password: ");
        }
        let password = self.password.map(Ok).or_else(|| io::stdin().lines().next()).transpose()?;
        Ok((self.user, password.ok_or_else(|| Failure::new(Exit::Usage, "no password was given"))?))
    }
}

impl Add {
    pub fn complete(self) -> Result<(Name, Value), Failure> {
        let (user, password) = self.credentials.complete()?;
        let field = if self.pre_hashed_password { "password_hash" } else { "password" };
        Ok((user, json!({ field: password })))
    }
}

pub async fn add((user, body): (Name, Value), Context { mut client, output, .. }: Context<'_>) -> Result<(), Failure> {
    output.banner(&format!(r#"Adding user "{user}" ..."#))?;
    if let Err(refusal) = client.send(Method::POST, &["control", "users", &user], Some(body)).await {
        return Err(match client.send(Method::GET, &["users", &user], None).await {
            Ok(_) => Failure::new(Exit::Software, format!(r#"User "{user}" already exists"#)),
            Err(_) => refusal.into(),
        });
    }
    Ok(output.banner(
        "Done. Don't forget to grant the user permissions to some virtual hosts! See 'leveretctl help set_permissions' \
         to learn more.",
    )?)
}

pub async fn delete(Context { mut client, output, .. }: Context<'_>, Named { user }: Named) -> Result<(), Failure> {
    output.banner(&format!(r#"Deleting user "{user}" ..."#))?;
    Ok(client.ensure_gone(&["users", &user]).await?)
}

pub async fn change_password((user, password): (Name, String), context: Context<'_>) -> Result<(), Failure> {
    context.output.banner(&format!(r#"Changing password for user "{user}" ..."#))?;
    amend(context, &user, json!({ "password": password })).await
}

pub async fn clear_password(context: Context<'_>, Named { user }: Named) -> Result<(), Failure> {
    context.output.banner(&format!(r#"Clearing password for user "{user}" ..."#))?;
    amend(context, &user, json!({ "password_hash": "" })).await
}

pub async fn set_tags(context: Context<'_>, Tags { user, tags }: Tags) -> Result<(), Failure> {
    context.output.banner(&format!(r#"Setting tags for user "{user}" to {} ..."#, as_text(&json!(tags))))?;
    amend(context, &user, json!({ "tags": tags })).await
}

async fn amend(mut context: Context<'_>, user: &str, body: Value) -> Result<(), Failure> {
    let amended = context.client.send(Method::PATCH, &["control", "users", user], Some(body)).await;
    amended.map(drop).map_err(Refusal::missing(Failure::no_user(user)))
}

pub async fn authenticate((user, password): (Name, String), mut context: Context<'_>) -> Result<(), Failure> {
    context.output.banner(&format!(r#"Authenticating user "{user}" ..."#))?;
    let (path, body) = (["control", "users", &user, "authenticate"], json!({ "password": password }));
    if context.client.send(Method::POST, &path, Some(body)).await? == "true" {
        return Ok(context.output.lines(["Success"])?);
    }
    let text = format!("Error: failed to authenticate user \"{user}\"\nuser '{user}' - invalid credentials");
    Err(Failure::new(Exit::BadData, text))
}

pub async fn list(Context { mut client, output, .. }: Context<'_>) -> Result<(), Failure> {
    output.banner("Listing users ...")?;
    Ok(output.fields(&["user", "tags"], &["name", "tags"], client.get(&["users"]).await?)?)
}
