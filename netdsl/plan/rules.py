"""Local learning rules: each weight's change from what its own link sees in one forward pass."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from netdsl.errors import TrainingError
from netdsl.formula import Expr, Value, call, const, equal, leaf, rewrite, substitute, where
from netdsl.graph.wiring import Layer, Read, Tensor
from netdsl.ir import Assign, Block, Buffer, add, axes_of, covers, extent, fill, loop, put
from netdsl.plan.arrays import Arrays
from netdsl.plan.fields import Field, Grid
from netdsl.plan.forward import Forward
from netdsl.plan.links import Connection, LinkPlanner
from netdsl.plan.losses import tensors_of
from netdsl.plan.maps import closeness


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
        instead: Expr | None = None,  # a rule for all of them, in place of their own
    ) -> None:
        self.forward, self.share, self.has_targets = forward, share, has_targets
        self.names, self.options, self.instead = names, options, instead
        self.body: Block = []
        self.changes = {each: forward.weights[each].like(f"change.{each.key}", scratch=True) for each in tensors}
        self._terms: dict[Tensor, list[Assign]] = {tensor: [] for tensor in tensors}
        self._near: dict[str, Expr] = {}
        wiring, links = forward.wiring, LinkPlanner(forward.frame, forward.weights, self.body)
        for link in wiring.links:
            if link.tensor in tensors and link.tensor and not link.tied:
                connection = links.connection(link, partial(forward.read, link.source.layer))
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

    def read(self, layer: Layer, word: str, unit: Expr) -> Expr:
        """What a name such as `near` holds in this layer's rules. It may add to `body`."""
        return self._per_unit(layer, self.forward.post(layer.name), Expr("name", value=word), unit)

    def _add(self, tensor: Tensor, layer: Layer, c: Connection) -> None:
        forward, rule = self.forward, self.instead or tensor.rule
        assert rule is not None
        taught = self.has_targets and layer.name in forward.targets
        held = taught and tensor.stores and not self.instead
        if "target" in rule.names() and not taught or "correct" in rule.names() and not self.has_targets:
            raise TrainingError(
                f"the rule `{rule}` needs targets, and there are none for `{layer.name}`",
                layer.span,
                "name them with `target=`, or write rows as `1 0 -> 1`",
            )
        post = forward.targets[layer.name] if held else forward.post(layer.name)
        per_unit = partial(self._per_unit, layer, post, stream=tensors_of(forward.wiring, layer).index(tensor))

        def lowered(part: Expr) -> Expr | None:
            if part.op == "trace":
                return self._trace(c, *(rewrite(arg, lowered) for arg in part.args))
            if part.op == "name" and part.value in ("w", "pre"):
                return c.weight if part.value == "w" else c.pre
            is_shared = not part.names() & {"w", "pre"} and all(node.op != "trace" for node in part.walk())
            return per_unit(part, c.unit) if is_shared else None

        change = rewrite(rule, lowered)
        if held or "target" in rule.names():
            target = forward.targets[layer.name].load(c.unit)
            change = where(equal(target, target), change, 0.0)
        term = add(self.changes[tensor][c.weight.args], self.share * change, (*forward.frame.axes, *c.axes))
        self._terms[tensor].append(term)

    def _trace(self, c: Connection, value: Expr, tau: Expr) -> Expr:
        """The fading sum of a value over the earlier steps: one for each connection, or fewer if they share it."""
        forward = self.forward
        axes = [index for index in c.axes if index in (*axes_of(value), *axes_of(tau))]
        sizes = (forward.rows, *map(extent, axes))
        memory, seen = Buffer("fading", sizes, scratch=True), Buffer("trace", (forward.steps, *sizes), scratch=True)
        forward.traces.append(memory)
        kept, now = memory[(forward.r, *axes)], seen[(forward.t, forward.r, *axes)]
        self.body += loop(forward.t, [put(now, kept), put(kept, call("exp", -1.0 / tau) * (kept + value))])
        return now

    def _per_unit(self, layer: Layer, post: Field, part: Expr, unit: Expr, stream: int = 0) -> Expr:
        """A part of a rule that is the same for all of a unit's weights, and so is worked out once for the unit.

        Each of a layer's rules has its own `stream` of random numbers.
        """
        forward = self.forward
        arrays = Arrays(
            forward.frame, self.body, layer, call("mix", call("mix", forward.layer_key(layer.name), -1), stream)
        )

        def bound(node: Expr) -> Expr | None:
            if isinstance(node.value, Read):
                return self._read(layer, node.value)
            match node.value if node.op == "name" else None:
                case "post":
                    return leaf(post)
                case "net":
                    return leaf(forward.nets.get(layer.name, post))
                case "target":
                    return leaf(forward.targets[layer.name])
                case "near":
                    return self._closeness(arrays, layer)
                case "correct":
                    return self._correct
                case "progress":
                    return self.names["progress"]
            return None if "progress" not in node.names() or node.names() - {"progress"} else self._once(arrays, node)

        formula = part if part.op == "const" else rewrite(part, bound)
        if formula.op == "const":
            return formula
        if part.op == "name" and part.value in ("post", "net", "target"):
            return formula.value.load(unit)  # type: ignore[no-any-return]
        grid, field = arrays.grid(formula, layer.shape), forward.frame.field("factor", layer.shape, layer.name)
        self.body.append(put(grid[field], arrays.at(formula, grid)))
        return field.load(unit)

    def _once(self, arrays: Arrays, schedule: Expr) -> Expr | None:
        """A schedule holds a power, which costs too much to take for each unit."""
        if any(node.op in ("leaf", "random") for node in schedule.walk()):
            return None
        return arrays.stored(substitute(schedule, self.names), "schedule")

    def _read(self, layer: Layer, read: Read) -> Expr:
        sizes = zip(read.units.shape[::-1], (*layer.shape[::-1], *[1] * len(read.units.shape)), strict=False)
        if any(size not in (1, wanted) for size, wanted in sizes):
            raise TrainingError(
                f"the rule that trains `{layer.name}{list(layer.shape)}` reads "
                f"`{read.units.layer}{list(read.units.shape)}`, whose shape does not fit it",
                layer.span,
                "give it one value for each unit that learns: sizes must be equal or 1, from the last axis back",
            )
        index = read.units.indices()
        index = index.reshape(index.shape[max(0, index.ndim - len(layer.shape)) :])
        return leaf(Field(np.broadcast_to(index, layer.shape), partial(self.forward.read, read.units.layer)))

    def _closeness(self, arrays: Arrays, layer: Layer) -> Expr:
        if layer.name not in self._near:
            post, gaussian = leaf(self.forward.post(layer.name)), self.options.get("neighbourhood") == "gaussian"
            lattice, radius = self.options.get("lattice", "block"), self.names["radius"]
            # A grid of units is meant to be ordered, where a plain list of them may be no more than prototypes.
            if "radius" not in self.options and len(layer.shape) > 1:
                start = const(max(layer.shape) / 2)
                radius = arrays.stored(start * (0.5 / start) ** self.names["progress"], "radius")
            self._near[layer.name] = closeness(arrays, layer, post, radius, lattice, gaussian)
        return self._near[layer.name]

    @cached_property
    def _correct(self) -> Expr:
        """1 if each output layer names the right class: by its largest unit, or if it has one unit, to within 0.5."""
        forward, correct = self.forward, const(1.0)
        for layer in forward.wiring.outputs:
            arrays = Arrays(forward.frame, self.body, layer)
            post, target = leaf(forward.post(layer.name)), leaf(forward.targets[layer.name])
            right = call("sum", call("winner", post) * target) >= call("largest", target)
            correct *= arrays.elementwise(right if layer.size > 1 else call("sum", abs(post - target) < 0.5))
        return correct
