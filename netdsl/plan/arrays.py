"""Formulas over whole layers, as statements: broadcasting, and the operations that work along axes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.formula import ACROSS, REDUCTIONS, Expr, call, const, equal, leaf, rewrite, where
from netdsl.formula.shapes import Geometry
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
            if node not in done and (isinstance(node.value, Geometry) or node.op in REDUCTIONS + ACROSS):
                done[node] = self._operation(node.op, node.value, [rewrite(arg, change) for arg in node.args])
            return done.get(node)

        done: dict[Expr, Expr] = {}
        return rewrite(expr, change)

    def at(self, expr: Expr, grid: Grid) -> Expr:
        """An elementwise formula's value at a point of the grid."""

        def change(node: Expr) -> Expr | None:
            if node.op == "random":
                assert self.key is not None
                return with_draws(node, self.key, grid.position)
            return grid[node.value] if node.op == "leaf" else None

        return rewrite(expr, change)

    def stored(self, expr: Expr, name: str, shape: Shape | None = None) -> Expr:
        if expr.op == "leaf" and shape in (None, expr.value.shape):
            return expr
        grid = self.grid(expr, shape)
        field = self._field(name, grid.shape)
        self.block.append(put(grid[field], self.at(expr, grid)))
        return leaf(field)

    def _field(self, name: str, shape: Shape) -> Field:
        return self.frame.field(f"{self.family}.{name}", shape, self.family)

    def _operation(self, op: str, geometry: Geometry | None, args: list[Expr]) -> Expr:
        if geometry is None:  # over the whole of its argument
            space = self.grid(args[0]).shape
            geometry = Geometry.along(space, range(len(space)), ())
        match op:
            case "arange":
                return leaf(Field.of(geometry.shape, lambda position: position * 1.0))
            case "reshape":
                return _reshaped(self.stored(args[0], op, geometry.space).value, geometry.shape)
            case "concat":
                return self._joined(geometry, args)
            case "einsum":
                return self._contracted(geometry, args)
            case _ if op in ACROSS:
                return self._across(op, geometry, self.stored(args[0], op, geometry.space))
        return self._reduced(op, geometry, args[0], geometry.shape)

    def _reduced(self, op: str, geometry: Geometry, expr: Expr, shape: Shape, passive: bool = False) -> Expr:
        if op == "smallest":
            return -self._reduced("largest", geometry, -expr, shape, passive)
        if op == "largest" and not passive:
            # The gradient goes to the term that equals the result. Computed again, it might round differently.
            expr = self.stored(expr, "compared", geometry.space)
        result = self._field(op, geometry.reduced)
        grid = self.grid(expr, geometry.space, result)
        self.block.append(put(Grid(result.shape)[result], -math.inf if op == "largest" else 0.0))
        out, value = grid[result], self.at(expr, grid)
        self.block.append(raise_to(out, value, passive) if op == "largest" else add(out, value, grid.axes))
        return _reshaped(result, shape) * (result.index.size / math.prod(grid.shape) if op == "mean" else 1.0)

    def _across(self, op: str, geometry: Geometry, net: Expr) -> Expr:
        def reduced(op: str, expr: Expr, passive: bool = True) -> Expr:
            return self._reduced(op, geometry, expr, geometry.reduced, passive)

        if op == "softmax":
            # Softmax ignores a shift, and exp cannot overflow at or below zero.
            shifted = net - reduced("largest", net)
            powers = self.stored(call("exp", shifted), "powers")
            total = reduced("sum", powers, passive=False)
            self.log_softmax[net] = shifted - self.stored(call("log", total), "log_sum")
            return powers * self.stored(1.0 / total, "scale")
        score = net if op == "winner" else -net
        unit = leaf(Field.of(net.value.shape, lambda position: position))
        return equal(unit, reduced("smallest", where(equal(score, reduced("largest", score)), unit, math.inf)))

    def _joined(self, geometry: Geometry, args: list[Expr]) -> Expr:
        result, (axis,) = self._field("concat", geometry.shape), geometry.axes
        ends = np.cumsum([shape[axis] for shape in geometry.operands])
        for arg, index in zip(args, np.split(result.index, ends[:-1], axis), strict=True):
            grid = self.grid(arg, index.shape, part := Field(index, result.load))
            self.block.append(put(grid[part], self.at(arg, grid)))
        return leaf(result)

    def _contracted(self, geometry: Geometry, args: list[Expr]) -> Expr:
        """One sum of products, as a link is, so that the back end tiles it in the same way."""
        grid, product, rank = Grid(geometry.space, flat=False), const(1.0), len(geometry.space)
        for arg, shape, labels in zip(args, geometry.operands, geometry.labels, strict=True):
            field = self.stored(arg, "operand", shape).value
            product *= grid[Field(_aligned(field.index, labels, rank), field.load)]
        result = self._field("einsum", geometry.reduced)
        # Zeroed over the same axes, so that the two statements fuse.
        self.block += [put(grid[result], 0.0), add(grid[result], product, grid.axes)]
        return _reshaped(result, geometry.shape)


def with_draws(expr: Expr, key: Expr, position: Expr) -> Expr:
    """The formula with each `random()` as a hash of the key, the number of the call and the unit's position."""

    def drawn(node: Expr) -> Expr | None:
        if node.op != "random":
            return None
        return call("uniform", call("mix", call("mix", key, -1 - node.value) if node.value else key, position))

    return rewrite(expr, drawn)


def _fields(expr: Expr) -> list[Field]:
    return [found for found in expr.leaves() if isinstance(found, Field)]


def _reshaped(field: Field, shape: Shape) -> Expr:
    return leaf(Field(field.index.reshape(shape), field.load))


def _aligned(array: NDArray[Any], labels: tuple[int, ...], rank: int) -> NDArray[Any]:
    """The array with each of its axes moved to its label's place among `rank` axes. A repeated label is a diagonal."""
    places = tuple(
        np.arange(size).reshape([-1, *[1] * (rank - 1 - label)])
        for size, label in zip(array.shape, labels, strict=True)
    )
    return np.asarray(array[places])
