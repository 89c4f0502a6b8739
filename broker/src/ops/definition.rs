//! What can be defined or removed, and the checks that a definition must pass whoever gives it.

use std::sync::Arc;

use super::access::COOKIE_HOLDER;
use super::{
    Binding, Destination, ExchangeDeclaration, MAX_TABLE_BYTES, QueueDeclaration, check_name, check_size, check_table,
    exchanges, queues, settings,
};
use crate::meta::{
    Change, Limit, Limited, Name, Parameter, Permission, Policy, RESERVED_PREFIX, Tier, TopicPermission, Topology,
    UserUpdate, VhostUpdate, is_about_flows,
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
