"""The one training loop. The epochs run inside the kernel, and Python looks in about ten times a second."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.graph import initial_values
from netdsl.ir import Block, Buffer
from netdsl.runtime.interrupts import run_interruptibly
from netdsl.training import parallel_restarts
from netdsl.training.history import History
from netdsl.training.job import Job
from netdsl.training.runs import Run, Runs
from netdsl.training.stopping import MOST_AT_ONCE, Stopping
from netdsl.training.task import Task

Arrays = dict[str, NDArray[Any]]
LOOK_EVERY, CHECKPOINT_EVERY = 0.1, 5.0  # seconds
STUCK = 0.2  # a last run's loss is seldom this much higher, unless it has met a poor minimum
JITTER = 0.002  # by which two losses near zero differ anyway
UNFINISHED = "unfinished/"  # in a machine's memory: what a checkpoint adds
MET, UNSCORED, DIVERGED = -math.inf, np.finfo(float).max, math.inf  # scores of runs, the lowest being the best


def by_epochs(**defaults: Any) -> Callable[[Callable[[Job], Block]], Callable[[Task], History]]:
    """Make a training method from the statements of its epoch and its default options."""
    return lambda build: wraps(build)(lambda task: Epochs(task.with_defaults(**defaults), build).run())


class Epochs:
    """Runs, each of calls of the kernel, each of epochs.

    `now` is the whole state of a run between two calls: a copy of the kernel's lasting buffers, with the run's number,
    its `curves`, the epochs at which tolerances were `met`, and the `results` of earlier runs. A call that diverges or
    is interrupted goes back to it, and a checkpoint saves it. `kept` is that of the best run that has ended without
    learning the validation part, and `last` that of a cross-validation's run on all of the rows.
    """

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
        self.seconds_each = job.passes * self.machine.seconds_for(rows)
        self.learned = {f"weights/{tensor.key}": job.weights[tensor] for tensor in job.tensors}
        self.buffers = self.learned | job.states | job.passing
        self.tolerances = np.atleast_1d(self.options.get("tolerance", [])).astype(kernel.dtype)
        self.runs = Runs(self.stopping)
        self.start: Arrays = {}
        self.now: Arrays = {}
        self.kept: Arrays = {}
        self.last: Arrays = {}
        self.ahead: list[Arrays] = []  # later runs that have had a head start
        self.checkpointed = time.perf_counter()

    def run(self) -> History:
        self._recall()
        try:
            self._train()
            while not self._is_met() and self.made < self.runs.count:
                self._restart()
                self._train()
        except BaseException:  # Ctrl-C, or a fault in the user's own loss or `watch`
            self._restore(self.now)
            self._judge(interrupted=True)
            raise
        finally:
            self._restore(self.kept)
            self._hand_back()
        history = self._history(self.kept)
        if self.kept["score/run"] == DIVERGED:
            remedy = "lower `rate=`" if "rate" in self.options else "start from smaller weights"
            raise self.task.fault(
                f"training diverged in epoch {history.epochs + 1:,}: the loss or a weight is no longer a finite number",
                f"{remedy}, or use an activation that is bounded; the model keeps its last finite weights",
            )
        if self.last and not self._last_is_stuck():
            history = self._take_last(history)
        elif self.job.folds:
            history.notes.append("A last run on all of the rows did worse, and is not used.")
        history.notes += [note(self.kernel) for note in self.job.notes]
        return history

    @property
    def made(self) -> int:
        """How many runs have begun."""
        return int(self.now["run"]) + 1

    def _run_of(self, state: Arrays) -> Run:
        return self.runs.at(int(state["run"]), self.now["results"])

    def _last_is_stuck(self) -> bool:
        """No rows judge it, but it should fit them all about as well as the run that only learnt some of them."""
        curves, folds = self.kept["curves"], self.job.folds
        if not (folds and self.task.is_validated and len(curves) and len(self.last["curves"])):
            return False
        share = folds.sizes[0] / len(folds.pieces)
        before = curves[int(self.kept["best_epoch"]) - 1 if self.stopping.early else -1] @ [1 - share, share]
        return bool(self.last["curves"][-1, 0] > before + STUCK * abs(before) + JITTER)

    def _take_last(self, validated: History) -> History:
        """The curves are those of the run that had a validation part, if there was one."""
        if self.task.is_validated and self.task.validated:
            self.task.validated()
        self._restore(self.last)
        self._hand_back()
        last = self._history(self.last)
        if self.stopping.early and not self.kernel[self.job.finished.value]:
            last.stopped = "It stopped at the epoch that did best in cross-validation."
        if not self.task.is_validated:
            return last
        stopped = f"With the validation part held out, {validated.stopped[0].lower()}{validated.stopped[1:]}"
        return replace(validated, stopped=stopped, notes=last.notes)

    # ---- Starting a run

    def _recall(self) -> None:
        """Go on from a checkpoint, or else with what the method remembers of the last fit."""
        memory, states = self.machine.memory, self.job.states
        if all(key in memory and memory[key].shape == buffer.shape for key, buffer in states.items()):
            self._restore(memory)
        elif (key := self.job.epoch.value.name) in memory:  # other weights are moving now, but random draws go on
            self._restore({key: memory[key]})
        self._begin(0)
        self.start = self.now if len(self.runs.settings) > 1 or self.job.folds else {}
        if saved := _within(memory, UNFINISHED + "now/"):
            self._restore(saved)
            self.now = self.now | saved | self._copy(self.buffers)
            self.start, self.kept = (_within(memory, UNFINISHED + part) for part in ("start/", "kept/"))

    def _restart(self) -> None:
        for buffer in (self.job.states | self.job.passing).values():
            self.kernel[buffer] = buffer.initial
        if restart := self.runs.at(self.made, self.now["results"]).restart:
            for tensor in self.job.tensors:
                buffer = self.job.weights[tensor]
                self.kernel[buffer] = initial_values(tensor, self._seed(restart)).reshape(buffer.shape)
        else:
            self._restore(self.start)
        self._begin(self.made)

    def _catch_up(self) -> None:
        """Take this run's head start, first giving one to it and to the runs that follow."""
        if not self.ahead:
            starts = [self.now]
            while len(starts) < parallel_restarts.LANES and self.made < self.options["restarts"]:
                self._restart()
                starts.append(self.now)
            self.now = starts[0]
            lanes = parallel_restarts.HeadStarts(self, starts, self._seed(self.made - 1))
            try:
                lanes.run(self._tell)
            finally:
                self.ahead = [lanes.state(lane) for lane in range(len(starts))]
                self.now = self.ahead[0]
        self.now = self.ahead.pop(0)
        self._restore(self.now)

    def _begin(self, run: int) -> None:
        fresh: Arrays = {"run": np.array(run), "curves": np.empty((0, 2)), "met": np.empty(0)}
        self.now = self._copy(self.buffers) | fresh | {"results": self.now.get("results", np.empty((0, 2)))}

    def _seed(self, restart: int) -> int:
        return int(np.random.SeedSequence([self.machine.seed, restart]).generate_state(1)[0] >> 1)

    # ---- One run

    def _train(self) -> None:
        if parallel_restarts.are_worthwhile(self):
            self._catch_up()
        kernel, job, run = self.kernel, self.job, self._run_of(self.now)
        kernel[job.seed], kernel[job.backoff] = self._seed(run.restart), self.options.get("backoff", 1) ** run.restart
        for name, value in run.setting.items():
            kernel[job.choices[name]] = value
        if job.folds and job.validation:
            held_out = job.folds.held_out(run.fold)
            job.data.bind_part(kernel, ~held_out)
            job.validation.bind_part(kernel, held_out)
            kernel[self.stopping.is_judged] = run.fold is not None
        count, most = 1, MOST_AT_ONCE
        while left := run.epochs - len(self.now["curves"]):
            if self._is_met() or self.stopping.has_stalled(kernel):
                break
            curves = self._call(min(count, left))
            started = time.perf_counter()
            if self._accept(curves):
                seconds = max(LOOK_EVERY, 100 * (time.perf_counter() - started))  # a large network is slow to copy
                count = int(max(1, min(most, 32 * count, seconds / self.seconds_each)))
                self._look()
            else:  # go back, and close in on the last finite epoch by halves
                self._restore(self.now)
                if not (count := len(curves) // 2):
                    return self._judge(diverged=True)
                most = count
        return self._judge()

    def _call(self, count: int) -> NDArray[Any]:
        kernel, stopping, started = self.kernel, self.stopping, time.perf_counter()
        kernel[stopping.asked] = count
        kernel[stopping.tolerance] = self.tolerances[len(self.now["met"])] if self.tolerances.size else 0
        # A Python loss hears Ctrl-C by itself, and may need the caller's thread.
        seconds = 0 if self.task.has_python_loss else count * self.seconds_each
        run_interruptibly(kernel, seconds, self._tell)
        ran = int(kernel[self.job.done.value]) - len(self.now["curves"])
        self.seconds_each = (time.perf_counter() - started + 1e-9) / max(1, ran)
        return kernel[stopping.curves][:ran]

    def _accept(self, curves: NDArray[Any]) -> bool:
        """Move `now` past the last call, unless it diverged."""
        state = self.now | self._copy(self.buffers)
        if not all(np.isfinite(array).all() for array in (curves[:, 0], *(state[key] for key in self.learned))):
            return False
        state["curves"] = np.concatenate([state["curves"], curves])
        reached = (self.kernel[self.stopping.worst] <= self.tolerances[len(state["met"]) :]).cumprod().sum()
        self.now = state | {"met": np.append(state["met"], [len(state["curves"])] * reached)}
        return True

    def _is_met(self) -> bool:
        return 0 < self.tolerances.size == len(self.now["met"])

    def _judge(self, diverged: bool = False, interrupted: bool = False) -> None:
        """Keep this run if it is the best so far."""
        stopping, curves, state = self.stopping, self.now["curves"], dict(self.now)
        run = self._run_of(state)
        score = curves[-1, int(stopping.monitors and run.fold is not None)] if len(curves) else UNSCORED
        if diverged:  # what the method remembers is about to overflow too
            score = DIVERGED
            state |= {key: np.full(buffer.shape, buffer.initial) for key, buffer in self.job.states.items()}
        elif self._is_met():
            score = MET
        elif (interrupted or stopping.early) and stopping.restore_best(self.kernel):
            score = self.kernel[stopping.least]
            state |= self._copy(self.learned)
        elif not math.isfinite(score):
            score = DIVERGED
        is_winner = self.made > self.runs.trials and not interrupted and score != DIVERGED
        if run.fold == 0 and (is_winner or not self.kept or float(score) < self.kept["score/run"]):
            self.kept = state | {"score/run": np.array(score, float)}
        if run.fold is None and is_winner:
            self.last = state
        if self.job.folds:
            results = np.vstack([state["results"][: self.made - 1], [score, self.kernel[stopping.best_epoch]]])
            self.now = self.now | {"results": results}

    # ---- Telling others

    def _look(self) -> None:
        self._tell()
        if self.task.checkpoint and time.perf_counter() - self.checkpointed > CHECKPOINT_EVERY:
            self._hand_back()
            rest = {key: array for key, array in self.now.items() if key not in self.learned | self.job.states}
            for part, arrays in ("now/", rest), ("start/", self.start), ("kept/", self.kept):
                self.machine.memory |= _under(UNFINISHED + part, arrays)
            self.task.checkpoint()
            self.checkpointed = time.perf_counter()

    def _tell(self) -> None:
        if self.task.watch:
            self.task.watch(self._history(self.now), self.options["epochs"])

    def _hand_back(self) -> None:
        self.machine.unpack(self.kernel, self.job.weights, self.job.tensors)
        self.machine.memory = self._copy(self.job.states)

    def _history(self, state: Arrays) -> History:
        curves, met = state["curves"], state["met"].astype(int).tolist()
        run, tried = self._run_of(state), min(self.made, self.runs.candidates)
        history = History(self.task.method, self.options, len(curves), curves[:, 0], restarts=tried, chosen=run.setting)
        if self.stopping.validates and run.fold is not None:
            history.validation = curves[:, 1]
        history.met = len(met) == self.tolerances.size if self.tolerances.size else None
        history.stopped = self.stopping.reason(self.kernel, history)
        if self.tolerances.size > 1:
            pairs = zip(self.tolerances, met, strict=False)
            history.notes += [f"The tolerance {level:g} was met after {epochs:,} epochs." for level, epochs in pairs]
        history.notes += self.runs.describe(run, self.made, len(curves))
        return history

    def _copy(self, buffers: dict[str, Buffer]) -> Arrays:
        return {key: self.kernel[buffer].copy("K") for key, buffer in buffers.items()}

    def _restore(self, arrays: Arrays) -> None:
        for key, buffer in self.buffers.items():
            if key in arrays:
                self.kernel[buffer] = arrays[key]


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {prefix + key: array for key, array in arrays.items()}


def _within(arrays: Arrays, prefix: str) -> Arrays:
    return {key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)}
