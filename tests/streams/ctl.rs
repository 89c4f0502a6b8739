//! `leveretctl stream`, and `rabbitmq-streams`' commands.

use std::io::{BufRead, BufReader, Seek, Write};
use std::ops::Range;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Finished, Node, cluster, expect_failures, wait_until};

/// Arguments are separated by spaces.
fn command(node: &Node, line: &str) -> Command {
    let mut command = node.home.leveretctl();
    command.args(["-n", &node.name]).args(line.split(' '));
    command
}

fn ctl(node: &Node, line: &str) -> Finished {
    Finished::run(&mut command(node, line))
}

#[track_caller]
fn stream(node: &Node, line: &str) -> String {
    ctl(node, &format!("stream {line}")).success()
}

#[track_caller]
fn describe(node: &Node, name: &str) -> Value {
    serde_json::from_str(&stream(node, &format!("describe {name} --formatter json"))).unwrap()
}

fn produce(node: &Node, line: &str, input: impl AsRef<[u8]>) -> Finished {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input.as_ref()).and_then(|()| file.rewind()).unwrap();
    Finished::run(command(node, &format!("stream produce {line}")).stdin(file))
}

#[test]
fn compaction_leaves_105_of_1005_records_on_every_node() {
    const READ: &str = "stream consume prices --print-offset --print-key --separator ,";
    let line = |offset: u64| format!("key{},message {offset}\n", offset % 100);
    let lines = |offsets: Range<u64>| String::from_iter(offsets.map(line));
    let printed = |offsets: Range<u64>| String::from_iter(offsets.map(|offset| format!("{offset},{}", line(offset))));
    let expect_105 = |node: &Node| wait_until("105 records", || ctl(node, READ).stdout == printed(900..1005));

    let mut nodes = cluster::<3>();
    let config = "--config cleanup.policy=compact --config segment.ms=1000 --config min.cleanable.dirty.ratio=0.001";
    stream(&nodes[0], &format!("create prices --replication-factor 3 {config}"));
    assert_eq!(produce(&nodes[0], "prices --separator ,", lines(0..100)).success(), "Stored 100 records\n");
    assert_eq!(ctl(&nodes[1], READ).success(), printed(0..100));

    produce(&nodes[1], "prices --separator ,", lines(100..1000)).success();
    // Nothing shows that a segment has come of age, until the next append closes it.
    std::thread::sleep(Duration::from_millis(1100));
    produce(&nodes[2], "prices --separator ,", lines(1000..1005)).success();
    nodes.iter().for_each(expect_105);
    assert_eq!(stream(&nodes[2], "get prices key4"), "message 1004\n");
    assert_eq!(stream(&nodes[2], "get prices key5"), "message 905\n");

    nodes.iter_mut().for_each(Node::terminate);
    nodes.iter_mut().for_each(|node| node.spawn(&mut node.command()));
    nodes.iter_mut().for_each(Node::wait_until_serving);
    nodes.iter().for_each(expect_105);

    let leader = nodes[0].wait_for_members("prices", 3);
    nodes[leader].kill();
    nodes.rotate_left(leader);
    nodes[1..].iter().for_each(expect_105);
    let partition = &describe(&nodes[1], "prices")["partitions"][0];
    assert_eq!(json!([partition["records"], partition["next_offset"]]), json!([105, 1005]));
}

#[test]
fn settings_take_kafkas_names_and_meanings() {
    let node = Node::start();
    let config = "--config retention.ms=3600000 --config retention.bytes=-1 --config compression.type=zstd";
    stream(&node, &format!("create orders --partitions 2 {config}"));
    let settings = || {
        let all = &describe(&node, "orders")["partitions"][1]["settings"];
        json!([all["max-age"], all["max-length-bytes"], all["stream-compression"]])
    };
    assert_eq!(settings(), json!(["1h", null, "zstd"]));
    stream(&node, "alter orders --config max-length-bytes=2gb --config compression.type=producer --partitions 2");
    assert_eq!(settings(), json!(["1h", 2_000_000_000, "none"]));
    stream(&node, "alter orders --config retention.ms=-1 --config retention.bytes=-1 --delete-config compression.type");
    assert_eq!(settings(), json!(["36500D", null, "zstd"]));
    assert!(stream(&node, "describe orders").contains("(all)\tstream-compression\tcompression.type\tzstd\n"));
    assert_eq!(stream(&node, "list -s"), "orders\t2\t1\t0\t0\n");

    expect_failures(
        &node,
        &[
            ("stream create bad --config retention.days=1", 64, "no setting \"retention.days\""),
            ("stream create bad --config retention.ms=1 --config max-age=1h", 64, "max-age is given twice"),
            ("stream create bad --config compression.type=brotli", 69, "brotli"),
            ("stream create bad --config min.cleanable.dirty.ratio=2", 69, "dirty-ratio"),
            ("stream create bad --replication-factor 2", 69, "the cluster has 1"),
            ("stream create bad -p nowhere", 65, "'nowhere' does not exist"),
            ("stream alter orders", 64, "--config"),
            ("stream alter orders --config max-age=5d", 69, "max-age"),
            ("stream alter orders --partitions 3", 69, "keys would move"),
            ("stream describe bad", 65, "Stream 'bad' was not found"),
        ],
    );
    stream(&node, "delete orders");
    assert_eq!(ctl(&node, "list_queues -s").success(), "");
}

#[test]
fn the_producer_takes_files_as_editors_save_them_and_stops_at_a_bad_line() {
    let node = Node::start();
    stream(&node, "create users --config cleanup.policy=compact");
    produce(&node, "users --tombstone NULL", "\u{feff}ann\t1\r\n\r\nbob\t2\t3\r\ncid\t\r\nann\tNULL").success();
    assert_eq!(stream(&node, "consume users --print-key --separator ="), "ann=1\nbob=2\t3\ncid=\nann=null\n");
    assert_eq!(stream(&node, "get users bob"), "2\t3\n");
    expect_failures(&node, &[("stream get users ann", 65, "has no value"), ("stream get nobody ann", 65, "not found")]);

    let many = String::from_iter((0..30_000).map(|number| format!("{number},{number:0100}\n")));
    let stopped = produce(&node, "users --separator ,", many.clone() + "\nno separator\nlate,1\n");
    assert_eq!((stopped.code, &*stopped.stdout), (Some(65), "Stored 30000 records\n"));
    stopped
        .fails_with("line 30002: it has no separator \",\" after its key\nAll up to line 30001 were stored, and none");
    assert!(stream(&node, "consume users --from 4 --print-key --separator ,") == many);

    produce(&node, "users --parse-keys", b"\xff\xfea\0\t\0").fails_with("UTF-16");
    produce(&node, "users --parse-keys", "a\t1\rb\t2\r").fails_with("CR alone");
    produce(&node, "users", "keyless\n").fails_with("needs a key");
}

#[test]
fn a_follower_prints_each_line_as_soon_as_it_is_typed() {
    let node = Node::start();
    stream(&node, "create chat --partitions 3");
    let mut follower = command(&node, "stream consume chat --follow --count 4").stdout(Stdio::piped()).spawn().unwrap();
    let mut producer = command(&node, "stream produce chat --parse-keys -q").stdin(Stdio::piped()).spawn().unwrap();
    let (mut keyboard, screen) = (producer.stdin.take().unwrap(), follower.stdout.take().unwrap());
    let mut screen = BufReader::new(screen).lines();
    for word in ["one", "two", "three", "four"] {
        writeln!(keyboard, "{word}\tsays {word}").unwrap();
        assert_eq!(screen.next().unwrap().unwrap(), format!("says {word}"));
    }
    drop(keyboard);
    assert!(producer.wait().unwrap().success() && follower.wait().unwrap().success());
    assert_eq!(stream(&node, "consume chat --from next --idle 0"), "");
    assert_eq!(stream(&node, "consume chat --idle 0").lines().count(), 4);
}

#[test]
fn a_reading_starts_anywhere_and_goes_on_from_its_position() {
    let node = Node::start();
    stream(&node, "create log --binding-keys eu,us");
    // murmur2 sends `21` to the first of two partitions, and `abc` to the second.
    produce(&node, "log --separator ,", "21,a\nabc,b\n21,c\nabc,d\n21,e\n").success();
    for (flags, expected) in [
        ("--print-partition --print-offset --count 4", "log-eu\t0\ta\nlog-eu\t1\tc\nlog-eu\t2\te\nlog-us\t0\tb\n"),
        ("--partition us", "b\nd\n"),
        ("--partition 0 --from 1", "c\ne\n"),
        ("--key abc --from 1h", "b\nd\n"),
        ("--from 2999-01-01T00:00:00Z", ""),
        ("--from 99 --position far", ""),
        ("--position audit --count 2", "a\nc\n"),
        ("--position audit --count 2", "e\nb\n"),
    ] {
        assert_eq!(stream(&node, &format!("consume log {flags}")), expected, "{flags}");
    }
    assert!(stream(&node, "describe log").ends_with("log-eu\taudit\t3\t0\t0\nlog-us\taudit\t1\t1\t0\n"));
    assert_eq!(stream(&node, "reset_position log audit --partition eu --to 2 -s"), "log-eu\t2\t1\n");
    let record: Value =
        serde_json::from_str(&stream(&node, "consume log --position audit -c 1 --formatter json")).unwrap();
    assert_eq!(
        json!([record["partition"], record["offset"], record["key"], record["payload"]]),
        json!(["log-eu", 2, "21", "e"])
    );
    stream(&node, "forget_position log audit");
    expect_failures(
        &node,
        &[
            ("stream forget_position log audit", 65, "no position 'audit'"),
            ("stream reset_position log audit --to 9", 69, "ends at 3"),
            ("stream consume log --partition 2", 65, "no partition '2'"),
            ("stream consume log --from yesterday", 69, "expected first"),
        ],
    );
}

#[test]
fn rabbitmqs_commands_manage_super_streams_and_replicas() {
    let [node, _other] = cluster();
    let added = ctl(&node, "add_super_stream bills --max-age PT10M --max-length-bytes 20gb --initial-cluster-size 1");
    assert_eq!(added.success(), "Adding a super stream...\nSuper stream bills has been created\n");
    let settings = &describe(&node, "bills")["partitions"][2]["settings"];
    assert_eq!(json!([settings["max-age"], settings["max-length-bytes"]]), json!(["10m", 20_000_000_000_u64]));
    ctl(&node, "delete_super_stream bills").success();

    stream(&node, "create log --replication-factor 1");
    produce(&node, "log", "a\nb\n").success();
    ctl(&node, "set_stream_retention_policy log 7D").success();
    assert_eq!(describe(&node, "log")["partitions"][0]["settings"]["max-age"], "7D");
    let expect_replicas = |expected: Value| {
        wait_until("the replicas", || {
            let rows: Vec<Value> =
                serde_json::from_str(&ctl(&node, "stream_status log --formatter json").success()).unwrap();
            Value::from_iter(rows.iter().map(|row| json!([row["role"], row["state"], row["committed_offset"]])))
                == expected
        });
    };
    ctl(&node, "add_replica log node2").success();
    expect_replicas(json!([["writer", "leader", 1], ["replica", "in_sync", ""]]));
    ctl(&node, "delete_replica log node2").success();
    expect_replicas(json!([["writer", "leader", 1]]));
    stream(&node, "alter log --replication-factor 2");
    node.wait_for_members("log", 2);
    expect_failures(
        &node,
        &[("delete_super_stream log", 70, "stream_not_found"), ("stream_status bills", 65, "not found")],
    );
}

#[test]
fn the_load_generator_reads_a_stream_live_and_from_the_start() {
    let node = Node::start();
    for workload in ["stream", "stream-replay"] {
        let flags = ["perf", workload, "--json", "--count", "6000", "--uri", &node.uri()];
        let report: Value = serde_json::from_str(&Finished::run(node.home.leveretctl().args(flags)).success()).unwrap();
        assert_eq!(json!([report["totals"]["delivered"], report["failures"]]), json!([6000, []]));
    }
}
