//! `file-in` and `file-out`, and the directories that flows may use.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, SystemTime};

use lapin::message::Delivery;
use tempfile::TempDir;

use crate::flows::{Flow, header, text, with_headers};
use crate::support::{Finished, Node, unstarted, wait_until};

/// A node, and a directory that its flows may use. Its home is listed too, which must not help.
pub struct Site {
    pub node: Node,
    top: TempDir,
}

impl Site {
    pub fn start() -> Self {
        let top = tempfile::tempdir_in(fs::canonicalize(env!("CARGO_TARGET_TMPDIR")).unwrap()).unwrap();
        let mut site = Self { node: unstarted(), top };
        site.up();
        site
    }

    pub fn up(&mut self) {
        let (top, home) = (self.top.path().display(), self.node.home.path().display());
        self.node.up_with(&format!("flow.allow.directories.1 = {top}\nflow.allow.directories.3 = {home}\n"));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.top.path().join(name)
    }

    pub fn append(&self, name: &str, text: &str) -> File {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        let mut file = File::options().create(true).append(true).open(self.path(name)).unwrap();
        file.write_all(text.as_bytes()).unwrap();
        file
    }

    /// It appears whole, and an hour old.
    fn deliver(&self, name: &str, text: &str) {
        self.append("arriving", text).set_modified(SystemTime::now() - Duration::from_secs(3600)).unwrap();
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::rename(self.path("arriving"), self.path(name)).unwrap();
    }

    /// All below that directory, in order.
    pub fn files(&self, directory: &str) -> Vec<PathBuf> {
        let (mut files, mut pending) = (Vec::new(), vec![self.path(directory)]);
        while let Some(directory) = pending.pop() {
            for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
                if entry.file_type().unwrap().is_dir() { &mut pending } else { &mut files }.push(entry.path());
            }
        }
        files.sort();
        files
    }

    /// Of those that are not hidden.
    pub fn texts(&self, directory: &str) -> Vec<String> {
        let shown = self.files(directory).into_iter().filter(|file| !file.to_string_lossy().ends_with(".tmp"));
        shown.filter_map(|file| fs::read_to_string(file).ok()).collect()
    }

    /// A flow from the queue `NAME.in`, if `has_input`, through a component on the directory `NAME`. Its outputs go to
    /// the queue `NAME`, and its failures to `NAME.failed`.
    fn flow(&self, name: &str, kind: &str, has_input: bool, settings: &str) -> String {
        let mut document = format!(
            r#"name = "{name}"
            components.files = {{ type = "{kind}", directory = "{}", {settings} }}
            components.failed = {{ type = "queue-out", queue = "{name}.failed" }}
            "#,
            self.path(name).display()
        );
        let mut connections = vec![r#"{ from = "files.failure", to = "failed" }"#];
        if has_input {
            document += &format!("components.in = {{ type = \"queue-in\", queue = \"{name}.in\" }}\n");
            connections.push(r#"{ from = "in", to = "files" }"#);
        }
        if kind == "file-in" {
            document += &format!("components.out = {{ type = \"queue-out\", queue = \"{name}\" }}\n");
            connections.push(r#"{ from = "files", to = "out", max_messages = 1 }"#);
        }
        document + &format!("connections = [{}]", connections.join(", "))
    }
}

fn texts(deliveries: &[Delivery]) -> Vec<&str> {
    deliveries.iter().map(text).collect()
}

fn reason(delivery: &Delivery) -> String {
    header(delivery, "failure_reason").unwrap()
}

#[test]
fn only_listed_directories_are_reachable_and_never_the_brokers_own() {
    let site = Site::start();
    symlink(site.node.data_dir(), site.path("data")).unwrap();
    let unlisted = tempfile::tempdir_in(site.path("..").canonicalize().unwrap()).unwrap();
    let line = format!("flow.allow.directories.4 = {}", unlisted.path().display());
    let around = site.path("..").join(unlisted.path().file_name().unwrap());
    for (directory, cause) in [
        (unlisted.path(), &*line),
        (&around, ".."),
        (site.node.home.path(), "the broker's own"),
        (&site.path("data"), "the broker's own"),
        ("relative".as_ref(), "must begin with /"),
    ] {
        let directory = directory.display();
        for component in [
            format!(r#"type = "tail", paths = ["{directory}/*"], terminate = ["success"]"#),
            format!(r#"type = "file-in", directory = "{directory}", terminate = ["success"]"#),
            format!(r#"type = "file-out", directory = "{directory}", path = "a""#),
        ] {
            let refusal = Flow::refusal(&site.node, &format!("name = \"bad\"\ncomponents.files = {{ {component} }}"));
            assert!(refusal.contains(cause), "{component}: {refusal}");
        }
    }
}

#[tokio::test]
async fn file_in_takes_each_settled_version_once_even_across_a_restart() {
    let mut site = Site::start();
    for name in ["a.csv", "below/b.csv", "other.txt", ".hidden.csv", "below/skip.csv"] {
        site.deliver(&format!("keep/{name}"), name);
    }
    site.deliver("keep/large.csv", &"x".repeat(101));
    site.deliver("secret", "secret");
    symlink("../secret", site.path("keep/link.csv")).unwrap();
    let growing = site.append("keep/growing.csv", "half");
    let settings = r#"include = ["*.csv"], exclude = ["skip*"], recursive = true, min_age = "10m", max_size = 100, every = "50ms""#;
    let flow = Flow::run(&site.node, &site.flow("keep", "file-in", false, settings));
    let client = site.node.client().await;
    let taken = client.take("keep", 2).await;
    assert_eq!(texts(&taken), ["a.csv", "below/b.csv"]);
    let told = ["file_path", "relative_path", "filename", "file_size"].map(|name| header(&taken[1], name).unwrap());
    assert_eq!(told, [site.path("keep/below/b.csv").to_str().unwrap(), "below/b.csv", "b.csv", "11"]);
    assert!(reason(&client.take("keep.failed", 1).await[0]).contains("large.csv\" has 101 bytes"));
    flow.wait_for_bulletin("files", "link.csv\": it leads out of");
    flow.wait_for("files", |status| status["counters"]["waiting_files"] == 1);

    site.node.terminate();
    site.append("keep/growing.csv", " and half");
    growing.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    site.deliver("keep/below/b.csv", "changed");
    site.up();
    let client = site.node.client().await;
    assert_eq!(texts(&client.take("keep", 2).await), ["half and half", "changed"]);
    site.deliver("keep/z.csv", "last");
    assert_eq!(texts(&client.take("keep", 1).await), ["last"]);
    assert_eq!((client.count("keep.failed").await.unwrap(), site.files("keep").len()), (0, 9));
}

#[tokio::test]
async fn file_in_deletes_or_moves_only_after_the_confirm_and_splits_at_line_ends() {
    let site = Site::start();
    let client = site.node.client().await;
    site.deliver("delete/first", "first");
    let settings = r#"after = "delete", too_large = "split", max_size = 8, every = "50ms""#;
    let flow = Flow::apply(&site.node, &site.flow("delete", "file-in", false, settings));
    flow.start(&["files"]);
    wait_until("the first to go", || site.files("delete").is_empty());
    flow.wait_for("files", |status| status["is_paused"] == true);
    site.deliver("delete/second", "one\ntwo\nthree\na long line");
    flow.stop(&["files"]);
    assert_eq!((site.files("delete").len(), flow.queued("files.success")), (1, 1));
    flow.start(&[]);
    let parts = client.take("delete", 5).await;
    assert_eq!(texts(&parts), ["first", "one\ntwo\n", "three\n", "a long l", "ine"]);
    let told = ["file_offset", "file_part", "file_part_last"].map(|name| header(&parts[4], name).unwrap());
    assert_eq!(told, ["22", "3", "true"]);
    wait_until("the second to go", || site.files("delete").is_empty());

    Flow::run(&site.node, &site.flow("move", "file-in", false, r#"after = "move", recursive = true, every = "50ms""#));
    for (body, moved) in [("old", "a.txt"), ("", "a_1.txt")] {
        site.deliver("move/in/a.txt", body);
        assert_eq!(texts(&client.take("move", 1).await), [body]);
        wait_until("the move", || site.path("move/done/in").join(moved).exists());
    }
    assert_eq!(site.texts("move"), ["old", ""]);
}

#[tokio::test]
async fn file_in_lists_without_reading_and_fetches_what_a_message_names() {
    let site = Site::start();
    let client = site.node.client().await;
    site.deliver("list/a", "text");
    Flow::run(&site.node, &site.flow("list", "file-in", false, r#"mode = "list""#));
    let listed = client.take("list", 1).await.remove(0);
    assert_eq!((text(&listed), header(&listed, "relative_path").unwrap()), ("", "a".into()));

    site.deliver("fetch/small", "small");
    site.deliver("fetch/large", "1234\n5678\n9");
    symlink("../list", site.path("fetch/out")).unwrap();
    let settings = r#"mode = "fetch", after = "delete", too_large = "split", max_size = 6"#;
    Flow::run(&site.node, &site.flow("fetch", "file-in", true, settings));
    let bad = [("missing", "no file"), ("../list/a", ".."), ("out/a", "leads out"), ("/etc", "relative")];
    for path in ["small", "large"].into_iter().chain(bad.map(|(path, _)| path)) {
        client.put("fetch.in", "request", with_headers(&[("relative_path", path), ("own", "kept")])).await;
    }
    let fetched = client.take("fetch", 3).await;
    assert_eq!(texts(&fetched), ["small", "1234\n", "5678\n9"]);
    assert!(fetched.iter().all(|message| header(message, "own").unwrap() == "kept"));
    for (failed, (_, cause)) in client.take("fetch.failed", bad.len()).await.iter().zip(bad) {
        assert!(reason(failed).contains(cause), "{}", reason(failed));
    }
    site.deliver("fetch/stays", "stays");
    client.put("fetch.in", "", with_headers(&[("relative_path", "stays"), ("own", &"x".repeat(100_000))])).await;
    assert!(reason(&client.take("fetch.failed", 1).await[0]).contains("headers"));
    wait_until("the fetched files to go", || {
        site.files("fetch") == ["fetch/out", "fetch/stays"].map(|name| site.path(name))
    });
    assert_eq!(site.texts("list"), ["text"]);
}

#[tokio::test]
async fn file_out_makes_a_file_of_each_message_by_its_policy_and_stays_in_its_directory() {
    let site = Site::start();
    let client = site.node.client().await;
    for (policy, expected) in
        [("number", &["1", "1", "2"][..]), ("replace", &["2"]), ("skip", &["1"]), ("fail", &["1"])]
    {
        let settings = format!(r#"mode = "each", path = "${{name}}", on_conflict = "{policy}""#);
        for (name, body) in [("in/a.txt", "1"), ("in/a.txt", "1"), ("in/a.txt", "2"), ("z", "end")] {
            client.put(&format!("{policy}.in"), body, with_headers(&[("name", name)])).await;
        }
        Flow::run(&site.node, &site.flow(policy, "file-out", true, &settings));
        wait_until("the last file", || site.path(policy).join("z").exists());
        assert_eq!(site.texts(&format!("{policy}/in")), expected, "{policy}");
    }
    assert!(reason(&client.take("fail.failed", 1).await[0]).contains("exists, and holds something else"));

    symlink("../skip", site.path("fail/out")).unwrap();
    symlink("../skip/z", site.path("fail/link")).unwrap();
    let long = "x".repeat(300);
    let bad = ["../escaped", "out/escaped", "link", "/absolute", "z/below-a-file", "in", "", "a\0b", &long];
    for name in bad {
        client.put("fail.in", "bad", with_headers(&[("name", name)])).await;
    }
    client.put("fail.in", "bad", with_headers(&[])).await;
    assert!(reason(&client.take("fail.failed", bad.len() + 1).await[bad.len()]).contains("name"));
    assert!(!site.texts("").contains(&"bad".to_owned()));
    assert_eq!(site.files("fail").len(), 4);
}

#[tokio::test]
async fn a_rolling_file_is_recovered_after_a_kill_and_finished_at_a_stop() {
    let mut site = Site::start();
    let settings = r#"path = "${date('%Y')}/a.log", compression = "gzip", roll_age = "1h""#;
    let flow = Flow::run(&site.node, &site.flow("roll", "file-out", true, settings));
    let client = site.node.client().await;
    for (count, body) in [(1, "one"), (2, "two")] {
        client.put("roll.in", body, with_headers(&[]).with_timestamp(0)).await;
        flow.wait_for("files", |status| status["messages_in"] == count);
    }
    site.node.kill();
    let [unfinished] = &site.files("roll/1970")[..] else { panic!("{:?}", site.files("roll")) };
    File::options().append(true).open(unfinished).unwrap().write_all(b"\x1f\x8b torn").unwrap();
    site.up();
    site.node.client().await.put("roll.in", "three", with_headers(&[]).with_timestamp(0)).await;
    let unpack = |file: &PathBuf| Finished::run(Command::new("gzip").arg("-dc").arg(file));
    wait_until("the next file", || site.files("roll").iter().any(|file| unpack(file).stdout.contains("three")));
    site.node.terminate();
    let files = site.files("roll");
    assert!(files.iter().all(|file| file.to_string_lossy().ends_with(".log.gz")), "{files:?}");
    assert_eq!(unpack(&files[0]).success(), "one\ntwo\n");
    assert!(unpack(&files[1]).success().ends_with("three\n"));
}
