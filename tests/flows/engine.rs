//! What the engine does for every component.

use std::collections::BTreeSet;
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::flows::{Flow, document, header, text, with_headers};
use crate::support::{Node, get, start_with, unstarted, wait_for, wait_until};

/// From the queue `NAME.in` to `NAME.out`, with these settings on its connection.
fn relay(name: &str, connection: &str) -> String {
    format!(
        r#"name = "{name}"
        components.read = {{ type = "queue-in", queue = "{name}.in" }}
        components.write = {{ type = "queue-out", queue = "{name}.out" }}
        connections = [{{ from = "read", to = "write", {connection} }}]"#
    )
}

fn events(flow: &Flow, kind: &str) -> Vec<Value> {
    flow.get(&format!("/events?type={kind}"))["events"].as_array().unwrap().clone()
}

fn own_queues(node: &Node) -> Vec<String> {
    let all = get(node, "queues");
    let names = all.as_array().unwrap().iter().map(|queue| queue["name"].as_str().unwrap().to_owned());
    names.filter(|name| name.starts_with("amq.flow.")).collect()
}

#[test]
fn validation_names_the_component_and_the_cause() {
    let node = Node::start();
    let valid = relay("v", "");
    for (from, to, cause) in [
        ("queue-out", "queue-ot", r#"component "write": there is no type "queue-ot"; did you mean "queue-out"?"#),
        (
            r#"queue = "v.in""#,
            r#"qeue = "v.in""#,
            r#"component "read": there is no setting "qeue"; did you mean "queue"?"#,
        ),
        (r#"queue = "v.in""#, "queue = 5", r#"component "read": queue: invalid type"#),
        (r#"queue = "v.out""#, r#"queue = "a", exchange = "b""#, r#"component "write": give one of"#),
        (r#"to = "write""#, r#"to = "wrote""#, r#"there is no component "wrote""#),
        (r#"from = "read""#, r#"from = "read.sucess""#, r#"component "read": its output "success" leads nowhere"#),
        (r#"to = "write""#, r#"to = "read""#, r#"component "write": no connection leads to it"#),
        (r#"queue = "v.in""#, r#"queue = "v.in", cron = "daily""#, r#"component "read": cron"#),
        (r#"queue = "v.in""#, r#"queue = "v.in", node = "nobody""#, r#"component "read": there is no node "nobody""#),
        (r#"queue = "v.in""#, r#"queue = "a", uri = "amqp://127.0.0.1:1""#, "flow.allow.hosts.1 = 127.0.0.1"),
    ] {
        let reason = Flow::refusal(&node, &valid.replace(from, to));
        assert!(reason.contains(cause), "{reason}");
    }
    assert_eq!(get(&node, "flows"), json!([]));
}

#[tokio::test(flavor = "multi_thread")]
async fn back_pressure_pauses_the_component_before_a_full_connection() {
    let node = Node::start();
    let client = node.client().await;
    for (name, threshold) in [("count", "max_messages = 50"), ("size", r#"max_bytes = "5kB""#)] {
        let input = format!("{name}.in");
        client.declare_quorum(&input).await;
        client.publish(&input, 0..500, 100).await;
        let flow = Flow::apply(&node, &relay(name, threshold));
        flow.start(&["read"]);
        flow.wait_for("read", |read| read["is_paused"] == true);
        assert_eq!(flow.queued("read.success"), 50);

        flow.start(&["write"]);
        flow.wait_for("write", |write| write["messages_out"] == 500);
        client.expect(&format!("{name}.out"), 0..500).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_connection_sorts_by_priority_and_records_what_expires() {
    let node = Node::start();
    let client = node.client().await;
    let sorted = Flow::apply(&node, &relay("sorted", "priority = true"));
    for (body, priority) in [("low", 1), ("high", 200), ("middle", 5)] {
        client.put("sorted.in", body, with_headers(&[]).with_priority(priority)).await;
    }
    sorted.start(&["read"]);
    wait_until("all three", || sorted.queued("read.success") == 3);
    sorted.start(&[]);
    assert_eq!(Vec::from_iter(client.take("sorted.out", 3).await.iter().map(text)), ["high", "middle", "low"]);

    // The expiry is given to a queue that exists, and no policy reaches that queue.
    node.ctl(&["set_policy", "short", "flow", r#"{"max-length":0}"#]).success();
    let brief = Flow::apply(&node, &relay("brief", ""));
    brief.start(&["read"]);
    client.put("brief.in", "lasting", with_headers(&[]).with_expiration("300".into())).await;
    brief.wait_for("read", |read| read["messages_out"] == 1);
    Flow::apply(&node, &relay("brief", r#"expiry = "400ms""#));
    let queue = "queues/%2f/amq.flow.brief%3Aread.success%3Ewrite";
    wait_until("the new expiry", || get(&node, queue)["arguments"]["x-message-ttl"] == 400);
    client.put("brief.in", "fleeting", with_headers(&[])).await;
    let expired = wait_for("the event", || events(&brief, "EXPIRE").pop());
    assert_eq!(brief.get(&format!("/events/{}", expired["event"].as_str().unwrap()))["after"]["payload"], "fleeting");
    assert_eq!(brief.queued("read.success"), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failure_is_kept_until_its_output_is_connected() {
    let node = Node::start();
    let client = node.client().await;
    let mut plan =
        document(&relay("kept", "").replace(r#"queue = "kept.out""#, r#"exchange = "", routing_key = "${to}""#));
    let flow = Flow::at(&node, "kept");
    assert_eq!(flow.put("", &plan).0, 201);
    flow.start(&[]);
    client.declare_quorum("there").await;
    client.put("kept.in", "no header", with_headers(&[])).await;
    client.put("kept.in", "no queue", with_headers(&[("to", "nowhere")])).await;
    client.put("kept.in", "good", with_headers(&[("to", "there")])).await;
    assert_eq!(text(&client.take("there", 1).await[0]), "good");
    flow.wait_for_bulletin("write", "amq.flow.kept:write.failure");
    flow.wait_for("write", |write| write["held_failures"] == 2);
    assert_eq!(flow.http("DELETE", "", None).0, 412);

    plan["components"]["rescue"] = json!({ "type": "queue-out", "queue": "rescued" });
    plan["connections"].as_array_mut().unwrap().push(json!({ "from": "write.failure", "to": "rescue" }));
    assert_eq!(flow.put("", &plan).0, 200);
    flow.start(&[]);
    let rescued = client.take("rescued", 2).await;
    assert_eq!(Vec::from_iter(rescued.iter().map(text)), ["no header", "no queue"]);
    assert!(header(&rescued[1], "failure_reason").unwrap().contains("nowhere"));
    assert_eq!(header(&rescued[1], "failure_component").unwrap(), "write");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_retry_loop_does_not_deadlock_on_its_own_back_pressure() {
    let node = Node::start();
    let client = node.client().await;
    client.declare_quorum("loop.in").await;
    client.publish("loop.in", 0..40, 16).await;
    let flow = Flow::run(
        &node,
        r#"name = "loop"
        components.read = { type = "queue-in", queue = "loop.in" }
        components.write = { type = "queue-out", exchange = "", routing_key = "late" }
        connections = [
            { from = "read", to = "write" },
            { from = "write.failure", to = "write", max_messages = 3, delay = "10ms" },
        ]"#,
    );
    // The loop is full and still turns, while what would enter it waits.
    flow.wait_for("write", |write| write["failed"].as_u64() > Some(60));
    assert!(flow.queued("read.success") > 30);
    let arrived = client.take("late", 40).await;
    assert_eq!(BTreeSet::from_iter(arrived.iter().map(|it| &it.data)).len(), 40);
    assert!(arrived.iter().any(|it| header(it, "failure_count").is_some_and(|count| count.len() > 1)));
}

#[tokio::test(flavor = "multi_thread")]
async fn trouble_is_retried_until_it_passes_or_the_attempts_are_spent() {
    let node = Node::start();
    let client = node.client().await;
    let full = r#"{"max-length":0,"overflow":"reject-publish"}"#;
    node.ctl(&["set_policy", "full", r"\.out$", full]).success();
    let with =
        |name: &str, more: &str| relay(name, "").replace(".out\"", &format!(".out\", backoff = \"10ms\", {more}"));
    let unreachable = Flow::run(&node, &with("lost", r#"attempts = 2, uri = "amqp:///missing""#));
    let (patient, hasty) = (
        Flow::run(&node, &with("patient", r#"max_backoff = "50ms""#)),
        Flow::run(&node, &with("hasty", "attempts = 3")),
    );
    for queue in ["patient.in", "hasty.in", "lost.in"] {
        client.declare_quorum(queue).await;
        client.publish(queue, 0..3, 16).await;
    }
    hasty.wait_for("write", |write| write["held_failures"] == 3);
    unreachable.wait_for("write", |write| write["held_failures"] == 3);
    let waiting = patient.wait_for("write", |write| write["bulletins"][0]["count"].as_u64() > Some(4));
    assert!(waiting["obstacle"].as_str().unwrap().contains("refuses"), "{waiting}");
    assert_eq!(waiting["failed"], 0);

    node.ctl(&["clear_policy", "full"]).success();
    patient.wait_for("write", |write| write["messages_out"] == 3 && write["obstacle"].is_null());
    client.expect("patient.out", 0..3).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn each_connection_gets_a_copy_and_a_schedule_gathers_messages() {
    let node = Node::start();
    let client = node.client().await;
    let flow = Flow::run(
        &node,
        r#"name = "two"
        components.read = { type = "queue-in", queue = "two.in" }
        components.often = { type = "queue-out", queue = "often", cron = "* * * * * *" }
        components.seldom = { type = "queue-out", queue = "seldom", cron = "0 0 29 2 *", time_zone = "Europe/Paris" }
        connections = [{ from = "read", to = "often" }, { from = "read", to = "seldom", replicated = false }]"#,
    );
    client.put("two.in", "once", with_headers(&[("kept", "yes")])).await;
    let first = client.take("often", 1).await.remove(0);
    assert_eq!(flow.component("seldom")["messages_in"], 0);

    let mut plan = flow.get("")["document"].clone();
    plan["components"]["seldom"] = json!({ "type": "queue-out", "queue": "seldom", "every": "50ms" });
    assert_eq!(flow.put("", &plan).0, 200);
    let second = client.take("seldom", 1).await.remove(0);
    assert_eq!((text(&second), header(&second, "kept").unwrap().as_str()), ("once", "yes"));
    assert_ne!(header(&first, "x-flow-id").unwrap(), header(&second, "x-flow-id").unwrap());
}

#[tokio::test(flavor = "multi_thread")]
async fn an_edit_never_drops_messages_unasked_and_leaves_no_queue_behind() {
    let node = Node::start();
    let client = node.client().await;
    let flow = Flow::apply(&node, &relay("edit", ""));
    flow.start(&["read"]);
    client.put("edit.in", "waiting", with_headers(&[])).await;
    flow.wait_for("read", |read| read["messages_out"] == 1);
    let other = document(&relay("edit", "priority = true"));
    let (status, refusal) = flow.put("", &other);
    assert_eq!(status, 412);
    assert!(refusal["reason"].as_str().unwrap().contains("read.success>write (1)"), "{refusal}");
    assert_eq!(flow.put("?revision=7&discard=true", &other).0, 409);
    assert_eq!(flow.put("?revision=1&discard=true", &other).0, 200);
    flow.start(&[]);
    client.put("edit.in", "later", with_headers(&[])).await;
    assert_eq!(text(&client.take("edit.out", 1).await[0]), "later");

    let summaries = Vec::from_iter(flow.get("/history").as_array().unwrap().iter().map(|it| it["summary"].clone()));
    let changed = "changed the connection read.success > write (priority)";
    assert_eq!(summaries, ["started write", changed, "started read", "created"]);
    wait_until("the last acknowledgement", || flow.http("DELETE", "", None).0 == 204);
    wait_until("its queues to go", || own_queues(&node).is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flow_has_its_owners_permissions_and_its_queues_are_closed_to_others() {
    let node = Node::start();
    node.ctl(&["add_user", "ann", "secret"]).success();
    node.ctl(&["set_user_tags", "ann", "flows"]).success();
    node.ctl(&["set_permissions", "ann", ".*", ".*", r"^(own\.|amq\.)"]).success();
    let (ann, client) = ("Basic YW5uOnNlY3JldA==", node.client().await);
    for name in ["own", "other"] {
        let path = format!("/api/flows/%2f/{name}");
        assert_eq!(node.http_with(ann, "PUT", &path, Some(&document(&relay(name, "")))).0, 201);
        Flow::at(&node, name).start(&["read"]);
        client.put(&format!("{name}.in"), "private", with_headers(&[])).await;
    }
    Flow::at(&node, "other").wait_for_bulletin("read", "read access to queue 'other.in'");
    let own = Flow::at(&node, "own");
    own.wait_for("read", |read| read["messages_out"] == 1);

    let queue = "/api/queues/%2f/amq.flow.own%3Aread.success%3Ewrite";
    let taking = json!({ "count": 1, "ackmode": "ack_requeue_false", "encoding": "auto" });
    assert_eq!(node.http_with(ann, "POST", &format!("{queue}/get"), Some(&taking)).0, 401);
    assert_eq!(node.http("DELETE", queue, None).0, 401);
    let forged = json!({ "routing_key": "amq.flow.own:read.success>write", "payload": "", "payload_encoding": "string", "properties": {} });
    assert_eq!(node.http("POST", "/api/exchanges/%2f/amq.default/publish", Some(&forged)).1["routed"], false);
    assert_eq!(own.queued("read.success"), 1);

    node.ctl(&["delete_user", "ann"]).success();
    own.start(&["write"]);
    own.wait_for_bulletin("write", "whoever last changed it");
    Flow::run(&node, &relay("own", ""));
    assert_eq!(text(&client.take("own.out", 1).await[0]), "private");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_nack_repeats_no_other_message_and_an_alarm_holds_up_no_sink() {
    let node = Node::start();
    let client = node.client().await;
    node.ctl(&["set_policy", "full", "^full$", r#"{"max-length":0,"overflow":"reject-publish"}"#]).success();
    client.declare("full").await;
    client.declare("free").await;
    let to_either = r#"exchange = "", routing_key = "${to}", attempts = 2, backoff = "10ms""#;
    let flow = Flow::apply(&node, &relay("mixed", "").replace(r#"queue = "mixed.out""#, to_either));
    for to in ["free", "free", "full", "free", "free"] {
        client.put("mixed.in", to, with_headers(&[("to", to)])).await;
    }
    flow.start(&["read"]);
    flow.wait_for("read", |read| read["messages_out"] == 5);
    flow.start(&[]);
    flow.wait_for("write", |write| write["messages_in"] == 5 && write["failed"] == 1);
    assert_eq!(client.count("free").await.unwrap(), 4);

    let draining = Flow::apply(
        &node,
        r#"name = "draining"
        components.make = { type = "generate", every = "10ms" }
        components.drop = { type = "log", terminate = ["success"] }
        connections = [{ from = "make", to = "drop", max_messages = 3 }]"#,
    );
    draining.start(&["make"]);
    wait_until("a backlog", || draining.queued("make.success") == 3);
    node.ctl(&["set_vm_memory_high_watermark", "0"]).success();
    wait_until("the alarm", || get(&node, "nodes")[0]["mem_alarm"] == true);
    draining.start(&[]);
    draining.wait_for_bulletin("drop", "alarm");
    wait_until("the backlog to drain", || draining.queued("make.success") == 0);
    draining.wait_for("make", |make| make["is_paused"] == true);
}

#[test]
fn a_component_is_not_shown_as_stopped_while_it_is_still_at_work() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    let node = start_with(unstarted(), &format!("flow.allow.hosts.1 = {address}"));
    let toml = format!(
        "name = 'slow'
        components.make = {{ type = 'generate', limit = 1 }}
        components.send = {{ type = 'http', url = 'http://{address}/', terminate = ['success'] }}
        connections = [{{ from = 'make', to = 'send' }}]"
    );
    let flow = Flow::apply(&node, &toml);
    // It lasts two seconds, which a busy machine may let pass.
    wait_until("the state between", || {
        flow.start(&[]);
        let _unanswered = server.accept().unwrap();
        std::thread::scope(|threads| {
            threads.spawn(|| flow.stop(&["send"]));
            flow.wait_for("send", |send| send["state"] != "running")["state"] == "stopping"
        })
    });
    flow.wait_for("send", |send| send["state"] == "stopped");
}

#[test]
fn a_component_that_loses_its_input_does_not_run_on_as_a_source() {
    let node = start_with(unstarted(), "flow.allow.commands.1 = /bin/cat");
    let whole = r#"name = "cut"
        components.read = { type = "queue-in", queue = "cut.in", terminate = ["success"] }
        components.run = { type = "exec", command = "/bin/cat", terminate = ["success"] }
        connections = [{ from = "read", to = "run" }]"#;
    let flow = Flow::run(&node, whole);
    flow.wait_for("run", |run| run["state"] == "running");
    Flow::apply(&node, &whole.replace(r#"{ from = "read", to = "run" }"#, ""));
    flow.wait_for("run", |run| run["state"] == "stopped");
    flow.wait_for("read", |read| read["state"] == "running");
}

#[test]
fn a_flow_takes_nothing_once_its_stop_is_answered() {
    let node = Node::start();
    let flow = Flow::apply(&node, &relay("brief", "max_messages = 100"));
    let message = json!({ "routing_key": "brief.in", "payload": "x", "payload_encoding": "string", "properties": {} });
    for sent in 0..10 {
        flow.start(&[]);
        flow.wait_for("read", |read| read["state"] == "running" && read["messages_out"] == sent);
        flow.stop(&[]);
        assert_eq!(node.http("POST", "/api/exchanges/%2f/amq.default/publish", Some(&message)).1["routed"], true);
        let queue = get(&node, "queues/%2f/brief.in");
        assert_eq!((&queue["consumers"], &queue["messages"]), (&json!(0), &json!(1)));
    }
}

#[test]
fn a_start_right_after_a_stop_begins_anew() {
    let node = Node::start();
    let once = r#"name = "once"
        components.make = { type = "generate", limit = 1, terminate = ["success"] }"#;
    let flow = Flow::apply(&node, once);
    for made in 1..=10 {
        flow.start(&[]);
        flow.wait_for("make", |make| make["messages_out"] == made);
        flow.stop(&[]);
    }
}
