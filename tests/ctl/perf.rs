//! The load generator's less usual loads. They check their outcome, and leave nothing behind.

use serde_json::{Value, json};

use crate::support::{Finished, Node};

fn run(node: &Node, flags: &str) -> Finished {
    Finished::run(node.home.leveretctl().args(["perf", "--json", "--uri", &node.uri()]).args(flags.split(' ')))
}

fn perf(node: &Node, flags: &str) -> Value {
    serde_json::from_str(&run(node, flags).success()).unwrap()
}

fn queue_count(node: &Node) -> usize {
    node.http("GET", "/api/queues", None).1.as_array().unwrap().len()
}

#[test]
fn chores_do_as_much_as_they_are_asked_to() {
    let node = Node::start();
    assert_eq!(perf(&node, "connections --count 20 --duration 0.1")["operations"], 20);
    assert_eq!(perf(&node, "churn --count 30")["operations"], 30);
    assert_eq!(queue_count(&node), 0);
    assert_eq!(perf(&node, "thousand-replicated --queues 7 --keep")["operations"], 7);
    assert_eq!(queue_count(&node), 7);
}

#[test]
fn a_straggler_keeps_its_message_from_the_consumers_and_finds_it_again() {
    let node = Node::start();
    let report = perf(&node, "one-unacked --count 500");
    assert_eq!(json!([report["totals"]["delivered"], report["failures"]]), json!([500, []]));
    let dropping = "one-unacked --count 5 --queue-type quorum --queue-arguments x-delivery-limit=0";
    run(&node, dropping).fails_with("the unacknowledged message is missing");
}

#[test]
fn drills_and_a_headers_exchange_get_every_message_back() {
    let node = Node::start();
    for drill in ["empty-bodies", "many-channels", "transactions", "basic-get", "nack-storm", "rpc"] {
        assert!(perf(&node, &format!("{drill} --count 2 --keep"))["operations"].as_u64() >= Some(2), "{drill}");
    }
    let queues = node.http("GET", "/api/queues", None).1;
    assert!(queues.as_array().unwrap().iter().all(|queue| queue["messages"] == 0), "{queues}");
    let report = perf(&node, "headers --bindings 50 --count 200");
    assert_eq!(json!([report["totals"]["delivered"], report["failures"]]), json!([200, []]));
}
