"""`kafka-in` and `kafka-out`, against librdkafka's mock cluster and two clients."""

import ctypes
import gzip

import confluent_kafka
import kafka
import pytest
from kafka.partitioner import murmur2

from bench.servers.process import HOST, PASSWORD, USER
from mock_kafka import FETCH, PRODUCE, Door, Mock
from stores import WebHdfs
from support import PATIENCE, until

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
NOT_LEADER, TOO_LARGE, NOT_ENOUGH_REPLICAS, NOT_AUTHORIZED = 6, 10, 19, 29
PARTITIONS = 5


@pytest.fixture
def cluster(request, vhost):
    """Its topic is `orders`."""
    brokers = getattr(request, "param", 3)
    cluster = Mock(brokers)
    cluster.call("topic_create", "orders", PARTITIONS, brokers)
    vhost.endpoint(cluster.endpoint())
    yield cluster
    for flow in vhost.flows:
        flow.stop()
    cluster.call("cluster_destroy")


def produce(cluster, records, **options):
    producer = confluent_kafka.Producer({"bootstrap.servers": cluster.brokers} | options)
    for record in records:
        producer.produce("orders", **record)
    assert producer.flush(PATIENCE) == 0


def consume(brokers, is_enough, **options):
    consumer = confluent_kafka.Consumer(
        {"bootstrap.servers": brokers, "group.id": "test", "check.crcs": True} | options
    )
    consumer.assign([confluent_kafka.TopicPartition("orders", it, 0) for it in range(PARTITIONS)])
    records = []
    try:
        until(lambda: records.extend(consumer.consume(10_000, 0.05)) or is_enough(records), lambda: len(records))
    finally:
        consumer.close()
    return records


def fail_next(cluster, request, *errors):
    cluster.call(
        "push_request_errors_array", request, ctypes.c_size_t(len(errors)), (ctypes.c_int * len(errors))(*errors)
    )


@pytest.mark.parametrize("codec", CODECS)
def test_records_go_out_raw_to_the_partition_of_their_key(cluster, vhost, codec):
    sent = [(b"\xff%d" % number * 20, {"x-stream-key": f"key-{number}", "trace": "é"}) for number in range(40)]
    vhost.put(*sent, (b"", {"x-stream-key": "gone", "x-stream-tombstone": True}), b"")
    vhost.sink("kafka-out", topic="orders", compression=codec).has_sent(42)
    found = {it.key(): it for it in consume(cluster.brokers, lambda records: len(records) >= 42)}
    assert (found.pop(b"gone").value(), found.pop(None).value()) == (None, b"")
    for body, headers in sent:
        record = found[headers["x-stream-key"].encode()]
        assert (record.value(), record.headers()) == (body, [("trace", "é".encode())])
        assert record.partition() == (murmur2(record.key()) & 0x7FFFFFFF) % PARTITIONS

    second = kafka.KafkaConsumer(**cluster.for_kafka_python(), consumer_timeout_ms=PATIENCE * 1000)
    second.assign([kafka.TopicPartition("orders", it) for it in range(PARTITIONS)])
    for partition in second.assignment():
        second.seek(partition, 0)
    assert {next(second).value for _ in range(42)} == {body for body, _ in sent} | {None, b""}
    second.close()


@pytest.mark.parametrize("codec", CODECS)
def test_records_come_in_raw_from_all_partitions(cluster, vhost, codec):
    headers = [("trace", b"\xff"), ("none", None)]
    records = [{"partition": it % PARTITIONS, "key": b"%d" % it, "value": b"\xff%d" % it * 50} for it in range(40)]
    records.append({"partition": 0, "key": b"gone", "headers": headers, "timestamp": 1234567})
    produce(cluster, records, **{"compression.type": codec})
    vhost.source("kafka-in", topic="orders")
    found = {headers["x-stream-key"]: (body, headers) for body, headers in vhost.take(41)}
    body, headers = found.pop("gone")
    expected = {
        "trace": b"\xff",
        "none": None,
        "x-stream-tombstone": True,
        "kafka_offset": 8,
        "kafka_timestamp": 1234567,
    }
    assert (body, {name: headers[name] for name in expected}) == (b"", expected)
    seen = {key.encode(): (body, headers["kafka_partition"]) for key, (body, headers) in found.items()}
    assert seen == {it["key"]: (it["value"], it["partition"]) for it in records[:-1]}


def test_the_java_clients_snappy_is_read_and_values_can_be_joined(cluster, vhost):
    producer = kafka.KafkaProducer(**cluster.for_kafka_python(), compression_type="snappy", linger_ms=1000)
    for letter in b"abc":
        producer.send("orders", bytes([letter]) * 100, partition=1)
    producer.close()
    vhost.source("kafka-in", topic="orders", join=2, delimiter="|")
    assert vhost.bodies(2) == [b"a" * 100 + b"|" + b"b" * 100, b"c" * 100]


def test_offsets_outlast_the_node_and_next_skips_only_what_was_there(cluster, vhost, node):
    produce(cluster, [{"value": b"old", "partition": 0}])
    flow = vhost.source("kafka-in", topic="orders", start="next")
    flow.until(lambda status: status["state"] == "running")
    for value in (b"first", b"second"):
        produce(cluster, [{"value": value, "partition": 0}])
        assert vhost.bodies(1) == [value]
    node.kill()
    produce(cluster, [{"value": b"meanwhile", "partition": partition} for partition in (0, 1)])
    node.start()
    later = vhost.bodies(lambda body, _: body == b"meanwhile") + vhost.bodies(lambda body, _: body == b"meanwhile")
    assert set(later) <= {b"second", b"meanwhile"}


def test_records_that_were_dropped_unread_are_told_of(cluster, vhost):
    flow = vhost.source("kafka-in", topic="orders")
    produce(cluster, [{"value": b"read", "partition": 0}])
    vhost.take(1)
    flow.stop()
    for value in (b"dropped", b"kept"):
        produce(cluster, [{"value": value, "partition": 0}])
    cluster.call("partition_delete_records", "orders", 0, ctypes.c_int64(2))
    flow.start()
    assert vhost.bodies(1) == [b"kept"]
    flow.reports("partition 0 has dropped")


def test_moving_leaders_and_refusals_lose_nothing_and_keep_the_order(cluster, vhost):
    sink, source = vhost.sink("kafka-out", topic="orders", partition="0"), vhost.source("kafka-in", topic="orders")
    for leader in (1, 2, 3):
        cluster.call("partition_set_leader", "orders", 0, leader)
        fail_next(cluster, PRODUCE, NOT_ENOUGH_REPLICAS)
        fail_next(cluster, FETCH, NOT_LEADER)
        bodies = [b"%d-%d" % (leader, number) for number in range(50)]
        vhost.put(*bodies)
        assert vhost.bodies(50) == bodies
    sink.reports("NotEnoughReplicas")
    source.stop()
    fail_next(cluster, PRODUCE, TOO_LARGE, NOT_AUTHORIZED)
    vhost.put("large")
    assert "MessageTooLarge" in vhost.take(1, "failed")[0][1]["failure_reason"]
    vhost.put("held")
    sink.reports("TopicAuthorizationFailed")
    sink.has_sent(151)


@pytest.mark.parametrize("cluster", [1], indirect=True)
@pytest.mark.parametrize("passed", [300_000, 1_300_000])
def test_a_broker_that_goes_down_in_mid_transfer_costs_nothing(cluster, vhost, relay, passed):
    way, bodies = relay(cluster.port), {b"%04d" % number * 250 for number in range(1000)}
    cluster.advertise(way.port)
    way.after(passed, lambda: cluster.call("broker_set_down", 1))
    vhost.endpoint(cluster.endpoint(way.port))
    vhost.put(*bodies)
    flow = vhost.sink("kafka-out", topic="orders")
    if passed > 1_100_000:
        flow.has_sent(len(bodies))
        flow = vhost.source("kafka-in", topic="orders")
    flow.reports(f"{HOST}:{way.port}")
    cluster.advertise(cluster.port)
    cluster.call("broker_set_up", 1)
    if passed < 1_100_000:
        vhost.source("kafka-in", topic="orders")
    vhost.take(lambda body, _: bodies.discard(body) or not bodies)


@pytest.mark.parametrize("cluster", [1], indirect=True)
@pytest.mark.parametrize("sasl", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_tls_and_sasl(cluster, vhost, node, sasl):
    with Door(cluster.port, node) as door:
        cluster.advertise(door.port)
        login = {"sasl": sasl.lower(), "user": USER, "password": PASSWORD}
        settings = cluster.endpoint(door.port) | login | {"tls": True, "ca_certificate": node.authority.read_text()}
        assert "refuses the login" in vhost.refusal(settings | {"password": "wrong"})
        assert "UnknownIssuer" in vhost.refusal(settings | {"ca_certificate": None})
        assert "is `tls` right" in vhost.refusal(settings | {"tls": False, "ca_certificate": None})
        vhost.endpoint(settings)
        vhost.sink("kafka-out", topic="orders")
        vhost.source("kafka-in", topic="orders")
        vhost.put("through")
        assert vhost.bodies(1) == [b"through"]
        options = {"security.protocol": "SASL_SSL", "ssl.ca.location": str(node.authority), "sasl.mechanism": sasl}
        options |= {"sasl.username": USER, "sasl.password": PASSWORD}
        assert consume(f"{HOST}:{door.port}", len, **options)[0].value() == b"through"
        door.shutdown()


@pytest.mark.parametrize("cluster", [1], indirect=True)
def test_a_broker_that_the_cluster_names_must_be_allowed_too(cluster, vhost, node):
    cluster.advertise(node.port)
    assert f"flow.allow.hosts.2 = {HOST}:{node.port}" in vhost.refusal(cluster.endpoint())


def test_the_templates_take_a_log_through_kafka_to_hdfs_by_the_hour(cluster, vhost, node, place):
    templates = {it["name"]: it["document"] for it in node.api("GET", f"flow-templates/{vhost.name}")}
    first, second = templates["logs-to-kafka"], templates["kafka-to-hourly-hdfs"]
    (node.files / place).write_text("one\ntwo\n")
    first["components"]["read"]["paths"] = [f"{node.files}/{place}"]
    first["components"]["send"]["topic"] = second["components"]["read"]["topic"] = "orders"
    produce(cluster, [{"value": b"old", "timestamp": 3 * 3600_000}])
    with WebHdfs() as hdfs:
        vhost.endpoint(cluster.endpoint(), "kafka")
        vhost.endpoint(hdfs.endpoint(), "hdfs")
        vhost.flow(first["components"], first["connections"])
        flow = vhost.flow(second["components"], second["connections"])
        flow.until(lambda status: status["messages_out"] == 3, "write")
        flow.stop()
        old, new = until(
            lambda: paths if len(paths := [it for it in hdfs.paths("data/logs") if it.endswith(".gz")]) == 2 else None
        )
        assert old.startswith("1970/01/01/03/logs-")
        assert [gzip.decompress(hdfs.read(f"data/logs/{it}")) for it in (old, new)] == [b"old\n", b"one\ntwo\n"]
