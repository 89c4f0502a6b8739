"""Runs the programs in `programs/`, which use real client libraries in the versions that the tests use."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench import BenchError, system
from bench.brokers import DATA_ROOT, Cluster
from bench.load import Run
from bench.workloads import Metric

_PROGRAMS = Path(__file__).with_name("programs")
_TESTS = Path(__file__).resolve().parent.parent / "tests"
_JARS = [Path(f"/usr/share/java/{name}.jar") for name in ("amqp-client", "slf4j-api", "slf4j-nop")]


def pika(cluster: Cluster, _perf: Sequence[str]) -> Run:
    environment = DATA_ROOT / "pika"
    python = environment / "bin/python"
    if not python.exists():
        system.run([sys.executable, "-m", "venv", environment])
    system.run([python, "-m", "pip", "install", "pika", "--constraint", _TESTS / "compat/requirements.txt"])
    return _time(cluster, [python, _PROGRAMS / "pika_client.py"], 10_000)


def amqplib(cluster: Cluster, _perf: Sequence[str]) -> Run:
    modules = _TESTS / "clients/node_modules"
    if not modules.is_dir():
        system.run(["npm", "--prefix", modules.parent, "ci"])
    return _time(cluster, ["node", _PROGRAMS / "amqplib_client.cjs"], 50_000, os.environ | {"NODE_PATH": str(modules)})


def java(cluster: Cluster, _perf: Sequence[str]) -> Run:
    if not all(jar.exists() for jar in _JARS):
        raise BenchError("the Java client is not installed; `.ci/run clients` installs it")
    return _time(cluster, ["java", "-cp", ":".join(map(str, _JARS)), _PROGRAMS / "JavaClient.java"], 100_000)


def _time(cluster: Cluster, program: Sequence[str | Path], count: int, env: Mapping[str, str] | None = None) -> Run:
    """A program that misses a message may wait for it for ever."""
    seconds = float(system.run(["timeout", str(system.PATIENCE_SECONDS), *program, cluster.uris[0], str(count)], env))
    return Run({Metric.MESSAGES: count / seconds}, seconds=seconds)
