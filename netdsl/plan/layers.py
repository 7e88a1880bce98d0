"""Where each layer's values are kept during a pass, and how they follow from its net input."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property, partial

import numpy as np

from netdsl.formula import Expr, Value, call, const, equal, leaf, lift, rewrite, where, without_surrogates
from netdsl.graph.wiring import Layer, Read, Tensor, Wiring
from netdsl.ir import Block, Buffer, Statement, axis, fill, loop, put
from netdsl.plan.arrays import Arrays
from netdsl.plan.fields import Field, Frame, Grid, Weights

LayerReader = Callable[[str, Expr, Expr], Expr]  # a layer's unit, at a delay


@dataclass(eq=False, repr=False)
class LayerValues:
    """The buffers of all layers, for a tile of rows and a run of time steps.

    `rest` clears the past, and `advance` makes these steps the past.
    """

    wiring: Wiring
    weights: Weights
    rows: int = 1
    steps: int = 1
    _: KW_ONLY
    uneven: bool = False  # only `length` of the steps are run
    taped: bool = False  # settling keeps every sweep, for backpropagation
    training: bool = False  # units drop out, and the name `training` is 1
    hold: bool = False  # visible layers stay at the pattern that they are given
    forcing: bool = False  # delayed outputs are read from their targets
    by_spikes: bool = False  # with one step at a time and no gradient, sparse links visit only the units that fire
    history: Mapping[str, int] | None = None  # more of the past than the links need
    switches: Mapping[str, Buffer] = field(default_factory=dict)  # for some layers, units turned off at run time
    precision: float = 1e-6  # a change this small counts as none
    seed: int = 0

    def __post_init__(self) -> None:
        self.length = Buffer("length", integer=True, initial=self.steps, bounds=(-np.inf, self.steps))
        self.t, self.r = axis(self.steps, self.length[()] if self.uneven and self.steps > 1 else None), axis(self.rows)
        # Of each row's own sequence. Only a reversed read needs them, and its sequences fit in one run of steps.
        self.lengths = Buffer("lengths", (self.rows,), integer=True, initial=self.steps, bounds=(-np.inf, self.steps))
        self.frame = Frame((self.t, self.r), (self.steps, self.rows))
        self.depth = {name: max(depth, (self.history or {}).get(name, 0)) for name, depth in self.wiring.depths.items()}
        self.values = {name: self._timeline(layer, name) for name, layer in self.wiring.layers.items()}
        self.pasts = self.values | {
            layer.name: self._timeline(layer, f"{layer.name}.forced")
            for layer in self.wiring.outputs
            if self.forcing and self.depth[layer.name]
        }
        self.inputs = {
            layer.name: self.post(layer.name) if self._is_plain_input(layer) else self._field(layer, "given")
            for layer in self.wiring.inputs
        }
        self.targets = {layer.name: self._field(layer, "target") for layer in self.wiring.outputs}
        self.key = self.frame.field("key", integer=True).first  # of the random numbers of one row at one step
        self.nets: dict[str, Field] = {}
        self.traces: list[Buffer] = []  # what local rules remember from step to step

    def read(self, name: str, unit: Expr, delay: Value = 0) -> Expr:
        now = self.t + self.depth[name]
        present, past = self.values[name][now - delay, self.r, unit], self.pasts[name][now - delay, self.r, unit]
        return where(equal(delay, 0), present, past)

    def read_reversed(self, name: str, unit: Expr, delay: Value = 0) -> Expr:
        """A step past the end of its sequence reads itself, so that no two steps read the same one."""
        length = self.lengths[self.r]
        own = where(self.t < length, call("max", length - 1 - self.t, 0), self.t)
        mirrored = own if self.uneven and self.steps > 1 else self.steps - 1 - self.t
        timeline = self.values if lift(delay).is_const(0) else self.pasts
        return timeline[name][mirrored + self.depth[name] - delay, self.r, unit]

    def post(self, name: str) -> Field:
        return Field.of(self.wiring.layers[name].shape, partial(self.read, name))

    @property
    def rest(self) -> Block:
        block: Block = [fill(buffer, 0.0) for buffer in self.traces]
        for name, buffer in self.pasts.items():
            if self.depth[name]:
                layer = self.wiring.layers[name]
                grid = Grid(layer.shape)
                block.append(put(buffer[axis(self.depth[name]), self.r, grid.position], self.start(layer, grid)))
        return block

    @property
    def advance(self) -> Block:
        return [*self.shifts.values()]

    @cached_property
    def shifts(self) -> dict[Buffer, Statement]:
        found = {}
        for name, buffer in self.pasts.items():
            if self.depth[name]:
                past, unit = axis(self.depth[name]), axis(buffer.shape[-1])
                (found[buffer],) = loop(
                    past, [put(buffer[past, self.r, unit], buffer[past + self.steps, self.r, unit])]
                )
        return found

    def start(self, layer: Layer, grid: Grid) -> Expr:
        return self.lesioned(layer, grid, grid.pick(np.asarray(layer.start, float)))

    def lesioned(self, layer: Layer, grid: Grid, value: Expr) -> Expr:
        flags = np.asarray(layer.off, float)
        if layer.name in self.switches:
            value = where(self.switches[layer.name][grid.position], 0.0, value)
        return where(grid.pick(flags.reshape(layer.shape) if flags.ndim else flags), 0.0, value)

    def biased(self, layer: Layer, block: Block) -> Field:
        """A new net input that holds the bias."""
        net, bias = self._field(layer, "net"), layer.bias and self.weights.field(layer.bias)
        grid = self.grid(layer)
        block.append(put(grid[net], grid[bias] if bias else 0.0))
        return net

    def grid(self, layer: Layer) -> Grid:
        return Grid(layer.shape, [self.weights.field(layer.bias).index] if layer.bias else [])

    def activated(
        self, layer: Layer, net: Field | None, read: LayerReader, arrays: Arrays, progress: Value = 1.0
    ) -> tuple[Grid, Expr]:
        """The layer's value on a grid, from its net input or, for a formula layer, from the layers that it reads."""

        def bound(node: Expr) -> Value | None:
            if node.op == "name":
                return (
                    leaf(net) if node.value == "net" else float(self.training) if node.value == "training" else progress
                )
            if isinstance(node.value, Tensor):
                return leaf(self.weights.field(node.value))
            if isinstance(found := node.value, Read):
                reader, source = self.read_reversed if found.is_reversed else read, found.units.layer
                return leaf(Field(found.units.indices(), lambda unit: reader(source, unit, const(found.delay))))
            return None

        assert layer.formula is not None
        formula = arrays.elementwise(rewrite(layer.formula if self.taped else without_surrogates(layer.formula), bound))
        grid = arrays.grid(formula, layer.shape, *([self.weights.field(layer.bias)] if layer.bias else []))
        return grid, self._thinned(layer, grid, arrays.at(formula, grid))

    def _thinned(self, layer: Layer, grid: Grid, value: Expr) -> Expr:
        """The value after dropout and lesions."""
        if self.training and layer.dropout:
            key = call("mix", call("mix", self.layer_key(layer.name), -1), -2)
            is_kept = call("uniform", call("mix", key, grid.position)) >= layer.dropout
            value = value * where(is_kept, 1 / (1 - layer.dropout), 0.0)
        return self.lesioned(layer, grid, value)

    def layer_key(self, name: str) -> Expr:
        return call("mix", self.key, list(self.wiring.layers).index(name))

    def _timeline(self, layer: Layer, name: str) -> Buffer:
        return Buffer(
            name, (self.depth[layer.name] + self.steps, self.rows, layer.size), scratch=True, family=layer.name
        )

    def _field(self, layer: Layer, part: str) -> Field:
        return self.frame.field(f"{layer.name}.{part}", layer.shape, layer.name)

    def _is_plain_input(self, layer: Layer) -> bool:
        is_thinned = np.any(layer.off) or layer.name in self.switches or (self.training and layer.dropout)
        return layer.role == "input" and not is_thinned
