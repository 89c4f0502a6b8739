use proptest::prelude::*;
use serde_json::{Value, json};

use super::Operation::{Chain as Chained, Default, Remove, Shift};
use super::*;

fn apply(operation: Operation, spec: &str, input: &str) -> Result<String> {
    Ok(String::from_utf8(Chain::parse(operation, spec)?.apply(input.as_bytes(), 100_000)?)?)
}

/// Groups of three lines: the spec, the input and the result.
#[track_caller]
fn check(operation: Operation, cases: &str) {
    let lines = Vec::from_iter(cases.lines().map(str::trim).filter(|line| !line.is_empty()));
    let (cases, []) = lines.as_chunks() else { panic!("a case is not whole") };
    for [spec, input, expected] in cases {
        assert_eq!(
            apply(operation, spec, input).map_err(|error| format!("{error:#}")).as_deref(),
            Ok(*expected),
            "{spec}"
        );
    }
}

#[test]
fn shift_matches_keys_as_jolt_does() {
    check(
        Shift,
        r#"
        {"fees": {"base": {"net": "total"}, "*": {"net": "extras.&1.net", "$": "extras.&1.id"}}}
        {"fees": {"gift": {"net": 2}, "base": {"net": 5}, "rush": {"net": 3}}}
        {"extras":{"gift":{"id":"gift","net":2},"rush":{"id":"rush","net":3}},"total":5}

        {"to-*-*": "&(0,1).&(0,2)", "to-*": "short.&(0,1)", "*": "other[]"}
        {"to-eu-de-by": 1, "to-us": 2, "to-": 3}
        {"eu":{"de-by":1},"short":{"us":2},"other":[3]}

        {"id|ID": ["a", "b.c"], "secret": null, "*": "&"}
        {"ID": 1, "secret": 2, "none": null}
        {"a":1,"b":{"c":1},"none":null}

        {"*": {"&-name": "own.&1", "*": "rest"}}
        {"cat": {"dog-name": 1, "cat-name": 2}}
        {"rest":1,"own":{"cat":2}}

        {"b": "all", "a": "all", "c": "all"}
        {"a": 1, "b": 2, "c": 3}
        {"all":[2,1,3]}

        {"\\@type": "\\$kind", "a.b": "x\\.y", "\\*|p\\|q": "sign-&"}
        {"@type": 1, "a.b": 2, "*": 3, "p|q": 4, "z": 5}
        {"$kind":1,"x.y":2,"sign-*":3,"sign-p|q":4}

        {"data": ""}
        {"data": [1]}
        [1]"#,
    );
}

#[test]
fn shift_reads_and_builds_arrays() {
    check(
        Shift,
        r#"
        {"pics": {"1": "pic-&-url"}, "n-*": "list[&(0,1)].n", "first": "list.[0].n"}
        {"pics": ["a", "b"], "n-2": 7, "n-x": 8}
        {"pic-1-url":"b","list":[null,null,{"n":7}]}

        {"*": {"sku": "[&1].id", "tags": {"*": "[&2].labels[]"}}}
        [{"sku": "a", "tags": ["x"]}, {"sku": "b"}]
        [{"id":"a","labels":["x"]},{"id":"b"}]

        {"stock": {"*": {"$": "rows[#2].sku", "@": "rows[#2].count"}}}
        {"stock": {"a": 5, "b": 4}}
        {"rows":[{"sku":"a","count":5},{"sku":"b","count":4}]}

        {"*": {"*": {"$": "pairs[].key", "$1": "owners"}}}
        {"a": {"x": 1, "y": 2}}
        {"pairs":[{"key":"x"},{"key":"y"}],"owners":["a","a"]}"#,
    );
}

#[test]
fn shift_looks_values_up_and_branches_on_them() {
    check(
        Shift,
        r##"
        {"*": {"paid": {"true": {"#done": "state.@(3,id)"}, "*": {"#open": "state.@(3,id)"}}}}
        [{"id": 12, "paid": true}, {"id": "b", "paid": "no"}, {"paid": true}]
        {"state":{"12":"done","b":"open"}}

        {"*": {"ways": {"*": {"post": {"@(3,name)": "posted[]"}}}}}
        [{"name": "a", "ways": ["mail"]}, {"name": "b", "ways": ["mail", "post"]}]
        {"posted":["b"]}

        {"values": {"*": "row.@(2,names[&])"}}
        {"names": ["x", "y"], "values": [1, 2]}
        {"row":{"x":1,"y":2}}

        {"@value": "by.@key", "@(a.b[1])": "deep", "@absent": "never", "@": "copy"}
        {"key": "k", "value": null, "a": {"b": [0, 1]}}
        {"by":{"k":null},"deep":1,"copy":{"key":"k","value":null,"a":{"b":[0,1]}}}

        {"on": {"true": {"@(2,users)": {"*": {"name": "names[@(1,rank)]"}}}}}
        {"on": true, "users": {"a": {"name": "A", "rank": 1}, "b": {"name": "B", "rank": 0}}}
        {"names":["B","A"]}"##,
    );
}

#[test]
fn default_fills_from_the_most_specific_key() {
    check(
        Default,
        r#"
        {"fees": {"*": {"tax": 0, "note": null}, "gift|rush": {"tax": 7}, "base": {"tax": 19}}, "unit": "EUR", "tags": []}
        {"fees": {"gift": {}, "post": {"tax": 1}, "odd": 5}, "unit": null}
        {"fees":{"gift":{"tax":7,"note":null},"post":{"tax":1,"note":null},"odd":5,"base":{"tax":19,"note":null}},"unit":"EUR","tags":[]}

        {"pics[]": {"2": {"url": "x"}, "*": {"alt": ""}}, "kept[]": {"0": 1}}
        {"pics": [{"alt": "a"}], "kept": {}}
        {"pics":[{"alt":"a"},{"alt":""},{"url":"x","alt":""}],"kept":{}}

        {"*": {"n": 1.50}, "1|5": {"n": 2}}
        [{}, {}]
        [{"n":1.50},{"n":2}]"#,
    );
}

#[test]
fn remove_takes_keys_and_indexes_out() {
    check(
        Remove,
        r#"
        {"card|pin": "", "tmp_*": "", "rows": {"0": "", "2": "", "*": {"cost": ""}}, "id": {"x": ""}}
        {"pin": 1, "id": 2, "tmp_a": 3, "tmp_": 4, "rows": [0, {"cost": 1, "n": 1}, 2, 3]}
        {"id":2,"tmp_":4,"rows":[{"n":1},3]}"#,
    );
}

#[test]
fn a_chain_keeps_every_digit() {
    let spec = r#"[{"operation": "shift", "spec": {"*": "a.&"}}, {"operation": "default", "spec": {"b": 0.10}},
        {"operation": "remove", "spec": {"a": {"x": ""}}}]"#;
    let values = r#""n":[123456789012345678901234567890,0.1000000000000000055511,1.10,-0,1E400],"s":"\u00e9\ud800""#;
    let result = apply(Chained, spec, &format!("\u{feff}{{\r\n{values}, \"x\": 1}}\r\n"));
    assert_eq!(result.unwrap(), format!(r#"{{"a":{{{values}}},"b":0.10}}"#));
}

#[test]
fn faults_are_named() {
    let (deep, long) =
        ("[".repeat(100_000) + &"]".repeat(100_000), format!("[\"{}\"{}]", "a".repeat(1000), ",0".repeat(200)));
    let alternatives = r#"{"a|b|c|d":"#.repeat(20) + r#""x""# + &"}".repeat(20);
    for (operation, spec, input, cause) in [
        (Chained, r#"{"a": "b"}"#, "", "set `operation`"),
        (Chained, r#"[{"operation": "sort"}]"#, "", r#"operation 1: "sort" is not shift"#),
        (Shift, r#"{"a": {"b": "&4"}}"#, "", r#"in "a": in "b": the path "&4": there is no key 4 levels up"#),
        (Shift, r#"{"a": "&(0,1)"}"#, "", "no star number 1"),
        (Shift, r#"{"a": "b.*"}"#, "", "`*` has no meaning"),
        (Shift, r#"{"a": "b[1"}"#, "", "not closed"),
        (Shift, r#"{"a": 5}"#, "", "expected a path"),
        (Shift, r#"{"a|b": "x", "b": "y"}"#, "", "comes twice"),
        (Shift, &alternatives, "", "more than 20000 keys"),
        (Default, r#"{"a[]": {"b": 1}}"#, "", "not an index"),
        (Remove, r#"{"a": true}"#, "", "must be"),
        (Shift, r#"{"a": "b"}"#, "{} {}", "not JSON"),
        (Shift, r#"{"a": "b"}"#, "{}", "matched nothing"),
        (Shift, r#"{"a": ["b", "b.c"]}"#, r#"{"a": 1}"#, "other than an object"),
        (Shift, r#"{"*": "a[&]"}"#, r#"{"18446744073709551615": 1}"#, "too large"),
        (Shift, r#"{"*": {"@1": "a[]"}}"#, &long, "too large"),
        (
            Shift,
            r#"{"*": {"*": "&1.&"}}"#,
            &format!(r#"{{"{}": [{}0]}}"#, "k".repeat(50_000), "0,".repeat(9000)),
            "too large",
        ),
        (
            Chained,
            r#"[{"operation": "shift", "spec": {"a": "b"}}, {"operation": "default", "spec": {"c": 1}}]"#,
            "{}",
            "nothing",
        ),
        (Shift, r#"{"@": ""}"#, &deep, "nested more than 64"),
    ] {
        let error = format!("{:#}", apply(operation, spec, input).unwrap_err());
        assert!(error.contains(cause), "{error}");
    }
}

fn document() -> impl Strategy<Value = Value> {
    let leaf =
        prop_oneof![Just(Value::Null), any::<i64>().prop_map(Value::from), r#"[a1 "\\\né]{0,4}"#.prop_map(Value::from)];
    leaf.prop_recursive(3, 16, 4, |inner| {
        let object = prop::collection::vec((r#"[ab1"é]{0,2}"#, inner.clone()), 0..4).prop_map(Value::from_iter);
        prop_oneof![prop::collection::vec(inner, 0..4).prop_map(Value::from), object]
    })
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn a_document_that_is_moved_away_and_back_is_the_same(document in document()) {
        let input = json!({"a": document});
        let spec = r#"[{"operation": "shift", "spec": {"*": "x[1].&"}}, {"operation": "shift", "spec": {"x": {"1": ""}}}]"#;
        prop_assert_eq!(apply(Chained, spec, &format!("{input:#}")).unwrap(), input.to_string());
    }

    #[test]
    fn any_spec_gives_json_or_an_error(
        keys in [r"([ab1é*&@$#|\\]|\([012],?[a1]?\)){1,3}", r"[ab*&@$#]{1,2}"],
        path in r"([a1é.&@\\]|\[[&#@]?[012]?\]|\([012],?[a1]?\)){0,4}",
        document in document(),
        operation in prop::sample::select([0, 0, 1, 2].as_slice()),
    ) {
        let spec = json!({&keys[0]: {&keys[1]: path}, "*": {&keys[0]: path}});
        if let Ok(result) = apply([Shift, Default, Remove][operation], &spec.to_string(), &document.to_string()) {
            prop_assert!(serde_json::from_str::<Value>(&result).is_ok(), "{}", result);
        }
    }
}
