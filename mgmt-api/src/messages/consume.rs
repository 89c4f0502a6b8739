//! A consumer that lives from one request to the next, so that messages are acknowledged after they have been handled.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use leveret_broker::Error;
use leveret_broker::engine::api::{Credit, Delivery, Settlement};
use leveret_broker::message;
use leveret_broker::ops::{Inlet, Session, generated_name};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};

use super::Source;
use super::view::{Message, Showing};
use crate::answer::Serialized;
use crate::blocking::{lock, off_the_runtime};
use crate::body::JsonBody;
use crate::error::{ApiError, ApiResult};
use crate::input::Count;

/// How long a consumer is kept without a request.
const LEASE: Duration = Duration::from_secs(60);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const MOST_CONSUMERS: usize = 64;
const MOST_MESSAGES: u64 = 10_000;
const BYTES_AT_ONCE: i64 = 1 << 20;

/// By user.
static PLACES: Mutex<BTreeMap<String, Arc<Semaphore>>> = Mutex::new(BTreeMap::new());
/// By token, with the task that ends each lease.
static RESTING: Mutex<BTreeMap<String, (Consumer, AbortHandle)>> = Mutex::new(BTreeMap::new());

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Poll {
    /// From the last answer. Without it a new consumer begins.
    consumer: Option<String>,
    /// How many of the last answer's messages are done with. The rest go back to the queue.
    ack: Option<Count>,
    /// How many more to send at most. 0 ends the consumer.
    count: Count,
    /// How many milliseconds to wait for the first, up to 30,000.
    wait: Option<Count>,
}

#[derive(Serialize, JsonSchema)]
pub struct Consumed {
    /// To be passed on within a minute. Otherwise the messages go back to the queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    consumer: Option<String>,
    messages: Vec<Message>,
}

struct Consumer {
    session: Session,
    queue: String,
    inlet: Inlet,
    /// The ids of the last answer, in its order.
    sent: Vec<u64>,
    /// How many messages it has been promised and has not passed on.
    credit: i64,
    _place: OwnedSemaphorePermit,
}

impl Consumer {
    async fn begin(source: &Source) -> ApiResult<Self> {
        let user = source.session.login().name();
        let places =
            lock(&PLACES).entry(user.into()).or_insert_with(|| Arc::new(Semaphore::new(MOST_CONSUMERS))).clone();
        let too_many = |_| ApiError::Unavailable(format!("'{user}' has {MOST_CONSUMERS} HTTP consumers here already"));
        let place = places.try_acquire_owned().map_err(too_many)?;
        let mut inlet = source.session.inlet(&source.name).map_err(|error| source.failure(error))?;
        inlet
            .consume(Default::default(), Credit { messages: 0, bytes: BYTES_AT_ONCE })
            .await
            .map_err(|error| source.failure(error))?;
        Ok(Self {
            session: source.session.clone(),
            queue: source.name.clone(),
            inlet,
            sent: Vec::new(),
            credit: 0,
            _place: place,
        })
    }

    fn resume(token: &str, Source { session, name, .. }: &Source) -> ApiResult<Self> {
        let mut resting = lock(&RESTING);
        let is_theirs = resting.get(token).is_some_and(|(it, _)| {
            (it.session.login().name(), it.session.vhost(), &it.queue)
                == (session.login().name(), session.vhost(), name)
        });
        let Some((consumer, expiry)) = is_theirs.then(|| resting.remove(token)).flatten() else {
            let reason = "the consumer is unknown here, or was silent for a minute; its messages are back in the queue";
            return Err(ApiError::BadRequest(reason.into()));
        };
        expiry.abort();
        Ok(consumer)
    }

    fn rest(self) -> String {
        let token = generated_name("");
        let (key, mut all) = (token.clone(), lock(&RESTING));
        let expiry = tokio::spawn(sleep(LEASE).map(move |()| drop(lock(&RESTING).remove(&key))));
        all.insert(token.clone(), (self, expiry.abort_handle()));
        token
    }

    fn settle(&mut self, done: u64) {
        let done = std::mem::take(&mut self.sent).into_iter().take(done.try_into().unwrap_or(usize::MAX));
        self.inlet.settle(Settlement::Ack, done.map(|id| id..id + 1).collect());
        self.inlet.settle_all(Settlement::Requeue);
    }

    async fn receive(&mut self, count: u64, wait: Duration) -> Result<Vec<Delivery>, Error> {
        let mut left = count.min(MOST_MESSAGES);
        let more = left as i64 - std::mem::replace(&mut self.credit, left as i64);
        self.inlet.grant(Credit { messages: more, bytes: 0 });
        let (mut next, mut deliveries, mut bytes) = (timeout(wait, self.inlet.next()).await.ok(), Vec::new(), 0);
        while let Some(Delivery { run, redelivered }) = next.transpose()? {
            (self.credit, bytes) = (self.credit - i64::from(run.count), bytes + run.bytes.len() as i64);
            // An earlier request may have asked for more than this one.
            let end = run.end().min(run.first + left);
            left -= end - run.first;
            self.sent.extend(run.first..end);
            self.inlet.settle(Settlement::Unseen, (end..run.end()).into());
            let wanted = Some(run.first..end).filter(|ids| !ids.is_empty());
            deliveries.extend(message::parts(&run, wanted.into_iter()).map(|run| Delivery { run, redelivered }));
            next = self.inlet.next().now_or_never();
        }
        self.inlet.grant(Credit { messages: 0, bytes });
        Ok(deliveries)
    }
}

pub async fn poll(source: Source, JsonBody(poll): JsonBody<Poll>) -> ApiResult<Serialized<Consumed>> {
    let mut consumer = match &poll.consumer {
        Some(token) => Consumer::resume(token, &source)?,
        None => Consumer::begin(&source).await?,
    };
    consumer.settle(poll.ack.map_or(0, |count| count.0));
    if poll.count.0 == 0 {
        return Serialized::new(&Consumed { consumer: None, messages: Vec::new() });
    }
    source.session.queue_to_read(&source.name)?;
    let wait = Duration::from_millis(poll.wait.map_or(1000, |wait| wait.0)).min(LONGEST_WAIT);
    let deliveries = consumer.receive(poll.count.0, wait).await.map_err(|error| source.failure(error))?;
    let consumer = Some(consumer.rest());
    off_the_runtime(move || {
        let messages = deliveries.iter().flat_map(|it| Showing::default().all(it)).map(|(_, message)| message);
        Serialized::new(&Consumed { consumer, messages: messages.collect() })
    })
    .await
}
