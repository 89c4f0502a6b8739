//! `leveretctl backup` and `restore`.

use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use crate::support::damage::{files, flip_within};
use crate::support::load::{Publisher, Reader};
use crate::support::{Node, client, wait_until};

fn path_in(node: &Node, name: &str) -> String {
    node.home.path().join(name).to_str().unwrap().to_owned()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_under_load_has_all_that_was_confirmed_before_it() {
    let (node, mut other) = (Node::start(), Node::start());
    let (client, file) = (node.client().await, path_in(&node, "backup.tar"));
    node.ctl(&["add_user", "ann", "secret"]).success();
    client.declare("backlog").await;
    client.declare_quorum("busy").await;
    client.publish("backlog", 0..600, 20_000).await;
    let mut publisher = Publisher::start(&node, "busy", 0, 100).await;
    publisher.advance(500).await;
    let confirmed = publisher.confirmed();
    node.ctl(&["backup", &file]).success();
    publisher.finish().await;
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);

    let old = other.client().await;
    old.declare("old").await;
    old.publish("old", 0..1, 16).await;
    other.ctl(&["restore", &file]).fails_with("holds 1 message");
    assert!(other.ctl(&["restore", "--force", &file]).success().contains("in 2 queues"));
    other.kill();
    other.up();
    assert!(other.client().await.count("old").await.is_err());
    assert!(other.ctl(&["list_users"]).success().contains("ann"));
    let restored = other.client().await;
    restored.expect("backlog", 0..600).await;
    let count = restored.count("busy").await.unwrap();
    assert!(count >= confirmed);
    restored.publish("busy", count..count + 10, 100).await;
    restored.expect("busy", 0..count + 10).await;
    assert_eq!(files(&other.data_dir(), "store-").len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn what_is_consumed_during_a_backup_stays_until_it_has_been_copied() {
    let node = Node::start();
    let (client, file) = (node.client().await, path_in(&node, "backup.tar"));
    client.declare("q").await;
    client.publish("q", 0..2500, 20_000).await;
    let mut backup = node.home.leveretctl().args(["backup", "-"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut archive = vec![0; 512];
    backup.stdout.as_mut().unwrap().read_exact(&mut archive).unwrap();
    node.ctl(&["delete_queue", "q"]).success();
    client.declare("later").await;
    backup.stdout.as_mut().unwrap().read_to_end(&mut archive).unwrap();
    assert!(backup.wait().unwrap().success());
    wait_until("the segments to go", || files(&node.store(), "segment-").is_empty());

    fs::write(&file, archive).unwrap();
    for command in [&["stop_app"][..], &["restore", &file], &["start_app"]] {
        node.ctl(command).success();
    }
    node.client().await.expect("q", 0..2500).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_backup_is_named_and_changes_nothing() {
    let node = Node::start();
    let (client, file, bad) = (node.client().await, path_in(&node, "backup.tar"), path_in(&node, "bad.tar"));
    client.declare("the queue").await;
    client.publish("the queue", 0..600, 20_000).await;
    wait_until("a segment", || !files(&node.store(), "segment-").is_empty());
    node.ctl(&["backup", &file]).success();
    node.ctl(&["backup", "/nowhere/backup.tar"]).fails_with("/nowhere/backup.tar");

    let whole = fs::read(&file).unwrap();
    for (bytes, reason) in
        [(&b"{}"[..], "not a file that"), (&[], "not a file that"), (&whole[..whole.len() - 100_000], "cut short")]
    {
        fs::write(&bad, bytes).unwrap();
        node.ctl(&["restore", "--force", &bad]).fails_with(reason);
    }
    fs::write(&bad, &whole).unwrap();
    flip_within(bad.as_ref(), b"the queue");
    node.ctl(&["restore", "--force", &bad]).fails_with("damaged");
    assert_eq!(client.count("the queue").await.unwrap(), 600);

    flip_within(file.as_ref(), &client::body(3, 20_000));
    node.ctl(&["restore", "--force", &file]).fails_with("--partial");
    assert_eq!(client.count("the queue").await.unwrap(), 600);
    assert!(
        node.ctl(&["restore", "--force", "--partial", &file])
            .stderr
            .contains("of queue 'the queue' in vhost '/' are lost")
    );
    let numbers: Vec<u64> =
        Reader::start(&node, "the queue").await.until(600).await.iter().map(|it| it.number).collect();
    assert!(!numbers.contains(&3) && numbers.is_sorted());
}
