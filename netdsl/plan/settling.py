"""Layers that update one another until nothing changes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.formula import Expr, Value, call, const, equal, where
from netdsl.graph.wiring import Layer, Settle, Shape
from netdsl.ir import HALT, Assign, Block, Buffer, assignments, axis, lookup, loop, put, raise_to
from netdsl.plan.arrays import Arrays
from netdsl.plan.fields import Field, Frame, Grid
from netdsl.plan.irregular import at_unit
from netdsl.plan.layers import LayerValues
from netdsl.plan.links import LinkPlanner

BRIEF = 1000  # so many sweeps need not listen for Ctrl-C
ORDERS = 64  # random orders of the units, which the sweeps take in turn


class Settling:
    """Each row stops at its own fixed point, so its result does not depend on the rows beside it.

    States are updated in place, or with a tape each sweep has its own: `tapes[layer][time, sweep, row, unit]`.
    """

    def __init__(
        self,
        forward: LayerValues,
        group: Settle,
        after: Settling | None = None,  # the same layers have settled once already, and now nothing is held
        starts: Mapping[str, Field] | None = None,  # states to start from, in place of the usual ones
        annealed: bool = True,  # otherwise every sweep is at the last temperature
    ) -> None:
        self.forward, self.group, self.starts, self.annealed = forward, group, starts or {}, annealed
        self.layers = [forward.wiring.layers[name] for name in group.layers]
        # Each layer's bias, and what reaches it from other layers or from the past.
        self.outside: dict[str, Field] = after.outside if after else dict(forward.nets)
        self.holds, self.repeat = not after and (group.clamp or forward.hold), int(after is not None)
        self.taken = Buffer("sweeps", (forward.steps,), integer=True, initial=1, bounds=(1, group.steps))[forward.t]
        self.sweep = axis(group.steps, where(HALT, 0, self.taken) if group.steps > BRIEF else self.taken)
        self.frame = forward.frame
        if forward.taped:
            self.frame = Frame((forward.t, self.sweep, forward.r), (forward.steps, group.steps, forward.rows))
        self.tapes = {layer.name: self._tape(layer.name, layer.shape) for layer in self.layers}
        self.moving = self._tape("moving", ())
        self.changed = self.frame.field("changed").first
        self.is_random = any(layer.traits.is_random for layer in self.layers)
        # 1 for a row that was still changing when the sweeps ran out
        self.restless = const(0.0) if self.is_random or group.steps == 1 else self._at(self.moving, self.taken, 0)
        self.body = [*self._begin(), *loop(self.sweep, self._one_sweep()), *self._end()]

    def orders(self, layer: Layer) -> NDArray[Any] | None:
        """The order of a layer's units in each sweep, to be taken in turn; None if they move all at once."""
        if self.group.update != "async" or not self._feeds_itself(layer):
            return None
        units = np.arange(layer.size)[None]
        if self.group.order == "index":
            return units
        generator = np.random.default_rng([self.forward.seed, layer.size])
        return generator.permuted(units.repeat(min(ORDERS, self.group.steps), 0), axis=1)

    def _tape(self, name: str, shape: Shape) -> Buffer:
        sweeps = self.group.steps + 1 if self.forward.taped else 1
        sizes = (self.forward.steps, sweeps, self.forward.rows, int(np.prod(shape)))
        return Buffer(f"{name}.state", sizes, scratch=True, family=name)

    def _at(self, tape: Buffer, sweep: Value, unit: Value) -> Expr:
        return tape[self.forward.t, sweep if self.forward.taped else 0, self.forward.r, unit]

    def _begin(self) -> Block:
        block: Block = [put(self.taken, self.group.steps), put(self._at(self.moving, 0, 0), 1.0)]
        for layer in self.layers:
            grid = Grid(layer.shape)
            start = self.forward.start(layer, grid)
            if layer.name in self.starts:
                start = grid[self.starts[layer.name]]
            elif layer.role == "visible":
                given = grid[self.forward.inputs[layer.name]]
                start = self.forward.lesioned(layer, grid, where(equal(given, given), given, 0.0))
            block.append(put(self._at(self.tapes[layer.name], 0, grid.position), start))
        return block

    def _end(self) -> Block:
        units = {layer.name: axis(layer.size) for layer in self.layers}
        return [put(self.forward.read(n, u), self._at(self.tapes[n], self.taken, u)) for n, u in units.items()]

    def _one_sweep(self) -> Block:
        block: Block = [put(self.changed, 0.0)]
        deferred: Block = []
        for layer in self.layers:
            if (orders := self.orders(layer)) is not None:
                block += self._unit_by_unit(layer, orders)
            else:
                compute, commit = self._update(layer, 0.0)
                block += compute
                (deferred if self.group.update == "sync" else block).extend(commit)
        block += deferred
        moving = self._at(self.moving, self.sweep + 1, 0)
        if self.is_random:
            return [*block, put(moving, 1.0)]
        some = Buffer("some_moving", scratch=True)[()]
        return [
            *block,
            put(moving, self.changed),
            put(some, 0.0),
            raise_to(some, moving),
            put(self.taken, where(some, self.taken, self.sweep + 1)),
        ]

    def _feeds_itself(self, layer: Layer) -> bool:
        """Otherwise, or if its units compete, a unit at a time is the same as all at once."""
        if layer.traits.couples_units:
            return False
        linked = any(
            link.source.layer == layer.name and 0 in link.delays for link in self.forward.wiring.incoming(layer.name)
        )
        return linked or any(read.units.layer == layer.name for read in self.forward.wiring.reads(layer))

    def _unit_by_unit(self, layer: Layer, orders: NDArray[Any]) -> Block:
        choice = self.sweep - call("quotient", self.sweep, len(orders)) * len(orders) if orders[1:].size else const(0)
        turn, ranks = axis(layer.size), np.argsort(orders, axis=1)
        unit, outer = lookup(orders, [choice, turn]), (*self.frame.axes, self.sweep, turn)
        compute, commit = self._update(layer, Field.of(layer.shape, lambda u: lookup(ranks, [choice, u]) < turn))
        parts: Block = [
            at_unit(statement, unit, outer, self.forward.weights, dense=True) for statement in assignments(compute)
        ]
        parts += [statement.rewritten({commit[-1].out.args[-1]: unit}.get) for statement in commit]
        return loop(turn, parts)

    def _update(self, layer: Layer, done: Field | float) -> tuple[Block, list[Assign]]:
        """Statements that compute a layer's next state, and those that make it the state.

        `done` says which of the layer's own units this sweep has already updated.
        """
        forward, name, order = self.forward, layer.name, self.group.layers

        def read(source: str, unit: Expr, delay: Expr) -> Expr:
            if source not in order or not delay.is_const(0):
                return forward.read(source, unit, delay)
            updated: Value = self.group.update != "sync" and order.index(source) < order.index(name)
            if source == name and isinstance(done, Field):
                updated = done.load(unit)
            return where(updated, *(self._at(self.tapes[source], self.sweep + ahead, unit) for ahead in (1, 0)))

        block: Block = []
        net, unit = None, axis(layer.size)
        if layer.activation is not None:
            net = self.frame.field(f"{name}.net", layer.shape, name)
            block.append(put(net.load(unit), self.outside[name].load(unit)))
            links = LinkPlanner(self.frame, forward.weights, block, in_place=isinstance(done, Field))
            for link in forward.wiring.incoming(name):
                if link.source.layer in order and 0 in link.delays:
                    links.feed(link, partial(read, link.source.layer), net, [link.delays.index(0)])
            final = (forward.t, self.taken - 1, forward.r) if forward.taped else self.frame.axes
            forward.nets[name] = replace(net, load=lambda u, buffer=net.buffer: buffer[(*final, u)])  # type: ignore[misc]
        arrays = Arrays(self.frame, block, layer, call("mix", forward.layer_key(name), self.sweep * 2 + self.repeat))
        progress = self.sweep * (1 / (self.group.steps - 1)) if self.annealed and self.group.steps > 1 else 1.0
        grid, value = forward.activated(layer, net, read, arrays, progress)
        old = self._at(self.tapes[name], self.sweep, grid.position)
        if net and layer.traits.holds_at_zero:
            value = where(equal(grid[net], 0.0), old, value)
        if layer.role == "visible" and self.holds:
            given = grid[forward.inputs[name]]
            value = where(equal(given, given), old, value)
        if layer.role == "visible" and not forward.wiring.incoming(name):
            value = old
        fresh = self.frame.field(f"{name}.next", layer.shape, name)
        block.append(put(grid[fresh], where(self._at(self.moving, self.sweep, 0), value, old)))
        old, new = self._at(self.tapes[name], self.sweep, unit), fresh.load(unit)
        return block, [
            raise_to(self.changed, 1.0 - (abs(new - old) <= forward.precision * (1.0 + abs(old)))),
            put(self._at(self.tapes[name], self.sweep + 1, unit), new),
        ]
