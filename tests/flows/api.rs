//! The routes of flows: editing, status, rights, secrets, definitions and templates.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::flows::{Flow, document};
use crate::support::{Node, cluster, get, start_with, unstarted, wait_for};

/// Of two messages one fails, and is held. The other waits for `rest` to be started.
const MIXED: &str = r#"
    name = "mixed"
    connections = [{ from = "make", to = "show" }, { from = "show", to = "parse" }, { from = "parse.matched", to = "rest", max_messages = 1 }]
    groups = { front = {}, inner = { group = "front" } }
    components.make = { type = "generate", text = '${if(generate_index == 0, "private words", "[7]")}', count = 2, limit = 2, group = "front" }
    components.show = { type = "log", payload = true, group = "inner" }
    components.parse = { type = "extract", json = { first = "$[0]" }, terminate = ["unmatched"], group = "inner" }
    components.rest = { type = "log", terminate = ["success"] }
"#;

const SECRET: &str = "hunter2-hunter2";

fn mixed(node: &Node) -> Flow<'_> {
    let flow = Flow::apply(node, MIXED);
    assert_eq!(flow.http("POST", "/start", Some(&json!({ "group": "front" }))).0, 204);
    flow.wait_for("parse", |it| it["held_failures"] == 1 && it["messages_in"] == 2);
    flow
}

/// Its one tag is its name too. Returns its login.
pub fn add_user(node: &Node, tag: &str) -> String {
    let all = json!({ "configure": ".*", "write": ".*", "read": ".*" });
    call(node, 201, "PUT", &format!("users/{tag}"), json!({ "password": "p", "tags": tag }));
    call(node, 201, "PUT", &format!("permissions/%2f/{tag}"), all);
    format!("Basic {}", BASE64_STANDARD.encode(format!("{tag}:p")))
}

#[track_caller]
pub fn call(node: &Node, expected: u16, method: &str, path: &str, body: Value) -> Value {
    let (status, answer) = node.http(method, &format!("/api/{path}"), Some(&body).filter(|body| !body.is_null()));
    assert_eq!(status, expected, "{method} {path}: {answer}");
    answer
}

pub fn column(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

fn fields(object: &Value, names: &str) -> Value {
    names.split(' ').map(|name| object[name].clone()).collect()
}

#[test]
fn a_flow_is_saved_by_revision_and_keeps_its_messages_unless_told_otherwise() {
    let node = Node::start();
    let put =
        |status, query: &str, body: &Value| call(&node, status, "PUT", &format!("flows/%2f/{query}"), body.clone());
    let lonely = json!({ "components": { "show": { "type": "log" } } });
    assert!(put(400, "new", &lonely)["reason"].as_str().unwrap().contains(r#"component "show": no connection"#));
    assert_eq!(put(200, "new?draft=true&dry_run=true", &lonely)["problems"]["show"].as_array().unwrap().len(), 2);
    put(400, "new?draft=true&dryrun=true", &lonely);
    put(400, "new", &Value::Null);
    call(&node, 404, "GET", "flows/%2f/new", Value::Null);
    assert_eq!(put(201, "new?draft=true&revision=0", &lonely)["revision"], 1);
    put(409, "new?draft=true&revision=0", &lonely);
    assert_eq!(put(200, "new?revision=1", &json!({ "description": "bare" }))["revision"], 2);
    put(409, "new?revision=1", &json!({}));
    assert_eq!(column(&get(&node, "flows/%2f/new/history"), "revision"), json!([2, 1]));
    assert_eq!(column(&get(&node, "history?kind=flow"), "action"), json!(["changed", "created"]));

    let flow = mixed(&node);
    for wrong in [json!({ "group": "back" }), json!({ "component": "rest" }), json!({ "components": ["best"] })] {
        assert_eq!(flow.http("POST", "/start", Some(&wrong)).0, 400, "{wrong}");
    }
    let waiting = "/messages?from=parse.matched&to=rest";
    assert_eq!(column(&flow.get(waiting), "payload"), json!(["[7]"]));
    assert_eq!(column(&flow.get("/messages?from=parse.failure&truncate=7"), "payload"), json!(["private"]));
    assert_eq!(
        [flow.get(&format!("{waiting}&skip=1")), flow.get("/messages?from=make.failure")],
        [json!([]), json!([])]
    );
    assert_eq!(flow.http("GET", "/messages?from=parse.matched&to=show", None).0, 404);
    for unclear in ["parse", "parse.matched", "parse.failure&too=rest", "parse.matched&to=rest&count=1"] {
        assert_eq!(flow.http("DELETE", &format!("/messages?from={unclear}"), None).0, 400, "{unclear}");
    }
    put(412, "mixed", &json!({}));
    assert_eq!(flow.http("DELETE", waiting, None).0, 204);
    assert_eq!(flow.queued("parse.matched"), 0);
    call(&node, 412, "DELETE", "parameters/flow/%2f/mixed", Value::Null);
    assert_eq!([flow.http("DELETE", "", None).0, flow.http("DELETE", "?discard=true", None).0], [412, 204]);
    assert_eq!(column(&get(&node, "flows"), "name"), json!(["new"]));
}

#[test]
fn any_node_tells_how_the_flows_are_doing() {
    let [first, second, mut third] = cluster();
    mixed(&first);
    for node in [&first, &second, &third] {
        let status = Flow::at(node, "mixed").get("/status");
        let parse = fields(&status["components"]["parse"], "state messages_in messages_out failed held_failures sent");
        assert_eq!(parse, json!(["running", 2, 1, 1, 1, { "matched": 1, "failure": 1 }]));
        let last = fields(&status["connections"][2], "from to messages bytes is_full");
        assert_eq!(
            (last, &status["components"]["rest"]["state"]),
            (json!(["parse.matched", "rest", 1, 3, true]), &json!("stopped"))
        );
        let listed = &get(node, "flows/%2f")[0];
        let totals = fields(listed, "owner components running stopped queued held_failures errors");
        assert_eq!(
            (totals, &listed["nodes"][0]),
            (json!(["guest", 4, 3, 1, 1, 1, 1]), &status["components"]["parse"]["node"])
        );
        assert!(get(node, "flow-bulletins?vhost=%2f").to_string().contains("private words"));
    }
    let found = get(&second, "search?text=mixed");
    assert_eq!(
        [column(&found, "kind"), column(&get(&second, "search?text=pars"), "label")],
        [json!(["flow"]), json!(["parse"])]
    );

    let name = get(&third, "overview")["node"].as_str().unwrap().to_owned();
    let pinned =
        format!("name = 'pinned'\ncomponents.make = {{ type = 'generate', terminate = ['success'], node = '{name}' }}");
    let flow = Flow::run(&first, &pinned);
    flow.wait_for("make", |it| fields(it, "state node is_pinned") == json!(["running", name, true]));
    let take = json!({ "type": "listen", "port": 8090, "terminate": ["success"] });
    call(&third, 201, "PUT", "flows/%2f/local?draft=true", json!({ "components": { "take": take } }));
    let value = get(&first, "parameters/flow/%2f/local")["value"].take();
    let parameters = ["local", "copy"].map(|name| json!({ "component": "flow", "name": name, "value": value }));
    call(&first, 204, "POST", "definitions/%2f", json!({ "parameters": parameters }));
    assert_eq!(
        ["local", "copy"].map(|flow| Flow::at(&first, flow).component("take")["node"].take()),
        [json!(name), json!(name)]
    );
    third.kill();
    flow.wait_for("make", |it| it["obstacle"] == format!("its node {name} is down"));
    let both = |it: &Value| column(it, "kind") == json!(["obstructed", "holding_failures"]);
    let concerns = wait_for("both concerns", || Some(get(&second, "concerns")["flows"].take()).filter(both));
    assert_eq!(fields(&concerns[0]["components"][0], "flow component"), json!(["pinned", "make"]));
    assert_eq!(fields(&concerns[1]["components"][0], "flow component held_failures"), json!(["mixed", "parse", 1]));
}

#[test]
fn each_route_takes_its_tag() {
    const TAGS: [&str; 5] = ["management", "policymaker", "monitoring", "flows", "flow-content"];
    const LOOKERS: &str = "monitoring flows flow-content";
    let node = Node::start();
    let (flow, logins) = (mixed(&node), TAGS.map(|tag| add_user(&node, tag)));
    call(&node, 201, "PUT", "vhosts/other", json!({}));
    call(&node, 201, "PUT", "flows/other/elsewhere", json!({}));
    call(&node, 201, "PUT", "queues/%2f/out", json!({}));
    let failure = flow.get("/events?component=parse&type=ROUTE")["events"][0].take();
    let (event, id) = (failure["event"].as_str().unwrap(), failure["id"].as_str().unwrap());
    let (held, record) = ("queues/%2f/amq.flow.mixed:parse.failure", "streams/%2f/amq.flow.mixed.provenance");
    let getting = json!({ "count": 1, "ackmode": "ack_requeue_true", "encoding": "auto" });
    let (none, empty, smtp) = (Value::Null, json!({}), json!({ "type": "smtp", "host": "mail.example" }));
    for (request, body, expected) in [
        ("GET flow-components", &none, LOOKERS),
        ("GET flows", &none, LOOKERS),
        ("GET flows/other", &none, ""),
        ("GET flows/other/elsewhere", &none, ""),
        ("GET flows/%2f/mixed", &none, LOOKERS),
        ("GET flows/%2f/mixed/status", &none, LOOKERS),
        ("GET flows/%2f/mixed/history", &none, LOOKERS),
        ("GET flows/%2f/mixed/events", &none, LOOKERS),
        (&format!("GET flows/%2f/mixed/lineage/{id}"), &none, LOOKERS),
        ("GET flow-bulletins", &none, LOOKERS),
        ("GET flow-bulletins?vhost=other", &none, ""),
        ("GET flow-templates/%2f", &none, LOOKERS),
        ("GET flow-templates/other", &none, ""),
        ("GET parameters/flow/%2f/mixed", &none, LOOKERS),
        ("GET parameters/flow-template", &none, LOOKERS),
        ("GET flows/%2f/mixed/messages?from=parse.failure", &none, "flow-content"),
        (&format!("GET flows/%2f/mixed/events/{event}"), &none, "flow-content"),
        (&format!("POST flows/%2f/mixed/events/{event}/replay"), &none, ""),
        (&format!("GET {held}/messages"), &none, "flow-content"),
        (&format!("POST {held}/get"), &getting, "flow-content"),
        (&format!("POST {held}/messages/copy"), &json!({ "all": true, "to": "out" }), "flow-content"),
        (&format!("POST {held}/messages/move"), &json!({ "count": 0, "to": "out" }), "flow-content"),
        (&format!("GET {record}/records"), &none, "flow-content"),
        (&format!("DELETE {held}"), &none, ""),
        (&format!("DELETE {record}"), &none, ""),
        ("DELETE flows/%2f/mixed/messages?from=parse.matched&to=rest", &none, "flows"),
        ("PUT flows/%2f/new", &empty, "flows"),
        ("PUT flows/other/new", &empty, ""),
        ("POST flows/%2f/new/start", &none, "flows"),
        ("POST flows/%2f/new/stop", &none, "flows"),
        ("PUT parameters/flow/%2f/new", &json!({ "value": { "document": {} } }), "flows"),
        ("PUT parameters/flow-template/%2f/new", &json!({ "value": {} }), "flows"),
        ("PUT flow-templates/%2f/new", &empty, "flows"),
        ("DELETE flow-templates/%2f/new", &none, "flows"),
        ("DELETE parameters/flow/%2f/new", &none, "flows"),
        ("GET flow-endpoint-types", &none, LOOKERS),
        ("PUT flow-endpoints/%2f/new", &smtp, "flows"),
        ("PUT flow-endpoints/other/new", &smtp, ""),
        ("PUT parameters/flow-endpoint/%2f/new", &json!({ "value": smtp }), "flows"),
        ("GET flow-endpoints/%2f", &none, LOOKERS),
        ("GET flow-endpoints/%2f/new", &none, LOOKERS),
        ("GET flow-endpoints/other", &none, ""),
        ("POST flow-endpoints/%2f/new/test", &none, "flows"),
        ("DELETE flow-endpoints/%2f/new", &none, "flows"),
        ("DELETE flows/%2f/mixed", &none, "flows"),
    ] {
        let (method, path) = request.split_once(' ').unwrap();
        let is_allowed = |(_, login): &(&str, &String)| {
            match node.http_with(login, method, &format!("/api/{path}"), Some(body).filter(|it| !it.is_null())) {
                (200..=204 | 412, _) => true,
                (401, _) => false,
                // An earlier user has deleted it.
                (404, _) if method == "DELETE" => false,
                other => panic!("{request}: {other:?}"),
            }
        };
        let allowed = Vec::from_iter(TAGS.into_iter().zip(&logins).filter(is_allowed).map(|(tag, _)| tag));
        assert_eq!(allowed.join(" "), expected, "{request}");
    }

    let reason = failure["detail"].as_str().unwrap();
    let lineage = format!("flows/%2f/mixed/lineage/{id}");
    for (path, part, expected) in [
        ("flows/%2f/mixed/status", "private words", "flow-content"),
        ("flow-bulletins", "private words", "flow-content"),
        ("flow-bulletins", reason, "flow-content"),
        ("flows/%2f/mixed/events", reason, "flow-content"),
        (&lineage, reason, "flow-content"),
        ("search?text=mixed", "mixed", LOOKERS),
        ("concerns", "holding_failures", LOOKERS),
        ("parameters", "mixed", ""),
        ("flows", "elsewhere", ""),
    ] {
        let part = json!(part).to_string();
        let sees = |(_, login): &(&str, &String)| {
            node.http_with(login, "GET", &format!("/api/{path}"), None).1.to_string().contains(part.trim_matches('"'))
        };
        let seeing = Vec::from_iter(TAGS.into_iter().zip(&logins).filter(sees).map(|(tag, _)| tag));
        assert_eq!(seeing.join(" "), expected, "{part} in {path}");
    }
}

#[test]
fn definitions_carry_flows_and_templates_without_their_secrets() {
    // The listener is never started.
    let node = start_with(unstarted(), "flow.allow.ports.1 = 8090");
    let toml = format!(
        "name = 'hook'
        components.take = {{ type = 'listen', port = 8090, token = '{SECRET}', terminate = ['success'] }}
        components.make = {{ type = 'generate', limit = 1, terminate = ['success'] }}"
    );
    let flow = Flow::apply(&node, &toml);
    flow.start(&["make"]);
    flow.wait_for("make", |it| it["messages_out"] == 1);
    call(&node, 201, "PUT", "flow-templates/%2f/own", document(&toml));
    let export = get(&node, "definitions/%2f");
    assert_eq!((column(&export["parameters"], "name"), &export["queues"]), (json!(["own", "hook"]), &json!([])));
    for path in ["definitions", "parameters", "parameters/flow/%2f/hook", "flows/%2f/hook", "flow-templates/%2f"] {
        let shown = get(&node, path).to_string();
        assert!(shown.contains("********") && !shown.contains(SECRET), "{path}: {shown}");
    }
    for path in ["history", "flows", "flows/%2f/hook/history", "flows/%2f/hook/status"] {
        assert!(!get(&node, path).to_string().contains(SECRET), "{path}");
    }

    call(&node, 204, "POST", "definitions/%2f", export.clone());
    assert_eq!((&flow.get("")["revision"], &flow.component("take")["state"]), (&json!(1), &json!("stopped")));
    let mut whole = get(&node, "definitions");
    whole["vhosts"][0]["name"] = "copy".into();
    whole["parameters"].as_array_mut().unwrap().iter_mut().for_each(|item| item["vhost"] = "copy".into());
    assert!(call(&node, 400, "POST", "definitions", whole.clone()).to_string().contains("has no permissions in"));
    whole["permissions"][0]["vhost"] = "copy".into();
    call(&node, 204, "POST", "definitions", whole);
    let status = || get(&node, "flows/copy/hook/status")["components"].take();
    let copy = wait_for("the copy to run", || Some(status()).filter(|it| it["make"]["state"] == "running"));
    assert!(copy["take"]["problems"][0].as_str().unwrap().starts_with("token: give the secret"), "{copy}");
    assert_eq!(get(&node, "parameters/flow-template/copy/own")["value"]["name"], "own");

    let command = json!({ "type": "exec", "command": "/bin/true", "terminate": ["success"] });
    let value = json!({ "document": { "components": { "run": command } }, "running": ["run"] });
    let refusal = call(&node, 400, "PUT", "parameters/flow/%2f/sly", json!({ "value": value }));
    assert!(refusal["reason"].as_str().unwrap().contains("flow.allow.commands"), "{refusal}");
    let import = |value| json!({ "parameters": [{ "component": "flow", "name": "sly", "value": value }] });
    call(&node, 204, "POST", "definitions/%2f", import(value));
    assert_eq!(Flow::at(&node, "sly").component("run")["state"], "invalid");
    assert_eq!(get(&node, "parameters/flow/%2f/sly")["value"]["running"], json!([]));
    call(
        &node,
        400,
        "POST",
        "definitions/%2f",
        import(json!({ "document": { "components": { "a": { "type": "b" } } } })),
    );
    assert!(!node.settled_log().contains(SECRET));
}

#[test]
fn a_start_neither_drops_messages_nor_starts_what_was_stopped_for_its_definitions() {
    let mut node = Node::start();
    mixed(&node);
    let make = json!({ "components": { "make": { "type": "generate", "terminate": ["success"] } } });
    let value = json!({ "document": make, "running": ["make"] });
    let parameters =
        ["mixed", "new"].map(|name| json!({ "vhost": "/", "component": "flow", "name": name, "value": value }));
    let file = node.data_dir().with_extension("json");
    std::fs::write(&file, json!({ "parameters": parameters }).to_string()).unwrap();
    for running in [1, 0] {
        node.terminate();
        node.up_with(&format!("load_definitions = {}", file.display()));
        let flows = get(&node, "flows");
        assert_eq!((column(&flows, "components"), &flows[1]["running"]), (json!([4, 1]), &json!(running)));
        Flow::at(&node, "new").stop(&[]);
    }
    node.wait_for_log("a flow is not loaded from the definitions");
}

#[test]
fn the_built_in_templates_lack_nothing_but_endpoints_and_a_node_that_allows_them() {
    let node = Node::start();
    let templates = get(&node, "flow-templates/%2f");
    assert_eq!(column(&templates, "is_built_in"), json!(vec![true; 9]));
    for template in templates.as_array().unwrap() {
        let saved = call(&node, 200, "PUT", "flows/%2f/trial?draft=true&dry_run=true", template["document"].clone());
        let problems = saved["problems"].as_object().unwrap().values().flat_map(|it| it.as_array().unwrap());
        let is_expected =
            |problem: &Value| ["flow.allow.", "no endpoint"].iter().any(|it| problem.to_string().contains(it));
        assert!(problems.clone().count() > 0 && problems.clone().all(is_expected), "{saved}");
    }
    call(&node, 400, "PUT", "flow-templates/%2f/poll-url", json!({}));
    call(&node, 400, "DELETE", "flow-templates/%2f/poll-url", Value::Null);
    call(
        &node,
        400,
        "PUT",
        "flow-templates/%2f/odd",
        json!({ "components": { "a": { "type": "log", "pasword": "p" } } }),
    );
    for kind in get(&node, "flow-components").as_array().unwrap() {
        assert!(kind["summary"].as_str().unwrap().ends_with('.') && kind["schema"]["type"] == "object", "{kind}");
    }
}
