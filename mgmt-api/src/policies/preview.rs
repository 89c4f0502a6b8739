//! What setting or clearing a policy would do, found by doing it to a copy of the definitions.

use std::sync::Arc;

use axum::extract::Path;
use axum::{Extension, Json};
use leveret_broker::meta::{ApplyTo, Name, Pattern, Policy, QueueDef, Tier, Topology};
use schemars::JsonSchema;
use serde::Serialize;

use crate::bindings::DestinationType;
use crate::blocking::off_the_runtime;
use crate::body::JsonBody;
use crate::caller::Caller;
use crate::error::{ApiError, ApiResult};
use crate::policies::{PolicyBody, role_for};

const MOST_LISTED: usize = 50;

#[derive(Default, Serialize, JsonSchema)]
pub struct PolicyPreview {
    /// Why the policy would be refused. If the pattern is the cause, nothing is counted.
    fault: Option<String>,
    /// How many queues and exchanges have each outcome.
    applies: usize,
    outranked: usize,
    passed_over: usize,
    released: usize,
    /// How many queues would have more copies than now, and fewer.
    gaining_copies: usize,
    losing_copies: usize,
    /// Up to 50 for each outcome, in order of name.
    objects: Vec<PreviewedObject>,
}

#[derive(Serialize, JsonSchema)]
struct PreviewedObject {
    name: Name,
    kind: DestinationType,
    outcome: PolicyOutcome,
    policy_before: Option<Name>,
    policy_after: Option<Name>,
    /// Of a queue.
    #[serde(flatten)]
    copies: Option<Copies>,
}

#[derive(Clone, Copy, Serialize, JsonSchema)]
struct Copies {
    copies_before: usize,
    copies_after: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum PolicyOutcome {
    /// It has the policy now, and would lose it.
    Released,
    Applies,
    /// The pattern matches, and another policy wins.
    Outranked,
    /// The pattern matches, and the policy is not for a queue of this type.
    PassedOver,
}

/// The policy in question. One that is being cleared has no terms.
struct Subject {
    vhost: Name,
    tier: Tier,
    name: Name,
    terms: Option<(Pattern, Policy)>,
}

pub async fn of_setting(
    caller: Caller,
    Extension(tier): Extension<Tier>,
    Path((vhost, name)): Path<(Name, Name)>,
    JsonBody(body): JsonBody<PolicyBody>,
) -> ApiResult<Json<PolicyPreview>> {
    preview(caller, vhost, tier, name.clone(), Some(body.into_policy(name))).await
}

pub async fn of_clearing(
    caller: Caller,
    Extension(tier): Extension<Tier>,
    Path((vhost, name)): Path<(Name, Name)>,
) -> ApiResult<Json<PolicyPreview>> {
    preview(caller, vhost, tier, name, None).await
}

async fn preview(
    caller: Caller,
    vhost: Name,
    tier: Tier,
    name: Name,
    policy: Option<Policy>,
) -> ApiResult<Json<PolicyPreview>> {
    caller.require(role_for(tier))?;
    let mut rehearsal = caller.broker()?.rehearsal();
    let before = rehearsal.draft().clone();
    caller.vhost(&before, &vhost)?;
    let work = move || {
        let Some(policy) = policy else {
            rehearsal.assume_no_policy(vhost.clone(), tier, name.clone())?;
            return Subject { vhost, tier, name, terms: None }.compare(&before, rehearsal.draft());
        };
        match rehearsal.assume_policy(vhost.clone(), tier, policy.clone()) {
            Err(error) => Ok(PolicyPreview { fault: Some(error.text), ..PolicyPreview::default() }),
            Ok(fault) => {
                let subject = Subject { vhost, tier, name, terms: Some((Pattern::new(&policy.pattern)?, policy)) };
                Ok(PolicyPreview { fault: fault.map(|it| it.text), ..subject.compare(&before, rehearsal.draft())? })
            }
        }
    };
    off_the_runtime(work).await.map(Json)
}

impl Subject {
    fn compare(&self, before: &Topology, after: &Topology) -> ApiResult<PolicyPreview> {
        let (old, new) = before.vhost(&self.vhost).zip(after.vhost(&self.vhost)).ok_or(ApiError::VhostNotFound)?;
        let queues = before.queues_in(&self.vhost).filter(|queue| !queue.is_hidden());
        let mut objects: Vec<_> = queues.filter_map(|it| self.of_queue(it, after.queue_by_id(it.id)?)).collect();
        let patterns = [old, new].map(|vhost| vhost.pattern_of(self.tier, &self.name));
        let is_concerned =
            |name: &&Name| self.tier == Tier::User && patterns.iter().flatten().any(|it| it.matches(name));
        for name in old.exchanges().map(|exchange| &exchange.def.name).filter(is_concerned) {
            let is_meant = |apply_to| matches!(apply_to, ApplyTo::All | ApplyTo::Exchanges);
            objects.extend(self.describe(name, [old, new].map(|vhost| vhost.policy_for_exchange(name)), is_meant));
        }
        objects.sort_unstable_by(|a, b| (a.outcome, &a.name).cmp(&(b.outcome, &b.name)));
        Ok(summarise(objects))
    }

    fn of_queue(&self, old: &QueueDef, new: &QueueDef) -> Option<PreviewedObject> {
        let policies = [old, new].map(|queue| queue.policy_of(self.tier));
        let object = self.describe(&old.name, policies, |apply_to| apply_to != ApplyTo::Exchanges)?;
        let [copies_before, copies_after] = [old, new].map(|queue| queue.placement.wanted_nodes().count());
        let is_unfit = self.terms.as_ref().is_some_and(|(_, policy)| !policy.is_for(old));
        let outcome = match object.outcome {
            PolicyOutcome::Outranked if is_unfit => PolicyOutcome::PassedOver,
            other => other,
        };
        let copies = Some(Copies { copies_before, copies_after });
        Some(PreviewedObject { kind: DestinationType::Queue, outcome, copies, ..object })
    }

    /// As an exchange. `None` if the policy has nothing to do with it.
    fn describe(
        &self,
        name: &Name,
        policies: [Option<&Arc<Policy>>; 2],
        is_meant: fn(ApplyTo) -> bool,
    ) -> Option<PreviewedObject> {
        let [policy_before, policy_after] = policies.map(|policy| policy.map(|it| it.name.clone()));
        let outcome = match &self.terms {
            _ if policy_after.as_ref() == Some(&self.name) => PolicyOutcome::Applies,
            _ if policy_before.as_ref() == Some(&self.name) => PolicyOutcome::Released,
            Some((pattern, policy)) if is_meant(policy.apply_to) && pattern.matches(name) => PolicyOutcome::Outranked,
            _ => return None,
        };
        let kind = DestinationType::Exchange;
        Some(PreviewedObject { name: name.clone(), kind, outcome, policy_before, policy_after, copies: None })
    }
}

fn summarise(objects: Vec<PreviewedObject>) -> PolicyPreview {
    let mut preview = PolicyPreview::default();
    for object in objects {
        if let Some(Copies { copies_before, copies_after }) = object.copies {
            preview.gaining_copies += usize::from(copies_after > copies_before);
            preview.losing_copies += usize::from(copies_after < copies_before);
        }
        let count = match object.outcome {
            PolicyOutcome::Applies => &mut preview.applies,
            PolicyOutcome::Outranked => &mut preview.outranked,
            PolicyOutcome::PassedOver => &mut preview.passed_over,
            PolicyOutcome::Released => &mut preview.released,
        };
        *count += 1;
        if *count <= MOST_LISTED {
            preview.objects.push(object);
        }
    }
    preview
}
