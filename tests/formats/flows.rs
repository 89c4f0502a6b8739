//! Flows whose components remember something, and what shows that they still do.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::answers::Answers;
use crate::api::Vhost;
use crate::contents::PASSWORD;
use crate::support::wait_until;
use crate::web::Server;

/// It needs nothing of the machine, so it is left running, but for `later`.
const INNER: &str = r#"
    connections = [
        { from = "records", to = "copies" },
        { from = "orders", to = "timed-unique" },
        { from = "timed-unique.success", to = "firsts" },
        { from = "timed-unique.duplicate", to = "later", priority = true, replicated = false },
        { from = "later", to = "repeats" },
        { from = "beats", to = "watch" },
        { from = "watch.silent", to = "reports" },
        { from = "watch.recovered", to = "reports" },
    ]
    [components]
    records = { type = "queue-in", stream = "flow.records" }
    copies = { type = "queue-out", queue = "flow.copies" }
    orders = { type = "queue-in", queue = "flow.orders" }
    timed-unique = { type = "dedupe", key = "${order}", max_age = "3650d" }
    firsts = { type = "queue-out", queue = "flow.firsts" }
    later = { type = "set", headers = { repeat = "yes" } }
    repeats = { type = "queue-out", queue = "flow.repeats" }
    beats = { type = "queue-in", queue = "flow.beats" }
    watch = { type = "watchdog", after = "1s", silent_text = "silent", recovered_text = "recovered", terminate = ["success"] }
    reports = { type = "queue-out", queue = "flow.reports" }
"#;

/// It is left stopped, since its folder and its server are gone by the time the fixture is opened.
const OUTER: &str = r#"
    connections = [
        { from = "tail", to = "lines" },
        { from = "pick", to = "files" },
        { from = "poll", to = "pages" },
        { from = "query", to = "rows" },
        { from = "parts", to = "join" },
    ]
    [components]
    tail = { type = "tail", paths = ["FOLDER/log"] }
    lines = { type = "queue-out", queue = "flow.lines" }
    pick = { type = "file-in", directory = "FOLDER", include = ["*.txt"], min_age = "0s" }
    files = { type = "queue-out", queue = "flow.files" }
    poll = { type = "http", url = "http://127.0.0.1:PORT/", every = "1h" }
    pages = { type = "queue-out", queue = "flow.pages" }
    query = { type = "sql", file = "FOLDER/empty.db", query = "SELECT 1 AS n", increment_by = "n", every = "1h" }
    rows = { type = "queue-out", queue = "flow.rows" }
    parts = { type = "queue-in", queue = "flow.parts" }
    join = { type = "file-out", mode = "each", directory = "FOLDER/out", path = "${filename}" }
"#;

/// What the outer flow reads and writes.
pub struct Outside {
    folder: TempDir,
    server: Server,
    text: &'static str,
}

impl Outside {
    /// Its files and its page all hold `text`.
    pub fn new(text: &'static str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for (name, content) in [("log", &*format!("{text}\n")), ("file.txt", text), ("empty.db", "")] {
            fs::write(folder.path().join(name), content).unwrap();
        }
        let server = Server::start(move |_, _| (format!("200 OK\r\netag: \"{text}\""), text.to_owned()));
        Self { folder, server, text }
    }

    pub fn allowance(&self) -> String {
        let (folder, port) = (self.folder.path().display(), self.server.port);
        format!("flow.allow.directories.1 = {folder}\nflow.allow.hosts.1 = 127.0.0.1:{port}")
    }

    fn run_flow(&self, vhost: Vhost) {
        let (folder, port) = (self.folder.path().to_str().unwrap(), self.server.port.to_string());
        let text = OUTER.replace("PORT", &port).replace("FOLDER", folder);
        vhost.put("flows/~/outer", document(&text));
        vhost.post("flows/~/outer/start", json!({}));
    }
}

fn document(toml: &str) -> Value {
    toml::from_str(toml).unwrap()
}

fn component(vhost: Vhost, flow: &str, name: &str) -> Value {
    vhost.get(&format!("flows/~/{flow}/status"))["components"][name].clone()
}

fn append_record(vhost: Vhost, text: &str) {
    assert_eq!(vhost.node.post_text(&vhost.path("/api/streams/~/flow.records/lines"), text).0, 200);
}

pub fn fill(vhost: Vhost, outside: &Outside) {
    let endpoint =
        json!({ "type": "postgres", "host": "db.invalid", "database": "a", "user": "b", "password": PASSWORD });
    vhost.put("flow-endpoints/~/database", endpoint);
    vhost.put("flow-templates/~/template", document(INNER));
    vhost.put("streams/~/flow.records", json!({}));
    for queue in "copies orders firsts repeats beats reports lines files pages rows parts".split(' ') {
        vhost.declare(&format!("flow.{queue}"), json!({ "x-queue-type": "quorum" }));
    }

    // An edit of a connection changes the arguments of its queue.
    vhost.put("flows/~/inner", document(&INNER.replace("priority = true", "priority = true, expiry = '1h'")));
    vhost.put("flows/~/inner", document(INNER));
    vhost.post("flows/~/inner/start", json!({}));
    vhost.post("flows/~/inner/stop", json!({ "components": ["later"] }));
    append_record(vhost, outside.text);
    for (payload, headers) in
        [("first", json!({ "order": 1 })), ("repeat", json!({ "order": 1 })), ("no key", json!({}))]
    {
        vhost.send("flow.orders", payload, headers);
    }
    outside.run_flow(vhost);
    let part = json!({ "filename": "halved", "file_part": 0, "file_offset": 0, "file_part_last": false });
    vhost.send("flow.parts", "the first half", part);

    for queue in ["flow.copies", "flow.lines", "flow.files", "flow.pages"] {
        vhost.expect(queue, &[outside.text]);
    }
    vhost.expect("flow.rows", &[r#"{"n":1}"#]);
    vhost.expect("flow.firsts", &["first"]);
    vhost.expect("flow.reports", &["silent"]);
    wait_until("the failure", || component(vhost, "inner", "timed-unique")["held_failures"] == 1);
    for state in ["tail.tail", "pick.file-in", "poll.http", "query.sql", "join.file-out"] {
        let path = format!("streams/~/amq.flow.outer:{state}-state");
        wait_until(state, || vhost.get(&path)["records"].as_u64() > Some(0));
    }
    vhost.post("flows/~/outer/stop", json!({}));
}

/// Sets everything going. [`expect_memories`] waits for what comes of it.
pub fn resume(vhost: Vhost, outside: &Outside) {
    append_record(vhost, outside.text);
    vhost.send("flow.orders", "late repeat", json!({ "order": 1 }));
    vhost.send("flow.beats", "beat", json!({}));
    vhost.post("flows/~/inner/start", json!({ "components": ["later"] }));
    outside.run_flow(vhost);
}

/// A component that cannot read what it remembered does not run, and one that has forgotten it repeats itself.
pub fn expect_memories(vhost: Vhost, then: &str, outside: &Outside, answers: &Answers) {
    for queue in ["flow.copies", "flow.lines", "flow.files", "flow.pages"] {
        vhost.expect(queue, &[then, outside.text]);
    }
    if !answers.have_deadlines_passed() {
        vhost.expect("flow.repeats", &["repeat", "late repeat"]);
    }
    wait_until("the recovery", || vhost.payloads("flow.reports").len() > 1);
    assert_eq!(vhost.payloads("flow.reports")[..2], ["silent", "recovered"]);
    // These two notice that what they remember is about another folder.
    for (name, remark) in [("join", "halved"), ("query", "another database")] {
        wait_until(remark, || component(vhost, "outer", name)["bulletins"].to_string().contains(remark));
    }
}
