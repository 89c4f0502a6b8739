//! The metrics of the node as a whole.

use leveret_broker::meta::QueueDef;
use leveret_broker::registry::Counter::{self, *};

use super::Scrape;
use super::page::{Labels, Page};
use crate::VERSION;
use crate::cluster::running_nodes;
use crate::stats::{DELIVERIES, Subject};
use crate::survey::is_majority;

const CHURN: [(&str, Counter, &str); 7] = [
    ("rabbitmq_connections_opened_total", ConnectionCreated, "Connections that completed their handshake"),
    ("rabbitmq_connections_closed_total", ConnectionClosed, "Connections that have ended"),
    ("rabbitmq_channels_opened_total", ChannelCreated, "Channels opened"),
    ("rabbitmq_channels_closed_total", ChannelClosed, "Channels that have ended"),
    ("rabbitmq_queues_declared_total", QueueDeclared, "Declarations of queues, new or not"),
    ("rabbitmq_queues_created_total", QueueCreated, "New queues declared through this node"),
    ("rabbitmq_queues_deleted_total", QueueDeleted, "Queues that were deleted while this node led them"),
];

/// Between `rabbitmq_global_messages_` and `_total`.
const MESSAGES: [(&str, &[Counter], &str); 14] = [
    ("received", &[Publish], "Messages published"),
    ("received_confirm", &[PublishToConfirm], "Messages published by clients that want confirms"),
    ("routed", &[Routed], "One for each queue that a message was routed to"),
    ("unroutable_dropped", &[DropUnroutable], "Messages that reached no queue and were dropped"),
    ("unroutable_returned", &[ReturnUnroutable], "Messages that reached no queue and were returned"),
    ("confirmed", &[Confirm], "Publishes answered with an ack"),
    ("delivered", &DELIVERIES, "Deliveries of all kinds"),
    ("delivered_consume_manual_ack", &[Deliver], "Deliveries to consumers that acknowledge"),
    ("delivered_consume_auto_ack", &[DeliverNoAck], "Deliveries to consumers that do not acknowledge"),
    ("delivered_get_manual_ack", &[Get], "Messages fetched by a get, to be acknowledged"),
    ("delivered_get_auto_ack", &[GetNoAck], "Messages fetched by a get, not to be acknowledged"),
    ("get_empty", &[GetEmpty], "Gets that found no message"),
    ("redelivered", &[Redeliver], "Deliveries marked as redelivered"),
    ("acknowledged", &[Ack], "Messages that consumers acknowledged"),
];

impl Scrape {
    pub(super) fn write_node(&self, page: &mut Page, endpoint: &str) {
        self.write_identity(page, endpoint);
        page.group("connection_churn_metrics");
        for (name, counter, help) in CHURN {
            page.metric(name, help).value(self.totals.get(&Subject::Node, counter));
        }
        self.write_usage(page);
        self.write_syncs(page);
        self.write_cluster(page);
        if !page.is_detailed() {
            self.write_globals(page);
        }
    }

    fn write_identity(&self, page: &mut Page, endpoint: &str) {
        let build = Labels::of(&[("rabbitmq_version", VERSION), ("product_name", "Leveret")]);
        page.metric_of_kind("rabbitmq_build_info", "gauge", "The product and its version").sample(&build, 1);
        let identity = Labels::of(&[
            ("rabbitmq_node", &self.node.name()),
            ("rabbitmq_cluster", self.topology.cluster_name()),
            ("rabbitmq_cluster_permanent_id", &self.node.cluster_id().to_string()),
            ("rabbitmq_endpoint", endpoint),
        ]);
        page.metric_of_kind("rabbitmq_identity_info", "gauge", "The node and its cluster").sample(&identity, 1);
    }

    fn write_usage(&self, page: &mut Page) {
        let (memory, (open, most)) = (self.node.memory(), self.node.descriptors());
        page.group("node_coarse_metrics");
        page.metric("rabbitmq_process_open_fds", "Open files and sockets").value(open);
        page.metric("rabbitmq_process_resident_memory_bytes", "Memory in use").value(memory.used);
        page.metric("rabbitmq_disk_space_available_bytes", "Free space for the data")
            .value(self.broker.free_disk_bytes());
        page.group("node_metrics");
        page.metric("rabbitmq_process_max_fds", "How many files and sockets may be open").value(most);
        page.metric("rabbitmq_resident_memory_limit_bytes", "Where the memory alarm goes on").value(memory.limit);
        page.metric("rabbitmq_disk_space_available_limit_bytes", "Where the disk alarm goes on")
            .value(self.broker.disk_limit_bytes());
        page.metric("rabbitmq_erlang_uptime_seconds", "Since the process started")
            .value(self.node.uptime().as_secs_f64());
    }

    fn write_syncs(&self, page: &mut Page) {
        let (vitals, mut count) = (self.broker.vitals(), 0);
        page.group("node_persister_metrics");
        let name = page.name_in_view("leveret_sync_duration_seconds");
        page.metric_of_kind(&name, "histogram", "How long the journal took to write and sync a batch");
        for (bound, more) in vitals.syncs() {
            count += more;
            let bound = bound.map_or("+Inf".to_owned(), |bound| bound.as_secs_f64().to_string());
            page.part("_bucket", &Labels::of(&[("le", &bound)]), count);
        }
        let seconds = vitals.sync_time().as_secs_f64();
        page.part("_sum", &Labels::default(), seconds);
        page.part("_count", &Labels::default(), count);
        page.metric("rabbitmq_io_sync_ops_total", "Syncs of the journal").value(count);
        page.metric("rabbitmq_io_sync_time_seconds_total", "Time spent writing and syncing the journal").value(seconds);
    }

    fn write_cluster(&self, page: &mut Page) {
        let (conditions, own) = (self.broker.conditions().borrow().clone(), self.broker.origin().node);
        let (running, members) = (running_nodes(&self.broker), || self.topology.members());
        let lacks_majority = |queue: &QueueDef| {
            let nodes = queue.placement.nodes();
            !is_majority(nodes.clone().filter(|node| running.contains(node)).count(), nodes.count())
        };
        let statuses = || self.led.iter().map(|(_, status)| status);
        page.group("cluster_metrics");
        page.metric("rabbitmq_alarms_memory_used_watermark", "1 while this node has a memory alarm")
            .value(u8::from(conditions.memory_alarms.contains(&own)));
        page.metric("rabbitmq_alarms_free_disk_space_watermark", "1 while this node has a disk alarm")
            .value(u8::from(conditions.disk_alarms.contains(&own)));
        page.metric("rabbitmq_unreachable_cluster_peers_count", "Members that this node cannot reach")
            .value(members().filter(|member| !running.contains(&member.id)).count());
        page.metric("leveret_cluster_members", "Members of the cluster, running or not").value(members().count());
        page.metric("leveret_has_majority", "1 while this node is in touch with a majority")
            .value(u8::from(conditions.has_majority));
        page.metric(
            "leveret_elections_won_total",
            "Times that this node became the leader of a queue or of the metadata",
        )
        .value(self.broker.vitals().elections_won());
        page.metric("leveret_queues_unavailable", "Queues of the cluster without a majority in this node's reach")
            .value(self.topology.queues().filter(|queue| !queue.is_hidden() && lacks_majority(queue)).count());
        page.metric("leveret_queues_degraded", "Queues led here with a member that is out of reach")
            .value(statuses().filter(|status| status.online.len() < status.members.len()).count());
        page.metric("leveret_max_replica_lag_entries", "The most log entries that a replica of a queue led here lacks")
            .value(statuses().flat_map(|status| &status.lag).map(|(_, lag)| *lag).max().unwrap_or(0));
    }

    fn write_globals(&self, page: &mut Page) {
        let protocol = Labels::of(&[("protocol", "amqp091")]);
        let total = |counter: &Counter| self.totals.get(&Subject::Node, *counter);
        for (name, counters, help) in MESSAGES {
            page.metric(&format!("rabbitmq_global_messages_{name}_total"), help)
                .sample(&protocol, counters.iter().map(total).sum::<u64>());
        }
        page.metric("leveret_messages_nacked_total", "Publishes answered with a nack").value(total(&Nack));
        let channels = || self.clients.iter().flat_map(|(_, channels)| channels);
        let publishers = channels().filter(|channel| self.totals.get(&Subject::Channel(channel.serial), Publish) > 0);
        let consumers: usize = channels().map(|channel| channel.consumers.len()).sum();
        page.metric("rabbitmq_global_publishers", "Open channels that have published")
            .sample(&protocol, publishers.count());
        page.metric("rabbitmq_global_consumers", "Consumers connected to this node").sample(&protocol, consumers);
        page.metric("rabbitmq_consumers", "Consumers connected to this node").value(consumers);
        page.metric("rabbitmq_channels", "Open channels").value(channels().count());
        page.metric("rabbitmq_connections", "Open connections").value(self.clients.len());
        page.metric("leveret_connections_blocked", "Connections that wait for the end of an alarm")
            .value(self.clients.iter().filter(|(connection, _)| connection.is_blocked()).count());
        page.metric("rabbitmq_queues", "Queues that this node leads").value(self.led.len());
    }
}
