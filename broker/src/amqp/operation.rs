//! The methods whose answer has to be awaited, as calls to a [`Session`].

use std::borrow::Cow;
use std::sync::Arc;

use leveret_protocol::{Method, ReplyCode};

use super::fault::Fault;
use crate::Error;
use crate::meta::QueueDef;
use crate::ops::{Binding, DIRECT_REPLY_TO, Destination, ExchangeDeclaration, QueueDeclaration, Session};

pub enum Operation {
    DeclareQueue(QueueDeclaration),
    DeclareReplyQueue,
    DeleteQueue { name: String, if_unused: bool, if_empty: bool },
    PurgeQueue(String),
    DeclareExchange(ExchangeDeclaration),
    DeleteExchange { name: String, if_unused: bool },
    Bind(Binding),
    Unbind(Binding),
}

pub enum Answer {
    QueueDeclared { name: String, messages: u64, consumers: u32 },
    ReplyQueue(Arc<QueueDef>),
    Reply(Method<'static>),
}

impl Operation {
    /// The operation and its `no_wait` flag, or `None` for a method of another sort.
    pub fn of(method: Method, last_queue: &str) -> Result<Option<(Self, bool)>, Fault> {
        let queue_binding = |queue: &str, exchange, key: &str, arguments| -> Result<_, Fault> {
            let name = queue_name(queue, last_queue)?.into_owned();
            let key = if queue.is_empty() && key.is_empty() { name.clone() } else { key.to_owned() };
            Ok(Binding { source: owned(exchange), destination: Destination::Queue(name), key, arguments })
        };
        let exchange_binding = |destination, source, key: &str, arguments| {
            let destination = Destination::Exchange(owned(destination));
            Binding { source: owned(source), destination, key: key.to_owned(), arguments }
        };
        Ok(Some(match method {
            Method::QueueDeclare { queue, passive, durable, exclusive, auto_delete, no_wait, arguments } => {
                let name = if passive && queue.is_empty() { last_queue.to_owned() } else { owned(queue) };
                let declaration =
                    QueueDeclaration { name, passive, durable, exclusive, auto_delete, arguments, home: None };
                (Self::DeclareQueue(declaration), no_wait)
            }
            Method::QueueDelete { queue, if_unused, if_empty, no_wait } => {
                (Self::DeleteQueue { name: queue_name(queue, last_queue)?.into_owned(), if_unused, if_empty }, no_wait)
            }
            Method::QueuePurge { queue, no_wait } => {
                (Self::PurgeQueue(queue_name(queue, last_queue)?.into_owned()), no_wait)
            }
            Method::QueueBind { queue, exchange, routing_key, no_wait, arguments } => {
                (Self::Bind(queue_binding(queue, exchange, routing_key, arguments)?), no_wait)
            }
            Method::QueueUnbind { queue, exchange, routing_key, arguments } => {
                (Self::Unbind(queue_binding(queue, exchange, routing_key, arguments)?), false)
            }
            Method::ExchangeDeclare { exchange, kind, passive, durable, auto_delete, internal, no_wait, arguments } => {
                let (name, kind) = (owned(exchange), kind.to_owned());
                let declaration =
                    ExchangeDeclaration { name, kind, passive, durable, auto_delete, internal, arguments };
                (Self::DeclareExchange(declaration), no_wait)
            }
            Method::ExchangeDelete { exchange, if_unused, no_wait } => {
                (Self::DeleteExchange { name: owned(exchange), if_unused }, no_wait)
            }
            Method::ExchangeBind { destination, source, routing_key, no_wait, arguments } => {
                (Self::Bind(exchange_binding(destination, source, routing_key, arguments)), no_wait)
            }
            Method::ExchangeUnbind { destination, source, routing_key, no_wait, arguments } => {
                (Self::Unbind(exchange_binding(destination, source, routing_key, arguments)), no_wait)
            }
            _ => return Ok(None),
        }))
    }

    pub async fn run(self, session: &Session) -> Result<Answer, Error> {
        let to_queue = |binding: &Binding| matches!(binding.destination, Destination::Queue(_));
        Ok(Answer::Reply(match self {
            Self::DeclareQueue(QueueDeclaration { name, .. }) if name.starts_with(DIRECT_REPLY_TO) => {
                return session.find_requester(&name).map(|()| Answer::QueueDeclared {
                    name,
                    messages: 0,
                    consumers: 1,
                });
            }
            Self::DeclareReplyQueue => return session.declare_reply_queue().await.map(Answer::ReplyQueue),
            Self::DeclareQueue(declaration) => {
                let (queue, status) = session.declare_queue(declaration).await?;
                let name = queue.name.to_string();
                return Ok(Answer::QueueDeclared { name, messages: status.ready, consumers: status.consumers });
            }
            Self::DeleteQueue { name, if_unused, if_empty } => {
                let deleted = session.delete_queue(&name, if_unused, if_empty).await?;
                Method::QueueDeleteOk { message_count: wire_count(deleted) }
            }
            Self::PurgeQueue(name) => {
                Method::QueuePurgeOk { message_count: wire_count(session.purge_queue(&name).await?) }
            }
            Self::DeclareExchange(declaration) => {
                session.declare_exchange(declaration).await?;
                Method::ExchangeDeclareOk
            }
            Self::DeleteExchange { name, if_unused } => {
                session.delete_exchange(&name, if_unused).await?;
                Method::ExchangeDeleteOk
            }
            Self::Bind(binding) => {
                let reply = if to_queue(&binding) { Method::QueueBindOk } else { Method::ExchangeBindOk };
                session.bind(binding).await?;
                reply
            }
            Self::Unbind(binding) => {
                let reply = if to_queue(&binding) { Method::QueueUnbindOk } else { Method::ExchangeUnbindOk };
                session.unbind(binding).await?;
                reply
            }
        }))
    }
}

pub fn wire_count(count: u64) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}

/// An empty name stands for the last queue declared on the channel.
pub fn queue_name<'a>(name: &'a str, last_queue: &'a str) -> Result<Cow<'a, str>, Fault> {
    match (name, last_queue) {
        ("", "") => Err(Fault::new(ReplyCode::NotFound, "no previously declared queue")),
        ("", last) => Ok(last.into()),
        _ => Ok(without_line_breaks(name)),
    }
}

fn owned(name: &str) -> String {
    without_line_breaks(name).into_owned()
}

/// RabbitMQ drops them from names, and clients that read a name from a file rely on it.
fn without_line_breaks(name: &str) -> Cow<'_, str> {
    const BREAKS: [char; 2] = ['\r', '\n'];
    if name.contains(BREAKS) { name.replace(BREAKS, "").into() } else { name.into() }
}
