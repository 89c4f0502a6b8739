//! Queues, exchanges, bindings, parameters and definitions.

use std::fs;
use std::process::Stdio;

use serde_json::json;

use crate::support::Home;
use crate::*;

#[test]
fn exchanges_and_bindings_are_listed_in_each_format() {
    let node = Node::start();
    put(&node, "queues/%2f/%3Djobs", json!({ "durable": true }));
    put(&node, "exchanges/%2f/ev", json!({ "type": "topic", "arguments": { "alternate-exchange": "ae" } }));
    let binding = json!({ "routing_key": "a.#", "arguments": { "k": "v", "n": 1 } });
    assert_eq!(node.http("POST", "/api/bindings/%2f/e/ev/q/%3Djobs", Some(&binding)).0, 201);

    assert!(
        ctl(&node, "list_exchanges").success().starts_with("Listing exchanges for vhost / ...\nname\ttype\n\tdirect\n")
    );
    let exchanges = ctl(&node, "list_exchanges -s name,durable arguments policy").success();
    assert!(exchanges.contains("ev\tfalse\t[{\"alternate-exchange\",\"ae\"}]\t\n"), "{exchanges}");
    let bindings = "Listing bindings for vhost /...\n\
        source_name\tsource_kind\tdestination_name\tdestination_kind\trouting_key\targuments\n\
        \texchange\t=jobs\tqueue\t=jobs\t[]\n\
        ev\texchange\t=jobs\tqueue\ta.#\t[{\"k\",\"v\"},{\"n\",1}]\n";
    expect_output(
        &node,
        &[
            ("list_bindings", bindings),
            ("list_bindings -s source_kind", "exchange\nexchange\n"),
            ("list_queues -s --formatter csv", "\"name\",\"messages\"\n\"'=jobs\",\"0\"\n"),
            ("list_consumers --formatter csv", ""),
            ("list_queues -q --formatter pretty_table", "name   messages\n=jobs         0\n"),
        ],
    );
    assert_eq!(ctl_json(&node, "list_bindings arguments")[1]["arguments"][0], json!(["k", "longstr", "v"]));
}

#[test]
fn a_list_that_rabbitmqctl_would_print_succeeds_and_warns_of_what_it_lacks() {
    let node = Node::start();
    put(&node, "queues/%2f/jobs", json!({ "durable": true }));
    for (line, expected, warning) in [
        ("list_queues -s name disk_reads messages", "jobs\t\t0\n", "no `disk_reads`"),
        ("list_queues -s -p absent", "", "'absent' does not exist"),
        ("list_bindings -s -p absent", "", "'absent' does not exist"),
    ] {
        let finished = ctl(&node, line);
        assert!(finished.stderr.contains(warning), "{finished:?}");
        assert_eq!(finished.success(), expected);
    }
}

#[test]
fn a_reader_that_has_gone_is_no_error() {
    let node = Node::start();
    for arguments in [&["list_exchanges"][..], &["status"], &["top"], &["completions", "bash"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let finished = Finished::run(node.home.leveretctl().args(arguments).stdout(writer).stderr(Stdio::piped()));
        assert_eq!((finished.code, &*finished.stderr), (Some(0), ""), "{arguments:?}");
    }
}

#[test]
fn a_queue_is_declared_once_and_not_changed() {
    let node = Node::start();
    let declare = r#"declare_queue -q jobs --type quorum --arguments {"x-max-length":5}"#;
    expect_output(&node, &[(declare, ""), (declare, ""), ("list_queues -s name type durable", "jobs\tquorum\ttrue\n")]);
    node.ctl(&["declare_queue", "jobs", "--type", "quorum"]).fails_with("x-max-length");
    node.ctl(&["declare_queue", "jobs", "-p", "absent"]).fails_with("absent");
}

#[tokio::test(flavor = "multi_thread")]
async fn queues_are_purged_and_deleted_on_conditions() {
    let node = Node::start();
    let client = node.client().await;
    for queue in ["first", "second", "used"] {
        client.declare(queue).await;
        client.publish(queue, 0..3, 16).await;
    }
    let _consumer = client.consume("used").await;
    expect_failures(
        &node,
        &[
            ("purge_queue absent", 65, "was not found"),
            ("purge_queue -p absent first", 65, "was not found"),
            ("delete_queue absent", 64, "No such queue was found"),
            ("delete_queue first --if-empty", 69, "not empty"),
            ("delete_queue used -u", 69, "in use"),
        ],
    );
    expect_output(
        &node,
        &[
            ("purge_queue first", "Purging queue 'first' in vhost '/' ...\n"),
            ("list_queues -s", "first\t0\nsecond\t3\nused\t3\n"),
            ("delete_queue -q -e first", "Queue was successfully deleted with 0 ready messages\n"),
            (
                "delete_queue second",
                "Deleting queue 'second' on vhost '/' ...\nQueue was successfully deleted with 3 ready messages\n",
            ),
            ("list_queues -s name", "used\n"),
        ],
    );
}

#[test]
fn parameters_are_set_listed_and_cleared() {
    let node = Node::start();
    expect_output(
        &node,
        &[
            (r#"set_global_parameter g {"a":1}"#, "Setting global runtime parameter \"g\" to \"{\"a\":1}\" ...\n"),
            ("set_cluster_name mine", "Setting cluster name to mine ...\n"),
            ("add_vhost other -q", ""),
            (r#"set_parameter -q vhost-limits limits {"max-queues":9}"#, ""),
            ("list_parameters -q", "component\tname\tvalue\nvhost-limits\tlimits\t{\"max-queues\":9}\n"),
            ("list_parameters -q -p other", ""),
            ("clear_parameter -q vhost-limits limits", ""),
            ("list_parameters -q", ""),
        ],
    );
    let globals = ctl(&node, "list_global_parameters -s").success();
    assert!(globals.contains("g\t{\"a\":1}\n") && globals.contains("cluster_name\t\"mine\"\n"), "{globals}");
    assert_eq!(ctl_json(&node, "clear_global_parameter g"), json!({ "node": full_name(&node), "result": "ok" }));
    expect_failures(
        &node,
        &[
            ("clear_global_parameter g", 69, "Parameter does not exist"),
            ("clear_parameter vhost-limits limits", 69, "Parameter does not exist"),
            ("set_global_parameter g {", 69, "Could not parse JSON"),
            ("set_parameter colour x {}", 69, "Validation failed"),
            ("set_parameter -p absent vhost-limits limits {}", 65, "does not exist"),
            ("list_parameters -p absent", 65, "does not exist"),
        ],
    );
}

#[test]
fn a_hashed_password_global_permissions_and_protection_take_effect() {
    let node = Node::start();
    let hash = ctl(&node, "hash_password a/b").success();
    expect_output(
        &node,
        &[
            (&format!("add_user -q app {} --pre-hashed-password", hash.trim()), ""),
            ("authenticate_user -q app a/b", "Success\n"),
            ("add_vhost -q shop", ""),
            ("set_permissions_globally -q app a b c", ""),
            ("list_user_permissions -s app", "/\ta\tb\tc\nshop\ta\tb\tc\n"),
            ("enable_vhost_deletion_protection -q shop", ""),
        ],
    );
    expect_failures(
        &node,
        &[("delete_vhost shop", 65, "protected"), ("set_permissions_globally x a b c", 67, "does not exist")],
    );
    expect_output(&node, &[("disable_vhost_deletion_protection -q shop", ""), ("delete_vhost -q shop", "")]);
}

#[test]
fn definitions_come_from_a_windows_file_and_a_bad_one_changes_nothing() {
    let node = Node::start();
    let file = node.home.path().join("definitions.json");
    let import = |text: &str| {
        fs::write(&file, text).unwrap();
        node.ctl(&["import_definitions", file.to_str().unwrap()])
    };
    import("\u{feff}{\r\n\"vhosts\": [{\"name\": \"shop\"}]}\r\n").success();
    for (text, reason) in [
        ("{\n\"vhosts\": [", "line 2"),
        (r#"{"vhosts": [{"name": "x"}], "queues": [{"vhost": "absent", "name": "q"}]}"#, "absent"),
        (&" ".repeat(17 << 20), "16.00 MiB"),
    ] {
        let finished = import(text);
        assert_eq!(finished.code, Some(65), "{finished:?}");
        finished.fails_with(reason);
    }
    expect_output(&node, &[("list_vhosts -s", "/\nshop\n")]);
}

#[test]
fn version_and_completions_need_no_node() {
    let run = |arguments: &[&str]| Finished::run(Home::new().leveretctl().args(arguments)).success();
    assert_eq!(run(&["version"]), concat!(env!("CARGO_PKG_VERSION"), "\n"));
    for shell in ["bash", "zsh", "fish"] {
        assert!(run(&["completions", shell]).contains("check_port_listener"), "{shell}");
    }
}

#[test]
fn a_users_limits_are_set_together_and_nothing_else_about_the_user_changes() {
    let node = Node::start();
    let get = |path: &str| node.http("GET", &format!("/api/{path}"), None).1;
    let (mut user, entries) = (get("users/guest"), get("history").as_array().unwrap().len());
    ctl(&node, r#"set_user_limits guest {"max-channels":5,"max-connections":2}"#).success();
    user["limits"] = json!({ "max-channels": 5, "max-connections": 2 });
    assert_eq!(get("users/guest"), user);
    assert_eq!(get("history").as_array().unwrap().len(), entries + 2, "{}", get("history"));
}
