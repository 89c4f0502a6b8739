//! What only a tag allows: defining and removing vhosts, users, permissions, limits, policies and parameters, and importing.

use super::{Definition, Login, Removal, Role};
use crate::meta::{Applied, Change, Mirroring, Name, Outcome, Tier, Topology, is_about_flows};
use crate::{Broker, Error};

impl Broker {
    /// True if it was new. It applies at once, to existing queues and open connections too.
    pub async fn define(&self, login: &Login, definition: Definition) -> Result<bool, Error> {
        let Some(change) = self.prepare(login, definition)? else { return Ok(false) };
        Ok(self.administer(login, change).await? == Applied::Created)
    }

    /// False if there was no such thing.
    pub async fn remove(&self, login: &Login, removal: Removal) -> Result<bool, Error> {
        Ok(self.administer(login, self.prepare_removal(login, removal)?).await? != Applied::Unchanged)
    }

    /// Makes the removals and then the definitions, all or none. Each has its own entry in the history.
    pub async fn revise(
        &self,
        login: &Login,
        removals: Vec<Removal>,
        definitions: Vec<Definition>,
    ) -> Result<(), Error> {
        let removals = removals.into_iter().map(|removal| self.prepare_removal(login, removal));
        let definitions = definitions.into_iter().filter_map(|it| self.prepare(login, it).transpose());
        let changes = removals.chain(definitions).collect::<Result<Vec<_>, _>>()?;
        match &changes[..] {
            [] => {}
            [only] => drop(self.administer(login, only.clone()).await?),
            several => {
                self.commit(Change::Together(several.iter().map(|it| self.signed(login, it.clone())).collect()))
                    .await?;
                several.iter().for_each(|change| self.report(login, change));
            }
        }
        Ok(())
    }

    fn prepare(&self, login: &Login, definition: Definition) -> Result<Option<Change>, Error> {
        let topology = self.topology();
        match &definition {
            Definition::Policy { vhost, tier: Tier::User, .. } => authorize(login, Role::Policymaker, &topology, vhost),
            Definition::Parameter { vhost, parameter } => {
                authorize(login, role_for(&parameter.component), &topology, vhost)
            }
            Definition::GlobalParameter(_) => login.require(Role::Policymaker),
            _ => login.require(Role::Administrator),
        }?;
        definition.validate(self, &topology)
    }

    fn prepare_removal(&self, login: &Login, removal: Removal) -> Result<Change, Error> {
        match &removal {
            Removal::Policy { vhost, tier: Tier::User, .. } => {
                authorize(login, Role::Policymaker, &self.topology(), vhost)
            }
            Removal::Parameter { vhost, component, .. } => {
                authorize(login, role_for(component), &self.topology(), vhost)
            }
            Removal::GlobalParameter(_) => login.require(Role::Policymaker),
            _ => login.require(Role::Administrator),
        }?;
        Ok(match removal {
            Removal::Vhost(name) => Change::DeleteVhost { name },
            Removal::User(name) => Change::DeleteUser { name },
            Removal::Permission { vhost, user } => Change::ClearPermission { vhost, user },
            Removal::TopicPermissions { vhost, user, exchange } => {
                Change::ClearTopicPermissions { vhost, user, exchange }
            }
            Removal::Limit { of, limit } => Change::SetLimit { of, limit, value: None },
            Removal::Policy { vhost, tier, name } => Change::clear_policy(vhost, tier, name),
            Removal::Parameter { vhost, component, name } => {
                Change::ClearParameter { vhost: Some(vhost), component, name }
            }
            Removal::GlobalParameter(name) => Change::ClearParameter { vhost: None, component: Name::default(), name },
        })
    }

    /// Defines all of them in order, or none.
    pub async fn import(&self, login: &Login, definitions: Vec<Definition>) -> Result<(), Error> {
        login.require(Role::Administrator)?;
        let rehearsal = self.rehearsal();
        let rehearsal = tokio::task::spawn_blocking(move || rehearsal.changes_for(definitions));
        let changes = rehearsal.await.map_err(|_| super::unavailable("the node is stopping"))??;
        self.administer(login, Change::Together(changes)).await.map(drop)
    }

    async fn administer(&self, login: &Login, change: Change) -> Outcome {
        let applied = self.judge_and_change(login, change.clone()).await?;
        if applied != Applied::Unchanged {
            self.report(login, &change);
        }
        Ok(applied)
    }

    fn report(&self, login: &Login, change: &Change) {
        match change {
            Change::Together(changes) => {
                tracing::info!(by = ?login.name(), count = changes.len(), "imported definitions")
            }
            _ => {
                let summary = self.topology().summarize(change);
                tracing::info!(by = ?login.name(), "{}", summary.as_deref().unwrap_or("changed a definition"))
            }
        }
        self.warn_of_policies(change);
    }

    fn warn_of_policies(&self, change: &Change) {
        match change {
            Change::SetPolicy { vhost, policy } | Change::SetOperatorPolicy { vhost, policy } => {
                self.warn_of_strangers(Mirroring::from_policy(&policy.definition), "policy", vhost, &policy.name);
            }
            Change::Together(changes) => changes.iter().for_each(|change| self.warn_of_policies(change)),
            _ => {}
        }
    }
}

fn role_for(component: &str) -> Role {
    if is_about_flows(component) { Role::Flows } else { Role::Policymaker }
}

/// A role holds in the vhosts that its user can enter.
fn authorize(login: &Login, role: Role, topology: &Topology, vhost: &str) -> Result<(), Error> {
    login.require(role)?;
    match login.has_role(Role::Administrator) || login.may_enter(topology.existing_vhost(vhost)?) {
        true => Ok(()),
        false => Err(Error::access_refused("User not authorised to access object")),
    }
}
