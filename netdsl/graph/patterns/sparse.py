"""Patterns that list their connections."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from netdsl.errors import SpecError
from netdsl.formula.shapes import write_shape
from netdsl.graph.index_map import IndexMap, counter, listed
from netdsl.graph.patterns.pattern import Pattern, Side
from netdsl.syntax import Call
from netdsl.syntax.options import OPTIONS
from netdsl.syntax.options.kinds import COLUMN, COUNT, FORMULA, NUMBERS, PATH, Option, list_of, table
from netdsl.syntax.options.links import MOST_DELAY
from netdsl.syntax.values import as_array, packed, shape_of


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
