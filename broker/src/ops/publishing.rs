//! What happens to each published message before it is stored: it is checked, routed, and seldom amended.

use leveret_protocol::hot::Route;
use leveret_protocol::{DecodeError, Properties, RawTable, ReplyCode};
use smallvec::SmallVec;

use super::Session;
use super::replies::{DIRECT_REPLY_TO, is_reply_address};
use crate::Error;
use crate::ids::QueueId;
use crate::message::{Envelope, Head};
use crate::meta::Topology;
use crate::routing::{Address, Delay, Router, copies};
use crate::stream;

/// Routes one session's messages within one snapshot of the topology, remembering the last exchange and result.
pub struct Routes<'t> {
    topology: &'t Topology,
    exchange: Option<Permitted<'t>>,
    /// The name of `exchange`, and the key that gave `queues`.
    route: SmallVec<[u8; 128]>,
    /// Whether the same route is sure to give the same queues.
    repeatable: bool,
    queues: Vec<QueueId>,
    delay: Option<Delay>,
}

/// An exchange that the session may write to.
#[derive(Clone, Copy)]
struct Permitted<'t> {
    router: Router<'t>,
    checks_keys: bool,
}

pub struct Admitted<'r> {
    pub queues: &'r [QueueId],
    pub handling: Handling,
    pub amendment: Option<Box<Amendment>>,
}

#[derive(Clone, Copy, Default)]
pub struct Handling {
    pub persistent: bool,
    /// An `expiration` or a delay.
    pub has_deadline: bool,
    /// For a compacted stream, which refuses a whole batch or none of it.
    pub has_key: bool,
    /// How many of a delayed message's queues, from the first, get it at once, and so without its envelope.
    pub undelayed: u32,
    /// The serial of the exchange that it was published to.
    pub exchange: u32,
}

/// What is stored in place of what was sent.
pub struct Amendment {
    envelope: Vec<u8>,
    properties: Vec<u8>,
}

impl Amendment {
    pub fn apply<'a>(&'a self, head: Head<'a>) -> Head<'a> {
        Head { route: head.route, envelope: &self.envelope, properties: &self.properties }
    }
}

impl<'t> Routes<'t> {
    pub fn new(topology: &'t Topology) -> Self {
        Self { topology, exchange: None, route: SmallVec::new(), repeatable: false, queues: Vec::new(), delay: None }
    }

    /// `reply_address` is where the publisher takes direct replies, if it does.
    #[inline]
    pub fn admit(
        &mut self,
        session: &Session,
        head: &Head,
        reply_address: Option<&str>,
    ) -> Result<Admitted<'_>, Error> {
        let properties = Properties::decode(head.properties).map_err(malformed_header)?;
        let (mut has_copies, mut has_key) = (false, false);
        if let Some(headers) = properties.headers {
            let note = |name: &[u8]| {
                has_copies |= copies::is_header(name);
                has_key |= name == stream::KEY.as_bytes();
            };
            headers.validate_showing(note).map_err(malformed_header)?;
            has_key = has_key && stream::key_among(headers).is_some();
        }
        if let Some(user_id) = properties.user_id {
            session.check_user_id(user_id)?;
        }
        properties.expiration.map_or(Ok(()), check_expiration)?;
        if has_copies {
            self.look_up_with_copies(session, head, properties.headers.unwrap_or_default())?;
        } else if !self.repeatable || *self.route != *head.route {
            self.look_up(session, head, &[])?;
        }
        let handling = Handling {
            persistent: properties.is_persistent(),
            has_deadline: properties.expiration.is_some() || self.delay.is_some(),
            has_key,
            undelayed: self.delay.map_or(0, |delay| delay.from as u32),
            exchange: self.exchange.map_or(0, |exchange| exchange.router.serial()),
        };
        let is_amended = has_copies || self.delay.is_some() || properties.reply_to == Some(DIRECT_REPLY_TO.as_bytes());
        let amendment = if is_amended { Some(amend(head.properties, self.delay, reply_address)?) } else { None };
        Ok(Admitted { queues: &self.queues, handling, amendment })
    }

    #[cold]
    fn look_up_with_copies(&mut self, session: &Session, head: &Head, headers: RawTable) -> Result<(), Error> {
        copies::check(headers)?;
        self.look_up(session, head, &Vec::from_iter(copies::keys(headers)))
    }

    fn look_up(&mut self, session: &Session, head: &Head, more_keys: &[&[u8]]) -> Result<(), Error> {
        let (name, key) = Route(head.route).parts();
        let address = Address { key, more_keys, properties: head.properties };
        let known = self.exchange.take().filter(|_| Route(&self.route).parts().0 == name);
        self.route.clear();
        self.route.extend_from_slice(head.route);
        self.queues.clear();
        (self.repeatable, self.delay) = (false, None);

        // Knowing a requester's address is all the permission that a reply needs.
        if name.is_empty() && more_keys.is_empty() && is_reply_address(key) {
            self.queues.extend(self.topology.existing_vhost(&session.0.vhost)?.queue_id(key));
            return Ok(());
        }
        let exchange = match known {
            Some(exchange) => exchange,
            None => Permitted {
                router: session.router(self.topology, name)?,
                checks_keys: session.has_topic_permissions(self.topology, name),
            },
        };
        self.exchange = Some(exchange);
        if exchange.checks_keys {
            address.keys().try_for_each(|key| session.may_publish(self.topology, name, key))?;
        }
        let delay = exchange.router.route_address(address, &mut self.queues);
        self.delay = delay.filter(|delay| delay.from < self.queues.len());
        self.repeatable = more_keys.is_empty() && !exchange.router.reads_headers();
        Ok(())
    }
}

#[cold]
fn amend(properties: &[u8], delay: Option<Delay>, reply_address: Option<&str>) -> Result<Box<Amendment>, Error> {
    let sent = Properties::decode(properties).map_err(malformed_header)?;
    let reply_to = match sent.reply_to {
        Some(name) if name == DIRECT_REPLY_TO.as_bytes() => {
            let no_consumer = || Error::precondition_failed("fast reply consumer does not exist");
            Some(reply_address.ok_or_else(no_consumer)?.as_bytes())
        }
        other => other,
    };
    let mut headers = sent.headers.map(|headers| headers.without(copies::BCC.as_bytes()));
    if let (Some(headers), Some(delay)) = (&mut headers, delay) {
        *headers = delay.mark_served(RawTable(headers));
    }
    let properties = Properties { headers: headers.as_deref().map(RawTable), reply_to, ..sent }.to_bytes();
    let envelope = Envelope { delay: delay.map(|delay| delay.millis), ..Envelope::default() }.encode();
    Ok(Box::new(Amendment { envelope, properties }))
}

#[cold]
pub fn malformed_header(error: DecodeError) -> Error {
    Error::new(ReplyCode::FrameError, format!("cannot decode content header: {error}"))
}

fn check_expiration(expiration: &[u8]) -> Result<(), Error> {
    let text = String::from_utf8_lossy(expiration);
    let problem = match text.parse::<i64>() {
        Ok(0..) => return Ok(()),
        Ok(negative) => format!("{{value_negative,{negative}}}"),
        Err(_) => "no_integer".to_owned(),
    };
    Err(Error::precondition_failed(format!("invalid expiration '{text}': {problem}")))
}
