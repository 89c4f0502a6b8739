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
use crate::engine::api::QueueStatus;
use crate::ids::NodeId;
use crate::meta::{Applied, Change};
use crate::{Broker, Error};

const JOIN_TIME: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
struct Seed {
    cluster: ClusterId,
    node: NodeId,
    has_majority: bool,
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

/// The first half of the conversation, which changes nothing on either side.
struct Meeting {
    call: Call,
    seed: Seed,
    own_ip: IpAddr,
}

/// The app must be stopped.
pub(super) async fn join(node: &Node, lifecycle: &mut Lifecycle, seed: &NodeName, force: bool) -> Result<(), Error> {
    let last_run = match lifecycle.last_run {
        Some(known) => known,
        None if node.identity().boot == 0 => LastRun { messages: 0, members: 0 },
        None => App::inspect(node).await?,
    };
    let Some(meeting) = in_time(seed, meet(node, seed, last_run, force)).await? else { return Ok(()) };
    node.save(in_time(seed, apply(node, seed, meeting)).await?).await?;
    info!("joined the cluster of {seed}");
    Ok(())
}

/// For a node that serves: false if it is in the seed's cluster already, and an error if a join would be refused.
pub(super) async fn is_worth_trying(node: &Node, broker: &Broker, seed: &NodeName, force: bool) -> Result<bool, Error> {
    let held = |queue: &QueueStatus| queue.ready + queue.unacknowledged + queue.delayed + queue.dead_letters_pending;
    let messages = broker.census().await.iter().map(|(_, queue)| held(queue)).sum();
    let so_far = LastRun { messages, members: broker.topology().members().count() };
    match in_time(seed, meet(node, seed, so_far, force)).await? {
        Some(meeting) if !meeting.seed.has_majority => {
            Err(refusal(format!("{seed} is stopped, or cannot reach a majority of its cluster")))
        }
        meeting => Ok(meeting.is_some()),
    }
}

async fn in_time<T>(seed: &NodeName, steps: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let late = |_| failure(format!("{seed} did not answer within {} s; it is safe to try again", JOIN_TIME.as_secs()));
    timeout(JOIN_TIME, steps).await.map_err(late)?
}

fn lost(seed: &NodeName, error: &io::Error) -> Error {
    failure(format!("lost {seed} while joining ({error}); try again"))
}

/// `None` if the node is in the seed's cluster already.
async fn meet(node: &Node, name: &NodeName, last_run: LastRun, force: bool) -> Result<Option<Meeting>, Error> {
    let me = node.identity();
    let mut call = node.0.dialer.call(name, Purpose::Join).await.map_err(|error| {
        warn!("cannot join: {error}");
        refusal(error)
    })?;
    let seed: Seed = read_note(&mut call.stream).await.map_err(|error| lost(name, &error))?;
    if seed.cluster == me.cluster {
        return if seed.node == me.node { Err(refusal(format!("{} cannot join itself", me.name))) } else { Ok(None) };
    }
    check_free_to_leave(&me, last_run, force)?;

    let (own_ip, seed_ip) = ends(&call.stream).map_err(|error| lost(name, &error))?;
    let bound = node.0.settings.cluster_address.ip();
    if bound.is_loopback() && !seed_ip.is_loopback() && seed_ip != own_ip {
        return Err(refusal(format!(
            "{} listens on {bound} only, where {} cannot reach it; start it with --bind {own_ip} or --bind 0.0.0.0",
            me.name, call.name
        )));
    }
    Ok(Some(Meeting { call, seed, own_ip }))
}

/// The node's identity in the seed's cluster.
async fn apply(node: &Node, seed: &NodeName, meeting: Meeting) -> Result<Identity, Error> {
    let Meeting { call, seed: Seed { cluster, node: seed_id, .. }, own_ip } = meeting;
    let Call { name: seed_name, address: seed_address, mut stream } = call;
    let (me, broken) = (node.identity(), |error| lost(seed, &error));
    let by_ip = seed.host().is_some_and(|host| host.parse::<IpAddr>().is_ok());
    let joined_from = Some(own_ip).filter(|ip| by_ip && !ip.is_loopback());
    let address = node.0.settings.advertised_address(joined_from);

    let application = Application { name: me.name.clone(), address, join_token: me.join_token };
    write_note(&mut stream, &application).await.map_err(broken)?;
    let answer: Result<Welcome, String> = read_note(&mut stream).await.map_err(broken)?;
    let Welcome { node, members: mut seeds } = answer.map_err(refusal)?;
    seeds.insert(0, Peer { id: seed_id, name: seed_name, address: seed_address });
    Ok(Identity { cluster, node, seeds, joined_from, left: Some(me.cluster), ..me })
}

fn check_free_to_leave(me: &Identity, LastRun { messages, members }: LastRun, force: bool) -> Result<(), Error> {
    let name = &me.name;
    if members > 1 || !me.is_founder() {
        return Err(refusal(format!(
            "{name} is a member of another cluster, which counts on its data; reset it first"
        )));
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
    let has_majority = node.broker().is_some_and(|broker| broker.conditions().borrow().has_majority);
    let conversation = async {
        write_note(&mut stream, &Seed { cluster: me.cluster, node: me.node, has_majority }).await?;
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
        Ok(Err(refused)) if broker.topology().members().any(|member| member.name == name) => Err(format!(
            "{}; if that member's data is lost for good, run `leveretctl -n {} forget_cluster_node {name}`",
            refused.text, me.name
        )),
        Ok(Err(refused)) => Err(refused.text),
        Err(_) => Err(format!("{} cannot reach a majority of its cluster; start the missing nodes first", me.name)),
    }
}
