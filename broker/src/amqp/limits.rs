//! The bounds on what one connection may ask for and hold. `docs/limits.md` lists them for users.

use std::time::Duration;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

pub const CHANNEL_MAX: u16 = 2047;
pub const FRAME_MAX: u32 = 131_072;
pub const FRAME_MIN: u32 = 4096;
pub const HEARTBEAT_SECONDS: u16 = 60;
/// For frames from a client that has not logged in yet.
pub const HANDSHAKE_FRAME_MAX: usize = 16 * KIB;
pub const CONSUMERS_PER_CHANNEL: usize = 10_000;

pub const BODY_MAX: usize = 128 * MIB;
/// The announced sizes of the bodies that a connection's channels are in the middle of.
pub const PARTIAL_BODIES: usize = 2 * BODY_MAX;
/// What a connection's open transactions hold.
pub const UNCOMMITTED: usize = 2 * BODY_MAX;

/// The socket is not read while this much has been published and not yet stored.
pub const UNANSWERED_PUBLISHES: usize = 4 * MIB;
/// What a request is taken to cost beside its messages, so that tiny batches are bounded too.
pub const REQUEST_COST: usize = 256;
/// What a node keeps of the publishes of connections that end, or may end, during an alarm.
pub const SHELTER: usize = 256 * MIB;
/// The socket is not read while this much waits behind channels that wait for an answer.
pub const PARKED_FRAMES: usize = MIB;
/// The socket is not read while this much, deliveries apart, waits for the client to read it.
pub const UNREAD_REPLIES: usize = MIB;

pub const READ_SIZE: usize = 256 * KIB;
pub const BATCH_SIZE: usize = 256 * KIB;
/// Deliveries are turned into frames until this much waits to be written.
pub const WRITE_SIZE: usize = 256 * KIB;
/// From this size on, passing bytes by reference is cheaper than copying them.
pub const LARGE: usize = 32 * KIB;

/// What a connection's consumers may be sent ahead of the socket, shared out within the two bounds below.
pub const CONSUMER_WINDOWS: usize = 4 * MIB;
pub const CONSUMER_WINDOW_MAX: usize = MIB;
pub const CONSUMER_WINDOW_MIN: usize = 16 * KIB;
/// Takes the place of the lower bound until a consumer has been sent something.
pub const FIRST_WINDOW_MIN: usize = 256;
/// Beyond this, the messages by which consumers overdraw their windows go back to their queues.
pub const UNSENT_DELIVERIES: usize = 64 * MIB;

/// How long consumers that have their credit back may take to use it, before the next in line get theirs.
pub const TURN_WAIT: Duration = Duration::from_millis(50);
/// For a client without heartbeats to read anything, while it is not read for its unread replies.
pub const UNREAD_WAIT: Duration = Duration::from_secs(120);
/// How long a channel's shared prefetch is kept for consumers that lost a race for it.
pub const HEAD_START: Duration = Duration::from_millis(20);
/// Between looks for overdue acknowledgements. The longer one is also how soon a new policy is noticed.
pub const PATROL_INTERVAL_MIN: Duration = Duration::from_millis(50);
pub const PATROL_INTERVAL_MAX: Duration = Duration::from_secs(10);
pub const HANDSHAKE_WAIT: Duration = Duration::from_secs(10);
/// For a closing client's last publishes and operations, and again for its exclusive queues to go.
pub const SETTLE_WAIT: Duration = Duration::from_secs(10);
/// For a client to acknowledge that the broker closes its connection.
pub const CLOSE_OK_WAIT: Duration = Duration::from_secs(1);
/// For a client that has its `close-ok` to hang up first.
pub const HANG_UP_WAIT: Duration = Duration::from_millis(100);
pub const SHUTDOWN_WAIT: Duration = Duration::from_secs(3);
