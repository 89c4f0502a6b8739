use super::*;

fn quorum(name: &str) -> Change {
    queue(name, |queue| queue.kind = QueueKind::Quorum)
}

#[test]
fn quorum_queues_begin_at_home_and_spread_evenly() {
    let (mut topology, mut load) = (cluster(5), [0; 5]);
    for name in (0..100).map(|number| number.to_string()) {
        topology.run([quorum(&name)]);
        let replicas = topology.replicas(&name);
        assert_eq!((&replicas.founders, nodes(&replicas.wanted)[0]), (&replicas.wanted, 1));
        nodes(&replicas.wanted).into_iter().for_each(|node| load[node as usize - 1] += 1);
    }
    assert_eq!(load, [100, 50, 50, 50, 50]);
}

#[test]
fn a_quorum_queue_grows_to_its_size_as_nodes_start() {
    let mut topology = cluster(1);
    topology.run([quorum("q"), add_member(2, 0)]);
    assert_eq!(nodes(&topology.replicas("q").wanted), [1]);
    topology.run([started(2, 1), add_member(3, 0), started(3, 1), add_member(4, 0), started(4, 1), mirror("all", 0)]);
    let replicas = topology.replicas("q");
    assert_eq!((nodes(&replicas.founders), nodes(&replicas.wanted)), (vec![1], vec![1, 2, 3]));
    assert_eq!(topology.queue("/", "q").unwrap().policy, None, "a mirroring policy passes it by");
}

#[test]
fn an_even_count_is_rounded_up_where_there_are_nodes() {
    for (size, count, expected) in [(5, 2, 3), (2, 2, 2), (5, 3, 3), (5, 4, 5), (4, i64::MAX, 4)] {
        let mut topology = cluster(size);
        topology.run([mirror("exactly", count), queue("q", |_| {})]);
        assert_eq!(topology.replicas("q").founders.len(), expected);
    }
}

#[test]
fn a_queue_stays_local_while_only_its_home_is_wanted() {
    let mut topology = cluster(3);
    topology.run([queue("q", |_| {}), exclusive("mine", 1)]);
    for change in [mirror("exactly", 1), mirror_on(&["n1"]), mirror_on(&["stranger"])] {
        topology.run([change]);
        assert!(topology.is_local("q"));
    }
    topology.run([mirror("all", 0)]);
    assert!(!topology.is_local("q") && topology.is_local("mine"));
}

#[test]
fn the_old_argument_mirrors_a_queue() {
    let mut topology = cluster(4);
    topology.run([queue("q", |queue| queue.arguments.insert("x-ha-policy", "all"))]);
    assert_eq!(topology.replicas("q").founders.len(), 4);
}

#[test]
fn a_queue_that_is_wanted_elsewhere_is_founded_at_home_and_moves() {
    let mut topology = cluster(3);
    topology.run([mirror_on(&["n3"]), queue("q", |_| {})]);
    let replicas = topology.replicas("q");
    assert_eq!([&replicas.founders, &replicas.wanted, &replicas.leaving].map(|ids| nodes(ids)), [[1], [3], [1]]);
}

#[test]
fn a_leaving_replica_returns_as_itself_and_a_retired_one_under_a_new_id() {
    let mut topology = cluster(2);
    topology.run([queue("q", |_| {}), mirror("all", 0)]);
    let first = topology.replicas("q").clone();
    assert_eq!((nodes(&first.founders), nodes(&first.wanted)), (vec![1], vec![1, 2]));
    let retire = |version| Change::RetireReplica { queue: QueueId(1), replica: first.wanted[1], version };

    topology.run([clear("ha")]);
    let shrunk = topology.replicas("q").clone();
    assert_eq!((nodes(&shrunk.wanted), nodes(&shrunk.leaving)), (vec![1], vec![2]));
    topology.run([mirror("all", 0)]);
    assert_eq!(topology.replicas("q").wanted, first.wanted);

    topology.run([clear("ha"), retire(shrunk.version)]);
    assert_eq!(topology.replicas("q").leaving, shrunk.leaving, "a late retirement must not count");
    topology.run([retire(topology.replicas("q").version), mirror("all", 0)]);
    let again = topology.replicas("q");
    assert_eq!(nodes(&again.wanted), [1, 2]);
    assert_ne!(again.wanted[1], first.wanted[1]);
}

#[test]
fn a_new_queue_is_founded_on_nodes_that_its_declarer_can_reach() {
    let mut topology = cluster(5);
    for name in (0..8).map(|number| number.to_string()) {
        let reachable = vec![NodeId(2), NodeId(5)];
        topology.run([queue(&name, |queue| (queue.kind, queue.reachable) = (QueueKind::Quorum, reachable))]);
        let founders = nodes(&topology.replicas(&name).founders);
        assert!(founders == [1, 2, 5] || founders == [1, 5, 2], "{founders:?}");
    }
}

#[test]
fn short_names_count_where_they_are_unambiguous_and_strangers_shrink_nothing() {
    let mut topology = cluster(4);
    for (node, name) in [(2, "b@x"), (3, "twin@x"), (4, "twin@y")] {
        topology.run([Change::NodeStarted {
            runs: vec![0],
            origin: origin(node, 2),
            name: name.into(),
            address: String::new(),
        }]);
    }
    topology.run([queue("q", |_| {})]);
    for (names, expected) in [
        (&["n1", "b", "twin"][..], &[1, 2][..]),
        (&["b@x", "twin@y"], &[2, 4]),
        (&["b", "twin"], &[2, 4]),
        (&["stranger", "b@y"], &[2, 4]),
    ] {
        topology.run([mirror_on(names)]);
        assert_eq!(nodes(&topology.replicas("q").wanted), expected, "{names:?}");
    }
}

#[test]
fn a_replica_stays_in_for_a_named_node_that_is_away() {
    let mut topology = cluster(3);
    let absence = |is_absent| Change::SetAbsent { node: NodeId(3), is_absent };
    topology.run([mirror_on(&["n1", "n2"]), queue("q", |_| {}), absence(true), mirror_on(&["n1", "n3"])]);
    assert_eq!(nodes(&topology.replicas("q").wanted), [1, 2]);
    topology.run([absence(false)]);
    assert_eq!(nodes(&topology.replicas("q").wanted), [1, 3]);
}
