//! `leveretctl migrate` with another Leveret as its source. `tests/migration` has a real RabbitMQ.

use serde_json::json;

use crate::support::client::body;
use crate::support::{Node, unstarted};
use crate::wait_for_length;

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
fn a_source_that_cannot_be_read_is_named_without_its_password() {
    let (old, down, new) = (Node::start(), unstarted(), Node::start());
    for (port, cause) in [(old.http_port(), "refuses \"ann\""), (down.http_port(), "cannot reach")] {
        let finished = new.ctl(&["migrate", "--from", &format!("http://ann:s3cret@127.0.0.1:{port}")]);
        assert!(!finished.stderr.contains("s3cret"), "{finished:?}");
        finished.fails_with(cause);
    }
    new.ctl(&["migrate", "--from", &old.uri(), "--only-vhost", "nowhere"]).fails_with("has no vhost \"nowhere\"");
}
