//! What a node's configuration says of its clients. Unlike definitions, it may differ between the nodes of a cluster.

use std::time::Duration;

use crate::amqp::{BODY_MAX, CHANNEL_MAX, FRAME_MAX, HEARTBEAT_SECONDS};
use crate::meta::{QueueKind, User};

#[derive(Clone, Debug, PartialEq)]
pub struct HouseRules {
    /// Those who may log in from this machine only.
    pub loopback_users: Vec<String>,
    /// In seconds. This and the next two are what clients are offered.
    pub heartbeat: u16,
    pub frame_max: u32,
    pub channel_max: u16,
    pub max_message_size: usize,
    /// For consumers to which neither an argument nor a policy gives one.
    pub consumer_timeout: Option<Duration>,
    /// For new vhosts that name none.
    pub default_queue_type: QueueKind,
    /// How long a login to the dashboard lasts.
    pub login_minutes: u32,
}

impl Default for HouseRules {
    fn default() -> Self {
        Self {
            loopback_users: vec![User::GUEST.to_owned()],
            heartbeat: HEARTBEAT_SECONDS,
            frame_max: FRAME_MAX,
            channel_max: CHANNEL_MAX,
            max_message_size: BODY_MAX,
            consumer_timeout: None,
            default_queue_type: QueueKind::Classic,
            login_minutes: 8 * 60,
        }
    }
}
