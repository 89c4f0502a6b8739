//! `history`: who changed which definition when.

use clap::Args;
use hyper::Method;
use serde::Deserialize;
use serde_json::Value;

use super::Context;
use crate::client::Call;
use crate::failure::Failure;
use crate::output::as_time;

const COLUMNS: [&str; 7] = ["time", "user", "action", "kind", "vhost", "name", "details"];
const LARGEST_PAGE: usize = 500;

#[derive(Args)]
pub struct History {
    /// Only the changes that this user made
    #[arg(long)]
    user: Option<String>,
    /// Only of this kind, such as queue, user or policy
    #[arg(long)]
    kind: Option<String>,
    /// Only to objects whose names contain this
    #[arg(long)]
    name: Option<String>,
    /// Only in this virtual host
    #[arg(long, value_name = "VHOST")]
    r#in: Option<String>,
    /// How many of the newest to show
    #[arg(short, long, default_value_t = 50)]
    count: usize,
}

#[derive(Deserialize)]
struct Page {
    items: Vec<Value>,
}

impl History {
    pub async fn run(self, Context { mut client, output, .. }: Context<'_>) -> Result<(), Failure> {
        let filters = [("user", self.user), ("kind", self.kind), ("name", self.name), ("vhost", self.r#in)];
        let call = filters.into_iter().fold(Call::new(Method::GET, &["history"]), Call::query_if_given);
        let mut entries: Vec<Value> = if (1..=LARGEST_PAGE).contains(&self.count) {
            client.fetch::<Page>(call.query("page", 1).query("page_size", self.count)).await?.items
        } else {
            client.fetch(call).await?
        };
        entries.truncate(self.count);
        entries.reverse();
        for entry in &mut entries {
            entry["time"] = as_time(&entry["timestamp"]);
            entry["vhost"] = entry["vhost"].as_str().unwrap_or_default().into();
        }
        Ok(output.fields(&COLUMNS, &entries)?)
    }
}
