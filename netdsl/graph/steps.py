"""The statements that act on a network rather than describe it. They run in the order written."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from netdsl.errors import Span
from netdsl.formula import Expr

Cell = float | str  # NaN for `?`; text is a class label. Picture strings are already spread into 0s and 1s.


@dataclass(frozen=True)
class Row:
    """One inline example: a step, or the steps of a sequence. A step with no arrow has no targets."""

    inputs: tuple[tuple[Cell, ...], ...]
    targets: tuple[tuple[Cell, ...], ...]
    span: Span | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Data:
    path: str | None = None  # as written
    options: dict[str, Any] = field(default_factory=dict)
    rows: tuple[Row, ...] = ()
    computed: dict[str, Expr] = field(default_factory=dict)  # over column names, `progress` and `random()`
    folder: Path = field(default=Path(), compare=False)  # the spec's folder, which paths are relative to
    span: Span | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Column:
    """How a table's column becomes units. Training writes these, so a spec or a model file carries its encoding."""

    name: str
    options: dict[str, Any]


@dataclass(frozen=True)
class Train:
    method: str | None  # None lets netdsl choose
    options: dict[str, Any] = field(default_factory=dict)
    span: Span | None = field(default=None, compare=False)
