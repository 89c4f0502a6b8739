"""What the pages point at exists."""

import re

from pages import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.md")]


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_each_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", re.sub("`[^`\n]*`", "", prose(page))):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def test_the_pages_for_developers_name_real_paths():
    """A path begins at the root, or in the source of a crate."""
    bases = [ROOT, *ROOT.glob("*/src")]
    for page in ("CONTRIBUTING.md", "docs/architecture.md"):
        paths = re.findall(r"`([\w.-]+/[\w./-]*|\w+\.rs)`", prose(ROOT / page))
        assert paths
        assert [path for path in paths if not any((base / path).exists() for base in bases)] == [], page
