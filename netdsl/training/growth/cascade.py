"""Cascade-Correlation (Fahlman and Lebiere, 1990), with Rprop in place of their Quickprop."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data import Examples
from netdsl.formula import Expr
from netdsl.graph.wiring import Layer
from netdsl.runtime import Dataset
from netdsl.training.growth.cascade_kernel import Phases
from netdsl.training.growth.edits import put_layer, put_link, unused_name
from netdsl.training.growth.requirements import Requirements
from netdsl.training.history import History, StopReason
from netdsl.training.task import Task, is_untrained
from netdsl.wording import counted

Array = NDArray[Any]
SHAPE = "inputs linked to one output layer, and at most one hidden layer"
EXAMPLE = """\
network spirals {
  input  x[2]
  hidden h: tanh
  output y: sigmoid
  x -> {h, y}
  h -> y
}
train cascade: grow=h, limit=30, tolerance=0.4"""
FIRST_ROOM = 64  # units; each time that they run out, the program is compiled for four times as many


@dataclass(frozen=True)
class CascadeWeights:
    """A cascade's weights. Columns are features: 1 for the bias, then the inputs, then the units in order."""

    hidden: Array  # [unit, feature]; NaN where there is no link
    output: Array  # [output, feature]; likewise

    def with_unit(self, weights: Array) -> CascadeWeights:
        hidden = np.pad(np.vstack([self.hidden, weights]), ((0, 0), (0, 1)), constant_values=np.nan)
        return CascadeWeights(hidden, np.pad(self.output, ((0, 0), (0, 1))))


@dataclass(frozen=True)
class GrownCascade:
    stack: CascadeWeights
    score: float  # the less the better
    met: bool


def cascade(task: Task) -> History:
    task.refuse_constraints(task.tensors)
    needs = Requirements(task, SHAPE, EXAMPLE)
    task.require_formula_loss()
    for name in ("rate", "weight_decay"):
        if isinstance(task.options.get(name), Expr | list):
            raise task.fault(f"`cascade` cannot follow a schedule or a list for `{name}`", "give one number")
    stopping = {} if "tolerance" in task.options else {"patience": 5} if task.is_validated else {"tolerance": 0.1}
    defaults = {"limit": 50, "candidates": 8, "candidate_epochs": 400, "epochs": 200, "flat_spot": 0.1}
    # All of a unit's weights take their first step together, which with many inputs would throw it far out.
    inputs = sum(layer.size for layer in task.machine.wiring.inputs)
    defaults["rate"] = float(f"{min(0.1, 2 / max(1, inputs)):.1g}")
    return Cascade(replace(needs, task=task.with_defaults(**defaults, **stopping))).run()


class Cascade:
    def __init__(self, needs: Requirements) -> None:
        self.task, self.machine, self.options = needs.task, needs.task.machine, needs.task.options
        self.inputs, self.output = needs.layers("input"), needs.one("output")
        hidden = [needs.grown("hidden")] if needs.layers("hidden") else []
        needs.only_layers([*self.inputs, *hidden, self.output])
        self.links = needs.links(list(product([*self.inputs, *hidden], [*hidden, self.output])), required=False)
        if any(link.distance for link in self.links.values()) or any(layer.bias is None for layer in hidden):
            raise needs.fault("this network has a `distance` link, or hidden units with no bias")
        self.name = hidden[0].name if hidden else unused_name(self.machine.structure, self.options.get("grow", "h"))
        into = [link.tensor for (_, target), link in self.links.items() if target == self.name]
        # Declared units that have learnt nothing only hold the place.
        self.kept = [] if is_untrained(self.machine, into) else hidden
        self.start = CascadeWeights(self._read(self.kept), self._read([self.output]))
        if len(self.start.hidden) > self.options["limit"]:
            raise self.task.fault(f"`{self.name}` already has more units than the `limit`", "raise it, or use `prune`")
        if not np.isnan(self.start.hidden[:, -len(self.start.hidden) :][np.triu_indices(len(self.start.hidden))]).all():
            raise needs.fault(f"a unit of `{self.name}` feeds an earlier one")
        self.parts = [
            self.task.require_examples(targets=True),
            *([self.task.validation] if self.task.is_validated else []),
        ]
        self.history = History(self.task.method, self.options)
        self.best: GrownCascade | None = None
        self.phases: Phases | None = None
        self._ending = StopReason.LIMIT

    def run(self) -> History:
        history, options = self.history, self.options
        features = np.vstack([self._features(part) for part in self.parts if part is not None])
        try:
            for history.restarts in range(1, options.get("restarts", 1) + 1):
                self._grow(features, np.random.default_rng([self.machine.seed, history.restarts, features.shape[1]]))
                if self.best and self.best.met:
                    break
        finally:
            if self.best:
                self._build(self.best.stack)
        if not self.best:
            remedy = "scale the inputs, or use activations that are bounded; the model keeps its weights"
            raise self.task.fault("training diverged: the loss is no longer a finite number", remedy)
        units = counted(len(self.best.stack.hidden), "hidden unit")
        history.met = self.best.met if "tolerance" in options else None
        if history.met:
            history.reason = StopReason.TOLERANCE
            history.stopped = f"With {units}, every output is within {np.min(options['tolerance']):g} of its target."
        else:
            history.reason = StopReason.BEST_VALIDATION if self.parts[1:] else self._ending
            history.stopped = f"The least {'validation' if self.parts[1:] else 'training'} loss came with {units}."
            history.stopped += " The tolerance was not met." * (history.met is False)
        return history

    def _grow(self, features: Array, random: np.random.Generator) -> None:
        stack, options, least, waited = self.start, self.options, math.inf, 0
        phases = self._phases(features)
        while True:
            linked = ~np.isnan(stack.output)
            train = partial(phases.train_outputs, np.nan_to_num(stack.output), linked & ~self._frozen(stack))
            weights, curves, worst = train(options["epochs"])
            if self.parts[1:] and "tolerance" not in options and curves[-1, 1] > curves[:, 1].min():
                weights, curves, worst = train(int(curves[:, 1].argmin()))  # again, as far as validation was best
            stack, score = replace(stack, output=np.where(linked, weights, np.nan)), curves[-1, len(self.parts) - 1]
            if not (np.isfinite(curves[-1]).all() and np.isfinite(weights).all()):
                return
            met = bool(worst <= np.min(options.get("tolerance", -1)))
            if met or not self.best or score < self.best.score:
                self.best = GrownCascade(stack, float(score), met)
            least, waited = min(least, score), 0 if score < least else waited + 1
            self._record(curves[1:])
            if met or len(stack.hidden) >= options["limit"] or waited >= options.get("patience", math.inf):
                self._ending = StopReason.PATIENCE if len(stack.hidden) < options["limit"] else StopReason.LIMIT
                return
            used = stack.output.shape[1]
            spread = min(1.0, 4 / math.sqrt(used))  # a wide input would saturate every candidate from the start
            unit, values = phases.train_candidates(random.uniform(-spread, spread, (options["candidates"], used)))
            stack = stack.with_unit(unit)
            if used == phases.room:
                phases = self._phases(phases.kernel[phases.features], more=True)
            phases.kernel[phases.features][:, used] = values

    def _phases(self, features: Array, more: bool = False) -> Phases:
        """A program with room for these features, and for more units."""
        if more or self.phases is None:
            units = features.shape[1] - 1 - sum(layer.size for layer in self.inputs)
            room = features.shape[1] - units + min(self.options["limit"], max(FIRST_ROOM, 4 * units))
            network, data = self.machine.network, [Dataset(self.machine.wiring, p) for p in self.parts if p is not None]
            put_layer(network, self.name, self.options["candidates"], **self._unit_options(), off=..., start=...)
            shares = [(np.ones(part.rows) if part.shares is None else part.shares) / part.scored for part in data]
            trained = np.arange(len(features)) < data[0].rows
            each, targets = np.concatenate(shares), np.vstack([part.targets for part in data])  # type: ignore[misc]
            specs = network.layers[self.output.name], network.layers[self.name]
            self.phases = Phases(self.task, *specs, targets, each * trained, each * ~trained, room)
        self.phases.kernel[self.phases.features][:, : features.shape[1]] = features
        return self.phases

    def _record(self, curves: Array) -> None:
        history = self.history
        history.epochs, history.loss = history.epochs + len(curves), np.append(history.loss, curves[:, 0])
        if self.parts[1:]:
            history.validation = np.append(history.validation, curves[:, 1])
        if self.task.watch:
            self.task.watch(history, self.options["epochs"] * (self.options["limit"] + 1) * history.restarts)
        if self.task.steer:
            self.task.steer(None, 1)

    def _features(self, examples: Examples) -> Array:
        units = [self.machine.predict(examples, [self.name])] if self.kept else []
        return np.hstack([np.ones((len(examples.inputs), 1), self.machine.dtype), examples.inputs, *units])

    def _read(self, targets: list[Layer]) -> Array:
        """The weights into a layer, if one is given. A missing link to the output starts at 0."""
        sources = [*self.inputs, *self.kept]
        if not targets:
            return np.empty((0, 1 + sum(layer.size for layer in sources)))
        (target,) = targets
        blocks = [self.machine.read(target.bias).reshape(-1, 1) if target.bias else np.full((target.size, 1), np.nan)]
        for source in sources:
            link = self.links.get((source.name, target.name))
            if link and (tensor := link.tensor):
                blocks.append(np.where(True if tensor.mask is None else tensor.mask, self.machine.read(tensor), np.nan))
            else:
                blocks.append(np.full((target.size, source.size), 0.0 if target is self.output else np.nan))
        return np.hstack(blocks)

    def _frozen(self, stack: CascadeWeights) -> Array:
        """Which features' links to the output must stay as they are."""
        links = [(source, self.links.get((source.name, self.output.name))) for source in self.inputs]
        flags = [bool(self.output.bias and self.output.bias.frozen)]
        flags += [bool(link and link.tensor and link.tensor.frozen) for s, link in links for _ in range(s.size)]
        return np.pad(flags, (0, len(stack.hidden)))

    def _unit_options(self) -> dict[str, Any]:
        """New units take the declared activation. Where none is, tanh learns faster here than the usual sigmoid."""
        declared = self.machine.structure.layers.get(self.name)
        stated = self.kept or (declared and "activation" in declared.options)
        return {"learned": ...} | ({} if stated else {"activation": "tanh"})

    def _build(self, stack: CascadeWeights) -> None:
        network, count = self.machine.network, len(stack.hidden)
        sizes = {layer.name: layer.size for layer in self.inputs} | ({self.name: count} if count else {})
        if count:
            off = [int(unit) for old in self.kept for unit in np.flatnonzero(np.broadcast_to(old.off, old.shape))]
            options = self._unit_options() | {"bias": stack.hidden[:, 0], "off": off or ..., "start": ...}
            put_layer(network, self.name, count, frozen=True, **options)
        elif self.name in network.layers:
            network.remove(self.name)
        if self.output.bias:
            put_layer(network, self.output.name, bias=stack.output[:, 0].reshape(self.output.shape))
        for target, weights in {self.name: stack.hidden, self.output.name: stack.output}.items():
            blocks = np.split(weights[:, 1:], np.cumsum([*sizes.values()])[:-1], axis=1)
            for source, block in zip(sizes, blocks, strict=True):
                linked = ~np.isnan(block)
                if linked.any() or (count and (source, target) in self.links):
                    given = {"weights": np.nan_to_num(block), "mask": ... if linked.all() else linked.astype(np.int8)}
                    frozen = {"frozen": True} if target == self.name else {}
                    put_link(network, source, target, pattern=..., **given, **frozen)
        self.machine.rewire(network)
