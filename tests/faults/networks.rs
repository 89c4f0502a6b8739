//! Nodes on separate hosts.

use crate::rig::network::{Cut, Network, name_by_ip};
use crate::support::load::{Publisher, Reader, assert_sound};

const QUEUE: &str = "ha.orders";

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs root"]
async fn a_cluster_across_hosts_rides_out_partitions_of_its_leader() {
    let network = Network::new("cut");
    let nodes = [0, 1, 2].map(|index| network.start(index, "0.0.0.0"));
    (1..3).for_each(|index| nodes[index].join_at(&name_by_ip(&nodes[index - 1], index - 1)));
    nodes[0].set_ha_policy();
    nodes[0].client().await.declare(QUEUE).await;

    let (mut end, mut received, mut witness) = (0, Vec::new(), 0);
    for cut in [Cut::Cable, Cut::Deaf, Cut::Mute] {
        let leader = nodes[witness].wait_for_members(QUEUE, 3);
        witness = (leader + 1) % 3;
        let mut publisher = Publisher::start(&nodes[witness], QUEUE, end, 500).await;
        let mut reader = Reader::start(&nodes[(leader + 2) % 3], QUEUE).await;
        publisher.advance(1000).await;
        network.cut(leader, cut);
        publisher.advance(1000).await;
        assert_ne!(nodes[witness].wait_for_members(QUEUE, 3), leader);

        network.mend(leader, cut);
        end = publisher.finish().await;
        nodes[leader].client().await.publish(QUEUE, end..end + 100, 500).await;
        end += 100;
        reader.until(end).await;
        received.extend(reader.finish().await);
    }
    assert_eq!(assert_sound(&received), end);
}

#[test]
#[ignore = "needs root"]
fn a_node_on_loopback_cannot_join_another_host() {
    let network = Network::new("loopback");
    let (seed, joiner) = (network.start(0, "0.0.0.0"), network.start(1, "127.0.0.1"));
    joiner.ctl(&["stop_app"]).success();
    joiner.ctl(&["join_cluster", &name_by_ip(&seed, 0)]).fails_with("--bind 192.0.2.11");
}
