//! `/api/policies` and `/api/operator-policies`.

mod preview;

use axum::extract::Path;
use axum::http::StatusCode;
use axum::{Extension, Json};
use leveret_broker::meta::{self, ApplyTo, Name, Tier, Vhost};
use leveret_broker::ops::{Definition, Removal, Role};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::blocking::off_the_runtime;
use crate::body::JsonBody;
use crate::caller::Caller;
use crate::error::{ApiError, ApiResult};
use crate::input::Table;
use crate::listing::{Listed, Listing};
use crate::openapi::Routes;
use crate::scope::Scope;
use crate::tables::{self, Object};

pub fn routes() -> Routes {
    let routes = |tag, all: &str, tier: Tier| {
        let one = format!("{all}/{{vhost}}/{{name}}");
        Routes::new(tag)
            .get(all, list, "The policies")
            .get(&format!("{all}/{{vhost}}"), list, "The policies of a vhost")
            .get(&one, show, "A policy")
            .put(&one, set, "Sets a policy, which applies at once")
            .delete(&one, clear, "Clears a policy")
            .post(&format!("{one}/preview"), preview::of_setting, "What setting the policy would change")
            .get(&format!("{one}/preview-clearing"), preview::of_clearing, "What clearing it would change")
            .with(tier)
    };
    routes("Policies", "/policies", Tier::User).merge(routes("Operator policies", "/operator-policies", Tier::Operator))
}

#[derive(Serialize, JsonSchema)]
struct Policy {
    vhost: Name,
    #[serde(flatten)]
    definition: PolicyDefinition,
}

#[derive(Serialize, JsonSchema)]
pub struct PolicyDefinition {
    pub name: Name,
    #[serde(flatten)]
    pub terms: Terms,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Terms {
    pattern: String,
    #[schemars(with = "String")]
    apply_to: ApplyTo,
    definition: Object,
    priority: i64,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub struct PolicyBody {
    /// A regular expression for names.
    pattern: String,
    definition: Table,
    /// `all`, `queues`, `classic_queues`, `quorum_queues`, `streams` or `exchanges`.
    #[schemars(with = "Option<String>")]
    apply_to: Option<ApplyTo>,
    priority: Option<i64>,
}

impl PolicyDefinition {
    pub fn of(policy: &meta::Policy) -> Self {
        let (pattern, definition) = (policy.pattern.clone(), tables::to_json(&policy.definition));
        let terms = Terms { pattern, apply_to: policy.apply_to, definition, priority: policy.priority };
        Self { name: policy.name.clone(), terms }
    }
}

impl PolicyBody {
    pub fn named(self, vhost: Name, tier: Tier, name: Name) -> Definition {
        Definition::Policy { vhost, tier, policy: self.into_policy(name) }
    }

    pub fn into_policy(self, name: Name) -> meta::Policy {
        let (apply_to, priority) = (self.apply_to.unwrap_or_default(), self.priority.unwrap_or_default());
        meta::Policy { name, pattern: self.pattern, apply_to, definition: self.definition.0, priority }
    }
}

pub fn role_for(tier: Tier) -> Role {
    if tier == Tier::User { Role::Policymaker } else { Role::Administrator }
}

async fn list(scope: Scope, Extension(tier): Extension<Tier>, listing: Listing) -> ApiResult<Listed<Policy>> {
    off_the_runtime(move || {
        listing.all(scope.vhosts().flat_map(|vhost| vhost.policies(tier).map(|it| describe(vhost, it))))
    })
    .await
}

async fn show(
    caller: Caller,
    Extension(tier): Extension<Tier>,
    Path((vhost, name)): Path<(Name, Name)>,
) -> ApiResult<Json<Policy>> {
    caller.require(role_for(tier))?;
    let topology = caller.broker()?.topology();
    let vhost = caller.vhost(&topology, &vhost)?;
    Ok(Json(describe(vhost, vhost.policy(tier, &name).ok_or(ApiError::NotFound)?)))
}

async fn set(
    caller: Caller,
    Extension(tier): Extension<Tier>,
    Path((vhost, name)): Path<(Name, Name)>,
    JsonBody(body): JsonBody<PolicyBody>,
) -> ApiResult<StatusCode> {
    caller.expect_vhost(&vhost)?;
    caller.define(body.named(vhost, tier, name)).await.map_err(ApiError::of_validation)
}

async fn clear(
    caller: Caller,
    Extension(tier): Extension<Tier>,
    Path((vhost, name)): Path<(Name, Name)>,
) -> ApiResult<StatusCode> {
    caller.expect_vhost(&vhost)?;
    caller.remove(Removal::Policy { vhost, tier, name }).await
}

fn describe(vhost: &Vhost, policy: &meta::Policy) -> Policy {
    Policy { vhost: vhost.name.clone(), definition: PolicyDefinition::of(policy) }
}
