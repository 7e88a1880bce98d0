"""Carrying out one `train` statement: check its options, fill in the defaults, and call its method."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from netdsl.data import Examples, weigh_classes
from netdsl.graph.steps import Train
from netdsl.runtime import Machine
from netdsl.syntax.options.training import FAMILIES
from netdsl.training.defaults import Sample, takes, with_method
from netdsl.training.diagnosis import compare_with_baseline
from netdsl.training.growth import art1, cascade, grow, prune, rce
from netdsl.training.history import History
from netdsl.training.methods import WEIGHT_METHODS
from netdsl.training.steering import Steer
from netdsl.training.task import Method, Task

METHODS: dict[str, Method] = WEIGHT_METHODS | {
    "cascade": cascade.cascade,
    "rce": rce.rce,
    "art": art1.art,
    "grow": grow.grow,
    "prune": prune.prune,
}


def train(
    machine: Machine,
    step: Train,
    examples: Examples | None = None,
    validation: Examples | None = None,
    watch: Callable[[History, int], None] | None = None,
    checkpoint: Callable[[], None] | None = None,
    validated: Callable[[], None] | None = None,
    sample: Sample | None = None,
    steer: Steer | None = None,
) -> History:
    if steer:
        steer(None, 1)
    started = time.perf_counter()
    options = {name: value for name, value in step.options.items() if value is not None}
    task = Task(machine, step.method or "", options, examples, validation, watch, checkpoint, step.span, validated)
    _require_time(task)
    task = _weighed(replace(task, steer=steer))
    if not step.method:
        task = with_method(task, sample)
    history = METHODS[task.method](task)
    if step.method and step.method != "rules" and takes(step.method, "loss"):
        compare_with_baseline(task, history)
    if machine.wiring.penalties and not _minimises_loss(task, history):
        history.notes.append("The `penalty` had no effect on the weights, since this training does not minimise it.")
    return replace(history, seconds=time.perf_counter() - started)


def _minimises_loss(task: Task, history: History) -> bool:
    """Whether it follows the network's own loss, unlike a local rule, a clustering or a loss in Python."""
    method = history.options.get("using", task.method)
    return not task.has_python_loss and any(method in family for family in FAMILIES.values())


def _require_time(task: Task) -> None:
    wiring = task.machine.wiring
    if "truncate" in task.options and not wiring.memory:
        raise task.fault("`truncate` does not apply to a network with no delays", "leave it out")
    if "truncate" in task.options:
        wiring.refuse_reversal("`truncate`", "leave it out, and cut long sequences into shorter ones in the data")
    fed_back = any(wiring.depths[layer.name] for layer in wiring.outputs)
    if task.options.get("feedback") == "target" and not fed_back:
        remedy = "leave it out, or add a link such as `y -> h: delay=1`"
        raise task.fault("`feedback=target` does not apply, since no output is read after a delay", remedy)


def _weighed(task: Task) -> Task:
    """The validation rows are weighed too, or stopping by them would undo the weighting."""
    weights, examples, validation = task.options.get("class_weights"), task.examples, task.validation
    if weights is None or examples is None:
        return task
    examples = weigh_classes(examples, weights)
    if validation is not None and validation.targets is not None and examples.targets is not None:
        both = np.vstack([validation.targets, examples.targets])  # alone, it may lack a class
        shares = weigh_classes(Examples(both, both), weights).weights
        validation = replace(validation, weights=None if shares is None else shares[: len(validation.targets)])
    return replace(task, examples=examples, validation=validation)
