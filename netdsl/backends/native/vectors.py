"""What goes in the vector lanes: for each family of buffers a dimension, and for each nest an axis."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass, field

from netdsl.backends.native.forms import form_of
from netdsl.backends.native.nests import Changes, Nest
from netdsl.formula import Expr, remembered
from netdsl.ir import Assign, Buffer, affine, axes_of, extent, loads

# Rough costs, in issue slots for one vector.
OPERATIONS = {"exp": 12, "sigmoid": 18, "tanh": 20, "log": 25, "div": 6, "sqrt": 9, "sin": 20, "cos": 20, "mix": 9}
TRANSPOSE = 6
LISTED = 0.6  # for each lane that is loaded from the place that a table gives
MOST_SUMS = 12  # vectors that can stay in registers on any processor


@dataclass
class Lanes:
    """How a nest uses vectors: across `axis`, or for some statements along an axis that they sum over."""

    cost: float
    axis: Expr | None
    along: dict[Assign, Expr] = field(default_factory=dict)
    packs: list[Expr] = field(default_factory=list)  # loads that are worth a transposed copy first


class Orientation:
    """Which dimension of each buffer is contiguous, counted from the last."""

    def __init__(self, lanes: int, changes: Changes) -> None:
        self.lanes, self.changes = lanes, changes
        self.choices: dict[Hashable, int] = {}

    def inner(self, buffer: Buffer) -> int:
        rank = len(buffer.shape)
        chosen = rank + self.choices.get(buffer.family or buffer, -1)
        if not buffer.external and chosen >= 0 and buffer.shape[chosen] > 1:
            return chosen
        return max((d for d, size in enumerate(buffer.shape) if size > 1), default=0)

    def is_contiguous(self, load: Expr, index: Expr) -> bool:
        return _unit_steps(load).get(index) == self.inner(load.value)

    def is_listed(self, load: Expr, index: Expr) -> bool:
        """Whether an axis moves a load only by running along tables of its places, which have a row for each sum."""
        tables = [inner for inner in loads(load)[1:] if index in axes_of(inner)]
        are_rows = all(t.value.constant and len(t.args) > 1 and self.is_contiguous(t, index) for t in tables)
        return bool(tables) and are_rows and not any(index in affine(position)[0] for position in load.args)

    def width(self, count: int) -> int:
        return min(self.lanes, 1 << (count - 1).bit_length())

    def vectors(self, index: Expr | None) -> int:
        return -(-extent(index) // self.lanes) if index else 1

    def choose(self, nests: list[Nest]) -> None:
        """Choose each family's dimension by coordinate descent, from two starts: units in the lanes, and rows."""
        users: dict[Hashable, list[Nest]] = {}
        options: dict[Hashable, set[int]] = {}
        families: dict[Nest, list[Hashable]] = {nest: [] for nest in nests}
        for nest in nests:
            for buffer in dict.fromkeys(load.value for load in nest.accesses()):
                wide = {d - len(buffer.shape) for d, size in enumerate(buffer.shape) if size > 1}
                if len(wide) > 1 and not buffer.external:
                    family = buffer.family or buffer
                    options.setdefault(family, set()).update(wide)
                    if family not in families[nest]:
                        families[nest].append(family)
                        users.setdefault(family, []).append(nest)
        known: dict[tuple[int, tuple[int, ...]], float] = {}
        numbers: dict[Hashable, int] = {}
        kinds = {nest: numbers.setdefault(self._kind(nest, families[nest]), len(numbers)) for nest in nests}

        def cost(some: list[Nest]) -> float:
            keys = [(kinds[nest], tuple(self.choices[family] for family in families[nest])) for nest in some]
            for nest, key in zip(some, keys, strict=True):
                if key not in known:
                    known[key] = self.best(nest).cost * nest.trips
            return sum(known[key] for key in keys)

        def descend(start: int) -> tuple[float, dict[Hashable, int]]:
            self.choices = dict.fromkeys(options, start)
            # Twice over, and weights first: layers are the families named by strings.
            for family in [*sorted(options, key=lambda family: isinstance(family, str))] * 2:
                costs = {}
                for choice in (self.choices[family], *sorted(options[family])):
                    self.choices[family] = choice
                    costs[choice] = cost(users[family])
                self.choices[family] = min(costs, key=costs.__getitem__)
            return cost(nests), self.choices

        self.choices = min(descend(-1), descend(-2), key=lambda outcome: outcome[0])[1]

    def _kind(self, nest: Nest, families: list[Hashable]) -> Hashable:
        """The same for nests that cost the same, given the same choice for each of their families in turn."""
        text, buffers = form_of(nest)
        places = {family: place for place, family in enumerate(families)}
        changing = (buffer in self.changes.written[index] for buffer in buffers for index in nest.bound)
        return text, *(places.get(buffer.family or buffer) for buffer in buffers), *changing

    def best(self, nest: Nest) -> Lanes:
        out = nest.statements[0].out
        usable = [i for i in nest.axes if not i.value.limit and (nest.independent or i in _unit_steps(out))]
        return min((self._priced(nest, index) for index in (*usable, None)), key=lambda lanes: lanes.cost)

    def _priced(self, nest: Nest, lane: Expr | None) -> Lanes:
        points = math.prod(map(extent, nest.axes))
        vectors = points // (extent(lane) if lane else 1) * self.vectors(lane)
        width = self.width(extent(lane)) if lane else 1
        lanes, outs = Lanes(0, lane), {s.out for s in nest.statements}
        written = {out.value for out in outs}
        if lane:
            lanes.cost += sum(vectors * width * 3 for out in outs if not self.is_contiguous(out, lane))
        for statement in nest.statements:
            summed, work = nest.summed(statement), operations(statement.value) + 1
            terms = math.prod(map(extent, summed))
            read = [load for load in operands(statement.value) if load not in outs]
            cost, packs = float(vectors * terms * work), []
            if len(nest.axes) == 1 and vectors > MOST_SUMS and vectors * terms > 1000:
                cost *= 1.5  # a large matrix read in strips, against the order of memory, is slow to fetch
            if summed and len(nest.axes) > 1 and self.vectors(lane) == 1:
                cost *= 1.3  # each scalar that is loaded serves just one vector
            for load in read:
                if lane and lane in axes_of(load) and not self.is_contiguous(load, lane):
                    own = [index for index in axes_of(load) if index not in nest.bound]
                    size = math.prod(map(extent, own)) // extent(lane) * self.vectors(lane)
                    each = TRANSPOSE if any(self.is_contiguous(load, index) for index in own) else width * 2
                    if summed and size == vectors * terms and self.is_listed(load, lane):  # no value is read twice
                        cost += size * width * LISTED
                    elif (summed or size * 4 <= vectors) and load.value not in written:
                        cost += size * (each + 2) / self.changes.steady_turns(nest, load)
                        packs.append(load)
                    else:
                        cost += vectors * terms * (width * 2 if summed else each)
            for index in summed:
                if not index.value.limit and all(index not in axes_of(a) or self.is_contiguous(a, index) for a in read):
                    # Each result needs its own sum across lanes, which is cheaper when several share the shuffles.
                    gather = 3 + 3 * math.log2(self.width(extent(index))) * vectors / points
                    other = points * (terms // extent(index) * self.vectors(index) * work * 1.1 + gather)
                    if other < cost:
                        cost, packs, lanes.along[statement] = other, [], index
            lanes.cost += cost
            lanes.packs += packs
        return lanes


@remembered
def operations(expr: Expr) -> int:
    """The arithmetic in a value, apart from its indices. A product folds into the sum that follows it."""
    return sum(OPERATIONS.get(node.op, node.op != "mul") for node in _outside_loads(expr) if node.op != "load")


@remembered
def operands(expr: Expr) -> list[Expr]:
    return [node for node in _outside_loads(expr) if node.op == "load"]


def _outside_loads(expr: Expr) -> list[Expr]:
    found: dict[Expr, None] = {}
    pending = [expr]
    while pending:
        if (node := pending.pop()) not in found and (node.args or node.op == "load"):
            found[node] = None
            pending += () if node.op == "load" else node.args
    return list(found)


@remembered
def _unit_steps(load: Expr) -> dict[Expr, int]:
    """The axes that move a load along just one dimension, an element at a time, with that dimension."""
    opaque = {index for inner in loads(load)[1:] for index in axes_of(inner)}
    steps = {}
    for dimension, position in enumerate(load.args):
        others = {index for d, other in enumerate(load.args) if d != dimension for index in axes_of(other)}
        for term, factor in affine(position)[0].items():
            if term.op == "axis" and factor == 1 and term not in others and term not in opaque:
                steps[term] = dimension
    return steps
