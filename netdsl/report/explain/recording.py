"""One example through the reference engine, with every buffer kept to be read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from netdsl.data import Examples
from netdsl.formula import Expr, const, rewrite
from netdsl.graph.wiring import Layer, Tensor
from netdsl.ir import Block, Buffer, assignments, axis, put
from netdsl.plan import Backward, Feed, Forward, Loss, Weights
from netdsl.plan.losses import tensors_of
from netdsl.plan.passes import Learning
from netdsl.runtime import Dataset, Machine

Array = NDArray[Any]


class Recording:
    """A forward pass and its loss. Arrays are [time, unit], or [time, sweep, unit] in a layer that settles."""

    backward: Backward | None = None

    def __init__(self, machine: Machine, examples: Examples, options: Mapping[str, Any], training: bool) -> None:
        self.training = training  # penalties count, and the name `training` is 1
        self.machine, self.options, self.weights = machine, options, Weights(machine.wiring)
        self.data, self._loss = Dataset(machine.wiring, examples), Buffer("loss")
        self.steps, self.scored = self.data.rows, max(1, self.data.scored)
        self.forward, block = self._program()
        for statement in assignments(block):
            statement.buffer.scratch = False
        self.kernel = machine.load(block)
        machine.pack(self.kernel, self.weights)
        self.data.bind(self.kernel)
        self.kernel.run()

    def _program(self) -> tuple[Forward, Block]:
        forward = self.machine.forward(self.weights, 1, self.steps, taped=True, training=self.training)
        traits = self.data.traits
        feed, body = Feed(forward, self.data.source, whole=True), list(forward.body)
        if traits.targets:
            loss = Loss(forward, self.options.get("loss"), feed.share / self.scored, traits.gaps, 1 / self.scored)
            body += [*loss.body, *loss.collect(self._loss[()])]
        return forward, feed.tile(0, 1, body)

    @property
    def loss(self) -> float:
        return float(self.kernel[self._loss])

    def value(self, layer: str, unit: int, time: int) -> float:
        """Before time 0, it is the layer's `start`."""
        return float(self.kernel[self.forward.values[layer]][self.forward.depth[layer] + time, 0, unit])

    def key(self, layer: str, time: int) -> Expr:
        """That of the layer's random numbers at a step."""
        key = self.forward.key
        return rewrite(self.forward.layer_key(layer), {key: const(int(self.array(key.value)[time, 0]))}.get)

    def array(self, buffer: Buffer) -> Array:
        return self.kernel[buffer][..., 0, :]

    def gradient(self, buffer: Buffer) -> Array | None:
        found = self.backward.gradients.get(buffer) if self.backward else None
        return None if found is None else self.array(found)


class LearningStep(Recording):
    """The pass that training makes. `changes` and `results` hold what it would do to each tensor."""

    def __init__(
        self, machine: Machine, examples: Examples, options: Mapping[str, Any], tensors: Sequence[Tensor]
    ) -> None:
        self.by_gradient = [tensor for tensor in tensors if tensor.rule is None]
        self.by_rule = [tensor for tensor in tensors if tensor.rule is not None]
        self._changes: dict[Tensor, Buffer] = {}
        self._extras: dict[tuple[str, str], Buffer] = {}
        super().__init__(machine, examples, options, training=True)
        self.changes = {tensor: self.kernel[it].reshape(tensor.shape) for tensor, it in self._changes.items()}
        self.results = {tensor: self.kernel[self.weights[tensor]].reshape(tensor.shape) for tensor in tensors}

    def _program(self) -> tuple[Forward, Block]:
        names = {"progress": const(0.0), "radius": const(float(self.options["radius"]))}
        options = {**self.options, "truncate": self.steps}
        learning = Learning(
            self.machine, self.weights, self.data, self.by_gradient, self.by_rule, options=options, names=names
        )
        self.backward, rules, forward = learning.backward, learning.rules, learning.forward

        def move(tensor: Tensor) -> Block:
            weights = self.weights[tensor]
            at, self._changes[tensor] = weights.axes(), weights.like("change")
            factor, change = (1.0 if tensor.rule else -self.options["rate"]) * tensor.rate, self._changes[tensor][at]
            return [put(change, factor * learning.mean(tensor, at)), put(weights[at], weights[at] + change)]

        known, probes = len(rules.body), Block()
        for layer in forward.wiring.layers.values():
            ruled = [t.rule for t in tensors_of(forward.wiring, layer) if t.rule and t in self.by_rule]
            for word in sorted({word for rule in ruled for word in rule.names()} & {"near", "correct"}):
                unit, buffer = axis(layer.size), Buffer(word, (self.steps, 1, layer.size))
                probes.append(put(buffer[forward.t, 0, unit], rules.read(layer, word, unit)))
                self._extras[word, layer.name] = buffer
        return forward, learning.epoch(move, self._loss[()], rules.body[known:] + probes)

    def extra(self, word: str, layer: Layer) -> Array:
        """`near` or `correct`, as a layer's rules read it."""
        return self.array(self._extras[word, layer.name])
