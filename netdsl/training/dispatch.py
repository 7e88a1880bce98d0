"""Carrying out one `train` statement: check its options, fill in the defaults, and call its method."""

from __future__ import annotations

import time
from dataclasses import replace

from netdsl.syntax.options import OPTIONS
from netdsl.syntax.options.training import FAMILIES
from netdsl.training.class_weights import with_class_weights
from netdsl.training.default_adam import Sample
from netdsl.training.defaults import with_method
from netdsl.training.diagnosis import compare_with_baseline
from netdsl.training.growth import art1, cascade, grow, prune, rce
from netdsl.training.history import History
from netdsl.training.methods import WEIGHT_METHODS
from netdsl.training.task import Method, Task

METHODS: dict[str, Method] = WEIGHT_METHODS | {
    "cascade": cascade.cascade,
    "rce": rce.rce,
    "art": art1.art,
    "grow": grow.grow,
    "prune": prune.prune,
}


def train(task: Task, sample: Sample | None = None) -> History:
    """A task with no method gets the default training. `sample` is None if its examples are every case there is."""
    if task.steer:
        task.steer(None, 1)
    started = time.perf_counter()
    _check_options_of_time(task)
    task = with_class_weights(task)
    if task.method:
        history = METHODS[task.method](task)
        if task.method != "rules" and OPTIONS["train"]["loss"].applies_to(task.method):
            compare_with_baseline(task, history)
    else:
        task = with_method(task, sample)
        history = METHODS[task.method](task)
    if task.machine.wiring.penalties and not _minimises_loss(task, history):
        history.notes.append("The `penalty` had no effect on the weights, since this training does not minimise it.")
    return replace(history, seconds=time.perf_counter() - started)


def _minimises_loss(task: Task, history: History) -> bool:
    """Whether it follows the network's own loss, unlike a local rule, a clustering or a loss in Python."""
    method = history.options.get("using", task.method)
    return not task.has_python_loss and any(method in family for family in FAMILIES.values())


def _check_options_of_time(task: Task) -> None:
    wiring = task.machine.wiring
    if "truncate" in task.options and not wiring.memory:
        raise task.fault("`truncate` does not apply to a network with no delays", "leave it out")
    if "truncate" in task.options:
        wiring.refuse_reversal("`truncate`", "leave it out, and cut long sequences into shorter ones in the data")
    fed_back = any(wiring.depths[layer.name] for layer in wiring.outputs)
    if task.options.get("feedback") == "target" and not fed_back:
        remedy = "leave it out, or add a link such as `y -> h: delay=1`"
        raise task.fault("`feedback=target` does not apply, since no output is read after a delay", remedy)
