"""One time step of a network: its stages in the order of the schedule."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from netdsl.formats.conversions import laid_out
from netdsl.formats.onnx_file.formulas import Operand, broadcast, computed, constant_operand, spread
from netdsl.formats.onnx_file.graph import BOOL, INTEGER, Graph
from netdsl.formats.onnx_file.links import add_link, nearest_index
from netdsl.formula import Expr
from netdsl.graph.units import unit_levels, weighted_pairs
from netdsl.graph.wiring import Integration, Layer, Read
from netdsl.plan.integration import STAGES, change_of
from netdsl.plan.schedule import phases

if TYPE_CHECKING:
    from netdsl.runtime import Machine


class Step:
    """`pasts` holds each layer's last `depths` steps side by side, the newest first. `rows` is the shape [rows, 1]."""

    def __init__(
        self, machine: Machine, graph: Graph, rows: str, pasts: Mapping[str, str], depths: Mapping[str, int]
    ) -> None:
        self.machine, self.graph, self.rows, self.pasts, self.depths = machine, graph, rows, pasts, depths
        self.wiring = machine.wiring
        self.values: dict[str, str] = {}
        self.reversed: dict[Read, str] = {}  # the values of the reversed reads, which earlier scans have found

    def outputs(self) -> str:
        """ONNX has no errors, so a row with a bad index or `dt` answers NaN."""
        graph, width = self.graph, sum(layer.size for layer in self.wiring.inputs)
        outputs = graph.joined([self.values[layer.name] for layer in self.wiring.outputs])
        for indices in self.wiring.index_inputs:
            values = graph.columns(self.inputs, width, indices.places)
            is_valid = graph("Equal", values, nearest_index(graph, values, indices.lowest, indices.highest))
            outputs = graph("Add", outputs, graph("ReduceSum", graph("Where", is_valid, 0.0, np.nan), [1]))
        for place in self.wiring.time_steps.values():
            is_valid = graph("Greater", graph.columns(self.inputs, width, np.array([place])), 0.0)
            outputs = graph("Add", outputs, graph("Where", is_valid, 0.0, np.nan))
        return outputs

    def run(self, inputs: str, wanted: Collection[str]) -> None:
        """Compute these layers from some input vectors. They include all that they read, unless it is reversed."""
        self.inputs = inputs
        width = sum(layer.size for layer in self.wiring.inputs)
        for layer, places in laid_out(self.wiring.inputs):
            units = np.arange(places.start, places.stop)
            self.values[layer.name] = self._switch_off(layer, self.graph.columns(inputs, width, units))
        for stage in (stage for phase in phases(self.wiring) for stage in phase.stages):
            layers = [self.wiring.layers[name] for name in stage.layers]
            if layers[0].name not in wanted:
                continue
            if stage.integration:
                self._integrate(layers, stage.integration)
            elif stage.by_unit:
                self._by_levels(layers)
            elif layers[0].formula is not None:
                self.values[layers[0].name] = self._activate(layers[0], self._net(layers[0]))

    def next_past(self, name: str) -> str:
        """A layer's delayed values, as the next step will see them."""
        return self.read(name, np.arange(self.wiring.layers[name].size), range(self.depths[name]))

    def read(self, name: str, units: NDArray[Any], delays: Sequence[int]) -> str:
        size = self.wiring.layers[name].size
        now, past = min(delays) == 0, max(delays) > 0
        timeline = self.graph.joined(
            [part[name] for part, needed in ((self.values, now), (self.pasts, past)) if needed]
        )
        chosen = (np.array(delays)[:, None] - (not now)) * size + units.ravel()
        return self.graph.columns(timeline, size * (now + past * self.depths.get(name, 0)), chosen)

    def units(self, read: Read) -> str:
        return self.read(read.units.layer, read.units.indices(), [read.delay])

    def _net(self, layer: Layer, cycle: Sequence[str] = (), outside: str | None = None) -> str:
        """A layer's net input, without the undelayed links from the layers of `cycle`.

        Given that result as `outside`, it adds those links.
        """
        self.graph.label = layer.name
        net = outside
        if net is None:
            bias = self.machine.read(layer.bias) if layer.bias else 0.0
            net = self.graph.constant(spread(bias, layer.shape)[None])
        for link in self.wiring.incoming(layer.name):
            inside = [link.source.layer in cycle and delay == 0 for delay in link.delays]
            taps = [tap for tap, flag in enumerate(inside) if flag == (outside is not None)]
            weights = self.machine.read(link.tensor) if link.tensor else None
            net = add_link(self.graph, net, link, weights, partial(self.read, link.source.layer), taps)
            if link.diffusive:  # each weight also takes its own target away
                _, targets, delays, values = weighted_pairs(link, weights)
                for delay in link.delays:
                    if (layer.name in cycle and delay == 0) == (outside is not None):
                        totals = np.bincount(targets, values * (delays == delay), layer.size)
                        own = self.read(layer.name, np.arange(layer.size), [delay])
                        net = self.graph("Sub", net, self.graph("Mul", own, totals[None]))
        return net

    def _integrate(self, layers: list[Layer], integration: Integration) -> None:
        """Every stage of every step is written out."""
        graph, names = self.graph, [layer.name for layer in layers]
        held = {layer.name: self._net(layer, names) for layer in layers}
        states = {layer: self.read(layer.name, np.arange(layer.size), [1]) for layer in layers if layer.integration}

        def computed_from(trial: Mapping[Layer, str]) -> None:
            self.values |= {layer.name: value for layer, value in trial.items()}
            for layer in (layer for layer in layers if not layer.integration):
                self.values[layer.name] = self._activate(layer, self._net(layer, names, held[layer.name]))

        def moved(start: Mapping[Layer, str], share: float, changes: Mapping[Layer, str]) -> dict[Layer, str]:
            return {layer: graph("Add", start[layer], graph("Mul", changes[layer], share)) for layer in start}

        for _ in range(integration.steps):
            start, changes = states, dict[Layer, str]()
            for along, weight in STAGES[integration.by]:
                computed_from(moved(start, along, changes) if along else start)
                for layer in start:
                    moving = replace(layer, formula=change_of(layer), integration=None)
                    changes[layer] = self._activate(moving, self._net(layer, names, held[layer.name]))
                states = moved(states, weight, changes)
        computed_from(states)

    def _activate(self, layer: Layer, net: str) -> str:
        def leaf(node: Expr) -> Operand:
            if isinstance(read := node.value, Read):
                return Operand(self.reversed[read] if read.is_reversed else self.units(read), read.units.shape)
            if node.op == "leaf":
                return constant_operand(self.graph, self.machine.read(node.value))
            return Operand(net, layer.shape) if node.value == "net" else constant_operand(self.graph, 1.0)

        assert layer.formula is not None
        value = self._switch_off(
            layer, broadcast(self.graph, computed(self.graph, layer.traits.formula, leaf), layer.shape)
        )
        return self.graph("Expand", value, self.rows) if value in self.graph.rowless else value

    def _switch_off(self, layer: Layer, value: str) -> str:
        return self.graph("Where", switched_off(layer), 0.0, value) if np.any(layer.off) else value

    def _by_levels(self, layers: list[Layer]) -> None:
        """Layers whose units feed one another. Each turn of a loop computes them all, and keeps one more level."""
        names, outer = [layer.name for layer in layers], self.graph
        levels = unit_levels(self.wiring, names)
        nets = [self._net(layer, names) for layer in layers]
        self.graph = body = outer.body()
        turn, going, before = body.fresh("level"), body.fresh("going"), [body.fresh("before") for _ in layers]
        self.values.update(zip(names, before, strict=True))
        for layer, net in zip(layers, nets, strict=True):
            value = self._activate(layer, self._net(layer, names, net))
            self.values[layer.name] = body(
                "Where", body("Equal", levels[layer.name], turn), value, self.values[layer.name]
            )
        sizes = [layer.size for layer in layers]
        loop_body = body.finish_body(
            [body.declare(turn, kind=INTEGER), body.declare(going, kind=BOOL)]
            + [body.declare(value, "batch", size) for value, size in zip(before, sizes, strict=True)],
            [body.declare(going, kind=BOOL)]
            + [body.declare(self.values[name], "batch", size) for name, size in zip(names, sizes, strict=True)],
        )
        self.graph = outer
        zeros = [outer("Expand", np.zeros((1, size)), self.rows) for size in sizes]
        count = max(level.max() for level in levels.values()) + 1
        self.values.update(
            zip(names, outer.add_node(len(names), "Loop", count, True, *zeros, body=loop_body), strict=True)
        )


def switched_off(layer: Layer) -> NDArray[Any]:
    return np.broadcast_to(np.ravel(layer.off), layer.size).astype(bool)
