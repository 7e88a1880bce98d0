"""What the site adds to the pages: colours for code, and the text of each spec in the gallery."""

import re
from pathlib import Path

from mkdocs.structure.files import File
from pygments.formatters import HtmlFormatter

SPECS = Path(__file__).parents[1] / "specs"
SPEC_LINK = re.compile(r"^\[Read the spec\]\(\.\./specs/(\w+\.net)\)$", re.MULTILINE)


def on_files(files, config):
    files.append(File.generated(config, "highlighting.css", content=HtmlFormatter().get_style_defs(".codehilite")))


def on_page_markdown(markdown, **_):
    return SPEC_LINK.sub(lambda link: f"```net\n{(SPECS / link[1]).read_text('utf-8')}```", markdown)
