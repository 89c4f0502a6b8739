//! `consume`.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use clap::Args;
use hyper::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::client::{Call, Refusal};
use crate::commands::waiting::stop_signal;
use crate::commands::{Context, Name};
use crate::failure::{Exit, Failure};
use crate::output::{append_bytes, as_text};

const MOST_AT_ONCE: u64 = 2000;
/// Short, since a signal is heeded between two requests.
const WAIT: Duration = Duration::from_millis(200);
/// So that a slow reader's messages are acknowledged long before the node takes them back.
const BATCH_TIME: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct Consume {
    queue: Name,
    /// Stop after this many
    #[arg(short, long)]
    count: Option<u64>,
    /// Stop when none has come for this long
    #[arg(long, value_name = "SECONDS")]
    idle: Option<u64>,
}

#[derive(Deserialize)]
struct Consumed {
    consumer: Option<String>,
    messages: Vec<Value>,
}

impl Consume {
    pub async fn run(self, Context { mut client, vhost, output, .. }: Context<'_>) -> Result<(), Failure> {
        let signalled = tokio::spawn(stop_signal()?);
        let (mut left, mut at_once, mut last_came) = (self.count.unwrap_or(u64::MAX), 1, Instant::now());
        let (mut consumer, mut printed, mut outcome) = (None, 0, Ok(()));
        loop {
            let body =
                json!({ "consumer": consumer, "ack": printed, "count": left.min(at_once), "wait": WAIT.as_millis() });
            let call = Call::new(Method::POST, &["queues", vhost, &self.queue, "consume"]).json(&body);
            let answer: Consumed =
                client.fetch(call).await.map_err(Refusal::missing(Failure::no_queue(&self.queue, vhost)))?;
            if answer.consumer.is_none() {
                return outcome;
            }
            let (began, text) = (Instant::now(), render(&answer.messages, output.is_json())?);
            (consumer, printed) = (answer.consumer, answer.messages.len() as u64);
            if let Err(error) = io::stdout().write_all(&text).and_then(|()| io::stdout().flush()) {
                let text = format!("cannot print ({error}); the last {printed} messages go back to the queue");
                (printed, left, outcome) = (0, 0, Err(Failure::new(Exit::Software, text)));
            }
            left = left.saturating_sub(printed);
            if printed > 0 {
                at_once = if began.elapsed() < BATCH_TIME { (2 * at_once).min(MOST_AT_ONCE) } else { 1 };
                last_came = Instant::now();
            }
            let is_idle = printed == 0 && self.idle.is_some_and(|most| last_came.elapsed().as_secs() >= most);
            if is_idle || signalled.is_finished() {
                left = 0;
            }
        }
    }
}

/// A line each.
fn render(messages: &[Value], as_json: bool) -> io::Result<Vec<u8>> {
    let (mut text, is_terminal) = (Vec::new(), io::stdout().is_terminal());
    for message in messages {
        if as_json {
            text.extend(as_text(message).bytes());
        } else {
            append_bytes(&message["payload"], &message["payload_encoding"], is_terminal, &mut text)?;
        }
        text.push(b'\n');
    }
    Ok(text)
}
