//! The default exchange has no bindings of its own: the key is a queue's name.

use crate::ids::QueueId;
use crate::meta::Vhost;

pub fn find(vhost: &Vhost, key: &[u8]) -> Option<QueueId> {
    vhost.queue_id(key)
}
