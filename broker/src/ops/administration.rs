//! What only a tag allows: defining and removing vhosts, users, permissions, limits, policies and parameters, and importing.

use std::sync::Arc;

use super::access::COOKIE_HOLDER;
use super::{
    Binding, Destination, ExchangeDeclaration, Login, MAX_TABLE_BYTES, QueueDeclaration, Role, check_name, check_size,
    check_table, exchanges, queues, settings,
};
use crate::meta::{
    Applied, Change, Limit, Limited, Mirroring, Name, Outcome, Parameter, Permission, Policy, RESERVED_PREFIX, Tier,
    TopicPermission, Topology, UserUpdate, VhostUpdate, is_about_flows,
};
use crate::{Broker, Error};

const MAX_PATTERN_BYTES: usize = 4096;
const MAX_TEXT_BYTES: usize = 4096;
const MAX_FLOW_BYTES: usize = 1 << 20;

#[derive(Clone, Debug)]
pub enum Definition {
    ClusterName(String),
    Vhost(VhostUpdate),
    User(UserUpdate),
    Permission { vhost: Name, user: Name, permission: Permission },
    TopicPermission { vhost: Name, user: Name, permission: TopicPermission },
    Limit { of: Limited, limit: Limit, value: i64 },
    Policy { vhost: Name, tier: Tier, policy: Policy },
    Parameter { vhost: Name, parameter: Parameter },
    GlobalParameter(Parameter),
    Queue { vhost: Name, declaration: QueueDeclaration },
    Exchange { vhost: Name, declaration: ExchangeDeclaration },
    Binding { vhost: Name, binding: Binding },
}

#[derive(Clone, Debug)]
pub enum Removal {
    Vhost(Name),
    User(Name),
    Permission { vhost: Name, user: Name },
    TopicPermissions { vhost: Name, user: Name, exchange: Option<Name> },
    Limit { of: Limited, limit: Limit },
    Policy { vhost: Name, tier: Tier, name: Name },
    Parameter { vhost: Name, component: Name, name: Name },
    GlobalParameter(Name),
}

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
            // A password's hash prints as dots.
            _ => tracing::info!(by = ?login.name(), ?change, "changed a definition"),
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

impl Definition {
    /// `None` for what RabbitMQ's import passes by: a queue or an exchange that exists, or that only a broker makes.
    pub(super) fn validate(self, broker: &Broker, topology: &Topology) -> Result<Option<Change>, Error> {
        let is_brokers = |name: &str| name.is_empty() || name.starts_with(RESERVED_PREFIX);
        Ok(Some(match self {
            Self::ClusterName(name) => {
                check_title("the cluster's name", &name).map(|()| Change::SetClusterName { name })?
            }
            Self::Vhost(mut update) => {
                if topology.vhost(&update.name).is_none() {
                    update.default_queue_type.get_or_insert(broker.house_rules().default_queue_type);
                }
                check_title("a vhost's name", &update.name)?;
                check_size("the description", update.description.as_deref().map_or(0, str::len), MAX_TEXT_BYTES)?;
                check_tags(update.tags.as_deref())?;
                Change::PutVhost(update)
            }
            Self::User(update) => {
                check_title("a user's name", &update.name)?;
                if &*update.name == COOKIE_HOLDER {
                    return Err(Error::precondition_failed(format!(
                        "the name '{COOKIE_HOLDER}' stands for leveretctl"
                    )));
                }
                check_tags(update.tags.as_deref())?;
                Change::PutUser(update)
            }
            Self::Permission { vhost, user, permission } => {
                check_patterns(&[&permission.configure, &permission.write, &permission.read])?;
                Change::SetPermission { vhost, user, permission }
            }
            Self::TopicPermission { vhost, user, permission } => {
                check_name("an exchange's name", &permission.exchange)?;
                check_patterns(&[&permission.write, &permission.read])?;
                Change::SetTopicPermission { vhost, user, permission }
            }
            Self::Limit { of, limit, value } => match (&of, limit) {
                (Limited::Vhost(_), Limit::Channels) => return Err(unfit_limit("vhost", "max-queues")),
                (Limited::User(_), Limit::Queues) => return Err(unfit_limit("user", "max-channels")),
                _ => Change::SetLimit { of, limit, value: Some(value) },
            },
            Self::Policy { vhost, tier, policy } => {
                check_title("a policy's name", &policy.name)?;
                check_patterns(&[&policy.pattern])?;
                check_table("the definition", &policy.definition)?;
                settings::check_policy(tier, &policy).map_err(Error::precondition_failed)?;
                Change::set_policy(vhost, tier, policy)
            }
            Self::Parameter { vhost, parameter } => set_parameter(Some(vhost), parameter)?,
            Self::GlobalParameter(parameter) => {
                set_parameter(None, Parameter { component: Name::default(), ..parameter })?
            }
            Self::Queue { vhost, declaration } => {
                if is_brokers(&declaration.name) || topology.queue(&vhost, &declaration.name).is_some() {
                    return Ok(None);
                }
                Change::DeclareQueue(queues::validate(broker, topology, &vhost, None, declaration)?)
            }
            Self::Exchange { vhost, declaration } => {
                if is_brokers(&declaration.name) || topology.exchange(&vhost, &declaration.name).is_some() {
                    return Ok(None);
                }
                Change::DeclareExchange { exchange: exchanges::validate(&vhost, declaration)?, vhost }
            }
            Self::Binding { vhost, binding } => {
                if binding.source.is_empty() || matches!(&binding.destination, Destination::Queue(it) if is_brokers(it))
                {
                    return Ok(None);
                }
                exchanges::check_binding(&binding)?;
                Change::Bind { vhost, binding, asker: None }
            }
        }))
    }
}

fn set_parameter(vhost: Option<Name>, parameter: Parameter) -> Result<Change, Error> {
    check_title("a parameter's name", &parameter.name)?;
    check_name("a component's name", &parameter.component)?;
    let most = if is_about_flows(&parameter.component) { MAX_FLOW_BYTES } else { MAX_TABLE_BYTES };
    check_size("a parameter's value", parameter.value.len(), most)?;
    Ok(Change::SetParameter { vhost, parameter: Arc::new(parameter) })
}

fn check_title(what: &str, name: &str) -> Result<(), Error> {
    if name.is_empty() { Err(Error::precondition_failed(format!("{what} is empty"))) } else { check_name(what, name) }
}

fn check_tags(tags: Option<&[String]>) -> Result<(), Error> {
    check_size("the list of tags", tags.into_iter().flatten().map(|tag| tag.len() + 1).sum(), MAX_TEXT_BYTES)
}

pub(super) fn check_patterns(patterns: &[&String]) -> Result<(), Error> {
    patterns.iter().try_for_each(|pattern| check_size("the pattern", pattern.len(), MAX_PATTERN_BYTES))
}

fn unfit_limit(holder: &str, other: &str) -> Error {
    Error::precondition_failed(format!("the limits of a {holder} are max-connections and {other}"))
}
