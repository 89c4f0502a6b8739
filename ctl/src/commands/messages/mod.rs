//! Publishing, consuming, and working on the messages of a queue.

mod browse;
mod consume;
mod publish;

use clap::Subcommand;

pub use self::browse::{show_messages, usual_truncation};
use super::Context;
use crate::failure::Failure;

#[derive(Subcommand)]
#[command(rename_all = "snake_case")]
pub enum Command {
    /// Publish the arguments, or each line of standard input, and wait for the confirms
    Publish(publish::Publish),
    /// Print a queue's messages as they come, and acknowledge each once it is printed
    Consume(consume::Consume),
    /// Show messages from any part of a queue, without changing it
    Peek(browse::Peek),
    /// Move messages to another queue
    Move(browse::Carry),
    /// Copy messages to another queue
    Copy(browse::Carry),
    /// Move dead letters back to the queues in which they died
    Replay(browse::Chosen),
    /// Delete chosen messages
    DeleteMessages(browse::Chosen),
}

impl Command {
    pub async fn run(self, context: Context<'_>) -> Result<(), Failure> {
        match self {
            Self::Publish(publish) => publish.run(context).await,
            Self::Consume(consume) => consume.run(context).await,
            Self::Peek(peek) => peek.run(context).await,
            Self::Move(carry) => carry.run(browse::MOVE, context).await,
            Self::Copy(carry) => carry.run(browse::COPY, context).await,
            Self::Replay(chosen) => chosen.run(browse::REPLAY, serde_json::json!({}), context).await,
            Self::DeleteMessages(chosen) => chosen.delete(context).await,
        }
    }
}
