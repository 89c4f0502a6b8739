use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::*;

const QUEUES: [&str; 3] = ["q1", "q2", "q3"];
const EXCHANGES: [&str; 3] = ["x1", "x2", "x3"];
const KEYS: [&str; 3] = ["a", "a.b", "#"];

/// Few names, so that the changes run into each other.
fn change() -> impl Strategy<Value = Change> {
    let (queues, exchanges) = (|| select(&QUEUES[..]), || select(&EXCHANGES[..]));
    let bindings = || {
        (exchanges(), prop_oneof![queues(), exchanges()], select(&KEYS[..]))
            .prop_map(|(source, destination, key)| binding(source, destination, key))
    };
    let kinds = select(vec![QueueKind::Classic, QueueKind::Quorum]);
    prop_oneof![
        3 => (queues(), kinds, any::<bool>(), 1..3u32).prop_map(|(name, kind, durable, node)| {
            queue(name, |queue| (queue.kind, queue.durable, queue.home) = (kind, durable, origin(node, 2)))
        }),
        1 => (queues(), 1..3u64).prop_map(|(name, client)| exclusive(name, client)),
        1 => (1..3u64).prop_map(|client| Change::ReleaseOwner { owner: owner(client) }),
        1 => Just(Change::NodeLost { origin: origin(1, 1) }),
        1 => (1..6u64).prop_map(|id| Change::DeleteQueue { id: QueueId(id) }),
        3 => (exchanges(), select(&ExchangeKind::ALL[..]), any::<(bool, bool)>()).prop_map(|(name, kind, flags)| {
            exchange(name, kind, |exchange| (exchange.durable, exchange.auto_delete) = flags)
        }),
        1 => (exchanges(), any::<bool>()).prop_map(|(name, if_unused)| {
            Change::DeleteExchange { vhost: "/".into(), name: name.into(), if_unused }
        }),
        8 => bindings().prop_map(bind),
        3 => bindings().prop_map(unbind),
        1 => (1..4).prop_map(|count| mirror("exactly", count)),
        1 => select(vec!["n1", "n2", "n3"]).prop_map(|node| mirror_on(&[node])),
        1 => exchanges().prop_map(|name| policy("ae", "x1", FieldTable::new().with(ALTERNATE_EXCHANGE, name), |_| {})),
        4 => (select(vec!["a", "z"]), select(vec!["q", "q1", "q[23]"]), -1..2i64).prop_map(|(name, pattern, priority)| {
            policy(name, pattern, FieldTable::new().with("max-length", 5), |policy| policy.priority = priority)
        }),
        2 => select(vec!["ha", "ae", "a", "z"]).prop_map(clear),
        3 => access_change(),
        1 => (2..4u32).prop_map(|node| add_member(node, 0)),
        1 => (1..4u32, 1..3u32).prop_map(|(node, boot)| started(node, boot)),
    ]
}

fn access_change() -> impl Strategy<Value = Change> {
    let (vhost, user) = (|| Name::from("/"), || Name::from("app"));
    let put_vhost = Change::PutVhost(VhostUpdate { name: vhost(), ..VhostUpdate::default() });
    let topic = TopicPermission { exchange: "x1".into(), write: "{username}".into(), read: String::new() };
    select(vec![
        Change::PutUser(UserUpdate { name: user(), ..UserUpdate::default() }),
        Change::DeleteUser { name: user() },
        Change::SetPermission { vhost: vhost(), user: user(), permission: Permission::full() },
        Change::SetTopicPermission { vhost: vhost(), user: user(), permission: topic },
        Change::ClearTopicPermissions { vhost: vhost(), user: user(), exchange: Some("x1".into()) },
        operator_policy(FieldTable::new().with("ha-mode", "all")),
        Change::ClearOperatorPolicy { vhost: vhost(), name: "cap".into() },
        limit_queues(Some(2)),
        limit_queues(None),
        Change::Together(vec![put_vhost, queue("q1", |_| {}), bind(binding("x1", "q1", "a"))]),
    ])
}

/// The stored state, and all that can be seen of what is derived from it.
fn observe(topology: &Topology) -> impl PartialEq + std::fmt::Debug + use<> {
    let routes = EXCHANGES.map(|exchange| KEYS.map(|key| topology.reached(exchange, key, &[]).join(" ")));
    let queues = QUEUES.map(|name| topology.queue("/", name).cloned());
    let by_target = topology.vhost("/").unwrap().bindings_by_target.clone();
    (topology.encode(), routes, queues, by_target, topology.exclusive_queues.clone())
}

fn apply(topology: &mut Topology, change: &Change) -> (Outcome, Vec<QueueId>) {
    let mut touched = Touched::default();
    (topology.apply(change.clone(), &mut touched), touched.queues)
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn a_decoded_state_behaves_like_the_one_built_by_changes(changes in vec(change(), 0..60)) {
        let mut built = cluster(1);
        for change in changes {
            let mut decoded = Topology::decode(&built.encode()).unwrap();
            let logged = leveret_storage::decode(&leveret_storage::encode(&change)).unwrap();
            prop_assert_eq!(apply(&mut decoded, &logged), apply(&mut built, &change));
            prop_assert_eq!(observe(&decoded), observe(&built));
        }
    }

    #[test]
    fn repeats_and_refusals_change_nothing_and_snapshots_stay_as_they_were(changes in vec(change(), 0..60)) {
        let mut topology = cluster(1);
        for change in changes {
            let snapshot = topology.clone();
            let before = observe(&snapshot);
            let (outcome, touched) = apply(&mut topology, &change);
            let after = topology.clone();
            prop_assert_eq!(&observe(&snapshot), &before);
            prop_assert!(outcome.is_ok() || observe(&after) == before);
            for id in snapshot.queue_ids().chain(after.queue_ids()) {
                prop_assert_eq!(touched.contains(&id), snapshot.queue_by_id(id) != after.queue_by_id(id));
            }
            for vhost in after.vhosts() {
                prop_assert!(after.queues_in(&vhost.name).eq(after.queues().filter(|it| it.vhost == vhost.name)));
            }

            prop_assert_eq!(apply(&mut topology, &change).1, []);
            prop_assert_eq!(observe(&topology), observe(&after));
        }
    }
}
