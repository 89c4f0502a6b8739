use std::collections::BTreeSet;

use leveret_protocol::{FieldTable, FieldValue, Properties, RawTable};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::topic::Topic;
use super::*;
use crate::meta::tests::{bind, binding, cluster, exchange, policy, queue, seeded, unbind};
use crate::meta::{ALTERNATE_EXCHANGE, Binding, Topology};

fn with_queues(count: usize) -> Topology {
    let mut topology = cluster(1);
    topology.run((1..=count).map(|number| queue(&format!("q{number}"), |_| {})));
    topology
}

fn reads_headers(topology: &Topology, exchange: &str) -> bool {
    Router::new(topology.vhost("/").unwrap(), exchange.as_bytes()).unwrap().reads_headers()
}

#[test]
fn a_queue_stays_bound_until_its_last_binding_goes() {
    // One count on each side of where the list of targets becomes a tree.
    for (source, count) in [("amq.direct", 3), ("amq.fanout", 3), ("amq.topic", 50), ("amq.match", 50)] {
        let mut topology = with_queues(count);
        let plain = |number| binding(source, &format!("q{number}"), "key");
        let twin = Binding { arguments: FieldTable::new().with("x-twin", true), ..plain(1) };
        topology.run((1..=count).map(plain).chain([twin.clone()]).map(bind));
        assert_eq!(topology.reached(source, "key", &[]).len(), count);
        topology.run((1..=count).map(plain).map(unbind));
        assert_eq!(topology.reached(source, "key", &[]), ["q1"]);
        topology.run([unbind(twin)]);
        assert!(topology.reached(source, "key", &[]).is_empty());
    }
}

#[test]
fn headers_match_by_value_or_by_presence() {
    let mut topology = with_queues(4);
    let wanted = FieldTable::new().with("size", 1).with("seen", FieldValue::Void).with("x-tenant", "t");
    for (queue, mode) in [("q1", "all"), ("q2", "any"), ("q3", "all-with-x"), ("q4", "any-with-x")] {
        let arguments = wanted.clone().with("x-match", mode);
        topology.run([bind(Binding { arguments, ..binding("amq.match", queue, "") })]);
    }
    let reached = |headers: FieldTable| {
        let properties = Properties { headers: Some(RawTable(&headers.to_raw())), ..Default::default() }.to_bytes();
        topology.reached("amq.match", "", &properties).join(" ")
    };
    let both = FieldTable::new().with("size", FieldValue::U8(1)).with("seen", "anything");
    assert_eq!(reached(both.clone()), "q1 q2 q4");
    assert_eq!(reached(both.with("x-tenant", "t")), "q1 q2 q3 q4");
    assert_eq!(reached(FieldTable::new().with("size", "1").with("x-tenant", "t")), "q4");
}

#[test]
fn a_ring_of_exchanges_delivers_once() {
    let mut topology = with_queues(1);
    let name = |position: usize| format!("x{}", position % 40);
    topology.run((0..40).map(|position| exchange(&name(position), ExchangeKind::Fanout, |_| {})));
    assert!(!reads_headers(&topology, "x0"));
    for position in 0..40 {
        let targets = [name(position), name(position + 1), "q1".to_owned()];
        topology.run(targets.map(|target| bind(binding(&name(position), &target, ""))));
    }
    assert_eq!(topology.reached("x0", "", &[]), ["q1"]);
    assert!(reads_headers(&topology, "x0"), "the next exchange might");
}

#[test]
fn alternate_exchanges_take_only_what_is_unroutable() {
    let mut topology = with_queues(3);
    let direct = |name, alternate: &str| {
        exchange(name, ExchangeKind::Direct, |exchange| exchange.arguments.insert(ALTERNATE_EXCHANGE, alternate))
    };
    topology.run([direct("x1", "amq.direct"), direct("loop", "loop"), direct("dangling", "nowhere")]);
    topology.run([bind(binding("x1", "q1", "q1")), bind(binding("amq.direct", "q2", "q1"))]);
    topology.run([bind(binding("amq.direct", "q2", "other"))]);
    assert_eq!(["q1", "other", "q3"].map(|key| topology.reached("x1", key, &[]).join(" ")), ["q1", "q2", ""]);
    topology.run([policy("ae", "direct", FieldTable::new().with(ALTERNATE_EXCHANGE, ""), |_| {})]);
    assert_eq!(topology.reached("x1", "q3", &[]), ["q3"]);
    assert!(topology.reached("loop", "", &[]).is_empty() && topology.reached("dangling", "", &[]).is_empty());
}

fn with_headers(headers: FieldTable) -> Vec<u8> {
    Properties { headers: Some(RawTable(&headers.to_raw())), ..Default::default() }.to_bytes()
}

#[test]
fn copies_reach_each_queue_once_and_spare_the_alternate_exchange() {
    let mut topology = with_queues(3);
    topology.run([exchange("x1", ExchangeKind::Topic, |it| it.arguments.insert(ALTERNATE_EXCHANGE, "amq.fanout"))]);
    topology.run([binding("x1", "q1", "q1"), binding("x1", "q2", "q2.#"), binding("amq.fanout", "q3", "")].map(bind));
    let list = |keys: &[FieldValue]| FieldValue::Array(keys.to_vec());
    let headers = FieldTable::new().with("CC", list(&["q2".into(), 3.into(), "q2".into()]));
    let properties = with_headers(headers.with("BCC", list(&["q1".into()])));
    for exchange in ["x1", ""] {
        assert_eq!(topology.reached(exchange, "nowhere", &properties), ["q1", "q2"]);
    }
}

#[test]
fn only_what_lies_behind_a_delayed_exchange_is_delayed() {
    let mut topology = with_queues(3);
    topology.run([exchange("later", ExchangeKind::Delayed, |it| it.arguments.insert("x-delayed-type", "fanout"))]);
    let bindings =
        [("amq.fanout", "later"), ("amq.fanout", "q3"), ("later", "q1"), ("later", "q3"), ("later", "later")];
    topology.run(bindings.map(|(source, destination)| bind(binding(source, destination, "any"))));
    let route = |exchange: &str, delay: FieldValue| {
        let (router, mut queues) = (Router::new(topology.vhost("/").unwrap(), exchange.as_bytes()), Vec::new());
        let delay = router.unwrap().route(b"", &with_headers(FieldTable::new().with("x-delay", delay)), &mut queues);
        (Vec::from_iter(queues.iter().map(|queue| queue.0)), delay.map(|delay| (delay.millis, delay.from)))
    };
    assert_eq!(route("amq.fanout", 7.into()), (vec![3, 1], Some((7, 1))));
    for delay in [FieldValue::U8(7), "7".into(), 7.5.into()] {
        assert_eq!(route("later", delay), (vec![1, 3], Some((7, 0))));
    }
    for none in [0.into(), (-7).into(), "soon".into(), f64::NAN.into(), FieldValue::Void] {
        assert_eq!(route("amq.fanout", none), (vec![1, 3], None));
    }
}

#[test]
fn the_longest_and_wildest_patterns_end_promptly() {
    let mut topology = with_queues(4);
    let patterns = ["#.".repeat(127) + "#", "#.".repeat(127) + "z", "#.*.".repeat(63) + "z", ".".repeat(255)];
    topology
        .run((1..).zip(patterns).map(|(number, pattern)| bind(binding("amq.topic", &format!("q{number}"), &pattern))));
    assert_eq!(topology.reached("amq.topic", &".".repeat(255), &[]), ["q1", "q4"]);
    assert_eq!(topology.reached("amq.topic", &("a.".repeat(127) + "z"), &[]), ["q1", "q2", "q3"]);
}

fn naive_match(pattern: &[&str], key: &[&str]) -> bool {
    match (pattern, key) {
        (["#", rest @ ..], _) => (0..=key.len()).any(|skipped| naive_match(rest, &key[skipped..])),
        ([wanted, rest @ ..], [word, key @ ..]) => (*wanted == "*" || wanted == word) && naive_match(rest, key),
        _ => pattern.is_empty() && key.is_empty(),
    }
}

fn dotted() -> impl Strategy<Value = String> {
    let word = prop_oneof![select(vec!["a", "*", "#"]), select(vec!["a", "b", "c", "d", "e", "f", "", "a*"])];
    vec(word, 0..6).prop_map(|words| words.join("."))
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn headers_find_just_the_bindings_that_are_left_and_match(
        bindings in vec((vec((0..3_u8, 0..4_u8), 0..3), any::<bool>(), 0..4_u64, any::<bool>()), 0..60),
        headers in vec((0..3_u8, 0..4_u8), 0..4),
    ) {
        let values = [FieldValue::Void, 1.into(), "1".into(), "b".into()];
        let table = |pairs: &[(u8, u8)]| {
            pairs.iter().fold(FieldTable::new(), |all, (name, value)| all.with(&name.to_string(), values[*value as usize].clone()))
        };
        let (mut exchange, headers, mut expected) = (super::headers::Headers::default(), table(&headers), BTreeSet::new());
        let arguments = |pairs, any| table(pairs).with("x-match", if any { "any" } else { "all" });
        for (pairs, any, queue, _) in &bindings {
            exchange.add(&arguments(pairs, *any), Target::Queue(QueueId(*queue)));
        }
        for (pairs, any, queue, is_removed) in &bindings {
            let (target, wanted) = (Target::Queue(QueueId(*queue)), table(pairs));
            let is_met = |(name, value): (&str, &FieldValue)| {
                headers.get(name).is_some_and(|it| it == value || *value == FieldValue::Void)
            };
            if *is_removed {
                exchange.remove(&arguments(pairs, *any), &target);
            } else if if *any { wanted.iter().any(is_met) } else { wanted.iter().all(is_met) } {
                expected.insert(target);
            }
        }
        let mut found = BTreeSet::new();
        exchange.find(&with_headers(headers), &mut |target| found.extend([target.clone()]));
        prop_assert_eq!(found, expected);
    }

    #[test]
    fn the_trie_agrees_with_a_naive_matcher(
        patterns in vec(dotted(), 1..60),
        removals in vec(any::<Index>(), 0..20),
        keys in vec(dotted(), 20),
    ) {
        let mut trie = Topic::default();
        let mut bound: Vec<_> = patterns.into_iter().zip((1..).map(|id| Target::Queue(QueueId(id)))).collect();
        bound.iter().for_each(|(pattern, target)| trie.add(pattern.as_bytes(), target.clone()));
        for index in removals.into_iter().take(bound.len()) {
            let (pattern, target) = bound.remove(index.index(bound.len()));
            trie.remove(pattern.as_bytes(), &target);
        }

        fn words(text: &str) -> Vec<&str> {
            text.split('.').filter(|_| !text.is_empty()).collect()
        }
        for key in keys {
            let mut found = BTreeSet::new();
            trie.find(key.as_bytes(), &mut |target| _ = found.insert(target));
            let matching = bound.iter().filter(|(pattern, _)| naive_match(&words(pattern), &words(&key)));
            prop_assert_eq!(found, matching.map(|(_, target)| target).collect::<BTreeSet<_>>());
        }

        bound.iter().for_each(|(pattern, target)| trie.remove(pattern.as_bytes(), target));
        prop_assert!(trie.is_empty(), "nodes are left behind");
    }
}

/// Searching the headers for each argument would take minutes.
#[test]
fn very_many_arguments_meet_very_many_headers() {
    let mut topology = with_queues(3);
    let numbered = |numbers: std::ops::Range<i32>| numbers.map(|number| (number.to_string(), FieldValue::from(number)));
    for (queue, last) in [("q1", "first".into()), ("q2", "second".into()), ("q3", FieldValue::Void)] {
        let arguments = numbered(47_000..60_000).chain([("twice".into(), last)]).collect();
        topology.run([bind(Binding { arguments, ..binding("amq.match", queue, "") })]);
    }
    let twice = ["first", "second"].map(|value| ("twice".into(), value.into()));
    let headers = numbered(0..60_000).chain(twice).collect::<FieldTable>().to_raw();
    let properties = Properties { headers: Some(RawTable(&headers)), ..Default::default() }.to_bytes();
    assert_eq!(topology.reached("amq.match", "", &properties), ["q1", "q3"]);
}
