//! Users, with their tags and limits.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::change::{Verdict, unchanged_if};
use super::{Applied, EndedLogins, Limits, Name, PasswordHash, Topology};
use crate::Error;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    pub name: Name,
    pub password: PasswordHash,
    pub tags: Vec<String>,
    pub limits: Limits,
    /// Tells the user from a deleted one of the same name.
    pub incarnation: u64,
    pub ended_logins: EndedLogins,
}

/// What is `None` stays as it is. A new user has no password and no tags.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct UserUpdate {
    pub name: Name,
    pub password: Option<PasswordHash>,
    pub tags: Option<Vec<String>>,
    /// Refuses the update unless the user does, or does not, exist.
    pub must_exist: Option<bool>,
}

impl User {
    /// The user of a new cluster. Everyone knows its password, so it may log in from loopback only.
    pub const GUEST: &str = "guest";

    pub fn has_tag(&self, tag: &str) -> bool {
        self.tags.iter().any(|own| own == tag)
    }

    fn updated(&self, update: UserUpdate) -> Self {
        Self {
            name: update.name,
            password: update.password.unwrap_or_else(|| self.password.clone()),
            tags: update.tags.unwrap_or_else(|| self.tags.clone()),
            ..self.clone()
        }
    }
}

impl Topology {
    /// In order of name.
    pub fn users(&self) -> impl Iterator<Item = &Arc<User>> {
        self.users.values()
    }

    pub fn user(&self, name: &str) -> Option<&Arc<User>> {
        self.users.get(name)
    }

    pub fn existing_user(&self, name: &str) -> Result<&Arc<User>, Error> {
        self.user(name).ok_or_else(|| Error::not_found(format!("user '{name}' not found")))
    }

    pub(super) fn judge_put_user(&self, update: &UserUpdate) -> Verdict {
        if update.must_exist == Some(true) {
            self.existing_user(&update.name)?;
        }
        let Some(current) = self.user(&update.name) else { return Ok(None) };
        // The salt tells a repeat of this very change from a second attempt to add the user.
        let is_same = current.updated(update.clone()) == **current;
        if update.must_exist == Some(false) && !(is_same && current.password.is_set()) {
            return Err(Error::precondition_failed(format!("user '{}' already exists", update.name)));
        }
        unchanged_if(is_same)
    }

    pub(super) fn put_user(&mut self, update: UserUpdate) -> Applied {
        let new = User { incarnation: self.access_version, ..User::default() };
        let user = self.user(&update.name).map_or(&new, Arc::as_ref).updated(update);
        Applied::replacing(self.users.insert(user.name.clone(), Arc::new(user)))
    }

    pub(super) fn delete_user(&mut self, name: &Name) {
        self.users.remove(name);
        self.access_version += 1;
        let concerned = self.vhosts().filter(|vhost| vhost.grant(name).is_some() || vhost.has_topic_grants(name));
        for vhost in concerned.map(|vhost| vhost.name.clone()).collect::<Vec<_>>() {
            let vhost = self.vhost_mut(&vhost);
            vhost.grants.remove(name);
            vhost.topic_grants.remove(name);
        }
    }
}
