//! Definitions, queues and streams of every kind, for one vhost. Every password is made up, and guards nothing.

use serde_json::{Value, json};

use crate::api::Vhost;
use crate::support::wait_until;

/// In the name of each queue that changes once its deadlines pass.
pub const TIMED: &str = "timed";
pub const TEN_YEARS: u64 = 3650 * 24 * 3600 * 1000;
/// Begin the names of queues. A policy mirrors the last.
pub const KINDS: [&str; 3] = ["local", "quorum", "mirrored"];
pub const PASSWORD: &str = "fixture";
const HASHES: [&str; 3] = ["sha256", "sha512", "md5"];

pub fn define(vhost: Vhost) {
    define_access(vhost);
    define_settings(vhost);
    define_routing(vhost);
}

fn define_access(vhost: Vhost) {
    let details = json!({ "description": "Grüße", "tags": "a,b", "default_queue_type": "classic" });
    vhost.put("vhosts/~", details);
    vhost.post("vhosts/~/deletion/protection", Value::Null);
    vhost.put("vhost-limits/~/max-queues", json!({ "value": 500 }));
    vhost.put("vhost-limits/~/max-connections", json!({ "value": 50 }));
    vhost.delete("vhost-limits/~/max-connections");
    let rights = json!({ "configure": "^a", "write": ".*", "read": "" });
    let topic_rights = json!({ "exchange": "amq.topic", "write": "^{username}", "read": ".*" });
    for user in HASHES.into_iter().chain(["gone"]) {
        let algorithm = format!("rabbit_password_hashing_{}", if user == "gone" { "md5" } else { user });
        let body = json!({ "password": PASSWORD, "hashing_algorithm": algorithm, "tags": "monitoring,flows" });
        vhost.put(&format!("users/~-{user}"), body);
        vhost.put(&format!("permissions/~/~-{user}"), rights.clone());
        vhost.put(&format!("topic-permissions/~/~-{user}"), topic_rights.clone());
    }
    vhost.put("users/~-no-password", json!({ "password_hash": "", "tags": "" }));
    vhost.put("user-limits/~-md5/max-channels", json!({ "value": 7 }));
    vhost.put("user-limits/~-md5/max-connections", json!({ "value": 8 }));
    vhost.put("vhosts/~-gone", json!({}));
    for path in ["topic-permissions/~/~-gone", "permissions/~/~-gone", "users/~-gone", "vhosts/~-gone"] {
        vhost.delete(path);
    }
}

fn define_settings(vhost: Vhost) {
    vhost.put("cluster-name", json!({ "name": vhost.path("named with the ~") }));
    let policy = |pattern, to, definition| json!({ "pattern": pattern, "apply-to": to, "definition": definition });
    vhost.put("policies/~/mirrors", policy("^mirrored", "classic_queues", json!({ "ha-mode": "all" })));
    vhost.put("policies/~/spare", policy("^direct$", "exchanges", json!({ "alternate-exchange": "fanout" })));
    vhost.put("operator-policies/~/cap", policy("^quorum", "quorum_queues", json!({ "max-length": 1000 })));
    vhost.put("global-parameters/~", json!({ "value": { "list": [1, 2.5, null] } }));
    for (path, body) in [
        ("policies/~/gone", policy("^gone", "streams", json!({ "max-age": "1D" }))),
        ("operator-policies/~/gone", policy("^gone", "queues", json!({ "max-length": 1 }))),
        ("global-parameters/gone", json!({ "value": 1 })),
    ] {
        vhost.put(path, body);
        vhost.delete(path);
    }
    ["shovel.in", "shovel.out"].into_iter().for_each(|queue| vhost.declare(queue, json!({})));
    let uri = vhost.path("amqp:///~");
    let shovel = json!({ "src-uri": uri, "src-queue": "shovel.in", "dest-uri": uri, "dest-queue": "shovel.out" });
    vhost.put("parameters/shovel/~/shovel", json!({ "value": shovel }));
    // An import is stored as several changes in one.
    let imported = json!({ "name": "imported", "arguments": {} });
    vhost.post("definitions/~", json!({ "queues": [imported] }));
}

fn define_routing(vhost: Vhost) {
    vhost.declare("routed", json!({}));
    let every_value = json!({ "x-match": "any", "text": "a", "n": -1, "f": 0.5, "b": true, "l": [1], "t": { "a": 1 } });
    for (name, arguments, key, filter) in [
        ("direct", json!({}), "key", json!({})),
        ("fanout", json!({}), "", json!({})),
        ("topic", json!({ "alternate-exchange": "fanout" }), "a.*.#", json!({})),
        ("headers", json!({}), "", every_value),
        ("x-consistent-hash", json!({}), "3", json!({})),
        ("x-delayed-message", json!({ "x-delayed-type": "direct" }), "key", json!({})),
    ] {
        vhost.put(&format!("exchanges/~/{name}"), json!({ "type": name, "durable": true, "arguments": arguments }));
        vhost.post(&format!("bindings/~/e/{name}/q/routed"), json!({ "routing_key": key, "arguments": filter }));
    }
    for name in ["inner", "gone"] {
        let exchange = json!({ "type": "fanout", "durable": true, "internal": true, "auto_delete": name == "inner" });
        vhost.put(&format!("exchanges/~/{name}"), exchange);
        vhost.post(&format!("bindings/~/e/direct/e/{name}"), json!({ "routing_key": name }));
    }
    vhost.declare("gone", json!({}));
    vhost.send("gone", "gone", json!({}));
    ["bindings/~/e/direct/e/gone/gone", "exchanges/~/gone", "queues/~/gone"]
        .into_iter()
        .for_each(|it| vhost.delete(it));
}

/// A queue for each feature.
pub fn fill_queues(vhost: Vhost, kind: &str) {
    let declare = |feature: &str, mut arguments: Value| {
        arguments["x-queue-type"] = json!(if kind == "quorum" { "quorum" } else { "classic" });
        let queue = format!("{kind}.{feature}");
        vhost.declare(&queue, arguments);
        queue
    };
    let send = |queue: &str, payloads: &[&str]| payloads.iter().for_each(|it| vhost.send(queue, it, json!({})));

    let plain = declare("plain", json!({}));
    send(&plain, &["acknowledged", "", "Grüße"]);
    vhost.take(&plain, "ack_requeue_false");
    let properties = json!({
        "content_type": "text/plain", "content_encoding": "utf-8", "priority": 1, "correlation_id": "c", "reply_to": "r",
        "message_id": "m", "timestamp": 1_700_000_000, "type": "t", "user_id": "guest", "app_id": "a",
        "headers": { "text": "a", "n": -1, "f": 0.5, "b": true, "l": [1, "a"], "t": { "a": 1 } },
    });
    vhost.publish("amq.default", &plain, "with every property", properties);

    let ranked = declare("priorities", json!({ "x-max-priority": 3 }));
    for priority in [1, 3, 0, 3] {
        vhost.publish("amq.default", &ranked, &format!("priority {priority}"), json!({ "priority": priority }));
    }

    let returned = declare("returned", json!({ "x-delivery-limit": 10 }));
    send(&returned, &["came back twice"]);
    for _ in 0..2 {
        wait_until("the message", || !vhost.take(&returned, "reject_requeue_true").is_null());
    }

    let dead = declare("dead", json!({}));
    let to_dead = json!({ "x-max-length": 1, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": dead });
    let dying = declare("dying", to_dead);
    send(&dying, &["overflowed", "rejected"]);
    vhost.expect(&dead, &["overflowed"]);
    vhost.take(&dying, "reject_requeue_false");
    vhost.expect(&dead, &["overflowed", "rejected"]);

    // Their dead letters match no queue. One is dropped, and the other kept until there is such a queue.
    for (feature, strategy) in [("careless", "at-most-once"), ("careful", "at-least-once")] {
        let arguments = json!({
            "x-dead-letter-exchange": "", "x-dead-letter-routing-key": format!("{kind}.{feature}.target"),
            "x-dead-letter-strategy": strategy,
        });
        let queue = declare(feature, arguments);
        send(&queue, &["had nowhere to go"]);
        vhost.take(&queue, "reject_requeue_false");
    }

    let purged = declare("purged", json!({}));
    send(&purged, &["purged"]);
    vhost.delete(&format!("queues/~/{purged}/contents"));

    let unique = declare("timed.unique", json!({ "x-message-deduplication": true, "x-cache-ttl": TEN_YEARS }));
    ["first", "repeat"].iter().for_each(|it| vhost.send(&unique, it, json!({ "x-deduplication-header": "seen" })));

    let waiting =
        json!({ "x-message-ttl": TEN_YEARS, "x-delayed-retry-type": "all", "x-delayed-retry-min": TEN_YEARS });
    let waiting = declare("timed.waiting", waiting);
    send(&waiting, &["waits for its retry", "waits for its expiry"]);
    vhost.take(&waiting, "reject_requeue_true");
    vhost.post(&format!("bindings/~/e/x-delayed-message/q/{waiting}"), json!({ "routing_key": waiting }));
    vhost.publish("x-delayed-message", &waiting, "waits for its delay", json!({ "headers": { "x-delay": TEN_YEARS } }));
}

/// So many bytes that tell their number and their place, and still take little room in the archive.
pub fn long_text(number: usize, bytes: usize) -> String {
    (0..bytes / 4096).map(|page| format!("{:.<4096}", format!("{number}/{page}"))).collect()
}

pub fn fill_streams(vhost: Vhost) {
    let declare = |name: &str, arguments| vhost.put(&format!("streams/~/{name}"), json!({ "arguments": arguments }));
    let append = |name: &str, lines: &str| {
        let path = vhost.path(&format!("/api/streams/~/{name}/lines?separator=,&tombstone=deleted"));
        assert_eq!(vhost.node.post_text(&path, lines).0, 200);
    };
    let until = |name: &str, holds: fn(&Value) -> bool| {
        wait_until(name, || holds(&vhost.get(&format!("streams/~/{name}"))["partitions"][0]));
    };

    let codecs = ["gzip", "lz4", "snappy", "zstd"];
    for codec in codecs {
        declare(codec, json!({ "x-stream-compression": codec }));
        (0..3).for_each(|number| append(codec, &format!("{number},{}", long_text(number, 8192))));
    }

    let compacting = json!({
        "x-stream-cleanup-policy": "compact", "x-stream-max-segment-size-bytes": 1, "x-stream-min-dirty-ratio": 0,
        "x-stream-tombstone-retention-ms": TEN_YEARS,
    });
    declare("compacted.timed.tombstone", compacting.clone());
    ["a,1", "b,2", "a,deleted"].into_iter().for_each(|line| append("compacted.timed.tombstone", line));
    until("compacted.timed.tombstone", |it| it["records"] == 2 && it["cleaned_below"] == 3);
    declare("compacted", compacting);
    ["a,1", "b,2", "c,3", "b,4"].into_iter().for_each(|line| append("compacted", line));
    until("compacted", |it| it["records"] == 3 && it["cleaned_below"] == 4);

    declare("trimmed", json!({ "x-max-length-bytes": 1, "x-stream-max-segment-size-bytes": 1 }));
    ["a,1", "b,2", "c,3"].into_iter().for_each(|line| append("trimmed", line));
    until("trimmed", |it| it["first_offset"] == 2);

    vhost.put("streams/~/partitioned", json!({ "partitions": 2 }));
    append("partitioned", "a,1\nb,2\nc,3\nd,4\ne,5\nf,6\ng,7\nh,8");
    vhost.call("PATCH", "streams/~/partitioned", json!({ "set": { "stream-segment-ms": 60_000 } }));
    for group in ["billing", "gone"] {
        vhost.put(&format!("streams/~/partitioned/positions/{group}"), json!({ "to": "1" }));
    }
    vhost.delete("streams/~/partitioned/positions/gone");

    for codec in codecs {
        until(codec, |it| it["compression_ratio"].as_f64() > Some(2.0));
        append(codec, "last,not compressed yet");
    }
}
