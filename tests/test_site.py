"""The manual builds as a site, and its lists of pages and specs are whole."""

import re
import runpy
from pathlib import Path

import pytest
from mkdocs.commands.build import build
from mkdocs.config import load_config

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"


def test_site_builds_with_no_warning_and_colours_specs(tmp_path, caplog):
    build(load_config(str(ROOT / "mkdocs.yml"), site_dir=str(tmp_path)))
    assert not [record.getMessage() for record in caplog.records if record.levelname in ("WARNING", "ERROR")]
    keyword = re.compile(r'<span class="(k\w*)">network</span>')
    style = keyword.search((tmp_path / "tutorial.html").read_text("utf-8"))[1]
    assert f".codehilite .{style} " in (tmp_path / "highlighting.css").read_text("utf-8")
    assert len(keyword.findall((tmp_path / "gallery.html").read_text("utf-8"))) >= 35


def test_gallery_page_is_up_to_date():
    written = runpy.run_path(str(DOCS / "make_gallery.py"))["page"]()
    assert (DOCS / "gallery.md").read_text("utf-8") == written, "run `make pictures`"


@pytest.mark.parametrize("contents", [ROOT / "README.md", DOCS / "index.md"], ids=lambda page: page.stem)
def test_every_page_is_listed(contents):
    rows = [line for line in contents.read_text("utf-8").splitlines() if line.startswith("|")]
    listed = re.findall(r"\]\((?:docs/)?(.*?)\)", "\n".join(rows))
    assert set(listed) == {page.name for page in DOCS.glob("*.md")} - {"index.md"}
