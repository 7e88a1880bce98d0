"""Learning by each link's own rule."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from netdsl.formula import call
from netdsl.graph.wiring import Tensor
from netdsl.ir import HALT, Block, add, copy, put
from netdsl.plan.holding import Held, recalling
from netdsl.plan.losses import tensors_of
from netdsl.plan.maps import maps_of
from netdsl.runtime import unsupervised
from netdsl.training.history import History
from netdsl.training.job import Job
from netdsl.training.selection import train_by_epochs
from netdsl.training.task import Task


def rules(task: Task) -> History:
    wiring = task.machine.wiring
    tensors = [tensor for tensor in task.tensors if tensor.rule is not None]
    if not tensors:
        raise task.fault(
            "`rules` has nothing to train: it needs a link or a layer with a `rule=`, and not frozen or left out",
            "give one a rule, as in `x -> y: rule=hebb` or `x -> map: distance, rule=kohonen`",
        )
    reads = {word for tensor in tensors if tensor.rule for word in tensor.rule.names()}
    of_maps = {tensor for layer in maps_of(wiring) for tensor in tensors_of(wiring, layer)}
    if of_maps >= set(tensors) and not reads & {"target", "correct"} and "tolerance" not in task.options:
        task = without_targets(task)  # what follows the map is not being trained, so its error would mislead
    if any(tensor.stores for tensor in tensors):
        _require_signs(task)
    once = all(tensor.stores for tensor in tensors)  # a second epoch would store each pattern twice
    batch = "all" if once and _is_all_given(task) else 1
    history = train_by_epochs(task.with_defaults(epochs=1 if once else 100, batch=batch), _epoch)
    scores = unsupervised.scores(task.machine, task.examples) if once and task.examples and history.loss.any() else {}
    if scores.get("stable", 1) < 1:
        history.notes.append(
            f"{1 - scores['stable']:.0%} of the patterns are not fixed points. A memory holds about 0.14 patterns for "
            "each unit, and fewer if they are alike; patterns of 0 and 1 need `step` units and `store(centre=0.5)`."
        )
    return history


def _require_signs(task: Task) -> None:
    """Patterns of 0 and 1, such as pictures, would give weights that are never negative, and so one blank memory."""
    layers = task.machine.wiring.inputs
    starts = np.cumsum([0, *(layer.size for layer in layers)])
    for layer, start in zip(layers, starts, strict=False):
        if task.examples is not None and (layer.role, layer.traits.levels) == ("visible", (-1, 1)):
            values = task.examples.inputs[:, start : start + layer.size]
            if (values == 0).any() and not (values < 0).any():
                raise task.fault(
                    f"the units of `{layer.name}` are -1 or 1, and cannot hold patterns of 0 and 1",
                    "for those, and so for pictures, use `step` units and `rule=store(centre=0.5)`; or write -1 for 0",
                )


def without_targets(task: Task) -> Task:
    return replace(task, examples=task.examples and replace(task.examples, targets=None), validation=None)


def _is_all_given(task: Task) -> bool:
    """Whether the data holds the value of every unit, so that no pattern's change depends on those before it."""
    if (examples := task.examples) is None or np.isnan(examples.inputs).any():
        return False
    given = {"input", "visible", *(["output"] if examples.targets is not None else [])}
    layers, links = task.machine.wiring.layers, task.machine.wiring.links
    return all(
        layers[k.source.layer].role in given - {"output"} and layers[k.target.layer].role in given for k in links
    )


def _epoch(job: Job) -> Block:
    job.tensors = [tensor for tensor in job.tensors if tensor.rule is not None]
    learning, rate, weights = job.learning((), job.tensors), job.number("rate", 1.0), job.weights

    def move(tensor: Tensor) -> Block:
        at = weights[tensor].axes()
        weight, total = weights[tensor][at], learning.rules.changes[tensor][at]
        change = weights.masked(weight, total) if tensor.stores else learning.mean(tensor, at)
        return [put(weight, weight + change * (rate * tensor.rate)), *job.constraints.enforce(tensor, at)]

    shuffled = job.options.get("shuffle", True) and learning.batch < job.data.count
    epoch = learning.epoch(move, job.loss, None, job.order if shuffled else None, HALT)
    epoch = (job.shuffle() if shuffled else []) + epoch
    if learning.loss:
        return epoch
    if recalling(job.machine.wiring):
        held = Held(job.machine, weights, job.data, min(job.data.count, 64), job.draw)
        return epoch + held.means(job.loss, stop=HALT)
    # With nothing to aim at, the loss is how far the weights moved, which falls as they converge.
    job.notes.append(lambda kernel: f"In the last epoch the weights moved by {float(kernel[job.loss.value]):.4g}.")
    before = {weights[tensor]: weights[tensor].like("before", scratch=True) for tensor in job.tensors}
    for now, then in before.items():
        at = now.axes()
        epoch = [copy(then, now), *epoch, add(job.loss, (now[at] - then[at]) * (now[at] - then[at]))]
    return [*epoch, put(job.loss, call("sqrt", job.loss))]
