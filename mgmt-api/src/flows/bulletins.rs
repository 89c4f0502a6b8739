//! `/api/flow-bulletins`: what components have reported.

use std::cmp::Reverse;

use leveret_broker::ids::NodeId;
use leveret_broker::meta::Name;
use leveret_flow::{Level, Report};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::reports::{Detail, Reports};
use super::{require_looking, sees_content, visible};
use crate::answer::Serialized;
use crate::blocking::off_the_runtime;
use crate::input::Parameters;
use crate::members::{Gathered, Inquiry};
use crate::scope::Scope;

const MOST_LISTED: usize = 1000;
const WITHHELD: &str = "(it may quote a message, and takes the tag 'flow-content')";

#[derive(Deserialize, JsonSchema)]
pub struct Choice {
    vhost: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct ComponentBulletin {
    /// The last time, in milliseconds since 1970.
    pub at: u64,
    level: Level,
    text: String,
    /// How often it has been reported.
    count: u64,
    node: String,
}

#[derive(Serialize, JsonSchema)]
pub struct FlowBulletin {
    vhost: Name,
    flow: Name,
    component: Name,
    #[serde(flatten)]
    bulletin: ComponentBulletin,
}

/// The newest first.
pub fn shown<'a>(
    reports: &'a Reports,
    (node, report): &'a (NodeId, Report),
    sees_content: bool,
) -> impl Iterator<Item = ComponentBulletin> + 'a {
    report.bulletins.iter().rev().map(move |it| {
        let text = if it.shows_content && !sees_content { WITHHELD } else { &it.text }.to_owned();
        ComponentBulletin { at: it.at, level: it.level, text, count: it.count, node: reports.name_of(*node) }
    })
}

pub async fn list(scope: Scope, Parameters(choice): Parameters<Choice>) -> Gathered<Serialized<Vec<FlowBulletin>>> {
    require_looking(&scope.caller)?;
    let (inquiry, mut flows) = (Inquiry::of(&scope.caller)?, visible(&scope).await);
    if let Some(vhost) = choice.vhost {
        scope.caller.vhost(&scope.topology, &vhost)?;
        flows.retain(|flow| *flow.vhost == *vhost);
    }
    let reports = Reports::of(&inquiry, &flows, Detail::Full).await?;
    let list = off_the_runtime(move || {
        let mut all = Vec::new();
        for placed @ (_, Report { vhost, flow, component, .. }) in flows.iter().flat_map(|it| reports.of_flow(it)) {
            let bulletins = shown(&reports, placed, sees_content(&scope.caller, &scope.topology, vhost));
            all.extend(bulletins.map(|bulletin| FlowBulletin {
                vhost: vhost.clone(),
                flow: flow.clone(),
                component: component.clone(),
                bulletin,
            }));
        }
        all.sort_by_key(|it| Reverse(it.bulletin.at));
        all.truncate(MOST_LISTED);
        Serialized::new(&all)
    });
    Ok((inquiry.missing(), list.await?))
}
