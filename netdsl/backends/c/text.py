"""Names, strings and numbers as C spells them. Whatever a user wrote stays text."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

INDENT = "    "
WIDTH = 100


def identifier(text: str) -> str:
    """A text's letters and digits, joined by underscores. It needs a prefix, as it may be a keyword or empty."""
    plain = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    spelt = "".join(f"_u{ord(c):x}_" if c.isalnum() and not c.isascii() else c for c in plain)
    return "_".join(re.findall("[A-Za-z0-9]+", spelt))


class Names(set[str]):
    """The identifiers in use."""

    def fresh(self, prefix: str, text: str) -> str:
        name = wanted = f"{prefix}_{identifier(text)[:48] or 'unnamed'}"
        count = 1
        while name in self:
            name = f"{wanted}_{(count := count + 1)}"
        self.add(name)
        return name


def quoted(text: str) -> str:
    """A string literal of the text's UTF-8, which is safe inside a comment too: it holds no `*/`, `/*` or trigraph."""
    unsafe = rb'[^ -~]|["\\]|\*(?=/)|(?<=/)\*|(?<=\?)\?'
    escaped = re.sub(unsafe, lambda found: b"\\%03o" % found[0][0], text.encode(errors="replace"))
    return f'"{escaped.decode()}"'


def c_type(dtype: np.dtype[Any]) -> str:
    if dtype.kind == "i":
        return f"int{dtype.itemsize * 8}_t"
    return "float" if dtype.itemsize == 4 else "double"


def numbers(values: NDArray[Any]) -> list[str]:
    """Literals that read back as exactly these values."""
    texts: list[str] = values.ravel().astype(str).tolist()
    if values.dtype.kind != "f":
        return texts
    suffix, cast = ("f", "") if values.dtype.itemsize == 4 else ("", "(double)")
    named = {"inf": f"{cast}INFINITY", "-inf": f"-{cast}INFINITY", "nan": f"{cast}NAN"}
    return [named.get(text) or text + suffix for text in texts]


def number(value: float, dtype: Any) -> str:
    with np.errstate(over="ignore"):
        return numbers(np.array(value, float).astype(dtype))[0]


def indented(lines: Iterable[str]) -> list[str]:
    return [line and INDENT + line for line in lines]


def braced(items: Sequence[str], shape: tuple[int, ...]) -> list[str]:
    """The lines of an array's initialiser, with nested braces."""
    if len(shape) > 1:
        size = len(items) // shape[0]
        rows = [braced(items[start : start + size], shape[1:]) for start in range(0, len(items), size)]
        return ["{", *indented(line for row in rows for line in (*row[:-1], row[-1] + ",")), "}"]
    each = max(1, WIDTH // (max(map(len, items)) + 2))
    if len(items) <= each:
        return ["{" + ", ".join(items) + "}"]
    return ["{", *indented(", ".join(items[start : start + each]) + "," for start in range(0, len(items), each)), "}"]
