//! The memory alarm.

use leveret_protocol::Method;

use crate::link::{Link, dial, expect_method};
use crate::support::{Node, cluster, wait_until};
use crate::{start_with, unstarted};

fn set_watermark(node: &Node, share: &str) {
    node.ctl(&["set_vm_memory_high_watermark", share]).success();
}

#[test]
fn an_alarm_on_any_node_blocks_publishers_and_lets_consumers_drain() {
    let [node, other] = cluster();
    let [mut publisher, mut consumer] = [(); 2].map(|()| Link::guest(dial(node.amqp_port())));
    publisher.declare("q");
    for alarmed in [&node, &other] {
        publisher.publish("q", b"before");
        assert_eq!(publisher.declare("q"), 1);
        set_watermark(alarmed, "0.0001");
        wait_until("the alarm", || node.http("GET", "/api/health/checks/alarms", None).0 == 503);
        publisher.publish("q", b"during");
        expect_method!(publisher, Method::ConnectionBlocked { reason } => assert_eq!(reason, "low on memory"));

        consumer.consume("q");
        assert_eq!(consumer.delivery(), b"before");
        assert_eq!(consumer.declare("q"), 0, "and nothing else was delivered");

        set_watermark(alarmed, "0.4");
        expect_method!(publisher, Method::ConnectionUnblocked);
        assert_eq!(consumer.delivery(), b"during");
        consumer.send(Method::ChannelClose { reply_code: 200, reply_text: "", class_id: 0, method_id: 0 });
        expect_method!(consumer, Method::ChannelCloseOk);
        consumer.send(Method::ChannelOpen);
        expect_method!(consumer, Method::ChannelOpenOk);
    }
}

#[test]
fn publishes_that_wait_out_an_alarm_count_when_they_reach_their_queue() {
    let [node, other] = cluster();
    let [mut staying, mut leaving] = [(); 2].map(|()| Link::guest(dial(node.amqp_port())));
    staying.declare("q");
    let get = |path: &str| node.http("GET", &format!("/api/{path}"), None).1;
    let counts = || {
        [("overview", "publish"), ("queues/%2f/q", "publish"), ("exchanges/%2f/amq.default", "publish_in")]
            .map(|(path, count)| get(path)["message_stats"][count].as_u64().unwrap_or(0))
    };
    set_watermark(&other, "0");
    wait_until("the alarm", || node.http("GET", "/api/health/checks/alarms", None).0 == 503);
    for publisher in [&mut staying, &mut leaving] {
        publisher.publish("q", b"first");
        expect_method!(publisher, Method::ConnectionBlocked { .. });
        publisher.publish("q", b"second");
        publisher.send(Method::BasicQos { prefetch_size: 0, prefetch_count: 1, global: false });
        expect_method!(publisher, Method::BasicQosOk);
    }
    assert_eq!(counts(), [0; 3]);

    let have_arrived = |count: u64| get("queues/%2f/q")["messages"] == count && counts() == [count; 3];
    drop(leaving);
    wait_until("what a connection has left behind", || have_arrived(2));
    set_watermark(&other, "0.4");
    wait_until("the rest", || have_arrived(4));
}

#[test]
fn a_bulky_message_is_stored_during_the_alarm_that_it_may_have_caused() {
    let node = start_with(unstarted(), "vm_memory_high_watermark.absolute = 1MiB");
    let [mut publisher, mut watcher] = [(); 2].map(|()| Link::guest(dial(node.amqp_port())));
    watcher.declare("q");
    publisher.publish("q", &vec![0; 9 << 20]);
    expect_method!(publisher, Method::ConnectionBlocked { .. });
    publisher.publish("q", b"held");
    wait_until("the first message", || watcher.declare("q") == 1);
    set_watermark(&node, "0.4");
    wait_until("the second message", || watcher.declare("q") == 2);
}

#[test]
fn the_files_watermark_holds_from_the_start_and_across_start_app() {
    let config = "vm_memory_high_watermark.absolute = 1MiB\nvm_memory_high_watermark.relative = 0.9";
    let node = start_with(unstarted(), config);
    for _ in 0..2 {
        let mut publisher = Link::guest(dial(node.amqp_port()));
        publisher.declare("q");
        publisher.publish("q", b"held");
        expect_method!(publisher, Method::ConnectionBlocked { .. });
        node.ctl(&["stop_app"]).success();
        node.ctl(&["start_app"]).success();
    }
    let shown = &node.http("GET", "/api/nodes", None).1[0];
    assert_eq!((&shown["mem_limit"], &shown["mem_alarm"]), (&(1 << 20).into(), &true.into()));
}
