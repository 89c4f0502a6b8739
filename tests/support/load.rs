//! A publisher and a consumer that keep going in the background while a test breaks things.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::StreamExt;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::client::{Client, Received, assert_numbers};
use super::{Node, in_time};

const UNCONFIRMED: usize = 100;

/// Publishes persistent messages numbered from `first`. A nack fails the test.
pub struct Publisher {
    /// All numbers below this are confirmed.
    confirmed: watch::Receiver<u64>,
    stop: Arc<AtomicBool>,
    status: lapin::ConnectionStatus,
    task: JoinHandle<lapin::Result<()>>,
}

impl Publisher {
    pub async fn start(node: &Node, queue: &str, first: u64, size: usize) -> Self {
        let (client, queue) = (node.client().await, queue.to_owned());
        let (progress, confirmed) = watch::channel(first);
        let stop = Arc::new(AtomicBool::new(false));
        let (stopping, status) = (stop.clone(), client.connection.status().clone());
        let task = tokio::spawn(async move {
            let (mut next, mut pending) = (first, VecDeque::new());
            loop {
                while pending.len() < UNCONFIRMED && !stopping.load(Ordering::Relaxed) {
                    pending.push_back(client.send(&queue, next, size).await?);
                    next += 1;
                }
                let Some(oldest) = pending.pop_front() else { return Ok(()) };
                assert!(oldest.await?.is_ack(), "message {} was nacked", *progress.borrow());
                progress.send_modify(|confirmed| *confirmed += 1);
            }
        });
        Self { confirmed, stop, status, task }
    }

    /// Whether the broker has sent `connection.blocked`, and not taken it back.
    pub fn is_blocked(&self) -> bool {
        self.status.blocked()
    }

    pub fn confirmed(&self) -> u64 {
        *self.confirmed.borrow()
    }

    /// Waits until `count` more are confirmed.
    pub async fn advance(&mut self, count: u64) {
        let goal = self.confirmed() + count;
        in_time("confirms", self.confirmed.wait_for(|&confirmed| confirmed >= goal))
            .await
            .expect("the publisher lives");
    }

    /// Stops, and waits for every confirm. Returns the first number that was not used.
    pub async fn finish(self) -> u64 {
        self.stop.store(true, Ordering::Relaxed);
        in_time("the last confirms", self.task).await.unwrap().expect("the publisher kept its connection");
        *self.confirmed.borrow()
    }

    /// Waits until the connection is lost. Returns the first number that was not confirmed.
    pub async fn cut_off(self) -> u64 {
        in_time("the connection to end", self.task).await.unwrap().unwrap_err();
        *self.confirmed.borrow()
    }
}

/// Consumes and acknowledges.
pub struct Reader {
    client: Client,
    received: watch::Receiver<Vec<Received>>,
    task: JoinHandle<()>,
}

impl Reader {
    pub async fn start(node: &Node, queue: &str) -> Self {
        let client = node.client().await;
        let mut consumer = client.consume(queue).await;
        let (progress, received) = watch::channel(Vec::new());
        let task = tokio::spawn(async move {
            while let Some(Ok(delivery)) = consumer.next().await {
                progress.send_modify(|received| received.push(Received::from(&delivery)));
                delivery.ack(Default::default()).await.ok();
            }
        });
        Self { client, received, task }
    }

    /// All that came, once the message before `end` has. The consumer stays attached.
    pub async fn until(&mut self, end: u64) -> Vec<Received> {
        let arrived = self.received.wait_for(|received| received.iter().rev().any(|message| message.number + 1 == end));
        in_time("the last delivery", arrived).await.expect("the consumer stayed attached").clone()
    }

    /// Closes the connection, which must still be open, and returns all that came.
    pub async fn finish(self) -> Vec<Received> {
        in_time("close-ok", self.client.connection.close(200, "".into())).await.unwrap();
        self.cut_off().await
    }

    /// All that came before the connection was lost.
    pub async fn cut_off(self) -> Vec<Received> {
        in_time("the connection to end", self.task).await.unwrap();
        self.received.borrow().clone()
    }
}

/// Checks that each number from 0 came in order, and came again only as `redelivered`. Returns how many there were.
#[track_caller]
pub fn assert_sound(received: &[Received]) -> u64 {
    let mut end = 0;
    for message in received {
        if message.number < end {
            assert!(message.redelivered, "message {} came again without being flagged", message.number);
        } else {
            assert_numbers([message.number], end..end + 1);
            end += 1;
        }
    }
    end
}

/// Kills the node under load, once for each size of message, on a local and on a quorum queue.
pub async fn assert_kills_lose_no_confirm(node: &mut Node, sizes: &[usize], while_down: impl Fn()) {
    let client = node.client().await;
    client.declare("classic").await;
    client.declare_quorum("quorum").await;

    let mut queues = [("classic", 0), ("quorum", 0)];
    for &size in sizes {
        let mut publishers = Vec::new();
        for (queue, stored) in queues {
            publishers.push(Publisher::start(node, queue, stored, size).await);
        }
        for publisher in &mut publishers {
            publisher.advance(1000).await;
        }
        node.kill();
        while_down();
        node.up();
        for (publisher, (queue, stored)) in publishers.into_iter().zip(&mut queues) {
            *stored = node.client().await.count(queue).await.unwrap();
            assert!(*stored >= publisher.cut_off().await, "{queue} lost confirmed messages");
        }
    }
    for (queue, stored) in queues {
        node.client().await.expect(queue, 0..stored).await;
    }
}
