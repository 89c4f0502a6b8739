//! Who makes a request. Every handler but those for logging in takes a [`Caller`], which has a login and a management tag.

use std::net::SocketAddr;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use base64::prelude::{BASE64_STANDARD, Engine};
use leveret_broker::Broker;
use leveret_broker::meta::{Topology, Vhost};
use leveret_broker::node::Node;
use leveret_broker::ops::{Definition, Login, Removal, Role, Session};

use crate::Peer;
use crate::browsers::{is_from_another_site, is_local};
use crate::error::{ApiError, ApiResult};
use crate::login;
use crate::openapi::Input;

/// Attached to every request.
#[derive(Clone)]
pub struct Connection {
    pub node: Node,
    pub peer: Peer,
}

/// Has yet to say who it is.
pub struct Visitor {
    pub node: Node,
    pub peer: Peer,
    pub headers: HeaderMap,
}

pub struct Caller {
    pub node: Node,
    pub peer: Peer,
    pub login: Login,
}

/// Turns anyone else away before the request's body is read.
pub struct Administrator(pub Caller);

impl Caller {
    pub fn broker(&self) -> ApiResult<Broker> {
        running_broker(&self.node)
    }

    pub fn require(&self, role: Role) -> ApiResult<()> {
        Ok(self.login.require(role)?)
    }

    /// Whether it may look at the queues, exchanges, bindings and policies there.
    pub fn sees(&self, vhost: &Vhost) -> bool {
        self.login.has_role(Role::Administrator) || self.login.may_enter(vhost)
    }

    /// Whether it may look at the vhost's totals, limits and clients.
    pub fn watches(&self, vhost: &Vhost) -> bool {
        self.login.has_role(Role::Monitoring) || self.login.may_enter(vhost)
    }

    /// Whether it may look at that user's connections and channels.
    pub fn sees_user(&self, name: &str) -> bool {
        self.login.has_role(Role::Monitoring) || self.login.name() == name
    }

    /// For reading.
    pub fn vhost<'t>(&self, topology: &'t Topology, name: &str) -> ApiResult<&'t Vhost> {
        Some(topology.existing_vhost(name)?).filter(|vhost| self.sees(vhost)).ok_or_else(kept_out)
    }

    /// For what AMQP can do too, which needs the same permissions here, whatever the caller's tags.
    pub fn session(&self, vhost: &str) -> ApiResult<Session> {
        self.expect_vhost(vhost)?;
        self.broker()?.session(&self.login, vhost, None).map_err(|_| kept_out())
    }

    /// Before a write.
    pub fn expect_vhost(&self, name: &str) -> ApiResult<()> {
        self.broker()?.topology().vhost(name).map(drop).ok_or(ApiError::VhostNotFound)
    }

    pub async fn define(&self, definition: Definition) -> ApiResult<StatusCode> {
        let is_new = self.broker()?.define(&self.login, definition).await?;
        Ok(if is_new { StatusCode::CREATED } else { StatusCode::NO_CONTENT })
    }

    pub async fn revise(&self, removals: Vec<Removal>, definitions: Vec<Definition>) -> ApiResult<()> {
        Ok(self.broker()?.revise(&self.login, removals, definitions).await?)
    }

    pub async fn remove(&self, removal: Removal) -> ApiResult<StatusCode> {
        let existed = self.broker()?.remove(&self.login, removal).await?;
        if existed { Ok(StatusCode::NO_CONTENT) } else { Err(ApiError::NotFound) }
    }
}

impl Input for Visitor {}
impl Input for Caller {}
impl Input for Administrator {}

pub fn kept_out() -> ApiError {
    ApiError::NotAuthorized("User not authorised to access virtual host".into())
}

impl<S: Sync> FromRequestParts<S> for Administrator {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        let caller = Caller::from_request_parts(parts, state).await?;
        caller.require(Role::Administrator).map(|()| Self(caller))
    }
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        Visitor::from_request_parts(parts, state).await?.into_caller()
    }
}

impl<S: Sync> FromRequestParts<S> for Visitor {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> ApiResult<Self> {
        let Connection { node, peer } = parts.extensions.get().cloned().expect("serve_connection attaches it");
        if !parts.method.is_safe() && is_from_another_site(&parts.headers) {
            return Err(ApiError::CrossSite);
        }
        Ok(Self { node, peer, headers: parts.headers.clone() })
    }
}

impl Visitor {
    pub fn broker(&self) -> ApiResult<Broker> {
        running_broker(&self.node)
    }

    pub fn into_caller(self) -> ApiResult<Caller> {
        let login = match self.peer {
            Peer::Cookie => Login::cookie_holder(),
            Peer::Http(address) => self.log_in(address)?,
        };
        login.require(Role::Management)?;
        Ok(Caller { node: self.node, peer: self.peer, login })
    }

    fn log_in(&self, address: SocketAddr) -> ApiResult<Login> {
        let Self { node, headers, .. } = self;
        let (credentials, is_from_page) = (basic_credentials(headers), headers.contains_key("x-requested-with"));
        // A browser adds a password that it was once given to a page's requests unasked. Any other client means it.
        if (is_from_page || credentials.is_none())
            && let Some(login) = node.broker().and_then(|broker| login::by_cookie(node, &broker, address, headers))
        {
            return Ok(login);
        }
        match credentials.as_ref().and_then(|both| both.split_once(':')) {
            Some((user, password)) => check_password(&self.broker()?, address, headers, user, password),
            // A page has a login form of its own, and a challenge would open the browser's.
            None if is_from_page => self.broker().and(Err(ApiError::LoginRefused)),
            None => Err(ApiError::NoCredentials),
        }
    }
}

fn running_broker(node: &Node) -> ApiResult<Broker> {
    node.broker().ok_or_else(|| ApiError::NotServing(node.name()))
}

pub fn check_password(
    broker: &Broker,
    address: SocketAddr,
    headers: &HeaderMap,
    user: &str,
    password: &str,
) -> ApiResult<Login> {
    broker.authenticate(user, password.as_bytes(), is_local(address, headers)).map_err(|error| {
        tracing::warn!(%address, reason = ?error.text, "HTTP access denied");
        ApiError::LoginRefused
    })
}

fn basic_credentials(headers: &HeaderMap) -> Option<String> {
    let (scheme, encoded) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let decoded = BASE64_STANDARD.decode(encoded.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    String::from_utf8(decoded).ok()
}
