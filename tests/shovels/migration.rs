//! `leveretctl migrate` with another Leveret as its source. `tests/migration` has a real RabbitMQ.

use serde_json::json;

use crate::support::client::body;
use crate::support::{Node, unstarted};
use crate::{bind, client_with, publish_raw, take_key, wait_for_length};

#[tokio::test(flavor = "multi_thread")]
async fn transient_messages_of_an_auto_delete_queue_survive_a_kill_of_their_new_node() {
    let (old, mut new) = (Node::start(), Node::start());
    old.http("PUT", "/api/queues/%2f/q", Some(&json!({ "durable": true, "auto_delete": true })));
    let client = old.client().await;
    for number in 0..100 {
        let body = body(number, 16);
        let publish =
            client.channel.basic_publish("".into(), "q".into(), Default::default(), &body, Default::default());
        publish.await.unwrap().await.unwrap();
    }
    assert!(new.ctl(&["migrate", "--from", &old.uri(), "--dry-run"]).success().contains("Would move 100 messages"));
    assert_eq!(new.http("GET", "/api/queues", None).1, json!([]));
    assert!(new.ctl(&["migrate", "--from", &old.uri()]).success().contains("Moved 100 messages"));
    wait_for_length(&old, "q", 0);
    new.kill();
    new.up();
    new.client().await.expect("q", 0..100).await;
}

#[test]
fn a_key_that_is_not_utf8_moves_with_its_message() {
    let (old, new) = (Node::start(), Node::start());
    old.http("PUT", "/api/queues/%2f/q", Some(&json!({ "durable": true })));
    bind(&old, "amq.fanout", "q", json!({}));
    publish_raw(&old, "q", (b"amq.fanout", b"\xff"), Default::default(), b"");
    new.ctl(&["migrate", "--from", &old.uri()]).success();
    assert_eq!(take_key(&new, "q"), b"\xff");
}

#[tokio::test(flavor = "multi_thread")]
async fn nothing_is_taken_for_a_queue_without_room_for_it() {
    let (old, new) = (Node::start(), Node::start());
    let client = client_with(&old, &["q"]).await;
    client.publish("q", 0..10, 100).await;
    wait_for_length(&old, "q", 10);
    new.ctl(&["set_policy", "small", "q", r#"{"max-length-bytes": 99}"#]).success();
    let finished = new.ctl(&["migrate", "--from", &old.uri()]);
    assert!(finished.stdout.contains("the queue is full here"), "{finished:?}");
    assert_eq!(client.drain("q").await.iter().filter(|message| !message.redelivered).count(), 10);
}

#[test]
fn a_source_that_cannot_be_read_is_named_without_its_password() {
    let (old, down, new) = (Node::start(), unstarted(), Node::start());
    for (port, cause) in [(old.http_port(), "refuses \"ann\""), (down.http_port(), "cannot reach")] {
        let finished = new.ctl(&["migrate", "--from", &format!("http://ann:s3cret@127.0.0.1:{port}")]);
        assert!(!finished.stderr.contains("s3cret"), "{finished:?}");
        finished.fails_with(cause);
    }
    new.ctl(&["migrate", "--from", &old.uri(), "--only-vhost", "nowhere"]).fails_with("has no vhost \"nowhere\"");
}
