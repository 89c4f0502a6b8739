//! The task that feeds the engine and carries out what it decides.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Poll;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use leveret_cluster::link::{LinkEvent, LinkSender};
use leveret_cluster::raft::Millis;
use leveret_storage::Parcel;
use leveret_storage::journal::Status;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::sync::oneshot;

use super::Shared;
use super::backup::{PinnedBackup, Pins};
use super::client::give_back;
use super::disk::DiskThreads;
use super::lookout::Lookout;
use crate::engine::api::{Event, Query, QueueError, QueueStatus, Request};
use crate::engine::{Done, Engine, Input, Job, NoMajority, Reply, Token};
use crate::ids::{ClientId, NodeId};
use crate::meta::{Change, Outcome};
use crate::registry::Counter;
use crate::time::unix_millis;

/// How many messages of each source one turn takes, so that sockets get their turn too.
const MOST_PER_TURN: usize = 256;

pub enum Inbound {
    Requests(ClientId, Vec<Request>),
    Arrive(ClientId, UnboundedSender<Box<Event>>),
    Leave(ClientId, UnboundedReceiver<Box<Event>>),
    Query(Query, ReplyTo),
    Change {
        change: Box<Change>,
        is_patient: bool,
        reply: ReplyTo,
    },
    Look(Look),
    Backup(oneshot::Sender<PinnedBackup>),
    Synced(Status),
    Done(Done),
    /// Any other input that has no reply.
    Order(Box<Input>),
}

type Look = Box<dyn FnOnce(&Engine) + Send>;

pub enum ReplyTo {
    Query(oneshot::Sender<Result<QueueStatus, QueueError>>),
    Change(oneshot::Sender<Result<Outcome, NoMajority>>),
}

/// Unix time as of the start, and steady from there.
#[derive(Clone, Copy)]
pub struct Clock {
    started: Instant,
    unix_start: Millis,
}

impl Clock {
    pub fn new() -> Self {
        Self { started: Instant::now(), unix_start: unix_millis() }
    }

    pub fn now(self) -> Millis {
        self.time_at(Instant::now())
    }

    fn time_at(self, instant: Instant) -> Millis {
        self.unix_start + instant.duration_since(self.started).as_millis() as Millis
    }

    fn instant(self, time: Millis) -> Instant {
        self.started + Duration::from_millis(time.saturating_sub(self.unix_start))
    }
}

pub struct Driver {
    engine: Engine,
    disk: DiskThreads,
    shared: Arc<Shared>,
    mailboxes: HashMap<ClientId, UnboundedSender<Box<Event>>>,
    /// Each with the parcels that this turn has for it.
    links: BTreeMap<NodeId, (LinkSender, Vec<Parcel>)>,
    replies: HashMap<Token, ReplyTo>,
    last_token: u64,
    /// Taken after the turn, so that they show what came in before them.
    looks: Vec<Look>,
    pins: Pins,
}

impl Driver {
    pub fn new(engine: Engine, disk: DiskThreads, shared: Arc<Shared>) -> Self {
        let (mailboxes, links, replies, looks, pins) = Default::default();
        Self { engine, disk, shared, mailboxes, links, replies, last_token: 0, looks, pins }
    }

    pub async fn run(mut self, mut inbox: UnboundedReceiver<Inbound>, mut links: UnboundedReceiver<LinkEvent>) {
        let (mut inbound, mut link_events) = (Vec::new(), Vec::new());
        let mut timer = pin!(tokio::time::sleep(Duration::ZERO));
        let mut timer_at = 0;
        let mut lookout = Lookout::new();
        let stored = loop {
            lookout.begin(self.engine.awaited());
            poll_fn(|context| {
                // A closed channel is ready with nothing. Both must be polled, to be woken by either.
                let _ = links.poll_recv_many(context, &mut link_events, MOST_PER_TURN);
                let _ = inbox.poll_recv_many(context, &mut inbound, MOST_PER_TURN);
                if !(inbound.is_empty() && link_events.is_empty()) {
                    return Poll::Ready(());
                }
                if lookout.keeps_watch() {
                    // This has the runtime look at its sockets without sleeping, and then come back.
                    return pin!(tokio::task::yield_now()).poll(context);
                }
                timer.as_mut().poll(context)
            })
            .await;
            let instant = Instant::now();
            lookout.end(instant);
            let now = self.shared.clock.time_at(instant);
            self.engine.set_time(now);
            link_events.drain(..).for_each(|event| self.on_link_event(event));
            inbound.drain(..).for_each(|message| self.on_inbound(message));
            self.links.iter().for_each(|(&node, (sender, _))| self.engine.set_link_backlog(node, sender.backlog()));
            self.engine.turn();
            self.carry_out();
            self.looks.drain(..).for_each(|look| look(&self.engine));
            self.shared.vitals.elections_won.store(self.engine.elections_won(), Ordering::Relaxed);
            if let Some(stored) = self.engine.output().stopped_with {
                break stored;
            }
            // Waking early is harmless, and cheaper than moving the timer on every turn.
            let deadline = self.engine.deadline();
            if deadline < timer_at || timer_at <= now {
                timer_at = deadline;
                timer.as_mut().reset(self.shared.clock.instant(deadline).into());
            }
        };
        drop(inbox);
        let Self { disk, shared, .. } = self;
        tokio::task::spawn_blocking(|| disk.finish()).await.ok();
        shared.stopped_with.send_replace(Some(stored));
    }

    fn on_link_event(&mut self, event: LinkEvent) {
        match event {
            LinkEvent::Up(node, sender) => {
                self.links.insert(node, (sender, Vec::new()));
                self.engine.input(Input::Up(node));
            }
            LinkEvent::Parcels(node, parcels) => {
                parcels.into_iter().for_each(|it| self.engine.input(Input::Parcel(node, it)))
            }
            LinkEvent::Down(node) => {
                self.links.remove(&node);
                self.engine.input(Input::Down(node));
            }
        }
    }

    fn on_inbound(&mut self, message: Inbound) {
        let input = match message {
            Inbound::Requests(client, requests) => return self.request(client, requests),
            Inbound::Arrive(client, mailbox) => return drop(self.mailboxes.insert(client, mailbox)),
            Inbound::Leave(client, mut events) => {
                self.mailboxes.remove(&client);
                let unread = std::iter::from_fn(|| events.try_recv().ok());
                return self.request(client, unread.filter_map(|event| give_back(*event)));
            }
            Inbound::Query(query, reply) => Input::Query(self.token_for(reply), query),
            Inbound::Change { change, is_patient, reply } => {
                Input::Change { token: self.token_for(reply), change: *change, is_patient }
            }
            Inbound::Look(look) => return self.looks.push(look),
            Inbound::Backup(reply) => {
                return drop(reply.send(self.pins.pin(self.engine.backup(), self.shared.disk.clone())));
            }
            Inbound::Synced(status) => Input::Synced(status),
            Inbound::Done(done) => Input::Done(done),
            Inbound::Order(input) => *input,
        };
        self.engine.input(input);
    }

    fn request(&mut self, client: ClientId, requests: impl IntoIterator<Item = Request>) {
        requests.into_iter().for_each(|request| self.engine.input(Input::Request(client, request)));
    }

    fn token_for(&mut self, reply: ReplyTo) -> Token {
        self.last_token += 1;
        self.replies.insert(Token(self.last_token), reply);
        Token(self.last_token)
    }

    pub fn carry_out(&mut self) {
        let (out, shared) = (self.engine.output(), &self.shared);
        // The slowest things first.
        if !out.records.is_empty() {
            self.disk.write(std::mem::take(&mut out.records), out.live_bytes);
        }
        for mut job in out.jobs.drain(..) {
            if let Job::Delete(segments) = &mut job {
                self.pins.sift(segments);
            }
            self.disk.start(job);
        }
        shared.registry.count_churn(Counter::QueueCreated, std::mem::take(&mut out.queues_created));
        shared.registry.count_churn(Counter::QueueDeleted, std::mem::take(&mut out.queues_deleted));
        // Before the parcels, which tell other nodes that we have applied it.
        if let Some(topology) = out.topology.take() {
            shared.topology.store(Arc::new(topology));
            shared.topology_changes.send_replace(());
        }
        shared.current_until.store(out.current_until, Ordering::Release);
        if let Some(free_bytes) = out.free_bytes.take() {
            shared.free_bytes.store(free_bytes, Ordering::Relaxed);
        }
        if let Some(conditions) = out.conditions.take() {
            shared.conditions.send_replace(conditions);
        }
        if std::mem::take(&mut out.is_ready) {
            shared.is_ready.send_if_modified(|is_ready| !std::mem::replace(is_ready, true));
        }
        for (node, parcel) in out.parcels.drain(..) {
            if let Some((_, parcels)) = self.links.get_mut(&node) {
                parcels.push(parcel);
            }
        }
        for (sender, parcels) in self.links.values_mut().filter(|(_, parcels)| !parcels.is_empty()) {
            sender.send(std::mem::take(parcels));
        }
        for (client, event) in out.events.drain(..) {
            match self.mailboxes.get(&client) {
                Some(mailbox) => drop(mailbox.send(Box::new(event))),
                None => give_back(event).into_iter().for_each(|it| shared.send(Inbound::Requests(client, vec![it]))),
            }
        }
        for (token, reply) in out.replies.drain(..) {
            match (self.replies.remove(&token), reply) {
                (Some(ReplyTo::Query(to)), Reply::Query(result)) => drop(to.send(result.map(|status| *status))),
                (Some(ReplyTo::Change(to)), Reply::Change(result)) => drop(to.send(result)),
                _ => {}
            }
        }
    }
}
