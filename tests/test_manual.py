"""Every fenced `net` and `python` block in the README and the manual runs.

A page's blocks run in order, in one namespace, in an empty folder that holds a copy of `specs/`. A `net` block must
pass `netdsl test`, and finds the gallery's tables both beside it and under `specs/`. The tutorial is run by
`test_wheel.py`.
"""

import re
import shutil
from pathlib import Path
from textwrap import dedent

import pytest

from netdsl.cli import main

ROOT = Path(__file__).parents[1]
FENCE = re.compile(r"^( *)```(net|python)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
    if FENCE.search(page.read_text("utf-8")) and page.name != "tutorial.md"
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_examples_on_the_page_run(page, tmp_path, monkeypatch):
    for folder in tmp_path, tmp_path / "specs":
        shutil.copytree(ROOT / "specs", folder, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    for block in FENCE.finditer(text):
        line = text.count("\n", 0, block.start(3))
        source = "\n" * line + dedent(block[3])  # so that a failure gives the page's own line number
        if block[2] == "python":
            exec(compile(source, str(page), "exec"), namespace)
        else:
            spec = tmp_path / f"{page.stem}-block.net"
            spec.write_text(source, encoding="utf-8")
            assert main(["test", str(spec)]) == 0, f"the block at {page.name}:{line}"


def test_links_between_pages_lead_somewhere():
    for page in ROOT / "README.md", *ROOT.glob("docs/**/*.md"):
        prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
        for target in re.findall(r"\]\((?!\w+:|#)([^)#\s]+)", prose):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_the_architecture_page_quotes_real_output(capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    listings = re.findall(
        r"```text\n\$ netdsl (.*?)\n(.*?)```", (ROOT / "docs/architecture.md").read_text("utf-8"), re.S
    )
    assert len(listings) == 5
    for command, quoted in listings:
        assert main(command.split()) == 0
        printed = iter(capsys.readouterr().out.splitlines())
        assert all(line in printed for line in quoted.splitlines()), command  # in order, as `in` uses the lines up
