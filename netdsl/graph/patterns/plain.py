"""Patterns that take their units in order, whatever their shapes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from netdsl.errors import SpecError
from netdsl.graph.index_map import IndexMap, Shape, counter
from netdsl.graph.patterns.pattern import Pattern, Side
from netdsl.syntax.options.kinds import FRACTION
from netdsl.syntax.tree import Node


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
