"""Option values as plain Python. NumPy is imported only by those who already hold an array."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass, field, fields, is_dataclass
from itertools import chain
from typing import Any

from netdsl.formula import Expr


@dataclass(frozen=True)
class Call:
    """A value such as `flip(0.05)` or `window(3, stride=2)`."""

    name: str
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)


class Written(Expr):
    """A formula that remembers how the user wrote it, for specs, summaries and diagrams."""

    __slots__ = ("text", "stores")

    def __init__(self, expr: Expr, text: str, stores: bool = False) -> None:
        super().__init__(expr.op, expr.args, expr.value)
        self.text, self.stores = text, stores  # the second, if it uses a rule that is declared with `stores`

    def __str__(self) -> str:
        return self.text

    def __reduce__(self) -> tuple[Any, ...]:
        return Written, (Expr(self.op, self.args, self.value), self.text, self.stores)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) <= 1.7976931348623157e308


def is_array(value: Any) -> bool:
    return hasattr(value, "__array__")


def plain(value: Any) -> Any:
    """A Python caller's value in the form that text gives, sharing nothing that the caller can change."""
    if is_array(value):
        import numpy as np

        array = np.array(value)
        if array.dtype.kind in "biuf" and array.ndim:
            array.flags.writeable = False
            return array
        return plain(array.tolist())
    if isinstance(value, list | tuple | range):
        return [item if type(item) in (int, float) else plain(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def shape_of(value: Any) -> tuple[int, ...] | None:
    """The shape of a finite number, or of a block of them. Anything else has none."""
    if is_array(value):
        import numpy as np

        return tuple(value.shape) if np.isfinite(value).all() else None
    shape, level = [], [value]
    while level and type(level[0]) is list:
        if set(map(type, level)) != {list} or len(set(map(len, level))) != 1:
            return None
        shape.append(len(level[0]))
        level = list(chain.from_iterable(level))
    if level and all(map(is_array, level)):
        inner, *others = set(map(shape_of, level))
        return None if inner is None or others else (*shape, *inner)
    try:
        numeric = set(map(type, level)) <= ({int, float, bool} if shape else {int, float})
        return tuple(shape) if numeric and len(shape) <= 32 and all(map(math.isfinite, level)) else None
    except OverflowError:
        return None


def packed(numbers: Any) -> Any:
    """A long list of numbers as an array, which is quicker to check, copy and save."""
    return (
        plain(as_array(numbers)) if isinstance(numbers, list) and math.prod(shape_of(numbers) or ()) > 256 else numbers
    )


def as_array(numbers: Any) -> Any:
    import numpy as np

    return np.asarray(numbers, dtype=np.float64)


def same(a: Any, b: Any) -> bool:
    """Equality for records that may hold arrays. An array equals the list of its numbers, and NaN equals NaN."""
    if a is b:  # copies of a network share their declarations
        return True
    if is_array(a) or is_array(b):
        import numpy as np

        return shape_of(a) == shape_of(b) and bool(np.array_equal(a, b))
    if is_dataclass(a):
        compared = (each.name for each in fields(a) if each.compare)
        return type(a) is type(b) and all(same(getattr(a, name), getattr(b, name)) for name in compared)
    if isinstance(a, dict):
        return isinstance(b, dict) and a.keys() == b.keys() and all(same(a[key], b[key]) for key in a)
    if isinstance(a, list | tuple):
        return isinstance(b, list | tuple) and len(a) == len(b) and all(map(same, a, b))
    return bool(a == b or (a != a and b != b))
