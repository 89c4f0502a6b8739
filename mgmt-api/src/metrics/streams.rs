//! The metrics of the streams that this node leads, and of their consumers' stored positions.

use leveret_broker::engine::api::QueueStatus;
use leveret_broker::stream::{Position, StreamStatus};

use super::page::{Gauge, Labels, Page};

const SIZES: [Gauge<StreamStatus>; 5] = [
    ("leveret_stream_records", |it| it.records, "Records that a stream still has"),
    ("leveret_stream_stored_bytes", |it| it.stored_bytes, "What the records take on the leader"),
    ("leveret_stream_raw_bytes", |it| it.raw_bytes, "What they would take without compression"),
    ("leveret_stream_dirty_bytes", |it| it.dirty_bytes, "Closed segments that compaction has yet to clean"),
    ("leveret_stream_cleaning", |it| it.is_cleaning.into(), "1 while a stream is being compacted"),
];

/// These and the next make no sense as sums.
const OFFSETS: [Gauge<StreamStatus>; 4] = [
    ("leveret_stream_first_offset", |it| it.first_offset, "Where a stream begins"),
    ("leveret_stream_next_offset", |it| it.next_offset, "The offset that its next record will have"),
    ("leveret_stream_cleaned_offset", |it| it.cleaned_below, "Compaction has cleaned what is below this"),
    (
        "leveret_stream_last_cleaned_timestamp_seconds",
        |it| it.last_cleaned_at.unwrap_or(0) / 1000,
        "When compaction last finished a pass, or 0",
    ),
];

const POSITIONS: [Gauge<Position>; 3] = [
    ("leveret_stream_consumer_offset", |it| it.offset, "The next offset that a named consumer reads"),
    ("leveret_stream_consumer_lag", |it| it.lag, "Offsets from there to the end of the stream"),
    ("leveret_stream_consumer_readers", |it| it.readers.into(), "Consumers that read under the name now"),
];

pub fn write(page: &mut Page, led: &[(Labels, &QueueStatus)]) {
    let streams = led.iter().filter_map(|(labels, status)| Some((labels.clone(), status.stream.as_deref()?)));
    let streams: Vec<_> = streams.collect();
    page.group("queue_metrics");
    page.metric("rabbitmq_stream_segments", "Segments of a stream").each(&streams, |it| it.segments);
    page.group("stream_metrics");
    page.gauges(&SIZES, &streams);
    if !page.is_aggregated() {
        page.gauges(&OFFSETS, &streams);
    }
    if !page.group("stream_consumer_metrics") {
        return;
    }
    let highest_lag = |stream: &StreamStatus| stream.positions.iter().map(|it| it.lag).max().unwrap_or(0);
    page.metric("rabbitmq_stream_consumer_max_offset_lag", "The highest lag of a stored position");
    if page.is_aggregated() {
        return page.value(streams.iter().map(|(_, stream)| highest_lag(stream)).max().unwrap_or(0));
    }
    page.each(&streams, |stream| highest_lag(stream));
    let mut positions = Vec::new();
    for (labels, stream) in &streams {
        positions.extend(stream.positions.iter().map(|position| (labels.with("consumer", &position.name), position)));
    }
    page.gauges(&POSITIONS, &positions);
}
