"""The tutorials for a terminal. The one for a browser is in mgmt-api/dashboard/tests/flows.test.js."""

from pages import Block, blocks


def test_a_compacted_stream(open_terminal):
    cluster, create, write, overwrite, look, describe, lose, tombstone, delete = blocks("docs/streams-tutorial.md")
    first, second = open_terminal(), open_terminal()
    first.start(cluster)
    first.wait_for("The cluster is up")

    second.run(create)
    assert second.run(write).splitlines()[-100:] == [f"{n}\tkey{n + 1}\tround 1 of 1" for n in range(100)]
    second.run(overwrite)
    assert look.output
    second.run(look)
    assert second.run(describe).endswith("\nround 1 of 1\n")
    assert second.run(lose).endswith("\n105\n105\n")

    first.press_ctrl_c()
    first.start(cluster)
    first.wait_for("The cluster is up")
    second.run(Block("for n in 1 2 3; do leveretctl -n node$n stream consume prices | wc -l; done", "105\n" * 3))
    second.run(tombstone, failing=["leveretctl stream get prices key1"])
    assert "key1" in second.note("err").read_text()
    second.run(delete)


def test_tailing_logs(open_terminal):
    start, define, write, rotate, kill, check = blocks("docs/tutorial-tail.md")
    terminal = open_terminal()
    terminal.run(start)
    terminal.run(define)
    *_, a, b, c, archive = terminal.run(write).splitlines()
    assert [a, b, c] == ["998", "999", "1000"] and archive.endswith(".gz")
    terminal.run(rotate)
    terminal.run(kill)
    assert terminal.run(check).startswith("every line is there\nthe logs are untouched\n")
