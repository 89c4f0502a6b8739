//! Logging in.

use std::sync::Arc;

use super::Session;
use crate::meta::{PasswordHash, User};
use crate::{Broker, Error};

/// Proof that someone may open a [`Session`].
#[derive(Clone, Debug)]
pub struct Login(Arc<User>);

impl Login {
    /// Whoever has proved the cluster's cookie. The name is the one that RabbitMQ gives its command line tools.
    pub fn cookie_holder() -> Self {
        let tags = vec!["administrator".to_owned()];
        Self(Arc::new(User { name: "rmq-cli".into(), password: PasswordHash::default(), tags }))
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn tags(&self) -> &[String] {
        &self.0.tags
    }
}

impl Broker {
    /// The error's text is for the log: a stranger must not learn which part was wrong.
    pub fn authenticate(&self, user: &str, password: &[u8], loopback: bool) -> Result<Login, Error> {
        let known = self.topology().user(user).cloned();
        // An unknown name costs a hash too, so that the time taken does not tell which names exist.
        let accepted = known.as_ref().map_or(&PasswordHash::default(), |user| &user.password).accepts(password);
        match known.filter(|_| accepted) {
            None => Err(Error::access_refused(format!("user '{user}' - invalid credentials"))),
            Some(_) if user == User::GUEST && !loopback => {
                Err(Error::access_refused(format!("user '{user}' can only connect via localhost")))
            }
            Some(user) => Ok(Login(user)),
        }
    }
}

impl Session {
    /// A message's `user_id` property must be its publisher's name, unless that user may impersonate others.
    pub fn check_user_id(&self, user_id: &[u8]) -> Result<(), Error> {
        let login = &self.0.login;
        if user_id == login.name().as_bytes() || login.tags().iter().any(|tag| tag == "impersonator") {
            return Ok(());
        }
        Err(Error::precondition_failed(format!(
            "user_id property set to '{}' but authenticated user was '{}'",
            String::from_utf8_lossy(user_id),
            login.name()
        )))
    }
}
