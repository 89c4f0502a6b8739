//! Connections that are closed from outside.

use crate::add_user;
use crate::link::{Link, dial};
use crate::support::{Node, cluster, wait_until};

#[test]
fn a_connection_is_listed_until_an_operator_closes_it() {
    let node = Node::start();
    let [mut doomed, mut spared] = [(); 2].map(|()| Link::guest(dial(node.amqp_port())));
    let name = format!("{}%20-%3E%20{}", doomed.stream.local_addr().unwrap(), node.amqp_address());
    assert_eq!(node.http("DELETE", &format!("/api/connections/{name}"), None).0, 204);
    assert_eq!(doomed.closure().0, 320);
    wait_until("it to leave the list", || node.http("GET", "/api/connections", None).1.as_array().unwrap().len() == 1);
    assert_eq!(spared.declare("q"), 0);
}

#[test]
fn deleting_a_user_or_a_vhost_on_any_node_closes_just_its_connections() {
    let [node, other] = cluster();
    add_user(&node, "ann");
    node.ctl(&["add_vhost", "v"]).success();
    node.ctl(&["set_permissions", "-p", "v", "guest", ".*", ".*", ".*"]).success();
    let greet = || Link::greet(dial(node.amqp_port())).unwrap();
    let (mut of_ann, mut spared) = (greet().plain("ann", "secret").unwrap(), greet().plain("guest", "guest").unwrap());
    let mut in_vhost = greet().log_in("PLAIN", "\0guest\0guest", "v").unwrap();

    other.ctl(&["delete_user", "ann"]).success();
    let (code, text) = of_ann.closure();
    assert!(code == 320 && text.contains("'ann'"), "{code} {text}");
    assert_eq!(in_vhost.declare("q"), 0);

    other.ctl(&["delete_vhost", "v"]).success();
    let (code, text) = in_vhost.closure();
    assert!(code == 320 && text.contains("'v'"), "{code} {text}");
    assert_eq!(spared.declare("q"), 0);
}

#[test]
fn a_new_user_of_the_same_name_does_not_keep_the_old_ones_connection_open() {
    let [first, _second, third] = cluster();
    add_user(&third, "ann");
    let mut of_ann = Link::greet(dial(third.amqp_port())).unwrap().plain("ann", "secret").unwrap();
    // So that it hears of both changes together.
    third.freeze();
    first.ctl(&["delete_user", "ann"]).success();
    add_user(&first, "ann");
    third.thaw();
    let (code, text) = of_ann.closure();
    assert!(code == 320 && text.contains("'ann'"), "{code} {text}");
}
