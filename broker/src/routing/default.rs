//! The default exchange has no bindings of its own: a key is a queue's name. It does not reach those of flows.

use super::Address;
use crate::ids::QueueId;
use crate::meta::{FLOW_QUEUE_PREFIX, Vhost};

#[inline]
pub fn find(vhost: &Vhost, address: Address, out: &mut Vec<QueueId>) {
    let reachable = address.keys().filter(|key| !key.starts_with(FLOW_QUEUE_PREFIX.as_bytes()));
    reachable.for_each(|key| out.extend(vhost.queue_id(key)));
}
