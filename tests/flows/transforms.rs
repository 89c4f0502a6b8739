//! The components that make, change and route messages.

use std::time::{Duration, Instant};

use lapin::BasicProperties;
use lapin::message::Delivery;
use lapin::types::AMQPValue;

use crate::flows::{Flow, header, text, with_headers};
use crate::support::client::Client;
use crate::support::{Node, wait_until};

const KEY: &str = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";
const OTHER_KEY: &str = "/wECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=";

/// One component, `it`, between the queue `NAME` and a queue `NAME.OUTPUT` for each of these outputs.
fn document(name: &str, settings: &str, outputs: &[&str]) -> String {
    let way = |output: &&str| {
        format!(
            "[components.to_{output}]\ntype = 'queue-out'\nqueue = '{name}.{output}'
            [[connections]]\nfrom = 'it.{output}'\nto = 'to_{output}'\n"
        )
    };
    format!(
        "name = '{name}'\n[components.read]\ntype = 'queue-in'\nqueue = '{name}'\n[components.it]\n{settings}
        [[connections]]\nfrom = 'read'\nto = 'it'\n{}",
        String::from_iter(outputs.iter().map(way))
    )
}

struct Bench<'a> {
    flow: Flow<'a>,
    client: Client,
}

impl<'a> Bench<'a> {
    async fn run(node: &'a Node, name: &str, settings: &str, outputs: &[&str]) -> Self {
        Flow::run(node, &document(name, settings, outputs));
        Self::at(node, name).await
    }

    async fn at(node: &'a Node, name: &str) -> Self {
        Self { flow: Flow::at(node, name), client: node.client().await }
    }

    async fn put(&self, body: impl AsRef<[u8]>, headers: &[(&str, &str)]) {
        self.client.put(&self.flow.name, body, with_headers(headers)).await;
    }

    async fn put_all(&self, bodies: &[&str]) {
        for body in bodies {
            self.put(body, &[]).await;
        }
    }

    async fn next(&self, output: &str) -> Delivery {
        self.client.take(&format!("{}.{output}", self.flow.name), 1).await.remove(0)
    }

    async fn expect(&self, output: &str, bodies: &[&str]) -> Vec<Delivery> {
        let taken = self.client.take(&format!("{}.{output}", self.flow.name), bodies.len()).await;
        assert_eq!(Vec::from_iter(taken.iter().map(text)), bodies);
        taken
    }

    /// The message fails with this reason, and keeps its body.
    async fn expect_failure(&self, body: impl AsRef<[u8]>, cause: &str) {
        self.put(&body, &[]).await;
        let failed = self.next("failure").await;
        let reason = header(&failed, "failure_reason").unwrap();
        assert!(reason.contains(cause) && failed.data == body.as_ref(), "{reason}");
    }
}

fn headers<const N: usize>(delivery: &Delivery, names: [&str; N]) -> [String; N] {
    names.map(|name| header(delivery, name).unwrap_or("-".to_owned()))
}

#[tokio::test(flavor = "multi_thread")]
async fn messages_are_generated_logged_and_given_headers() {
    let node = Node::start();
    let flow = Flow::run(
        &node,
        r#"name = "hello"
        components.make = { type = "generate", text = "Hello\n${n}", headers.n = "${generate_index + 1}", every = "10ms", count = 2, limit = 3 }
        components.show = { type = "log", payload = true, terminate = ["success"] }
        connections = [{ from = "make", to = "show" }]"#,
    );
    flow.wait_for_bulletin("show", r#"payload="Hello\n3""#);
    wait_until("three lines in the log", || node.log().matches(r#"payload="Hello\n"#).count() == 3);

    let settings = r#"type = "set"
        headers = { tries = "${default(tries, 0) + 1}", was = "${tmp.a}", kind = "${mime(body)}" }
        remove = ["tmp.*", "x-*"]
        properties = { content_type = "text/csv", priority = "${level}", reply_to = "" }
        routing_key = "eu.${level}"
        when = "body != 'skip'""#;
    let set = Bench::run(&node, "set", settings, &["success", "failure"]).await;
    let properties = with_headers(&[("tmp.a", "é"), ("level", "3"), ("tries", "1")]).with_reply_to("me".into());
    set.client.put("set", "{}", properties.with_app_id("shop".into())).await;
    let changed = set.next("success").await;
    assert_eq!(headers(&changed, ["was", "kind", "tmp.a", "level"]), ["é", "application/json", "-", "3"]);
    let properties = &changed.properties;
    assert_eq!(properties.headers().as_ref().unwrap().inner()["tries"], AMQPValue::LongLongInt(2));
    let expected =
        BasicProperties::default().with_content_type("text/csv".into()).with_priority(3).with_delivery_mode(2);
    assert_eq!(*properties, expected.with_app_id("shop".into()).with_headers(properties.headers().clone().unwrap()));
    set.put_all(&["skip"]).await;
    assert_eq!(header(&set.next("success").await, "tries"), None);
    set.expect_failure("{}", "no header `tmp.a`").await;

    for (settings, cause) in [
        ("type = 'set'\nheaders.a = '${uper(b)}'", "headers.a: at character 3: there is no function"),
        ("type = 'set'\nproperties.priority = '300'", "300 is out of range"),
        ("type = 'route'\nconditions.a = 'status = 1'", "conditions.a: at character 8: write `==`"),
        ("type = 'extract'\njson.a = 'a.b'", "json.a: `a.b` is not a JSONPath"),
        ("type = 'json-transform'\nspec = '[{'", "spec: the text is not JSON"),
        ("type = 'codec'\naction = 'encrypt'\nkey = 'hunter2'", "key: it must be 32 bytes"),
        ("type = 'dedupe'\nkey = 'order_id'", "the same for every message"),
    ] {
        let reason = Flow::refusal(&node, &document("wrong", settings, &[]));
        assert!(reason.contains(cause) && !reason.contains("hunter2"), "{reason}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_of_lines_is_split_parsed_routed_and_rewritten() {
    let node = Node::start();
    Flow::run(
        &node,
        r#"name = "logs"
        components.read = { type = "queue-in", queue = "logs" }
        components.cut = { type = "split" }
        components.parse = { type = "extract", groups = '^(?<status>\d+) (?<body>.*)' }
        components.sort = { type = "route", conditions = { severe = "status >= 500", bad = "status >= 400" }, terminate = ["bad", "unmatched"] }
        components.mask = { type = "replace", regex = '\d{12}(\d{4})', with = "${status}:*$1" }
        components.key = { type = "set", routing_key = "logs.${default(wanted, 'severe')}" }
        components.write = { type = "queue-out", exchange = "" }
        components.odd = { type = "queue-out", queue = "logs.odd" }
        connections = [{ from = "read", to = "cut" }, { from = "cut", to = "parse" }, { from = "parse.matched", to = "sort" },
            { from = "parse.unmatched", to = "odd" }, { from = "sort.severe", to = "mask" }, { from = "mask", to = "key" },
            { from = "key", to = "write" }]"#,
    );
    let logs = Bench::at(&node, "logs").await;
    logs.client.declare_quorum("logs.severe").await;
    logs.put("\u{feff}503 card 4111111111111111\r\n404 gone\r\n\r\nnoise\r\n99 fine\r\n500 é", &[("file", "a")]).await;
    let severe = logs.expect("severe", &["card 503:*1111", "é"]).await;
    assert_eq!(headers(&severe[1], ["status", "file", "split_index", "split_count"]), ["500", "a", "4", "5"]);
    assert_eq!(header(&logs.expect("odd", &["noise"]).await[0], "split_id"), header(&severe[0], "split_id"));

    let settings = "type = 'route'\nto = 'all'\nwords = { fruit = 'apple, pear', red = 'apple, rose' }";
    let words = Bench::run(&node, "words", settings, &["fruit", "red", "unmatched"]).await;
    words.put_all(&["an apple", "a rose", "pearl", "a pear"]).await;
    words.expect("fruit", &["an apple", "a pear"]).await;
    words.expect("red", &["an apple", "a rose"]).await;
    words.expect("unmatched", &["pearl"]).await;

    let shares = Bench::run(&node, "shares", "type = 'route'\nweights = { a = 2, b = 1 }", &["a", "b"]).await;
    shares.put_all(&["1", "2", "3", "4", "5"]).await;
    shares.expect("b", &["2", "5"]).await;

    let settings = "type = 'route'\nsubject = '${agent}'\nregex.bots = '(?i)bot$'\nterminate = ['unmatched']";
    let bots = Bench::run(&node, "bots", settings, &["bots"]).await;
    bots.put("bot", &[("agent", "curl")]).await;
    bots.put("page", &[("agent", "SearchBot")]).await;
    bots.expect("bots", &["page"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn json_and_xml_are_read_without_losing_a_digit() {
    let node = Node::start();
    let order = "\u{feff}{\r\n \"id\": 12345678901234567890123,\r\n \"items\": [{\"sku\": \"é\",\r\n \"price\": 1.10}, 2]\r\n}\r\n";

    let settings = "type = 'extract'\njson = { id = '$.id', skus = '$..sku', body = '$.items[0]' }";
    let json = Bench::run(&node, "json", settings, &["matched", "unmatched", "failure"]).await;
    json.put_all(&[order, r#"{"id": 1}"#]).await;
    let found = json.expect("matched", &[r#"{"sku":"é","price":1.10}"#]).await;
    assert_eq!(headers(&found[0], ["id", "skus"]), ["12345678901234567890123", r#"["é"]"#]);
    assert_eq!(header(&json.expect("unmatched", &[r#"{"id": 1}"#]).await[0], "id"), None);
    json.expect_failure("{\"id\": 1", "not JSON").await;

    let settings = "type = 'extract'\nrequire = 'any'\nxpath = { id = '/o:order/@id', paid = '//o:paid' }
        namespaces.o = 'urn:shop'\nregex.year = '20\\d\\d'\nterminate = ['unmatched']";
    let xml = Bench::run(&node, "xml", settings, &["matched", "failure"]).await;
    xml.put("\u{feff}<order xmlns='urn:shop' id='7'>\r\n2031</order>", &[("paid", "forged")]).await;
    assert_eq!(headers(&xml.next("matched").await, ["id", "paid", "year"]), ["7", "-", "2031"]);
    xml.expect_failure("<!DOCTYPE a [<!ENTITY b 'c'>]><a>&b;</a>", "DOCTYPE").await;

    let settings = r#"type = "json-transform"
        spec = [{ operation = "shift", spec = { id = "order", items."*".price = "prices[]" } }, { operation = "default", spec.unit = "EUR" }]"#;
    let jolt = Bench::run(&node, "jolt", settings, &["success", "failure"]).await;
    jolt.put_all(&[order]).await;
    jolt.expect("success", &[r#"{"order":12345678901234567890123,"prices":[1.10],"unit":"EUR"}"#]).await;
    jolt.expect_failure(b"\xff\xfe{\0}\0", "UTF-16LE").await;

    let items = Bench::run(&node, "items", "type = 'split'\nby = 'json'\npath = '$.items'", &["success"]).await;
    items.put_all(&[order]).await;
    items.expect("success", &[r#"{"sku":"é","price":1.10}"#, "2"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_codec_undoes_what_another_did_and_refuses_what_is_damaged() {
    let node = Node::start();
    let codec = async |name, settings: &str| {
        Bench::run(&node, name, &format!("type = 'codec'\naction = '{name}'\n{settings}"), &["success", "failure"])
            .await
    };
    let through = async |codec: &Bench<'_>, delivery: Delivery| {
        codec.client.put(&codec.flow.name, &delivery.data, delivery.properties.clone()).await;
        codec.next("success").await
    };
    let (convert, compress) = (codec("convert", "from_charset = 'utf-16'").await, codec("compress", "").await);
    let encrypt = codec("encrypt", &format!("key = '{KEY}'")).await;
    let decrypt = codec("decrypt", &format!("key = '{OTHER_KEY}'\nold_key = '{KEY}'")).await;
    let decompress = codec("decompress", "max_size = '1kB'").await;

    convert.put(b"\xff\xfe5\0\xac\x20\r\0\n\0", &[]).await;
    let packed = through(&compress, convert.next("success").await).await;
    assert!(packed.data.starts_with(b"\x1f\x8b") && *packed.properties.content_encoding() == Some("gzip".into()));
    let sealed = through(&encrypt, packed).await;
    decrypt.expect_failure(&sealed.data[..sealed.data.len() - 1], "has been changed").await;
    let plain = through(&decompress, through(&decrypt, sealed).await).await;
    assert_eq!((text(&plain), plain.properties.content_encoding()), ("5€\r\n", &None));

    compress.put([0; 1001], &[]).await;
    decompress.expect_failure(&compress.next("success").await.data, "more than 1kB").await;
    convert.expect_failure(b"\xff\xfe\0\xd8", "not valid utf-16").await;
    assert!(!encrypt.flow.get("").to_string().contains(KEY));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_throttle_paces_and_keys_and_silences_outlast_a_crash() {
    let mut node = Node::start();
    let slow = Bench::run(&node, "slow", "type = 'throttle'\nmessages = 1\nper = '100ms'", &["success"]).await;
    let start = Instant::now();
    slow.put_all(&["1", "2", "3", "4"]).await;
    slow.expect("success", &["1", "2", "3", "4"]).await;
    assert!(start.elapsed() >= Duration::from_millis(300));

    let settings = "type = 'dedupe'\nkey = '${body}'\nmax_keys = 2";
    let once = Bench::run(&node, "once", settings, &["success", "duplicate", "failure"]).await;
    once.put_all(&["a", "a", "b", "c", "b"]).await;
    once.expect("success", &["a", "b", "c"]).await;
    once.expect("duplicate", &["a", "b"]).await;
    once.expect_failure("", "the key is empty").await;

    let settings = "type = 'watchdog'\nafter = '200ms'\nrecovered_text = 'back'\nterminate = ['success']";
    let dog = Bench::run(&node, "dog", settings, &["silent", "recovered"]).await;
    let alarm = dog.next("silent").await;
    assert!(text(&alarm).starts_with(r#"No message has reached "it" in the flow "dog""#), "{}", text(&alarm));
    // A clean stop leaves nothing to be repeated.
    for flow in [&once.flow, &dog.flow] {
        flow.stop(&[]);
    }
    drop((slow, once, dog));
    node.kill();
    node.up();

    let (once, dog) = (Bench::at(&node, "once").await, Bench::at(&node, "dog").await);
    once.flow.start(&[]);
    dog.flow.start(&[]);
    once.put_all(&["c", "a"]).await;
    once.expect("duplicate", &["c"]).await;
    once.expect("success", &["a"]).await;
    dog.put_all(&["here"]).await;
    assert_eq!(header(&dog.expect("recovered", &["back"]).await[0], "silent_since"), header(&alarm, "silent_since"));
}
