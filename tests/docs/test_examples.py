"""The examples print what their README shows. Its first block is left out, since pika is installed beside pytest."""

import re

from pages import ROOT, Block, blocks


def test_each_example_prints_what_the_readme_shows(open_terminal, folder, port):
    _install, work_queue, publish_subscribe, rpc, failover = blocks("examples/README.md")
    assert len(list(ROOT.glob("examples/*.py"))) == 4 and rpc.output and failover.output
    (folder / "examples").symlink_to(ROOT / "examples")
    node, terminal = open_terminal(), open_terminal()
    node.start(Block("leveret", None))
    node.wait_for(f"amqp://127.0.0.1:{port}")

    def tasks(text):
        return sorted(re.sub("(?m)^(Ann|Bob) ", "", text).splitlines())

    terminal.start(work_queue)
    output = terminal.finish()
    assert tasks(output) == tasks(work_queue.output) and "Ann" in output and "Bob" in output

    # There is no order between two queues.
    terminal.start(publish_subscribe)
    assert sorted(terminal.finish().splitlines()) == sorted(publish_subscribe.output.splitlines())

    terminal.run(rpc)
    node.press_ctrl_c()
    terminal.run(failover)
    assert "".join(path.read_text() for path in terminal.folder.glob("*.err")) == ""
