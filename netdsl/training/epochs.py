"""The one training loop. The epochs run inside the kernel, and Python looks in about ten times a second."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.errors import TrainingError
from netdsl.graph import initial_values
from netdsl.ir import Block, Buffer
from netdsl.runtime.interrupts import run_interruptibly
from netdsl.training.history import History
from netdsl.training.job import Job
from netdsl.training.stopping import MOST_AT_ONCE, Stopping
from netdsl.training.task import Task

Arrays = dict[str, NDArray[Any]]
LOOK_EVERY, CHECKPOINT_EVERY = 0.1, 5.0  # seconds
UNFINISHED = "unfinished/"  # in a machine's memory: what a checkpoint adds


def by_epochs(**defaults: Any) -> Callable[[Callable[[Job], Block]], Callable[[Task], History]]:
    """Make a training method from the statements of its epoch and its default options."""
    return lambda build: wraps(build)(lambda task: Epochs(task.with_defaults(**defaults), build).run())


class Epochs:
    """All that changes during training is in the kernel's buffers or in `book`, so a copy of them can go on exactly."""

    def __init__(self, task: Task, build: Callable[[Job], Block]) -> None:
        self.task, self.machine, self.options = task, task.machine, task.options
        self.job = job = Job(task)
        if not job.tensors:
            raise task.fault("there is nothing to train", "remove a `frozen`, or name more layers in `only=`")
        self.stopping = Stopping(job, build(job))
        self.kernel = kernel = self.machine.load(self.stopping.program)
        self.machine.pack(kernel, job.weights)
        for data in job.datasets:
            data.bind(kernel)
        rows = job.datasets[0].rows if job.datasets else 1
        kernel[job.order] = np.zeros(rows, np.int32)
        kernel[self.stopping.curves] = np.zeros((MOST_AT_ONCE, 2), kernel.dtype)
        self.seconds_each = 3 * self.machine.seconds_for(rows)
        self.learned = {f"weights/{tensor.key}": job.weights[tensor] for tensor in job.tensors}
        self.buffers = self.learned | job.states | self.stopping.states
        self.tolerances = np.atleast_1d(self.options.get("tolerance", [])).astype(float)
        self.book: Arrays = {"run": np.array(0)}
        self.kept: Arrays = {}  # the best of the runs that have ended
        self.checkpointed = time.perf_counter()

    def run(self) -> History:
        memory = self.machine.memory
        self._begin_run()
        self._restore(memory)
        if resumed := _within(memory, UNFINISHED):
            self._restore(resumed)
            self.book, self.kept = _within(resumed, "book/"), _within(resumed, "kept/")
        try:
            while not self._finish_run():
                self.book["run"] = self.book["run"] + 1
                self._begin_run()
        except KeyboardInterrupt:
            self._judge(interrupted=True)
            raise
        finally:
            if self.kept:
                self._restore(self.kept)
                self._hand_back()
        history = self._history(_within(self.kept, "book/"))
        if not math.isfinite(self.kept["score"]):
            raise TrainingError(
                f"training diverged in epoch {history.epochs:,}: the loss or a weight is no longer a finite number",
                self.task.span,
                "lower `rate=`, or use an activation that is bounded; the model keeps its last finite weights",
            )
        return history

    def _begin_run(self) -> None:
        number, job = int(self.book["run"]), self.job
        self.book |= {"curves": np.empty((0, 2)), "met": np.empty(0, int)}
        if number:
            for buffer in (job.states | self.stopping.states).values():
                self.kernel[buffer] = buffer.initial
            for tensor in job.tensors:
                buffer = job.weights[tensor]
                self.kernel[buffer] = initial_values(tensor, self._seed(number)).reshape(buffer.shape)

    def _seed(self, run: int) -> int:
        return int(np.random.SeedSequence([self.machine.seed, run]).generate_state(1)[0] >> 1)

    def _finish_run(self) -> bool:
        """Train until something says stop. Is this the last run?"""
        kernel, stopping, book, number = self.kernel, self.stopping, self.book, int(self.book["run"])
        kernel[self.job.seed], kernel[self.job.backoff] = self._seed(number), self.options.get("backoff", 1) ** number
        count, diverged = 1, False
        while len(book["curves"]) < self.options["epochs"] and not (self._is_met() or stopping.has_stalled(kernel)):
            finite = self._copy(self.learned)
            kernel[stopping.tolerance] = self.tolerances[len(book["met"])] if self.tolerances.size else 0
            curves = self._some_epochs(min(count, self.options["epochs"] - len(book["curves"])))
            book["curves"] = np.concatenate([book["curves"], curves])
            if diverged := not all(
                np.isfinite(a).all() for a in (curves[:, 0], *map(kernel.__getitem__, self.learned.values()))
            ):
                self._restore(finite)
                break
            reached = (kernel[stopping.worst] <= self.tolerances[len(book["met"]) :].astype(kernel.dtype)).cumprod().sum()
            book["met"] = np.append(book["met"], [len(book["curves"])] * reached).astype(int)
            count = int(max(1, min(MOST_AT_ONCE, 32 * count, LOOK_EVERY / self.seconds_each)))
            self._look()
        self._judge(diverged=diverged)
        return self._is_met() or number + 1 >= self.options.get("restarts", 1)

    def _some_epochs(self, count: int) -> NDArray[Any]:
        kernel, stopping, started = self.kernel, self.stopping, time.perf_counter()
        kernel[stopping.asked], before = count, int(kernel[stopping.done])
        run_interruptibly(kernel, self.job.halt, count * self.seconds_each, self._tell)
        ran = int(kernel[stopping.done]) - before
        self.seconds_each = (time.perf_counter() - started + 1e-9) / max(1, ran)
        return kernel[stopping.curves][:ran]

    def _is_met(self) -> bool:
        return 0 < self.tolerances.size == len(self.book["met"])

    def _judge(self, diverged: bool = False, interrupted: bool = False) -> None:
        """Keep this run if it is the best so far."""
        kernel, stopping, curves = self.kernel, self.stopping, self.book["curves"]
        score = curves[-1, int(stopping.monitors)] if len(curves) else np.finfo(float).max
        if (interrupted or "patience" in self.options) and not self._is_met() and stopping.restore_best(kernel):
            score = kernel[stopping.least]
        state = self._copy(self.buffers)
        if interrupted and not all(np.isfinite(state[key]).all() for key in self.learned):
            return
        score = math.inf if diverged or not math.isfinite(score) else -1e300 if self._is_met() else float(score)
        if diverged:
            state |= {key: np.full(buffer.shape, buffer.initial) for key, buffer in self.job.states.items()}
        if not self.kept or score < self.kept["score"]:
            self.kept = state | _under("book/", self.book) | {"score": np.array(score)}

    def _look(self) -> None:
        self._tell()
        if self.task.checkpoint and time.perf_counter() - self.checkpointed > CHECKPOINT_EVERY:
            self._hand_back()
            extra = self._copy(self.stopping.states) | _under("book/", self.book) | _under("kept/", self.kept)
            self.machine.memory |= _under(UNFINISHED, extra)
            self.task.checkpoint()
            self.checkpointed = time.perf_counter()

    def _tell(self) -> None:
        if self.task.watch:
            self.task.watch(self._history(self.book), self.options["epochs"])

    def _copy(self, buffers: dict[str, Buffer]) -> Arrays:
        return {key: self.kernel[buffer].copy("K") for key, buffer in buffers.items()}

    def _restore(self, arrays: Arrays) -> None:
        for key, buffer in self.buffers.items():
            if key in arrays and arrays[key].shape == buffer.shape:
                self.kernel[buffer] = arrays[key]

    def _hand_back(self) -> None:
        self.machine.unpack(self.kernel, self.job.weights, self.job.tensors)
        self.machine.memory = self._copy(self.job.states)

    def _history(self, book: Arrays) -> History:
        curves, met = book["curves"], book["met"].tolist()
        history = History(self.task.method, self.options, len(curves), curves[:, 0], restarts=int(self.book["run"]) + 1)
        history.validation = curves[:, 1] if self.job.validation else history.validation
        history.met = len(met) == self.tolerances.size if self.tolerances.size else None
        history.stopped = self.stopping.reason(self.kernel, history)
        if self.tolerances.size > 1:
            pairs = zip(self.tolerances, met, strict=False)
            history.notes += [f"The tolerance {level:g} was met after {epochs:,} epochs." for level, epochs in pairs]
        return history


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {prefix + key: array for key, array in arrays.items()}


def _within(arrays: Arrays, prefix: str) -> Arrays:
    return {key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)}
