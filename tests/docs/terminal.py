"""A shell that is given one block of commands after another, and keeps its variables and jobs between them."""

import contextlib
import os
import signal
import subprocess
import time

PATIENCE = 60
# Ctrl-C ends the command and not the shell. A command that fails is noted, and the block goes on, as if pasted.
PRELUDE = """
set -o pipefail -o errtrace
trap : INT
trap '[[ ${BASH_SOURCE[0]} == *.sh ]] && echo "$BASH_COMMAND" >> "$notes.failed"' ERR
"""


class Terminal:
    def __init__(self, folder, notes, environment):
        notes.mkdir()
        self.folder, self.count = notes, 0
        self.shell = subprocess.Popen(
            ["bash"], cwd=folder, env=environment, stdin=subprocess.PIPE, text=True, start_new_session=True
        )
        self.shell.stdin.write(PRELUDE)

    def start(self, block):
        self.count += 1
        self.block = block
        self.note("sh").write_text(block.commands)
        for kind in ("out", "err", "failed"):
            self.note(kind).touch()
        self.shell.stdin.write(
            f"notes='{self.folder}/{self.count}'\n"
            'source "$notes.sh" < /dev/null > "$notes.out" 2> "$notes.err"\n'
            ': > "$notes.done"\n'
        )
        self.shell.stdin.flush()

    def wait_for(self, text):
        """Until a block that goes on running has printed this."""

        def is_printed():
            return text in self.note("out").read_text() + self.note("err").read_text()

        self.wait_until(lambda: is_printed() or self.note("done").exists())
        assert is_printed(), self.transcript()

    def finish(self, failing=()):
        """Returns the block's standard output. Just the commands in `failing` must have failed."""
        self.wait_until(self.note("done").exists)
        assert self.note("failed").read_text().splitlines() == list(failing), self.transcript()
        return self.note("out").read_text()

    def run(self, block, failing=()):
        """Also compares the output with what the page shows, if it shows any."""
        self.start(block)
        output = self.finish(failing)
        assert block.output in (None, output), self.transcript()
        return output

    def press_ctrl_c(self):
        os.killpg(self.shell.pid, signal.SIGINT)
        self.finish()

    def close(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.shell.pid, signal.SIGKILL)
        self.shell.communicate()

    def note(self, kind):
        return self.folder / f"{self.count}.{kind}"

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, f"timed out: {self.transcript()}"
            time.sleep(0.02)

    def transcript(self):
        return "\n".join([self.block.commands, self.note("out").read_text(), self.note("err").read_text()[-3000:]])
