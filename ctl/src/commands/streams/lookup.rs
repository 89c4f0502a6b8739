//! Finding a stream and its partitions.

use serde::Deserialize;

use crate::client::Refusal;
use crate::commands::Context;
use crate::failure::{Exit, Failure};

#[derive(Deserialize)]
pub struct Stream {
    pub partitions: Vec<Partition>,
}

#[derive(Deserialize)]
pub struct Partition {
    pub name: String,
    binding_key: Option<String>,
    /// `None` while no leader answers.
    pub positions: Option<Vec<Position>>,
}

#[derive(Deserialize)]
pub struct Position {
    pub name: String,
    pub offset: u64,
    pub lag: u64,
    pub readers: u32,
}

pub fn missing(stream: &str, vhost: &str) -> impl FnOnce(Refusal) -> Failure + use<> {
    let text = format!("Stream '{stream}' was not found in vhost '{vhost}'; see `leveretctl stream list`");
    Refusal::missing(Failure::new(Exit::BadData, text))
}

impl Stream {
    pub async fn find(Context { client, vhost, .. }: &mut Context<'_>, name: &str) -> Result<Self, Failure> {
        client.get(&["streams", vhost, name]).await.map_err(missing(name, vhost))
    }

    /// The one with that name, binding key or number, in this order. Without a choice, all.
    pub fn choose(mut self, choice: Option<&str>) -> Result<Vec<Partition>, Failure> {
        let Some(choice) = choice else { return Ok(self.partitions) };
        let all = || self.partitions.iter();
        let index = (all().position(|partition| partition.name == choice))
            .or_else(|| all().position(|partition| partition.binding_key.as_deref() == Some(choice)))
            .or_else(|| choice.parse().ok().filter(|&number| number < self.partitions.len()));
        let text = format!("the stream has no partition '{choice}'; `leveretctl stream describe` lists them");
        Ok(vec![self.partitions.swap_remove(index.ok_or(Failure::new(Exit::BadData, text))?)])
    }
}

impl Partition {
    pub fn position(&self, name: &str) -> Option<&Position> {
        self.positions.iter().flatten().find(|position| position.name == name)
    }
}
