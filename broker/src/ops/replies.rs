//! Direct reply-to: the names under which a requester's hidden queue is reached.

use super::Session;
use crate::Error;
use crate::meta::{REPLY_QUEUE_PREFIX, Resource};

/// What a requester consumes from and puts in `reply_to`. Its real address is this, a dot and a random token.
pub const DIRECT_REPLY_TO: &str = "amq.rabbitmq.reply-to";

#[inline]
pub(super) fn is_reply_address(name: &[u8]) -> bool {
    name.starts_with(REPLY_QUEUE_PREFIX.as_bytes())
}

impl Session {
    /// A replier declares the address to learn whether the requester is still there.
    pub fn find_requester(&self, address: &str) -> Result<(), Error> {
        let exists = address == DIRECT_REPLY_TO || self.broker().topology().queue(&self.0.vhost, address).is_some();
        if exists { Ok(()) } else { Err(Resource::queue(&self.0.vhost, address).not_found()) }
    }
}
