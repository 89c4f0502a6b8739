"""The commands in a Markdown page."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]


class Block(NamedTuple):
    commands: str
    #: The `text` block that directly follows it, if one does.
    output: str | None

    def replacing(self, old, new):
        assert self.commands.count(old) == 1, f"{old!r} should be once in:\n{self.commands}"
        return self._replace(commands=self.commands.replace(old, new))


def blocks(page):
    """Each `sh` block. A test unpacks them all, so it fails when the page gains one that it does not run."""
    found = re.finditer(r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", (ROOT / page).read_text(), re.M | re.S)
    return [Block(*match.groups()) for match in found]
