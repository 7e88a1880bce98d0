"""The code of one nest: loops over tiles, and within a tile each statement on values held in registers."""

from __future__ import annotations

import math
from collections.abc import Callable, Container
from dataclasses import replace
from functools import partial
from itertools import islice

from netdsl.backends.native.nests import Nest
from netdsl.backends.native.prefetching import Prefetcher
from netdsl.backends.native.tiling import Tiling
from netdsl.backends.native.values import Coordinates, Point, Values
from netdsl.backends.native.vectors import operands, operations
from netdsl.backends.native.writer import Val, number, suffix
from netdsl.formula import Expr
from netdsl.ir import Assign, Buffer, axes_of, extent, loads

Share = tuple[Expr, Val, Val]  # a thread's part of an axis: the axis, which part, and of how many
CHAINS = 8  # independent sums that keep two multiply-add units busy
LONG_SUM = 16  # terms that repay an innermost loop. Longer axes keep their order, which is that of memory


class NestWriter:
    def __init__(self, code: Values, nest: Nest, tiling: Tiling, stored: Container[Buffer]) -> None:
        self.code, self.nest, self.tiling, self.stored = code, nest, tiling, stored
        self.lane = tiling.lanes.axis
        self.width = tiling.width or (code.orientation.width(extent(self.lane)) if self.lane else 1)
        self.prefetcher = Prefetcher(code, tiling, [s.out for s in nest.statements if s.buffer in stored])
        self.sums = max((n + 1 for n, statement in enumerate(nest.statements) if nest.summed(statement)), default=0)
        written = {statement.buffer for statement in nest.statements}
        nodes = (node for statement in nest.statements for node in statement.value.walk())
        self.steady = [node for node in nodes if not any(load.value in written for load in loads(node))]

    def write(self, at: Coordinates, share: Share | None = None) -> None:
        lane = self.lane

        def enter(depth: int, at: Coordinates, counts: dict[Expr, int]) -> list[Val]:
            if depth == len(self.tiling.order):
                with self.code.scope():
                    self._tile(at, counts)
                return []
            index = self.tiling.order[depth]
            if depth and index == lane and not self.sums and not self.tiling.row_axis:
                self._hoist(Point(at))
            return self._chunks(
                index,
                self.step(index),
                at,
                [],
                lambda inner, count, _: enter(depth + 1, inner, counts | {index: count}),
                share if share and share[0] == index else None,
            )

        with self.code.scope():
            self._hoist(Point(at))
            if lane and not self.sums and len(self.tiling.order) > 1 and extent(lane) <= self.step(lane):
                for point in self._vectors(at | {lane: (None, 0)}, extent(lane)):  # the same ones for every row
                    self._hoist(point)
            enter(0, at, {})

    def _hoist(self, point: Point) -> None:
        """Compute now whatever needs no axis but this point's, such as an optimiser's rate."""
        statements = self.nest.statements
        if any(index.value.limit for statement in statements for index in statement.axes if index not in point.at):
            return  # it may have no turns, and then its loads may not be valid
        for node in self.steady:
            if all(index in point.at for index in axes_of(node)):
                self.code.value(node, point)

    def _vectors(self, at: Coordinates, count: int) -> list[Point]:
        if not self.lane:
            return [Point(at)]
        first, starts = Point(at, self.lane, self.width), range(0, count, self.width)
        return [replace(first.moved(self.lane, start), valid=min(self.width, count - start)) for start in starts]

    def step(self, index: Expr) -> int:
        if index == self.lane:
            return self.tiling.vectors * self.width
        return self.tiling.rows if index == self.tiling.row_axis else 1

    def _chunks(
        self,
        index: Expr,
        size: int,
        at: Coordinates,
        carried: list[Val],
        body: Callable[[Coordinates, int, list[Val]], list[Val]],
        share: Share | None = None,
    ) -> list[Val]:
        """Cover an axis with whole chunks in a loop, and then a shorter one."""
        code = self.code
        whole, rest = divmod(extent(index), size)

        def turn(counter: Val, values: list[Val]) -> list[Val]:
            if index == self.tiling.backwards and not share:
                counter = code.binary("sub", number((whole - 1) * size, "i64"), counter)
            with code.scope():
                return body(at | {index: (counter, 0)}, size, values)

        start, stop = number(0, "i64"), number(whole * size, "i64")
        if index.value.limit:
            stop = code.converted(code.value(index.value.limit, Point(at)), "i64")
        if share:
            _, part, parts = share
            after = code.binary("add", part, number(1, "i64"))
            chunks = number(whole + bool(rest), "i64")
            ends = [code.binary("udiv", code.binary("mul", n, chunks), parts) for n in (part, after)]
            start, end = (code.binary("mul", n, number(size, "i64")) for n in ends)
            stop = code.select(code.binary("icmp slt", end, stop, "i1"), end, stop)
        if whole > 1 or share or index.value.limit:
            carried = code.loop(start, lambda: stop, size, carried, turn)
        elif whole:
            carried = body(at | {index: (None, 0)}, size, carried)
        if rest and share:
            with code.when(code.binary("icmp eq", after, parts, "i1")), code.scope():
                body(at | {index: (None, whole * size)}, rest, carried)
        elif rest:
            carried = body(at | {index: (None, whole * size)}, rest, carried)
        return carried

    def _tile(self, at: Coordinates, counts: dict[Expr, int]) -> None:
        code, lane, row_axis = self.code, self.lane, self.tiling.row_axis
        points = self._vectors(at, counts[lane] if lane else 1)
        if row_axis:
            points = [point.moved(row_axis, row) for row in range(counts[row_axis]) for point in points]
        # Sums run on the whole tile. What follows them runs a point at a time, which needs few registers.
        statements, sums = self.nest.statements, self.sums
        if self.tiling.transposing:
            self._transpose(statements[sums:], points)
        held = self._run(statements[:sums], points, {})
        for n, point in enumerate(points):
            final = self._run(statements[sums:], [point], {out: [values[n]] for out, values in held.items()})
            for out, (value,) in final.items():
                if out.value in self.stored:
                    code.store(out, point, value)

    def _run(self, statements: list[Assign], points: list[Point], held: dict[Expr, list[Val]]) -> dict[Expr, list[Val]]:
        """Adds each statement's results to those held in registers."""
        for statement in statements:
            with self.code.scope():
                for out, values in held.items():
                    self.code.known.update(zip((point.key(out) for point in points), values, strict=True))
                if statement in self.tiling.lanes.along:  # it reads one lane at a time
                    self.code.lanes = {
                        point.scalar(lane).key(out): (value, lane)
                        for out, values in held.items()
                        for point, value in zip(points, values, strict=True)
                        for lane in range(point.valid)
                    }
                held[statement.out] = self._results(statement, points)
                self.code.lanes = {}
        return held

    def _transpose(self, statements: list[Assign], points: list[Point]) -> None:
        code, row_axis = self.code, self.tiling.row_axis
        for load in (load for statement in statements for load in operands(statement.value)):
            crosswise = row_axis and self.lane in axes_of(load) and code.orientation.is_contiguous(load, row_axis)
            if crosswise and points[0].key(load) not in code.known:
                starts = [points[0].scalar(min(lane, points[0].valid - 1)) for lane in range(self.width)]
                rows = [code.value(load, Point(start.at, row_axis, self.width, len(points))) for start in starts]
                code.known.update(zip((point.key(load) for point in points), code.transposed(rows), strict=False))

    def _results(self, statement: Assign, points: list[Point]) -> list[Val]:
        code, summed = self.code, self.nest.summed(statement)
        if statement.op == "set":
            return [code.splat(self._term(statement, point), point.width) for point in points]
        along, combine = self.tiling.lanes.along.get(statement), partial(code.operation, statement.op)

        def before() -> list[Val]:
            return [code.splat(code.value(statement.out, point), point.width) for point in points]

        if along is None:
            if summed and statement.out in self.prefetcher.outs and points[0].key(statement.out) not in code.known:
                # What it adds to is far away, and is fetched while the sum runs.
                sums = self._sums(statement, summed, points, [self._nothing(statement, self.width)] * len(points))
                return [*map(combine, before(), sums)]
            return self._sums(statement, summed, points, before())
        width, order = code.orientation.width(extent(along)), sorted(summed, key=lambda index: index == along)
        folded: list[Val] = []
        # A square tile's sums would not fit in the registers all at once.
        for group in [[point] for point in points] if self.tiling.transposing else [points]:
            scalars = [Point(p.scalar(lane).at, along, width, width) for p in group for lane in range(p.valid)]
            parts = iter(self._sums(statement, order, scalars, [self._nothing(statement, width)] * len(scalars)))
            folded += [code.folded([*islice(parts, point.valid)], combine, point.width) for point in group]
        return [*map(combine, before(), folded)]

    def _term(self, statement: Assign, point: Point) -> Val:
        code, value = self.code, statement.value
        term = code.converted(code.value(value, point), code.element(statement.buffer))
        if value.op == "where" and statement.out in value.args and not statement.buffer.integer:
            # Or LLVM would make a masked store of it, which on some processors costs as much as a dozen plain ones.
            fence = f"llvm.arithmetic.fence.{suffix(term.element, term.width)}"
            return code.call(fence, [term], term.element, term.width)
        return term

    def _nothing(self, statement: Assign, width: int) -> Val:
        lowest = -(2**31) if statement.buffer.integer else -math.inf
        return number(0 if statement.op == "add" else lowest, self.code.element(statement.buffer), width)

    def _sums(self, statement: Assign, summed: list[Expr], points: list[Point], starts: list[Val]) -> list[Val]:
        """Each start, combined with the statement's value over the summed axes at that point."""
        code, op, size = self.code, statement.op, len(points)
        if not summed:
            return [code.operation(op, v, self._term(statement, p)) for v, p in zip(starts, points, strict=True)]
        if points[0].lane not in summed:
            summed = sorted(summed, key=lambda index: min(extent(index), LONG_SUM))
        last = summed[-1]
        stride = points[0].width if last == points[0].lane else 1
        turns, chains, unrolled = -(-extent(last) // stride), 1, 1
        if self.tiling.hot and not last.value.limit:
            chains = max(1, min(CHAINS // size, math.isqrt(turns)))
            small = turns * size * (operations(statement.value) + 1) <= 48
            unrolled = turns if small else chains * (2 if size * chains <= 12 else 1)

        def accumulate(at: Coordinates, count: int, sums: list[Val]) -> list[Val]:
            sums = list(sums)
            if counter := at[last][0]:
                self.prefetcher.results(points, last, counter)
            for turn, offset in enumerate(range(0, count, stride)):
                if counter:
                    self.prefetcher.operands(statement, points, {index: at[index] for index in summed}, last, offset)
                for slot, point in enumerate(points, turn % chains * size):
                    here = replace(point, at=point.at | {index: at[index] for index in summed}).moved(last, offset)
                    if last == here.lane:
                        here = replace(here, valid=min(stride, count - offset))
                    total = code.operation(op, sums[slot], self._term(statement, here))
                    is_short = last == here.lane and here.valid < stride
                    sums[slot] = code.select(code.mask(here), total, sums[slot]) if is_short else total
            return sums

        def enter(depth: int, at: Coordinates, sums: list[Val]) -> list[Val]:
            if summed[depth] == last:
                return self._chunks(last, unrolled * stride, at, sums, accumulate)
            return self._chunks(summed[depth], 1, at, sums, lambda inner, _, values: enter(depth + 1, inner, values))

        sums = enter(0, points[0].at, starts + [self._nothing(statement, points[0].width)] * (size * (chains - 1)))
        while len(sums) > size:
            pairs = zip(sums[:size], sums[size : 2 * size], strict=True)
            sums = sums[2 * size :] + [code.operation(op, a, b) for a, b in pairs]
        return sums
