//! Clusters that form from the configuration, and over the HTTP API.

use std::fs;

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::support::{Finished, Home, Node, cluster, wait_until};

/// `node1` to `nodeN`, which do not run yet, and the lines that list them by address.
fn peers<const N: usize>() -> ([Node; N], String) {
    let home = Home::new();
    let nodes: [Node; N] = std::array::from_fn(|index| Node::new(&home, &format!("node{}", index + 1)));
    let line = |node: &Node| {
        format!("cluster_formation.classic_config.nodes.{0} = {0}@127.0.0.1:{1}\n", node.name, node.cluster_port())
    };
    let config = nodes.iter().map(line).collect();
    (nodes, config)
}

fn wait_for_one_cluster(nodes: &mut [Node]) {
    nodes.iter_mut().for_each(Node::wait_until_serving);
    nodes.iter().for_each(|node| node.wait_for_cluster(nodes.len()));
}

fn founders(nodes: &[Node]) -> Vec<&str> {
    nodes
        .iter()
        .flat_map(|node| vec![&node.name[..]; node.settled_log().matches("founding a cluster").count()])
        .collect()
}

#[test]
fn nodes_that_start_at_once_in_any_order_form_one_cluster_even_if_one_is_killed() {
    for seed in 0..6 {
        let (mut random, (mut nodes, config)) = (StdRng::seed_from_u64(seed), peers::<4>());
        nodes.shuffle(&mut random);
        nodes.iter_mut().for_each(|node| node.spawn(&mut node.command_with(&config)));
        if seed % 2 == 1 {
            std::thread::sleep(std::time::Duration::from_millis(random.random_range(0..400)));
            nodes[0].kill();
            nodes[0].spawn(&mut nodes[0].command_with(&config));
        }
        wait_for_one_cluster(&mut nodes);
        assert!(founders(&nodes).iter().all(|name| *name == "node1"), "seed {seed}");
    }
}

#[test]
fn nothing_is_founded_until_the_last_peer_answers_and_a_later_node_joins() {
    let (mut nodes, all) = peers::<4>();
    let three: String = all.split_inclusive('\n').take(3).collect();
    nodes[..2].iter_mut().for_each(|node| node.spawn(&mut node.command_with(&three)));
    nodes[0].wait_for_log("cannot reach node3");
    assert!(!nodes[0].is_serving() && !nodes[1].is_serving());
    nodes[1].terminate();

    nodes[1..3].iter_mut().for_each(|node| node.spawn(&mut node.command_with(&three)));
    wait_for_one_cluster(&mut nodes[..3]);
    assert_eq!(founders(&nodes[..3]), ["node1"]);
    nodes[0].set_ha_policy();
    nodes[0].kill();
    nodes[3].up_with(&all);
    assert!(nodes[3].ctl(&["list_policies"]).success().contains("ha-all"));
    assert!(founders(&nodes[1..]).is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wiped_founder_founds_nothing_and_takes_its_old_place() {
    let (mut nodes, config) = peers::<3>();
    nodes.iter_mut().for_each(|node| node.spawn(&mut node.command_with(&config)));
    wait_for_one_cluster(&mut nodes);
    let client = nodes[1].client().await;
    client.declare_quorum("orders").await;
    nodes[1].wait_for_members("orders", 3);
    client.publish("orders", 0..20, 16).await;
    nodes.iter_mut().for_each(Node::kill);

    fs::remove_dir_all(nodes[0].data_dir()).unwrap();
    let earlier = nodes[0].log().len();
    nodes[0].spawn(&mut nodes[0].command_with(&config));
    wait_until("node1 to wait", || nodes[0].log()[earlier..].contains("cannot reach node2"));
    nodes[1..].iter_mut().for_each(|node| node.up_with(&config));

    wait_for_one_cluster(&mut nodes);
    nodes[0].client().await.expect("orders", 0..20).await;
    assert_eq!(founders(&nodes), ["node1"]);
}

#[test]
fn a_node_that_has_run_alone_keeps_its_cluster_and_joins_its_peers_after_a_reset() {
    let ([mut first, mut second], config) = peers();
    first.up();
    second.up();
    second.terminate();
    second.up_with(&config);
    second.wait_for_log("looks for no peers");
    for command in ["stop_app", "reset", "start_app"] {
        second.ctl(&[command]).success();
    }
    wait_for_one_cluster(&mut [first, second]);
}

#[test]
fn replicated_queues_that_the_founder_loads_spread_to_those_that_join() {
    let (mut nodes, config) = peers::<3>();
    let definitions = json!({
        "vhosts": [{"name": "/"}],
        "users": [{"name": "guest", "password": "guest", "tags": "administrator"}],
        "queues": [{"vhost": "/", "name": "orders", "durable": true, "arguments": {"x-queue-type": "quorum"}}],
    });
    fs::write(nodes[0].home.path().join("all.json"), definitions.to_string()).unwrap();
    let config = config + "load_definitions = all.json";
    nodes.iter_mut().for_each(|node| node.spawn(&mut node.command_with(&config)));
    wait_for_one_cluster(&mut nodes);
    nodes[2].wait_for_members("orders", 3);
}

/// Only Linux has a second loopback address without being asked.
#[cfg(target_os = "linux")]
#[test]
fn a_node_that_finds_only_itself_in_dns_waits_unless_one_is_enough_and_another_joins_it() {
    let ([mut first, mut second], _) = peers();
    let dns = "cluster_formation.peer_discovery_backend = dns\ncluster_formation.dns.hostname = localhost\n";
    Finished::run(&mut first.command_with(dns)).fails_with("target_cluster_size_hint = N");
    let sized = |size: usize| format!("{dns}cluster_formation.target_cluster_size_hint = {size}\n");
    first.spawn(&mut first.command_with(&sized(2)));
    first.wait_for_log("1 of the 2 nodes");
    first.terminate();

    let port = first.cluster_port();
    let elsewhere = format!("{}distribution.listener.interface = 127.0.0.2\ncluster.tcp.port = {port}", sized(2));
    second.spawn(&mut second.command_with(&elsewhere));
    first.up_with(&sized(1));
    wait_for_one_cluster(&mut [first, second]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_administrator_joins_a_running_node_in_one_call_and_a_refusal_disturbs_no_client() {
    let [seed] = cluster();
    let joiner = Node::start_in(&seed.home, "node2");
    let join = |body| joiner.http("POST", "/api/cluster/join", Some(&body));
    let refusal = |body| Some(join(body)).filter(|(status, _)| *status == 400).unwrap().1["reason"].to_string();
    let client = joiner.client().await;
    client.declare("precious").await;
    client.publish("precious", 0..7, 16).await;

    assert!(refusal(json!({"seed": "node1"})).contains("holds 7 messages"));
    assert!(refusal(json!({"seed": "nobody"})).contains("no node named nobody"));
    assert!(refusal(json!({"seed": "node2"})).contains("cannot join itself"));
    seed.ctl(&["stop_app"]).success();
    assert!(refusal(json!({"seed": "node1", "force": true})).contains("is stopped"));
    seed.ctl(&["start_app"]).success();
    joiner.ctl(&["set_user_tags", "guest", "monitoring", "policymaker"]).success();
    assert_eq!(join(json!({"seed": "node1", "force": true})).0, 401);
    joiner.ctl(&["set_user_tags", "guest", "administrator"]).success();
    assert_eq!(client.count("precious").await.unwrap(), 7);

    assert_eq!(join(json!({"seed": "node1", "force": true})).0, 204);
    let client = joiner.client().await;
    assert_eq!(join(json!({"seed": "node1"})).0, 204);
    client.declare("after").await;
    seed.wait_for_cluster(2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_whose_join_fails_late_serves_again_with_all_that_it_had() {
    let ([seed], elsewhere) = (cluster(), Home::new());
    fs::copy(seed.home.path().join("cookie"), elsewhere.path().join("cookie")).unwrap();
    let namesake = Node::start_in(&elsewhere, "node1");
    let client = namesake.client().await;
    client.declare("kept").await;
    client.publish("kept", 0..3, 16).await;

    let body = json!({"seed": format!("node1@127.0.0.1:{}", seed.cluster_port()), "force": true});
    let (status, answer) = namesake.http("POST", "/api/cluster/join", Some(&body));
    assert!(status == 400 && answer["reason"].to_string().contains("already has a member"), "{answer}");
    namesake.client().await.expect("kept", 0..3).await;
}
