"""The table of training methods."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module

from netdsl.data import Examples, weigh_classes
from netdsl.graph.steps import Train
from netdsl.runtime import Machine
from netdsl.training.defaults import with_method
from netdsl.training.history import History
from netdsl.training.task import Task

# The module that holds each method's function, imported when it is used.
HOMES = {
    "sgd": "gradient",
    "adam": "gradient",
    "rprop": "gradient",
    "quickprop": "gradient",
    "adaptive": "full_batch",
    "lbfgs": "full_batch",
    "levenberg_marquardt": "squares",
    "least_squares": "squares",
    "alopex": "search",
    "evolve": "search",
    "reinforce": "search",
    "exhaustive": "search",
    "rules": "local",
    "kmeans": "clustering",
    "label": "labelling",
    "boltzmann": "boltzmann",
    **dict.fromkeys(("cascade", "rce", "art", "grow", "prune"), "growth"),
}


def train(
    machine: Machine,
    step: Train,
    examples: Examples | None = None,
    validation: Examples | None = None,
    watch: Callable[[History, int], None] | None = None,
    checkpoint: Callable[[], None] | None = None,
) -> History:
    started = time.perf_counter()
    options = {name: value for name, value in step.options.items() if value is not None}
    if examples is not None and "class_weights" in options:
        examples = weigh_classes(examples, options["class_weights"])
    task = Task(machine, step.method or "", options, examples, validation, watch, checkpoint, step.span)
    history = perform(task if step.method else with_method(task))
    return replace(history, seconds=time.perf_counter() - started)


def perform(task: Task) -> History:
    method: Callable[[Task], History] = getattr(import_module(f"netdsl.training.{HOMES[task.method]}"), task.method)
    return method(task)
