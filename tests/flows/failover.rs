//! Flows when nodes die.

use std::collections::BTreeMap;

use crate::flows::{Flow, header};
use crate::support::client::next_delivery;
use crate::support::{Node, cluster, wait_until};

const COUNT: u64 = 3000;

fn place_of(flow: &Flow, component: &str) -> usize {
    let status = flow.wait_for(component, |status| status["state"] == "running");
    usize::from(status["node"].as_str().unwrap().as_bytes()[4] - b'1')
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flow_moves_on_when_its_node_dies_and_a_repeat_has_the_id_of_the_first() {
    let mut nodes: [Node; 3] = cluster();
    nodes[0].wait_for_cluster(3);
    let client = nodes[0].client().await;
    for queue in ["in", "out"] {
        client.declare_quorum(queue).await;
    }
    client.publish("in", 0..COUNT, 64).await;
    let flow = Flow::run(
        &nodes[0],
        r#"name = "moving"
        components.read = { type = "queue-in", queue = "in", prefetch = 100 }
        components.slow = { type = "queue-out", queue = "out", every = "20ms" }
        connections = [{ from = "read", to = "slow", max_messages = 40 }]"#,
    );
    let victim = place_of(&flow, "slow");
    let pinned = format!(
        r#"name = "pinned"
        components.read = {{ type = "queue-in", queue = "a", node = "node{}" }}
        components.write = {{ type = "queue-out", queue = "b" }}
        connections = [{{ from = "read", to = "write" }}]"#,
        victim + 1
    );
    assert_eq!(place_of(&Flow::run(&nodes[0], &pinned), "write"), victim);
    let done = flow.wait_for("slow", |slow| slow["messages_out"].as_u64() > Some(100))["messages_out"].as_u64();
    assert!(done < Some(COUNT), "the flow was done before its node died");
    nodes[victim].kill();

    let survivor = &nodes[(victim + 1) % 3];
    let (client, mut ids) = (survivor.client().await, BTreeMap::new());
    let mut consumer = client.consume("out").await;
    while (ids.len() as u64) < COUNT {
        let delivery = next_delivery(&mut consumer).await;
        delivery.ack(Default::default()).await.unwrap();
        let id = header(&delivery, "x-flow-id").unwrap();
        assert_eq!(*ids.entry(delivery.data).or_insert(id.clone()), id);
    }
    let pinned = Flow::at(survivor, "pinned");
    wait_until("what is not pinned to move", || place_of(&pinned, "write") != victim);
    assert_eq!(pinned.component("read")["state"], "starting");

    nodes[victim].up();
    assert_eq!(place_of(&Flow::at(&nodes[victim], "pinned"), "read"), victim);
}
