//! What a browser holds in place of a password. Any node of the cluster can check it, also after a restart.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use leveret_broker::Broker;
use leveret_broker::meta::{LoginId, Name, User};
use leveret_broker::node::Node;
use ring::hmac;
use serde::{Deserialize, Serialize};

use crate::clock::now_in_millis;

#[derive(Serialize, Deserialize)]
pub struct Ticket {
    pub user: Name,
    pub login: LoginId,
}

impl Ticket {
    pub fn issue(node: &Node, user: &User, minutes: u32) -> String {
        let login = LoginId { expires: now_in_millis() + u64::from(minutes) * 60_000, nonce: rand::random() };
        let ticket = Self { user: user.name.clone(), login };
        let signature = hmac::sign(node.credentials().login_key(), &ticket.signed_part(node, user));
        BASE64_URL_SAFE_NO_PAD.encode(encode(&(ticket, signature.as_ref())))
    }

    /// `None` unless it is genuine, and still good.
    pub fn check(node: &Node, broker: &Broker, text: &str) -> Option<Self> {
        let (bytes, topology) = (BASE64_URL_SAFE_NO_PAD.decode(text).ok()?, broker.topology());
        let (ticket, signature): (Self, &[u8]) = postcard::from_bytes(&bytes).ok()?;
        let user = topology.user(&ticket.user)?;
        hmac::verify(node.credentials().login_key(), &ticket.signed_part(node, user), signature).ok()?;
        (now_in_millis() < ticket.login.expires && !user.ended_logins.contains(ticket.login)).then_some(ticket)
    }

    /// With these in it, a ticket is of no use in another cluster, to a later namesake, or under a new password.
    fn signed_part(&self, node: &Node, user: &User) -> Vec<u8> {
        encode(&(self, node.cluster_id(), user.incarnation, &user.password))
    }
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("plain data can be written to a vector")
}
