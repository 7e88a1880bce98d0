"""Formulas over whole layers, as statements: broadcasting, reductions, and activations that look across the units."""

from __future__ import annotations

import math

import numpy as np

from netdsl.formula import ACROSS, REDUCTIONS, Expr, call, equal, leaf, rewrite, where
from netdsl.graph.wiring import Layer, Shape
from netdsl.ir import Block, add, put, raise_to
from netdsl.plan.fields import Field, Frame, Grid


class Arrays:
    """Lowers formulas whose leaves are fields, adding to `block` whatever must be computed first."""

    def __init__(self, frame: Frame, block: Block, layer: Layer, key: Expr | None = None) -> None:
        self.frame, self.block, self.family, self.units = frame, block, layer.name, layer.shape
        self.key = key  # of the random numbers, if the formulas may hold any
        self.log_softmax: dict[Expr, Expr] = {}  # by argument: exact where the softmax itself underflows

    def grid(self, expr: Expr, shape: Shape | None = None, *others: Field) -> Grid:
        fields = [*others, *_fields(expr)]
        if shape is None:
            shape = np.broadcast_shapes(*(field.shape for field in fields))
            if not shape and any(node.op == "random" for node in expr.walk()):  # as in `softmax(random())`
                shape = self.units
        return Grid(shape, (field.index for field in fields))

    def elementwise(self, expr: Expr) -> Expr:
        """The same formula, with every part that looks at other units computed into a field."""

        def change(node: Expr) -> Expr | None:
            if node.op in REDUCTIONS:
                return self._reduced(node.op, self.elementwise(node.args[0]))
            if node.op in ACROSS:
                return self._across(node.op, self.stored(self.elementwise(node.args[0]), node.op))
            return None

        return rewrite(expr, change)

    def at(self, expr: Expr, grid: Grid) -> Expr:
        """An elementwise formula's value at a point of the grid."""

        def change(node: Expr) -> Expr | None:
            if node.op == "random":
                assert self.key is not None
                key = call("mix", self.key, -1 - node.value) if node.value else self.key
                return call("uniform", call("mix", key, grid.position))
            return grid[node.value] if node.op == "leaf" else None

        return rewrite(expr, change)

    def stored(self, expr: Expr, name: str) -> Expr:
        if expr.op == "leaf":
            return expr
        grid = self.grid(expr)
        field = self.frame.field(f"{self.family}.{name}", grid.shape, self.family)
        self.block.append(put(grid[field], self.at(expr, grid)))
        return leaf(field)

    def _reduced(self, op: str, expr: Expr, passive: bool = False) -> Expr:
        if op == "smallest":
            return -self._reduced("largest", -expr, passive)
        grid, result = self.grid(expr), self.frame.field(f"{self.family}.{op}", (), self.family)
        out, value = result.first, self.at(expr, grid)
        if op == "largest":
            self.block += [put(out, -math.inf), raise_to(out, value, passive)]
            return leaf(result)
        self.block += [put(out, 0.0), add(out, value, grid.axes)]
        return leaf(result) * (1.0 if op == "sum" else 1 / math.prod(grid.shape))

    def _across(self, op: str, net: Expr) -> Expr:
        if op == "softmax":
            # Softmax ignores a shift, and exp cannot overflow at or below zero.
            shifted = net - self._reduced("largest", net, passive=True)
            powers = self.stored(call("exp", shifted), "powers")
            total = self._reduced("sum", powers)
            self.log_softmax[net] = shifted - self.stored(call("log", total), "log_sum")
            return powers * self.stored(1.0 / total, "scale")
        score = net if op == "winner" else -net
        unit = leaf(Field.of(net.value.shape, lambda position: position))
        best = equal(score, self._reduced("largest", score, passive=True))
        return equal(unit, self._reduced("smallest", where(best, unit, math.inf), passive=True))


def _fields(expr: Expr) -> list[Field]:
    return [found for found in expr.leaves() if isinstance(found, Field)]
