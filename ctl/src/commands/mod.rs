//! The commands, a file per group.

mod cluster;
mod definitions;
mod limits;
mod node;
mod permissions;
mod policies;
mod queues;
mod users;
mod vhosts;

use std::str::FromStr;
use std::time::Duration;

use clap::Subcommand;
use hyper::Method;
use serde_json::Value;

use self::permissions::{PLAIN, TOPIC};
use self::policies::{OPERATOR, USER};
use crate::Target;
use crate::client::{Client, Refusal};
use crate::failure::{Exit, Failure};
use crate::output::Output;

#[derive(Subcommand)]
#[command(rename_all = "snake_case")]
pub enum Command {
    /// Stop serving, and leave the process running
    StopApp,
    /// Serve again after stop_app
    StartApp,
    /// Wait until the node serves
    AwaitStartup,
    /// Make this node, whose app must be stopped, a member of another node's cluster
    JoinCluster(cluster::Join),
    /// Show the cluster's nodes and alarms
    ClusterStatus,
    /// Set how much memory the node may use before it blocks publishers, until it restarts
    SetVmMemoryHighWatermark(node::Watermark),
    /// Add a virtual host
    AddVhost(vhosts::Described),
    /// Change a virtual host's description, tags or default queue type
    UpdateVhostMetadata(vhosts::Described),
    /// Delete a virtual host with all that is in it, and close its connections
    DeleteVhost(vhosts::Delete),
    /// List the virtual hosts
    ListVhosts(vhosts::List),
    /// Add a user, without tags or permissions
    AddUser(users::Add),
    /// Delete a user, and close its connections
    DeleteUser(users::Named),
    /// Change a user's password
    ChangePassword(users::Credentials),
    /// Leave a user without a password, to log in by certificate only
    ClearPassword(users::Named),
    /// Check a user's password
    AuthenticateUser(users::Credentials),
    /// Replace a user's tags
    SetUserTags(users::Tags),
    /// List the users and their tags
    ListUsers,
    /// Let a user into a virtual host, and say what it may do there
    SetPermissions(permissions::Set),
    /// Take away a user's permissions in a virtual host
    ClearPermissions(users::Named),
    /// List the permissions in a virtual host
    ListPermissions,
    /// List a user's permissions in all virtual hosts
    ListUserPermissions(users::Named),
    /// Restrict the keys that a user may use with a topic exchange
    SetTopicPermissions(permissions::SetTopic),
    /// Lift a user's restrictions on topics
    ClearTopicPermissions(permissions::ClearTopic),
    /// List the topic permissions in a virtual host
    ListTopicPermissions,
    /// List a user's topic permissions in all virtual hosts
    ListUserTopicPermissions(users::Named),
    /// Limit a virtual host's connections and queues
    SetVhostLimits(limits::SetForVhost),
    /// Lift a virtual host's limits
    ClearVhostLimits,
    /// Show a virtual host's limits
    ListVhostLimits(limits::ListForVhost),
    /// Limit a user's connections and channels
    SetUserLimits(limits::SetForUser),
    /// Lift one or all of a user's limits
    ClearUserLimits(limits::ClearForUser),
    /// Show a user's limits
    ListUserLimits(limits::ListForUser),
    /// Set a policy, which applies at once to all that it matches
    SetPolicy(policies::Set),
    /// Remove a policy
    ClearPolicy(policies::Clear),
    /// List the policies of a virtual host
    ListPolicies,
    /// Set an operator policy, which bounds what arguments and policies ask for
    SetOperatorPolicy(policies::Set),
    /// Remove an operator policy
    ClearOperatorPolicy(policies::Clear),
    /// List the operator policies of a virtual host
    ListOperatorPolicies,
    /// Write out all users, virtual hosts, permissions, policies, queues, exchanges and bindings
    ExportDefinitions(definitions::Export),
    /// Add all that an export holds, or nothing if any of it is refused
    ImportDefinitions(definitions::Import),
    /// List the queues of a virtual host
    ListQueues(queues::List),
    /// Put load on any AMQP 0-9-1 broker and measure it (see `leveretctl perf --help`)
    Perf,
}

/// Never empty, which in a path would name another route.
#[derive(Clone)]
pub struct Name(String);

impl FromStr for Name {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.is_empty() { Err("a name cannot be empty") } else { Ok(Self(text.to_owned())) }
    }
}

impl std::ops::Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(self)
    }
}

/// What every command works with.
struct Context<'a> {
    client: Client,
    vhost: &'a str,
    output: &'a Output,
}

impl Context<'_> {
    /// The objects of one kind in the vhost.
    async fn list(&mut self, collection: &str) -> Result<Vec<Value>, Failure> {
        self.client.get(&[collection, self.vhost]).await.map_err(Refusal::missing(Failure::no_vhost(self.vhost)))
    }

    async fn expect_vhost(&mut self, name: &str) -> Result<(), Failure> {
        let found = self.client.send(Method::GET, &["vhosts", name], None).await;
        found.map(drop).map_err(Refusal::missing(Failure::no_vhost(name)))
    }

    async fn expect_user(&mut self, name: &str) -> Result<(), Failure> {
        let found = self.client.send(Method::GET, &["users", name], None).await;
        found.map(drop).map_err(Refusal::missing(Failure::no_user(name)))
    }
}

impl Command {
    /// In seconds.
    pub fn default_timeout(&self) -> u32 {
        if matches!(self, Self::AwaitStartup) { 300 } else { 60 }
    }

    pub async fn run(self, target: &Target, output: &Output, timeout: Duration) -> Result<(), Failure> {
        let connect = async || -> Result<_, Failure> {
            Ok(Context { client: Client::connect(&target.node).await?, vhost: &target.vhost, output })
        };
        match self {
            Self::StopApp => node::stop_app(connect().await?).await,
            Self::StartApp => node::start_app(connect().await?).await,
            Self::AwaitStartup => node::await_startup(connect().await?).await,
            Self::JoinCluster(join) => cluster::join(connect().await?, join).await,
            Self::ClusterStatus => cluster::status(connect().await?).await,
            Self::SetVmMemoryHighWatermark(watermark) => node::set_watermark(connect().await?, watermark).await,
            Self::AddVhost(vhost) => vhosts::add(connect().await?, vhost).await,
            Self::UpdateVhostMetadata(vhost) => vhosts::update(connect().await?, vhost).await,
            Self::DeleteVhost(vhost) => vhosts::delete(connect().await?, vhost).await,
            Self::ListVhosts(list) => vhosts::list(connect().await?, list).await,
            Self::AddUser(add) => users::add(add.complete()?, connect().await?).await,
            Self::DeleteUser(user) => users::delete(connect().await?, user).await,
            Self::ChangePassword(given) => users::change_password(given.complete()?, connect().await?).await,
            Self::ClearPassword(user) => users::clear_password(connect().await?, user).await,
            Self::AuthenticateUser(given) => users::authenticate(given.complete()?, connect().await?).await,
            Self::SetUserTags(tags) => users::set_tags(connect().await?, tags).await,
            Self::ListUsers => users::list(connect().await?).await,
            Self::SetPermissions(set) => permissions::set(connect().await?, set).await,
            Self::ClearPermissions(user) => permissions::clear(connect().await?, user).await,
            Self::ListPermissions => permissions::list(connect().await?, PLAIN).await,
            Self::ListUserPermissions(user) => permissions::list_of_user(connect().await?, PLAIN, user).await,
            Self::SetTopicPermissions(set) => permissions::set_topic(connect().await?, set).await,
            Self::ClearTopicPermissions(clear) => permissions::clear_topic(connect().await?, clear).await,
            Self::ListTopicPermissions => permissions::list(connect().await?, TOPIC).await,
            Self::ListUserTopicPermissions(user) => permissions::list_of_user(connect().await?, TOPIC, user).await,
            Self::SetVhostLimits(set) => limits::set_for_vhost(connect().await?, set).await,
            Self::ClearVhostLimits => limits::clear_for_vhost(connect().await?).await,
            Self::ListVhostLimits(list) => limits::list_for_vhost(connect().await?, list).await,
            Self::SetUserLimits(set) => limits::set_for_user(connect().await?, set).await,
            Self::ClearUserLimits(clear) => limits::clear_for_user(connect().await?, clear).await,
            Self::ListUserLimits(list) => limits::list_for_user(connect().await?, list).await,
            Self::SetPolicy(set) => policies::set(connect().await?, USER, set).await,
            Self::ClearPolicy(clear) => policies::clear(connect().await?, USER, clear).await,
            Self::ListPolicies => policies::list(connect().await?, USER).await,
            Self::SetOperatorPolicy(set) => policies::set(connect().await?, OPERATOR, set).await,
            Self::ClearOperatorPolicy(clear) => policies::clear(connect().await?, OPERATOR, clear).await,
            Self::ListOperatorPolicies => policies::list(connect().await?, OPERATOR).await,
            Self::ExportDefinitions(export) => definitions::export(connect().await?, export).await,
            Self::ImportDefinitions(import) => definitions::import(import.read()?, connect().await?).await,
            Self::ListQueues(list) => queues::list(connect().await?, list, timeout).await,
            Self::Perf => {
                Err(Failure::new(Exit::Usage, "perf must come before any flag; see `leveretctl perf --help`"))
            }
        }
    }
}
