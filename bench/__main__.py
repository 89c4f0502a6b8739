"""Runs workloads on Leveret and on RabbitMQ, and prints the figures, their ratios and the targets."""

import argparse
import json
import shlex
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

from bench import BenchError, brokers, report, system, wide
from bench.load import perf_command
from bench.measure import measure
from bench.report import LEVERET, RABBITMQ, Result
from bench.workloads import WORKLOADS, Procedure, Workload

MANIFEST = Path(__file__).resolve().parent.parent / "Cargo.toml"


def parse_arguments() -> argparse.Namespace:
    names = [workload.name for workload in WORKLOADS]
    parser = argparse.ArgumentParser(prog="python3 -m bench", description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"{', '.join(names)} (default: all)")
    parser.add_argument("--runs", type=int, default=3, metavar="N", help="take medians of N runs (default: 3)")
    parser.add_argument("--only", choices=["leveret", "rabbitmq"], help="run one broker, and add a table of CPU time")
    parser.add_argument("--binaries", type=Path, metavar="DIR", help="take leveret and leveretctl from here, unbuilt")
    parser.add_argument(
        "--base-port", type=int, default=5872, metavar="P", help="use P to P+6, also +10000 and +20000 (default: 5872)"
    )
    parser.add_argument(
        "--perf-flags", type=shlex.split, default=[], metavar="FLAGS", help="as in --perf-flags='--duration 30'"
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of Markdown")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.workloads if name not in names]:
        parser.error(f"no workload '{unknown[0]}': choose from {', '.join(names)}")
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    if not 1 <= arguments.base_port <= 45_529:
        parser.error("--base-port must be from 1 to 45529")
    return arguments


def find_binaries(given: Path | None) -> Path:
    if given is None:
        if subprocess.run(["cargo", "build", "--release", "--manifest-path", MANIFEST], check=False).returncode != 0:
            raise BenchError("the release build failed")
        metadata = system.run(["cargo", "metadata", "--no-deps", "--format-version=1", "--manifest-path", MANIFEST])
        return Path(json.loads(metadata)["target_directory"]) / "release"
    if not (given / "leveretctl").is_file():
        raise BenchError(f"there is no leveretctl in {given}")
    return given.resolve()


def compare(workload: Workload, binaries: Path, arguments: argparse.Namespace) -> Result:
    settings = workload.settings + (
        wide.tls_settings(arguments.base_port) if workload.procedure is Procedure.TLS else ""
    )
    starters = {
        LEVERET: partial(brokers.leveret, arguments.base_port, workload.nodes, binaries, settings),
        RABBITMQ: partial(
            brokers.rabbitmq, arguments.base_port, workload.nodes, 3 if workload.mirrored else 4, settings
        ),
    }
    if workload.leveret_only:
        del starters[RABBITMQ]
    perf = [*perf_command(binaries), *arguments.perf_flags]
    result = Result(workload, {})
    for broker, start in starters.items():
        if arguments.only in (None, broker.lower()):
            print(f"{workload.name} on {broker}: ", end="", file=sys.stderr, flush=True)
            result.series[broker] = measure(workload, start, perf, arguments.runs)
            print(report.describe(workload, result.series[broker]), file=sys.stderr)
    return result


def main() -> int:
    arguments = parse_arguments()
    # So that SIGTERM stops the brokers too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    system.raise_open_file_limit()
    by_name = {workload.name: workload for workload in WORKLOADS}
    results = []
    interrupted = False
    try:
        binaries = find_binaries(arguments.binaries)
        for name in arguments.workloads or by_name:
            results.append(compare(by_name[name], binaries, arguments))
    except (BenchError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        interrupted = True
    if results:
        print(report.as_json(results) if arguments.json else report.as_markdown(results, arguments.only is not None))
    unmeasured = any(series.error for result in results for series in result.series.values())
    return int(interrupted or unmeasured or any(result.leveret_failed for result in results))


if __name__ == "__main__":
    sys.exit(main())
