//! The newest record of a key, through all that can make an index wrong.

use std::fs;
use std::path::PathBuf;

use super::*;
use crate::support::wait_until;

/// Enough to be indexed, where less is searched.
fn fill(node: &Node, value: &str) {
    produce(node, "s", &String::from_iter((0..400).map(|key| format!("{key},{value:>1000}\n"))));
}

#[track_caller]
fn latest(node: &Node, key: &str) -> Option<String> {
    let (status, answer) = node.http("GET", &format!("/api/streams/%2f/s/latest?key={key}"), None);
    assert!(matches!(status, 200 | 404), "{answer}");
    answer["record"]["payload"].as_str().map(|payload| payload.trim().to_owned())
}

fn index(node: &Node) -> PathBuf {
    node.data_dir().join("key-index")
}

#[test]
fn the_index_follows_the_stream_and_goes_with_it() {
    let mut node = Node::start();
    declare(&node, "s", json!({}));
    produce(&node, "s", "early,1\ngone,2");
    assert_eq!((latest(&node, "early").as_deref(), index(&node).exists()), (Some("1"), false));
    fill(&node, "a");
    assert_eq!((latest(&node, "early").as_deref(), index(&node).exists()), (Some("1"), true));
    produce(&node, "s", "early,3\ngone,-\n7,-\n7,back");
    let found = |node: &Node| json!(["early", "gone", "7", "never"].map(|key| latest(node, key)));
    assert_eq!(found(&node), json!(["3", null, "back", null]));
    fill(&node, "b");
    assert_eq!(found(&node), json!(["3", null, "b", null]));

    node.kill();
    node.up();
    assert!(!index(&node).exists());
    assert_eq!(found(&node), json!(["3", null, "b", null]));

    expect(&node, 204, "PATCH", "s", json!({ "set": { "stream-key-source": "routing-key" } }));
    assert_eq!([latest(&node, "early"), latest(&node, "s")], [None, Some("b".into())]);
    expect(&node, 204, "DELETE", "s", Value::Null);
    declare(&node, "s", json!({}));
    fill(&node, "c");
    assert_eq!(found(&node), json!([null, null, "c", null]));
    assert!(!node.settled_log().contains("index of keys"), "{}", node.log());
    expect(&node, 204, "DELETE", "s", Value::Null);
    wait_until("the index to go", || !index(&node).exists());
}

#[test]
fn a_key_stays_deleted_when_its_tombstone_went_unseen() {
    let node = Node::start();
    let arguments = json!({
        "x-stream-cleanup-policy": "compact", "x-stream-segment-ms": 1, "x-stream-min-dirty-ratio": 0,
        "x-stream-tombstone-retention-ms": 1,
    });
    declare(&node, "s", json!({ "arguments": arguments }));
    produce(&node, "s", "gone,1\nkept,2");
    fill(&node, "a");
    assert_eq!(latest(&node, "gone").as_deref(), Some("1"));
    produce(&node, "s", "gone,-");
    wait_until("the tombstone to be removed", || {
        produce(&node, "s", "roll,on");
        get(&node, "s/records?key=gone")["records"] == json!([])
    });
    assert_eq!(latest(&node, "gone"), None);
    fill(&node, "b");
    assert_eq!(json!(["gone", "kept", "0"].map(|key| latest(&node, key))), json!([null, "2", "b"]));
}

#[test]
fn an_expired_value_is_not_found() {
    let node = Node::start();
    declare(&node, "s", json!({ "arguments": { "x-stream-segment-ms": 1 } }));
    produce(&node, "s", "old,1");
    fill(&node, "a");
    assert_eq!(latest(&node, "old").as_deref(), Some("1"));
    expect(&node, 204, "PATCH", "s", json!({ "set": { "max-length-bytes": 100_000 } }));
    wait_until("retention", || {
        fill(&node, "b");
        get(&node, "s")["partitions"][0]["first_offset"] != 0
    });
    assert_eq!([latest(&node, "old"), latest(&node, "399")], [None, Some("b".into())]);
}

#[test]
fn lookups_outlast_a_damaged_store_and_a_full_disk() {
    let mut node = Node::start();
    declare(&node, "s", json!({}));
    fill(&node, "a");
    fs::create_dir(index(&node)).unwrap();
    ["conf", "db"].into_iter().for_each(|name| fs::write(index(&node).join(name), [0xa5; 4096]).unwrap());
    assert_eq!(latest(&node, "3").as_deref(), Some("a"));
    wait_until("the store to go", || node.log().contains("discarding the index of keys") && !index(&node).exists());
    wait_until("a new store", || latest(&node, "4").as_deref() == Some("a") && index(&node).exists());

    node.terminate();
    node.up_with("disk_free_limit.absolute = 1000000GB");
    assert_eq!((latest(&node, "5").as_deref(), index(&node).exists()), (Some("a"), false));
}
