//! A node: a data folder and a cluster port, and on them the app, which can be stopped and started again.

mod app;
mod folder;
mod identity;
mod join;
mod memory;
mod settings;
mod usage;

use std::sync::Arc;
use std::time::{Duration, Instant};

use leveret_cluster::home::Registration;
use leveret_cluster::link::{self, Caller, Credentials, Dialer, Links, Purpose, Stream};
use leveret_protocol::ReplyCode;
use rustix::process::{Resource, getrlimit};
use tokio::sync::{Mutex, mpsc, watch};
use tracing::{info, warn};

use self::app::{App, LastRun};
use self::folder::DataFolder;
use self::identity::Identity;
pub use self::memory::{Memory, Watermark};
pub use self::settings::{Listener, Port, Settings, TlsListener};
use self::usage::Usage;
use crate::transport::{Gate, Gates};
use crate::{Broker, Error};

/// How long `start_app` waits for a node that has just joined to be sent the metadata.
const START_TIME: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Node(Arc<Shared>);

struct Shared {
    name: String,
    settings: Settings,
    folder: DataFolder,
    dialer: Dialer,
    started: Instant,
    usage: Arc<Usage>,
    descriptor_limit: u64,
    gates: Gates,
    /// Held from the beginning to the end of a start, a stop or a join.
    lifecycle: Mutex<Lifecycle>,
    /// What others may read at any time.
    status: watch::Sender<Status>,
}

#[derive(Default)]
struct Lifecycle {
    app: Option<App>,
    last_run: Option<LastRun>,
}

struct Status {
    identity: Identity,
    links: Option<Links>,
    phase: Phase,
}

enum Phase {
    Starting,
    Serving(Broker),
    Stopped,
    Failed(Error),
}

impl Node {
    /// Locks the data folder and opens the cluster port. The receiver yields the connections of `leveretctl`.
    /// The app runs once [`Self::start`] is called.
    pub async fn open(settings: Settings) -> Result<(Self, mpsc::Receiver<Stream>), Error> {
        let wanted = settings.clone();
        let (folder, identity, credentials, usage) = blocking(move || {
            let cookie = wanted.home.cookie_or_create().map_err(failure)?;
            let (folder, identity) = DataFolder::open(&wanted)?;
            Ok((folder, identity, Credentials::new(&cookie), Usage::follow(wanted.watermark).map_err(failure)?))
        })
        .await?;
        let listener = settings.listen(Port::Cluster)?;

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

        if let Some(listener) = &settings.tls {
            tokio::spawn(listener.tls.clone().follow_files());
        }
        let descriptor_limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let node = Self(Arc::new(Shared {
            name: name.clone(),
            dialer: Dialer { home: settings.home.clone(), credentials: credentials.clone() },
            settings,
            folder,
            started: Instant::now(),
            usage,
            descriptor_limit,
            gates: Gates::new(descriptor_limit),
            lifecycle: Mutex::default(),
            status: watch::Sender::new(Status { identity, links: None, phase: Phase::Starting }),
        }));
        let (controllers, control_streams) = mpsc::channel(1);
        let callee = node.clone();
        let serve = move |caller| callee.clone().answer(caller, controllers.clone());
        tokio::spawn(link::serve_port(listener, credentials, name, serve));
        Ok((node, control_streams))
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

    pub fn listeners(&self) -> Vec<Listener> {
        self.0.settings.listeners()
    }

    /// Through which the HTTP port must accept.
    pub fn http_gate(&self) -> &Gate {
        &self.0.gates.http
    }

    /// Whether this node came to its cluster through [`Self::join_cluster`].
    pub fn has_joined(&self) -> bool {
        !self.identity().is_founder()
    }

    /// Starts the app unless it runs, and waits until the AMQP port opens or someone stops the app again.
    pub async fn start(&self) -> Result<(), Error> {
        self.launch().await?;
        self.after_start().await.map(drop)
    }

    /// Like [`Self::start`], but stops waiting after a while.
    pub async fn start_app(&self) -> Result<(), Error> {
        self.launch().await?;
        let late =
            |_| failure(format!("{} has not heard from its cluster yet; it serves as soon as it has", self.0.name));
        tokio::time::timeout(START_TIME, self.serving()).await.map_err(late)?.map(drop)
    }

    /// Closes the clients' connections, the store and the links. The cluster port stays open.
    pub async fn stop_app(&self) -> Result<(), Error> {
        let node = self.clone();
        to_the_end(async move {
            let mut lifecycle = node.0.lifecycle.lock().await;
            if let Some(app) = lifecycle.app.take() {
                lifecycle.last_run = Some(app.stop().await);
                info!("stopped serving");
            }
            Ok(())
        })
        .await
    }

    /// Leaves this node's own cluster of one for that of `seed`. With `force`, stored messages are discarded.
    pub async fn join_cluster(&self, seed: &str, force: bool) -> Result<(), Error> {
        let (node, seed) = (self.clone(), seed.parse().map_err(refusal)?);
        to_the_end(async move { join::join(&node, &mut *node.0.lifecycle.lock().await, &seed, force).await }).await
    }

    async fn launch(&self) -> Result<(), Error> {
        let node = self.clone();
        to_the_end(async move {
            let mut lifecycle = node.0.lifecycle.lock().await;
            if lifecycle.app.is_none() {
                node.set_phase(Phase::Starting);
                let started = App::serve(&node).await;
                lifecycle.app = Some(started.inspect_err(|error| node.set_phase(Phase::Failed(error.clone())))?);
            }
            Ok(())
        })
        .await
    }

    async fn serving(&self) -> Result<Broker, Error> {
        let stopped = || refusal(format!("{0} is stopped; run `leveretctl -n {0} start_app`", self.0.name));
        self.after_start().await?.ok_or_else(stopped)
    }

    /// Waits for a start that is under way. `None` if the app is stopped.
    async fn after_start(&self) -> Result<Option<Broker>, Error> {
        let mut status = self.0.status.subscribe();
        match &status.wait_for(|status| !matches!(status.phase, Phase::Starting)).await.map_err(failure)?.phase {
            Phase::Serving(broker) => Ok(Some(broker.clone())),
            Phase::Failed(error) => Err(error.clone()),
            Phase::Starting | Phase::Stopped => Ok(None),
        }
    }

    async fn answer(self, Caller { purpose, stream }: Caller, controllers: mpsc::Sender<Stream>) {
        match purpose {
            Purpose::Link => {
                let links = self.0.status.borrow().links.clone();
                Links::answer(links, stream).await;
            }
            Purpose::Join => join::admit(&self, stream).await,
            Purpose::Control => drop(controllers.send(stream).await),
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
        let node = self.clone();
        blocking(move || {
            node.0.folder.save(&identity)?;
            node.0.status.send_modify(|status| status.identity = identity);
            Ok(())
        })
        .await
    }
}

/// Runs `steps` in a task of their own, so that a caller who hangs up cannot leave them half done.
async fn to_the_end(steps: impl Future<Output = Result<(), Error>> + Send + 'static) -> Result<(), Error> {
    tokio::spawn(steps).await.map_err(failure)?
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
