"""A finished diagram, and its rendering by the Graphviz that ships inside pygraphviz."""

from __future__ import annotations

import html
import locale
import math
import os
import re
import sys
import tempfile
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from netdsl.drawing.tikz import require_tex_size, tikz_document
from netdsl.errors import Error
from netdsl.files import PathLike, write_atomically

FORMATS = ("svg", "png", "pdf", "dot", "tex")
FONT = "Helvetica,Arial,Liberation Sans,DejaVu Sans"
DPI = 200
USUAL_AREA = 3e6  # pixels, unless a resolution is asked for: enough for a slide, and quick
LONGEST_LINE = 120  # characters
MAX_PIXELS = 12_000  # along one side: Cairo refuses bitmaps not many times larger

_graphviz = threading.Lock()  # it keeps global state


@dataclass(frozen=True)
class Picture:
    """A diagram. It shows itself in a notebook."""

    placed: str = field(repr=False)  # DOT with every position fixed, from which each picture format is painted
    dot: Callable[[], str] = field(repr=False, compare=False)  # makes the text of a `.dot` file
    title: str
    view: str  # units, layers or graph
    size: complex  # its width and height, in points

    def render(self, format: str = "svg", dpi: int | None = None) -> bytes:
        if format not in FORMATS:
            raise Error(f"cannot draw in the format `{format}`", help=f"choose from {', '.join(FORMATS)}")
        if format == "dot":
            return self.dot().encode()
        if format == "svg":
            return self.svg().encode()
        if format == "tex":
            require_tex_size(self.size)
            return tikz_document(self.svg()).encode()
        if format == "pdf":
            return run_graphviz(self.placed, format)
        width, height = (self.size.real + 20) / 72, (self.size.imag + 20) / 72
        limits = [MAX_PIXELS / max(width, height), *[math.sqrt(USUAL_AREA / width / height)] * (dpi is None)]
        return run_graphviz(self.placed, format, dpi=min(resolution(dpi), *limits))

    def svg(self) -> str:
        """An `<svg>` element with no ids, so that several can share a page. Tooltips are its `<title>`s."""
        text = run_graphviz(self.placed, "svg").decode()
        text = text[text.index("<svg") :]
        text = re.sub(r"<!--.*?-->\n|<title>.*?</title>\n", "", text, flags=re.DOTALL)
        text = re.sub(r'<g id="a_[^"]*"><a xlink:title="([^"]*)">\n(.*?)</a>\n</g>\n', _titled, text, flags=re.DOTALL)
        text = re.sub(r'<g id="[^"]*"', "<g", text)
        text = re.sub(r'<g class="(?:node|edge)">\n(.*?)</g>\n', r"\1", text, flags=re.DOTALL)
        for usual, shorter in (f'font-family="{FONT}" ', ""), (f'font-family="{FONT} Bold"', 'font-weight="bold"'):
            text = text.replace(usual, shorter)
        label = html.escape(printable(self.title))
        return text.replace("<svg", f'<svg role="img" aria-label="{label}" font-family="{FONT},sans-serif"', 1)

    def save(self, path: PathLike, dpi: int | None = None) -> None:
        write_atomically(path, self.render(format_of(path), dpi))

    def _repr_svg_(self) -> str:
        return self.svg()


def format_of(path: PathLike, known: Collection[str] = FORMATS) -> str:
    """The format that a file's extension asks for."""
    format = Path(path).suffix.lower().removeprefix(".")
    if format not in known:
        raise Error(
            f"cannot tell a format from the name `{path}`",
            help="end it in one of " + ", ".join(f".{name}" for name in known),
        )
    return format


def resolution(dpi: int | None) -> int:
    if dpi is not None and not 10 <= dpi <= 2400:
        raise Error(f"cannot draw at {dpi} dots an inch", help=f"choose from 10 to 2400, such as {DPI}")
    return dpi or DPI


def printable(text: str) -> str:
    """Control characters are illegal in XML, and a line break in a name would break the layout."""
    text = text if len(text) <= LONGEST_LINE else text[: LONGEST_LINE - 1] + "…"
    return "".join(c if c.isprintable() else " " if c.isspace() else "\ufffd" for c in text)


def plain(*lines: str) -> str:
    """Text for a plain label, with nothing in it taken as markup, an entity or an escape."""
    from graphviz import nohtml

    return str(nohtml("\\n".join(_inert(line).replace("\\", "\\\\") for line in lines)))


def tooltip(text: str) -> str:
    """Graphviz expands a tooltip's backslashes twice."""
    return "&#10;".join(_inert(line).replace("\\", "\\" * 4) for line in text.split("\n")[:24])


def _inert(text: str) -> str:
    return html.escape(printable(text), quote=False)


def _titled(match: re.Match[str]) -> str:
    return f"<title>{match[1]}</title>\n{match[2]}"


def run_graphviz(dot: str, format: str, **attributes: Any) -> bytes:
    import pygraphviz

    with _graphviz, _decimal_points():
        _load_fonts()
        graph = pygraphviz.AGraph(string=dot)
        graph.graph_attr.update(attributes)
        graph.has_layout = True  # with no `prog`, a graph's own `layout` decides, and size brings no warning
        return bytes(graph.draw(format=format))


@contextmanager
def _decimal_points() -> Iterator[None]:
    """Graphviz reads some numbers in the program's locale, which may have a decimal comma."""
    before = locale.setlocale(locale.LC_NUMERIC)
    locale.setlocale(locale.LC_NUMERIC, "C")
    try:
        yield
    finally:
        locale.setlocale(locale.LC_NUMERIC, before)


@contextmanager
def silenced() -> Iterator[None]:
    """Drop what C libraries write to the standard error."""
    with open(os.devnull, "w") as nowhere:
        errors = os.dup(2)
        try:
            os.dup2(nowhere.fileno(), 2)
            yield
        finally:
            os.dup2(errors, 2)
            os.close(errors)


@cache
def _load_fonts() -> None:
    """Give the bundled Fontconfig a configuration of our own, which it reads once.

    Matplotlib's fonts serve a machine that has none. Fontconfig's complaints about newer systems' files are dropped.
    """
    import pygraphviz

    matplotlib = find_spec("matplotlib")
    if sys.platform != "linux" or "FONTCONFIG_FILE" in os.environ or not matplotlib or not matplotlib.origin:
        return
    spare = Path(matplotlib.origin).parent / "mpl-data" / "fonts" / "ttf"
    folders = "".join(f"<dir>{html.escape(str(folder))}</dir>" for folder in ("/usr/share/fonts", spare))
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".conf") as file:
        file.write(
            '<fontconfig><include ignore_missing="yes">/etc/fonts/fonts.conf</include>'
            f'{folders}<cachedir prefix="xdg">fontconfig</cachedir></fontconfig>'
        )
        file.flush()
        os.environ["FONTCONFIG_FILE"] = file.name
        try:
            with silenced():
                pygraphviz.AGraph(string="graph { a }").draw(format="png", prog="dot")
        finally:
            del os.environ["FONTCONFIG_FILE"]
