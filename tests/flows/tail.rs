//! `tail` in a running node. The rules about the files themselves have unit tests.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use lapin::options::QueueDeclareOptions;
use lapin::types::AMQPValue;

use crate::files::Site;
use crate::flows::{Flow, header, text};
use crate::support::client::{assert_numbers, next_delivery, quorum};
use crate::support::{Finished, wait_until};

fn tail_to_queue(site: &Site, name: &str, settings: &str, connection: &str) -> String {
    let logs = site.path(name);
    format!(
        r#"name = "{name}"
        components.read = {{ type = "tail", paths = ["{}/**/*.log"] {settings} }}
        components.store = {{ type = "queue-out", queue = "{name}" }}
        connections = [{{ from = "read", to = "store" {connection} }}]"#,
        logs.display()
    )
}

fn numbered(numbers: std::ops::Range<u64>) -> String {
    numbers.map(|number| format!("{number}\n")).collect()
}

#[tokio::test]
async fn lines_come_on_a_hint_and_positions_outlast_a_stop_and_a_kill() {
    let mut site = Site::start();
    site.append("logs/a.log", "before the start\n");
    let document = tail_to_queue(&site, "logs", r#", start = "end", rescan = "1h", max_line = 20"#, "");
    let flow = Flow::run(&site.node, &document);
    flow.wait_for("read", |status| status["counters"]["open_files"] == 1);
    let client = site.node.client().await;
    site.append("logs/a.log", "one\r\n");
    let line = client.take("logs", 1).await.remove(0);
    assert_eq!(
        (text(&line), header(&line, "file_offset").unwrap(), header(&line, "line_cut")),
        ("one", "17".into(), None)
    );
    assert_eq!(Path::new(&header(&line, "file_path").unwrap()), site.path("logs/a.log"));
    site.append("logs/new/deep/b.log", &format!("{}\n", "b".repeat(30)));
    let line = client.take("logs", 1).await.remove(0);
    assert_eq!((text(&line), header(&line, "line_cut").unwrap()), (&*"b".repeat(20), "true".into()));
    flow.wait_for("read", |status| status["counters"]["cut_lines"] == 1);
    flow.wait_for("store", |status| status["messages_in"] == 2);

    site.node.terminate();
    site.append("logs/c.log", "while it was down\n");
    site.up();
    let line = site.node.client().await.take("logs", 1).await.remove(0);
    assert_eq!(text(&line), "while it was down");

    site.append("logs/c.log", &numbered(0..500));
    Flow::at(&site.node, "logs").wait_for("store", |status| status["messages_in"].as_u64() > Some(1));
    site.node.kill();
    site.append("logs/c.log", "last\n");
    site.up();
    let (client, mut ids) = (site.node.client().await, BTreeMap::new());
    client.declare_quorum("logs").await;
    let mut consumer =
        client.channel.basic_consume("logs".into(), "".into(), Default::default(), Default::default()).await.unwrap();
    while !ids.contains_key("last") {
        let line = next_delivery(&mut consumer).await;
        line.ack(Default::default()).await.unwrap();
        let id = header(&line, "x-flow-id").unwrap();
        assert_eq!(*ids.entry(text(&line).to_owned()).or_insert(id.clone()), id, "a repeat has another id");
    }
    assert!((0..500).all(|number| ids.contains_key(&number.to_string())) && !ids.contains_key("one"));
    assert_eq!(BTreeSet::from_iter(ids.values()).len(), ids.len());
}

#[tokio::test]
async fn back_pressure_and_nacks_lose_nothing_and_a_clean_stop_repeats_nothing() {
    const LINES: u64 = 30_000;
    let mut site = Site::start();
    site.append("held/a.log", &numbered(0..LINES));
    let document = format!(
        r#"name = "held"
        provenance.sample = 0
        components.read = {{ type = "tail", paths = ["{0}/*.log"], rescan = "50ms" }}
        components.write = {{ type = "file-out", directory = "{0}/out", path = "all", roll_idle = "100ms" }}
        connections = [{{ from = "read", to = "write", max_messages = 100 }}]"#,
        site.path("held").display()
    );
    let flow = Flow::apply(&site.node, &document);
    flow.start(&["read"]);
    flow.wait_for("read", |status| status["is_paused"] == true);
    site.append("held/doomed.log", "four");
    flow.wait_for("read", |status| status["counters"]["open_files"] == 2);
    fs::remove_file(site.path("held/doomed.log")).unwrap();
    flow.wait_for("read", |status| status["counters"]["pinned_bytes"] == 4);
    assert!(flow.queued("read.success") < LINES);
    site.node.terminate();
    site.up();
    Flow::at(&site.node, "held").start(&[]);
    wait_until("the last line", || site.texts("held/out").concat().ends_with(&numbered(LINES - 1..LINES)));
    assert_numbers(site.texts("held/out").concat().lines().map(|line| line.parse().unwrap()), 0..LINES);

    let (client, mut narrow) = (site.node.client().await, quorum());
    narrow.insert("x-max-length".into(), AMQPValue::LongInt(10));
    narrow.insert("x-overflow".into(), AMQPValue::LongString("reject-publish".into()));
    client.declare_with("narrow", QueueDeclareOptions::durable(), narrow).await.unwrap();
    site.append("narrow/a.log", &numbered(0..25));
    let flow = Flow::run(&site.node, &tail_to_queue(&site, "narrow", "", ""));
    flow.wait_for("read", |status| status["messages_out"] == 25);
    let mut consumer = client.consume("narrow").await;
    for number in 0..25 {
        let line = next_delivery(&mut consumer).await;
        assert_eq!(text(&line), number.to_string());
        line.ack(Default::default()).await.unwrap();
    }
}

/// Each service writes through a handle that it keeps, and opens its file again when told to.
struct Service {
    path: String,
    file: File,
    written: u64,
}

impl Service {
    fn new(site: &Site, path: &str) -> Self {
        Self { path: path.to_owned(), file: site.append(path, ""), written: 0 }
    }

    fn write(&mut self, count: u64) {
        let lines = (self.written..self.written + count).map(|number| format!("{} {number}\n", self.path));
        self.file.write_all(String::from_iter(lines).as_bytes()).unwrap();
        self.written += count;
    }
}

#[test]
#[ignore = "needs logrotate"]
fn every_line_reaches_a_finished_file_through_logrotate_and_kills() {
    let mut site = Site::start();
    let (logs, archive) = (site.path("logs").display().to_string(), site.path("archive").display().to_string());
    let rules =
        format!("rotate 50\n{logs}/*/renamed/*.log {{\ncreate\n}}\n{logs}/*/copied/*.log {{\ncopytruncate\n}}\n");
    site.append("logrotate.conf", &rules);
    let mut services =
        Vec::from(["logs/a/renamed/app.log", "logs/a/copied/app.log"].map(|path| Service::new(&site, path)));
    let collect = format!(
        r#"name = "collect"
        components.read = {{ type = "tail", paths = ["{logs}/*/*/*.log"] }}
        components.store = {{ type = "queue-out", stream = "logs" }}
        connections = [{{ from = "read.success", to = "store" }}]"#
    );
    let keep = format!(
        r#"name = "archive"
        components.read = {{ type = "queue-in", stream = "logs" }}
        components.write = {{ type = "file-out", directory = "{archive}", path = "all.log", roll_age = "500ms" }}
        connections = [{{ from = "read.success", to = "write" }}]"#
    );
    Flow::run(&site.node, &collect);
    Flow::run(&site.node, &keep);
    let rotate = |site: &Site, services: &mut Vec<Service>| {
        services.iter_mut().for_each(|service| service.write(300));
        let mut logrotate = Command::new("/usr/sbin/logrotate");
        logrotate.args(["--force", "--state"]).arg(site.path("logrotate.state")).arg(site.path("logrotate.conf"));
        Finished::run(&mut logrotate).success();
        for service in services {
            service.write(20);
            service.file = site.append(&service.path, "");
            service.write(20);
        }
    };
    let wait_for_all = |site: &Site, services: &[Service]| {
        let expected = services.iter().flat_map(|it| (0..it.written).map(|number| format!("{} {number}", it.path)));
        let expected = BTreeSet::from_iter(expected);
        wait_until("every line", || {
            let found = BTreeSet::from_iter(site.texts("archive").concat().lines().map(str::to_owned));
            assert_eq!(found.difference(&expected).next(), None, "it was never written");
            found == expected
        });
    };

    services.iter_mut().for_each(|service| service.write(100));
    wait_for_all(&site, &services);
    rotate(&site, &mut services);
    services.extend(["logs/b/renamed/app.log", "logs/b/copied/app.log"].map(|path| Service::new(&site, path)));
    services.iter_mut().for_each(|service| service.write(100));
    wait_for_all(&site, &services);
    for rotations_while_down in [0, 1, 2] {
        rotate(&site, &mut services);
        site.node.kill();
        (0..rotations_while_down).for_each(|_| rotate(&site, &mut services));
        site.up();
        rotate(&site, &mut services);
        let read = || Flow::at(&site.node, "archive").component("write")["messages_in"].as_u64();
        wait_until("lines to be under way", || read() > Some(0));
    }
    site.node.kill();
    let looks = |site: &Site| {
        let look = |file: &Path| {
            fs::metadata(file).map(|it| (it.ino(), it.mode(), it.len(), it.modified().unwrap(), it.ctime_nsec()))
        };
        Vec::from_iter(site.files("logs").into_iter().map(|file| (look(&file).unwrap(), file)))
    };
    services.iter_mut().for_each(|service| service.write(100));
    let before = looks(&site);
    site.up();
    wait_for_all(&site, &services);
    site.node.terminate();
    assert_eq!(looks(&site), before);
    assert_eq!(site.files("archive").len(), site.texts("archive").len(), "a file is unfinished");
    assert!(site.texts("archive").iter().all(|text| text.ends_with('\n')));
}
