"""Local learning rules: each weight's change from what its own link sees in one forward pass."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.errors import TrainingError
from netdsl.formula import Expr, Value, call, const, equal, leaf, substitute, where
from netdsl.graph.wiring import Layer, Shape, Tensor
from netdsl.ir import Block, add, covers, fill, lookup, put
from netdsl.plan.arrays import Arrays
from netdsl.plan.fields import Field, Grid
from netdsl.plan.forward import Forward
from netdsl.plan.links import Connection, Linker
from netdsl.plan.losses import tensors_of


def lattice_points(shape: Shape, lattice: str) -> NDArray[Any]:
    """Where each unit lies, as [dimension, unit]. A hexagonal map shifts its odd rows by half a unit."""
    points = np.indices(shape, float).reshape(len(shape), -1)
    if lattice == "hex" and len(shape) > 1:
        points[1] += points[0] % 2 / 2
        points[0] *= np.sqrt(3) / 2
    return points


class Rules:
    """`body` prepares what the rules read, and then `sums(tensor)` adds up a tensor's `changes` over rows and steps.

    `names` holds `progress` and `radius`; `options` holds `lattice` and `neighbourhood`.
    """

    def __init__(
        self,
        forward: Forward,
        tensors: Collection[Tensor],
        share: Value,
        has_targets: bool,
        names: Mapping[str, Expr],
        options: Mapping[str, Any],
    ) -> None:
        self.forward, self.share, self.has_targets, self.names, self.options = (
            forward,
            share,
            has_targets,
            names,
            options,
        )
        self.body: Block = []
        self.changes = {
            tensor: forward.weights[tensor].like(f"change.{tensor.key}", scratch=True) for tensor in tensors
        }
        self._terms: dict[Tensor, list[Any]] = {tensor: [] for tensor in tensors}
        self._near: dict[str, Field] = {}
        wiring, linker = forward.wiring, Linker(forward.frame, forward.weights, self.body)
        for link in wiring.links:
            if link.tensor in tensors and link.tensor and not link.tied:
                connection = linker.connection(link, partial(forward.read, link.source.layer))
                self._add(link.tensor, wiring.layers[link.target.layer], connection)
        for layer in wiring.layers.values():
            for tensor in tensors_of(wiring, layer):
                if tensor in tensors and tensor not in forward.weights.of_links and not self._terms[tensor]:
                    field = forward.weights.field(tensor)
                    grid = Grid(layer.shape, [field.index])
                    self._add(tensor, layer, Connection(grid.axes, const(1.0), grid.position, grid[field]))

    def sums(self, tensor: Tensor, clear: bool = True) -> Block:
        terms = self._terms[tensor]
        zero = put(terms[0].out, 0.0) if terms and covers(terms[0].out) else fill(self.changes[tensor], 0.0)
        return [zero, *terms] if clear else list(terms)

    def _add(self, tensor: Tensor, layer: Layer, c: Connection) -> None:
        assert tensor.rule is not None
        forward, needed = self.forward, tensor.rule.names()
        values = {"w": c.weight, "pre": c.pre, "post": forward.read(layer.name, c.unit), **self.names}
        if "net" in needed:
            values["net"] = forward.nets.get(layer.name, forward.post(layer.name)).load(c.unit)
        if "near" in needed:
            values["near"] = self._closeness(layer).load(c.unit)
        target = const(0.0)
        if self.has_targets and layer.name in forward.targets and ("target" in needed or tensor.stores):
            target = values["post" if tensor.stores else "target"] = forward.targets[layer.name].load(c.unit)
        elif "target" in needed:
            raise TrainingError(
                f"the rule that trains `{layer.name}` reads `target`, but the layer has none",
                layer.span,
                "use such a rule on links into an output layer, with data that has targets",
            )
        change = substitute(tensor.rule, values)
        change = change if target.op == "const" else where(equal(target, target), change, 0.0)
        term = add(self.changes[tensor][c.weight.args], self.share * change, (*forward.frame.axes, *c.axes))
        self._terms[tensor].append(term)

    def _closeness(self, layer: Layer) -> Field:
        """How near each unit is to the layer's most active one."""
        if layer.name in self._near:
            return self._near[layer.name]
        forward, lattice, radius = self.forward, self.options.get("lattice", "block"), self.names["radius"]
        arrays, winner = Arrays(forward.frame, self.body, layer.name), leaf(forward.post(layer.name))
        if layer.activation not in ("winner", "nearest"):
            winner = arrays.stored(arrays.elementwise(call("winner", winner)), "winner")
        distance = const(0.0)
        for coordinates in lattice_points(layer.shape, lattice):
            place = leaf(Field.of(layer.shape, lambda unit, along=coordinates: lookup(along, [unit])))  # type: ignore[misc]
            gap = abs(place - arrays.elementwise(call("sum", winner * place)))
            distance = call("max", distance, gap) if lattice == "square" else distance + gap ** (1 + (lattice == "hex"))
        distance = call("sqrt", distance) if lattice == "hex" else distance
        if self.options.get("neighbourhood") == "gaussian":
            near = call("exp", distance * distance * (-0.5 / call("max", 1e-12, radius * radius)))
        else:
            near = distance <= radius + 1e-4
        self._near[layer.name] = field = arrays.stored(near, "near").value
        return field  # type: ignore[no-any-return]
