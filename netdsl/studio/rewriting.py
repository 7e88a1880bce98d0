"""New data becomes a `data` statement, so that the text stays the whole truth about what is trained."""

from __future__ import annotations

from collections.abc import Sequence

from netdsl.errors import Error
from netdsl.graph.parsing import flattened
from netdsl.syntax.parser import Reader
from netdsl.syntax.writer import quote, write_name

Point = tuple[float, float, str]  # across, up, and the class

FOR_A_TABLE = """\
# With no train statement, netdsl picks
# the settings, and may make several runs.
# To pick your own, end with a line like
# train adam: rate=0.01, epochs=300

# Each _ is a size taken from the data.
network net = _-8-_: hidden=tanh
"""
# The `train` statement must follow the points, which are many, so its numbers stand at the top.
FOR_POINTS = """\
let rate = 0.01
let epochs = 600
network painted = 2-6-4-_: hidden=tanh

train adam: rate=rate, batch=16, epochs=epochs
"""
_ABOUT_THE_OLD_DATA = ("data", "column", "expect")


def with_table(text: str | None, file: str, target: str) -> str:
    """With no text, a new spec is written."""
    return _with_data(text or FOR_A_TABLE, f"data {quote(file)}: target={write_name(target)}")


def with_points(text: str | None, points: Sequence[Point]) -> str:
    if len({label for *_, label in points}) < 2:
        raise Error("there is nothing to tell apart yet", help="paint points of at least two colours")
    rows = "".join(f"  {across:.2f} {up:.2f} -> {write_name(label)}\n" for across, up, label in points)
    return _with_data(text or FOR_POINTS, f"data {{\n{rows}}}")


def _with_data(text: str, statement: str) -> str:
    """It takes the place of the first `data` statement, and comes before any `train`."""
    reader = Reader(text, "")
    statements, lines = list(flattened(reader.statements())), reader.lines
    if reader.faults:
        raise Error("the spec has a mistake, so its data cannot be replaced", help="mend it, or start a new spec")
    dropped: set[int] = set()
    for each in statements:
        if each.keyword in _ABOUT_THE_OLD_DATA:
            dropped.update(range(each.span.line - 1, _end(lines, each.span.line - 1)))
    place = next((each.span.line - 1 for each in statements if each.keyword in ("data", "train")), len(lines))
    before, after = (
        "\n".join(lines[number] for number in numbers if number not in dropped).strip("\n")
        for numbers in (range(place), range(place, len(lines)))
    )
    gap = "\n" if before.rpartition("\n")[2].startswith("#") else "\n\n"
    return f"{before}{gap}{statement}\n\n{after}".strip("\n") + "\n"


def _end(lines: list[str], start: int) -> int:
    """A statement ends with the first line at which it is whole."""
    for end in range(start + 1, len(lines)):
        if end == start + 1 or "}" in lines[end - 1] or "{" not in "".join(lines[start : min(end, start + 8)]):
            reader = Reader("\n".join(lines[start:end]), "")
            if reader.statements() and not reader.faults and not reader.text.partition("#")[0].rstrip().endswith(","):
                return end
    return len(lines)
