//! Keys and tombstones over AMQP.

use lapin::types::{AMQPValue, FieldTable};
use serde_json::Value;

use crate::records::{number, offsets, table, text};
use crate::support::{Node, cluster};

fn value(key: &str) -> (FieldTable, Vec<u8>) {
    (table(&[("x-stream-key", text(key))]), Vec::new())
}

fn tombstone(key: &str) -> (FieldTable, Vec<u8>) {
    (table(&[("x-stream-key", text(key)), ("x-stream-tombstone", AMQPValue::Boolean(true))]), Vec::new())
}

fn is_clean(stream: &Value) -> bool {
    stream["cleaned_below"] == stream["next_offset"]
}

#[tokio::test(flavor = "multi_thread")]
async fn keyless_records_are_nacked_but_earlier_ones_stay() {
    let node = Node::start();
    let (client, keyless) = (node.client().await, || (FieldTable::default(), Vec::new()));
    client.stream("s", &[]).await;
    client.append("s", [keyless(), value("a"), keyless()]).await;
    let policy = r#"{"stream-cleanup-policy":"compact","stream-max-compaction-lag-ms":50}"#;
    node.ctl(&["set_policy", "compact", "^s$", policy]).success();

    let by_number = (table(&[("x-stream-key", AMQPValue::ShortShortInt(7))]), Vec::new());
    let verdicts = client.append("s", [by_number, keyless(), value("a"), keyless(), value("7")]).await;
    assert_eq!(verdicts, [true, false, true, false, true]);
    assert_eq!(node.wait_for_stream("s", "cleaning", is_clean)["records"], 4);
    assert_eq!(offsets(&mut client.reader("s", text("first")).await, 4).await, [0, 2, 4, 5]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tombstone_stays_until_a_node_that_was_down_has_had_it() {
    let mut nodes = cluster::<3>();
    let client = nodes[0].client().await;
    let arguments = [
        ("x-stream-cleanup-policy", text("compact")),
        ("x-stream-max-compaction-lag-ms", number(50)),
        ("x-stream-tombstone-retention-ms", number(0)),
    ];
    client.stream("s", &arguments).await;
    client.append("s", [value("gone"), value("kept")]).await;
    assert_eq!(offsets(&mut nodes[2].client().await.reader("s", text("first")).await, 2).await, [0, 1]);
    nodes[2].terminate();

    for round in [[tombstone("gone"), value("kept")], [value("other"), value("kept")]] {
        client.append("s", round).await;
        nodes[0].wait_for_stream("s", "cleaning", is_clean);
    }
    assert_eq!(offsets(&mut client.reader("s", text("first")).await, 3).await, [2, 4, 5]);

    nodes[2].up();
    nodes[0].wait_for_stream("s", "the tombstone to go", |stream| stream["records"] == 2);
    // The leader's word that all have cleaned comes before the others' last pass.
    let returned = nodes[2].client().await;
    let first = offsets(&mut returned.reader("s", text("first")).await, 1).await;
    assert!(first == [2] || first == [4], "{first:?}");
}
