//! What the keys and variables do.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use lapin::options::{BasicConsumeOptions, BasicPublishOptions, ConfirmSelectOptions, QueueDeclareOptions};
use lapin::types::FieldTable;
use lapin::{BasicProperties, Channel, Connection, ConnectionProperties};
use serde_json::json;

use crate::support::client::next_delivery;
use crate::support::{Finished, Node, in_time, wait_for, wait_until};
use crate::{login, start_with, unstarted};

const REAL_FILE: &str = include_str!("rabbitmq.conf");

async fn publish(channel: &Channel, size: usize) -> lapin::Result<()> {
    let (options, properties) = (BasicPublishOptions::default(), BasicProperties::default());
    channel.basic_publish("".into(), "app.q".into(), options, &vec![0; size], properties).await?.await.map(drop)
}

/// The whole answer, to a request that does not look as if it came from this machine.
fn get_as_stranger(node: &Node, login: &str) -> String {
    let (mut socket, mut answer) = (TcpStream::connect(("127.0.0.1", node.http_port())).unwrap(), String::new());
    write!(socket, "GET /api/whoami HTTP/1.0\r\nHost: mq.example\r\nAuthorization: {login}\r\n\r\n").unwrap();
    socket.read_to_string(&mut answer).unwrap();
    answer
}

#[test]
fn a_file_written_for_rabbitmq_loads_and_what_has_no_effect_is_listed() {
    let node = start_with(REAL_FILE);
    let get = |path| node.http_with(&login("ops", "s3cret#1"), "GET", path, None).1;
    assert_eq!(node.http("GET", "/api/whoami", None).0, 401);
    assert_eq!(get("/api/whoami")["tags"], json!(["administrator"]));
    assert_eq!(get("/api/cluster-name")["name"], "payments eu");
    assert_eq!(get("/api/vhosts/orders")["default_queue_type"], "quorum");
    assert_eq!(get("/api/permissions/orders/ops")["configure"], r"^app\.");
    assert_eq!(get("/api/nodes")[0]["disk_free_limit"], 80_000_000);
    assert!(get_as_stranger(&node, "").contains("strict-transport-security: max-age=31536000; includeSubDomains"));

    node.ctl(&["add_vhost", "later"]).success();
    assert_eq!(get("/api/vhosts/later")["default_queue_type"], "quorum");
    let listed = "cluster_partition_handling (line 21), tcp_listen_options.backlog (line 22), mqtt.default_pass (line";
    let shown = node.ctl(&["environment"]).success();
    node.wait_for_log(listed);
    assert!(shown.contains("heartbeat") && shown.contains("line 10"), "{shown}");
    assert!(!node.settled_log().contains("s3cret") && !shown.contains("s3cret"));
}

#[tokio::test(flavor = "multi_thread")]
async fn clients_are_held_to_the_limits_in_the_file() {
    let node = start_with(REAL_FILE);
    let uri = format!("amqp://ops:s3cret%231@{}/orders", node.amqp_address());
    let connection = Connection::connect(&uri, ConnectionProperties::default()).await.unwrap();
    let agreed = connection.configuration();
    assert_eq!((agreed.heartbeat(), agreed.frame_max(), agreed.channel_max()), (17, 8192, 9));

    let channel = connection.create_channel().await.unwrap();
    let durable = QueueDeclareOptions { durable: true, ..Default::default() };
    channel.queue_declare("app.q".into(), durable, FieldTable::default()).await.unwrap();
    channel.confirm_select(ConfirmSelectOptions::default()).await.unwrap();
    publish(&channel, 1000).await.unwrap();
    let refusal = publish(&channel, 1001).await.unwrap_err().to_string();
    assert!(refusal.contains("larger than configured max size 1000"), "{refusal}");

    let channel = connection.create_channel().await.unwrap();
    let (options, arguments) = (BasicConsumeOptions::default(), FieldTable::default());
    let mut consumer = channel.basic_consume("app.q".into(), "".into(), options, arguments).await.unwrap();
    next_delivery(&mut consumer).await;
    let end = in_time("the timeout", futures_util::StreamExt::next(&mut consumer)).await.unwrap().unwrap_err();
    assert!(end.to_string().contains("Timeout value used: 300 ms"), "{end}");
}

#[test]
fn loopback_users_says_who_may_log_in_from_elsewhere() {
    let node = start_with("loopback_users.guest = false\nloopback_users.ann = true");
    node.ctl(&["add_user", "ann", "secret"]).success();
    node.ctl(&["set_user_tags", "ann", "management"]).success();
    assert!(get_as_stranger(&node, &login("guest", "guest")).starts_with("HTTP/1.0 200"));
    assert!(get_as_stranger(&node, &login("ann", "secret")).starts_with("HTTP/1.0 401"));
    assert_eq!(node.http_with(&login("ann", "secret"), "GET", "/api/whoami", None).0, 200);
}

#[test]
fn a_disk_limit_above_the_free_space_raises_the_alarm() {
    let node = start_with("disk_free_limit.absolute = 9000TB");
    wait_until("the alarm", || node.http("GET", "/api/health/checks/alarms", None).0 == 503);
}

#[test]
fn every_listener_is_opened_and_connection_max_counts_them_together() {
    let mut node = unstarted();
    let ports = [node.amqp_port(), node.amqp_port() + 1];
    let config = format!("listeners.tcp.a = {}\nlisteners.tcp.b = {}\nconnection_max = 2", ports[0], ports[1]);
    let file = node.write_config(&config);
    node.spawn(node.home.leveret().arg("--config").arg(file));
    let greeted = |port| {
        let mut socket = TcpStream::connect(("127.0.0.1", port)).ok()?;
        socket.write_all(b"AMQP\0\0\x09\x01").and_then(|()| socket.read_exact(&mut [0])).ok().map(|()| socket)
    };
    let _open = ports.map(|port| wait_for("a greeting", || greeted(port)));
    assert!(greeted(ports[1]).is_none());
    node.wait_for_log("connection_max leaves room for 2");
}

#[test]
fn rabbitmqs_variables_beat_the_file_and_the_others_are_named() {
    let mut node = Node::new(&crate::Home::new(), "rabbit");
    let (data_dir, cookie) = (node.home.path().join("mnesia"), "ABCDEFGHIJKLMNOPQRST");
    let file = node.write_config("node = other\ndefault_user = other\ncluster_name = $(SITE)-1");
    let mut command = node.home.leveret();
    command.env("RABBITMQ_NODENAME", "rabbit@localhost").env("RABBITMQ_NODE_PORT", node.amqp_port().to_string());
    command.env("RABBITMQ_MNESIA_DIR", &data_dir).env("RABBITMQ_ERLANG_COOKIE", cookie).env("SITE", "north");
    command.envs([("RABBITMQ_DEFAULT_USER", "ann"), ("RABBITMQ_DEFAULT_PASS", "pw"), ("RABBITMQ_DEFAULT_VHOST", "v")]);
    node.spawn(command.env("RABBITMQ_SERVER_ERL_ARGS", "+K true").env("LEVERET_PORT", "").arg("--config").arg(file));
    node.wait_until_serving();

    let get = |path| node.http_with(&login("ann", "pw"), "GET", path, None).1;
    let overview = get("/api/overview");
    assert_eq!([&overview["node"], &overview["cluster_name"]], ["rabbit@localhost", "north-1"]);
    assert_eq!(get("/api/vhosts/v")["name"], "v");
    assert!(data_dir.join("identity").exists() && !node.home.path().join("cookie").exists());
    Finished::run(node.home.leveretctl().env("LEVERET_COOKIE", cookie).args(["-n", "rabbit", "ping"])).success();
    node.wait_for_log("no effect on Leveret: RABBITMQ_SERVER_ERL_ARGS\n");
    Finished::run(node.home.leveret().env("RABBITMQ_NODE_PORT", "x")).fails_with("RABBITMQ_NODE_PORT: expected a port");
}

#[test]
fn a_user_whose_password_is_left_empty_stops_the_start_before_anything_is_made() {
    let node = unstarted();
    Finished::run(node.command().envs([("RABBITMQ_DEFAULT_USER", "ops"), ("RABBITMQ_DEFAULT_PASS", "")]))
        .fails_with("RABBITMQ_DEFAULT_USER: this needs a password");
    assert!(!node.data_dir().exists());
}

#[test]
fn a_folder_is_read_in_order_with_what_its_files_include() {
    let mut node = unstarted();
    let folder = node.home.path().join("conf.d");
    fs::create_dir(&folder).unwrap();
    for (name, text) in [
        ("10-base.conf", "cluster_name = early\ninclude *.users"),
        ("20-site.conf", "cluster_name = late"),
        ("30-old.conf.bak", "cluster_name = stale"),
        ("first.users", "default_user = ann\ndefault_pass = pw"),
    ] {
        fs::write(folder.join(name), text).unwrap();
    }
    node.spawn(node.command().arg("--config").arg(&folder));
    node.wait_until_serving();
    assert_eq!(node.http_with(&login("ann", "pw"), "GET", "/api/cluster-name", None).1["name"], "late");

    fs::write(folder.join("first.users"), "include ../conf.d/10-base.conf").unwrap();
    Finished::run(node.command().arg("--config").arg(&folder)).fails_with("is included twice");
}

#[test]
fn a_security_setting_that_cannot_be_honoured_stops_the_start_before_anything_is_made() {
    let node = unstarted();
    let config = "auth_backends.1 = internal\nauth_backends.2 = ldap\nauth_ldap.servers.1 = ldap.example";
    Finished::run(&mut node.command_with(config)).fails_with("leveret.conf: line 2 (auth_backends.2): Leveret cannot");
    assert!(!node.data_dir().exists());
}
