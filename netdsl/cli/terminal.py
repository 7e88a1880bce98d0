"""Results go to standard output and all else to standard error. Users' text can never steer the terminal."""

from __future__ import annotations

import math
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

from netdsl.errors import Error

# Control characters other than tab and line feed, and the marks that reverse the direction of text.
_STEERING = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"


def printable(text: str) -> str:
    return re.sub(_STEERING, lambda found: ascii(found[0])[1:-1], text)


def show(text: str = "") -> None:
    """A line of the result, for a person to read."""
    _print(text, sys.stdout)


def note(text: str) -> None:
    """Progress, a warning or an error."""
    _print(text, sys.stderr)


def emit(content: str | bytes) -> None:
    """A whole file as the result: exactly as it is, unless a terminal would act on it."""
    data = content.encode() if isinstance(content, str) else content
    if sys.stdout.isatty():
        _print(data.decode(errors="replace").replace("\r\n", "\n").removesuffix("\n"), sys.stdout)
    else:
        sys.stdout.flush()
        rest = memoryview(data)
        while rest:  # an unbuffered stream may take only a part
            rest = rest[sys.stdout.buffer.write(rest) :]


def show_json(result: dict[str, Any]) -> None:
    import json

    print(json.dumps(_plain(result), indent=2, default=str))


def report(error: Error) -> None:
    note(f"error: {error}")


def as_records(error: Error) -> list[dict[str, Any]]:
    """An error and the others found with it, for JSON."""
    return [
        {"message": each.message, "help": each.help}
        | {field: getattr(each.span, field, None) for field in ("file", "line", "column")}
        for each in (error, *error.others)
    ]


def table(rows: Iterable[Sequence[Any]]) -> str:
    """Rows in columns, with numbers to the right. The first row is the header."""
    given = list(rows)
    cells = [[printable(number(cell)).replace("\n", r"\n").replace("\t", r"\t") for cell in row] for row in given]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    numeric = [any(isinstance(cell, int | float) for cell in column) for column in zip(*given, strict=True)]
    fits = [str.rjust if right else str.ljust for right in numeric]
    lines = ("  ".join(fit(cell, width) for fit, cell, width in zip(fits, row, widths, strict=True)) for row in cells)
    return "\n".join(line.rstrip() for line in lines)


def number(value: Any) -> str:
    """A value as a person reads it: four significant digits, and thousands marked."""
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:#.4g}"
    return f"{value:,}" if isinstance(value, int) else "" if value is None else str(value)


def _print(text: str, stream: TextIO) -> None:
    encoding = stream.encoding or "utf-8"
    print(printable(text).encode(encoding, "backslashreplace").decode(encoding), file=stream)


def _plain(value: Any) -> Any:
    """JSON has no arrays of NumPy's and no NaN."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
