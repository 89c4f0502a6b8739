//! Rolling and joined files in a real directory, whose store can be made to fail at any step.

use std::collections::BTreeMap;
use std::fs;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use bytes::Bytes;
use leveret_protocol::Properties;
use tempfile::TempDir;
use tokio::time::Instant;

use super::ledger::Keeper;
use super::*;
use crate::allow::Directories;
use crate::component::{Headers, Id, Message, Outcome, Processor, UnderWay};
use crate::compression::Compression;
use crate::expression::Template;
use crate::store::{
    Conflict, Draft, FILE_MODIFIED, FILE_PART, FILE_PART_LAST, Habits, Local, Page, Store, TEMPORARY_PREFIX, Version,
};

const HOUR: Duration = Duration::from_secs(3600);

#[derive(Clone)]
struct Rig {
    top: Arc<TempDir>,
    local: Local,
    state: Arc<Mutex<BTreeMap<Bytes, Bytes>>>,
    warnings: Arc<Mutex<Vec<String>>>,
    /// The step that takes it to 0 fails.
    steps_left: Arc<AtomicI64>,
    /// Above 0 it is like a server: it takes no less at once, and cannot cut a file.
    least_append: usize,
}

impl Rig {
    fn new() -> Self {
        let top = Arc::new(tempfile::tempdir().unwrap());
        let local = Local::new(top.path(), &Directories::new(vec![top.path().to_owned()].into(), Vec::new()));
        Self {
            top,
            local,
            state: Arc::default(),
            warnings: Arc::default(),
            steps_left: Arc::default(),
            least_append: 0,
        }
    }

    fn step(&self) -> Result<()> {
        ensure!(self.steps_left.fetch_sub(1, Ordering::Relaxed) != 1, "No space left on device");
        Ok(())
    }

    async fn open(&self, path: &str, change: impl FnOnce(&mut Rules)) -> Roller<Self> {
        let mut rules = Rules {
            store: Arc::new(self.clone()),
            path: Template::parse(path).unwrap(),
            naming: Naming::Time,
            node: "node@host".to_owned(),
            compression: Compression::None,
            delimiter: b"\n".into(),
            max_bytes: u64::MAX,
            max_count: u64::MAX,
            max_age: HOUR,
            max_idle: None,
            max_open: 10,
        };
        change(&mut rules);
        let (ledger, _) = Ledger::open(rules.store.clone(), self.clone(), &rules.node).await.unwrap();
        Roller::new(rules, ledger)
    }

    async fn putter(&self) -> Putter<Self> {
        let (ledger, leftovers) = Ledger::open(Arc::new(self.clone()), self.clone(), "node@host").await.unwrap();
        let (joiner, path) = (Joiner::new(ledger, leftovers).unwrap(), Template::parse("whole").unwrap());
        Putter {
            joiner,
            joins: true,
            path,
            compression: Compression::None,
            conflict: Conflict::Number,
            maker: Id::random(),
        }
    }

    /// Those that are published, or else those that are not, in the order of their paths.
    fn files(&self, is_published: bool) -> Vec<(String, Vec<u8>)> {
        let all = walkdir::WalkDir::new(self.top.path()).sort_by_file_name().into_iter().map(Result::unwrap);
        let files = all.filter(|entry| entry.file_type().is_file());
        let named = files.map(|it| (it.path().strip_prefix(self.top.path()).unwrap().display().to_string(), it));
        let wanted = named.filter(|(name, _)| name.contains(TEMPORARY_PREFIX) != is_published);
        wanted.map(|(name, entry)| (name, fs::read(entry.path()).unwrap())).collect()
    }

    fn texts(&self) -> Vec<String> {
        self.files(true).into_iter().map(|(_, bytes)| String::from_utf8(bytes).unwrap()).collect()
    }
}

#[async_trait]
impl Keeper for Rig {
    async fn load(&self) -> Result<BTreeMap<Bytes, Bytes>> {
        Ok(self.state.lock().unwrap().clone())
    }

    fn save(&self, changes: Vec<(Bytes, Option<Bytes>)>) -> UnderWay {
        let saved = self.step().map(|()| {
            let mut state = self.state.lock().unwrap();
            for (key, value) in changes {
                state.remove(&key);
                state.extend(value.map(|value| (key, value)));
            }
        });
        Box::pin(std::future::ready(saved))
    }

    fn warn(&self, text: &str) {
        self.warnings.lock().unwrap().push(text.to_owned());
    }
}

#[async_trait]
impl Store for Rig {
    fn address(&self, path: &str) -> String {
        self.local.address(path)
    }

    fn habits(&self) -> Habits {
        Habits { least_append: self.least_append, is_local: self.least_append == 0, ..self.local.habits() }
    }

    async fn list(&self, directory: &str, page: Option<&str>) -> Result<Page> {
        self.local.list(directory, page).await
    }

    async fn version(&self, path: &str) -> Result<Option<Version>> {
        self.local.version(path).await
    }

    async fn read(&self, path: &str, offset: u64, length: usize) -> Result<Bytes> {
        self.local.read(path, offset, length).await
    }

    async fn append(&self, draft: &mut Draft, bytes: Bytes) -> Result<()> {
        let step = self.step();
        self.local.append(draft, if step.is_ok() { bytes } else { bytes.slice(..bytes.len() / 2) }).await.and(step)
    }

    async fn truncate(&self, draft: &Draft) -> Result<()> {
        if self.least_append == 0 { self.local.truncate(draft).await } else { draft.rewrite(self).await }
    }

    async fn rename(&self, from: &str, to: &str, may_replace: bool) -> Result<bool> {
        self.step()?;
        self.local.rename(from, to, may_replace).await
    }

    async fn remove(&self, path: &str) -> Result<()> {
        self.local.remove(path).await
    }
}

/// Each has its first letter as the header `key`.
fn messages(bodies: &[&str]) -> Vec<Message> {
    let message = |body: &&str| {
        Message::new(body.to_string()).with_headers(Headers::default().text("key", body.get(..1).unwrap_or("")))
    };
    bodies.iter().map(message).collect()
}

async fn write(roller: &mut Roller<Rig>, messages: Vec<Message>) -> Vec<Outcome> {
    let (mut outcomes, count) = (Vec::new(), messages.len());
    roller.process(messages.into(), &mut outcomes).await.unwrap();
    assert_eq!(outcomes.len(), count);
    outcomes
}

#[tokio::test]
async fn a_file_is_hidden_until_it_is_full_by_count_or_size_and_its_messages_do_not_wait_for_that() {
    let rig = Rig::new();
    let mut roller = rig.open("logs/shop.log", |rules| (rules.max_count, rules.max_bytes) = (3, 10)).await;
    let outcomes = write(&mut roller, messages(&["1", "2"])).await;
    assert!(rig.texts().is_empty());
    assert!(matches!(&rig.files(false)[..], [(name, bytes)] if name.starts_with("logs/.") && bytes == b"1\n2\n"));
    write(&mut roller, messages(&["3", "four", "five", "6"])).await;
    assert_eq!(rig.texts(), ["1\n2\n3\n", "four\nfive\n"]);
    roller.close().await.unwrap();
    assert_eq!((rig.texts().len(), rig.files(false).len(), rig.state.lock().unwrap().len()), (3, 0, 0));
    let name = &rig.files(true)[0].0;
    assert!(
        name.starts_with("logs/shop-2") && name.contains("Z-node@host-") && name.ends_with("-000000.log"),
        "{name}"
    );
    assert!(matches!(&outcomes[0], Outcome::Sent(address, None) if **address == rig.address(name)));
}

#[tokio::test]
async fn age_and_idleness_complete_a_file_without_another_message() {
    let (rig, start) = (Rig::new(), Instant::now());
    let mut roller = rig.open("a", |rules| (rules.max_age, rules.max_idle) = (3 * HOUR, Some(2 * HOUR))).await;
    assert_eq!(roller.due(), None);
    for (written, due) in [(0, 2), (2, 3)] {
        roller.plan.add(&messages(&["1"]), start + written * HOUR).unwrap();
        assert_eq!(roller.due(), Some(start + due * HOUR));
    }
    let mut roller = rig.open("a", |rules| rules.max_idle = Some(Duration::from_nanos(1))).await;
    write(&mut roller, messages(&["1"])).await;
    roller.wake().await.unwrap();
    assert_eq!((rig.texts(), roller.due()), (vec!["1\n".to_owned()], None));
}

#[tokio::test]
async fn buckets_follow_the_messages_time_and_only_so_many_are_open() {
    let rig = Rig::new();
    let mut roller = rig.open("${date('%Y/%H')}/a", |rules| rules.max_open = 2).await;
    let at = |hour: u64| {
        let message = Message::new(hour.to_string());
        message.with_properties(Properties { timestamp: Some(3600 * hour), ..message.decoded() })
    };
    write(&mut roller, [1, 2, 1, 3].map(at).into()).await;
    assert_eq!((rig.texts(), rig.files(false).len()), (vec!["2\n".to_owned()], 2));
    roller.close().await.unwrap();
    assert_eq!(
        Vec::from_iter(rig.files(true).iter().map(|(name, _)| &name[..8])),
        ["1970/01/", "1970/02/", "1970/03/"]
    );
}

#[tokio::test]
async fn a_message_whose_path_is_bad_fails_alone_and_no_empty_file_appears() {
    let (rig, outside) = (Rig::new(), tempfile::tempdir().unwrap());
    std::os::unix::fs::symlink(outside.path(), rig.top.path().join("l")).unwrap();
    fs::write(rig.top.path().join("f"), "plain").unwrap();
    let mut roller = rig.open("${key}/x", |rules| rules.delimiter.clear()).await;
    let mut all = messages(&["link", "file", ".", "/", "good", "empty"]);
    all[5].body.clear();
    all.push(Message::new("no header"));
    let failed = write(&mut roller, all).await.into_iter().map(|outcome| matches!(outcome, Outcome::Failure(..)));
    assert_eq!(Vec::from_iter(failed), [true, true, true, true, false, false, true]);
    roller.close().await.unwrap();
    assert_eq!(rig.texts(), ["plain", "good"]);
    assert_eq!(
        (fs::read_dir(outside.path()).unwrap().count(), rig.files(false).len(), rig.state.lock().unwrap().len()),
        (0, 0, 0)
    );
}

#[tokio::test]
async fn a_spooled_file_whose_path_turns_out_bad_is_published_at_the_top() {
    let rig = Rig { least_append: 100, ..Rig::new() };
    fs::write(rig.top.path().join("f"), "plain").unwrap();
    let mut roller = rig.open("${key}/x", |_| ()).await;
    write(&mut roller, messages(&["file"])).await;
    roller.close().await.unwrap();
    assert_eq!(rig.texts(), ["plain", "file\n"]);
    assert!(rig.warnings.lock().unwrap()[0].contains("it is now") && rig.state.lock().unwrap().is_empty());
}

#[tokio::test]
async fn whichever_step_fails_just_what_was_acknowledged_is_published_in_whole_records() {
    for (compression, least_append) in [(Compression::None, 0), (Compression::Gzip, 0), (Compression::None, 6)] {
        for failing in 1.. {
            let rig = Rig { least_append, ..Rig::new() };
            let open = || rig.open("${key}.log", move |rules| (rules.compression, rules.max_count) = (compression, 3));
            let (mut roller, mut acknowledged) = (open().await, Vec::new());
            rig.steps_left.store(failing, Ordering::Relaxed);
            for batch in [["a1\nmore", "b1", "a2"], ["a3", "a4", "b2"]] {
                let mut outcomes = Vec::new();
                let ended = roller.process(messages(&batch).into(), &mut outcomes).await;
                if let Some(noting) = roller.under_way()
                    && noting.await.is_err()
                {
                    break;
                }
                acknowledged.extend(batch.into_iter().take(outcomes.len()));
                if ended.is_err() {
                    break;
                }
            }
            let has_failed = rig.steps_left.swap(0, Ordering::Relaxed) <= 0;
            open().await;
            let files = rig.files(true).into_iter().map(|(_, bytes)| compression.expand(&bytes, 1000).unwrap());
            let files = Vec::from_iter(files.map(|bytes| String::from_utf8(bytes).unwrap()));
            acknowledged.sort();
            assert_eq!(
                files.concat(),
                String::from_iter(acknowledged.iter().map(|body| format!("{body}\n"))),
                "{failing}"
            );
            assert!(
                !files.contains(&String::new()) && rig.files(false).is_empty() && rig.state.lock().unwrap().is_empty()
            );
            assert!(rig.warnings.lock().unwrap().is_empty());
            if !has_failed {
                assert!(failing > 6);
                break;
            }
        }
    }
}

#[tokio::test]
async fn an_unfinished_file_that_is_out_of_sight_is_told_of_and_published_later() {
    let rig = Rig::new();
    write(&mut rig.open("disk/a", |_| ()).await, messages(&["1"])).await;
    let [mounted, away] = ["disk", "away"].map(|name| rig.top.path().join(name));
    fs::rename(&mounted, &away).unwrap();
    rig.open("disk/a", |_| ()).await;
    fs::rename(&away, &mounted).unwrap();
    rig.open("disk/a", |rules| rules.node = "other".to_owned()).await;
    let warnings = rig.warnings.lock().unwrap().clone();
    assert!(warnings[0].contains("is missing") && warnings[1].contains("on node@host is unfinished"), "{warnings:?}");
    rig.open("disk/a", |_| ()).await;
    assert_eq!(rig.texts(), ["1\n"]);
}

#[tokio::test]
async fn a_stream_that_is_read_again_leaves_one_file_for_each_first_offset_and_overwrites_no_other() {
    let rig = Rig::new();
    for bodies in [&["1", "2"][..], &["1"], &["1", "2", "3"], &["other"]] {
        let mut roller = rig.open("a.log", |rules| rules.naming = Naming::Offset).await;
        let offset = |(message, offset): (Message, i64)| {
            message.with_headers(Headers::default().integer("x-stream-offset", offset))
        };
        write(&mut roller, messages(bodies).into_iter().zip(7..).map(offset).collect()).await;
        roller.close().await.unwrap();
    }
    let expected = [("a-00000000000000000007.log", "1\n2\n3\n"), ("a-00000000000000000007_1.log", "other\n")];
    assert_eq!(rig.files(true), expected.map(|(name, text)| (name.to_owned(), text.into())));
}

fn part(index: i64, body: &'static str, is_last: bool, modified: i64) -> Message {
    let mut headers = Headers::default();
    headers.integer(FILE_PART, index).integer(FILE_MODIFIED, modified).value(FILE_PART_LAST, is_last);
    Message::new(body).with_headers(&headers)
}

#[tokio::test]
async fn whichever_step_fails_a_split_file_appears_once_and_whole() {
    let parts =
        [part(0, "one ", false, 1), part(1, "two ", false, 1), part(2, "three ", false, 1), part(3, "end", true, 1)];
    for least_append in [0, 6] {
        for failing in 1.. {
            let rig = Rig { least_append, ..Rig::new() };
            let (mut putter, mut next) = (rig.putter().await, 0);
            rig.steps_left.store(failing, Ordering::Relaxed);
            while next < parts.len() {
                assert!(rig.texts().iter().all(|text| text == "one two three end"));
                match putter.process(parts[next..].to_vec().into(), &mut Vec::new()).await {
                    Ok(()) => next += 1,
                    // The last acknowledgement is lost too.
                    Err(_) => (putter, next) = (rig.putter().await, next.saturating_sub(1)),
                }
            }
            assert_eq!((rig.texts(), rig.files(false).len()), (vec!["one two three end".to_owned()], 0), "{failing}");
            assert!(!holds_messages(&rig.state.lock().unwrap()));
            if rig.steps_left.load(Ordering::Relaxed) > 0 {
                assert!(failing > 6);
                break;
            }
        }
    }
}

#[tokio::test]
async fn a_part_out_of_turn_fails_and_a_changed_source_begins_its_file_anew() {
    let (rig, mut outcomes) = (Rig::new(), Vec::new());
    let mut putter = rig.putter().await;
    for message in
        [part(0, "old", false, 1), part(2, "gap", true, 1), part(0, "new ", false, 2), part(1, "end", true, 2)]
    {
        putter.process(vec![message].into(), &mut outcomes).await.unwrap();
    }
    assert!(matches!(&outcomes[1], Outcome::Failure(reason, _) if reason.contains("still lacks part 1")));
    assert_eq!((rig.texts(), rig.files(false).len()), (vec!["new end".to_owned()], 0));
}
