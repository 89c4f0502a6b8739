//! What `start_app` starts and `stop_app` stops: the engine, its links and the AMQP port.

use std::time::Duration;

use leveret_cluster::link::{Hello, Links, Peer};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tracing::{error, info, warn};

use super::furnishing::{furnish, furnish_when_possible};
use super::identity::Identity;
use super::last_run::LastRun;
use super::members::{follow_members, remember_members};
use super::ports::Reserved;
use super::{Memory, Node, Phase, Port, Service, failure, formation, rebuild};
use crate::amqp::Listeners;
use crate::engine::Beginning;
use crate::ids::Origin;
use crate::meta;
use crate::runtime::Setup;
use crate::{Broker, Error, amqp};

/// After this a node serves without a majority, since its local queues need none.
const MAJORITY_PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct App {
    node: Node,
    pub broker: Broker,
    links: Links,
    followers: [JoinHandle<()>; 3],
    stop: watch::Sender<bool>,
    server: Option<JoinHandle<()>>,
}

/// Why the app has not started.
pub(super) enum Hindrance {
    /// The journal is damaged or gone, as the text says.
    Damage(String),
    Other(Error),
}

impl From<Error> for Hindrance {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl From<Hindrance> for Error {
    fn from(hindrance: Hindrance) -> Self {
        match hindrance {
            Hindrance::Damage(text) => failure(text),
            Hindrance::Other(error) => error,
        }
    }
}

impl App {
    /// Returns once the engine runs. The node's phase tells when the AMQP port is open.
    pub async fn serve(node: &Node) -> Result<Self, Hindrance> {
        let ports = reserve(node)?;
        let mut app = Self::start(node).await?;
        app.server = Some(tokio::spawn(serve_amqp(node.clone(), app.broker.clone(), ports, app.stop.subscribe())));
        Ok(app)
    }

    /// Runs the engine without clients, just to learn what the store holds.
    pub async fn inspect(node: &Node) -> Result<LastRun, Error> {
        let app = Self::start(node).await?;
        until_able_to_serve(&app.broker).await;
        Ok(app.stop(Phase::Stopped).await)
    }

    /// Without clients.
    pub async fn start(node: &Node) -> Result<Self, Hindrance> {
        if node.identity().must_rejoin {
            return Err(Hindrance::Damage(
                "this node has lost records, and has not been taken back by its cluster".into(),
            ));
        }
        rebuild::finish_salvage(node).await?;
        let (settings, mut identity) = (&node.0.settings, node.identity());
        identity.begin_boot();
        node.save(identity.clone()).await?;

        let Identity { ref name, cluster, boot, .. } = identity;
        let origin = Origin { node: identity.node, boot };
        let address = settings.advertised_address(identity.joined_from);
        let hello = Hello { cluster, node: identity.node, boot };
        let (links, events) = Links::new(
            hello,
            Peer { id: identity.node, name: name.clone(), address: address.clone() },
            node.0.dialer.clone(),
        );
        let store_dir = node.0.folder.store(identity.store);
        let beginning = match identity.is_founder() {
            _ if !identity.members.is_empty() => Beginning::Resume,
            true => Beginning::Found(meta::first_changes(name, &address, settings.furnishing.defaults())),
            false => Beginning::Join,
        };
        let setup = Setup {
            store_dir: store_dir.clone(),
            origin,
            beginning,
            runs: identity.runs.clone(),
            name: name.clone(),
            address,
            links: events,
            house_rules: settings.house_rules.clone(),
            disk_free_limit: settings.disk_free_limit.bytes(node.memory().total),
            replace_after: settings.replace_after,
            copy_rate: settings.copy_rate,
        };
        let broker = Broker::start(setup).await.map_err(|error| {
            let text = format!("cannot open the store {}: {error}", store_dir.display());
            if matches!(error, leveret_storage::Error::Damaged { .. }) {
                Hindrance::Damage(text)
            } else {
                failure(text).into()
            }
        })?;

        // Only now, so that no peer counts on a node that is still reading its files.
        node.0.status.send_modify(|status| status.links = Some(links.clone()));
        let followers = [
            tokio::spawn(follow_members(broker.clone(), links.clone(), identity.seeds)),
            tokio::spawn(remember_members(node.clone(), broker.clone())),
            tokio::spawn(follow_memory(broker.clone(), node.0.usage.alarm_changes())),
        ];
        Ok(Self { node: node.clone(), broker, links, followers, stop: watch::Sender::new(false), server: None })
    }

    pub fn stop_signal(&self) -> watch::Receiver<bool> {
        self.stop.subscribe()
    }

    /// The node is in `phase` from the first moment.
    pub async fn stop(self, phase: Phase) -> LastRun {
        self.node.set_phase(phase.clone());
        self.broker.prepare_stop();
        self.stop.send_replace(true);
        if let Some(server) = self.server {
            server.await.ok();
            // It may have begun to serve just as it was told to stop.
            self.node.set_phase(phase);
        }
        self.stop.closed().await;
        // The engine needs the links to hand its leaderships over.
        let messages = self.broker.stop().await;
        self.followers.iter().for_each(JoinHandle::abort);
        self.node.0.status.send_modify(|status| status.links = None);
        self.links.close();
        LastRun { messages, members: self.broker.topology().members().count() }
    }
}

async fn serve_amqp(node: Node, broker: Broker, ports: Vec<Reserved>, mut stop: watch::Receiver<bool>) {
    let prepare = async { Ok(until_able_to_serve(&broker).await && furnish(&node, &broker).await?) };
    let prepared = tokio::select! {
        prepared = prepare => prepared,
        () = until_unfit(&node, &broker) => return,
        _ = stop.wait_for(|stop| *stop) => return,
    };
    let (is_furnished, listeners) = match prepared.and_then(|done| Ok((done, open(&node, &broker, ports)?))) {
        Ok(opened) => opened,
        Err(error) => return node.abandon(broker.origin(), Phase::Failed(error)),
    };
    node.client_ports().iter().for_each(|port| info!("serving {port}"));
    formation::warn_if_alone(&node, &broker);
    let chores = async {
        if !is_furnished {
            furnish_when_possible(&node, &broker).await;
        }
    };
    let meanwhile = async {
        tokio::join!(chores, until_unfit(&node, &broker));
        std::future::pending().await
    };
    tokio::select! {
        () = serve_unless_drained(&node, &broker, listeners, stop) => {}
        () = meanwhile => {}
    }
}

/// Returns when told to stop.
async fn serve_unless_drained(node: &Node, broker: &Broker, mut listeners: Listeners, mut stop: watch::Receiver<bool>) {
    let (me, mut conditions) = (broker.origin().node, broker.conditions());
    // False if the stop comes first.
    let mut until_drained_is = async |wanted: bool| {
        tokio::select! {
            biased;
            _ = stop.wait_for(|stop| *stop) => false,
            Ok(_) = conditions.wait_for(|conditions| conditions.drained.contains(&me) == wanted) => true,
        }
    };
    loop {
        let (halt, halted) = watch::channel(false);
        let halting = async {
            until_drained_is(true).await;
            halt.send_replace(true);
        };
        tokio::join!(amqp::serve(listeners, node.0.settings.admission.clone(), broker.clone(), halted), halting);
        if !until_drained_is(false).await {
            return;
        }
        listeners = match reserve(node).and_then(|ports| open(node, broker, ports)) {
            Ok(listeners) => listeners,
            Err(error) => return node.abandon(broker.origin(), Phase::Failed(error)),
        };
        info!("serving clients again");
    }
}

fn reserve(node: &Node) -> Result<Vec<Reserved>, Error> {
    node.0.settings.ports_of(Service::Amqp).map(Port::reserve).collect()
}

/// In one step, so that whoever finds the port open finds the API working, and the other way round.
fn open(node: &Node, broker: &Broker, ports: Vec<Reserved>) -> Result<Listeners, Error> {
    let mut sockets = Ok(Vec::new());
    node.0.status.send_modify(|status| {
        let listen = |reserved: Reserved| Ok((reserved.port.tls.clone(), reserved.listen()?));
        sockets = ports.into_iter().map(listen).collect();
        if sockets.is_ok() {
            status.phase = Phase::Serving(broker.clone());
        }
    });
    sockets.map(|sockets| Listeners { sockets, gate: node.0.gates.amqp.clone() })
}

/// Has the app stopped if the cluster removes this node, or shows that its store has lost records.
async fn until_unfit(node: &Node, broker: &Broker) {
    match broker.conditions().wait_for(|it| it.is_dismissed || it.has_forgotten).await.map(|it| it.is_dismissed) {
        Ok(true) => {
            error!("{}", node.dismissal());
            node.abandon(broker.origin(), Phase::Dismissed);
        }
        Ok(false) => node.rebuild_after(broker.origin()),
        Err(_) => {}
    }
}

async fn follow_memory(broker: Broker, mut memory: watch::Receiver<Memory>) {
    memory.mark_changed();
    while memory.changed().await.is_ok() {
        broker.set_memory_alarm(memory.borrow_and_update().alarm);
    }
}

/// False if it has given up waiting for a majority.
async fn until_able_to_serve(broker: &Broker) -> bool {
    let without_majority = async {
        tokio::time::sleep(MAJORITY_PATIENCE).await;
        let mut changes = broker.topology_changes();
        if !is_one_of_several(broker) {
            info!("waiting for the cluster's metadata");
        }
        while !is_one_of_several(broker) && changes.changed().await.is_ok() {}
    };
    tokio::select! {
        () = broker.ready() => true,
        () = without_majority => {
            warn!("no majority of the cluster has answered; until one does, only local queues work");
            false
        }
    }
}

fn is_one_of_several(broker: &Broker) -> bool {
    let topology = broker.topology();
    topology.members().count() > 1 && topology.members().any(|member| member.id == broker.origin().node)
}
