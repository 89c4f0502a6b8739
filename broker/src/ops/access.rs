//! Logging in, what a user's tags allow, and being let into a vhost.

use std::sync::Arc;
use std::time::Duration;

use leveret_protocol::ReplyCode;

use super::Session;
use crate::meta::{Author, Change, Limit, LoginId, Name, PasswordHash, Topology, User, Vhost};
use crate::{Broker, Error};

/// The name that RabbitMQ gives its tools. No user may have it.
pub(super) const COOKIE_HOLDER: &str = "rmq-cli";

/// Proof that someone may open a [`Session`].
#[derive(Clone, Debug)]
pub struct Login {
    /// As it was at the time.
    user: Arc<User>,
    holds_cookie: bool,
}

/// What tags allow over HTTP. Each includes `Management`, and `Administrator` includes all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Management,
    Policymaker,
    Monitoring,
    /// Edits, starts and stops flows.
    Flows,
    /// Sees the messages in flows.
    FlowContent,
    Administrator,
}

impl Login {
    /// Whoever has proved the cluster's cookie may do anything.
    pub fn cookie_holder() -> Self {
        let user = User { name: COOKIE_HOLDER.into(), tags: vec!["administrator".to_owned()], ..User::default() };
        Self { user: Arc::new(user), holds_cookie: true }
    }

    pub fn name(&self) -> &str {
        &self.user.name
    }

    /// As it was when it logged in.
    pub fn user(&self) -> &User {
        &self.user
    }

    pub fn author(&self) -> Author {
        match self.holds_cookie {
            true => Author::CookieHolder,
            false => Author::User { name: self.user.name.clone(), incarnation: self.user.incarnation },
        }
    }

    pub fn tags(&self) -> &[String] {
        &self.user.tags
    }

    pub fn has_role(&self, role: Role) -> bool {
        let tags: &[_] = match role {
            Role::Management => &["administrator", "monitoring", "policymaker", "management", "flows", "flow-content"],
            Role::Policymaker => &["administrator", "policymaker"],
            Role::Monitoring => &["administrator", "monitoring"],
            Role::Flows => &["administrator", "flows"],
            Role::FlowContent => &["administrator", "flow-content"],
            Role::Administrator => &["administrator"],
        };
        tags.iter().any(|tag| self.user.has_tag(tag))
    }

    pub fn require(&self, role: Role) -> Result<(), Error> {
        let refusal = match role {
            _ if self.has_role(role) => return Ok(()),
            Role::Management => "Not management user",
            Role::Policymaker => "User not authorised to access object",
            Role::Monitoring => "Not monitor user",
            Role::Flows => "it takes the tag 'flows' or 'administrator'",
            Role::FlowContent => "it takes the tag 'flow-content' or 'administrator'",
            Role::Administrator => "Not administrator user",
        };
        Err(Error::access_refused(refusal))
    }

    /// Any permissions there will do, even empty ones. No tag stands in for them.
    pub fn may_enter(&self, vhost: &Vhost) -> bool {
        self.holds_cookie || vhost.grant(self.name()).is_some()
    }

    pub(super) fn holds_cookie(&self) -> bool {
        self.holds_cookie
    }

    /// `None` once the user has been deleted.
    fn user_in<'t>(&self, topology: &'t Topology) -> Option<&'t Arc<User>> {
        topology.user(self.name()).filter(|user| user.incarnation == self.user.incarnation)
    }
}

impl Broker {
    /// The error's text is for the log: a stranger must not learn which part was wrong.
    pub fn authenticate(&self, user: &str, password: &[u8], loopback: bool) -> Result<Login, Error> {
        let known = self.topology().user(user).cloned();
        // An unknown name costs a hash too, so that the time taken does not tell which names exist.
        let accepted = known.as_ref().map_or(&PasswordHash::default(), |user| &user.password).accepts(password);
        self.log_in(user, known.filter(|_| accepted), loopback)
    }

    /// For a name that the transport has proved, by a client certificate or a browser's cookie.
    pub fn authenticate_external(&self, user: &str, loopback: bool) -> Result<Login, Error> {
        self.log_in(user, self.topology().user(user).cloned(), loopback)
    }

    /// Makes a browser's cookie worthless on every node. Without a majority, that happens once there is one.
    pub async fn end_login(&self, user: Name, login: LoginId) {
        const PATIENCE: Duration = Duration::from_secs(2);
        let broker = self.clone();
        let ending = tokio::spawn(async move { broker.change_eventually(Change::EndLogin { user, login }).await });
        tokio::time::timeout(PATIENCE, ending).await.ok();
    }

    /// For work that goes on in the name of whoever ordered it, such as a shovel. A later namesake is somebody else.
    pub fn login_of(&self, author: &Author) -> Result<Login, Error> {
        let Author::User { name, .. } = author else { return Ok(Login::cookie_holder()) };
        let login = Some(self.login_on_behalf_of(name)?).filter(|login| login.author() == *author);
        login.ok_or_else(|| Error::access_refused(format!("user '{name}' was deleted, and another has its name")))
    }

    /// For one who may act as that user without its password.
    pub fn login_on_behalf_of(&self, name: &str) -> Result<Login, Error> {
        let user = self.topology().user(name).map(|user| Login { user: user.clone(), holds_cookie: false });
        user.ok_or_else(|| Error::access_refused(format!("user '{name}' does not exist")))
    }

    pub(super) fn admit(&self, login: &Login, topology: &Topology, vhost: &Vhost, connects: bool) -> Result<(), Error> {
        let (user, registry) = (login.name(), self.registry());
        let refusal = || format!("access to vhost '{}' refused for user '{user}'", vhost.name);
        if !login.may_enter(vhost) {
            return Err(not_allowed(refusal()));
        }
        if !connects || login.holds_cookie {
            return Ok(());
        }
        let in_vhost = || registry.of_vhost(&vhost.name).connections;
        if let Some(most) = vhost.details.limits.reached(Limit::Connections, in_vhost) {
            return Err(not_allowed(format!("{}: connection limit ({most}) is reached", refusal())));
        }
        let limits = &login.user_in(topology).ok_or_else(|| not_allowed(refusal()))?.limits;
        limits.reached(Limit::Connections, || registry.of_user(user).connections).map_or(Ok(()), |most| {
            Err(not_allowed(format!("connection refused for user '{user}': user connection limit ({most}) is reached")))
        })
    }

    fn log_in(&self, name: &str, proved: Option<Arc<User>>, loopback: bool) -> Result<Login, Error> {
        match proved {
            None => Err(Error::access_refused(format!("user '{name}' - invalid credentials"))),
            Some(_) if !loopback && self.house_rules().loopback_users.iter().any(|user| user == name) => {
                Err(Error::access_refused(format!("user '{name}' can only connect via localhost")))
            }
            Some(user) => Ok(Login { user, holds_cookie: false }),
        }
    }
}

pub(super) fn not_allowed(text: String) -> Error {
    Error::new(ReplyCode::NotAllowed, text)
}

impl Session {
    pub fn login(&self) -> &Login {
        &self.0.login
    }

    pub fn vhost(&self) -> &str {
        &self.0.vhost
    }

    /// Fails once the vhost or the user has been deleted, even if another has taken its name since.
    pub fn check_still_allowed(&self, topology: &Topology) -> Result<(), Error> {
        let (login, vhost) = (self.login(), self.vhost());
        let text = if topology.vhost(vhost).is_none_or(|it| it.details.incarnation != self.0.vhost_incarnation) {
            format!("vhost '{vhost}' is deleted")
        } else if !login.holds_cookie && login.user_in(topology).is_none() {
            format!("user '{}' is deleted", login.name())
        } else {
            return Ok(());
        };
        Err(Error::new(ReplyCode::ConnectionForced, text))
    }

    /// Before one more channel is opened.
    pub fn check_channel_limit(&self) -> Result<(), Error> {
        let (topology, name) = (self.0.broker.topology(), self.login().name());
        let open = || self.0.broker.registry().of_user(name).channels;
        let reached = self.login().user_in(&topology).and_then(|user| user.limits.reached(Limit::Channels, open));
        reached.map_or(Ok(()), |most| {
            Err(not_allowed(format!(
                "number of channels opened for user '{name}' has reached the maximum allowed user limit of ({most})"
            )))
        })
    }

    /// By the user's tags as they are now.
    pub fn may_impersonate(&self) -> bool {
        let (login, topology) = (self.login(), self.0.broker.topology());
        login.holds_cookie || login.user_in(&topology).is_some_and(|user| user.has_tag("impersonator"))
    }

    /// A message's `user_id` property must be its publisher's name, unless that user may impersonate others.
    pub fn check_user_id(&self, user_id: &[u8]) -> Result<(), Error> {
        let login = self.login();
        if user_id == login.name().as_bytes() || self.may_impersonate() {
            return Ok(());
        }
        Err(Error::precondition_failed(format!(
            "user_id property set to '{}' but authenticated user was '{}'",
            String::from_utf8_lossy(user_id),
            login.name()
        )))
    }
}
