use leveret_protocol::ReplyCode;

use super::*;

fn refusal(topology: &Topology, change: Change) -> Error {
    topology.judge(&change).unwrap_err()
}

#[test]
fn a_redeclaration_must_agree_with_what_exists() {
    let with_ttl = |ttl: FieldValue| queue("q", |queue| queue.arguments.insert("x-message-ttl", ttl));
    let mut topology = cluster(1);
    topology.run([with_ttl(5.into())]);
    assert!(matches!(topology.judge(&with_ttl(FieldValue::U8(5))), Ok(Some(Applied::Queue(_)))));
    for (change, argument, rest) in [
        (with_ttl(6.into()), "x-message-ttl", "'6' but current is '5'"),
        (queue("q", |_| {}), "x-message-ttl", "none but current is the value '5' of type 'signedint'"),
        (queue("q", |queue| queue.durable = false), "durable", "'false' but current is 'true'"),
        (queue("q", |queue| queue.kind = QueueKind::Quorum), "x-queue-type", "'quorum' but current is 'classic'"),
    ] {
        let text = format!("inequivalent arg '{argument}' for queue 'q' in vhost '/': received {rest}");
        assert_eq!(refusal(&topology, change), Error::precondition_failed(text));
    }
}

#[test]
fn exclusive_queues_are_locked_and_go_with_their_owner() {
    let mut topology = cluster(1);
    topology.run([exclusive("q1", 1), exclusive("q2", 2), exclusive("q3", 1), bind(binding("amq.fanout", "q1", ""))]);
    for change in [exclusive("q2", 1), queue("q2", |_| {}), bind(binding("amq.fanout", "q2", ""))] {
        assert_eq!(refusal(&topology, change).code, ReplyCode::ResourceLocked);
    }
    let mut touched = Touched::default();
    topology.apply(Change::ReleaseOwner { owner: owner(1) }, &mut touched).unwrap();
    assert_eq!((touched.queues, topology.queue_names()), (vec![QueueId(1), QueueId(3)], vec!["q2"]));
    assert_eq!([1, 2, 3, 4].map(|id| topology.was_deleted(QueueId(id))), [true, false, true, false]);
    assert!(topology.reached("amq.fanout", "", &[]).is_empty());
}

#[test]
fn a_long_chain_of_auto_delete_exchanges_goes_with_its_queue() {
    let mut topology = cluster(1);
    topology.run([queue("q", |_| {})]);
    let names: Vec<_> = ["q".to_owned()].into_iter().chain((0..5000).map(|link| format!("x{link}"))).collect();
    for pair in names.windows(2) {
        let link = exchange(&pair[1], ExchangeKind::Fanout, |exchange| exchange.auto_delete = true);
        topology.run([link, bind(binding(&pair[1], &pair[0], ""))]);
    }
    assert_eq!(topology.reached("x4999", "", &[]), ["q"]);
    topology.run([Change::DeleteQueue { id: QueueId(1) }]);
    assert!(topology.vhost("/").unwrap().exchanges().all(|exchange| exchange.def.name.starts_with("amq.")));
}

#[test]
fn a_restart_drops_what_lived_only_in_that_nodes_memory() {
    let transient = |name, node| queue(name, |queue| (queue.durable, queue.home) = (false, origin(node, 1)));
    let transient_exchange = || exchange("x", ExchangeKind::Direct, |exchange| exchange.durable = false);

    let mut alone = cluster(1);
    assert!(alone.is_transient(&transient("q", 1)) && !alone.is_transient(&queue("q", |_| {})));
    alone.run([queue("kept", |_| {}), transient("q", 1), exclusive("mine", 1), transient_exchange(), started(1, 2)]);
    assert_eq!(alone.queue_names(), ["kept"]);
    assert!(alone.exchange("/", "x").is_none());
    assert_eq!(refusal(&alone, exclusive("late", 1)).code, ReplyCode::ConnectionForced);

    let mut pair = cluster(2);
    pair.run([policy("ha", "^ha", FieldTable::new().with("ha-mode", "all"), |_| {}), transient_exchange()]);
    pair.run([transient("here", 1), transient("there", 2), transient("ha", 1), started(1, 2)]);
    assert_eq!(pair.queue_names(), ["there", "ha"]);
    assert!(pair.exchange("/", "x").is_some());
}

#[test]
fn a_name_joins_once() {
    let mut topology = cluster(1);
    for _ in 0..2 {
        assert_eq!(topology.apply(add_member(2, 7), &mut Touched::default()), Ok(Applied::Member(NodeId(2))));
    }
    assert_eq!(refusal(&topology, add_member(2, 8)).text, "the cluster already has a member named 'n2'");
}

#[test]
fn the_matching_policy_with_the_highest_priority_applies() {
    let set = |name, pattern, priority, apply_to| {
        policy(name, pattern, FieldTable::new(), |policy| (policy.priority, policy.apply_to) = (priority, apply_to))
    };
    let mut topology = cluster(1);
    topology.run([queue("classic", |_| {}), set("low", r"^(?!amq\.)", -1, ApplyTo::Queues)]);
    topology.run([set("b", "", 1, ApplyTo::QuorumQueues), set("a", "", 1, ApplyTo::QuorumQueues)]);
    topology.run([set("other", "", 9, ApplyTo::Exchanges), queue("quorum", |queue| queue.kind = QueueKind::Quorum)]);
    topology.run([queue("amq.gen-1", |_| {})]);
    let applied: Vec<_> = topology.queues().map(|queue| queue.policy.as_ref().map(|policy| &*policy.name)).collect();
    assert_eq!(applied, [Some("low"), Some("a"), None]);
    assert!(refusal(&topology, set("bad", "(", 0, ApplyTo::All)).text.starts_with("pattern should be regular"));
}

#[test]
fn a_pattern_that_backtracks_without_end_does_not_match() {
    let (mut topology, name) = (cluster(1), "a".repeat(200));
    topology.run([policy("slow", r"^(a|a(?=a))*\1b", FieldTable::new(), |_| {}), queue(&name, |_| {})]);
    assert_eq!(topology.queue("/", &name).unwrap().policy, None);
}

#[test]
fn a_lost_node_loses_its_exclusive_queues_and_their_owners_are_noted_until_they_close() {
    let mut topology = cluster(2);
    let elsewhere = Owner { origin: origin(2, 1), client: ClientId(1) };
    topology.run([exclusive("a", 1), exclusive("b", 2), queue("transient", |queue| queue.durable = false)]);
    topology.run([queue("c", |queue| (queue.home, queue.owner) = (elsewhere.origin, Some(elsewhere)))]);
    assert!(topology.has_exclusive_queues(origin(1, 1)) && !topology.has_exclusive_queues(origin(1, 2)));

    topology.run([Change::NodeLost { origin: origin(1, 1) }, Change::ReleaseOwner { owner: owner(1) }]);
    let mut topology = Topology::decode(&topology.encode()).unwrap();
    assert_eq!(topology.queue_names(), ["transient", "c"]);
    assert!(!topology.has_exclusive_queues(origin(1, 1)));
    assert!(topology.dispossessed(origin(1, 1)).eq([ClientId(2)]));
    topology.run([started(1, 2)]);
    assert_eq!(topology.dispossessed(origin(1, 1)).count(), 0);
}

#[test]
fn only_its_owner_unbinds_an_exclusive_queue() {
    let mut topology = cluster(1);
    let bound = |key| binding("amq.direct", "q", key);
    topology.run([exclusive("q", 1), bind(bound("key"))]);
    let by_another = |key| Change::Unbind { vhost: "/".into(), binding: bound(key), asker: Some(owner(2)) };
    assert_eq!(topology.judge(&by_another("key")).unwrap_err().code.number(), 405);
    assert_eq!(topology.judge(&by_another("unbound")).unwrap(), Some(Applied::Unchanged));
    topology.run([unbind(bound("key"))]);
    assert!(topology.reached("amq.direct", "key", &[]).is_empty());
}
