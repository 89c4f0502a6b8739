//! What a component is: its settings, and a source of messages or a function over batches of them.
//!
//! The engine does the rest: connections, confirms, back pressure, retries, counts and provenance.

pub mod catalog;
mod context;
pub mod errand;
mod feed;
mod schedule;
mod state;
mod transform;

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

pub use self::context::Context;
pub use self::feed::{Feed, Receipt};
pub use self::schedule::{Schedule, Ticker};
pub use self::state::State;
pub use self::transform::Transform;
use crate::allow::Allowed;
use crate::endpoint::Purpose;
pub use crate::engine::board::Level;
use crate::engine::pump::Source;
pub use crate::message::{Batch, Headers, ID, Id, Message};
pub use crate::values::{Secret, Size, Span};

/// A place among a component's outputs. `failure` is not among them: every component has it.
pub type Output = usize;
/// The first output.
pub const SUCCESS: Output = 0;
pub const FAILURE: &str = "failure";

/// Its fields are the settings. Their doc comments are the help on the canvas and the reference in the docs.
#[async_trait]
pub trait Component: DeserializeOwned + JsonSchema + Send + Sync + 'static {
    const TYPE: &str;
    const CATEGORY: Category;
    const INPUT: Input = Input::Required;
    const OUTPUTS: &[&str] = &["success"];
    /// The settings that say where its secrets are sent. Whoever changes one must give the secrets again.
    const SECRETS_GO_TO: &[&str] = &[];
    /// If it has the setting `endpoint`. See [`Context::service`].
    const ENDPOINT: Option<Purpose> = None;

    /// For one whose outputs depend on its settings.
    fn outputs(&self) -> Vec<String> {
        Self::OUTPUTS.iter().map(|&name| name.to_owned()).collect()
    }

    /// What is wrong with the settings, beyond their types. It does no I/O.
    fn check(&self, _has_input: bool) -> Result<()> {
        Ok(())
    }

    /// Whether the node allows what it needs. It is asked on a thread that may block, also before each `open`.
    fn check_allowed(&self, _allowed: &Allowed) -> Result<()> {
        Ok(())
    }

    /// Whether it belongs to one machine, as local files and listeners do.
    fn is_pinned(&self, _has_input: bool) -> bool {
        false
    }

    /// A source exactly if the context has no input. After any error it is closed, and opened again after a pause.
    async fn open(self: Arc<Self>, context: Context) -> Result<Part>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Category {
    Basics,
    Queues,
    Files,
    Databases,
    Transform,
    Route,
    Network,
    System,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    Never,
    Required,
    /// It is a source unless a connection leads to it.
    Optional,
}

pub enum Part {
    /// See [`Feed::spawn`].
    Source(Box<dyn Source>),
    /// See also [`Part::transform`].
    Processor(Box<dyn Processor>),
}

/// What becomes of one message. The engine sends a result that is too large for a queue to `failure`.
pub enum Outcome {
    /// As it is.
    Route(Output),
    /// With another body or other properties. It keeps its id.
    Change(Output, Message),
    /// With a body from this outside address.
    Fetch(Output, Message, Arc<str>),
    /// It is replaced by these, which get ids of their own. They are asked for bit by bit, on a thread that may block.
    Fork(Box<dyn Iterator<Item = (Output, Message)> + Send>),
    /// It is safe at this outside address. What comes with it goes on.
    Sent(Arc<str>, Option<(Output, Message)>),
    /// To `failure`, for this reason: as it came, or else as given.
    Failure(String, Option<Message>),
    /// It has met the trouble that the processor returns, while later messages have not.
    Again,
}

impl Outcome {
    pub fn failure(reason: &anyhow::Error) -> Self {
        Self::Failure(format!("{reason:#}"), None)
    }
}

/// Work that has been begun, and the wait for its end.
pub type UnderWay = BoxFuture<'static, Result<()>>;

/// Any of its calls may be cut short, two seconds after it has been told to stop.
#[async_trait]
pub trait Processor: Send {
    /// Adds the outcomes of the first messages, of one at least and in order. It is given the others again.
    ///
    /// An error is trouble that may pass, such as an endpoint that is down. The outcomes so far count, and the next
    /// message is tried again after a pause. What is wrong with a message itself is an [`Outcome::Failure`].
    async fn process(&mut self, batch: Batch, outcomes: &mut Vec<Outcome>) -> Result<()>;

    /// The most messages that it is to be given at once. One that is slow names few, so that it stops promptly.
    fn window(&self) -> usize {
        usize::MAX
    }

    /// Whether it may be given the next batch while the last is being confirmed.
    fn overlaps(&self) -> bool {
        false
    }

    /// What it has yet to see the end of, if anything. The outcomes so far count only once that has ended well.
    fn under_way(&mut self) -> Option<UnderWay> {
        None
    }

    /// Unless it overlaps: the outcomes so far are confirmed, and their inputs are about to be acknowledged.
    async fn confirmed(&mut self) -> Result<()> {
        Ok(())
    }

    /// When it is to be woken. It is asked again after each call.
    fn due(&self) -> Option<Instant> {
        None
    }

    /// It may make messages of its own.
    async fn wake(&mut self) -> Result<Vec<(Output, Message)>> {
        Ok(Vec::new())
    }

    /// Not called after an error of its own.
    async fn close(&mut self) -> Result<()> {
        Ok(())
    }
}
