//! Listing and closing the clients of a cluster.

use serde_json::json;

use crate::support::{cluster, wait_until};
use crate::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_client_of_another_node_is_listed_and_closed_by_its_pid() {
    let [first, second] = cluster();
    let client = second.client().await;
    client.declare("jobs").await;
    client.publish("jobs", 0..2, 16).await;
    let _consumer =
        client.channel.basic_consume("jobs".into(), "t1".into(), Default::default(), Default::default()).await;
    wait_until("the deliveries", || ctl(&first, "list_channels -s messages_unacknowledged").success() == "2\n");

    let pid = ctl(&first, "list_connections -s pid").success().trim().to_owned();
    let (port, channel) = (
        ctl_json(&first, "list_connections")[0]["peer_port"].clone(),
        pid.replace(&format!("{}>", second.amqp_port()), &format!("{}(1)>", second.amqp_port())),
    );
    expect_output(
        &first,
        &[
            (
                "list_connections",
                &format!(
                    "Listing connections ...\nuser\tpeer_host\tpeer_port\tstate\nguest\t127.0.0.1\t{port}\trunning\n"
                ),
            ),
            ("list_connections -s protocol channels ssl ssl_protocol vhost", "{0,9,1}\t1\tfalse\t\t/\n"),
            (
                "list_channels -q",
                &format!("pid\tuser\tconsumer_count\tmessages_unacknowledged\n{channel}\tguest\t1\t2\n"),
            ),
            ("list_channels -s connection confirm", &format!("{pid}\ttrue\n")),
            ("list_consumers -s", &format!("jobs\t{channel}\tt1\ttrue\t200\ttrue\t[]\n")),
            ("close_all_connections -q --global only-here", "Closed 0 connections\n"),
            (&format!("close_connection -q {pid} früh"), ""),
        ],
    );
    wait_until("the close", || !client.connection.status().connected());
    wait_until("the list", || ctl_json(&first, "list_connections") == json!([]));
    expect_failures(&first, &[(&format!("close_connection {pid} again"), 69, "no such connection")]);
}

#[tokio::test(flavor = "multi_thread")]
async fn connections_are_closed_by_vhost_count_and_user() {
    let node = Node::start();
    let clients = [node.connect().await, node.connect().await, node.connect().await];
    let expect_open = |count| {
        wait_until("the closes", || clients.iter().filter(|client| client.status().connected()).count() == count);
    };
    expect_output(
        &node,
        &[
            ("add_vhost -q other", ""),
            ("close_all_connections -q -p other bye", "Closed 0 connections\n"),
            ("close_all_user_connections -q nobody bye", ""),
            (
                "close_all_connections --limit 1 bye",
                "Closing 1 connections in vhost /, reason: bye...\nClosed 1 connections\n",
            ),
        ],
    );
    expect_open(2);
    ctl(&node, "close_all_user_connections guest bye").success();
    expect_open(0);
}
