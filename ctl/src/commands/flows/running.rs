//! `flow start` and `stop`.

use std::collections::BTreeMap;
use std::time::Duration;

use clap::Args;
use hyper::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{command_line, explain};
use crate::commands::waiting::wait_until;
use crate::commands::{Context, Name};
use crate::failure::{Exit, Failure};

const USUAL_WAIT: Duration = Duration::from_secs(10);
/// A source that has opened may still fail at its first step, such as a connection that is refused.
const FIRST_STEP: Duration = Duration::from_millis(200);

#[derive(Args)]
pub struct Chosen {
    flow: Name,
    /// [default: all that are not disabled]
    components: Vec<String>,
    /// The components of this group
    #[arg(long, conflicts_with = "components")]
    group: Option<String>,
}

#[derive(Deserialize)]
pub struct Status {
    pub revision: u64,
    components: BTreeMap<String, Component>,
}

#[derive(Deserialize)]
struct Component {
    state: String,
    obstacle: Option<String>,
}

impl Component {
    fn is_started(&self) -> bool {
        ["running", "starting"].contains(&&*self.state)
    }

    fn is_opening(&self) -> bool {
        self.state == "starting" && self.obstacle.is_none()
    }

    fn is_idle(&self) -> bool {
        !self.is_started() && self.state != "disabled"
    }
}

impl Status {
    pub fn is_all_running(&self) -> bool {
        self.components.values().any(Component::is_started) && !self.components.values().any(Component::is_idle)
    }

    pub fn runs(&self, name: &str) -> bool {
        self.components.get(name).is_some_and(Component::is_started)
    }

    async fn fetch(context: &mut Context<'_>, flow: &str) -> Result<Self, Failure> {
        context.client.get(&["flows", context.vhost, flow, "status"]).await.map_err(explain(flow, context.vhost))
    }

    fn names(&self, is_wanted: impl Fn(&Component) -> bool) -> String {
        Vec::from_iter(self.components.iter().filter(|(_, it)| is_wanted(it)).map(|(name, _)| &**name)).join(", ")
    }
}

impl Chosen {
    pub async fn start(self, mut context: Context<'_>) -> Result<(), Failure> {
        self.give(&mut context, "start", "Starting").await?;
        let Self { flow, components, .. } = self;
        await_start(&mut context, &flow, |name| components.is_empty() || components.contains(name)).await
    }

    pub async fn stop(self, mut context: Context<'_>) -> Result<(), Failure> {
        self.give(&mut context, "stop", "Stopping").await
    }

    async fn give(&self, context: &mut Context<'_>, route: &str, doing: &str) -> Result<(), Failure> {
        let (part, choice) = match (&self.group, &self.components[..]) {
            (Some(group), _) => (format!("group '{group}' of "), json!({ "group": group })),
            (None, []) => (String::new(), json!({})),
            (None, names) => (format!("{} of ", names.join(", ")), json!({ "components": names })),
        };
        context.output.banner(&format!("{doing} {part}flow '{}' in vhost '{}' ...", self.flow, context.vhost))?;
        order(context, &self.flow, route, choice).await
    }
}

pub async fn order(context: &mut Context<'_>, flow: &str, route: &str, choice: Value) -> Result<(), Failure> {
    let given = context.client.send(Method::POST, &["flows", context.vhost, flow, route], Some(choice)).await;
    given.map(drop).map_err(explain(flow, context.vhost))
}

/// Waits for the components that were started to open, and says how the flow stands. It fails if one that counts cannot.
pub async fn await_start(
    context: &mut Context<'_>,
    flow: &str,
    counts: impl Fn(&String) -> bool,
) -> Result<(), Failure> {
    let (output, limit) = (context.output, context.client.chosen_timeout().unwrap_or(USUAL_WAIT));
    let mut status = Status::fetch(context, flow).await?;
    if status.components.values().any(Component::is_started) {
        let have_opened =
            async || Ok(!Status::fetch(context, flow).await?.components.values().any(Component::is_opening));
        wait_until(output, limit, have_opened).await?;
        tokio::time::sleep(FIRST_STEP).await;
        status = Status::fetch(context, flow).await?;
    }
    let (start, look) = (command_line(context, "start", flow), command_line(context, "status", flow));
    let counted = status.components.iter().filter(|(name, it)| counts(name) && it.is_started());
    let troubles =
        Vec::from_iter(counted.filter_map(|(name, it)| Some(format!("component {name:?}: {}", it.obstacle.as_ref()?))));
    if !troubles.is_empty() {
        let advice = format!("The flow is saved and started, and keeps trying; see {look}.");
        return Err(Failure::new(Exit::Unavailable, troubles.join("\n")).followed_by(&advice));
    }
    let opening = status.names(Component::is_opening);
    if !opening.is_empty() {
        output.warn(&format!("still starting after {} s: {opening}", limit.as_secs()));
    }
    Ok(output.banner(&match status.names(Component::is_idle) {
        _ if status.is_all_running() => format!("It is running; see {look}."),
        idle if idle.is_empty() => "It has no component that could run.".to_owned(),
        idle => format!("Not running: {idle}. To start them, run {start}."),
    })?)
}
