//! Adding a node from the cluster's side. Whoever asks has no login on that node, so it must have nothing to lose.

use leveret_cluster::home::NodeName;
use leveret_cluster::link::{Purpose, Stream};

use super::summons::is_untouched;
use super::{Node, refusal};
use crate::{Broker, Error};

impl Node {
    /// A connection on which any node with the same cookie serves the API.
    pub async fn call_stranger(&self, name: &str) -> Result<Stream, Error> {
        let name: NodeName = name.parse().map_err(refusal)?;
        Ok(self.0.dialer.call(&name, Purpose::Control).await.map_err(refusal)?.stream)
    }

    /// The name under which a node outside the cluster finds this one.
    pub fn name_as_seed(&self) -> String {
        let address = self.0.settings.advertised_address(self.identity().joined_from);
        format!("{}@{address}", self.0.settings.node.short())
    }

    /// Joins the cluster of `seed` and serves, if this node is new or has been reset.
    pub async fn accept_invitation(&self, seed: &str) -> Result<(), Error> {
        let seed = seed.to_owned();
        self.to_the_end(|node| async move {
            match node.broker() {
                Some(_) => node.join_if(&seed, false, check_untouched).await,
                None if node.identity().is_new() => {
                    node.join_cluster(&seed, false).await?;
                    node.start_app().await
                }
                None => Err(not_new(&node)),
            }
        })
        .await
    }
}

fn check_untouched(node: &Node, broker: &Broker) -> Result<(), Error> {
    is_untouched(&broker.topology()).then_some(()).ok_or_else(|| not_new(node))
}

fn not_new(node: &Node) -> Error {
    refusal(format!(
        "{} is not a new node: it is in a cluster, or has definitions that joining would delete. Reset it first, or \
         log in to it and join from there",
        node.0.name
    ))
}
