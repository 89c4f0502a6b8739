//! The output and exit codes of `rabbitmqctl` that scripts depend on.

use serde_json::{Value, json};

use crate::full_name;
use crate::support::{Finished, Home, Node, cluster};

#[test]
fn policies_are_set_listed_and_cleared() {
    let node = Node::start();
    let set =
        node.ctl(&["set_policy", "p/1", r"^a\.", r#"{"max-length":5}"#, "--priority", "-3", "--apply-to", "queues"]);
    let banner =
        r#"Setting policy "p/1" for pattern "^a\." to "{"max-length":5}" with priority "-3" for vhost "/" ..."#;
    assert_eq!(set.success(), format!("{banner}\n"));

    let banner = "Listing policies for vhost \"/\" ...\n";
    let headers = "vhost\tname\tpattern\tapply-to\tdefinition\tpriority\n";
    let row = "/\tp/1\t^a\\.\tqueues\t{\"max-length\":5}\t-3\n";
    for (arguments, expected) in [
        (&["list_policies"][..], [banner, headers, row].concat()),
        (&["-q", "list_policies", "-p", "/"], [headers, row].concat()),
        (&["list_policies", "--no-table-headers"], [banner, row].concat()),
        (&["list_policies", "-s"], row.to_owned()),
    ] {
        assert_eq!(node.ctl(arguments).success(), expected);
    }
    assert_eq!(node.ctl(&["clear_policy", "p/1"]).success(), "Clearing policy \"p/1\" on vhost \"/\" ...\n");
    assert_eq!(node.ctl(&["list_policies", "--formatter", "json"]).success(), "[]\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn queues_are_listed_with_chosen_columns_and_safe_names() {
    let node = Node::start();
    let (client, odd_name) = (node.client().await, "odd\t\u{1b}[2J");
    client.declare_quorum("jobs").await;
    client.declare(odd_name).await;
    client.publish("jobs", 0..3, 16).await;

    let banners = "Timeout: 60.0 seconds ...\nListing queues for vhost / ...\n";
    assert_eq!(
        node.ctl(&["list_queues"]).success(),
        format!("{banners}name\tmessages\njobs\t3\nodd\\t\\u{{1b}}[2J\t0\n")
    );
    let members = format!("[{}]", full_name(&node));
    assert_eq!(
        node.ctl(&["list_queues", "-s", "--local", "arguments,policy", "members"]).success(),
        format!("[{{\"x-queue-type\",\"quorum\"}}]\t\t{members}\n[]\t\t{members}\n")
    );
    assert_eq!(node.ctl(&["list_queues", "-q", "--offline"]).success(), "");
    node.ctl(&["set_policy", "p", "", r#"{"ha-mode":"all","ha-sync-batch-size":4}"#]).success();
    assert_eq!(
        node.ctl(&["list_queues", "-s", "policy", "effective_policy_definition", "slave_pids"]).success(),
        "\t[]\t\np\t[{<<\"ha-mode\">>, all}, {<<\"ha-sync-batch-size\">>, 4}]\t[]\n"
    );
    let listed = node.ctl(&["--formatter", "json", "list_queues", "name", "messages"]).success();
    let expected = json!([{ "name": "jobs", "messages": 3 }, { "name": odd_name, "messages": 0 }]);
    assert_eq!(serde_json::from_str::<Value>(&listed).unwrap(), expected);
}

#[tokio::test(flavor = "multi_thread")]
async fn any_node_lists_the_replicas_that_a_policy_names() {
    let nodes: [Node; 3] = cluster();
    let policy = r#"{"ha-mode":"nodes","ha-params":["node1","node3","node9"]}"#;
    nodes[0].ctl(&["set_policy", "ha", "", policy]).success();
    nodes[0].wait_for_log("node9");
    nodes[0].client().await.declare("jobs").await;
    nodes[0].wait_for_members("jobs", 2);

    let (first, third) = (full_name(&nodes[0]), full_name(&nodes[2]));
    assert_eq!(
        nodes[1].ctl(&["-q", "list_queues", "name", "leader", "members", "online"]).success(),
        format!("name\tleader\tmembers\tonline\njobs\t{first}\t[{first}, {third}]\t[{first}, {third}]\n")
    );
}

#[test]
fn perf_gives_its_reason_on_the_line_of_the_error() {
    let arguments = ["perf", "--queues", "2000", "--publishers", "1"];
    Finished::run(Home::new().leveretctl().args(arguments)).fails_with("Error: each queue needs a publisher");
}

#[test]
fn cluster_status_comes_as_text_or_json() {
    let node = Node::start();
    let name = full_name(&node);
    let text = Finished::run(node.home.leveretctl().arg("cluster_status").env("LEVERET_NODE", &name)).success();
    assert!(
        text.starts_with(&format!("Cluster status of node {name} ...\nBasics\n\nCluster name: {name}\n")),
        "{text}"
    );
    let sections = format!("\nRunning Nodes\n\n{name}\n\nMaintenance status\n\n(none)\n\nAlarms\n\n(none)\n");
    assert!(text.contains(&sections) && text.contains("can take no further failure"), "{text}");
    let report = node.ctl(&["cluster_status", "--formatter=json"]).success();
    let report: Value = serde_json::from_str(&report).unwrap();
    let found = ["disk_nodes", "running_nodes", "alarms", "partitions"].map(|field| &report[field]);
    assert_eq!(json!(found), json!([[name], [name], [], {}]));
}

#[test]
fn each_failure_has_rabbitmqctls_exit_code_and_says_why() {
    let mut node = Node::start();
    let check = |node: &Node, arguments: &[&str], code, reason| {
        let finished = node.ctl(arguments);
        assert_eq!(finished.code, Some(code), "{finished:?}");
        finished.fails_with(reason);
    };
    check(&node, &["no_such_command"], 64, "no_such_command");
    check(&node, &["set_policy", "p"], 64, "<PATTERN>");
    check(&node, &["list_queues", "colour"], 64, "colour");
    check(&node, &["list_policies", "-p", "absent"], 65, "Virtual host 'absent' does not exist");
    check(&node, &["set_policy", "p", "", "{"], 69, "Could not parse JSON document");
    check(&node, &["set_policy", "p", "", r#"{"max-lenght":1}"#], 69, "not recognised policy settings");
    check(&node, &["clear_policy", "p"], 69, "Parameter does not exist");

    node.ctl(&["stop_app"]).success();
    check(&node, &["list_queues"], 64, "start_app");
    check(&node, &["await_startup", "--timeout", "1"], 75, "timed out");
    std::thread::scope(|scope| {
        scope.spawn(|| node.ctl(&["await_startup"]).success());
        node.ctl(&["start_app"]).success();
    });
    node.kill();
    check(&node, &["list_queues"], 69, "is not running");
}
