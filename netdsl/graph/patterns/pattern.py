"""What every pattern has, and the list of them by name."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

from netdsl.errors import SpecError
from netdsl.formula.shapes import write_shape
from netdsl.graph.index_map import IndexMap, Shape, are_counters, bounds, covers
from netdsl.syntax import Call
from netdsl.syntax.options import OPTIONS
from netdsl.syntax.options.kinds import Kind, Option, choice, table
from netdsl.syntax.values import same
from netdsl.syntax.writer import write_value

PATTERNS: dict[str, type[Pattern]] = {}


@dataclass(frozen=True)
class Side:
    """One end of a link, as a pattern sees it. It prints as the user wrote it."""

    shape: Shape
    layer: str
    text: str

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __str__(self) -> str:
        return self.text


class Pattern:
    """A pattern with its arguments, laid on a source. A subclass needs only `example`, `help` and `index_map`.

    A method raises `SpecError` when the shapes do not suit it, and the caller adds the place in the spec.
    """

    name: ClassVar[str]  # the first word of `example`
    example: ClassVar[str]  # how it is written
    help: ClassVar[str]  # what it connects, for the manual and the editor
    arguments: ClassVar[tuple[Kind, ...]] = ()  # the kind of each positional argument
    options: ClassVar[dict[str, Option]] = {}  # its named arguments
    layout: ClassVar[str] = "an array of that shape"  # how `weights=` is written, for messages
    init: ClassVar[tuple[Any, ...] | None] = None  # how its weights start, if not as any link's do
    reversible: ClassVar[bool] = False  # it may be `transposed` or `<->`, for which it must stay inside its source
    local: ClassVar[bool] = True  # a target reads a small region of the source, which diagrams outline

    def __init_subclass__(cls) -> None:
        if "example" in vars(cls):
            cls.name = cls.example.partition("(")[0]
            PATTERNS[cls.name] = cls

    def __init__(self, call: Call, source: Side) -> None:
        self.call, self.args, self.source = call, call.args, source

    @classmethod
    def read_arguments(cls, args: tuple[Any, ...]) -> tuple[Any, ...] | None:
        """The positional arguments in their stored form, or None if they are wrong."""
        pairs = list(zip(cls.arguments, args, strict=False))
        fits = len(args) == len(cls.arguments) and all(kind.accepts(arg) for kind, arg in pairs)
        return tuple(kind.tidy(arg) for kind, arg in pairs) if fits else None

    @classmethod
    def has_weights(cls, call: Call) -> bool:
        return True

    @classmethod
    def is_open(cls, call: Call) -> bool:
        """Whether one of its arguments is `_`, which the data must give."""
        return any(same(arg, "_") for arg in call.args)

    @classmethod
    def sizes_target(cls) -> bool:
        return cls.target_shape is not Pattern.target_shape

    def option(self, name: str) -> Any:
        return self.call.kwargs.get(name, self.options[name].default)

    def target_shape(self, declared: Sequence[int | None]) -> Sequence[int | None]:
        """The target's shape, for a pattern from which a size of `_` follows. None is a size that is still open."""
        return declared

    def index_map(self, target: Side) -> IndexMap:
        raise NotImplementedError

    def caption(self) -> list[str]:
        """The lines that describe it in a diagram."""
        return [write_value(self.call)]

    def connect(self, target: Side) -> IndexMap:
        """The index map, once it is known to fit the target."""
        found = self.index_map(target)
        if not covers(found.target, target.shape) and (
            are_counters(found.target) or any(map(any, found.reversed().padding(target.shape)))
        ):
            raise self.misfit(tuple(bounds(coordinate)[1] + 1 for coordinate in found.target), target)
        return found

    def misfit(self, needed: Shape, target: Side) -> SpecError:
        message = f"this {self.name} gives {write_shape(needed)}, and `{target}` is {write_shape(target.shape)}"
        return SpecError(message, help="change that shape, or write `_` for a size that should follow")


def option_tables() -> dict[str, dict[str, Option]]:
    """The options of each kind of statement, with `pattern` among those of a link."""
    return _option_tables(*(pattern.example for pattern in PATTERNS.values()))


@cache
def _option_tables(*examples: str) -> dict[str, dict[str, Option]]:
    names = tuple(PATTERNS)
    kind = Kind(
        choice(*examples).wanted,
        lambda value: isinstance(value, Call | str) and getattr(value, "name", value) in names,
        "pattern",
        words=names,
        tidy=lambda value: Call(value) if isinstance(value, str) else value,
    )
    option = Option("pattern", kind, "full", "which pairs of units connect; usually written bare, as `window(3)`")
    return OPTIONS | {"link": table(option) | OPTIONS["link"]}
