"""A method's compiled program, kept for the next `fit`, since planning takes far longer than a short run.

A plan serves a later task only if all that it was built from is the same: the wiring (a machine forgets its plans when
that changes), the method, the options, and the outline of the examples. Whatever else varies is data in its kernel.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from netdsl.backends import Kernel
from netdsl.formula import Expr
from netdsl.ir import Block, Buffer
from netdsl.runtime.bundles import Bundle
from netdsl.training.job import Job
from netdsl.training.stopping import Stopping
from netdsl.training.task import Task
from netdsl.training.thread_tuner import ThreadTuner

Build = Callable[[Job], Block]
PLANS_KEPT = 4  # enough for the statements of a spec, or for networks that take turns, as in adversarial training
ADJUSTABLE = ("epochs", "rate")  # options that a loop round `fit` varies; a program asks only whether they are 0


@dataclass(frozen=True)
class Plan:
    job: Job
    stopping: Stopping
    kernel: Kernel

    @cached_property
    def buffers(self) -> tuple[dict[str, Buffer], ...]:
        """All that a trial changes: the weights, the method's memory, and the counters that end with the trial."""
        job = self.job
        return {f"weights/{tensor.key}": job.weights[tensor] for tensor in job.tensors}, job.states, job.trial_buffers

    @cached_property
    def bundles(self) -> list[Bundle]:
        views = ({key: self.kernel[buffer] for key, buffer in part.items()} for part in self.buffers)
        return [Bundle(part, self.kernel.block) for part in views]

    @cached_property
    def tuner(self) -> ThreadTuner:
        return ThreadTuner()

    def fill(self, kernel: Kernel) -> None:
        """Give a kernel of this program the current task's weights, examples and numbers."""
        job = self.job
        job.machine.pack(kernel, job.weights)
        for data in job.datasets:
            data.bind(kernel)
        kernel[self.stopping.epochs.value] = job.options["epochs"]
        with np.errstate(over="ignore"):
            for name in job.settings.keys() & job.options.keys():
                kernel[job.settings[name]] = job.options[name]


@contextmanager
def planned(task: Task, build: Build) -> Iterator[Plan]:
    """A plan for the task, whose kernel is as new. It is kept afterwards, unless something went wrong."""
    kept, key = task.machine.plans, _key(task, build)
    plan: Plan | None = kept.pop(key, None)
    if plan and plan.job.take_up(task):
        plan.kernel.reset()
    else:
        job = Job(task)
        if not job.tensors:
            raise task.fault("there is nothing to train", "remove a `frozen`, or name more layers in `only=`")
        stopping = Stopping(job, build(job))
        plan = Plan(job, stopping, task.machine.load(stopping.program))
    yield plan
    is_for_one_task = isinstance(build, partial) or getattr(build, "__closure__", None)
    if plan.job.is_reusable and not is_for_one_task:
        plan.job.put_down()
        plan.kernel.unbind()
        kept[key] = plan
        for oldest in [*kept][:-PLANS_KEPT]:
            kept.pop(oldest, None)


def _key(task: Task, build: Build) -> Hashable:
    options = {
        name: bool(value) if name in ADJUSTABLE and isinstance(value, int | float) else value
        for name, value in task.options.items()
    }
    sizes = [None if each is None else len(each) for each in (task.examples, task.validation)]
    return build, task.method, _hashable([options, sizes])


def _hashable(value: Any) -> Any:
    """Equal only for values that give the same program. A kind of value that is not known here equals nothing."""
    if isinstance(value, dict):
        return frozenset((name, _hashable(each)) for name, each in value.items())
    if isinstance(value, list | tuple):
        return type(value), *map(_hashable, value)
    if isinstance(value, Expr | str | int | float | None):
        return type(value), value
    return Callable if callable(value) else object()  # a loss in Python is looked up each time that it is called
