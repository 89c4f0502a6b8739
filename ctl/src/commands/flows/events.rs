//! `flow events` and `replay`.

use std::time::{SystemTime, UNIX_EPOCH};

use clap::Args;
use hyper::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::inspect::in_order_of_time;
use super::{explain, explain_with};
use crate::client::{Call, Client, Refusal};
use crate::commands::{Context, Name};
use crate::failure::Failure;

const COLUMNS: [&str; 9] = ["time", "event", "component", "type", "id", "parent", "output", "size", "detail"];

#[derive(Args)]
pub struct Events {
    flow: Name,
    /// Show this event, with its message before and after
    #[arg(conflicts_with_all = ["id", "lineage", "component", "type", "since", "until", "count"])]
    event: Option<Name>,
    /// Only those of the message with this id
    #[arg(long)]
    id: Option<String>,
    /// Those of the message with this id, of all that it came from and of all that came from it
    #[arg(long, value_name = "ID", conflicts_with_all = ["id", "component", "type", "since", "until", "count"])]
    lineage: Option<Name>,
    /// Only those of this component
    #[arg(long)]
    component: Option<String>,
    /// Only of this type, such as CREATE, SEND or DROP
    #[arg(long)]
    r#type: Option<String>,
    /// From this long ago, such as 10m, or from a time in UTC, such as 2027-01-02T09:00:00Z
    #[arg(long, value_name = "TIME", value_parser = millis)]
    since: Option<u128>,
    /// Up to then
    #[arg(long, value_name = "TIME", value_parser = millis)]
    until: Option<u128>,
    /// How many of the newest to show
    #[arg(short, long, default_value_t = 50)]
    count: usize,
}

#[derive(Deserialize)]
struct Page {
    events: Vec<Value>,
    next: Option<String>,
    #[serde(default)]
    is_cut: bool,
}

fn millis(text: &str) -> Result<u128, &'static str> {
    let ago = humantime::parse_duration(text).ok().and_then(|ago| SystemTime::now().checked_sub(ago));
    let time = ago.or_else(|| humantime::parse_rfc3339(text).ok());
    let time = time.ok_or("expected a length of time such as 10m, or a time such as 2027-01-02T09:00:00Z")?;
    Ok(time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis())
}

impl Events {
    pub async fn run(self, mut context: Context<'_>) -> Result<(), Failure> {
        let (flow, vhost, output) = (&*self.flow, context.vhost, context.output);
        let events = match (&self.event, &self.lineage) {
            (Some(event), _) => return show(context, flow, event).await,
            (None, Some(id)) => {
                let found = context.client.get(&["flows", vhost, flow, "lineage", id]).await;
                let Page { mut events, is_cut, .. } = found.map_err(not_recorded(flow, vhost, id))?;
                if is_cut {
                    output.warn("the lineage has more events than are shown");
                }
                events.sort_by_key(|event| event["at"].as_u64());
                events.reverse();
                events
            }
            (None, None) => self.search(&mut context.client, vhost).await.map_err(explain(flow, vhost))?,
        };
        Ok(output.known_fields(&COLUMNS, &in_order_of_time(events))?)
    }

    async fn search(&self, client: &mut Client, vhost: &str) -> Result<Vec<Value>, Refusal> {
        let (mut events, mut before) = (Vec::new(), None);
        while events.len() < self.count {
            let call = Call::new(Method::GET, &["flows", vhost, &self.flow, "events"])
                .query_if_given(("id", self.id.as_ref()))
                .query_if_given(("component", self.component.as_ref()))
                .query_if_given(("type", self.r#type.as_deref().map(str::to_uppercase)))
                .query_if_given(("since", self.since))
                .query_if_given(("until", self.until))
                .query_if_given(("before", before))
                .query("count", self.count - events.len());
            let page: Page = client.fetch(call).await?;
            events.extend(page.events);
            let Some(next) = page.next else { break };
            before = Some(next);
        }
        Ok(events)
    }
}

async fn show(Context { mut client, vhost, output, .. }: Context<'_>, flow: &str, event: &str) -> Result<(), Failure> {
    let found = client.get(&["flows", vhost, flow, "events", event]).await;
    let details: Value = found.map_err(not_recorded(flow, vhost, event))?;
    if output.is_json() {
        return Ok(output.json(&details)?);
    }
    output.known_fields(&COLUMNS, &in_order_of_time(vec![details.clone()]))?;
    for (title, content) in [("Before", &details["before"]), ("After", &details["after"])] {
        let members = |object: &Value| object.as_object().cloned().into_iter().flatten();
        let all =
            members(&content["properties"]["headers"]).chain(members(&content["properties"])).chain(members(content));
        let rows = all.filter(|(name, _)| name != "headers" && name != "properties");
        let rows = Vec::from_iter(rows.map(|(name, value)| json!({ "name": name, "value": value })));
        output.section(title, &["name", "value"], &rows)?;
    }
    Ok(())
}

pub async fn replay(
    Context { mut client, vhost, output, .. }: Context<'_>,
    flow: &str,
    event: &str,
) -> Result<(), Failure> {
    let replayed = client.fetch(Call::new(Method::POST, &["flows", vhost, flow, "events", event, "replay"])).await;
    let answer: Value = replayed.map_err(not_recorded(flow, vhost, event))?;
    let id = answer["id"].as_str().unwrap_or_default();
    Ok(output.either(&answer, [format!("Replayed as message {id}")])?)
}

fn not_recorded(flow: &str, vhost: &str, what: &str) -> impl FnOnce(Refusal) -> Failure + use<> {
    explain_with(format!("Flow '{flow}' in vhost '{vhost}' has no record of '{what}'; see `leveretctl flow events`"))
}
