"""Connection patterns. Each is one class, which holds its syntax, its help, its shapes and its index map.

To add a pattern, add a class here. Parsing, the editor, planning, drawing, `explain` and the exports follow from it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, ClassVar

from netdsl.errors import SpecError
from netdsl.formula.shapes import write_shape
from netdsl.graph.index_map import IndexMap, Shape, are_counters, bounds, counter, covers, listed
from netdsl.syntax import Call
from netdsl.syntax.options import OPTIONS
from netdsl.syntax.options.kinds import (
    COLUMN,
    COUNT,
    FLAG,
    FORMULA,
    FRACTION,
    INDEX,
    NUMBERS,
    PATH,
    Kind,
    Option,
    choice,
    list_of,
    one_or_list,
    table,
    whole,
)
from netdsl.syntax.options.links import MOST_DELAY
from netdsl.syntax.tree import Node
from netdsl.syntax.values import as_array, packed, same, shape_of
from netdsl.syntax.writer import write_value

PATTERNS: dict[str, type[Pattern]] = {}
MOST_CHOICES = 2**24  # rows of a lookup: float32 holds whole numbers exactly up to here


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


class Full(Pattern):
    example = "full"
    help = "every source unit to every target unit"
    layout = "`[to][from]`: a row for each target unit"
    reversible, local = True, False

    def index_map(self, target: Side) -> IndexMap:
        to, source = counter(target.size), counter(self.source.size)
        return IndexMap(target=(to,), source=(source,), weight=(to, source))

    def caption(self) -> list[str]:
        return []


class OneToOne(Pattern):
    example = "one_to_one"
    help = "each unit to the unit in the same place"
    layout = "one for each unit"
    reversible = True

    def target_shape(self, declared: Sequence[int | None]) -> Shape:
        return self.source.shape

    def index_map(self, target: Side) -> IndexMap:
        if self.source.size != target.size:
            sizes = f"`{self.source}` and `{target}` have {self.source.size:,} and {target.size:,}"
            remedy = f"change a size, or write `{target.layer}[_]`"
            raise SpecError(f"`one_to_one` joins equal numbers of units, but {sizes}", help=remedy)
        unit = counter(target.size)
        return IndexMap(target=(unit,), source=(unit,), weight=(unit,))

    def caption(self) -> list[str]:
        return ["one to one"]


class Random(Full):
    """A full link whose mask is drawn when the network is wired."""

    example = "random(0.2)"
    help = "that share of all pairs, chosen by the seed"
    arguments = (FRACTION,)

    @classmethod
    def read_arguments(cls, args: tuple[Any, ...]) -> tuple[Any, ...] | None:
        """No shape follows from the share, so it may be a formula of sizes, to be worked out later."""
        return args if len(args) == 1 and isinstance(args[0], Node) else super().read_arguments(args)

    def caption(self) -> list[str]:
        return [f"random {100 * self.args[0]:.3g}%"]


class Pairs(Pattern):
    example = "pairs([0, 1], [1, 2])"
    help = "the listed source units to the listed target units, a weight to a pair"
    layout = "one for each pair"
    reversible, local = True, False

    @classmethod
    def read_arguments(cls, args: tuple[Any, ...]) -> tuple[Any, ...] | None:
        shapes = [shape_of(arg) or () for arg in args]
        fits = len(args) == 2 and shapes[0] == shapes[1] and len(shapes[0]) == 1 and shapes[0] != (0,)
        return tuple(map(packed, args)) if fits else None

    def index_map(self, target: Side) -> IndexMap:
        pair = counter(len(self.args[0]))
        source, to = (
            listed(_whole_numbers(units, side.size, f"`{side}` has no unit", "its units count"), pair)
            for units, side in zip(self.args, (self.source, target), strict=True)
        )
        return IndexMap(target=(to,), source=(source,), weight=(pair,))

    def caption(self) -> list[str]:
        return []  # the lists may be very long, so a diagram gives their length


def _whole_numbers(given: Any, count: int, fault: str, remedy: str) -> Any:
    values = given if getattr(getattr(given, "dtype", None), "kind", "") == "i" else as_array(given)
    if len(wrong := values[(values < 0) | (values >= count) | (values != values.round())]):
        raise SpecError(f"{fault} {wrong[0]:g}", help=f"{remedy} from 0 to {count - 1:,}")
    return values.astype("int32" if count < 2**31 else "int64", copy=False)


class Sparse(Pairs):
    """What an edge list, a SciPy sparse array and a large `random` link become, and how a saved model holds them."""

    example = "sparse([0, 1], [1, 2])"
    help = "as `pairs`, but they stand for a sparse matrix, and each may have a delay of its own"
    options = table(
        Option("weight", NUMBERS, None, "each pair's starting weight"),
        Option("delay", NUMBERS, None, "each pair's delay, which is added to the link's"),
        Option("tie_by", NUMBERS, None, "for each pair, the number of the trainable gain on its `weight`"),
        Option("shape", list_of(COUNT), None, "the matrix's `[to, from]`, to be checked against the link's ends"),
    )

    def as_call(self) -> Call:
        return self.call

    def listed_option(self, name: str) -> Any:
        if (values := self.option(name)) is not None and shape_of(values) != (len(self.args[0]),):
            raise SpecError(f"`{name}` must be a list of {len(self.args[0]):,} numbers", help="give one for each pair")
        return values

    def index_map(self, target: Side) -> IndexMap:
        if self.option("shape") not in (None, needed := [target.size, self.source.size]):
            shapes = f"the shape {write_shape(self.option('shape'))}, where {write_shape(needed)} is needed"
            raise SpecError(f"these sparse weights have {shapes}", help="give them as `[to, from]`")
        found = super().index_map(target)
        (pair,), (weights, delays, groups) = found.weight, map(self.listed_option, ("weight", "delay", "tie_by"))
        if delays is not None:
            steps = _whole_numbers(delays, MOST_DELAY + 1, "a delay cannot be", "give whole numbers")
            found = replace(found, delay=listed(steps, pair))
        if groups is not None:
            gains = _whole_numbers(groups, len(groups), "`tie_by` cannot hold", "number the gains")
            factor = None if weights is None else listed(as_array(weights), pair)
            found = replace(found, weight=(listed(gains, pair),), factor=factor)
        return found


class Edges(Pattern):
    """It is only ever declared: the resolver reads its table, and puts a `Sparse` in its place."""

    example = 'edges("wiring.csv")'
    help = "a connection for each row of a table, which names its source and its target"
    arguments = (PATH,)
    reversible, local = True, False
    options = table(
        Option(
            "source",
            COLUMN,
            None,
            "the column that names each row's source: the first, unless the headings give the direction",
        ),
        Option("target", COLUMN, None, "the column that names each row's target; likewise the second"),
        Option("weight", FORMULA, None, "each row's starting weight; without it, weights are drawn"),
        Option("delay", FORMULA, None, "each row's delay in steps, which is added to the link's"),
        Option("where", FORMULA, None, "keeps only the rows for which this is not 0"),
        Option("tie_by", COLUMN, None, "rows with one value here share one trainable gain on their weights"),
        *(OPTIONS["data"][name] for name in ("header", "separator", "decimal", "sheet")),
    )


class Sliding(Pattern):
    """A field that slides over the source's first `len(size)` axes. The other axes of each side are channels."""

    def __init__(self, call: Call, source: Side) -> None:
        super().__init__(call, source)
        self.size: Shape = (source.shape[:-1] or source.shape) if self.args == ("all",) else self.args
        if len(self.size) > len(source.shape):
            message = f"this {self.name} has {len(self.size)} axes, and `{source}` has {len(source.shape)}"
            raise SpecError(message, help=f"give `{source.layer}` a shape such as `[28, 28]`")
        lengths, self.channels = source.shape[: len(self.size)], source.shape[len(self.size) :]
        self.stride = self._per_axis("stride", self.options["stride"].default or self.size)
        self.dilation = self._per_axis("dilation", 1)
        reach = [(taps - 1) * step + 1 for taps, step in zip(self.size, self.dilation, strict=True)]
        axes = list(zip(lengths, reach, self.stride, strict=True))
        if call.kwargs.get("pad") == "same":
            self.positions = tuple(-(-n // s) for n, _, s in axes)
            self.before = tuple(max(0, (-(-n // s) - 1) * s + r - n) // 2 for n, r, s in axes)
        else:
            self.before = self._per_axis("pad", 0)
            self.positions = tuple((n + 2 * b - r) // s + 1 for (n, r, s), b in zip(axes, self.before, strict=True))
        if min(self.positions) < 1:
            spans = f"this {self.name} spans {write_shape(reach)}"
            remedy = "make it smaller" + ", or add `pad=same`" * ("pad" in self.options)
            raise SpecError(f"{spans}, more than `{source}`, which is {write_shape(source.shape)}", help=remedy)

    @classmethod
    def read_arguments(cls, args: tuple[Any, ...]) -> tuple[Any, ...] | None:
        return tuple(map(int, args)) if args and all(map(COUNT.accepts, args)) else None

    def _per_axis(self, option: str, default: Any) -> Shape:
        value = self.call.kwargs.get(option, default)
        if not isinstance(value, int) and len(value) != len(self.size):
            message = f"`{option}` has {len(value)} numbers, and the {self.name} has {len(self.size)} axes"
            raise SpecError(message, help="give one number, or one for each axis")
        return (value,) * len(self.size) if isinstance(value, int) else tuple(value)

    def slide(self, target: Side, channels: Shape) -> tuple[Any, Any, Any]:
        """The counters of the target's positions and of the field's units, and the source's coordinates there."""
        moves = math.prod(self.positions) > 1  # a field that has only one position may feed a target of any shape
        needed = (*self.positions * moves, *channels) or (1,)
        if target.size != math.prod(needed) or (moves and target.shape[: len(self.size)] != self.positions):
            raise self.misfit(needed, target)
        positions, offsets = tuple(map(counter, self.positions)), tuple(map(counter, self.size))
        axes = zip(positions, self.stride, offsets, self.dilation, self.before, strict=True)
        under = tuple(at * stride + offset * dilation - before for at, stride, offset, dilation, before in axes)
        return positions, offsets, under


_STEPS = one_or_list(COUNT)


class Window(Sliding):
    example = "window(3, 3)"
    help = "a field of shared weights that slides over the source's first axes"
    layout = "`[out channel, window…, in channel]`"
    options = table(
        Option("stride", _STEPS, 1, "the step between positions: one number, or one for each axis"),
        Option("pad", one_or_list(INDEX) | choice("same"), 0, "zeros on each side; `same` keeps ⌈n/stride⌉"),
        Option("dilation", _STEPS, 1, "the step between the field's units"),
        Option("shared", FLAG, True, "`false` gives each position its own weights"),
    )

    @property
    def shared(self) -> bool:
        return bool(self.option("shared"))

    def target_shape(self, declared: Sequence[int | None]) -> Sequence[int | None]:
        return (*self.positions, *declared[len(self.size) :])

    def index_map(self, target: Side) -> IndexMap:
        moves = math.prod(self.positions) > 1
        channels = target.shape[len(self.size) * moves :]
        positions, offsets, under = self.slide(target, channels)
        outward, inward = counter(math.prod(channels)), counter(math.prod(self.channels))
        weight = (*positions * (not self.shared), outward, *offsets, inward)
        return IndexMap(target=(*positions * moves, outward), source=(*under, inward), weight=weight)

    def caption(self) -> list[str]:
        steps = {"stride": self.stride, "dilation": self.dilation}
        lines = [
            f"{name} {_by(sizes[:1] if len({*sizes}) == 1 else sizes)}"
            for name, sizes in steps.items()
            if max(sizes) > 1
        ]
        return [
            f"window {_by(self.size)}",
            *lines,
            *["padded"] * bool(self.option("pad")),
            *["not shared"] * (not self.shared),
        ]


class Pool(Sliding):
    example = "pool(2, 2)"
    help = "the mean or maximum of a field, for each channel; `pool(all)` spans every position"
    layout = "one for each channel"
    init = ("constant", 1.0)
    options = table(
        Option("by", choice("mean", "max"), "mean", "how a field becomes one value"),
        Option("stride", _STEPS, None, "the step between positions; the field's size unless told"),
        Option("gain", FLAG, False, "adds a weight for each channel, starting at 1"),
    )

    @classmethod
    def read_arguments(cls, args: tuple[Any, ...]) -> tuple[Any, ...] | None:
        return args if same(args, ["all"]) else super().read_arguments(args)

    @classmethod
    def has_weights(cls, call: Call) -> bool:
        return bool(call.kwargs.get("gain"))

    def target_shape(self, declared: Sequence[int | None]) -> Shape:
        return (*self.positions, *self.channels)

    def index_map(self, target: Side) -> IndexMap:
        positions, _, under = self.slide(target, self.channels)
        channel = counter(math.prod(self.channels))
        to = (*positions * (math.prod(self.positions) > 1), channel)
        return IndexMap(target=to, source=(*under, channel), weight=(channel,), reduce=self.option("by"))

    def caption(self) -> list[str]:
        if self.args == ("all",):
            return [f"{self.option('by')} pool", "over all"]
        return [
            f"{self.option('by')} pool {_by(self.size)}",
            *[f"stride {_by(self.stride)}"] * (self.stride != self.size),
        ]


class Lookup(Pattern):
    """An embedding: the same as a window of one unit on the one-hot code of each source unit."""

    example = "lookup(80)"
    help = "each source unit holds a whole number below 80, which picks a row of weights"
    arguments = (whole(1, MOST_CHOICES) | choice("_"),)
    options = table(Option("blanks", FLAG, False, "an input may also be -1, which picks no row"))
    layout = "`[number][feature]`: a row for each whole number"
    local = False

    def target_shape(self, declared: Sequence[int | None]) -> Sequence[int | None]:
        positions = self.source.shape
        return declared if self.source.size == 1 else (*positions, *(declared[len(positions) :] or [None]))

    def index_map(self, target: Side) -> IndexMap:
        moves = self.source.size > 1  # a lone unit may feed a target of any shape
        leading = self.source.shape * moves
        if target.shape[: len(leading)] != leading:
            shapes = f"`{self.source}` is {write_shape(leading)} and `{target}` is {write_shape(target.shape)}"
            remedy = f"write `{target.layer}{write_shape((*leading, target.shape[-1]))}`"
            raise SpecError(f"a lookup's target has its source's axes and one more, but {shapes}", help=remedy)
        positions = tuple(map(counter, self.source.shape))
        row, feature = counter(self.args[0]), counter(target.size // self.source.size)
        return IndexMap(target=(*positions * moves, feature), source=positions, weight=(row, feature), choice=row)

    def caption(self) -> list[str]:
        return [f"lookup {self.args[0]:,}"]


def _by(sizes: Shape) -> str:
    return " × ".join(map(str, sizes))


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
