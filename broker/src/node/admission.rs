//! The seed's side of a join: a node becomes a new member, or takes the place that it had before it lost its data.

use leveret_cluster::link::{Stream, read_note, write_note};
use tokio::time::timeout;
use tracing::{debug, info, warn};

use super::identity::Identity;
use super::join::{Application, JOIN_TIME, Seed, Verdict};
use super::{Node, members};
use crate::Broker;
use crate::engine::Input;
use crate::ids::NodeId;
use crate::meta::{Applied, Change};

pub(super) async fn admit(node: &Node, mut stream: Stream) {
    let me = node.identity();
    let has_majority = node.broker().is_some_and(|broker| broker.conditions().borrow().has_majority);
    let conversation = async {
        write_note(&mut stream, &Seed { cluster: me.cluster, node: me.node, has_majority }).await?;
        let application = read_note(&mut stream).await?;
        write_note(&mut stream, &judge(node, &me, application).await.unwrap_or_else(Verdict::Refused)).await
    };
    // A joiner that sees no need or no way to apply just hangs up.
    if let Ok(Err(error)) = timeout(JOIN_TIME, conversation).await {
        debug!("a join ended early: {error}");
    }
}

async fn judge(node: &Node, me: &Identity, application: Application) -> Result<Verdict, String> {
    let Application { name, address, join_token, former, is_forced } = application;
    let broker = node
        .broker()
        .ok_or_else(|| format!("{0} does not serve; if it is stopped, run `leveretctl -n {0} start_app`", me.name));
    // A node that is starting is waited for, but two that have both lost their stores must not wait for each other.
    let broker = if former.is_some() { broker? } else { node.serving().await.map_err(|error| error.text)? };
    if node.identity().cluster != me.cluster {
        return Err(format!("{} has joined another cluster meanwhile; try again", me.name));
    }
    let topology = broker.topology();
    let namesake = topology.members().find(|member| member.name == name && !member.is_joining_with(join_token));
    let former = former.or(namesake.map(|member| member.id));
    let change = match former {
        None => Change::AddMember { name: name.clone(), address, join_token },
        Some(node) if is_running(&broker, node) => {
            return Err(format!("the cluster already has a member named '{name}', which is running"));
        }
        Some(node) => {
            broker.order(Input::Outlive(node));
            Change::ReplaceMember { node, address, join_token, is_forced }
        }
    };
    match broker.change(change).await {
        Ok(Ok(Applied::Member(id))) => {
            match former {
                None => info!("node {} joined the cluster", name.escape_debug()),
                Some(_) => warn!("node {} has lost data, and gets its replicas anew", name.escape_debug()),
            }
            Ok(Verdict::Welcome { node: id, members: members::peers(&broker.topology(), &me.seeds) })
        }
        Ok(Ok(other)) => Err(format!("{} got the unexpected answer {other:?}", me.name)),
        Ok(Err(_)) if former.is_some_and(|node| broker.topology().was_removed(node)) => Ok(Verdict::Dismissed),
        Ok(Err(refused)) if former.is_some() => Err(format!(
            "{}; if that is lost for good, run stop_app, `join_cluster --force {}` and start_app on {name}",
            refused.text, me.name
        )),
        Ok(Err(refused)) => Err(refused.text),
        Err(_) => Err(format!(
            "{0} cannot reach a majority of its cluster; start the missing nodes first, or if they are lost for good, \
             run `leveretctl -n {0} recover_cluster`",
            me.name
        )),
    }
}

fn is_running(broker: &Broker, node: NodeId) -> bool {
    node == broker.origin().node || broker.conditions().borrow().peers_up.contains(&node)
}
