//! The queues, and the clients that keep coming back to them through any node.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures_util::future::BoxFuture;
use rand::seq::IndexedRandom;
use serde_json::json;
use tokio::task::JoinSet;

use super::clients;
use super::ledger::{Breach, Ledger};
use crate::support::Node;
use crate::support::client::Client;

const RECONNECT_AFTER: Duration = Duration::from_millis(300);

/// With the hosts that declare them. A name tells the kind of queue; `shifting` ones change their policy.
const QUEUES: [(&str, usize); 8] = [
    ("quorum", 0),
    ("quorum.backlog", 1),
    ("ha.mirrored", 2),
    ("shifting", 0),
    ("shifting.backlog", 1),
    ("local", 0),
    ("local.2.backlog", 1),
    ("local.3.backlog", 2),
];

/// The messages of one queue.
pub struct Stream {
    pub queue: &'static str,
    /// Added to their numbers, so that another queue's message shows.
    pub first: u64,
    pub largest: usize,
    is_read: AtomicBool,
    ledger: Mutex<Ledger>,
}

impl Stream {
    pub fn is_read(&self) -> bool {
        self.is_read.load(Relaxed)
    }

    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap()
    }

    pub fn note(&self, entry: impl FnOnce(&mut Ledger) -> Result<(), Breach>) {
        let outcome = entry(&mut self.ledger());
        assert_eq!(outcome, Ok(()), "in queue {}", self.queue);
    }
}

pub struct Load {
    pub streams: Vec<Arc<Stream>>,
    visits: Arc<AtomicUsize>,
    clients: JoinSet<()>,
}

/// How far the clients had come at some moment.
pub struct Mark {
    published: Vec<usize>,
    visits: usize,
}

impl Load {
    pub fn start(nodes: &[Node]) -> Self {
        let uris = Vec::from_iter(nodes.iter().map(Node::uri));
        let mut load = Self { streams: Vec::new(), visits: Arc::default(), clients: JoinSet::new() };
        for (index, (queue, host)) in (0..).zip(QUEUES) {
            let kind = if queue.starts_with("quorum") { "quorum" } else { "classic" };
            let declaration = json!({ "durable": true, "arguments": { "x-queue-type": kind } });
            assert_eq!(nodes[host].http("PUT", &format!("/api/queues/%2f/{queue}"), Some(&declaration)).0, 201);
            let largest = if has_backlog(queue) { 12_000 } else { 1000 };
            let stream =
                Arc::new(Stream { queue, first: index << 40, largest, is_read: true.into(), ledger: Mutex::default() });
            let clients = &mut load.clients;
            clients.spawn(recur(uris.clone(), stream.clone(), |_| true, |it, to| Box::pin(clients::publish(it, to))));
            clients.spawn(recur(uris.clone(), stream.clone(), Stream::is_read, |it, from| {
                Box::pin(clients::consume(it, from))
            }));
            load.streams.push(stream);
        }
        load.clients.spawn(recur(
            uris,
            load.visits.clone(),
            |_| true,
            |client, visits| {
                Box::pin(async {
                    clients::visit(client).await?;
                    visits.fetch_add(1, Relaxed);
                    Ok(())
                })
            },
        ));
        load
    }

    pub fn drain_backlogs(&self, drain: bool) {
        self.streams.iter().filter(|it| has_backlog(it.queue)).for_each(|it| it.is_read.store(drain, Relaxed));
    }

    pub fn mark(&self) -> Mark {
        let published = self.streams.iter().map(|stream| stream.ledger().published()).collect();
        Mark { published, visits: self.visits.load(Relaxed) }
    }

    /// Who has not got past the mark. Fails the test if a client has seen a breach.
    pub fn behind(&mut self, mark: &Mark) -> Vec<String> {
        assert!(self.clients.try_join_next().is_none(), "a client has failed");
        let mut behind = Vec::from_iter((self.visits.load(Relaxed) == mark.visits).then(|| "the visitor".to_owned()));
        for (stream, &published) in self.streams.iter().zip(&mark.published) {
            let ledger = stream.ledger();
            if ledger.confirmed_to <= published {
                behind.push(format!("the publisher to {}", stream.queue));
            } else if stream.is_read() && ledger.delivered_to <= published {
                behind.push(format!("the consumer of {}", stream.queue));
            }
        }
        behind
    }
}

fn has_backlog(queue: &str) -> bool {
    queue.ends_with(".backlog")
}

type Life<T> = for<'a> fn(&'a Client, &'a T) -> BoxFuture<'a, lapin::Result<()>>;

/// Lives one life after another while it is wanted, each on a new connection to any node.
async fn recur<T>(uris: Vec<String>, state: Arc<T>, is_wanted: fn(&T) -> bool, life: Life<T>) {
    loop {
        let uri = uris.choose(&mut rand::rng()).unwrap();
        if is_wanted(&state)
            && let Ok(client) = Client::connect(uri).await
        {
            life(&client, &state).await.ok();
            client.connection.close(200, "".into()).await.ok();
        }
        tokio::time::sleep(RECONNECT_AFTER).await;
    }
}
