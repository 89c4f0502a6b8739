//! The routes that explain: routing trials, policy previews, the sources of settings, search and concerns.

use serde_json::{Value, json};

use crate::support::{Node, wait_for};
use crate::{assert_fields, column, expect, get, publish};

/// `ada`, whose password is `ada` too.
const ADA: &str = "Basic YWRhOmFkYQ==";

fn import(node: &Node, vhost: &str, definitions: Value) {
    expect(node, 204, "POST", &format!("/api/definitions/{vhost}"), definitions);
}

fn queues(all: &[(&str, Value)]) -> Value {
    all.iter().map(|(name, arguments)| json!({ "name": name, "arguments": arguments })).collect()
}

/// These fields of each item, with spaces between them.
fn lines(list: &Value, fields: &[&str]) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let line = |item: &Value| Vec::from_iter(fields.iter().map(|field| text(&item[field]))).join(" ");
    list.as_array().unwrap().iter().map(line).collect()
}

#[test]
fn a_trial_names_the_queues_that_a_publish_then_reaches() {
    let node = Node::start();
    let bind = |source, key, kind, destination| json!({ "source": source, "routing_key": key, "destination_type": kind, "destination": destination });
    let exchanges = json!([
        { "name": "in", "type": "topic", "arguments": { "alternate-exchange": "amq.fanout" } },
        { "name": "slow", "type": "x-delayed-message", "arguments": { "x-delayed-type": "fanout" } },
    ]);
    let bindings = [
        bind("in", "a.*", "queue", "a"),
        bind("in", "*.b", "exchange", "slow"),
        bind("slow", "", "exchange", "in"),
        bind("slow", "", "queue", "b"),
        bind("amq.fanout", "", "queue", "rest"),
    ];
    let all = queues(&["a", "b", "rest"].map(|name| (name, json!({}))));
    import(&node, "%2f", json!({ "exchanges": exchanges, "queues": all, "bindings": bindings }));

    for (key, headers, reached, steps) in [
        (
            "a.b",
            json!({ "x-delay": 60_000 }),
            &["a null", "b 60000"][..],
            &["in a", "in slow", "slow b", "slow in"][..],
        ),
        ("x", json!({}), &["rest null"], &["amq.fanout rest", "in amq.fanout"]),
        ("x", json!({ "CC": ["a.x"] }), &["a null"], &["in a"]),
    ] {
        let message = json!({ "routing_key": key, "properties": { "headers": headers }, "payload": "", "payload_encoding": "string" });
        let trial = expect(&node, 200, "POST", "/api/exchanges/%2f/in/route", message.clone());
        assert_eq!(lines(&trial["queues"], &["name", "delay"]), reached);
        assert_eq!(lines(&trial["steps"], &["source", "destination"]), steps);

        expect(&node, 200, "POST", "/api/exchanges/%2f/in/publish", message);
        let mut filled = get(&node, "/api/queues");
        filled.as_array_mut().unwrap().retain(|queue| queue["messages"] == 1);
        assert_eq!(column(&filled, "name"), column(&trial["queues"], "name"));
        for name in lines(&filled, &["name"]) {
            expect(&node, 200, "POST", &format!("/api/queues/%2f/{name}/messages/delete"), json!({ "all": true }));
        }
    }
}

#[test]
fn a_preview_tells_each_outcome_and_changes_nothing() {
    let node = Node::start();
    let policy = |name, pattern, priority| json!({ "name": name, "pattern": pattern, "priority": priority, "definition": { "max-length": 9 } });
    let mut all = ["ha.free", "ha.taken", "old", "other"].map(|name| (name, json!({}))).to_vec();
    all.push(("ha.quorum", json!({ "x-queue-type": "quorum" })));
    let policies = [policy("p", "^old", 0), policy("first", "taken", 5)];
    import(&node, "%2f", json!({ "queues": queues(&all), "policies": policies, "exchanges": [{ "name": "ha.x" }] }));

    let preview = |body| expect(&node, 200, "POST", "/api/policies/%2f/p/preview", body);
    let found = preview(json!({ "pattern": "^ha\\.", "definition": { "ha-mode": "all" } }));
    let expected = ["released old", "applies ha.free", "applies ha.x", "outranked ha.taken", "passed_over ha.quorum"];
    assert_eq!(lines(&found["objects"], &["outcome", "name"]), expected);
    assert_fields(&found, json!({ "fault": null, "applies": 2, "released": 1 }));
    assert_fields(
        &preview(json!({ "pattern": "other", "definition": {} })),
        json!({ "fault": "no policy provided", "applies": 1 }),
    );
    assert!(preview(json!({ "pattern": "(", "definition": { "ha-mode": "all" } }))["fault"].is_string());
    assert_fields(&get(&node, "/api/policies/%2f/first/preview-clearing"), json!({ "released": 1 }));
    assert_eq!(column(&get(&node, "/api/queues?policy=p"), "name"), json!(["old"]));
}

#[test]
fn each_setting_has_its_source_and_its_standing() {
    let node = Node::start();
    let arguments = json!({ "x-max-length": 50, "x-overflow": "reject-publish", "x-ha-policy": "all", "x-cache-size": 5, "own": 1 });
    let definition = json!({ "max-length": 70, "overflow": "drop-head", "ha-mode": "exactly", "ha-params": 3, "queue-mode": "lazy" });
    let policies = [json!({ "name": "p", "pattern": "", "definition": definition })];
    import(&node, "%2f", json!({ "queues": queues(&[("q", arguments)]), "policies": policies }));
    expect(
        &node,
        201,
        "PUT",
        "/api/operator-policies/%2f/o",
        json!({ "pattern": "", "definition": { "max-length": 20 } }),
    );
    assert_eq!(
        lines(&get(&node, "/api/queues/%2f/q")["settings"], &["name", "value", "source", "standing"]),
        [
            "cache-size 5 argument idle",
            "ha-mode exactly policy in_force",
            "ha-mode all argument overridden",
            "ha-params 3 policy in_force",
            "max-length 20 operator_policy in_force",
            "max-length 50 argument overridden",
            "max-length 70 policy overridden",
            "overflow reject-publish argument in_force",
            "overflow drop-head policy overridden",
            "own 1 argument idle",
            "queue-mode lazy policy idle",
        ]
    );
}

#[test]
fn search_and_concerns_keep_to_what_the_user_may_see() {
    let node = Node::start();
    expect(&node, 201, "PUT", "/api/vhosts/orders-secret", json!({}));
    expect(&node, 201, "PUT", "/api/users/ada", json!({ "password": "ada", "tags": "management" }));
    expect(&node, 201, "PUT", "/api/users/orders-app", json!({}));
    expect(&node, 201, "PUT", "/api/permissions/%2f/ada", json!({ "configure": "", "write": "", "read": "" }));
    let dead_lettering =
        json!({ "x-max-length": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "orders" });
    let all = [("big.Orders", json!({ "x-max-length": 0 })), ("orders", json!({})), ("passing", dead_lettering)];
    import(&node, "%2f", json!({ "queues": queues(&all) }));
    import(&node, "orders-secret", json!({ "queues": queues(&[("orders.hidden", json!({ "x-max-length": 0 }))]) }));

    let as_ada = |path| node.http_with(ADA, "GET", path, None).1;
    assert_eq!(lines(&as_ada("/api/search?text=ORDERS"), &["kind", "name"]), ["queue orders", "queue big.Orders"]);
    let expected =
        ["queue orders", "queue orders.hidden", "queue big.Orders", "vhost orders-secret", "user orders-app"];
    assert_eq!(lines(&get(&node, "/api/search?text=orders"), &["kind", "name"]), expected);

    let message =
        json!({ "routing_key": "orders.hidden", "properties": {}, "payload": "", "payload_encoding": "string" });
    let concerns = wait_for("three concerns", || {
        ["big.Orders", "passing"].iter().for_each(|queue| publish(&node, queue, ""));
        expect(&node, 200, "POST", "/api/exchanges/orders-secret/amq.default/publish", message.clone());
        (lines(&get(&node, "/api/concerns")["concerns"], &["queue_count"]) == ["2", "1"])
            .then(|| as_ada("/api/concerns"))
    });
    assert_eq!(lines(&concerns["concerns"], &["kind", "queue_count"]), ["dropping 1", "unread 1"]);
    assert_eq!(column(&as_ada("/api/queues?concern=dropping"), "name"), json!(["big.Orders"]));
    assert_eq!(column(&concerns["spread"], "local"), json!([3]));
}
