//! Declaring, deleting, binding and publishing to exchanges.

use leveret_protocol::FieldTable;

use super::{Binding, Destination, Session, check_name, check_table};
use crate::Error;
use crate::meta::{ALTERNATE_EXCHANGE, Change, ExchangeDef, ExchangeKind, Resource, Topology};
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
        let ExchangeDeclaration { name, kind, passive, durable, auto_delete, internal, arguments } = declaration;
        let vhost = self.0.vhost.clone();
        let resource = Resource::exchange(&vhost, &name);
        refuse_default(&name)?;
        if passive {
            return self.0.broker.topology().exchange(&vhost, &name).map(drop).ok_or_else(|| resource.not_found());
        }
        check_name("an exchange's name", &name)?;
        check_table("the table of arguments", &arguments)?;
        let Some(kind) = ExchangeKind::ALL.into_iter().find(|known| known.name() == kind) else {
            return Err(Error::precondition_failed(format!("unknown exchange type '{kind}'")));
        };
        if let Some(value) = arguments.get(ALTERNATE_EXCHANGE).filter(|value| value.as_str().is_none()) {
            let text = format!("invalid type '{}' for arg '{ALTERNATE_EXCHANGE}' in {resource}", value.type_name());
            return Err(Error::precondition_failed(text));
        }
        let exchange = ExchangeDef { name: name.into(), kind, durable, auto_delete, internal, arguments };
        self.submit(Change::DeclareExchange { vhost, exchange }).await.map(drop)
    }

    /// Succeeds if there is no such exchange.
    pub async fn delete_exchange(&self, name: &str, if_unused: bool) -> Result<(), Error> {
        refuse_default(name)?;
        let change = Change::DeleteExchange { vhost: self.0.vhost.clone(), name: name.into(), if_unused };
        self.submit(change).await.map(drop)
    }

    pub async fn bind(&self, binding: Binding) -> Result<(), Error> {
        check_binding(&binding)?;
        self.submit(Change::Bind { vhost: self.0.vhost.clone(), binding, asker: self.owner() }).await.map(drop)
    }

    /// Succeeds if there is no such binding.
    pub async fn unbind(&self, binding: Binding) -> Result<(), Error> {
        check_binding(&binding)?;
        self.submit(Change::Unbind { vhost: self.0.vhost.clone(), binding, asker: self.owner() }).await.map(drop)
    }

    /// For publishing to this exchange.
    pub fn router<'t>(&self, topology: &'t Topology, exchange: &[u8]) -> Result<Router<'t>, Error> {
        let router = Router::new(topology.existing_vhost(&self.0.vhost)?, exchange);
        router.filter(|router| !router.is_internal()).ok_or_else(|| {
            let name = String::from_utf8_lossy(exchange);
            let resource = Resource::exchange(&self.0.vhost, &name);
            match router {
                Some(_) => Error::access_refused(format!("cannot publish to internal {resource}")),
                None => resource.not_found(),
            }
        })
    }
}

fn check_binding(binding: &Binding) -> Result<(), Error> {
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
