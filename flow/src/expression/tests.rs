use leveret_protocol::{FieldTable, FieldValue, Properties};
use proptest::prelude::*;

use super::number::Number;
use super::*;
use crate::message::Headers;

fn message() -> Message {
    let mut headers = Headers::default();
    headers.text("status", "503").integer("code", 503).text("user-agent", "Curl/8 é").text("a b", "spaced");
    headers
        .value("price", 19.99)
        .value("ratio", FieldValue::F32(0.1))
        .value("paid", true)
        .value("void", FieldValue::Void);
    headers.value("fee", FieldValue::Decimal { scale: 2, value: 150 }).text("amount", "1,200.00").text("raw", b"\xff");
    headers
        .value("list", FieldValue::Array(vec![1.into(), FieldTable::new().with("a", "\"").into(), FieldValue::Void]));
    let properties =
        Properties { headers: Some(headers.table()), timestamp: Some(1_700_000_000), ..Properties::default() };
    Message { key: "orders.eu".into(), ..Message::new("abc").with_properties(properties) }
}

fn render(source: &str) -> Result<String> {
    Template::parse(source)?.render(&message())
}

fn holds(source: &str) -> Result<bool> {
    Condition::parse(source)?.holds(&message())
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(outcome: Result<T>, cause: &str) {
    let error = format!("{:#}", outcome.unwrap_err());
    assert!(error.contains(cause), "{error}");
}

#[test]
fn conditions_compare_text_and_numbers_alike() {
    let truths = r#"status >= 500 and code >= 500 and status == "503" and code == "503" and status == code
        status == 503.0 and status != "503.0" and status > "99" and "b" > "a" and amount != 5
        0.1 + 0.2 == 0.3 and price * 100 == 1999 and ratio == 0.1 and fee == 1.5 and 1e300 > code and -1e300 < 1e-300
        9007199254740993 > 9007199254740992 and 1 + 2 * 3 == 7 and 10 - 2 - 3 == 5 and -code == 0 - 503
        paid and paid == "TRUE" and not absent and not (absent == 1) and (false or true) and not false and true
        user-agent contains "l/8" and user-agent starts_with 'Curl' and body ends_with "c" and `a b` == "spaced"
        status matches '^5\d\d$' and code in [500, "503"] and not status in [] and raw matches '(?-u)\xff'
        exists(list) and not exists(void) and is_number(status) and not is_number(amount) and not exists(message.type)
        true or 1 / 0 == 1"#;
    for truth in truths.lines() {
        assert!(holds(truth).unwrap(), "{truth}");
    }
    for absent in [
        "absent == 1",
        "absent != 1",
        "1 < absent + 1",
        "upper(absent) contains ''",
        "absent matches ''",
        "notes in [1]",
    ] {
        assert!(!holds(absent).unwrap(), "{absent}");
    }
    assert_fails(holds("amount > 1000"), r#"in `amount > 1000`: "1,200.00" is not a number"#);
    assert_fails(holds("status < amount"), "is not a number");
    assert_fails(holds("status"), "is not true or false");
}

#[test]
fn templates_and_functions_give_what_the_manual_says() {
    for (source, expected) in [
        ("$5 $$ $${status} ${ status }${'}'}", "$5 $$ ${status} 503}"),
        ("${price} ${fee} ${paid} ${list}", r#"19.99 1.50 true [1,{"a":"\""},null]"#),
        ("${message.routing_key} ${message.size} ${message.timestamp}", "orders.eu 3 1700000000"),
        ("${7 / 2} ${6 / 2} ${-1 / 3} ${7 % 4} ${fee * 2} ${1e3}", "3.5 3 -0.333333333333333333 3 3.00 1000"),
        (
            "${round(2.345, 2)} ${round(-2.5)} ${round(2, 2)} ${floor(-0.5)} ${abs(-2)} ${number(' 007')}",
            "2.35 -3 2.00 -1 2 7",
        ),
        ("${default(absent, void, status)} ${if(code > 500, 'bad', absent)} ${pad(7, 3)}", "503 bad 007"),
        ("${upper(user-agent)} ${lower('É')} ${length(user-agent)} [${trim(' a\\n')}]", "CURL/8 É é 8 [a]"),
        (
            "${substring('héllo', 1, 3)} ${substring('héllo', -2)} ${substring('héllo', -9, -1)}${substring('a', 5, 2)}",
            "él lo héll",
        ),
        (
            "${field('a/b/c', '/', 1)}${field('a/b/c', '/', -1)}${field('a', '/', -2)} ${replace('a.b.', '.', '--')}",
            "bc a--b--",
        ),
        (r"${capture(user-agent, '/(\d+)')} ${concat(body, 1, true)}", "8 abc1true"),
        (
            r#"${json('a"\n')} ${xml('<&">')} ${url('a b/é~')} ${from_url('a%20b')}"#,
            r#"a\"\n &lt;&amp;&quot;&gt; a%20b%2F%C3%A9~ a b"#,
        ),
        (r"${base64(raw)} ${from_base64('YW\nJj')}", "/w== abc"),
        (
            "${hash(body, 'md5')} ${hash(body, 'SHA-1')}",
            "900150983cd24fb0d6963f7d28e17f72 a9993e364706816aba3e25717850c26c9cd0d89d",
        ),
        (
            "${substring(hash(body), 0, 16)} ${substring(hash(body, 'sha512'), 0, 16)}",
            "ba7816bf8f01cfea ddaf35a193617aba",
        ),
        (
            "${mime('[1]')} ${mime('BMW')} ${mime('%PDF-1')} ${mime(raw)}",
            "application/json text/plain application/pdf application/octet-stream",
        ),
        ("${mime(from_base64('iVBORw0KGgo='))}", "image/png"),
        (
            "${date('%F %T')} ${date('%d %H', 'Asia/Tokyo')} ${date('%F', 'UTC', 86400.5)}",
            "2023-11-14 22:13:20 15 07 1970-01-02",
        ),
        ("${now('%s') > message.timestamp} ${uuid() != uuid()}", "true true"),
        ("${uuid() matches '^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$'}", "true"),
    ] {
        assert_eq!(render(source).unwrap(), expected);
    }
}

#[test]
fn what_a_message_lacks_is_named() {
    for (source, cause) in [
        ("${upper(absent)}", "the message has no header `absent`"),
        ("${message.priority}", "the message has no `message.priority`"),
        ("${code / 0}", "in `${code / 0}`: it divides by zero"),
        ("${1e30 * 1e30 + 1}", "more than 38 digits"),
        ("${raw}", "not UTF-8"),
        ("${date('%F', 'UTC', 1700000000000)}", "not a time in seconds"),
        ("${pad(1, 1000)}", "1000 is out of range"),
    ] {
        assert_fails(render(source), cause);
    }
    let large = Message::new(vec![b'a'; 1 << 20]);
    for source in
        ["${replace(body, 'a', body)}", &"${body}".repeat(65), &format!("${{concat({}1)}}", "body,".repeat(65))]
    {
        assert_fails(Template::parse(source).unwrap().render(&large), "larger than 64MiB");
    }
}

#[test]
fn mistakes_are_refused_with_their_place() {
    for (source, cause) in [
        ("é = 1", "at character 3: write `==`"),
        ("a == 1 && b", "write `and`"),
        ("${a} > 1", "without `${}`"),
        ("a >", "at the end: expected a name"),
        ("a b", "at character 3: expected an operator"),
        ("a + 1", "must be true or false"),
        ("a == null", "exists"),
        ("a == 'b", "at character 6: the quote is not closed"),
        ("a == uper(b)", r#"at character 6: there is no function "uper"; did you mean "upper"?"#),
        ("message.routingkey == 1", r#"did you mean "message.routing_key"?"#),
        ("substring(a)", "takes 2 to 3 arguments, not 1"),
        ("a matches '('", "at character 11: the regex `(` is not valid: unclosed group"),
        ("a matches b", "a regex in quotes"),
        ("hash(a, 'crc')", "is not md5"),
        ("date('%!')", "is not valid"),
        ("date('yyyy')", "has no field"),
        ("date('%F', 'Moon')", "Moon"),
        (&"(".repeat(100_000), "nested more than 32"),
        (&"not ".repeat(100_000), "nested more than 32"),
        (&"-".repeat(100_000), "nested more than 32"),
        (&"1 + ".repeat(100_000), "longer than 16384"),
    ] {
        assert_fails(Condition::parse(source), cause);
    }
    assert_fails(Template::parse("a ${b"), "at the end: expected `}`");
    assert_eq!(render(&format!("${{{}body{}}}", "trim(".repeat(31), ")".repeat(31))).unwrap(), "abc");
}

#[test]
fn only_placeholders_are_escaped_and_a_lone_header_is_not_copied() {
    let (template, message) = (Template::parse("/a/${status}/b").unwrap(), message());
    let bracket = |value: &[u8], out: &mut Vec<u8>| {
        out.extend([b"<", value, b">"].concat());
        Ok(())
    };
    assert_eq!(template.render_escaped(&message, bracket).unwrap(), "/a/<503>/b");
    assert_eq!((template.prefix(), template.literal()), ("/a/", None));
    let lone = Template::parse("${status}").unwrap();
    assert!(matches!(lone.value(&message), Ok(Value::Text(std::borrow::Cow::Borrowed(b"503")))));
}

fn expression() -> impl Strategy<Value = String> {
    let leaf = r"status|code|price|raw|list|body|absent|true|''|'é,'|-?[0-9]{1,38}|-?[0-9]{1,20}\.[0-9]{1,9}(e-?[0-3]?[0-9]{2})?|-?[0-3]";
    leaf.prop_recursive(3, 12, 3, |inner| {
        let operator = r"\+|-|\*|/|%|==|<|contains|and";
        let function = "substring|field|replace|pad|round|floor|abs|mime|json|from_base64|default|if|length";
        prop_oneof![
            (inner.clone(), operator, inner.clone())
                .prop_map(|(left, operator, right)| format!("({left} {operator} {right})")),
            (function, prop::collection::vec(inner, 1..4))
                .prop_map(|(name, given)| format!("{name}({})", given.join(","))),
        ]
    })
}

proptest! {
    #![proptest_config(crate::seeded(500))]

    #[test]
    fn a_template_and_a_condition_agree_on_any_expression(expression in expression()) {
        let test = format!("{expression} == {expression}");
        prop_assert_eq!(render(&format!("${{{test}}}")).ok(), holds(&test).ok().map(|truth| truth.to_string()));
    }

    #[test]
    fn any_text_can_be_written_in_a_template(text in r"[a${}'é]{0,12}") {
        prop_assert_eq!(render(&text.replace("${", "$${")).unwrap(), text);
    }

    #[test]
    fn arithmetic_is_that_of_whole_cents(a in -99_999..99_999_i64, b in 1..99_999_i64) {
        let (x, y) = (Number::new(a, -2), Number::parse(format!("{}.{:02}0", b / 100, b % 100).as_bytes()).unwrap());
        let is = |result: Option<Number>, expected: i64, exponent| {
            Number::parse(result.unwrap().to_string().as_bytes()).unwrap().compare(Number::new(expected, exponent)).is_eq()
        };
        prop_assert!(is(x.plus(y), a + b, -2) && is(x.minus(y), a - b, -2) && is(x.times(y), a * b, -4));
        prop_assert!(is(x.remainder(y), a % b, -2) && is(x.times(y).unwrap().over(y), a, -2));
        prop_assert!(is(x.over(y).unwrap().floor(), a.div_euclid(b), 0));
        prop_assert_eq!(x.compare(y), a.cmp(&b));
    }
}
