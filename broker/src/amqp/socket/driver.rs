//! Moves bytes, events and time between a socket, the engine and a [`Connection`], one round for each wake-up.

use std::cell::RefCell;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use bytes::BufMut;
use futures_util::future::BoxFuture;
use futures_util::stream::{FuturesUnordered, StreamExt};
use leveret_protocol::frame::OVERHEAD;
use smallvec::SmallVec;
use tokio::io::{AsyncReadExt, AsyncWrite};
use tokio::sync::watch;
use tokio::time::{Sleep, sleep_until};

use super::Surroundings;
use crate::amqp::connection::{Connection, Farewell};
use crate::amqp::handshake::Agreement;
use crate::amqp::limits::READ_SIZE;
use crate::amqp::operation::Answer;
use crate::amqp::publish::Orphans;
use crate::ops::Session;
use crate::registry::ConnectionEntry;
use crate::runtime::{Client, Conditions};
use crate::transport::Stream;
use crate::{Broker, Error};

const DISPOSSESSED: &str = "its exclusive queues were deleted while this node was cut off from the cluster";
const SLICES_PER_WRITE: usize = 64;
/// While a large body is coming in, each read brings one frame of it.
const BODY_READS_PER_ROUND: usize = 8;
/// Another large body probably follows. Reading only its first frames lets the rest be read into place, not copied.
const READ_AFTER_LARGE_BODY: usize = 2048;

/// Buffers that belong to the thread, and that a connection uses only while it runs.
#[derive(Default)]
struct Buffers {
    input: Vec<u8>,
    output: Vec<u8>,
}

thread_local! {
    static BUFFERS: RefCell<Buffers> = RefCell::default();
}

/// What happens seldom. These share one set of futures, which polls only those that were woken.
enum Notice {
    OperationEnded(u16, Result<Answer, Error>),
    Conditions(watch::Receiver<Conditions>),
    Stop,
    Dispossessed,
    CloseRequested(String),
    Disallowed(Error),
}

pub struct Driver {
    stream: Stream,
    broker: Broker,
    client: Client,
    connection: Connection,
    /// What the connection has left of the last read: usually the start of a frame.
    leftover: Vec<u8>,
    was_in_large_body: bool,
    notices: FuturesUnordered<BoxFuture<'static, Notice>>,
    timer: Option<Pin<Box<Sleep>>>,
}

impl Driver {
    pub fn new(
        stream: Stream,
        peer: SocketAddr,
        client: Client,
        agreement: Agreement,
        input: Vec<u8>,
        Surroundings { broker, shelter, stop, mut dispossessed, .. }: Surroundings,
    ) -> Self {
        let close_requested = agreement.registration.close_requested();
        let disallowed = until_disallowed(agreement.session.clone(), broker.clone(), agreement.registration.entry());
        let connection = Connection::new(peer, agreement, shelter, Instant::now());
        let notices = FuturesUnordered::new();
        let mut driver = Self {
            stream,
            broker,
            client,
            connection,
            leftover: Vec::new(),
            was_in_large_body: false,
            notices,
            timer: None,
        };
        let id = driver.client.id();
        driver.notices.push(Box::pin(async move {
            tokio::select! {
                () = super::stopped(stop) => Notice::Stop,
                Ok(_) = dispossessed.wait_for(|clients| clients.contains(&id)) => Notice::Dispossessed,
                reason = close_requested => Notice::CloseRequested(reason),
                error = disallowed => Notice::Disallowed(error),
            }
        }));
        driver.follow(driver.broker.conditions());
        driver.leftover = driver.connection.receive(&input, &driver.broker).to_vec();
        driver
    }

    pub fn into_parts(mut self) -> (Stream, Session, Option<(Orphans, Client)>) {
        let orphans = self.connection.take_orphans().map(|orphans| (orphans, self.client));
        (self.stream, self.connection.session().clone(), orphans)
    }

    pub fn poll(&mut self, cx: &mut Context) -> Poll<Farewell> {
        let now = Instant::now();
        let more_input = BUFFERS.with_borrow_mut(|buffers| {
            self.connection.output().borrow_buffer(&mut buffers.output);
            let more_input = self.round(cx, &mut buffers.input, now);
            self.connection.output().return_buffer(&mut buffers.output);
            more_input
        });
        if let Some(farewell) = self.connection.farewell() {
            self.send_requests(now);
            return Poll::Ready(farewell);
        }
        self.connection.report_counts();
        // Yielding, and not looping, lets the engine and other connections have their turn.
        if more_input | self.start_operations() | self.connection.has_work() | self.poll_timer(cx).is_ready() {
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }

    /// Returns whether there is more to read.
    fn round(&mut self, cx: &mut Context, input: &mut Vec<u8>, now: Instant) -> bool {
        while let Poll::Ready(event) = self.client.poll_recv(cx) {
            let Some(event) = event else {
                self.connection.abandon();
                return false;
            };
            self.connection.event(event);
        }
        // Deliveries leave first: somebody is waiting for them, and nothing here has to precede them.
        self.connection.deliver();
        self.write(cx, now);
        while let Poll::Ready(Some(notice)) = self.notices.poll_next_unpin(cx) {
            match notice {
                Notice::OperationEnded(channel, result) => self.connection.operation_ended(channel, result),
                Notice::Conditions(conditions) => self.follow(conditions),
                Notice::Stop => self.connection.force_closed("shutdown"),
                Notice::Dispossessed => self.connection.force_closed(DISPOSSESSED),
                Notice::CloseRequested(reason) => self.connection.closed_by_operator(&reason),
                Notice::Disallowed(error) => self.connection.force_closed_with(error),
            }
        }
        self.connection.resume(&self.broker);
        for _ in 0..BODY_READS_PER_ROUND {
            if !self.connection.wants_input() {
                break;
            }
            if self.connection.has_unparsed_input() {
                self.connection.heard(0, now);
                self.leftover = self.connection.receive(&self.leftover, &self.broker).to_vec();
                break;
            }
            match self.poll_read(cx, input) {
                Poll::Pending => break,
                Poll::Ready(Ok(0) | Err(_)) => self.connection.input_ended(),
                Poll::Ready(Ok(count)) => {
                    self.connection.heard(count, now);
                    self.leftover = self.connection.receive(input, &self.broker).to_vec();
                }
            }
            if self.connection.body_to_read_into().is_none() {
                break;
            }
        }
        self.send_requests(now);
        self.write(cx, now);
        // After a short read this costs no system call: it only asks to be woken.
        self.connection.wants_input() && self.stream.poll_read_ready(cx).is_ready()
    }

    /// Leaves in `input` all that the connection has yet to be offered.
    fn poll_read(&mut self, cx: &mut Context, input: &mut Vec<u8>) -> Poll<io::Result<usize>> {
        ready!(self.stream.poll_read_ready(cx))?;
        input.clear();
        let Some((body, missing)) = self.connection.body_to_read_into() else {
            input.reserve_exact(READ_SIZE);
            input.extend_from_slice(&self.leftover);
            let most = if self.was_in_large_body { READ_AFTER_LARGE_BODY } else { usize::MAX };
            let count = ready!(pin!(self.stream.read_buf(&mut (&mut *input).limit(most))).poll(cx));
            self.was_in_large_body = false;
            return Poll::Ready(count);
        };
        self.was_in_large_body = true;
        let before = body.len();
        let count = ready!(pin!(self.stream.read_buf(&mut (&mut *body).limit(missing + OVERHEAD))).poll(cx))?;
        input.extend(body.drain(before + count.min(missing)..));
        self.connection.body_grew(count.min(missing));
        Poll::Ready(Ok(count))
    }

    fn write(&mut self, cx: &mut Context, now: Instant) {
        while !self.connection.output().is_empty() && self.connection.farewell().is_none() {
            let slices: SmallVec<[IoSlice; 4]> = self.connection.output().slices().take(SLICES_PER_WRITE).collect();
            let written = match &slices[..] {
                [only] => Pin::new(&mut self.stream).poll_write(cx, only),
                several => Pin::new(&mut self.stream).poll_write_vectored(cx, several),
            };
            drop(slices);
            match written {
                Poll::Pending => return,
                Poll::Ready(Ok(0) | Err(_)) => self.connection.abandon(),
                Poll::Ready(Ok(count)) => self.connection.wrote(count, now),
            }
        }
        if let Stream::Tls(stream) = &mut self.stream
            && let Poll::Ready(Err(_)) = Pin::new(stream).poll_flush(cx)
        {
            self.connection.abandon();
        }
    }

    fn send_requests(&mut self, now: Instant) {
        let requests = self.connection.flush(now);
        if !requests.is_empty() {
            self.client.send(requests);
        }
    }

    /// Returns whether there were any. They first run in the next round.
    fn start_operations(&mut self) -> bool {
        let operations = self.connection.take_operations();
        let any = !operations.is_empty();
        for (channel, operation) in operations {
            let session = self.connection.session().clone();
            self.notices.push(Box::pin(async move { Notice::OperationEnded(channel, operation.run(&session).await) }));
        }
        any
    }

    fn follow(&mut self, mut conditions: watch::Receiver<Conditions>) {
        self.connection.set_conditions(&conditions.borrow_and_update());
        self.notices.push(Box::pin(async move {
            if conditions.changed().await.is_ok() { Notice::Conditions(conditions) } else { Notice::Stop }
        }));
    }

    /// Traffic only moves the deadline later, so the timer is left to fire early and is set again then.
    fn poll_timer(&mut self, cx: &mut Context) -> Poll<()> {
        let Some(deadline) = self.connection.deadline().map(tokio::time::Instant::from_std) else {
            return Poll::Pending;
        };
        let timer = self.timer.get_or_insert_with(|| Box::pin(sleep_until(deadline)));
        if timer.is_elapsed() || deadline < timer.deadline() {
            timer.as_mut().reset(deadline);
        }
        timer.as_mut().poll(cx)
    }
}

/// Looks at once too, since the user may have been deleted during the handshake.
async fn until_disallowed(session: Session, broker: Broker, entry: Arc<ConnectionEntry>) -> Error {
    loop {
        if let Err(error) = session.check_still_allowed(&broker.topology()) {
            return error;
        }
        entry.doubted().await;
    }
}
