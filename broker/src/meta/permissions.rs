//! What each user may do in a vhost, by the names of queues and exchanges and by the keys of topics.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::change::{Verdict, unchanged_if};
use super::pattern::Pattern;
use super::{Applied, Name, Topology, Vhost};
use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Right {
    Configure,
    Write,
    Read,
}

/// Patterns for the names of queues and exchanges.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Permission {
    pub configure: String,
    pub write: String,
    pub read: String,
}

/// Patterns for the keys that are published to one topic exchange, and that it is bound with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TopicPermission {
    pub exchange: Name,
    pub write: String,
    pub read: String,
}

/// A permission with its patterns compiled.
pub struct Grant<P = Permission> {
    pub permission: P,
    /// In the order of [`Right`].
    patterns: [Pattern; 3],
}

impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(["configure", "write", "read"][*self as usize])
    }
}

impl Permission {
    pub fn full() -> Self {
        Self { configure: ".*".into(), write: ".*".into(), read: ".*".into() }
    }

    pub fn check_pattern(source: &str) -> Result<(), Error> {
        compile(source).map(drop)
    }

    fn compile(self) -> Result<Grant, Error> {
        let patterns = [compile(&self.configure)?, compile(&self.write)?, compile(&self.read)?];
        Ok(Grant { permission: self, patterns })
    }
}

impl TopicPermission {
    fn compile(self, vhost: &str, user: &str) -> Result<Grant<Self>, Error> {
        // Escaped, so that a user named `.*` gains nothing. That also keeps one name from expanding within the other.
        let expand = |source: &str| {
            source.replace("{username}", &fancy_regex::escape(user)).replace("{vhost}", &fancy_regex::escape(vhost))
        };
        let patterns = [Pattern::new(".*")?, compile(&expand(&self.write))?, compile(&expand(&self.read))?];
        Ok(Grant { permission: self, patterns })
    }
}

/// As in RabbitMQ, an empty pattern allows nothing that has a name.
fn compile(source: &str) -> Result<Pattern, Error> {
    Pattern::new(if source.is_empty() { "^$" } else { source })
}

impl<P> Grant<P> {
    pub fn allows(&self, right: Right, name: &str) -> bool {
        self.patterns[right as usize].matches(name)
    }

    pub fn allows_everything(&self, right: Right) -> bool {
        self.patterns[right as usize].matches_everything()
    }
}

impl Vhost {
    pub fn grant(&self, user: &str) -> Option<&Arc<Grant>> {
        self.grants.get(user)
    }

    pub fn topic_grant(&self, user: &str, exchange: &str) -> Option<&Grant<TopicPermission>> {
        self.topic_grants.get(user)?.get(exchange).map(Arc::as_ref)
    }

    pub fn has_topic_grants(&self, user: &str) -> bool {
        self.topic_grants.contains_key(user)
    }

    /// In order of user.
    pub fn permissions(&self) -> impl Iterator<Item = (&Name, &Permission)> {
        self.grants.iter().map(|(user, grant)| (user, &grant.permission))
    }

    /// In order of user and exchange.
    pub fn topic_permissions(&self) -> impl Iterator<Item = (&Name, &TopicPermission)> {
        self.topic_grants.iter().flat_map(|(user, grants)| grants.values().map(move |grant| (user, &grant.permission)))
    }

    pub(super) fn set_permission(&mut self, user: Name, permission: Permission) -> Result<Applied, Error> {
        Ok(Applied::replacing(self.grants.insert(user, Arc::new(permission.compile()?))))
    }

    pub(super) fn set_topic_permission(&mut self, user: Name, permission: TopicPermission) -> Result<Applied, Error> {
        let grant = permission.compile(&self.name, &user)?;
        let mut grants = self.topic_grants.get(&user).cloned().unwrap_or_default();
        grants.insert(grant.permission.exchange.clone(), Arc::new(grant));
        Ok(Applied::replacing(self.topic_grants.insert(user, grants)))
    }

    pub(super) fn judge_clear_topic_permissions(&self, user: &str, exchange: Option<&str>) -> Verdict {
        let exists = exchange.map_or(self.has_topic_grants(user), |name| self.topic_grant(user, name).is_some());
        unchanged_if(!exists)
    }

    pub(super) fn clear_topic_permissions(&mut self, user: Name, exchange: Option<&str>) {
        let rest = self.topic_grants.remove(&user).zip(exchange).map(|(grants, name)| grants.without(name));
        self.topic_grants.extend(rest.filter(|rest| !rest.is_empty()).map(|rest| (user, rest)));
    }
}

impl Topology {
    pub(super) fn judge_set_permission(&self, vhost: &str, user: &str, permission: &Permission) -> Verdict {
        let current = self.existing_vhost(vhost)?.grant(&self.existing_user(user)?.name);
        permission.clone().compile()?;
        unchanged_if(current.is_some_and(|grant| grant.permission == *permission))
    }

    pub(super) fn judge_set_topic_permission(&self, vhost: &str, user: &str, permission: &TopicPermission) -> Verdict {
        let current = self.existing_vhost(vhost)?.topic_grant(&self.existing_user(user)?.name, &permission.exchange);
        permission.clone().compile(vhost, user)?;
        unchanged_if(current.is_some_and(|grant| grant.permission == *permission))
    }
}
