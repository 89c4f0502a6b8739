//! `/api/login`, by which a browser swaps a password for a cookie, and `/api/whoami`.

mod ticket;

use std::net::SocketAddr;

use axum::Json;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use cookie::time::Duration;
use cookie::{Cookie, SameSite};
use leveret_broker::Broker;
use leveret_broker::node::Node;
use leveret_broker::ops::{Login, Role};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use self::ticket::Ticket;
use crate::Peer;
use crate::access::users::Secret;
use crate::body::JsonBody;
use crate::browsers::{is_from_another_site, is_local};
use crate::caller::{Caller, Visitor, check_password};
use crate::error::{ApiError, ApiResult};

use crate::openapi::{Operation, Output, Routes};

/// Anyone may send one.
const MAX_BODY_BYTES: usize = 16 * 1024;

pub fn routes() -> Routes {
    Routes::new("Login")
        .get("/whoami", whoami, "The user who asks")
        .get("/login", current, "The user who asks, or null. It needs no login")
        .post("/login", log_in, "Checks a password, and sets a cookie that stands in for it")
        .delete("/login", log_out, "Ends the login of the cookie")
}

#[derive(Serialize, JsonSchema)]
struct CurrentUser {
    name: String,
    tags: Vec<String>,
    /// There is no other kind.
    is_internal_user: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Credentials {
    username: String,
    password: Secret,
}

struct SetCookie(Cookie<'static>);

impl IntoResponse for SetCookie {
    fn into_response(self) -> Response {
        (StatusCode::NO_CONTENT, [(header::SET_COOKIE, self.0.to_string())]).into_response()
    }
}

impl Output for SetCookie {
    fn describe(operation: &mut Operation) {
        operation.empty_answer("204", "Done. The header Set-Cookie has the cookie, or removes it");
    }
}

impl CurrentUser {
    fn of(login: &Login) -> Self {
        Self { name: login.name().to_owned(), tags: login.tags().to_vec(), is_internal_user: true }
    }
}

/// With the user's tags as they are now.
pub fn by_cookie(node: &Node, broker: &Broker, address: SocketAddr, headers: &HeaderMap) -> Option<Login> {
    broker.authenticate_external(&ticket(node, broker, headers)?.user, is_local(address, headers)).ok()
}

/// `SameSite` takes another port or a sibling host for the same site, so their pages are kept out here.
fn ticket(node: &Node, broker: &Broker, headers: &HeaderMap) -> Option<Ticket> {
    let (name, lines) = (cookie_name(node), headers.get_all(header::COOKIE));
    let lines = lines.iter().filter(|_| !is_from_another_site(headers));
    // Those of other programs on the same host come too, and need not be ASCII.
    let cookies = lines.flat_map(|line| Cookie::split_parse(String::from_utf8_lossy(line.as_bytes()))).flatten();
    cookies.filter(|cookie| cookie.name() == name).find_map(|cookie| Ticket::check(node, broker, cookie.value()))
}

/// A browser keeps cookies by host and not by port, so clusters on one host need a name each.
fn cookie_name(node: &Node) -> String {
    let digest = Sha256::digest(node.cluster_id().0.to_be_bytes());
    format!("leveret-{:08x}", u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]]))
}

/// Without a path, it goes to `/api` under whatever prefix a proxy has added. The origin tells of a proxy's TLS too.
fn set_cookie(visitor: &Visitor, value: String, minutes: u32) -> SetCookie {
    let is_secure = visitor.headers.get(header::ORIGIN).is_some_and(|it| it.as_bytes().starts_with(b"https://"));
    let cookie = Cookie::build((cookie_name(&visitor.node), value)).http_only(true).same_site(SameSite::Strict);
    SetCookie(cookie.secure(is_secure).max_age(Duration::minutes(minutes.into())).build())
}

async fn whoami(caller: Caller) -> Json<CurrentUser> {
    Json(CurrentUser::of(&caller.login))
}

async fn current(visitor: Visitor) -> ApiResult<Json<Option<CurrentUser>>> {
    visitor.broker()?;
    Ok(Json(visitor.into_caller().ok().map(|caller| CurrentUser::of(&caller.login))))
}

async fn log_in(visitor: Visitor, JsonBody(given): JsonBody<Credentials, MAX_BODY_BYTES>) -> ApiResult<SetCookie> {
    let (Peer::Http(address), Secret::Text(password)) = (visitor.peer, given.password) else {
        return Err(ApiError::NotFound);
    };
    let broker = visitor.broker()?;
    let login = check_password(&broker, address, &visitor.headers, &given.username, &password)?;
    login.require(Role::Management)?;
    let minutes = broker.house_rules().login_minutes;
    Ok(set_cookie(&visitor, Ticket::issue(&visitor.node, login.user(), minutes), minutes))
}

async fn log_out(visitor: Visitor) -> ApiResult<SetCookie> {
    let broker = visitor.broker()?;
    if let Some(ticket) = ticket(&visitor.node, &broker, &visitor.headers) {
        broker.end_login(ticket.user, ticket.login).await;
    }
    Ok(set_cookie(&visitor, String::new(), 0))
}
