"""The README, from top to bottom.

`cargo` is `substitutes/cargo`, which hands out the debug builds and runs no tests. `perf` is also given the nodes'
addresses, and a rate that leaves the cores to the other tests.
"""

import re

from pages import ROOT, blocks


def test_a_message_comes_back_and_a_failover_loses_none(open_terminal, folder, binaries, port):
    start, send, cluster, failover = blocks("README.md")
    (folder / "debug").symlink_to(binaries)
    first, second = (open_terminal(programs=ROOT / "tests/docs/substitutes") for _ in range(2))

    first.start(start)
    first.wait_for(f"amqp://127.0.0.1:{port}")
    assert second.run(send).splitlines()[-1] == "Hello, world"
    first.press_ctrl_c()

    first.start(cluster)
    first.wait_for("The cluster is up")
    uris = ",".join(f"amqp://guest:guest@127.0.0.1:{port + node}" for node in range(3))
    report = second.run(failover.replacing("perf mirrored-failover", f"perf mirrored-failover --uri {uris} --rate 200"))
    first.wait_for("node1 has ended (signal: 9")
    for row in (r"Longest pause in confirms +[\d.]+ ms", "Missing +0", "Checks +passed"):
        assert re.search(rf"^ *{row}$", report, re.M), report
    first.press_ctrl_c()
