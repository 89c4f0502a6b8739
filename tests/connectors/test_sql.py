"""`sql`, on each database."""

import csv
import datetime
import io
import json
import sqlite3
from contextlib import ExitStack, closing
from decimal import Decimal

import psycopg
import pymysql
import pytest
import requests

from bench.servers.databases import MariaDb, Postgres
from bench.servers.process import HOST, PASSWORD, USER
from support import outage, until

on_servers = pytest.mark.parametrize("database", ["postgres", "mysql"], indirect=True)


class Database:
    def __init__(self, kind, server, file):
        self.kind, self.server, self.file = kind, server, file
        self.settings = {} if server else {"file": str(file)}

    def connect(self):
        if self.kind == "sqlite":
            return sqlite3.connect(self.file, isolation_level=None, timeout=60)
        login = {"host": HOST, "port": self.server.port, "user": USER, "password": PASSWORD, "autocommit": True}
        if self.kind == "postgres":
            return psycopg.connect(dbname=self.server.name, **login)
        return pymysql.connect(database=self.server.name, init_command="SET time_zone = '+00:00'", **login)

    def ask(self, sql):
        with closing(self.connect()) as connection:
            cursor = connection.cursor()
            cursor.execute(sql)
            return list(cursor.fetchall()) if cursor.description else None


@pytest.fixture(scope="module")
def servers():
    started, kinds = {"sqlite": None}, {"postgres": Postgres, "mysql": MariaDb}
    with ExitStack() as stack:
        yield (
            lambda kind: (
                started[kind] if kind in started else started.setdefault(kind, stack.enter_context(kinds[kind]()))
            )
        )


@pytest.fixture(params=["postgres", "mysql", "sqlite"])
def database(request, servers, vhost, place):
    """Its table `place` has an id and a name."""
    database = Database(request.param, servers(request.param), vhost.node.files / f"{place}.db")
    if database.server:
        vhost.endpoint(database.server.endpoint())
    database.ask(
        f"CREATE TABLE {place} (id bigint PRIMARY KEY, name varchar(30) DEFAULT 'nobody' CHECK (name <> 'bad'))"
    )
    return database


def parse(body):
    return json.loads(body, parse_float=Decimal)


def test_nulls_decimals_times_and_bytes_arrive_intact_both_ways(database, vhost, place):
    types = {
        "postgres": ("numeric(40, 10)", "timestamptz", "bytea"),
        "mysql": ("decimal(40, 10)", "timestamp(6) NULL", "blob"),
        "sqlite": ("text", "text", "blob"),
    }[database.kind]
    columns = "id bigint, total {}, placed {}, data {}, note text, ratio double precision".format(*types)
    database.ask(f"CREATE TABLE {place}_all ({columns})")
    total, note = "123456789012345678901234567890.0123456789", "it's \"é\" \\ 🐇\n'); DROP TABLE x; --"
    full = f'{{"id": 9007199254740993, "total": {total}, "placed": "2027-01-02T01:30:00.123456+05:30", '
    full += f'"data": "AP8nXA==", "note": {json.dumps(note)}, "ratio": 0.1}}'
    empty = {"id": 1, "total": None, "placed": None, "data": None, "note": "", "ratio": None}
    vhost.put(json.dumps(empty), "\ufeff" + full + "\r\n")
    vhost.sink("sql", table=f"{place}_all", **database.settings).has_sent(2)

    moment = datetime.datetime.fromisoformat("2027-01-01T20:00:00.123456Z")
    first, (id, stored_total, placed, *rest) = database.ask(f"SELECT * FROM {place}_all ORDER BY id")
    assert (first, id, str(stored_total), rest) == (tuple(empty.values()), 2**53 + 1, total, [b"\0\xff'\\", note, 0.1])
    placed = datetime.datetime.fromisoformat(str(placed))
    assert placed.replace(tzinfo=placed.tzinfo or datetime.UTC) == moment

    vhost.source("sql", query=f"SELECT * FROM {place}_all ORDER BY id;", every="1h", **database.settings)
    first, second = map(parse, vhost.bodies(2))
    assert (first, datetime.datetime.fromisoformat(second.pop("placed")), str(second.pop("total"))) == (
        empty,
        moment,
        total,
    )
    assert second == {"id": 2**53 + 1, "data": "AP8nXA==", "note": note, "ratio": Decimal("0.1")}

    query = f"SELECT id, note, data FROM {place}_all ORDER BY id"
    vhost.source("sql", query=query, format="csv", rows_per_message=10, every="1h", **database.settings)
    [body] = vhost.bodies(1)
    assert body.startswith(b'id,note,data\n1,"",\n')
    assert list(csv.reader(io.StringIO(body.decode())))[2] == [str(2**53 + 1), note, "AP8nXA=="]


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_postgresqls_own_types_make_the_round_trip(database, vhost, place):
    database.ask(f"CREATE TYPE {place}_mood AS ENUM ('glad')")
    columns = f'"Odd ""name" uuid, tags text[], doc jsonb, paid bool, day date, mood {place}_mood, endless float8'
    database.ask(f'CREATE TABLE "{place} B" ({columns})')
    row = {'Odd "name': "00000000-0000-0000-0000-000000000001", "tags": ['a,"b', None], "doc": {"a": [1, None]}}
    row |= {"paid": False, "day": "2027-01-02", "mood": "glad", "endless": "Infinity"}
    vhost.put(json.dumps(row))
    vhost.sink("sql", table=f"public.{place} B").has_sent(1)
    vhost.source("sql", query=f'SELECT * FROM "{place} B" -- all of it', every="1h")
    assert parse(vhost.bodies(1)[0]) == row


def test_a_bad_row_fails_alone(database, vhost, place):
    bad = {10: {"id": 9}, 150: {"id": 150, "name": "bad"}, 151: {"id": 151, "nmae": "x"}, 298: {"id": "many"}}
    if database.kind == "sqlite":
        del bad[298]
    else:
        bad[200] = {"id": 200, "name": "x" * 31}
    rows = [json.dumps(bad.get(number, {"ID": number})) for number in range(300)]
    vhost.put(*rows, "not JSON", json.dumps([{"id": 300}, {"id": 0}, {"id": 301}]))
    vhost.sink("sql", table=place, **database.settings)
    failed = vhost.take(len(bad) + 2, "failed")
    assert [body.decode() for body, _ in failed] == [
        *(rows[number] for number in sorted(bad)),
        "not JSON",
        '[{"id": 0}]',
    ]
    assert "name" in failed[2][1]["failure_reason"]
    assert database.ask(f"SELECT * FROM {place} ORDER BY id") == [(id, "nobody") for id in range(302) if id not in bad]


def test_upserts_and_updates_keep_their_order_and_leave_other_columns(database, vhost, place):
    rows = [{"id": 1, "name": "a"}, {"id": 2, "name": "b"}, {"id": 1, "name": "c"}, {"id": 2}, {"id": 3}]
    vhost.put("\n".join(map(json.dumps, rows)))
    flow = vhost.sink("sql", table=place, write="upsert", keys=["id"], **database.settings)
    flow.has_sent(1)
    flow.stop()
    assert database.ask(f"SELECT * FROM {place} ORDER BY id") == [(1, "c"), (2, "b"), (3, "nobody")]
    vhost.sink("sql", table=place, write="update", keys=["id"], **database.settings)
    vhost.put('{"id": 1, "name": "c"}', '{"id": 3, "name": null}', '{"id": 4, "name": "d"}')
    assert vhost.bodies(1, "failed") == [b'{"id": 4, "name": "d"}']
    assert database.ask(f"SELECT * FROM {place} ORDER BY id") == [(1, "c"), (2, "b"), (3, None)]


def test_placeholders_are_bound_in_a_statement_and_a_lookup(database, vhost, place):
    name = "x'); DELETE FROM y; --"
    flow = vhost.sink("sql", statement=f"INSERT INTO {place} VALUES (${{id}}, ${{name}})", **database.settings)
    vhost.put(("", {"id": 1, "name": name}), ("", {"id": "2", "name": "plain"}), ("no headers", {}))
    assert vhost.bodies(1, "failed") == [b"no headers"]
    flow.stop()
    query = f"SELECT id FROM {place} WHERE name = ${{name}}"
    flow = vhost.step("sql", query=query, terminate=["empty"], **database.settings)
    vhost.put(("", {"name": "' OR ''='"}), ("", {"name": name}))
    [(body, headers)] = vhost.take(1)
    assert (parse(body), headers["name"]) == ({"id": 1}, name)
    flow.until(lambda status: status["sent"] == {"success": 1, "empty": 1})


def test_an_incremental_query_gives_each_row_once_over_ties_and_a_crash(database, vhost, place, node):
    database.ask(f"INSERT INTO {place} VALUES (1, 'a'), (2, 'b'), (3, 'c')")
    vhost.source(
        "sql", query=f"SELECT * FROM {place}", increment_by="name", start_after="a", every="50ms", **database.settings
    )
    assert [parse(body)["id"] for body in vhost.bodies(2)] == [2, 3]
    database.ask(f"INSERT INTO {place} VALUES (4, 'c')")
    assert parse(vhost.bodies(1)[0])["id"] == 4
    node.restart()
    database.ask(f"INSERT INTO {place} VALUES (5, 'd')")
    assert {parse(body)["id"] for body in vhost.bodies(lambda body, _: parse(body)["id"] == 5)} <= {4, 5}


@on_servers
def test_an_incremental_query_by_time_misses_no_microsecond(database, vhost, place):
    database.ask(f"CREATE TABLE {place}_times (at {'timestamptz' if database.kind == 'postgres' else 'timestamp(6)'})")
    vhost.source("sql", query=f"SELECT at FROM {place}_times", increment_by="at", every="50ms")
    for fraction in "123":
        database.ask(f"INSERT INTO {place}_times VALUES ('2027-01-02 10:00:00.00000{fraction}')")
        assert parse(vhost.bodies(1)[0])["at"].endswith(f".00000{fraction}+00:00")


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_an_incremental_query_starts_anew_in_another_database(database, vhost, place):
    database.ask(f"INSERT INTO {place} VALUES (5, 'a')")
    flow = vhost.source("sql", query=f"SELECT id FROM {place}", increment_by="id", every="50ms")
    assert vhost.bodies(1) == [b'{"id":5}']
    database.ask(f"INSERT INTO {place} VALUES (6, 'a')")
    assert vhost.bodies(1) == [b'{"id":6}']
    database.ask(f"CREATE DATABASE {place}")
    with psycopg.connect(dbname=place, host=HOST, port=database.server.port, user=USER, password=PASSWORD) as other:
        other.execute(f"CREATE TABLE {place} AS SELECT 1 AS id")
    vhost.endpoint(database.server.endpoint() | {"database": place})
    assert vhost.bodies(1) == [b'{"id":1}']
    flow.reports("starts anew")


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_a_statement_keeps_the_moment_of_a_time_with_an_offset(database, vhost, place):
    database.ask(f"CREATE TABLE {place}_times (at timestamp)")
    vhost.put(("", {"at": "2027-01-02T01:30:00+05:30"}))
    vhost.sink("sql", statement=f"INSERT INTO {place}_times VALUES (${{at}})").has_sent(1)
    assert database.ask(f"SELECT at::text FROM {place}_times") == [("2027-01-01 20:00:00",)]


@pytest.mark.parametrize("database", ["mysql"], indirect=True)
def test_a_number_finds_only_its_own_text_key(database, vhost, place):
    database.ask(f"CREATE TABLE {place}_codes (code varchar(9), name text)")
    database.ask(f"INSERT INTO {place}_codes VALUES ('007', 'old'), ('7', 'old')")
    vhost.put('{"code": 7, "name": "new"}')
    vhost.sink("sql", table=f"{place}_codes", write="update", keys=["code"]).has_sent(1)
    assert database.ask(f"SELECT name FROM {place}_codes ORDER BY code") == [("old",), ("new",)]


@pytest.mark.parametrize("database", ["mysql"], indirect=True)
def test_a_table_without_transactions_repeats_a_row_at_most_once(database, vhost, place):
    database.ask(f"CREATE TABLE {place}_plain (id int NOT NULL) ENGINE MyISAM")
    vhost.put(json.dumps([{"id": id} for id in [*range(30), None, 30]]))
    vhost.sink("sql", table=f"{place}_plain")
    assert vhost.bodies(1, "failed") == [b'[{"id": null}]']
    counts = dict(database.ask(f"SELECT id, count(*) FROM {place}_plain GROUP BY id"))
    assert (sorted(counts), max(counts.values())) == (list(range(31)), 2)


def test_a_missing_table_holds_its_rows_and_a_new_column_is_noticed(database, vhost, place):
    flow = vhost.sink("sql", table=f"{place}_late", **database.settings)
    vhost.put('{"id": 1}')
    flow.reports(f"{place}_late")
    database.ask(f"CREATE TABLE {place}_late (id int)")
    flow.has_sent(1)
    database.ask(f"ALTER TABLE {place}_late ADD note text")
    vhost.put('{"id": 2, "note": "new"}')
    flow.has_sent(2)
    assert database.ask(f"SELECT * FROM {place}_late ORDER BY id") == [(1, None), (2, "new")]


def test_a_query_cannot_write(database, vhost, place):
    database.ask(f"INSERT INTO {place} VALUES (1, 'a')")
    flow = vhost.source("sql", query=f"DELETE FROM {place} RETURNING id", **database.settings)
    flow.until(lambda status: "obstacle" in status)
    assert database.ask(f"SELECT id FROM {place}") == [(1,)]


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_sqlite_reaches_no_other_file(database, vhost, tmp_path):
    vhost.put("")
    vhost.sink("sql", statement=f"ATTACH '{tmp_path}/other' AS other", **database.settings).reports("not authorized")
    with pytest.raises(AssertionError, match=r"flow\.allow\.directories"):
        vhost.source("sql", query="SELECT 1", file=f"{tmp_path}/other")
    assert list(tmp_path.iterdir()) == []


@on_servers
def test_a_database_that_is_killed_in_mid_write_loses_no_row(database, vhost, place, relay):
    way, count = relay(database.server.port), 20_000
    way.after(200_000, database.server.kill)
    vhost.endpoint(database.server.endpoint(way.port))
    flow = vhost.sink("sql", table=place, write="upsert", keys=["id"])
    for first in range(0, count, 2000):
        vhost.put(json.dumps([{"id": id, "name": "x" * 20} for id in range(first, first + 2000)]))
    outage(database.server, way, flow)
    until(lambda: database.ask(f"SELECT count(*) FROM {place}") == [(count,)], vhost.troubles)


@on_servers
def test_a_database_that_is_killed_in_mid_query_is_asked_for_the_rest(database, vhost, relay):
    way, count = relay(database.server.port), 20_000
    way.after(2_000_000, database.server.kill)
    vhost.endpoint(database.server.endpoint(way.port))
    numbers = f"generate_series(1, {count}) seq" if database.kind == "postgres" else f"seq_1_to_{count}"
    query = f"SELECT seq, repeat('x', 200) AS filler FROM {numbers}"
    flow = vhost.source("sql", query=query, increment_by="seq", rows_per_message=100)
    outage(database.server, way, flow)
    bodies = vhost.bodies(lambda body, _: parse(body)[-1]["seq"] == count)
    assert [row["seq"] for body in bodies for row in parse(body)] == list(range(1, count + 1))


@on_servers
def test_the_login_and_the_certificate_are_checked(database, vhost):
    settings = database.server.endpoint()
    assert "logged in" in vhost.works(settings)
    vhost.works(settings | {"tls": False, "ca_certificate": None})
    assert USER in vhost.refusal(settings | {"password": "wrong"})
    assert "missing" in vhost.refusal(settings | {"database": "missing"})
    assert "UnknownIssuer" in vhost.refusal(settings | {"ca_certificate": None})


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_the_templates_take_an_order_from_http_through_a_table_to_a_queue(database, vhost, node):
    database.ask("CREATE TABLE orders (id int PRIMARY KEY, total numeric)")
    vhost.endpoint(database.server.endpoint(), "database")
    templates = {it["name"]: it["document"] for it in node.api("GET", f"flow-templates/{vhost.name}")}
    templates["http-to-sql"]["components"]["receive"]["port"] = node.spare_port
    templates["database-to-queue"]["components"]["store"]["queue"] = "out"
    flow = vhost.flow(templates["http-to-sql"]["components"], templates["http-to-sql"]["connections"])
    flow.until(lambda status: status["state"] == "running", "receive")
    requests.post(f"http://{HOST}:{node.spare_port}/orders", '{"id": 1, "total": 9.90}').raise_for_status()
    flow.until(lambda status: status["messages_out"], "write")
    vhost.flow(templates["database-to-queue"]["components"], templates["database-to-queue"]["connections"])
    assert vhost.bodies(1) == [b'{"id":1,"total":9.90}']
