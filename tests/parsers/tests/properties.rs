//! Each parser's check, on its seeds and on a seeded sample of mutations of them.

use std::cell::Cell;

use leveret_broker::meta::{ApplyTo, Change, Policy, Signature};
use leveret_parsers::{TARGETS, Target};
use leveret_protocol::{FieldTable, FieldValue};
use leveret_storage::{Malformed, decode, encode};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestRunner};
use serde::Serialize;

const CASES: u32 = 1000;

/// Where to cut, how many bytes, and what to put in their place.
fn splice() -> impl Strategy<Value = (Index, usize, Vec<u8>)> {
    let byte = || prop_oneof![0..4u8, any::<u8>()];
    // The largest numbers, at fixed width and as postcard writes them.
    let extremes = select(vec![vec![0xff; 4], vec![0xff; 8], vec![0; 4], encode(&u64::MAX).to_vec()]);
    let edit = prop_oneof![
        4 => byte().prop_map(|byte| (1, vec![byte])),
        2 => (0..8usize, vec(byte(), 0..8)),
        2 => (extremes, any::<bool>()).prop_map(|(bytes, is_fixed)| (if is_fixed { bytes.len() } else { 1 }, bytes)),
        1 => vec(byte(), 0..64).prop_map(|tail| (usize::MAX, tail)),
    ];
    (any::<Index>(), edit).prop_map(|(at, (length, bytes))| (at, length, bytes))
}

fn holds_on_mutations(target: &Target) {
    let seeds = (target.seeds)();
    let valid_seeds = seeds.iter().filter(|seed| target.run(seed)).count();
    assert!(2 * valid_seeds > seeds.len(), "only {valid_seeds} of {} seeds are valid", seeds.len());

    let inputs = (select(seeds), vec(splice(), 1..4)).prop_map(|(mut input, splices)| {
        for (at, length, bytes) in splices {
            let start = at.index(input.len() + 1);
            input.splice(start..start.saturating_add(length).min(input.len()), bytes);
        }
        input
    });
    let config =
        ProptestConfig { cases: CASES, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() };
    let valid = Cell::new(0);
    let outcome = TestRunner::new(config).run(&inputs, |input| {
        valid.set(valid.get() + u32::from(target.run(&input)));
        Ok(())
    });
    outcome.unwrap();
    assert!((CASES / 100..CASES).contains(&valid.get()), "{} inputs were valid, so little was tried", valid.get());
}

macro_rules! properties {
    ($($name:ident)*) => {
        const _: () = assert!([$(stringify!($name)),*].len() == TARGETS.len(), "each target needs its test");
        $(#[test]
        fn $name() {
            holds_on_mutations(Target::named(stringify!($name)).unwrap());
        })*
    };
}

properties!(amqp proxy config message link node change topology journal segment backup);

/// Mutations do not get this deep.
#[test]
fn endless_nesting_is_refused_before_the_stack_is_used_up() {
    const LEVELS: usize = 100_000;
    // Each of these encodings is a start that can be repeated, and then that of the innermost value.
    fn endless<T: Serialize>(innermost: T, wrap: impl Fn(T) -> T) -> Vec<u8> {
        let end = encode(&innermost);
        let once = encode(&wrap(innermost));
        [&once.strip_suffix(&end[..]).unwrap().repeat(LEVELS)[..], &end].concat()
    }
    let in_array = endless(FieldValue::Void, |value| FieldValue::Array(vec![value]));
    let in_table = endless(FieldValue::Void, |value| FieldTable::new().with("k", value).into());
    for bytes in [in_array, in_table] {
        assert_eq!(decode::<FieldValue>(&bytes), Err(Malformed));
    }
    let signature = Signature { by: "guest".into(), at: 1 };
    let signed = |change| Change::Signed { signature: signature.clone(), change: Box::new(change) };
    let nothing = || Change::Together(Vec::new());
    for bytes in [endless(nothing(), |change| Change::Together(vec![change])), endless(nothing(), signed)] {
        assert!(decode::<Change>(&bytes).is_err());
    }
}

#[test]
fn the_deepest_arguments_that_json_allows_can_be_stored() {
    let nested = |levels| serde_json::from_str::<serde_json::Value>(&("[".repeat(levels) + &"]".repeat(levels))).ok();
    let deepest = (1..).map_while(nested).last().unwrap();
    let definition = FieldTable::new().with("k", deepest);
    let policy = Policy { name: "p".into(), pattern: "".into(), apply_to: ApplyTo::All, definition, priority: 0 };
    let change = (0..4).fold(Change::SetPolicy { vhost: "/".into(), policy }, |it, _| Change::Together(vec![it]));
    assert_eq!(encode(&decode::<Change>(&encode(&change)).unwrap()), encode(&change));
}
