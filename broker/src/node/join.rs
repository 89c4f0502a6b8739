//! The joiner's side of `join_cluster`.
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
use tracing::{info, warn};

use super::identity::{Identity, Pending};
use super::last_run::LastRun;
use super::{Lifecycle, Node, failure, refusal};

use crate::ids::NodeId;

use crate::{Broker, Error};

pub(super) const JOIN_TIME: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
pub(super) struct Seed {
    pub cluster: ClusterId,
    pub node: NodeId,
    pub has_majority: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Application {
    pub name: String,
    pub address: String,
    pub join_token: u64,
    /// The id of a member that has lost its store.
    pub former: Option<NodeId>,
    pub is_forced: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Verdict {
    Welcome {
        node: NodeId,
        members: Vec<Peer>,
    },
    Refused(String),
    /// The former id has been removed from the cluster.
    Dismissed,
}

/// The first half of the conversation, which changes nothing on either side.
struct Meeting {
    call: Call,
    seed: Seed,
    own_ip: IpAddr,
    seed_ip: IpAddr,
}

impl Meeting {
    /// For a cluster that does without host names.
    fn own_ip(&self, seed: &NodeName) -> Option<IpAddr> {
        let by_ip = seed.host().is_some_and(|host| host.parse::<IpAddr>().is_ok());
        Some(self.own_ip).filter(|ip| by_ip && !ip.is_loopback())
    }
}

struct Joined {
    cluster: ClusterId,
    node: NodeId,
    join_token: u64,
    seeds: Vec<Peer>,
    joined_from: Option<IpAddr>,
}

impl Joined {
    fn into_identity(self, rest: Identity) -> Identity {
        let Self { cluster, node, join_token, seeds, joined_from } = self;
        Identity { cluster, node, join_token, seeds, joined_from, members: Vec::new(), ..rest }
    }
}

/// The app must be stopped.
pub(super) async fn join(node: &Node, lifecycle: &mut Lifecycle, seed: &NodeName, force: bool) -> Result<(), Error> {
    if node.identity().must_rejoin {
        return node.save(rejoin(node, seed, force).await?.ok_or_else(|| refusal(node.dismissal()))?).await;
    }
    let last_run = LastRun::of_stopped(node, lifecycle).await?;
    let Some(meeting) = in_time(seed, meet(node, seed, last_run, force)).await? else { return Ok(()) };
    let me = node.identity();
    let application = Application { former: None, is_forced: force, ..application(node, &me, meeting.own_ip(seed)) };
    let joined = in_time(seed, apply(seed, meeting, application)).await?.ok_or_else(|| refusal(node.dismissal()))?;
    node.save(Identity { boot: me.boot, ..joined.into_identity(me.renewed()) }).await?;
    lifecycle.last_run = None;
    info!("joined the cluster of {seed}");
    Ok(())
}

/// Asks for a new id in place of the one under which this node has lost its store. `None` if that has been removed.
pub(super) async fn rejoin(node: &Node, seed: &NodeName, is_forced: bool) -> Result<Option<Identity>, Error> {
    let (me, meeting) = (node.identity(), in_time(seed, call(node, seed)).await?);
    if meeting.seed.cluster != me.cluster {
        return Err(refusal(format!("{seed} is in another cluster")));
    }
    // Not drawn, so that it is the same after a restart.
    let join_token = me.join_token.wrapping_add(1);
    let application =
        Application { join_token, former: Some(me.node), is_forced, ..application(node, &me, me.joined_from) };
    let joined = in_time(seed, apply(seed, meeting, application)).await?;
    let salvage = Some(Pending { tag: me.boot, is_alone: false });
    Ok(joined.map(|it| Identity { joined_from: me.joined_from, must_rejoin: false, salvage, ..it.into_identity(me) }))
}

fn application(node: &Node, me: &Identity, joined_from: Option<IpAddr>) -> Application {
    let address = node.0.settings.advertised_address(joined_from);
    Application { name: me.name.clone(), address, join_token: me.join_token, former: None, is_forced: false }
}

/// For a node that serves: false if it is in the seed's cluster already, and an error if a join would be refused.
pub(super) async fn is_worth_trying(node: &Node, broker: &Broker, seed: &NodeName, force: bool) -> Result<bool, Error> {
    let so_far = LastRun::of_running(broker).await;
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

async fn call(node: &Node, name: &NodeName) -> Result<Meeting, Error> {
    let mut call = node.0.dialer.call(name, Purpose::Join).await.map_err(refusal)?;
    let seed = read_note(&mut call.stream).await.map_err(|error| lost(name, &error))?;
    let (own_ip, seed_ip) = ends(&call.stream).map_err(|error| lost(name, &error))?;
    Ok(Meeting { call, seed, own_ip, seed_ip })
}

/// `None` if the node is in the seed's cluster already.
async fn meet(node: &Node, name: &NodeName, last_run: LastRun, force: bool) -> Result<Option<Meeting>, Error> {
    let me = node.identity();
    let meeting = call(node, name).await.inspect_err(|error| warn!("cannot join: {}", error.text))?;
    let Meeting { call, seed, own_ip, seed_ip } = &meeting;
    if seed.cluster == me.cluster {
        return if seed.node == me.node { Err(refusal(format!("{} cannot join itself", me.name))) } else { Ok(None) };
    }
    last_run.check_dispensable(&me, "joining", force)?;
    let bound = node.0.settings.cluster_address.ip();
    if bound.is_loopback() && !seed_ip.is_loopback() && seed_ip != own_ip {
        return Err(refusal(format!(
            "{} listens on {bound} only, where {} cannot reach it; start it with --bind {own_ip} or --bind 0.0.0.0",
            me.name, call.name
        )));
    }
    Ok(Some(meeting))
}

/// `None` if the node is dismissed.
async fn apply(seed: &NodeName, meeting: Meeting, application: Application) -> Result<Option<Joined>, Error> {
    let (joined_from, broken) = (meeting.own_ip(seed), |error| lost(seed, &error));
    let Meeting { call: Call { name, address, mut stream }, seed: Seed { cluster, node: id, .. }, .. } = meeting;
    write_note(&mut stream, &application).await.map_err(broken)?;
    match read_note(&mut stream).await.map_err(broken)? {
        Verdict::Welcome { node, members } => {
            let seeds = [vec![Peer { id, name, address }], members].concat();
            Ok(Some(Joined { cluster, node, join_token: application.join_token, seeds, joined_from }))
        }
        Verdict::Refused(reason) => Err(refusal(reason)),
        Verdict::Dismissed => Ok(None),
    }
}

fn ends(stream: &Stream) -> io::Result<(IpAddr, IpAddr)> {
    let socket = stream.get_ref().0;
    Ok((socket.local_addr()?.ip(), socket.peer_addr()?.ip()))
}
