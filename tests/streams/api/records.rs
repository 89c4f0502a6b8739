//! Appending lines, reading records, and moving positions.

use super::*;

#[track_caller]
fn read(node: &Node, query: &str) -> (Value, Value) {
    let answer = get(node, &format!("s/records?{query}"));
    (column(&answer["records"], "offset"), answer["next_offset"].clone())
}

#[test]
fn records_are_read_by_offset_time_and_key() {
    let node = Node::start();
    declare(&node, "s", json!({}));
    let stored = node.post_text("/api/streams/%2f/s/lines?separator=%3A%3A&tombstone=", "a::1::2\r\n\nb::é\na::\nc::4");
    assert_eq!(stored, (200, json!({ "stored": 4 })));
    let records = get(&node, "s/records")["records"].take();
    assert_eq!(column(&records, "key"), json!(["a", "b", "a", "c"]));
    assert_eq!(column(&records, "payload"), json!(["1::2", "é", "", "4"]));
    assert_eq!(column(&records, "tombstone"), json!([false, false, true, false]));
    assert_eq!(records[0]["properties"], json!({ "delivery_mode": 2, "headers": { "x-stream-key": "a" } }));
    let cut = &get(&node, "s/records?encoding=base64&truncate=1")["records"][0];
    assert_eq!([&cut["key"], &cut["payload"], &cut["payload_bytes"]], [&json!("YQ=="), &json!("MQ=="), &json!(4)]);

    for (query, offsets, next) in [
        ("from=1&count=2", json!([1, 2]), 3),
        ("from=1h", json!([0, 1, 2, 3]), 4),
        ("from=2001-02-03T04:05:06+01:00&count=1", json!([0]), 1),
        ("from=2999-01-01T00:00:00Z", json!([]), 4),
        ("from=next&wait=1", json!([]), 4),
        ("from=9", json!([]), 9),
        ("key=a", json!([0, 2]), 4),
        ("key=YQ==&key_encoding=base64&count=1", json!([0]), 1),
    ] {
        assert_eq!(read(&node, query), (offsets, json!(next)), "{query}");
    }
    for (query, cause) in [("from=soon", "expected first"), ("partition=t", "no partition 't'"), ("count=0", "count")] {
        assert_refused(&node, "GET", &format!("s/records?{query}"), Value::Null, cause);
    }
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| read(&node, "from=4&key=e&wait=30000"));
        produce(&node, "s", "d,5\ne,6");
        assert_eq!(waiting.join().unwrap(), (json!([5]), json!(6)));
    });
}

#[test]
fn lines_keep_their_order_and_their_key_picks_the_partition() {
    let node = Node::start();
    declare(&node, "s", json!({ "partitions": 15 }));
    produce(&node, "s", &String::from_iter((0..25_000).map(|number| format!("TT0124,{number}\n"))));
    let (mut from, mut payloads) = (json!(0), Vec::new());
    while payloads.len() < 25_000 {
        let mut page = get(&node, &format!("s/records?key=TT0124&count=99999&from={from}"));
        assert_eq!((&page["partition"], &page["end_offset"]), (&json!("s-10"), &json!(25_000)));
        payloads.extend(page["records"].as_array().unwrap().iter().map(|record| record["payload"].clone()));
        from = page["next_offset"].take();
    }
    assert!(payloads.into_iter().eq((0..25_000).map(|number| number.to_string())));
    assert_refused(&node, "GET", "s/records", Value::Null, "has 15 partitions");

    declare(&node, "keyless", json!({ "partitions": 4 }));
    assert_eq!(node.post_text("/api/streams/%2f/keyless/lines", "a\nb\nc\n").1["stored"], 3);
    assert!(column(&get(&node, "keyless")["partitions"], "records").as_array().unwrap().contains(&json!(3)));
}

#[test]
fn bad_lines_store_nothing() {
    let node = Node::start();
    declare(&node, "s", json!({ "arguments": { "x-stream-cleanup-policy": "compact" } }));
    declare(&node, "routed", json!({ "arguments": { "x-stream-key-source": "routing-key" } }));
    let late_fault = "key,value\n".repeat(50_000) + "\r\nnone\nk,v";
    for (path, text, cause) in [
        ("s/lines?separator=,&first_line=101", &*late_fault, "line 50102 has no separator \",\""),
        ("s/lines?separator=,", &format!("{},v", "k".repeat(20_000)), "line 1 has a key of over"),
        ("s/lines", "a", "is compacted, so each record needs a key"),
        ("s/lines?separator=", "a", "cannot be empty"),
        ("s/lines?tombstone=x", "a", "a tombstone needs a key"),
        ("routed/lines?separator=,", "k,v", "from the routing key"),
    ] {
        let (status, answer) = node.post_text(&format!("/api/streams/%2f/{path}"), text);
        assert!(status == 400 && answer["reason"].as_str().unwrap().contains(cause), "{path}: {answer}");
    }
    assert_eq!(get(&node, "s")["partitions"][0]["next_offset"], 0);
}

#[test]
fn positions_are_reset_on_one_partition_or_on_all() {
    let node = Node::start();
    declare(&node, "s", json!({ "partitions": 2 }));
    produce(&node, "s-0", "a,1\nb,2\nc,3");
    produce(&node, "s-1", "d,4");
    let lags = || {
        let positions = column(&get(&node, "s")["partitions"], "positions");
        json!([positions[0][0]["lag"], positions[1][0]["lag"]])
    };
    for (body, expected) in [
        (json!({ "to": "first" }), [3, 1]),
        (json!({ "to": "next" }), [0, 0]),
        (json!({ "to": 2, "partition": "s-0" }), [1, 0]),
        (json!({ "to": "1h" }), [3, 1]),
    ] {
        expect(&node, 204, "PUT", "s/positions/c", body);
        assert_eq!(lags(), json!(expected));
    }
    assert_refused(&node, "PUT", "s/positions/c", json!({ "to": "2" }), "'s-1' ends at 1");
    expect(&node, 204, "DELETE", "s/positions/c?partition=s-1", Value::Null);
    assert_eq!(lags(), json!([3, null]));
    [204, 404].into_iter().for_each(|status| drop(expect(&node, status, "DELETE", "s/positions/c", Value::Null)));
}
