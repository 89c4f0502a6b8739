//! A node: a data folder and a cluster port, and on them the app, which can be stopped and started again.

mod admission;
mod app;
mod folder;
mod formation;
mod furnishing;
mod identity;
mod invitation;
mod join;
mod last_run;
mod leave;
mod lifecycle;
mod members;
mod memory;
mod offline;
mod ports;
mod process;
mod rebuild;
mod restore;
mod retries;
mod settings;
mod summons;
mod usage;

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use leveret_cluster::home::Registration;
use leveret_cluster::link::{self, Caller, ClusterId, Credentials, Dialer, Links, Purpose, Stream, Summons};
use leveret_protocol::ReplyCode;
use tokio::net::TcpListener;
use tokio::sync::{Mutex, Notify, mpsc, watch};
use tracing::warn;

use self::folder::DataFolder;
pub use self::formation::{Directory, Peers};
pub use self::furnishing::{Contents, Furnishing};
use self::identity::Identity;
use self::lifecycle::Lifecycle;
pub use self::memory::{Memory, Watermark, byte_count};
pub use self::offline::{Findings, QueueFindings, check, salvage};
use self::ports::Reserved;
pub use self::ports::{Listener, Port, Service};
pub use self::process::{Facts, Import, Process, Setting};
pub use self::settings::Settings;
use self::usage::Usage;
use crate::ids::NodeId;
use crate::transport::{Gate, Gates};
use crate::{Broker, Error};

#[derive(Clone)]
pub struct Node(Arc<Shared>);

struct Shared {
    name: String,
    settings: Settings,
    process: Arc<dyn Process>,
    folder: DataFolder,
    dialer: Dialer,
    started: Instant,
    usage: Arc<Usage>,
    descriptor_limit: u64,
    gates: Gates,
    /// Held from the beginning to the end of a start, a stop, a join or a reset.
    lifecycle: Mutex<Lifecycle>,
    /// Cuts short a reset that waits for queues to move.
    stop_wanted: Notify,
    saving: std::sync::Mutex<()>,
    restoring: Mutex<()>,
    /// A node of this name has run in this home before.
    is_known_here: bool,
    /// What others may read at any time.
    status: watch::Sender<Status>,
}

struct Status {
    identity: Identity,
    links: Option<Links>,
    phase: Phase,
    /// The engine that runs without clients while the node hands its queues over.
    leaving: Option<Broker>,
    /// Whose cluster this node, while it is new, wants founded.
    choice: Option<ClusterId>,
    /// The last call from a cluster that misses this node.
    summons: Option<Summons>,
}

#[derive(Clone)]
enum Phase {
    Starting,
    Serving(Broker),
    Stopped,
    /// Stopped, because its cluster has removed it.
    Dismissed,
    Failed(Error),
}

/// Where requests over HTTP arrive, which the node leaves to its caller to answer.
pub struct Doors {
    /// From `leveretctl` and other members.
    pub control_streams: mpsc::Receiver<Stream>,
    pub web: Vec<(Port, TcpListener)>,
}

impl Node {
    /// Locks the data folder and opens all ports but AMQP's. The app runs once [`Self::start`] is called.
    pub async fn open(mut settings: Settings, process: Arc<dyn Process>) -> Result<(Self, Doors), Error> {
        let wanted = settings.clone();
        let (folder, identity, credentials, usage, is_known_here) = blocking(move || {
            let cookie = wanted.home.cookie_or_create().map_err(failure)?;
            let (folder, identity) = DataFolder::open(&wanted)?;
            let is_known_here = wanted.home.find(&wanted.node).is_some();
            Ok((
                folder,
                identity,
                Credentials::new(&cookie),
                Usage::follow(wanted.watermark).map_err(failure)?,
                is_known_here,
            ))
        })
        .await?;
        let listener = Port::new(Service::Cluster, settings.cluster_address).reserve()?.listen()?;
        let web = open_web_ports(&mut settings.ports)?;

        let name = identity.name.clone();
        let registration = Registration { name: name.parse().map_err(failure)?, address: settings.local_address() };
        let home = settings.home.clone();
        if let Err(error) = blocking(move || home.register(&registration).map_err(failure)).await {
            warn!(
                "cannot register in {}, so this node is not found by name: {}",
                settings.home.path().display(),
                error.text
            );
        }

        for tls in settings.ports.iter().filter_map(|port| port.tls.clone()) {
            tokio::spawn(tls.follow_files());
        }
        let descriptor_limit = leveret_os::process::open_file_limit().unwrap_or(u64::MAX);
        let node = Self(Arc::new(Shared {
            name: name.clone(),
            dialer: Dialer { home: settings.home.clone(), credentials: credentials.clone() },
            gates: Gates::new(descriptor_limit, settings.max_connections),
            settings,
            process,
            folder,
            started: Instant::now(),
            usage,
            descriptor_limit,
            lifecycle: Mutex::default(),
            stop_wanted: Notify::new(),
            saving: Default::default(),
            restoring: Mutex::default(),
            is_known_here,
            status: watch::Sender::new(Status {
                identity,
                links: None,
                phase: Phase::Starting,
                leaving: None,
                choice: None,
                summons: None,
            }),
        }));
        let (controllers, control_streams) = mpsc::channel(1);
        let callee = node.clone();
        let serve = move |caller| callee.clone().answer(caller, controllers.clone());
        tokio::spawn(link::serve_port(listener, credentials, name, serve));
        Ok((node, Doors { control_streams, web }))
    }

    /// `NAME@host`.
    pub fn name(&self) -> String {
        self.0.name.clone()
    }

    /// `None` while the app is stopped or still starting.
    pub fn broker(&self) -> Option<Broker> {
        match &self.0.status.borrow().phase {
            Phase::Serving(broker) => Some(broker.clone()),
            _ => None,
        }
    }

    /// [`Self::broker`], as soon as there is one.
    pub async fn until_serving(&self) -> Broker {
        let mut status = self.0.status.subscribe();
        loop {
            if let Some(broker) = self.broker() {
                return broker;
            }
            status.changed().await.expect("we hold the sender");
        }
    }

    /// Like [`Self::broker`], but also while the node leaves its cluster, and still leads queues.
    pub fn running_engine(&self) -> Option<Broker> {
        self.broker().or_else(|| self.0.status.borrow().leaving.clone())
    }

    pub fn data_dir(&self) -> &Path {
        &self.0.settings.data_dir
    }

    /// A stream on which another member serves the HTTP API, as it does for `leveretctl`.
    pub async fn call_member(&self, member: NodeId) -> io::Result<Stream> {
        let links = self.0.status.borrow().links.clone();
        links.ok_or_else(|| io::Error::other("this node is stopped"))?.call(member).await
    }

    /// It changes at a join and at a reset.
    pub fn cluster_id(&self) -> ClusterId {
        self.0.status.borrow().identity.cluster
    }

    /// As measured within the last second.
    pub fn memory(&self) -> Memory {
        self.0.usage.memory()
    }

    /// Takes effect at once, and lasts until the process ends.
    pub fn set_memory_watermark(&self, watermark: Watermark) {
        self.0.usage.set_watermark(watermark);
    }

    pub fn uptime(&self) -> Duration {
        self.0.started.elapsed()
    }

    /// How many files and sockets were open a few seconds ago at most, and how many may be.
    pub fn descriptors(&self) -> (u64, u64) {
        (self.0.usage.descriptors(), self.0.descriptor_limit)
    }

    /// Those for AMQP first.
    pub fn client_ports(&self) -> &[Port] {
        &self.0.settings.ports
    }

    pub fn listeners(&self) -> Vec<Listener> {
        let cluster = Port::new(Service::Cluster, self.0.settings.cluster_address);
        self.0.settings.ports.iter().chain([&cluster]).map(Port::listener).collect()
    }

    /// When the certificate that each TLS listener serves now runs out.
    pub fn certificate_expiries(&self) -> Vec<(Listener, SystemTime)> {
        self.0.settings.ports.iter().filter_map(|port| Some((port.listener(), port.tls.as_ref()?.expiry()?))).collect()
    }

    pub fn amqp_gate(&self) -> &Gate {
        &self.0.gates.amqp
    }

    pub fn credentials(&self) -> &Credentials {
        &self.0.dialer.credentials
    }

    pub fn http_headers(&self) -> &[(&'static str, String)] {
        &self.0.settings.http_headers
    }

    pub fn process(&self) -> &dyn Process {
        &*self.0.process
    }

    /// Through which the HTTP ports must accept.
    pub fn http_gate(&self) -> &Gate {
        &self.0.gates.http
    }

    /// Whether this node came to its cluster through [`Self::join_cluster`].
    pub fn has_joined(&self) -> bool {
        !self.identity().is_founder()
    }

    /// Whether it is new, and cannot serve before it has heard from the peers in its configuration.
    pub fn awaits_peers(&self) -> bool {
        self.0.settings.peers.is_some() && self.identity().is_new()
    }

    async fn answer(self, Caller { purpose, mut stream }: Caller, controllers: mpsc::Sender<Stream>) {
        match purpose {
            Purpose::Link => {
                let links = self.0.status.borrow().links.clone();
                Links::answer(links, stream, |summons| self.on_summons(summons)).await;
            }
            Purpose::Join => admission::admit(&self, stream).await,
            Purpose::Control => drop(controllers.send(stream).await),
            Purpose::MemberControl => {
                let me = self.identity();
                if link::write_note(&mut stream, &(me.cluster, me.node)).await.is_ok() {
                    controllers.send(stream).await.ok();
                }
            }
            Purpose::Discover => formation::answer(&self, stream).await,
        }
    }

    fn set_phase(&self, phase: Phase) {
        self.0.status.send_modify(|status| status.phase = phase);
    }

    fn identity(&self) -> Identity {
        self.0.status.borrow().identity.clone()
    }

    /// Returns once the identity is on disk.
    async fn save(&self, identity: Identity) -> Result<(), Error> {
        self.amend(|_| Some(identity)).await
    }

    /// The same for one that follows from the present one.
    async fn amend(&self, change: impl FnOnce(Identity) -> Option<Identity> + Send + 'static) -> Result<(), Error> {
        let node = self.clone();
        blocking(move || {
            let _saving = node.0.saving.lock();
            if let Some(identity) = change(node.identity()) {
                node.0.folder.save(&identity)?;
                node.0.status.send_modify(|status| status.identity = identity);
            }
            Ok(())
        })
        .await
    }
}

/// Drops from `ports` the optional ones that cannot be had.
fn open_web_ports(ports: &mut Vec<Port>) -> Result<Vec<(Port, TcpListener)>, Error> {
    let mut open = Vec::new();
    for port in ports.extract_if(.., |port| port.service != Service::Amqp) {
        match port.reserve().and_then(Reserved::listen) {
            Ok(listener) => open.push((port, listener)),
            Err(error) if port.is_optional => warn!("{}", error.text),
            Err(error) => return Err(error),
        }
    }
    ports.extend(open.iter().map(|(port, _)| port.clone()));
    Ok(open)
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T, Error> + Send + 'static) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(failure)?
}

/// What was asked cannot be done as things stand.
fn refusal(text: impl ToString) -> Error {
    Error::precondition_failed(text.to_string())
}

/// The disk, the network or the system is at fault.
fn failure(text: impl ToString) -> Error {
    Error::new(ReplyCode::InternalError, text.to_string())
}
