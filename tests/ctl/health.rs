//! Status and health checks, as probes and monitoring run them.

use serde_json::json;

use crate::support::{cluster, wait_until};
use crate::*;

#[test]
fn a_well_node_passes_each_check() {
    let node = Node::start();
    let (name, port) = (full_name(&node), node.amqp_port());
    expect_output(
        &node,
        &[
            ("ping -q", "Ping succeeded\n"),
            ("check_running -q", &format!("Leveret on node {name} is fully booted and running\n")),
            ("check_alarms -q", &format!("Node {name} reported no alarms, local or clusterwide\n")),
            ("check_local_alarms -q", &format!("Node {name} reported no local alarms\n")),
            ("check_virtual_hosts -q", &format!("Node {name} reported all vhosts as running\n")),
            (
                &format!("check_port_listener -q {port}"),
                &format!("A listener for port {port} is running on node {name}.\n"),
            ),
            ("server_version -q", concat!(env!("CARGO_PKG_VERSION"), "\n")),
            ("await_online_nodes -q 1", ""),
        ],
    );
    for line in ["check_port_connectivity", "check_protocol_listener amqp091", "check_if_node_is_quorum_critical"] {
        assert_eq!(ctl_json(&node, line)["result"], "ok");
    }
    let listeners = ctl(&node, "listeners").success();
    assert!(
        listeners.contains(&format!("Interface: 127.0.0.1, port: {port}, protocol: amqp, purpose: AMQP")),
        "{listeners}"
    );
    expect_failures(
        &node,
        &[
            ("check_port_listener 1", 69, &port.to_string()),
            ("check_port_listener 1 --formatter json", 69, r#""result":"error""#),
            ("check_protocol_listener mqtt", 69, "No listener for protocol mqtt"),
            ("await_online_nodes 2 -t 1", 70, "Not enough nodes"),
        ],
    );
}

#[test]
fn status_and_environment_describe_the_process() {
    let node = Node::start();
    put(&node, "queues/%2f/jobs", json!({ "durable": true }));
    ctl(&node, "set_vm_memory_high_watermark absolute 1500MB").success();
    let text = ctl(&node, "status").success();
    for line in [&*format!("OS PID: {}", node.pid()), "Memory high watermark: 1.5 gb", "Queue count: 1"] {
        assert!(text.lines().any(|found| found == line), "no {line:?} in {text}");
    }
    assert!(!text.contains("null") && !text.contains("NaN"), "{text}");
    let report = ctl_json(&node, "status");
    assert_eq!(report["data_directory"], node.data_dir().to_str().unwrap());
    assert_eq!(report["totals"], json!({ "connection_count": 0, "queue_count": 1, "virtual_host_count": 1 }));

    let settings = ctl(&node, "environment").success();
    assert!(
        settings.lines().any(|line| line.contains(&node.amqp_port().to_string()) && line.ends_with("\t--port")),
        "{settings}"
    );
    expect_output(&node, &[("set_log_level debug", "Setting log level to \"debug\" ...\n")]);
    expect_failures(&node, &[("set_log_level loud", 69, "warning, error")]);
}

#[test]
fn an_alarm_fails_the_local_check_only_on_its_own_node() {
    let [first, second] = cluster();
    let alarm = format!("Memory alarm on node {}", full_name(&second));
    ctl(&second, "set_vm_memory_high_watermark 0").success();
    wait_until("the alarm", || ctl(&first, "alarms -q").success() == format!("{alarm}\n"));
    ctl(&first, "check_local_alarms").success();
    expect_failures(&first, &[("check_alarms", 69, &alarm)]);
    expect_failures(&second, &[("check_local_alarms", 69, &alarm)]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cluster_that_loses_nodes_says_what_is_missing_and_what_to_do() {
    let [first, mut second, mut third] = cluster();
    let names = [&first, &second, &third].map(full_name);
    let client = first.client().await;
    client.declare_quorum("jobs").await;
    third.client().await.declare("plain").await;
    first.wait_for_members("jobs", 3);
    let states = || {
        ctl_json(&first, "quorum_status jobs")
            .as_array()
            .unwrap()
            .iter()
            .map(|row| row["Raft State"].clone())
            .collect::<Value>()
    };
    wait_until("all replicas", || states() == json!(["leader", "follower", "follower"]));
    assert!(ctl_json(&first, "quorum_status jobs")[1]["Term"].is_u64());
    ctl(&first, "await_online_quorum_plus_one").success();
    expect_failures(&first, &[("quorum_status plain", 69, "classic queue"), ("quorum_status absent", 65, "not found")]);

    third.kill();
    wait_until("the loss", || states() == json!(["leader", "follower", "noproc"]));
    for line in ["list_queues -s", "list_connections -s", "list_channels -s", "list_consumers -s"] {
        let finished = ctl(&first, line);
        assert!(finished.stderr.contains(&format!("no answer from {}", names[2])), "{line}: {finished:?}");
        finished.success();
    }
    // These ask no other node, and so miss none.
    for line in ["status", "listeners", "server_version"] {
        let finished = ctl(&first, line);
        assert_eq!((finished.code, &*finished.stderr), (Some(0), ""), "{line}");
    }
    let totals = json!({ "connection_count": 1, "queue_count": 2, "virtual_host_count": 1 });
    assert_eq!(ctl_json(&first, "status")["totals"], totals);
    expect_output(&first, &[("list_queues -s", "jobs\t0\nplain\t\n"), ("list_unresponsive_queues -s", "plain\n")]);
    expect_failures(
        &first,
        &[
            ("check_if_node_is_quorum_critical", 69, "queue 'jobs' in vhost '/' would lose quorum"),
            ("await_online_quorum_plus_one -t 2", 69, "still need this node"),
        ],
    );

    second.kill();
    expect_failures(&first, &[("add_vhost late", 69, "Start more than half of the nodes")]);
}
