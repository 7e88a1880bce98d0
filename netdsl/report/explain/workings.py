"""The lines of a calculation, with what each depends on, so that they can be gone through backwards."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from netdsl.formula import ACROSS, REDUCTIONS, Expr, call, const, derivative, equal, rewrite
from netdsl.graph.wiring import Layer, Read, Shape, Tensor
from netdsl.report.explain.document import Line, Section
from netdsl.report.explain.maths import Quantity, tidied, total, value_of

GUARD = 1e-12  # a floor this low only keeps a divisor from 0, and is left out where it is not reached

Index = tuple[int, ...]
Binding = Callable[[Expr, int], Expr]  # a name or a leaf of a layer's formula, at a flat position in its own shape


@dataclass(eq=False)
class Step:
    """A quantity as a sum of terms. `gradient` is the engine's ∂E/∂quantity, where it keeps one."""

    quantity: Quantity
    terms: Sequence[Expr]
    gradient: float | None = None
    stated: list[tuple[Quantity, Expr]] | None = None  # the slopes, where the terms' own derivatives would mislead
    net: Quantity | None = None  # of a unit's value

    def slopes(self) -> list[tuple[Quantity, Expr]]:
        if self.stated is not None:
            return self.stated
        own = {self.terms[0]: self.quantity.symbol} if len(self.terms) == 1 and self.terms[0].args else {}
        found = [(used, derivative(term, used.symbol)) for term in self.terms for used in term.leaves()]
        return [(used, tidied(rewrite(slope, own.get))) for used, slope in found if not slope.is_const(0)]


@dataclass
class Workings:
    sections: list[Section] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)

    def begin(self, title: str, *notes: str) -> None:
        self.sections.append(Section(title, list(filter(None, notes))))

    def state(self, quantity: Quantity, formula: Expr | None = None, note: str = "") -> Expr:
        """A line that no gradient passes through."""
        self.sections[-1].lines.append(Line(quantity, formula, note))
        return quantity.symbol

    def work(self, step: Step, note: str = "") -> Expr:
        self.steps.append(step)
        return self.state(step.quantity, total(step.terms), note)

    def aside(self, kind: str, of: str, when: str, terms: Sequence[Expr]) -> Expr:
        """A part of a formula that is worth a line of its own."""
        return self.work(Step(Quantity(kind, of, value_of(total(terms)), when), terms))

    def extreme(self, op: str, of: str, when: str, terms: Sequence[Expr]) -> Expr:
        """The `max` or the `min`. Those that tie for it share its gradient."""
        whole = total(terms, op)
        quantity = Quantity(op, of, value_of(whole), when)
        tied = [term for term in terms if value_of(term) == quantity.value]
        slopes = [(used, slope * (1 / len(tied))) for used, slope in Step(quantity, tied).slopes()]
        return self.work(Step(quantity, [whole], stated=slopes))


class Spelling:
    """A formula over whole layers, as one unit's formula. What looks across units gets its own lines, once."""

    def __init__(self, workings: Workings, layer: Layer, of: str, when: str, bind: Binding) -> None:
        self.workings, self.layer, self.of, self.when, self.bind = workings, layer, of, when, bind
        self._asides: dict[Expr, Expr] = {}
        self._best: dict[Expr, tuple[Expr, int]] = {}

    def for_unit(self, formula: Expr, unit: int) -> Expr:
        return tidied(self.at(formula, tuple(map(int, np.unravel_index(unit, self.layer.shape)))))

    def shape(self, node: Expr) -> Shape:
        if isinstance(node.value, Read | Tensor):
            return node.value.units.shape if isinstance(node.value, Read) else node.value.shape
        if node.op == "name" and node.value != "progress":
            return self.layer.shape
        return () if node.op in REDUCTIONS else np.broadcast_shapes(*map(self.shape, node.args))

    def at(self, node: Expr, index: Index) -> Expr:
        if node.op in ("name", "leaf"):
            return self.bind(node, position(index, self.shape(node)))
        if node.op in REDUCTIONS:
            return self._reduced(node)
        if node.op in ACROSS:
            return self._across(node, index)
        args = [self.at(arg, index) for arg in node.args]
        if node.op == "lt" and args[0].op == "random":
            of = self.of + (str(list(index)) if self.layer.size > 1 else "")
            return call("draw", self.workings.aside("p", of, self.when, [tidied(args[1])]))
        if node.op == "max" and args[0].op == "const" and 0 < args[0].value <= GUARD < value_of(args[1]):
            return args[1]
        return call(node.op, *args) if args else node

    def _all(self, node: Expr) -> list[Expr]:
        return [tidied(self.at(node, index)) for index in np.ndindex(self.shape(node))]

    def _label(self) -> str:
        return f"{self.of} #{len(self._asides) + 1}" if self._asides else self.of

    def _reduced(self, node: Expr) -> Expr:
        if node not in self._asides:
            terms, workings = self._all(node.args[0]), self.workings
            if node.op in ("largest", "smallest"):
                found = workings.extreme("max" if node.op == "largest" else "min", self._label(), self.when, terms)
            else:
                found = workings.aside("sum", self._label(), self.when, terms) / (
                    len(terms) if node.op == "mean" else 1
                )
            self._asides[node] = found
        return self._asides[node]

    def _across(self, node: Expr, index: Index) -> Expr:
        (net,) = node.args
        if node not in self._best:
            values = [value_of(term) * (-1 if node.op == "nearest" else 1) for term in self._all(net)]
            self._best[node] = const(max(values)), int(np.argmax(values))
        best, first = self._best[node]
        if node.op == "softmax":
            powers = call("exp", net - (best if abs(best.value) > 20 else 0.0))  # a shift changes nothing but size
            return self.at(powers / call("sum", powers), index)
        wins = equal(self.at(net, index), self._reduced(call("largest" if node.op == "winner" else "smallest", net)))
        return (
            const(0.0) if value_of(wins) == 1 and position(index, self.shape(net)) != first else wins
        )  # a tie is lost


def position(index: Index, shape: Shape) -> int:
    """Where an index falls in an array that is broadcast to fit it."""
    flat = 0
    for size, along in zip(shape, ((0,) * len(shape) + index)[len(index) :], strict=True):
        flat = flat * size + (along if size > 1 else 0)
    return flat
