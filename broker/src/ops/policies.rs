//! Setting and clearing policies.

use super::{Session, check_name, check_size, check_table, settings};
use crate::Error;
use crate::meta::{Applied, Change, Mirroring, Policy};

const MAX_PATTERN_BYTES: usize = 4096;

impl Session {
    /// True if the name was new. The policy applies at once, to existing queues too.
    pub async fn set_policy(&self, policy: Policy) -> Result<bool, Error> {
        check_name("a policy's name", &policy.name)?;
        check_size("the pattern", policy.pattern.len(), MAX_PATTERN_BYTES)?;
        check_table("the definition", &policy.definition)?;
        settings::check_definition(&policy.definition).map_err(Error::precondition_failed)?;
        let applied = self.submit(Change::SetPolicy { vhost: self.0.vhost.clone(), policy: policy.clone() }).await?;
        if applied != Applied::Unchanged {
            settings::warn_of_unenforced_keys(&self.0.vhost, &policy);
            self.warn_of_strangers(Mirroring::from_policy(&policy.definition), "policy", &policy.name);
        }
        Ok(applied == Applied::Created)
    }

    /// False if there was no such policy.
    pub async fn clear_policy(&self, name: &str) -> Result<bool, Error> {
        let applied = self.submit(Change::ClearPolicy { vhost: self.0.vhost.clone(), name: name.into() }).await?;
        Ok(applied != Applied::Unchanged)
    }
}
