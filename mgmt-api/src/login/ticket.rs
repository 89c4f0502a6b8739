//! What a browser holds in place of a password. Any node of the cluster can check it, also after a restart.

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use foldhash::HashMap;
use leveret_broker::Broker;
use leveret_broker::meta::{Name, User};
use leveret_broker::node::Node;
use ring::hmac;
use serde::{Deserialize, Serialize};

use crate::error::ApiResult;
use crate::members::Question;

/// A user who logs out more often than this within a login's lifetime ends the logins before those too.
const MAX_ENDED_PER_USER: usize = 256;

static ENDED: LazyLock<Mutex<HashMap<Name, Ended>>> = LazyLock::new(Mutex::default);

#[derive(Clone, Serialize, Deserialize)]
pub struct Ticket {
    pub user: Name,
    /// In milliseconds since 1970.
    expires: u64,
    nonce: u64,
}

/// The logins of one user that were ended before their time.
#[derive(Default)]
struct Ended {
    /// Every ticket that expires by then.
    through: u64,
    /// By expiry and nonce, in order.
    later: Vec<(u64, u64)>,
}

impl Ended {
    fn add(&mut self, ticket: &Ticket) {
        if let Err(index) = self.later.binary_search(&(ticket.expires, ticket.nonce)) {
            self.later.insert(index, (ticket.expires, ticket.nonce));
        }
        if self.later.len() > MAX_ENDED_PER_USER {
            self.through = self.later.remove(0).0;
        }
    }

    fn contains(&self, ticket: &Ticket) -> bool {
        ticket.expires <= self.through || self.later.contains(&(ticket.expires, ticket.nonce))
    }
}

impl Ticket {
    pub fn issue(node: &Node, user: &User, minutes: u32) -> String {
        let expires = now() + u64::from(minutes) * 60_000;
        let ticket = Self { user: user.name.clone(), expires, nonce: rand::random() };
        let signature = hmac::sign(node.credentials().login_key(), &ticket.signed_part(node, user));
        BASE64_URL_SAFE_NO_PAD.encode(encode(&(ticket, signature.as_ref())))
    }

    /// `None` unless it is genuine, and still good.
    pub fn check(node: &Node, broker: &Broker, text: &str) -> Option<Self> {
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(text).ok()?;
        let (ticket, signature): (Self, &[u8]) = postcard::from_bytes(&bytes).ok()?;
        let signed = ticket.signed_part(node, broker.topology().user(&ticket.user)?);
        hmac::verify(node.credentials().login_key(), &signed, signature).ok()?;
        let has_ended = ended().get(&ticket.user).is_some_and(|ended| ended.contains(&ticket));
        (now() < ticket.expires && !has_ended).then_some(ticket)
    }

    /// With these in it, a ticket is of no use in another cluster, to a later namesake, or under a new password.
    fn signed_part(&self, node: &Node, user: &User) -> Vec<u8> {
        encode(&(self, node.cluster_id(), user.incarnation, &user.password))
    }
}

/// Tells a node that the login has ended.
impl Question for Ticket {
    const TOPIC: &str = "log-out";
    type Answer = ();

    async fn answer(self, _: Node, _: Broker) -> ApiResult<()> {
        let (mut ended, now) = (ended(), now());
        ended.retain(|_, ended| ended.later.last().is_some_and(|(expires, _)| *expires > now));
        ended.entry(self.user.clone()).or_default().add(&self);
        Ok(())
    }
}

fn ended() -> MutexGuard<'static, HashMap<Name, Ended>> {
    ENDED.lock().unwrap_or_else(PoisonError::into_inner)
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("plain data can be written to a vector")
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_ended_login_comes_back_when_there_are_too_many_to_list() {
        let ticket = |expires| Ticket { user: "app".into(), expires, nonce: 7 };
        let mut ended = Ended::default();
        (1..=1000).for_each(|expires| ended.add(&ticket(2 * expires)));
        assert_eq!(ended.later.len(), MAX_ENDED_PER_USER);
        assert!((1..=1000).all(|expires| ended.contains(&ticket(2 * expires))));
        assert!(!ended.contains(&ticket(1999)));
    }
}
