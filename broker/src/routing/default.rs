//! The default exchange has no bindings of its own: a key is a queue's name.

use super::Address;
use crate::ids::QueueId;
use crate::meta::{EXPIRED_SUFFIX, FLOW_QUEUE_PREFIX, Vhost};

#[inline]
pub fn find(vhost: &Vhost, address: Address, out: &mut Vec<QueueId>) {
    address.keys().filter(|key| is_reachable(key)).for_each(|key| out.extend(vhost.queue_id(key)));
}

/// Of a flow's queues, only the one for dead letters.
fn is_reachable(name: &[u8]) -> bool {
    !name.starts_with(FLOW_QUEUE_PREFIX.as_bytes()) || name.ends_with(EXPIRED_SUFFIX.as_bytes())
}
