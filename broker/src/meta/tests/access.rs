use super::*;

#[test]
fn the_lowest_limit_wins_and_otherwise_the_argument_and_then_the_operator() {
    let mut topology = cluster(1);
    let users = FieldTable::new().with("max-length", 3).with("delivery-limit", -1).with("overflow", "drop-head");
    let operators =
        FieldTable::new().with("max-length", 4).with("delivery-limit", 7).with("overflow", "reject-publish");
    let own = FieldTable::new().with("x-max-length", 2).with("x-delivery-limit", -1).with("x-overflow", "drop-head");
    topology.run([queue("plain", |_| {}), queue("own", |queue| queue.arguments = own), policy("p", "", users, |_| {})]);
    assert_eq!(topology.queue("/", "own").unwrap().integer_setting("delivery-limit"), None);

    topology.run([operator_policy(operators)]);
    let settings = ["plain", "own"].map(|name| {
        let queue = topology.queue("/", name).unwrap();
        (queue.integer_setting("max-length"), queue.integer_setting("delivery-limit"), queue.text_setting("overflow"))
    });
    assert_eq!(settings, [(Some(3), Some(7), Some("reject-publish")), (Some(2), Some(7), Some("drop-head"))]);
}

#[test]
fn a_policy_overrides_the_overflow_argument_of_a_quorum_queue() {
    let (mut topology, arguments) = (cluster(1), FieldTable::new().with("x-overflow", "drop-head"));
    topology.run([queue("q", |queue| (queue.kind, queue.arguments) = (QueueKind::Quorum, arguments))]);
    topology.run([policy("p", "", FieldTable::new().with("overflow", "reject-publish"), |_| {})]);
    assert_eq!(topology.queue("/", "q").unwrap().text_setting("overflow"), Some("reject-publish"));
}

#[test]
fn a_target_group_size_grows_a_quorum_queue() {
    let mut topology = cluster(5);
    topology.run([queue("q", |queue| queue.kind = QueueKind::Quorum)]);
    topology.run([operator_policy(FieldTable::new().with("target-group-size", 5))]);
    assert_eq!(topology.replicas("q").wanted.len(), 5);
}

#[test]
fn reply_queues_pass_the_limit_and_leave_it_to_others() {
    let mut topology = cluster(1);
    let reply = |token| exclusive(&format!("{REPLY_QUEUE_PREFIX}{token}"), 1);
    topology.run([limit_queues(Some(1)), reply("a"), queue("first", |_| {}), reply("b")]);
    topology.run([Change::ReleaseOwner { owner: owner(1) }]);
    assert!(topology.judge(&queue("second", |_| {})).is_err());
}

#[test]
fn adding_a_user_may_be_repeated_but_not_done_twice() {
    let add = || {
        let password = Some(PasswordHash::new(Hashing::Sha256, b"same"));
        Change::PutUser(UserUpdate { name: "app".into(), password, tags: None, must_exist: Some(false) })
    };
    let (mut topology, first) = (cluster(1), add());
    topology.run([first.clone(), first]);
    assert_eq!(topology.judge(&add()).unwrap_err().text, "user 'app' already exists");

    let before = topology.user("app").unwrap().incarnation;
    topology.run([Change::DeleteUser { name: "app".into() }, add()]);
    assert_ne!(topology.user("app").unwrap().incarnation, before);
}
