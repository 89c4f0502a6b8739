//! `/api/vhost-limits` and `/api/user-limits`.

use std::collections::BTreeMap;

use axum::extract::Path;
use axum::http::StatusCode;
use axum::{Extension, Json};
use leveret_broker::meta::{Limit, Limited, Limits, Name, User};
use leveret_broker::ops::{Definition, Removal, Role};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::body::JsonBody;
use crate::caller::{Administrator, Caller};
use crate::error::ApiResult;
use crate::input;
use crate::openapi::Routes;
use crate::scope::Watched;

/// Says what the name in a path is the name of.
type Holder = fn(Name) -> Limited;

pub type LimitValues = BTreeMap<&'static str, i64>;

pub fn routes() -> Routes {
    let one = |path, holder: Holder| {
        Routes::new("Limits").put(path, set, "Sets a limit").delete(path, clear, "Clears a limit").with(holder)
    };
    Routes::new("Limits")
        .get("/vhost-limits", of_vhosts, "The limits of all vhosts")
        .get("/vhost-limits/{vhost}", of_vhosts, "The limits of a vhost")
        .get("/user-limits", of_users, "The limits of all users")
        .get("/user-limits/{user}", of_user, "The limits of a user")
        .merge(one("/vhost-limits/{vhost}/{limit}", Limited::Vhost))
        .merge(one("/user-limits/{user}/{limit}", Limited::User))
}

#[derive(Deserialize, JsonSchema)]
struct LimitBody {
    /// A negative value limits nothing.
    value: i64,
}

#[derive(Serialize, JsonSchema)]
struct VhostLimits {
    vhost: Name,
    /// `max-connections` and `max-queues`.
    value: LimitValues,
}

#[derive(Serialize, JsonSchema)]
struct UserLimits {
    user: Name,
    /// `max-connections` and `max-channels`.
    value: LimitValues,
}

async fn of_vhosts(Watched(scope): Watched) -> Json<Vec<VhostLimits>> {
    let all = scope.vhosts().map(|it| VhostLimits { vhost: it.name.clone(), value: values(&it.details.limits) });
    Json(all.filter(|limits| !limits.value.is_empty()).collect())
}

async fn of_users(caller: Caller) -> ApiResult<Json<Vec<UserLimits>>> {
    let topology = caller.broker()?.topology();
    Ok(Json(topology.users().filter(|user| caller.sees_user(&user.name)).filter_map(|it| describe_user(it)).collect()))
}

async fn of_user(caller: Caller, Path(name): Path<Name>) -> ApiResult<Json<Vec<UserLimits>>> {
    if !caller.sees_user(&name) {
        caller.require(Role::Monitoring)?;
    }
    Ok(Json(describe_user(caller.broker()?.topology().existing_user(&name)?).into_iter().collect()))
}

async fn set(
    Administrator(caller): Administrator,
    Extension(holder): Extension<Holder>,
    Path((name, limit)): Path<(Name, String)>,
    JsonBody(LimitBody { value }): JsonBody<LimitBody>,
) -> ApiResult<StatusCode> {
    let of = holder(name);
    if let Limited::Vhost(vhost) = &of {
        caller.expect_vhost(vhost)?;
    }
    caller.define(Definition::Limit { of, limit: named(limit)?, value }).await
}

async fn clear(
    Administrator(caller): Administrator,
    Extension(holder): Extension<Holder>,
    Path((name, limit)): Path<(Name, String)>,
) -> ApiResult<StatusCode> {
    caller.broker()?.remove(&caller.login, Removal::Limit { of: holder(name), limit: named(limit)? }).await?;
    Ok(StatusCode::NO_CONTENT)
}

fn named(limit: String) -> ApiResult<Limit> {
    input::convert("limit", limit.into())
}

fn describe_user(user: &User) -> Option<UserLimits> {
    Some(UserLimits { user: user.name.clone(), value: values(&user.limits) }).filter(|it| !it.value.is_empty())
}

pub fn values(Limits(limits): &Limits) -> LimitValues {
    limits.iter().map(|(limit, value)| (limit.name(), *value)).collect()
}

/// From an object of limits, or from null.
pub fn definitions(of: Limited, limits: Value) -> ApiResult<Vec<Definition>> {
    let Limits(limits) = input::convert::<Option<_>>("limits", limits)?.unwrap_or_default();
    Ok(limits.into_iter().map(|(limit, value)| Definition::Limit { of: of.clone(), limit, value }).collect())
}
