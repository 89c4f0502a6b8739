"""`file-in` and `file-out`, on each kind of server."""

import gzip
import json
import random
import re
import subprocess
from contextlib import ExitStack

import pytest

from bench.servers.process import HOST
from stores import AsyncSsh, Minio, OpenSsh, Pyftpdlib, Vsftpd, WebHdfs
from support import outage, until

KINDS = {
    "s3": Minio,
    "sftp": OpenSsh,
    "ftps": Vsftpd,
    "webhdfs": WebHdfs,
    "ftp": lambda: Vsftpd("none"),
    "ftps-implicit": lambda: Vsftpd("tls"),
    "pyftpdlib": Pyftpdlib,
    "asyncssh": AsyncSsh,
}
on_all = pytest.mark.parametrize("server", KINDS, indirect=True)
on_each_protocol = pytest.mark.parametrize("server", ["s3", "sftp", "ftp", "webhdfs"], indirect=True)
NAMES = ["a b  c.txt", "é注+&=%41#?;.txt", "-rf *[x]", "deep/er/empty"]
LARGE = random.Random(1).randbytes(17_000_000)


@pytest.fixture(scope="module")
def servers():
    started = {}
    with ExitStack() as stack:
        yield lambda kind: started.get(kind) or started.setdefault(kind, stack.enter_context(KINDS[kind]()))


@pytest.fixture
def server(request, servers, vhost):
    server = servers(request.param)
    vhost.endpoint(server.endpoint())
    return server


def file_in(vhost, server, place, **settings):
    return vhost.source(
        "file-in", **{"directory": server.directory(place), "every": "100ms", "min_age": "0s"} | settings
    )


def file_out(vhost, server, place, **settings):
    return vhost.sink("file-out", directory=server.directory(place), **settings)


def copy(vhost, source, target, place, **settings):
    read = {"type": "file-in", "endpoint": "source", "directory": source.directory(place), "every": "100ms"}
    read |= {"min_age": "0s", "too_large": "split", "max_size": "2MiB", "after": "delete"}
    write = {"type": "file-out", "endpoint": "target", "directory": target.directory(f"{place}-copy"), "mode": "each"}
    return vhost.flow(
        {"read": read, "write": write | {"path": "${filename}"} | settings}, [{"from": "read.success", "to": "write"}]
    )


def published(server, place):
    return [path for path in server.paths(place) if ".leveret-" not in path]


@on_all
def test_files_with_odd_names_are_read_once_and_moved_or_deleted(server, vhost, place):
    vhost.works(server.endpoint())
    for name in [*NAMES, ".hidden"]:
        server.write(f"{place}/{name}", b"" if "empty" in name else name.encode() + b"\r\n\0\xff")
    flow = file_in(vhost, server, place, recursive=True, after="move")
    found = {headers["relative_path"]: body for body, headers in vhost.take(len(NAMES))}
    assert found == {name: b"" if "empty" in name else name.encode() + b"\r\n\0\xff" for name in NAMES}
    until(lambda: server.paths(place) == sorted([".hidden", *(f"done/{name}" for name in NAMES)]), vhost.troubles)
    flow.stop()

    file_in(vhost, server, f"{place}/done", recursive=True, after="delete")
    assert {headers["relative_path"] for _, headers in vhost.take(len(NAMES))} == set(NAMES)
    until(lambda: server.paths(place) == [".hidden"], vhost.troubles)
    assert vhost.troubles() == []


@on_all
def test_each_message_becomes_a_file_and_none_is_overwritten_or_leaves_the_directory(server, vhost, place):
    flow = file_out(vhost, server, place, mode="each", path="${name}")
    vhost.put(*[(b"" if "empty" in name else name.encode(), {"name": name}) for name in NAMES])
    flow.has_sent(len(NAMES))
    vhost.put(
        *[(body, {"name": name}) for body, name in [(b"out", "../out"), (NAMES[0], NAMES[0]), (b"other", NAMES[0])]]
    )
    assert vhost.bodies(2, "failed") == [b"out", b"other"]
    assert server.paths(place) == sorted(NAMES)
    assert [server.read(f"{place}/{name}") for name in NAMES] == [*(name.encode() for name in NAMES[:-1]), b""]
    for conflict, name in [("replace", NAMES[0]), ("number", "a b  c_1.txt")]:
        flow.stop()
        flow = file_out(vhost, server, place, mode="each", path="${name}", on_conflict=conflict)
        vhost.put((conflict, {"name": NAMES[0]}))
        flow.has_sent(1)
        assert server.read(f"{place}/{name}") == conflict.encode()


@on_each_protocol
def test_a_listing_of_several_pages_is_remembered_over_a_crash(server, vhost, place, node):
    names = [f"{number:04}" for number in range(1010)]
    for name in names:
        server.write(f"{place}/{name}", b"")
    file_in(vhost, server, place, mode="list")
    assert sorted(headers["filename"] for _, headers in vhost.take(len(names))) == names
    server.write(f"{place}/first", b"")
    vhost.take(1)
    node.restart()
    server.write(f"{place}/second", b"")
    later = vhost.take(lambda _, headers: headers["filename"] == "second")
    assert {headers["filename"] for _, headers in later} <= {"first", "second"}


@pytest.mark.parametrize("server", ["sftp", "ftps", "webhdfs"], indirect=True)
def test_a_growing_file_is_left_alone_whatever_its_time(server, vhost, place):
    server.write(f"{place}/done", b"done")
    growing = server.files / place / "growing"
    with growing.open("wb", buffering=0) as file:
        flow = file_in(vhost, server, place, min_age="2s")
        flow.until(lambda status: file.write(b"more") and status["messages_out"] > 0)
    assert vhost.bodies(2) == [b"done", growing.read_bytes()]


@on_each_protocol
def test_what_a_rolling_file_has_acknowledged_outlasts_the_node(server, vhost, place, node):
    lines = [random.Random(number).randbytes(300_000).hex().encode() for number in range(20)]
    flow = file_out(vhost, server, place, path="all.log", compression="gzip", roll_age="1h")
    for count, line in enumerate(lines, 1):
        vhost.put(line)
        flow.has_sent(count)
    assert published(server, place) == []
    node.restart()
    vhost.put(b"last")
    flow.until(
        lambda status: (
            not any(it["messages"] for it in flow.api("GET", "/status")["connections"]) and status["messages_out"]
        )
    )
    until(lambda: published(server, place), vhost.troubles)

    def written():
        found = b"".join(gzip.decompress(server.read(f"{place}/{path}")) for path in published(server, place))
        return list(dict.fromkeys(found.split()))

    assert written() == lines
    flow.stop()
    flow.start()
    until(lambda: written() == [*lines, b"last"], vhost.troubles)


@on_each_protocol
@pytest.mark.parametrize("side", ["read", "write"])
def test_a_server_that_is_killed_in_mid_transfer_costs_nothing(server, side, vhost, place, relay):
    server.write(f"{place}/large", LARGE)
    way = relay(server.port)
    way.after(8_000_000, server.kill)
    vhost.endpoint(server.endpoint(way.port if side == "read" else None), "source")
    vhost.endpoint(server.endpoint(way.port if side == "write" else None), "target")
    flow = copy(vhost, server, server, place)
    outage(server, way, flow, side)
    until(lambda: published(server, f"{place}-copy"), vhost.troubles)
    assert server.read(f"{place}-copy/large") == LARGE
    until(lambda: (server.paths(place), server.paths(f"{place}-copy")) == ([], ["large"]), vhost.troubles)
    flow.until(lambda status: status["failed"] == 0, "write")


def test_a_node_that_is_killed_between_sftp_and_s3_leaves_one_whole_object(servers, vhost, place, relay, node):
    source, target = servers("sftp"), servers("s3")
    source.write(f"{place}/large", LARGE)
    way = relay(target.port)
    way.after(8_000_000, node.kill)
    vhost.endpoint(source.endpoint(), "source")
    vhost.endpoint(target.endpoint(way.port), "target")
    copy(vhost, source, target, place, on_conflict="number")
    until(way.sprung.is_set)
    assert target.paths(f"{place}-copy") == []
    node.start()
    until(lambda: target.paths(f"{place}-copy") and not source.paths(place), vhost.troubles)
    assert (target.paths(f"{place}-copy"), target.read(f"{place}-copy/large")) == (["large"], LARGE)
    assert "Uploads" not in target.client.list_multipart_uploads(Bucket=target.bucket, Prefix=f"{place}-copy/large")


@on_each_protocol
def test_a_silent_server_is_told_of_and_holds_up_only_its_component(server, vhost, place, relay):
    way = relay(server.port)
    vhost.endpoint(server.endpoint(way.port) | {"timeout": "1s"})
    flow = file_out(vhost, server, place, mode="each", path="${name}")
    vhost.put(("1", {"name": "first"}))
    flow.has_sent(1)
    way.is_open.clear()
    vhost.put(("2", {"name": "second"}))
    flow.reports("no answer")
    way.is_open.set()
    flow.has_sent(2)
    assert server.read(f"{place}/second") == b"2"


@pytest.mark.parametrize(
    "server, change, cause",
    [
        ("s3", {"secret_key": "wrong"}, "SignatureDoesNotMatch"),
        ("s3", {"bucket": "missing"}, "NoSuchBucket"),
        ("sftp", {"user": "nobody-here"}, "refuses the login"),
        ("sftp", {"private_key": "nonsense"}, "private_key cannot be read"),
        ("asyncssh", {"password": "wrong"}, "refuses the login"),
        ("pyftpdlib", {"password": "wrong"}, "530"),
        ("pyftpdlib", {"security": "none", "ca_certificate": None}, "TLS required"),
        ("ftps", {"ca_certificate": None}, "UnknownIssuer"),
        ("webhdfs", {"user": None}, "SecurityException"),
    ],
    indirect=["server"],
)
def test_a_refusal_names_its_cause_and_nothing_is_lost(server, change, cause, vhost, place):
    assert cause in vhost.refusal(server.endpoint() | change)
    vhost.endpoint(server.endpoint() | change)
    flow = file_out(vhost, server, place, mode="each", path="file")
    vhost.put("kept")
    flow.reports(cause)
    vhost.endpoint(server.endpoint())
    flow.has_sent(1)
    assert server.read(f"{place}/file") == b"kept"


def test_only_a_listed_host_key_is_trusted_in_any_usual_form(servers, vhost):
    server = servers("sftp")
    shown = re.search(r"SHA256:\S{43}", vhost.refusal(server.endpoint() | {"host_keys": []}))[0]
    scanned = subprocess.check_output(
        ["ssh-keyscan", "-H", "-p", str(server.port), HOST], stderr=subprocess.STDOUT, text=True
    )
    for keys in (shown, server.host_key("ecdsa"), scanned.replace("\n", "\r\n")):
        vhost.works(server.endpoint() | {"host_keys": [keys]})
    assert "does not list" in vhost.refusal(
        server.endpoint() | {"host_keys": [(server.folder / "user.pub").read_text()]}
    )


def test_an_encrypted_key_needs_its_passphrase(servers, vhost, tmp_path):
    server = servers("sftp")
    (key := tmp_path / "key").touch(0o600)
    key.write_text(server.endpoint()["private_key"])
    subprocess.run(["ssh-keygen", "-q", "-p", "-a", "1", "-N", "sesame", "-f", key], check=True, capture_output=True)
    locked = server.endpoint() | {"private_key": key.read_text().replace("\n", "\r\n")}
    assert "passphrase" in vhost.refusal(locked)
    vhost.works(locked | {"passphrase": "sesame"})


@pytest.mark.parametrize("server", ["sftp"], indirect=True)
def test_a_link_on_the_server_leads_nowhere(server, vhost, place):
    server.write(f"{place}-private/secret", b"secret")
    server.write(f"{place}/plain", b"plain")
    (server.files / place / "link").symlink_to(server.files / f"{place}-private")
    vhost.step("file-in", directory=server.directory(place), mode="fetch", min_age="0s")
    vhost.put(("", {"relative_path": "link/secret"}), ("", {"relative_path": "plain"}))
    assert vhost.bodies(1) == [b"plain"]
    assert "link" in vhost.take(1, "failed")[0][1]["failure_reason"]


def test_the_stub_of_webhdfs_suits_a_third_party_client(servers):
    client = servers("webhdfs").client()
    client.write("/checked/a b", b"one ")
    client.write("/checked/a b", b"two", append=True)
    client.rename("/checked/a b", "/checked/c")
    with client.read("/checked/c", offset=2, length=3) as reader:
        assert (reader.read(), client.list("/checked"), client.status("/checked/c")["length"]) == (b"e t", ["c"], 7)
    with pytest.raises(Exception, match="exists"):
        client.write("/checked/c", b"again")
    assert client.delete("/checked", recursive=True) and client.status("/checked", strict=False) is None


def test_a_standby_name_node_is_passed_over_and_a_data_node_must_be_allowed(vhost, place, node):
    with WebHdfs("--standby") as standby, WebHdfs("--data-node", f"{HOST}:{node.http_port}") as active:
        assert "no name node is active" in vhost.refusal(standby.endpoint())
        vhost.endpoint(active.endpoint() | {"urls": standby.endpoint()["urls"] + active.endpoint()["urls"]})
        flow = file_out(vhost, active, place, mode="each", path="file")
        vhost.put("kept")
        flow.reports(f"flow.allow.hosts.2 = {HOST}:{node.http_port}")


def test_httpfs_replaces_a_file_in_two_steps(vhost, place):
    with WebHdfs("--httpfs") as server:
        vhost.endpoint(server.endpoint())
        vhost.put("old", "new")
        file_out(vhost, server, place, mode="each", path="file", on_conflict="replace").has_sent(2)
        assert (server.paths(place), server.read(f"{place}/file")) == (["file"], b"new")


@pytest.mark.parametrize("server", ["s3"], indirect=True)
def test_an_object_that_may_not_be_deleted_is_copied_once(server, vhost, place):
    server.write(f"{place}/file", b"kept")
    bucket = f"arn:aws:s3:::{server.bucket}"
    rights = {"Effect": "Allow", "Principal": "*", "Action": ["s3:GetObject", "s3:PutObject", "s3:ListBucket"]}
    policy = {"Version": "2012-10-17", "Statement": [rights | {"Resource": [bucket, f"{bucket}/{place}/*"]}]}
    server.client.put_bucket_policy(Bucket=server.bucket, Policy=json.dumps(policy))
    vhost.endpoint(server.endpoint() | {"access_key": None, "secret_key": None})
    flow = file_in(vhost, server, place, after="move")
    flow.reports("AccessDenied")
    for name in ("second", "third"):
        server.write(f"{place}/{name}", b"")
        until(lambda name=name: f"done/{name}" in server.paths(place), vhost.troubles)
    assert server.paths(f"{place}/done") == ["file", "second", "third"]


@pytest.mark.parametrize("server", ["s3"], indirect=True)
def test_an_upload_that_the_server_dropped_is_told_of_and_not_taken_for_another_object(server, vhost, place, node):
    flow = file_out(vhost, server, place, path="all.log", roll_age="1h")
    for count, body in enumerate([LARGE[:6_000_000], "rest"], 1):
        vhost.put(body)
        flow.has_sent(count)
    flow.until(lambda _: not any(it["messages"] for it in flow.api("GET", "/status")["connections"]))
    node.kill()
    uploads = server.client.list_multipart_uploads(Bucket=server.bucket)["Uploads"]
    [upload] = [it for it in uploads if it["Key"].startswith(f"{place}/")]
    server.client.abort_multipart_upload(Bucket=server.bucket, Key=upload["Key"], UploadId=upload["UploadId"])
    server.write(upload["Key"], b"other")
    node.start()
    flow.reports("has dropped the unfinished")
    until(lambda: len(published(server, place)) > 1, vhost.troubles)
    assert [server.read(f"{place}/{path}") for path in published(server, place)[:2]] == [b"other", b"rest\n"]
