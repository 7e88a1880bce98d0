"""A formula over whole layers, spelt out as the formula of one unit."""

from __future__ import annotations

import math
from collections.abc import Callable
from itertools import product

import numpy as np

from netdsl.formula import ACROSS, REDUCTIONS, Expr, call, const, equal
from netdsl.formula.evaluate import evaluate
from netdsl.formula.shapes import Geometry
from netdsl.graph.wiring import Layer, Read, Shape, Tensor
from netdsl.plan.arrays import with_draws
from netdsl.report.explain.maths import Quantity, tidied, total, value_of
from netdsl.report.explain.workings import Workings

GUARD = 1e-12  # a floor this low only keeps a divisor from 0, and is left out where it is not reached

Index = tuple[int, ...]
Binding = Callable[[Expr, int], Expr]  # a name or a leaf of a layer's formula, at a flat position in its own shape


class Spelling:
    """What looks across units gets its own lines, once. So does a random draw, if `key` says which the engine made."""

    def __init__(
        self, workings: Workings, layer: Layer, of: str, when: str, bind: Binding, key: Expr | None = None
    ) -> None:
        self.workings, self.layer, self.of, self.when, self.bind, self.key = workings, layer, of, when, bind, key
        self._asides: dict[tuple[Expr, Index], Expr] = {}
        self._numbers: dict[Expr, int] = {}  # of the parts that have lines, in the order of their first
        self._best: dict[tuple[Expr, Index], tuple[Expr, Index]] = {}

    def for_unit(self, formula: Expr, unit: int) -> Expr:
        index = _index(unit, self.layer.shape)
        if formula.op == "einsum":  # the unit's own line will do for the sum
            return total(self._terms(formula, _group(formula.value, position(index, formula.value.shape))))
        if formula.op == "lt" and formula.args[0].op == "random":
            of = self.of + (str(list(index)) if self.layer.size > 1 else "")
            chance = tidied(self._at(formula.args[1], index, self.layer.shape))
            return call("draw", self.workings.aside("p", of, self.when, [chance]))
        return tidied(self._at(formula, index, self.layer.shape))

    def shape(self, node: Expr) -> Shape:
        if isinstance(node.value, Read | Tensor | Geometry):
            return node.value.units.shape if isinstance(node.value, Read) else node.value.shape
        if node.op in REDUCTIONS + ACROSS:
            return self._geometry(node).shape
        if node.op == "name" and node.value != "progress":
            return self.layer.shape
        return np.broadcast_shapes(*map(self.shape, node.args))

    def _geometry(self, node: Expr) -> Geometry:
        if isinstance(node.value, Geometry):
            return node.value
        space = self.shape(node.args[0]) or self.layer.shape * any(part.op == "random" for part in node.walk())
        return Geometry.along(space, range(len(space)), space * (node.op in ACROSS))

    def _at(self, node: Expr, index: Index, within: Shape) -> Expr:
        """The formula at an index of the array `within`, to whose shape it is broadcast."""
        if node.op in ("name", "leaf"):
            return self.bind(node, position(index, self.shape(node)))
        if isinstance(node.value, Geometry) or node.op in REDUCTIONS + ACROSS:
            geometry = self._geometry(node)
            return self._along_axes(node, geometry, position(index, geometry.shape))
        if self.key and (kind := _kind_of_draw(node)):
            if (node, index) not in self._asides:
                value = float(evaluate(with_draws(node, self.key, const(position(index, within))), {}))
                drawn = Quantity(kind, self._label(node, index, within), value, self.when)
                self._asides[node, index] = self.workings.state(drawn, None, "drawn afresh at each step")
            return self._asides[node, index]
        args = [self._at(arg, index, within) for arg in node.args]
        if node.op == "max" and args[0].op == "const" and 0 < args[0].value <= GUARD < value_of(args[1]):
            return args[1]
        return call(node.op, *args) if args else node

    def _along_axes(self, node: Expr, geometry: Geometry, place: int) -> Expr:
        """The result at a flat position."""
        if node.op == "arange":
            return const(float(place))
        if node.op in (*REDUCTIONS, "einsum"):
            return self._reduced(node, _group(geometry, place))
        point = _index(place, geometry.space)
        if node.op == "reshape":
            return self._at(node.args[0], point, geometry.space)
        if node.op == "concat":
            (axis,) = geometry.axes
            starts = np.cumsum([0, *(shape[axis] for shape in geometry.operands)])
            part = int(np.searchsorted(starts, point[axis], side="right")) - 1
            inside = (*point[:axis], point[axis] - int(starts[part]), *point[axis + 1 :])
            return self._at(node.args[part], inside, geometry.operands[part])
        return self._across(node, geometry, point)

    def _terms(self, node: Expr, group: Index) -> list[Expr]:
        """At each point of a group, the product of the operands."""
        geometry, terms = self._geometry(node), []
        for point in _points(geometry, group):
            term = const(1.0)
            for arg, shape, labels in zip(node.args, geometry.operands, geometry.labels, strict=True):
                term *= self._at(arg, _index(position(tuple(point[at] for at in labels), shape), shape), shape)
            terms.append(tidied(term))
        return terms

    def _label(self, node: Expr, index: Index, shape: Shape) -> str:
        number = self._numbers.setdefault(node, len(self._numbers) + 1)
        return self.of + f" #{number}" * (number > 1) + str(list(index)) * (math.prod(shape) > 1)

    def _reduced(self, node: Expr, group: Index) -> Expr:
        if (node, group) not in self._asides:
            terms = self._terms(node, group)
            label = self._label(node, group, self._geometry(node).reduced)
            if node.op in ("largest", "smallest"):
                found = self.workings.extreme("max" if node.op == "largest" else "min", label, self.when, terms)
            else:
                found = self.workings.aside("sum", label, self.when, terms) / (len(terms) if node.op == "mean" else 1)
            self._asides[node, group] = found
        return self._asides[node, group]

    def _across(self, node: Expr, geometry: Geometry, point: Index) -> Expr:
        (net,), space, group = node.args, geometry.space, tuple(point[axis] for axis in geometry.kept)
        if (node, group) not in self._best:
            values = [value_of(term) * (-1 if node.op == "nearest" else 1) for term in self._terms(node, group)]
            self._best[node, group] = const(max(values)), _points(geometry, group)[int(np.argmax(values))]
        (best, first), over = self._best[node, group], Geometry.along(space, geometry.axes, geometry.reduced)
        if node.op == "softmax":
            powers = call("exp", net - (best if abs(best.value) > 20 else 0.0))  # a shift changes nothing but size
            return self._at(powers / Expr("sum", (powers,), over), point, space)
        extreme = self._reduced(Expr("largest" if node.op == "winner" else "smallest", (net,), over), group)
        wins = equal(self._at(net, point, space), extreme)
        return const(0.0) if value_of(wins) == 1 and point != first else wins  # a tie is lost


def position(index: Index, shape: Shape) -> int:
    """Where an index falls in an array that is broadcast to fit it."""
    flat = 0
    for size, along in zip(shape, ((0,) * len(shape) + index)[len(index) :], strict=True):
        flat = flat * size + (along if size > 1 else 0)
    return flat


def _index(place: int, shape: Shape) -> Index:
    return tuple(map(int, np.unravel_index(place, shape)))


def _group(geometry: Geometry, place: int) -> Index:
    """Where a reduction's result at a flat position lies along the axes that it keeps."""
    return _index(place, tuple(geometry.space[axis] for axis in geometry.kept))


def _points(geometry: Geometry, group: Index) -> list[Index]:
    """The points of the space that lie there."""
    fixed = dict(zip(geometry.kept, group, strict=True))
    return list(product(*([fixed[axis]] if axis in fixed else range(n) for axis, n in enumerate(geometry.space))))


def _kind_of_draw(node: Expr) -> str | None:
    """`normal()` has become Box and Muller's formula of two uniform draws, which would only be in the way."""
    is_normal = node.op == "mul" and [arg.op for arg in node.args] == ["sqrt", "cos"]
    if is_normal and {part.op for part in node.walk() if not part.args} == {"const", "random"}:
        return "normal"
    return "random" if node.op == "random" else None
