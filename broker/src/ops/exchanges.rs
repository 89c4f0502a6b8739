//! Declaring, deleting, binding and publishing to exchanges.

use leveret_protocol::{FieldTable, FieldValue};

use super::{Binding, Destination, Session, check_name, check_table};
use crate::Error;
use crate::meta::{ALTERNATE_EXCHANGE, Change, ExchangeDef, ExchangeKind, Resource, Right, Topology};
use crate::routing::Router;

#[derive(Clone, Debug, Default)]
pub struct ExchangeDeclaration {
    pub name: String,
    pub kind: String,
    /// Only asks whether the exchange exists.
    pub passive: bool,
    pub durable: bool,
    pub auto_delete: bool,
    pub internal: bool,
    pub arguments: FieldTable,
}

impl Session {
    pub async fn declare_exchange(&self, declaration: ExchangeDeclaration) -> Result<(), Error> {
        let (vhost, name) = (self.0.vhost.clone(), &declaration.name);
        refuse_default(name)?;
        let exists = self.0.broker.topology().exchange(&vhost, name).is_some();
        if declaration.passive {
            return if exists { Ok(()) } else { Err(Resource::exchange(&vhost, name).not_found()) };
        }
        self.check_exchange(Right::Configure, name)?;
        let exchange = validate(&vhost, declaration)?;
        if let Some(alternate) = exchange.arguments.get(ALTERNATE_EXCHANGE).and_then(FieldValue::as_str)
            && !exists
        {
            self.check_exchange(Right::Read, &exchange.name)?;
            self.check_exchange(Right::Write, alternate)?;
        }
        self.submit(Change::DeclareExchange { vhost, exchange }).await.map(drop)
    }

    /// Succeeds if there is no such exchange.
    pub async fn delete_exchange(&self, name: &str, if_unused: bool) -> Result<(), Error> {
        refuse_default(name)?;
        self.check_exchange(Right::Configure, name)?;
        let change = Change::DeleteExchange { vhost: self.0.vhost.clone(), name: name.into(), if_unused };
        self.submit(change).await.map(drop)
    }

    pub async fn bind(&self, binding: Binding) -> Result<(), Error> {
        self.authorize_binding(&binding)?;
        self.submit(Change::Bind { vhost: self.0.vhost.clone(), binding, asker: self.owner() }).await.map(drop)
    }

    /// Succeeds if there is no such binding.
    pub async fn unbind(&self, binding: Binding) -> Result<(), Error> {
        self.authorize_binding(&binding)?;
        self.submit(Change::Unbind { vhost: self.0.vhost.clone(), binding, asker: self.owner() }).await.map(drop)
    }

    /// For publishing to this exchange.
    pub fn router<'t>(&self, topology: &'t Topology, exchange: &[u8]) -> Result<Router<'t>, Error> {
        let vhost = topology.existing_vhost(&self.0.vhost)?;
        self.check_publishing(vhost, exchange)?;
        let router = Router::new(vhost, exchange);
        router.filter(|router| !router.is_internal()).ok_or_else(|| {
            let name = String::from_utf8_lossy(exchange);
            let resource = Resource::exchange(&self.0.vhost, &name);
            match router {
                Some(_) => Error::access_refused(format!("cannot publish to internal {resource}")),
                None => resource.not_found(),
            }
        })
    }

    pub(super) fn authorize_binding(&self, binding: &Binding) -> Result<(), Error> {
        check_binding(binding)?;
        match &binding.destination {
            Destination::Queue(name) => self.check_queue(Right::Write, name)?,
            Destination::Exchange(name) => self.check_exchange(Right::Write, name)?,
        }
        self.check_exchange(Right::Read, &binding.source)?;
        self.check_topic(&self.0.broker.topology(), Right::Read, binding.source.as_bytes(), binding.key.as_bytes())
    }
}

pub(super) fn validate(vhost: &str, declaration: ExchangeDeclaration) -> Result<ExchangeDef, Error> {
    let ExchangeDeclaration { name, kind, durable, auto_delete, internal, arguments, .. } = declaration;
    check_name("an exchange's name", &name)?;
    check_table("the table of arguments", &arguments)?;
    let kind = ExchangeKind::declared(&kind, &arguments)?;
    if let Some(value) = arguments.get(ALTERNATE_EXCHANGE).filter(|value| value.as_str().is_none()) {
        let resource = Resource::exchange(vhost, &name);
        let text = format!("invalid type '{}' for arg '{ALTERNATE_EXCHANGE}' in {resource}", value.type_name());
        return Err(Error::precondition_failed(text));
    }
    Ok(ExchangeDef { name: name.into(), kind, durable, auto_delete, internal, arguments })
}

pub(super) fn check_binding(binding: &Binding) -> Result<(), Error> {
    refuse_default(&binding.source)?;
    if let Destination::Exchange(name) = &binding.destination {
        refuse_default(name)?;
    }
    check_name("a binding's key", &binding.key)?;
    check_table("the table of arguments", &binding.arguments)
}

fn refuse_default(exchange: &str) -> Result<(), Error> {
    match exchange {
        "" => Err(Error::access_refused("operation not permitted on the default exchange")),
        _ => Ok(()),
    }
}
