"""During a tile's long sum, asking for the parts of large arrays that the processor would not foresee."""

from __future__ import annotations

from dataclasses import replace

from netdsl.backends.native.memory import LINE
from netdsl.backends.native.tiling import SECOND_CACHE, Tiling
from netdsl.backends.native.values import Coordinates, Point, Values
from netdsl.backends.native.vectors import operands
from netdsl.backends.native.writer import Val, number
from netdsl.formula import Expr
from netdsl.ir import Assign, axes_of, extent

AHEAD = 8  # terms of a sum
FIRST_LEVEL, SECOND_LEVEL = 3, 2  # caches, as LLVM numbers them


class Prefetcher:
    def __init__(self, code: Values, tiling: Tiling, outs: list[Expr]) -> None:
        self.code, self.lane, self.row_axis, self.vectors = code, tiling.lanes.axis, tiling.row_axis, tiling.vectors
        self.outs = [out for out in dict.fromkeys(outs) if self._is_large(out)]

    def results(self, points: list[Point], summed: Expr, counter: Val) -> None:
        """What the tile will write, a line at a time."""
        code, lane, row_axis, first = self.code, self.lane, self.row_axis, points[0]
        if not (lane and row_axis and first.lane == lane and extent(summed) >= len(points)):
            return
        for out in self.outs:
            if code.orientation.is_contiguous(out, lane) and row_axis in out.args:
                place = code.binary("mul", counter, number(len(points), "i64"))
                place = code.binary("udiv", place, number(extent(summed), "i64"))
                row, vector = (code.binary(op, place, number(self.vectors, "i64")) for op in ("udiv", "urem"))
                element, pointer = code.element(out.value), code.address(out, first)
                row_stride = code.places[out.value].strides[out.args.index(row_axis)]
                for count, stride in (row, row_stride), (vector, first.width):
                    pointer = code.offset(pointer, element, code.binary("mul", count, number(stride, "i64")))
                self._ask(pointer, SECOND_LEVEL)

    def operands(self, statement: Assign, points: list[Point], at: Coordinates, summed: Expr, offset: int) -> None:
        """What a later term will read, where each term's part lies far from the last one's."""
        code, first = self.code, points[0]
        if not (self.lane and self.row_axis and first.lane == self.lane):
            return
        in_line = max(1, LINE // (first.width * code.real_bytes))
        for load in operands(statement.value):
            # An index from a table is left alone, since looking ahead would read past the table's end.
            is_plain = all(index.op in ("axis", "const") for index in load.args)
            is_strided = summed in axes_of(load) and not code.orientation.is_contiguous(load, summed)
            if is_plain and is_strided and self._is_large(load):
                for point in points[: self.vectors : in_line] if self.lane in axes_of(load) else points[-1:]:
                    later = replace(point, at=point.at | at).moved(summed, offset + AHEAD)
                    self._ask(code.address(load, later), FIRST_LEVEL)

    def _is_large(self, load: Expr) -> bool:
        return self.code.places[load.value].span > SECOND_CACHE

    def _ask(self, pointer: Val, level: int) -> None:
        self.code.call("llvm.prefetch.p0", [pointer, *(number(n, "i32") for n in (0, level, 1))])
