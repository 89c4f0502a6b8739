//! Both sides of `join_cluster`.
//!
//! The seed says which cluster it is in, the joiner applies, and the seed answers with an id and the members. Until
//! the joiner has saved its new identity nothing on its disk has changed, and applying again gives the same id.

use std::io;
use std::net::IpAddr;
use std::time::Duration;

use leveret_cluster::home::NodeName;
use leveret_cluster::link::{Call, ClusterId, Peer, Purpose, Stream, read_note, write_note};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;
use tracing::{debug, info, warn};

use super::app::{self, App, LastRun};
use super::identity::Identity;
use super::{Lifecycle, Node, failure, refusal};
use crate::Error;
use crate::ids::NodeId;
use crate::meta::{Applied, Change};

const JOIN_TIME: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
struct Seed {
    cluster: ClusterId,
    node: NodeId,
}

#[derive(Serialize, Deserialize)]
struct Application {
    name: String,
    address: String,
    join_token: u64,
}

#[derive(Serialize, Deserialize)]
struct Welcome {
    node: NodeId,
    members: Vec<Peer>,
}

pub(super) async fn join(node: &Node, lifecycle: &mut Lifecycle, seed: &NodeName, force: bool) -> Result<(), Error> {
    let name = &node.0.name;
    if lifecycle.app.is_some() {
        return Err(refusal(format!("{name} must be stopped to join a cluster; run `leveretctl -n {name} stop_app`")));
    }
    let last_run = match lifecycle.last_run {
        Some(known) => known,
        None if node.identity().boot == 0 => LastRun { messages: 0, members: 0 },
        None => App::inspect(node).await?,
    };
    let late = |_| failure(format!("{seed} did not answer within {} s; it is safe to try again", JOIN_TIME.as_secs()));
    if let Some(identity) = timeout(JOIN_TIME, apply(node, seed, last_run, force)).await.map_err(late)?? {
        node.save(identity).await?;
        info!("joined the cluster of {seed}");
    }
    Ok(())
}

/// The node's identity in the seed's cluster, or `None` if it is there already.
async fn apply(node: &Node, seed: &NodeName, last_run: LastRun, force: bool) -> Result<Option<Identity>, Error> {
    let me = node.identity();
    let dialled = node.0.dialer.call(seed, Purpose::Join).await;
    let Call { name: seed_name, address: seed_address, mut stream } = dialled.map_err(|error| {
        warn!("cannot join: {error}");
        refusal(error)
    })?;
    let broken = |error: io::Error| failure(format!("lost {seed_name} while joining ({error}); try again"));

    let Seed { cluster, node: seed_id } = read_note(&mut stream).await.map_err(broken)?;
    if cluster == me.cluster {
        return if seed_id == me.node { Err(refusal(format!("{} cannot join itself", me.name))) } else { Ok(None) };
    }
    check_free_to_leave(&me, last_run, force)?;

    let (own_ip, seed_ip) = ends(&stream).map_err(broken)?;
    if node.0.settings.bind.is_loopback() && !seed_ip.is_loopback() && seed_ip != own_ip {
        return Err(refusal(format!(
            "{} listens on {} only, where {seed_name} cannot reach it; start it with --bind {own_ip} or --bind 0.0.0.0",
            me.name, node.0.settings.bind
        )));
    }
    let by_ip = seed.host().is_some_and(|host| host.parse::<IpAddr>().is_ok());
    let joined_from = Some(own_ip).filter(|ip| by_ip && !ip.is_loopback());
    let address = node.0.settings.advertised_address(joined_from);

    let application = Application { name: me.name.clone(), address, join_token: me.join_token };
    write_note(&mut stream, &application).await.map_err(broken)?;
    let answer: Result<Welcome, String> = read_note(&mut stream).await.map_err(broken)?;
    let Welcome { node, members: mut seeds } = answer.map_err(refusal)?;
    seeds.insert(0, Peer { id: seed_id, name: seed_name, address: seed_address });
    Ok(Some(Identity { cluster, node, seeds, joined_from, left: Some(me.cluster), ..me }))
}

fn check_free_to_leave(me: &Identity, LastRun { messages, members }: LastRun, force: bool) -> Result<(), Error> {
    let name = &me.name;
    if members > 1 || !me.is_founder() {
        return Err(refusal(format!("{name} is a member of another cluster, which counts on its data")));
    }
    if messages > 0 && !force {
        let noun = if messages == 1 { "message" } else { "messages" };
        return Err(refusal(format!(
            "{name} holds {messages} {noun}, and joining deletes all its data; consume what it holds, or pass --force"
        )));
    }
    Ok(())
}

fn ends(stream: &Stream) -> io::Result<(IpAddr, IpAddr)> {
    let socket = stream.get_ref().0;
    Ok((socket.local_addr()?.ip(), socket.peer_addr()?.ip()))
}

/// The seed's side.
pub(super) async fn admit(node: &Node, mut stream: Stream) {
    let me = node.identity();
    let conversation = async {
        write_note(&mut stream, &Seed { cluster: me.cluster, node: me.node }).await?;
        let application = read_note(&mut stream).await?;
        write_note(&mut stream, &add_member(node, &me, application).await).await
    };
    // A joiner that sees no need or no way to apply just hangs up.
    if let Ok(Err(error)) = timeout(JOIN_TIME, conversation).await {
        debug!("a join ended early: {error}");
    }
}

async fn add_member(node: &Node, me: &Identity, application: Application) -> Result<Welcome, String> {
    let Application { name, address, join_token } = application;
    let broker = node.serving().await.map_err(|error| error.text)?;
    if node.identity().cluster != me.cluster {
        return Err(format!("{} has joined another cluster meanwhile; try again", me.name));
    }
    match broker.change(Change::AddMember { name: name.clone(), address, join_token }).await {
        Ok(Ok(Applied::Member(id))) => {
            info!("node {} joined the cluster", name.escape_debug());
            Ok(Welcome { node: id, members: app::peers(&broker.topology(), &me.seeds) })
        }
        Ok(Ok(other)) => Err(format!("{} got the unexpected answer {other:?}", me.name)),
        Ok(Err(refused)) => Err(refused.text),
        Err(_) => Err(format!("{} cannot reach a majority of its cluster; start the missing nodes first", me.name)),
    }
}
