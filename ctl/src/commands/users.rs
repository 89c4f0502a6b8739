//! Users, their passwords and their tags.

use clap::{Args, Subcommand};
use hyper::Method;
use serde_json::{Value, json};

use super::password::Password;
use super::{Context, Name};
use crate::client::Refusal;
use crate::failure::{Exit, Failure};
use crate::output::as_text;

#[derive(Subcommand)]
#[command(rename_all = "snake_case")]
pub enum Command {
    /// Add a user, without tags or permissions
    AddUser(Add),
    /// Delete a user, and close its connections
    DeleteUser(Named),
    /// Change a user's password
    ChangePassword(Credentials),
    /// Leave a user without a password, to log in by certificate only
    ClearPassword(Named),
    /// Check a user's password
    AuthenticateUser(Credentials),
    /// Print the hash of a password, for definitions or --pre-hashed-password
    HashPassword(Password),
    /// Replace a user's tags
    SetUserTags(Tags),
    /// List the users and their tags
    ListUsers,
}

impl Command {
    pub async fn run(self, context: Context<'_>) -> Result<(), Failure> {
        match self {
            Self::AddUser(user) => add(context, user).await,
            Self::DeleteUser(user) => delete(context, user).await,
            Self::ChangePassword(given) => change_password(context, given).await,
            Self::ClearPassword(user) => clear_password(context, user).await,
            Self::AuthenticateUser(given) => authenticate(context, given).await,
            Self::HashPassword(password) => hash(context, password).await,
            Self::SetUserTags(tags) => set_tags(context, tags).await,
            Self::ListUsers => list(context).await,
        }
    }
}

#[derive(Args)]
pub struct Named {
    pub user: Name,
}

#[derive(Args)]
pub struct Credentials {
    user: Name,
    #[command(flatten)]
    password: Password,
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

async fn add(Context { mut client, output, .. }: Context<'_>, add: Add) -> Result<(), Failure> {
    let Credentials { user, password } = add.credentials;
    let field = if add.pre_hashed_password { "password_hash" } else { "password" };
    let body = json!({ field: password.read()? });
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

async fn delete(Context { mut client, output, .. }: Context<'_>, Named { user }: Named) -> Result<(), Failure> {
    output.banner(&format!(r#"Deleting user "{user}" ..."#))?;
    Ok(client.ensure_gone(&["users", &user]).await?)
}

async fn change_password(context: Context<'_>, Credentials { user, password }: Credentials) -> Result<(), Failure> {
    let password = password.read().map_err(|failure| failure.exiting(Exit::Software))?;
    context.output.banner(&format!(r#"Changing password for user "{user}" ..."#))?;
    amend(context, &user, json!({ "password": password })).await
}

async fn clear_password(context: Context<'_>, Named { user }: Named) -> Result<(), Failure> {
    context.output.banner(&format!(r#"Clearing password for user "{user}" ..."#))?;
    amend(context, &user, json!({ "password_hash": "" })).await
}

async fn set_tags(context: Context<'_>, Tags { user, tags }: Tags) -> Result<(), Failure> {
    context.output.banner(&format!(r#"Setting tags for user "{user}" to {} ..."#, as_text(&json!(tags))))?;
    amend(context, &user, json!({ "tags": tags })).await
}

async fn amend(mut context: Context<'_>, user: &str, body: Value) -> Result<(), Failure> {
    let amended = context.client.send(Method::PATCH, &["control", "users", user], Some(body)).await;
    amended.map(drop).map_err(Refusal::missing(Failure::no_user(user)))
}

async fn authenticate(mut context: Context<'_>, Credentials { user, password }: Credentials) -> Result<(), Failure> {
    let password = password.read()?;
    context.output.banner(&format!(r#"Authenticating user "{user}" ..."#))?;
    let (path, body) = (["control", "users", &user, "authenticate"], json!({ "password": password }));
    if context.client.send(Method::POST, &path, Some(body)).await? == "true" {
        return Ok(context.output.either(&json!({ "message": "Success" }), ["Success"])?);
    }
    let text = format!("Error: failed to authenticate user \"{user}\"\nuser '{user}' - invalid credentials");
    Err(Failure::new(Exit::BadData, text))
}

async fn hash(Context { mut client, output, .. }: Context<'_>, password: Password) -> Result<(), Failure> {
    let password = Some(password.read()?).filter(|password| !password.is_empty());
    let password = password.ok_or_else(|| Failure::new(Exit::BadData, "the password cannot be empty"))?;
    let answer: Value = client.get(&["auth", "hash_password", &password]).await?;
    Ok(output.either(&answer["ok"], [as_text(&answer["ok"])])?)
}

async fn list(Context { mut client, output, .. }: Context<'_>) -> Result<(), Failure> {
    output.banner("Listing users ...")?;
    let users: Vec<Value> = client.get(&["users"]).await?;
    let rows = users.iter().map(|user| vec![user["name"].clone(), user["tags"].clone()]);
    Ok(output.table(&["user", "tags"], rows.collect())?)
}
