//! The commands, a file per group.

mod cluster;
mod node;
mod policies;
mod queues;

use std::time::Duration;

use clap::Subcommand;
use serde_json::Value;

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
    /// Set a policy, which applies at once to all that it matches
    SetPolicy(policies::Set),
    /// Remove a policy
    ClearPolicy(policies::Clear),
    /// List the policies of a virtual host
    ListPolicies,
    /// List the queues of a virtual host
    ListQueues(queues::List),
    /// Put load on any AMQP 0-9-1 broker and measure it (see `leveretctl perf --help`)
    Perf,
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
        self.client.get(&[collection, self.vhost]).await.map_err(|refusal| match refusal {
            Refusal::NotFound => Failure::no_vhost(self.vhost),
            other => other.into(),
        })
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
            Self::SetPolicy(set) => policies::set(connect().await?, set).await,
            Self::ClearPolicy(clear) => policies::clear(connect().await?, clear).await,
            Self::ListPolicies => policies::list(connect().await?).await,
            Self::ListQueues(list) => queues::list(connect().await?, list, timeout).await,
            Self::Perf => {
                Err(Failure::new(Exit::Usage, "perf must come before any flag; see `leveretctl perf --help`"))
            }
        }
    }
}
