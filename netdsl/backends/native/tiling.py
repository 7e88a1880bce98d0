"""How much of a nest is held in registers at once, and the order of its loops."""

from __future__ import annotations

import math
from dataclasses import dataclass

from netdsl.backends.native.nests import Nest
from netdsl.backends.native.vectors import MOST_SUMS, Lanes, Orientation, operands, operations
from netdsl.formula import Expr
from netdsl.ir import axes_of, extent, is_injective

FIRST_CACHE, SECOND_CACHE = 32 << 10, 256 << 10  # bytes that each level can be trusted to keep
LARGE = 30_000  # the cost from which a nest is worth the most code, and a share for each thread


@dataclass
class Tiling:
    """A tile is `vectors` vectors of the lane axis by `rows` values of the row axis."""

    lanes: Lanes
    order: list[Expr]  # outermost first
    vectors: int = 1
    row_axis: Expr | None = None
    rows: int = 1
    transposing: bool = False  # an operand is contiguous along the rows, so it is read in square blocks
    hot: bool = True  # worth unrolling
    backwards: Expr | None = None  # an axis to visit from its end, where the last nest has left it in cache
    width: int = 0  # the lanes in use, where that is fewer than the axis could fill


def tiled(nest: Nest, orientation: Orientation, registers: int, real_bytes: int, total_cost: float) -> Tiling:
    lanes = orientation.best(nest)
    lane = lanes.axis
    order = sorted(nest.axes, key=lambda index: index == lane)
    candidates = [
        index for index in order if index != lane and not index.value.limit and _can_share_tile(nest, index, lane)
    ]
    read = [(s, load) for s in nest.statements if s not in lanes.along for load in operands(s.value)]
    if lane:
        for statement, load in read:
            if lane in axes_of(load) and not orientation.is_contiguous(load, lane):
                crosswise = [i for i in candidates if orientation.is_contiguous(load, i) and not nest.summed(statement)]
                if crosswise:
                    return Tiling(lanes, order, 1, crosswise[0], orientation.width(extent(lane)), transposing=True)
                return Tiling(lanes, order)
    if lanes.cost < LARGE and lanes.cost * nest.trips < total_cost / 500:
        return Tiling(lanes, order, hot=False)
    if lanes.along:
        return _dot_products(nest, lanes, order, candidates, orientation, registers)
    count, work = orientation.vectors(lane), sum(operations(s.value) + 1 for s in nest.statements)
    sums = [(s, math.prod(map(extent, nest.summed(s)))) for s in nest.statements if nest.summed(s)]
    if not sums:
        last, outer = nest.statements[-1].buffer, next((index for index in candidates if index == order[0]), None)
        is_revisited = nest.independent and not last.scratch and last.size * real_bytes > FIRST_CACHE
        vectors = count if count * work <= 64 else max(1, min(4, 24 // work))
        return Tiling(lanes, order, vectors, backwards=outer if is_revisited else None)

    def footprint(load: Expr) -> int:
        return real_bytes * math.prod(extent(index) for index in axes_of(load) if index not in nest.bound)

    def cycles(row_axis: Expr | None, rows: int, vectors: int) -> float:
        total = 4.0 + rows * vectors * work / 2
        for statement, terms in sums:
            reads = sum(
                (vectors * (2 if footprint(load) > FIRST_CACHE else 1) if lane in axes_of(load) else 1)
                * (rows if row_axis in axes_of(load) else 1)
                for load in operands(statement.value)
            )
            arithmetic = rows * vectors * (operations(statement.value) + 1)
            total += terms * (max(arithmetic, reads) / 2 + reads / 10)
        return total

    # Large tiles mean much code, which is slow to compile.
    is_large = lanes.cost > LARGE or (lanes.cost > LARGE / 10 and lanes.cost * nest.trips > total_cost / 50)
    most = registers * 3 // 4 if is_large else 12 if work < 12 else 8
    most = most if candidates else MOST_SUMS  # a lone row of sums reads its weights best in long runs
    priced = []
    for row_axis in (None, *candidates):
        height = extent(row_axis) if row_axis else 1
        for vectors in range(1, min(count, MOST_SUMS) + 1):
            fitting = max(1, (registers - 1) // vectors - 1)  # beside the vectors that all rows share, and a scalar
            for rows in range(1, min(height, most // vectors, fitting, 12) + 1):
                shapes = [(m * n, r, v) for m, r in _pieces(height, rows) for n, v in _pieces(count, vectors)]
                cost = sum(n * cycles(row_axis, r, v) for n, r, v in shapes) / height
                size = sum(r * v for _, r, v in shapes)
                priced.append((cost * (1 + size / (2000 if is_large else 150)), vectors, rows, row_axis))
    _, vectors, rows, row_axis = min(priced, key=lambda option: option[0])
    order.sort(key=lambda index: (index == lane, index == row_axis))
    shared = [load for s, _ in sums for load in operands(s.value) if lane in axes_of(load)]
    if lane and any(footprint(load) > SECOND_CACHE and row_axis not in axes_of(load) for load in shared):
        order.insert(0, order.pop())  # finish with one panel of that operand before fetching the next
    return Tiling(lanes, order, vectors, row_axis, rows)


def _dot_products(
    nest: Nest, lanes: Lanes, order: list[Expr], candidates: list[Expr], orientation: Orientation, registers: int
) -> Tiling:
    """A sum along vectors needs a register for each result. A few lanes of several rows share the most loads."""
    lane, plain = lanes.axis, Tiling(lanes, order)
    work = sum(operations(s.value) + 1 for s in nest.statements if s not in lanes.along)
    if not lane or any(nest.summed(s) and s not in lanes.along for s in nest.statements):
        return plain

    def cycles(row_axis: Expr | None, rows: int, width: int) -> float:
        total = rows * (work + 8.0)
        for statement, along in lanes.along.items():
            terms = math.prod(map(extent, nest.summed(statement))) // extent(along) * orientation.vectors(along)
            axes = map(axes_of, operands(statement.value))
            reads = sum((width if lane in own else 1) * (rows if row_axis in own else 1) for own in axes)
            total += terms * max(rows * width * (operations(statement.value) + 1) / 2, reads, 4)
        return total

    def cost(tiling: Tiling) -> float:
        height = extent(tiling.row_axis) if tiling.row_axis else 1
        columns = _pieces(extent(lane), tiling.width or orientation.width(extent(lane)))
        shapes = [(m * n, rows, width) for m, rows in _pieces(height, tiling.rows) for n, width in columns]
        return sum(n * cycles(tiling.row_axis, rows, width) for n, rows, width in shapes) / height

    options = [
        Tiling(lanes, sorted(order, key=lambda i: (i == lane, i == row_axis)), 1, row_axis, rows, width=width)
        for row_axis in candidates
        for width in (2, 4)
        if width <= orientation.width(extent(lane))
        for rows in range(2, min(extent(row_axis), (registers - 1) // (width + 1)) + 1)
    ]
    return min([plain, *options], key=cost)


def _pieces(total: int, size: int) -> list[tuple[int, int]]:
    """How many chunks there are of each size."""
    return [(total // size, size), *([(1, total % size)] if total % size else [])]


def _can_share_tile(nest: Nest, row_axis: Expr, lane: Expr | None) -> bool:
    """Tiles run in turn, so they may overlap, as those of a window's gradient do. One tile's elements may not."""
    return nest.independent or is_injective(nest.statements[0].out, {row_axis, lane or row_axis})


def separates(nest: Nest, index: Expr) -> bool:
    """Whether different values of an axis are sure to write different elements."""
    return nest.independent or index in nest.statements[0].out.args
