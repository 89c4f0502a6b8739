"""Prints the licences of the third-party code in the binaries for a platform: `licences.py TARGET-TUPLE`."""

import json
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
DASHBOARD = ROOT / "mgmt-api/dashboard/dist/assets/licences.txt"
NOTICE_NAME = re.compile(r"(un)?licen[cs]e|copying|copyright|notice", re.IGNORECASE)
PREFACE = """\
Leveret's binaries contain Rust's standard library (MIT OR Apache-2.0), the crates listed here, and the dashboard's
libraries at the end of this file. The source of each crate, unchanged, is on crates.io under its name and version.
Where a crate ships no licence file, the standard text of its licence, given below for other crates, applies.
"""

Crate = dict[str, Any]


def cargo(*arguments: str) -> str:
    command = ["cargo", *arguments, "--locked", "--quiet"]
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def linked_crates(platform: str) -> list[Crate]:
    # The metadata's own graph also has what only the tests' features bring in.
    tree = cargo("tree", "--package=leveret", "--edges=normal,no-proc-macro", "--prefix=none", f"--target={platform}")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    crates = json.loads(cargo("metadata", "--format-version=1", f"--filter-platform={platform}"))["packages"]
    return [crate for crate in crates if crate["source"] and (crate["name"], f"v{crate['version']}") in linked]


def notices(crate: Crate) -> Iterator[tuple[Path, str]]:
    """Those in subfolders too, where a crate keeps the C library that it compiles."""
    folder = Path(crate["manifest_path"]).parent
    for file in sorted(folder.rglob("*")):
        if NOTICE_NAME.match(file.name) and file.suffix != ".rs" and file.is_file():
            yield file.relative_to(folder), file.read_text(encoding="utf-8", errors="replace").strip()


def section(heading: str, text: str) -> str:
    rule = "=" * 100
    return f"{rule}\n{heading}\n{rule}\n\n{text}\n"


def report(platform: str) -> str:
    lines = [PREFACE]
    files_by_text: defaultdict[str, list[str]] = defaultdict(list)
    for crate in linked_crates(platform):
        name, found = f"{crate['name']} {crate['version']}", list(notices(crate))
        authors = ", ".join(crate["authors"]) or "its authors"
        lines.append(f"{name}: {crate['license']}" + ("" if found else f" (no licence file; by {authors})"))
        for file, text in found:
            files_by_text[text].append(f"{name}: {file}")
    texts = [section("\n".join(files), text) for text, files in files_by_text.items()]
    return "\n".join([*lines, "", *texts, section("The dashboard", DASHBOARD.read_text(encoding="utf-8"))])


if __name__ == "__main__":
    sys.stdout.buffer.write(report(sys.argv[1]).encode())
