//! Definitions tried out on a copy of the topology, each against what those before it have made.

use super::definition::check_patterns;
use super::{Definition, exchanges, queues};
use crate::meta::{Change, Name, Policy, Tier, Topology, Touched};
use crate::{Broker, Error};

pub struct Rehearsal {
    broker: Broker,
    draft: Topology,
}

impl Broker {
    pub fn rehearsal(&self) -> Rehearsal {
        Rehearsal { broker: self.clone(), draft: Topology::clone(&self.topology()) }
    }
}

impl Rehearsal {
    pub fn draft(&self) -> &Topology {
        &self.draft
    }

    /// Unlike an import, it minds a queue or an exchange that exists with other settings, or has a reserved name.
    pub fn try_out(&mut self, definition: Definition) -> Result<(), Error> {
        let change = match definition {
            Definition::Queue { vhost, declaration } => {
                Some(Change::DeclareQueue(queues::validate(&self.broker, &self.draft, &vhost, None, declaration)?))
            }
            Definition::Exchange { vhost, declaration } => {
                Some(Change::DeclareExchange { exchange: exchanges::validate(&vhost, declaration)?, vhost })
            }
            other => other.validate(&self.broker, &self.draft)?,
        };
        change.map_or(Ok(()), |change| self.apply(change))
    }

    /// Sets the policy, if its pattern is sound, whatever it defines. Returns why setting it for real would fail.
    pub fn assume_policy(&mut self, vhost: Name, tier: Tier, policy: Policy) -> Result<Option<Error>, Error> {
        check_patterns(&[&policy.pattern])?;
        let definition = Definition::Policy { vhost: vhost.clone(), tier, policy: policy.clone() };
        let fault = definition.validate(&self.broker, &self.draft).err();
        self.apply(Change::set_policy(vhost, tier, policy)).map(|()| fault)
    }

    pub fn assume_no_policy(&mut self, vhost: Name, tier: Tier, name: Name) -> Result<(), Error> {
        self.apply(Change::clear_policy(vhost, tier, name))
    }

    /// What an import comes to. An error says which definition it is about.
    pub(super) fn changes_for(mut self, definitions: Vec<Definition>) -> Result<Vec<Change>, Error> {
        let mut changes = Vec::new();
        for definition in definitions {
            let subject = subject(&definition).unwrap_or_default();
            let about = |error: Error| Error::new(error.code, format!("{subject}{error}"));
            if let Some(change) = definition.validate(&self.broker, &self.draft).map_err(about)? {
                self.apply(change.clone()).map_err(about)?;
                changes.push(change);
            }
        }
        Ok(changes)
    }

    fn apply(&mut self, change: Change) -> Result<(), Error> {
        self.draft.apply(change, &mut Touched::default()).map(drop)
    }
}

/// For those whose errors do not name them.
fn subject(definition: &Definition) -> Option<String> {
    let (kind, name, vhost): (_, &str, _) = match definition {
        Definition::Policy { vhost, policy, .. } => ("policy", &policy.name, vhost),
        Definition::Exchange { vhost, declaration } => ("exchange", &declaration.name, vhost),
        Definition::Permission { vhost, user, .. } | Definition::TopicPermission { vhost, user, .. } => {
            ("permission of", user, vhost)
        }
        _ => return None,
    };
    Some(format!("{kind} '{name}' in vhost '{vhost}': "))
}
