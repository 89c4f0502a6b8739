//! Moves messages between queues and brokers, at least once and in order.
//!
//! A pump takes batches from a source, gives them to a sink, and acknowledges what the sink has confirmed. Each end is
//! either this broker (`local`) or any AMQP 0-9-1 broker (`remote`). Shovels and migrations are built from these.

mod endpoint;
mod local;
pub mod migration;
mod pump;
mod remote;
pub mod shovel;

use leveret_broker::node::Node;

/// Runs this node's share of the shovels whenever it serves.
pub async fn run(node: Node) {
    loop {
        let (broker, stop) = node.next_run().await;
        shovel::supervise(broker, stop).await;
    }
}
