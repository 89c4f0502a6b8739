//! What `start_app` starts and `stop_app` stops: the engine, its links and the AMQP port.

use std::time::Duration;

use leveret_cluster::link::{Hello, Links, Peer};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tracing::{info, warn};

use super::identity::Identity;
use super::settings::Reserved;
use super::{Memory, Node, Phase, Port, failure};
use crate::amqp::Listeners;
use crate::ids::Origin;
use crate::meta::{self, Change, Topology};
use crate::runtime::Setup;
use crate::transport::Tls;
use crate::{Broker, Error, amqp};

/// After this a node serves without a majority, since its local queues need none.
const MAJORITY_PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct App {
    node: Node,
    broker: Broker,
    links: Links,
    followers: [JoinHandle<()>; 2],
    stop: watch::Sender<bool>,
    server: Option<JoinHandle<()>>,
}

/// What a stopped node knows of its store.
#[derive(Clone, Copy)]
pub(super) struct LastRun {
    pub messages: u64,
    pub members: usize,
}

struct AmqpPorts {
    plain: Option<Reserved>,
    secure: Option<(Reserved, Tls)>,
}

impl AmqpPorts {
    fn reserve(node: &Node) -> Result<Self, Error> {
        let settings = &node.0.settings;
        let plain = settings.serves_plain.then(|| settings.reserve(Port::Amqp));
        let secure = settings.tls.as_ref().map(|it| Ok((settings.reserve(Port::AmqpTls(it.address))?, it.tls.clone())));
        Ok(Self { plain: plain.transpose()?, secure: secure.transpose()? })
    }

    fn listen(self, node: &Node) -> Result<Listeners, Error> {
        let secure = self.secure.map(|(port, tls)| port.listen().map(|listener| (listener, tls))).transpose()?;
        Ok(Listeners { plain: self.plain.map(Reserved::listen).transpose()?, secure, gate: node.0.gates.amqp.clone() })
    }
}

impl App {
    /// Returns once the engine runs. The node's phase tells when the AMQP port is open.
    pub async fn serve(node: &Node) -> Result<Self, Error> {
        let ports = AmqpPorts::reserve(node)?;
        let mut app = Self::start(node).await?;
        app.server = Some(tokio::spawn(serve_amqp(node.clone(), app.broker.clone(), ports, app.stop.subscribe())));
        Ok(app)
    }

    /// Runs the engine without clients, just to learn what the store holds.
    pub async fn inspect(node: &Node) -> Result<LastRun, Error> {
        let app = Self::start(node).await?;
        until_able_to_serve(&app.broker).await;
        Ok(app.stop().await)
    }

    async fn start(node: &Node) -> Result<Self, Error> {
        let mut identity = node.identity();
        identity.boot += 1;
        node.save(identity.clone()).await?;

        let Identity { ref name, cluster, boot, .. } = identity;
        let origin = Origin { node: identity.node, boot };
        let address = node.0.settings.advertised_address(identity.joined_from);
        let hello = Hello { cluster, node: identity.node, boot };
        let (links, events) = Links::new(hello, name.clone(), node.0.dialer.clone());
        let store_dir = node.0.folder.store(cluster);
        let setup = Setup {
            store_dir: store_dir.clone(),
            origin,
            first_changes: identity.is_founder().then(|| meta::first_changes(name, &address)),
            announce: Change::NodeStarted { origin, name: name.clone(), address },
            links: events,
        };
        let cannot_open = |error| failure(format!("cannot open the store {}: {error}", store_dir.display()));
        let broker = Broker::start(setup).await.map_err(cannot_open)?;

        // Only now, so that no peer counts on a node that is still reading its files.
        node.0.status.send_modify(|status| status.links = Some(links.clone()));
        let followers = [
            tokio::spawn(follow_members(broker.clone(), links.clone(), identity.seeds)),
            tokio::spawn(follow_memory(broker.clone(), node.0.usage.alarm_changes())),
        ];
        Ok(Self { node: node.clone(), broker, links, followers, stop: watch::Sender::new(false), server: None })
    }

    pub async fn stop(self) -> LastRun {
        self.node.set_phase(Phase::Stopped);
        self.broker.prepare_stop();
        self.stop.send_replace(true);
        if let Some(server) = self.server {
            server.await.ok();
            // It may have begun to serve just as it was told to stop.
            self.node.set_phase(Phase::Stopped);
        }
        // The engine needs the links to hand its leaderships over.
        let messages = self.broker.stop().await;
        self.followers.iter().for_each(JoinHandle::abort);
        self.node.0.status.send_modify(|status| status.links = None);
        self.links.close();
        LastRun { messages, members: self.broker.topology().members().count() }
    }
}

async fn serve_amqp(node: Node, broker: Broker, ports: AmqpPorts, mut stop: watch::Receiver<bool>) {
    tokio::select! {
        () = until_able_to_serve(&broker) => {}
        _ = stop.wait_for(|stop| *stop) => return,
    }
    // In one step, so that whoever finds the port open finds the API working, and the other way round.
    let mut listeners = None;
    node.0.status.send_modify(|status| {
        status.phase = match ports.listen(&node) {
            Ok(open) => {
                listeners = Some(open);
                Phase::Serving(broker.clone())
            }
            Err(error) => Phase::Failed(error),
        };
    });
    if let Some(listeners) = listeners {
        let settings = &node.0.settings;
        if settings.serves_plain {
            info!("serving AMQP on amqp://{}", settings.address(Port::Amqp));
        }
        if let Some(listener) = &settings.tls {
            info!("serving AMQP on amqps://{}", listener.address);
        }
        amqp::serve(listeners, settings.admission.clone(), broker, stop).await;
    }
}

async fn follow_memory(broker: Broker, mut memory: watch::Receiver<Memory>) {
    memory.mark_changed();
    while memory.changed().await.is_ok() {
        broker.set_memory_alarm(memory.borrow_and_update().alarm);
    }
}

async fn until_able_to_serve(broker: &Broker) {
    let without_majority = async {
        tokio::time::sleep(MAJORITY_PATIENCE).await;
        let mut changes = broker.topology_changes();
        if !is_one_of_several(broker) {
            info!("waiting for the cluster's metadata");
        }
        while !is_one_of_several(broker) && changes.changed().await.is_ok() {}
    };
    tokio::select! {
        () = broker.ready() => {}
        () = without_majority => warn!("no majority of the cluster has answered; until one does, only local queues work"),
    }
}

fn is_one_of_several(broker: &Broker) -> bool {
    let topology = broker.topology();
    topology.members().count() > 1 && topology.members().any(|member| member.id == broker.origin().node)
}

/// Keeps the links told where the members are.
async fn follow_members(broker: Broker, links: Links, seeds: Vec<Peer>) {
    let (mut changes, mut told) = (broker.topology_changes(), Vec::new());
    loop {
        let peers = peers(&broker.topology(), &seeds);
        if peers != told {
            links.set_peers(&peers);
            told = peers;
        }
        if changes.changed().await.is_err() {
            return;
        }
    }
}

/// Each member's own address, then those from the join, which may work where a host name does not resolve.
pub(super) fn peers(topology: &Topology, seeds: &[Peer]) -> Vec<Peer> {
    let listed = topology.members().map(|member| Peer {
        id: member.id,
        name: member.name.clone(),
        address: member.address.clone(),
    });
    let mut peers: Vec<_> = listed.collect();
    for seed in seeds {
        if !peers.contains(seed) {
            peers.push(seed.clone());
        }
    }
    peers
}
