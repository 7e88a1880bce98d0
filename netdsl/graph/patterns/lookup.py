"""The pattern of an embedding."""

from __future__ import annotations

from collections.abc import Sequence

from netdsl.errors import SpecError
from netdsl.formula.shapes import write_shape
from netdsl.graph.index_map import IndexMap, counter
from netdsl.graph.patterns.pattern import Pattern, Side
from netdsl.syntax.options.kinds import FLAG, Option, choice, table, whole

MOST_CHOICES = 2**24  # rows of a lookup: float32 holds whole numbers exactly up to here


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
        if self.source.size == 1 and len(declared) <= len(positions):  # a lone unit needs no axis of positions
            return declared
        return (*positions, *(declared[len(positions) :] or [None]))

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
