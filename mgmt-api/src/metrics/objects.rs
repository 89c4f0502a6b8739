//! The metrics of queues, exchanges, channels and connections: for each, or in sum.

use leveret_broker::engine::api::QueueStatus;
use leveret_broker::meta::QueueDef;
use leveret_broker::registry::Counter::{self, *};

use super::page::{Gauge, Labels, Page};
use super::{Scrape, streams};
use crate::stats::Subject;
use crate::survey::messages;

const LENGTHS: [Gauge<QueueStatus>; 3] = [
    ("rabbitmq_queue_messages_ready", |it| it.ready, "Messages ready for delivery"),
    ("rabbitmq_queue_messages_unacked", |it| it.unacknowledged, "Messages delivered and not yet acknowledged"),
    ("rabbitmq_queue_messages", messages, "Ready, unacknowledged and delayed messages"),
];

const CONTENTS: [Gauge<QueueStatus>; 3] = [
    ("rabbitmq_queue_messages_bytes", |it| it.message_bytes, "The size of the messages' bodies"),
    ("leveret_queue_messages_delayed", |it| it.delayed, "Messages that wait for their delay or their retry"),
    (
        "leveret_queue_dead_letters_pending",
        |it| it.dead_letters_pending,
        "Dead letters that their targets have yet to confirm",
    ),
];

/// Between `rabbitmq_queue_` or `rabbitmq_channel_` and `_total`, as are the next.
const CONSUMING: [(&str, Counter, &str); 7] = [
    ("get_ack", Get, "Messages fetched by a get, to be acknowledged"),
    ("get", GetNoAck, "Messages fetched by a get, not to be acknowledged"),
    ("get_empty", GetEmpty, "Gets that found no message"),
    ("messages_delivered_ack", Deliver, "Deliveries to consumers that acknowledge"),
    ("messages_delivered", DeliverNoAck, "Deliveries to consumers that do not acknowledge"),
    ("messages_redelivered", Redeliver, "Deliveries marked as redelivered"),
    ("messages_acked", Ack, "Messages that consumers acknowledged"),
];

const PUBLISHING: [(&str, Counter, &str); 4] = [
    ("messages_published", Publish, "Messages published"),
    ("messages_confirmed", Confirm, "Publishes answered with an ack"),
    ("messages_unroutable_returned", ReturnUnroutable, "Messages that reached no queue and were returned"),
    ("messages_unroutable_dropped", DropUnroutable, "Messages that reached no queue and were dropped"),
];

const BYTES: [(&str, Counter, &str); 2] =
    [("incoming_bytes", BytesReceived, "Bytes of AMQP received"), ("outgoing_bytes", BytesSent, "Bytes of AMQP sent")];

/// The aggregated view has no use for labels.
pub fn labels(page: &Page, pairs: &[(&str, &str)]) -> Labels {
    if page.is_aggregated() { Labels::default() } else { Labels::of(pairs) }
}

fn queue_labels(page: &Page, queue: &QueueDef) -> Labels {
    labels(page, &[("vhost", &queue.vhost), ("queue", &queue.name)])
}

impl Scrape {
    pub(super) fn write_objects(&self, page: &mut Page) {
        let led = self.led.iter().filter(|(queue, _)| page.shows_vhost(&queue.vhost));
        let led: Vec<_> = led.map(|(queue, status)| (queue_labels(page, queue), status)).collect();
        write_queue_gauges(page, &led);
        streams::write(page, &led);
        if !page.is_aggregated() {
            self.write_queue_particulars(page, &led);
        }
        self.write_queue_counts(page);
        self.write_flows(page);
        self.write_exchanges(page);
        self.write_channels(page);
        self.write_connections(page);
        if page.is_detailed() {
            self.write_definitions(page);
        }
    }

    /// A sum is the node's own count, which does not fall when one of the objects goes.
    fn write_counts(
        &self,
        page: &mut Page,
        kind: &str,
        counts: &[(&str, Counter, &str)],
        objects: &[(Labels, Subject)],
    ) {
        for &(name, counter, help) in counts {
            page.metric(&format!("rabbitmq_{kind}_{name}_total"), help);
            match page.is_aggregated() {
                true => page.value(self.totals.get(&Subject::Node, counter)),
                false => page.each(objects, |subject| self.totals.get(subject, counter)),
            }
        }
    }

    /// What makes no sense as a sum.
    fn write_queue_particulars(&self, page: &mut Page, led: &[(Labels, &QueueStatus)]) {
        if page.group("queue_metrics") {
            page.metric(
                "leveret_queue_messages_dropped_total",
                "Messages that left unacknowledged, since the declaration",
            );
            for (labels, status) in led {
                status.dropped.iter().for_each(|(why, count)| page.sample(&labels.with("reason", why.name()), count));
            }
        }
        if page.group("replica_metrics") {
            page.metric("leveret_queue_members", "Copies that count towards a majority")
                .each(led, |it| it.members.len() as u64);
            page.metric("leveret_queue_members_online", "Members in the leader's reach")
                .each(led, |it| it.online.len() as u64);
            page.metric("leveret_queue_replica_lag_entries", "Committed log entries that a replica lacks");
            for (labels, status) in led {
                for (member, lag) in status.lag.iter().filter_map(|(id, lag)| Some((self.topology.member(*id)?, lag))) {
                    page.sample(&labels.with("replica", &member.name), lag);
                }
            }
        }
        if ["queue_coarse_metrics", "queue_consumer_count", "queue_metrics"].into_iter().any(|name| page.group(name)) {
            page.metric("rabbitmq_queue_info", "The type of each queue that this node leads");
            for (queue, _) in &self.led {
                let kind = format!("rabbit_{}_queue", queue.kind.name());
                if page.shows_vhost(&queue.vhost) {
                    page.sample(&queue_labels(page, queue).with("queue_type", &kind).with("membership", "leader"), 1);
                }
            }
        }
    }

    fn write_queue_counts(&self, page: &mut Page) {
        let queues = self.topology.queues().filter(|queue| page.shows_vhost(&queue.vhost));
        let used = queues.filter(|queue| self.totals.has(&Subject::Queue(queue.id)));
        let used: Vec<_> = used.map(|queue| (queue_labels(page, queue), Subject::Queue(queue.id))).collect();
        page.group("queue_delivery_metrics");
        self.write_counts(page, "queue", &CONSUMING, &used);
        // What is a publish to a queue is a routed copy to the node.
        let published =
            [("messages_published", if page.is_aggregated() { Routed } else { Publish }, "Messages routed to a queue")];
        page.group("channel_queue_exchange_metrics");
        self.write_counts(page, "queue", &published, &used);
        page.group("queue_exchange_metrics");
        self.write_counts(page, "queue_exchange", &published, &used);
    }

    fn write_exchanges(&self, page: &mut Page) {
        let mut used = Vec::new();
        for vhost in self.topology.vhosts().filter(|vhost| page.shows_vhost(&vhost.name)) {
            let names = vhost.exchanges().map(|exchange| &*exchange.def.name).chain([""]);
            for (name, subject) in names.map(|name| (name, Subject::exchange(vhost, name))) {
                if self.totals.has(&subject) {
                    used.push((labels(page, &[("vhost", &vhost.name), ("exchange", name)]), subject));
                }
            }
        }
        page.group("exchange_metrics");
        self.write_counts(page, "exchange", &PUBLISHING[..1], &used);
    }

    fn write_channels(&self, page: &mut Page) {
        let mut open = Vec::new();
        for (connection, channels) in self.clients.iter().filter(|(it, _)| page.shows_vhost(&it.info.vhost)) {
            for channel in channels {
                let name = crate::channels::name(&connection.info.name(), channel.number);
                open.push((labels(page, &[("channel", &name), ("vhost", &connection.info.vhost)]), channel));
            }
        }
        page.group("channel_metrics");
        page.metric("rabbitmq_channel_consumers", "Consumers on a channel").each(&open, |it| it.consumers.len() as u64);
        page.metric("rabbitmq_channel_messages_unacked", "Deliveries not yet acknowledged")
            .each(&open, |it| it.unacknowledged);
        page.metric("rabbitmq_channel_messages_unconfirmed", "Publishes not yet confirmed")
            .each(&open, |it| it.unconfirmed);
        page.metric("rabbitmq_consumer_prefetch", "The limit for each new consumer")
            .each(&open, |it| it.prefetch.into());
        page.metric("rabbitmq_channel_prefetch", "The limit for a whole channel")
            .each(&open, |it| it.global_prefetch.into());
        let open: Vec<_> =
            open.into_iter().map(|(labels, channel)| (labels, Subject::Channel(channel.serial))).collect();
        page.group("channel_exchange_metrics");
        self.write_counts(page, "channel", &PUBLISHING, &open);
        page.group("channel_queue_metrics");
        self.write_counts(page, "channel", &CONSUMING, &open);
    }

    fn write_connections(&self, page: &mut Page) {
        let open = self.clients.iter().map(|(connection, _)| connection).filter(|it| page.shows_vhost(&it.info.vhost));
        // RabbitMQ's label for a connection is `channel` too.
        let open: Vec<_> =
            open.map(|it| (labels(page, &[("channel", &it.info.name()), ("vhost", &it.info.vhost)]), it)).collect();
        page.group("connection_metrics");
        page.metric("rabbitmq_connection_channels", "Channels on a connection")
            .each(&open, |it| it.channel_count() as u64);
        let open: Vec<_> = open.into_iter().map(|(labels, it)| (labels, Subject::Connection(it.info.client))).collect();
        page.group("connection_coarse_metrics");
        self.write_counts(page, "connection", &BYTES, &open);
    }

    /// The same on every node.
    fn write_definitions(&self, page: &mut Page) {
        let vhosts: Vec<_> = self.topology.vhosts().filter(|vhost| page.shows_vhost(&vhost.name)).collect();
        page.group("vhost_status");
        page.metric_of_kind("rabbitmq_cluster_vhost_status", "gauge", "1 for each vhost");
        vhosts.iter().for_each(|vhost| page.sample(&Labels::of(&[("vhost", &vhost.name)]), 1));
        for (group, name, help, counts_bindings) in [
            ("exchange_names", "rabbitmq_cluster_exchange_name", "1 for each exchange", false),
            ("exchange_bindings", "rabbitmq_cluster_exchange_bindings", "Bindings from an exchange", true),
        ] {
            if !page.group(group) {
                continue;
            }
            page.metric_of_kind(name, "gauge", help);
            for (vhost, exchange) in vhosts.iter().flat_map(|vhost| vhost.exchanges().map(move |it| (vhost, &it.def))) {
                let pairs = [("vhost", &*vhost.name), ("exchange", &exchange.name), ("type", exchange.kind.name())];
                page.sample(
                    &Labels::of(&pairs),
                    if counts_bindings { vhost.bindings_from(&exchange.name).count() } else { 1 },
                );
            }
        }
    }
}

fn write_queue_gauges(page: &mut Page, led: &[(Labels, &QueueStatus)]) {
    page.group("queue_coarse_metrics");
    page.gauges(&LENGTHS, led);
    if ["queue_consumer_count", "queue_metrics"].into_iter().any(|name| page.group(name)) {
        page.metric("rabbitmq_queue_consumers", "Consumers of a queue, on any node")
            .each(led, |it| it.consumers.into());
    }
    page.group("queue_metrics");
    page.gauges(&CONTENTS, led);
}
