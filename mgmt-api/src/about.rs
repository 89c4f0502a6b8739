//! What tools ask in order to learn what kind of server this is.

use axum::Json;
use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::Serialize;

use crate::RABBITMQ_VERSION;
use crate::answer::Serialized;
use crate::blocking::off_the_runtime;
use crate::caller::{Administrator, Caller};
use crate::error::{ApiError, ApiResult};
use crate::openapi::Routes;
use crate::tables::Object;

pub fn routes() -> Routes {
    Routes::new("About")
        .get("/openapi.json", document, "This document")
        .get("/version", version, "The release of RabbitMQ whose API this follows")
        .get("/auth", auth, "How to log in")
        .get("/feature-flags", none, "Always empty: every feature is on")
        .put("/feature-flags/{name}/enable", enable, "Always refused: there are no feature flags")
        .get("/deprecated-features", none, "Always empty: no feature is deprecated")
        .get("/deprecated-features/used", none, "Always empty: no feature is deprecated")
        .get("/extensions", none, "Always empty: there are no plugins")
}

#[derive(Serialize, JsonSchema)]
struct Authentication {
    oauth_enabled: bool,
}

async fn document(_: Caller) -> ApiResult<Serialized<Object>> {
    off_the_runtime(|| Serialized::standing_for(&crate::routes().document())).await
}

async fn version(_: Caller) -> Json<&'static str> {
    Json(RABBITMQ_VERSION)
}

async fn auth(_: Caller) -> Json<Authentication> {
    Json(Authentication { oauth_enabled: false })
}

async fn none(_: Caller) -> Json<Vec<Object>> {
    Json(Vec::new())
}

async fn enable(_: Administrator) -> ApiResult<StatusCode> {
    Err(ApiError::BadRequest("unsupported".into()))
}
