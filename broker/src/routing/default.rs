//! The default exchange has no bindings of its own: a key is a queue's name.

use super::Address;
use crate::ids::QueueId;
use crate::meta::Vhost;

#[inline]
pub fn find(vhost: &Vhost, address: Address, out: &mut Vec<QueueId>) {
    address.keys().for_each(|key| out.extend(vhost.queue_id(key)));
}
