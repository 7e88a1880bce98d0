"""What an option is, and the kinds of value that options take."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

from netdsl.syntax.values import Call, is_number, packed, shape_of

# How a value is read. A Python string is taken as it is for `text`, and parsed for the rest.
# A `formula` stays a syntax tree until the network is wired; a `schedule` or a `loss` becomes an `Expr` at once.
# The named arguments of a `pattern` stay syntax trees, until they are checked against that pattern's own options.
Form = Literal["value", "text", "formula", "schedule", "loss", "pattern"]


@dataclass(frozen=True)
class Kind:
    wanted: str  # completes "give …"
    accepts: Callable[[Any], bool]
    form: Form = "value"
    words: tuple[str, ...] = ()  # for suggestions and completion
    tidy: Callable[[Any], Any] = lambda value: value  # gives an accepted value its one stored form

    def __or__(self, other: Kind) -> Kind:
        return Kind(
            f"{self.wanted}, or {other.wanted}",
            lambda value: self.accepts(value) or other.accepts(value),
            self.form,
            self.words + other.words,
            lambda value: (self if self.accepts(value) else other).tidy(value),
        )


@dataclass(frozen=True)
class Option:
    name: str
    kind: Kind
    default: Any  # for the manual and for whoever reads the option; None when it depends on other things
    help: str
    methods: tuple[str, ...] = ()  # the training methods that take it; all of them when empty

    def applies_to(self, method: str | None) -> bool:
        """Whether a training method takes it. With None, the method is still to be chosen to suit the options."""
        return not self.methods or method is None or method in self.methods


def table(*options: Option) -> dict[str, Option]:
    return {option.name: option for option in options}


def number(wanted: str, test: Callable[[float], bool]) -> Kind:
    return Kind(wanted, lambda value: is_number(value) and test(value))


def whole(least: int, most: int = 2**31 - 1) -> Kind:
    return Kind(
        f"a whole number from {least} to {most:,}",
        lambda value: is_number(value) and least <= value <= most and value == int(value),
        tidy=int,
    )


def choice(*words: str) -> Kind:
    """One of some bare words. The word `none` is Python's None."""
    listed = [f"`{word}`" for word in words]
    return Kind(
        " or ".join(filter(None, [", ".join(listed[:-1]), listed[-1]])),
        lambda value: "none" in words if value is None else isinstance(value, str) and value in words,
        words=words,
        tidy=lambda value: None if value == "none" else value,
    )


def list_of(kind: Kind, wanted: str | None = None) -> Kind:
    return Kind(
        wanted or f"a list, each item {kind.wanted}",
        lambda value: isinstance(value, list) and all(map(kind.accepts, value)),
        kind.form,
        kind.words,
        lambda value: [kind.tidy(item) for item in value],
    )


def one_or_list(kind: Kind) -> Kind:
    return replace(kind | list_of(kind), wanted=f"{kind.wanted}, or a list of them")


def several(kind: Kind) -> Kind:
    """A list, where one item may be written without brackets. It is stored as a list."""
    many = list_of(kind)
    return Kind(
        f"{kind.wanted}, or a list of them",
        lambda value: many.accepts(value) or kind.accepts(value),
        kind.form,
        kind.words,
        lambda value: many.tidy(value if many.accepts(value) else [value]),
    )


def calls(*examples: str, test: Callable[[Call], bool] = lambda call: True) -> Kind:
    """A call shaped like one of the examples, such as `flip(p)`, with a number for each argument."""
    counts = {example.partition("(")[0]: example.count(",") + 1 for example in examples}
    return Kind(
        choice(*examples).wanted,
        lambda value: (
            isinstance(value, Call)
            and counts.get(value.name) == len(value.args)
            and not value.kwargs
            and all(map(is_number, value.args))
            and test(value)
        ),
        words=tuple(counts),
    )


def schedule(kind: Kind) -> Kind:
    """A number of that kind, or a formula of `progress` that starts and ends on such numbers."""
    wanted = f"{kind.wanted}, or a schedule of them: `decay(from, to)` or `ramp(from, to)`"
    return Kind(wanted, kind.accepts, "schedule", ("decay", "ramp"))


FLAG = Kind("`true` or `false`", lambda value: isinstance(value, bool), words=("true", "false"))
NONE = choice("none")
NUMBER = number("a number", lambda value: True)
POSITIVE = number("a number above 0", lambda value: value > 0)
NOT_NEGATIVE = number("a number, 0 or more", lambda value: value >= 0)
FRACTION = number("a number from 0 to 1", lambda value: 0 <= value <= 1)
COUNT = whole(1)
INDEX = whole(0)
SEED = whole(0, 2**63 - 1)
NUMBERS = Kind("a number or a rectangular list of numbers", lambda value: shape_of(value) is not None, tidy=packed)
TEXT = Kind("text", lambda value: isinstance(value, str), "text")
NAME = Kind("a name", TEXT.accepts, "text")
PATH = Kind("a file's name in quotes", TEXT.accepts, "text")
COLUMN = replace(NAME | INDEX, wanted="a column's name or number")
COLUMNS = several(COLUMN)
FORMULA = Kind("a formula", lambda value: True, "formula")
LOSS = Kind("a loss, such as `mse` or `0.1 * cross_entropy`", lambda value: True, "loss")
