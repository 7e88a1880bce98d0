"""The statements that act on a network rather than describe it. They run in the order written."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from netdsl.access import OWN, Folder
from netdsl.errors import Span
from netdsl.formula import Expr
from netdsl.graph.declarations import End
from netdsl.syntax.rows import Cell as Cell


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
    computed: dict[str, Expr] = field(default_factory=dict)  # over column names, `progress`, `row()` and `random()`
    folder: Folder = field(default=OWN, compare=False)  # the spec's folder, which paths are relative to
    span: Span | None = field(default=None, compare=False)

    @property
    def tables(self) -> list[str]:
        """The files that it names, as written."""
        return [name for name in (self.path, self.options.get("test")) if isinstance(name, str) and name != "-"]

    def locate(self, source: Any) -> Any:
        """The file for one of its names. Standard input, or a table that is already read, stays as it is."""
        return self.folder.locate(source, self.span) if isinstance(source, str) and source != "-" else source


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


@dataclass(frozen=True)
class Set:
    """New options for some units, for the link of that name, or for the links from `source` to `target`."""

    source: End
    target: End | None
    options: dict[str, Any]
    span: Span | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Expect:
    """Either a row that the network must reproduce, or `quantity(arguments) op value`."""

    row: Row | None = None
    quantity: str | None = None  # such as `parameters`, `test.accuracy` or `weights`
    arguments: tuple[Any, ...] = ()
    op: str = "=="
    value: Any = None
    within: float = 1e-6
    span: Span | None = field(default=None, compare=False)


Step = Data | Train | Set | Expect


def data_steps(steps: Iterable[Step]) -> list[Data]:
    return [step for step in steps if isinstance(step, Data)]
