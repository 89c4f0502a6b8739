//! A request at each tick of the schedule, which asks only for what has changed.

use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use hyper::header::{ETAG, HeaderValue, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED};
use hyper::{Method, StatusCode};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::client::{Answer, Client};
use super::request::Request;
use crate::component::{Context, Feed, Message, State, Ticker};

const USUAL_INTERVAL: Duration = Duration::from_secs(60);
/// Long enough for a tick that is due at once.
const MOMENT: Duration = Duration::from_millis(10);
const KEY: &[u8] = b"version";

/// Of the last answer that was confirmed.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Version {
    url: String,
    etag: Option<Vec<u8>>,
    last_modified: Option<Vec<u8>>,
}

impl Version {
    fn of(request: &Request, answer: &Answer) -> Self {
        let value = |name| answer.headers.get(name).map(|value| value.as_bytes().to_vec());
        Self { url: request.url.to_string(), etag: value(ETAG), last_modified: value(LAST_MODIFIED) }
    }

    fn add_conditions(&self, request: &mut Request) {
        if request.method == Method::GET && request.url.as_str() == self.url {
            let conditions = [(IF_NONE_MATCH, &self.etag), (IF_MODIFIED_SINCE, &self.last_modified)].into_iter();
            let given =
                conditions.filter_map(|(name, value)| Some((name, HeaderValue::from_bytes(value.as_ref()?).ok()?)));
            request.headers.extend(given);
        }
    }
}

pub async fn run(client: Client, state: State, context: Context, feed: Feed) -> Result<()> {
    let mut last = state.load().await?.get(KEY).map(|kept| postcard::from_bytes(kept)).transpose()?.unwrap_or_default();
    let mut ticker = context.ticker(USUAL_INTERVAL);
    while let Some(polled) = feed.unless_stopped(poll(&client, &mut ticker, &last)).await {
        let (request, answer) = polled?;
        if answer.status == StatusCode::NOT_MODIFIED {
            context.count("not_modified", 1);
            continue;
        }
        let message = client.apply(&answer, &Message { origin: Some(request.address().into()), ..Message::new("") });
        let version = Version::of(&request, &answer);
        if let Some(fault) = &answer.fault {
            feed.store(vec![message.failed(fault)]).await;
        } else if feed.store(vec![message]).await && version != last {
            state.save(vec![(Bytes::from_static(KEY), Some(postcard::to_stdvec(&version)?.into()))]).await?;
            last = version;
        }
    }
    Ok(())
}

async fn poll(client: &Client, ticker: &mut Ticker, last: &Version) -> Result<(Request, Answer)> {
    // A poll that met trouble does not wait for the next hour of a cron pattern.
    let patience = if client.http.retry.due().is_some() { MOMENT } else { Duration::MAX };
    timeout(patience, ticker.tick()).await.ok();
    let mut request = client.http.request(&Message::new(""), false)?;
    if client.http.only_changes {
        last.add_conditions(&mut request);
    }
    client.ask(&request).await.map(|answer| (request, answer))
}
