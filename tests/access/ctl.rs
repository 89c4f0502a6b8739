//! The output and exit codes of `rabbitmqctl`'s commands for access control.

use std::fs::{self, File};

use crate::support::Finished;
use crate::*;

/// Arguments are separated by spaces.
fn ctl(node: &Node, line: &str) -> Finished {
    node.ctl(&Vec::from_iter(line.split(' ')))
}

#[test]
fn a_vhost_can_default_to_streams() {
    let node = Node::start();
    ctl(&node, "add_vhost events --default-queue-type stream");
    assert_eq!(ctl(&node, "list_vhosts -s name default_queue_type").stdout, "/\tclassic\nevents\tstream\n");
}

#[test]
fn a_tenant_is_provisioned_listed_and_removed() {
    let node = Node::start();
    for (line, expected) in [
        ("add_vhost shop --tags a,b --default-queue-type quorum", "Adding vhost \"shop\" ...\n"),
        ("-q add_vhost shop", ""),
        ("-q update_vhost_metadata shop --description Shop", ""),
        (
            "list_vhosts -s name description tags default_queue_type",
            "/\tDefault virtual host\t[]\tclassic\nshop\tShop\t[a, b]\tquorum\n",
        ),
        ("-q add_user app first", ""),
        ("change_password app second", "Changing password for user \"app\" ...\n"),
        ("set_user_tags app management x", "Setting tags for user \"app\" to [management, x] ...\n"),
        ("authenticate_user app second", "Authenticating user \"app\" ...\nSuccess\n"),
        ("list_users", "Listing users ...\nuser\ttags\napp\t[management, x]\nguest\t[administrator]\n"),
        ("set_permissions -p shop app a b c", "Setting permissions for user \"app\" in vhost \"shop\" ...\n"),
        ("-q list_user_permissions app", "vhost\tconfigure\twrite\tread\nshop\ta\tb\tc\n"),
        ("-q set_topic_permissions -p shop app events w r", ""),
        ("-q list_topic_permissions -p shop", "user\texchange\twrite\tread\napp\tevents\tw\tr\n"),
        ("-q clear_topic_permissions -p shop app", ""),
        ("-q list_user_topic_permissions app", ""),
        ("-q clear_permissions -p shop app", ""),
        ("-q clear_permissions -p shop app", ""),
        ("-q list_permissions -p shop", ""),
        (r#"-q set_vhost_limits -p shop {"max-queues":5}"#, ""),
        ("-q list_vhost_limits -p shop", "{\"max-queues\":5}\n"),
        ("-q clear_vhost_limits -p shop", ""),
        ("-q list_vhost_limits -p shop", "\n"),
        (r#"-q set_user_limits app {"max-channels":5}"#, ""),
        ("-q list_user_limits --user app", "{\"max-channels\":5}\n"),
        (r#"-q set_operator_policy -p shop cap ^a {"max-length":5}"#, ""),
        ("-s list_operator_policies -p shop", "shop\tcap\t^a\tall\t{\"max-length\":5}\t0\n"),
        ("-q clear_operator_policy -p shop cap", ""),
        ("delete_user app", "Deleting user \"app\" ...\n"),
        ("-q delete_user app", ""),
        ("delete_vhost shop", "Deleting vhost \"shop\" ...\n"),
        ("list_vhosts", "Listing vhosts ...\nname\n/\n"),
    ] {
        assert_eq!(ctl(&node, line).success(), expected, "{line}");
    }
    assert!(!node.settled_log().contains("second"));
}

#[test]
fn a_password_may_come_from_standard_input() {
    let node = Node::start();
    let file = node.home.path().join("password");
    fs::write(&file, "\u{feff}pass word\r\n").unwrap();
    Finished::run(node.home.leveretctl().args(["add_user", "app"]).stdin(File::open(file).unwrap())).success();
    node.ctl(&["authenticate_user", "app", "pass word"]).success();
    ctl(&node, "clear_password app").success();
    for password in ["pass word", ""] {
        node.ctl(&["authenticate_user", "app", password]).fails_with("invalid credentials");
    }
}

#[test]
fn the_memory_watermark_is_set_as_a_share_or_a_size() {
    let node = Node::start();
    let limit = || get(&node, "nodes")[0]["mem_limit"].as_u64().unwrap();
    ctl(&node, "set_vm_memory_high_watermark absolute 300MB").success();
    assert_eq!(limit(), 300_000_000);
    ctl(&node, "set_vm_memory_high_watermark 0").success();
    assert_eq!(limit(), 0);
    wait_until("the alarm", || ctl(&node, "cluster_status").success().contains("Memory alarm on node"));
}

#[test]
fn each_failure_has_rabbitmqctls_exit_code() {
    let node = Node::start();
    for (line, code, reason) in [
        ("add_user guest again", 70, "User \"guest\" already exists"),
        ("add_user nobody", 65, "Password is not provided"),
        ("change_password absent p", 67, "User \"absent\" does not exist"),
        ("list_user_permissions absent", 69, "does not exist"),
        ("set_permissions absent a b c", 67, "does not exist"),
        ("authenticate_user absent p", 65, "invalid credentials"),
        ("delete_vhost absent", 65, "Virtual host 'absent' does not exist"),
        ("set_permissions -p absent guest a b c", 69, "does not exist"),
        ("set_permissions guest ( b c", 69, "regular expression"),
        (r#"set_vhost_limits {"max-queues":1,"max-colours":1}"#, 69, "max-colours"),
        (r#"set_user_limits guest {"max-channels":1,"max-queues":1}"#, 69, "max-queues"),
        ("clear_vhost_limits", 69, "Parameter does not exist"),
        ("set_vm_memory_high_watermark absolute", 65, "fraction"),
        ("set_vm_memory_high_watermark 2", 65, "from 0 to 1"),
    ] {
        let finished = ctl(&node, line);
        assert_eq!(finished.code, Some(code), "{line}: {finished:?}");
        finished.fails_with(reason);
    }
    assert_eq!(get(&node, "vhost-limits"), json!([]));
    assert_eq!(get(&node, "user-limits"), json!([]));
}
