//! Searching provenance, lineage, an event's content and replay, with and without the index.

use std::fs;

use serde_json::{Value, json};

use crate::api::{add_user, column};
use crate::flows::{Flow, header, text};
use crate::support::client::Client;
use crate::support::{Node, get, wait_for, wait_until};

fn events(flow: &Flow, query: &str) -> Value {
    flow.get(&format!("/events?{query}"))["events"].take()
}

fn text_of<'a>(event: &'a Value, field: &str) -> &'a str {
    event[field].as_str().unwrap()
}

/// Each edge as the components and types of its two events, in order.
fn edges(lineage: &Value) -> Vec<String> {
    let name = |spot: &Value| {
        let event = lineage["events"].as_array().unwrap().iter().find(|event| event["event"] == *spot).unwrap();
        format!("{} {}", text_of(event, "component"), text_of(event, "type"))
    };
    let all = lineage["edges"].as_array().unwrap().iter();
    let mut edges = Vec::from_iter(all.map(|edge| format!("{} > {}", name(&edge["from"]), name(&edge["to"]))));
    edges.sort();
    edges
}

#[tokio::test]
async fn a_message_is_traced_shown_and_replayed() {
    let node = Node::start();
    let flow = Flow::apply(
        &node,
        r#"name = "parts"
        provenance.content_bytes = 4
        connections = [{ from = "make", to = "cut" }, { from = "cut", to = "mark" }, { from = "mark", to = "send" }]
        components.make = { type = "generate", text = "a\nbcé", limit = 1 }
        components.cut = { type = "split" }
        components.mark = { type = "set", headers = { seen = "yes" } }
        components.send = { type = "queue-out", queue = "out" }"#,
    );
    assert_eq!(flow.get("/events"), json!({ "events": [] }));
    flow.start(&[]);
    flow.wait_for("send", |it| it["messages_out"] == 2);
    let client = Client::connect(&node.uri()).await.unwrap();
    let sent = client.take("out", 2).await;
    let (id, whole) = (header(&sent[0], "x-flow-id").unwrap(), events(&flow, "type=CREATE")[0].take());

    let own = events(&flow, &format!("id={id}"));
    assert_eq!(column(&own, "type"), json!(["SEND", "ATTRIBUTES_MODIFIED", "FORK"]));
    assert_eq!((&own[2]["parent"], &own[2]["output"], &own[2]["size"]), (&whole["id"], &json!("success"), &json!(1)));
    let (_, seen) =
        node.http_with(&add_user(&node, "monitoring"), "GET", "/api/flows/%2f/parts/events?type=SEND", None);
    assert_eq!((own[0]["detail"].is_string(), column(&seen["events"], "detail")), (true, json!([null, null])));
    let (fork, pass, send) =
        ("cut FORK > cut FORK", "cut FORK > mark ATTRIBUTES_MODIFIED", "mark ATTRIBUTES_MODIFIED > send SEND");
    assert_eq!(edges(&flow.get(&format!("/lineage/{id}"))), [fork, pass, "make CREATE > cut FORK", send]);
    let family = format!("/lineage/{}", text_of(&whole, "id"));
    assert_eq!(edges(&flow.get(&family)), [fork, fork, pass, pass, "make CREATE > cut FORK", send, send]);

    let route = |event: &Value| format!("/events/{}", text_of(event, "event"));
    let split = events(&flow, &format!("component=cut&id={}", text_of(&whole, "id")))[0].take();
    let details = flow.get(&route(&split));
    assert_eq!(details["children"], json!([id, header(&sent[1], "x-flow-id")]));
    let kept = ["payload", "payload_bytes", "is_cut"].map(|field| &details["after"][field]);
    assert_eq!(json!([kept, details["can_replay"]]), json!([["a\nbc", 6, true], false]));
    assert_eq!(flow.http("POST", &format!("{}/replay", route(&split)), None).0, 400);

    let details = flow.get(&format!("{}?encoding=base64", route(&own[1])));
    let seen = ["before", "after"].map(|side| &details[side]["properties"]["headers"]["seen"]);
    assert_eq!(json!([seen, details["after"]["payload"], details["children"]]), json!([[null, "yes"], "YQ==", []]));
    let (status, copy) = flow.http("POST", &format!("{}/replay", route(&own[1])), None);
    let again = client.take("out", 1).await;
    assert_eq!((status, text(&again[0]), json!(header(&again[0], "x-flow-id"))), (200, "a", copy["id"].clone()));
    assert!(edges(&flow.get(&family)).contains(&"mark ATTRIBUTES_MODIFIED > mark REPLAY".to_owned()));

    for (rest, status) in [
        ("/events/99999-0", 404),
        ("/events/0-999", 404),
        ("/events/18446744073709551615-0", 404),
        ("/events/x", 400),
        ("/events?before=18446744073709551615-0", 200),
        ("/events?id=12", 400),
        ("/events?type=sent", 400),
        ("/events?count=0", 400),
        ("/events?kind=DROP", 400),
        ("/lineage/12", 400),
    ] {
        assert_eq!(flow.http("GET", rest, None).0, status, "{rest}");
    }
}

#[test]
fn searches_give_the_same_with_the_index_and_without() {
    let mut node = Node::start();
    let toml = r#"name = "many"
        connections = [{ from = "early", to = "cut" }]
        components.early = { type = "generate", text = "LINES", limit = 1 }
        components.cut = { type = "split", terminate = ["success"] }
        components.bulk = { type = "generate", random = "16KiB", count = 350, limit = 350, terminate = ["success"] }"#;
    let flow = Flow::apply(&node, &toml.replace("LINES", &"line\\n".repeat(150)));
    flow.start(&["early", "cut"]);
    flow.wait_for("cut", |it| it["messages_out"] == 150);
    let early = events(&flow, "component=early")[0].take();
    flow.start(&["bulk"]);
    flow.wait_for("bulk", |it| it["messages_out"] == 350);
    flow.stop(&[]);
    let index = node.data_dir().join("event-index");
    let (newest, id) = (events(&flow, "count=1")[0].take(), text_of(&early, "id"));
    assert_eq!((&newest["type"], index.exists()), (&json!("DROP"), false));

    let answers = |node: &Node| {
        let flow = Flow::at(node, "many");
        let (mut paged, mut page) = (Vec::new(), flow.get("/events?type=DROP&count=170"));
        loop {
            paged.append(page["events"].as_array_mut().unwrap());
            let Some(next) = page["next"].as_str() else { break };
            page = flow.get(&format!("/events?type=DROP&count=170&before={next}"));
        }
        assert_eq!(json!(paged), events(&flow, "type=DROP&count=1000"));
        let lineage = flow.get(&format!("/lineage/{id}"));
        let found = [
            "component=early".to_owned(),
            "type=EXPIRE".to_owned(),
            format!("id={id}"),
            format!("id={}", text_of(&newest, "id")),
            format!("type=CREATE&until={}", early["at"]),
            format!("since={}", newest["at"].as_u64().unwrap() + 1),
        ];
        let counts = found.map(|query| events(&flow, &query).as_array().unwrap().len());
        assert_eq!((paged.len(), counts), (500, [1, 0, 2, 2, 1, 0]));
        assert_eq!((lineage["events"].as_array().unwrap().len(), &lineage["is_cut"]), (202, &json!(true)));
        json!([paged, lineage])
    };
    fs::create_dir(&index).unwrap();
    ["conf", "db"].into_iter().for_each(|name| fs::write(index.join(name), [0xa5; 4096]).unwrap());
    let damaged = answers(&node);
    node.wait_for_log("discarding the index of events");
    let is_sound = || fs::read(index.join("conf")).is_ok_and(|conf| conf[0] != 0xa5);
    wait_until("a new store", || events(&flow, "type=EXPIRE") == json!([]) && is_sound());
    assert_eq!((answers(&node) == damaged, index.exists()), (true, true));

    node.terminate();
    node.up_with("disk_free_limit.absolute = 1000000GB");
    assert_eq!((answers(&node) == damaged, index.exists()), (true, false));
}

#[test]
fn the_index_follows_the_stream_and_goes_with_it() {
    let node = Node::start();
    let toml = r#"name = "rounds"
        provenance.max_bytes = "2MiB"
        components.make = { type = "generate", random = "8KiB", count = 32, limit = 32, terminate = ["success"] }"#;
    let (flow, index) = (Flow::apply(&node, toml), node.data_dir().join("event-index"));
    let count = |event: &Value| events(&flow, &format!("id={}", text_of(event, "id"))).as_array().unwrap().len();
    let mut made = 0;
    let mut round = || {
        made += 32;
        flow.start(&[]);
        flow.wait_for("make", |it| it["messages_out"] == made);
        flow.stop(&[]);
        let newest = events(&flow, "count=1")[0].take();
        assert_eq!(count(&newest), 2);
        newest
    };
    let (first, _) = (round(), round());
    assert_eq!((count(&first), index.exists()), (2, true));
    let last = wait_for("retention", || Some(round()).filter(|_| count(&first) == 0));
    assert_eq!((flow.http("GET", &format!("/events/{}", text_of(&first, "event")), None).0, count(&last)), (404, 2));
    assert!(!node.settled_log().contains("index of events"), "{}", node.log());
    assert_eq!(flow.http("DELETE", "", None).0, 204);
    wait_until("the index to go", || !index.exists() && get(&node, "streams") == json!([]));
}
