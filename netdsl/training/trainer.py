"""Runs one trial of a method. The epochs run inside the kernel, and Python looks in about ten times a second."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.graph.initial import initial_values
from netdsl.runtime.bundles import Arrays, Snapshot
from netdsl.runtime.interrupts import run_interruptibly
from netdsl.training.history import History
from netdsl.training.plans import Plan
from netdsl.training.stopping import MOST_AT_ONCE

LOOK_EVERY = 0.1  # seconds
MET, UNSCORED, DIVERGED = -math.inf, float(np.finfo(float).max), math.inf  # scores of trials; the lowest is the best


@dataclass(frozen=True)
class Trial:
    """One run of a method, from its starting weights until a stopping rule is met."""

    restart: int  # 0 starts from the model's weights, and any other number from freshly drawn ones
    setting: dict[str, float]  # a value for each option that lists several
    fold: int | None  # the fold that is held out, or None to learn every row
    epochs: int


@dataclass(frozen=True)
class State:
    """All of a trial's state between two calls of the kernel, from which it can go on exactly."""

    weights: Snapshot
    memory: Snapshot  # the method's own, such as momentum, from which a later fit goes on
    counters: Snapshot  # all that ends with the trial, such as the stopping rules' records
    curves: NDArray[Any] = field(default_factory=lambda: np.empty((0, 2)))  # each epoch's training and validation loss
    met_at: tuple[int, ...] = ()  # the epoch in which each tolerance was met

    @property
    def epochs(self) -> int:
        return len(self.curves)

    @property
    def arrays(self) -> dict[str, NDArray[Any]]:
        return {**self.weights, **self.memory, **self.counters}


@dataclass(frozen=True)
class Outcome:
    """How a trial ended. Under a rule that stops early, `state` holds the weights of the best epoch."""

    trial: Trial
    state: State
    score: float  # the validation loss, or else the training loss; or MET, UNSCORED or DIVERGED
    best_epoch: int


class Trainer:
    """A method's compiled program, which runs any number of trials, one at a time.

    `state` is the current trial's last good state. A kernel call that diverges or is interrupted goes back to it.
    """

    def __init__(self, plan: Plan) -> None:
        job, kernel = plan.job, plan.kernel
        self.plan, self.job, self.stopping, self.kernel = plan, job, plan.stopping, kernel
        self.task, self.machine, self.options = job.task, job.machine, job.options
        self._held: State | None = None  # the state that the kernel is known to hold
        plan.fill(kernel)
        rows = job.datasets[0].rows if job.datasets else 1
        kernel[job.order] = np.zeros(rows, np.int32)
        kernel[self.stopping.curves] = np.zeros((MOST_AT_ONCE, 2), kernel.dtype)
        self.seconds_per_epoch = job.passes * self.machine.seconds_for(rows)
        self._weights, self._memory, self._counters = plan.bundles
        self.tolerances = np.atleast_1d(self.options.get("tolerance", [])).astype(kernel.dtype)
        self._backoff = 1.0  # the current trial's factor on the rate
        self._load_memory()
        self._draw_biases(restart=0)
        self.state = self._held = self._read()

    def fresh_state(self, restart: int) -> State:
        """Newly drawn weights, and a method that remembers nothing."""
        job, self._held = self.job, None
        for buffer in (job.states | job.trial_buffers).values():
            self.kernel[buffer] = buffer.initial
        for tensor in job.tensors:
            buffer = job.weights[tensor]
            self.kernel[buffer] = initial_values(tensor, self.seed(restart)).reshape(buffer.shape)
        self._draw_biases(restart)
        self._held = self._read()
        return self._held

    def with_arrays(self, state: State, arrays: Arrays) -> State:
        """The state with some of its arrays replaced."""
        self.load(state)
        self._held = None
        for bundle in self.plan.bundles:
            bundle.write(arrays)
        self._held = self._read(state)
        return self._held

    def seed(self, restart: int) -> int:
        return int(np.random.SeedSequence([self.machine.seed, restart]).generate_state(1)[0] >> 1)

    def run(self, trial: Trial, tick: Callable[[], None], advanced: Callable[[], None]) -> Outcome:
        """Go on from `state` until the trial ends.

        `tick` is called while the kernel is running, and `advanced` between its calls, when `state` has moved on.
        """
        self.load(self.state)
        self._configure(trial)
        count, most = 1, MOST_AT_ONCE
        while left := trial.epochs - self.state.epochs:
            if self.meets_tolerance(self.state) or self.stopping.has_stalled(self.kernel):
                break
            count = self.plan.tuner.begin(min(count, left), self.kernel.most_threads())
            if self.task.steer:
                count = self.task.steer(self, count)
            curves = self._run_epochs(count, tick)
            started = time.perf_counter()
            worst = self.kernel[self.stopping.worst]
            if state := self.extended(self._read(self.state), curves, worst):
                self.state = self._held = state
                seconds = max(LOOK_EVERY, 100 * (time.perf_counter() - started))  # a large network is slow to copy
                count = int(max(1, min(most, 32 * count, seconds / self.seconds_per_epoch)))
                advanced()
            else:  # go back, and close in on the last finite epoch by halves
                self.load(self.state)
                if not (count := len(curves) // 2):
                    return self._diverged(trial)
                most = count
        return self.outcome(trial, at_best_epoch=bool(self.stopping.early))

    def extended(self, state: State, curves: NDArray[Any], worst_error: Any) -> State | None:
        """A state with the record of the further epochs that led to its arrays, or None if they diverged."""
        if not (np.isfinite(curves[:, 0]).all() and state.weights.is_finite):
            return None
        curves = np.concatenate([state.curves, curves])
        newly_met = int((worst_error <= self.tolerances[len(state.met_at) :]).cumprod().sum())
        return replace(state, curves=curves, met_at=state.met_at + (len(curves),) * newly_met)

    def meets_tolerance(self, state: State) -> bool:
        return 0 < self.tolerances.size == len(state.met_at)

    def outcome(self, trial: Trial, at_best_epoch: bool) -> Outcome:
        """Score the trial as `state` leaves it."""
        stopping, state = self.stopping, self.state
        self.load(state)
        score = state.curves[-1, int(stopping.monitors and trial.fold is not None)] if state.epochs else UNSCORED
        if self.meets_tolerance(state):
            score = MET
        elif at_best_epoch and stopping.has_best(self.kernel):
            self._held = None
            stopping.restore_best(self.kernel)
            score = self.kernel[stopping.least]
            state = replace(state, weights=self._weights.read())
        elif not math.isfinite(score):
            score = DIVERGED
        return Outcome(trial, state, float(score), int(self.kernel[stopping.best_epoch]))

    def history(self, trial: Trial, state: State) -> History:
        """The kernel must hold `state`, since its flags tell why the trial stopped."""
        history = History(self.task.method, self.options, state.epochs, state.curves[:, 0], chosen=trial.setting)
        if self.stopping.validates and trial.fold is not None:
            history.validation = state.curves[:, 1]
        history.met = self.meets_tolerance(state) if self.tolerances.size else None
        history.reason, history.stopped = self.stopping.reason(self.kernel, history)
        if self.tolerances.size > 1:
            pairs = zip(self.tolerances, state.met_at, strict=False)
            history.notes += [f"The tolerance {level:g} was met after {epochs:,} epochs." for level, epochs in pairs]
        return history

    def load(self, state: State) -> None:
        if state is not self._held:
            self._held = None
            self._weights.write(state.weights)
            self._memory.write(state.memory)
            self._counters.write(state.counters)
            self._held = state

    def give_to_model(self, state: State) -> None:
        """Make a state's weights the model's, with the method's memory, from which a later fit goes on."""
        self.load(state)
        self.machine.unpack(self.kernel, self.job.weights, self.job.tensors)
        self.machine.memory = state.memory

    @contextmanager
    def lending_weights(self) -> Iterator[None]:
        self.give_to_model(self.state)
        yield
        self.machine.pack(self.kernel, self.job.weights)
        self.state = replace(self.state, weights=self._weights.read())

    def scale_rate(self, factor: float) -> bool:
        self.kernel[self.job.backoff] = self._backoff * factor
        return self.job.follows_rate

    def _load_memory(self) -> None:
        memory = self.machine.memory
        if self._memory.is_covered_by(memory):
            self._memory.write(memory)
        elif (key := self.job.epoch.value.name) in memory:  # other weights are moving now, but random draws go on
            self._memory.write({key: memory[key]})

    def _draw_biases(self, restart: int) -> None:
        """With no biases, `tanh` units make only odd functions, and a curve can hold them at that saddle for long."""
        if self.options.get("random_biases"):
            random = np.random.default_rng(self.seed(restart))
            for tensor, inputs in self.task.hidden_biases.items():
                if not self.kernel[buffer := self.job.weights[tensor]].any():
                    self.kernel[buffer] = random.uniform(-1, 1, buffer.shape) / math.sqrt(inputs)

    def _configure(self, trial: Trial) -> None:
        kernel, job = self.kernel, self.job
        kernel[job.seed] = self.seed(trial.restart)
        kernel[job.backoff] = self._backoff = self.options.get("backoff", 1) ** trial.restart
        for name, value in trial.setting.items():
            kernel[job.choices[name]] = value
        if job.folds and job.validation:
            held_out = job.folds.held_out(trial.fold)
            job.data.bind_part(kernel, ~held_out)
            job.validation.bind_part(kernel, held_out)
            kernel[self.stopping.is_judged] = trial.fold is not None

    def _run_epochs(self, count: int, tick: Callable[[], None]) -> NDArray[Any]:
        """One call of the kernel. It gives the losses of the epochs that ran, which may be fewer than `count`."""
        kernel, stopping, tuner, started = self.kernel, self.stopping, self.plan.tuner, time.perf_counter()
        self._held, kernel[stopping.asked], kernel.threads = None, count, tuner.current
        kernel[stopping.tolerance] = self.tolerances[len(self.state.met_at)] if self.tolerances.size else 0
        # A Python loss hears Ctrl-C by itself, and may need the caller's thread.
        seconds = 0 if self.task.has_python_loss else count * self.seconds_per_epoch
        run_interruptibly(kernel, seconds, tick)
        ran = int(kernel[self.job.done.value]) - self.state.epochs
        tuner.end(ran, taken := time.perf_counter() - started + 1e-9)
        self.seconds_per_epoch = taken / max(1, ran)
        return kernel[stopping.curves][:ran]

    def _diverged(self, trial: Trial) -> Outcome:
        """The method's memory is cleared, since it is about to overflow too."""
        cleared = {key: np.asarray(buffer.initial) for key, buffer in self.job.states.items()}
        state = self.with_arrays(self.state, cleared)
        return Outcome(trial, state, DIVERGED, int(self.kernel[self.stopping.best_epoch]))

    def _read(self, earlier: State | None = None) -> State:
        """The kernel's arrays, with the record of an earlier state."""
        state = State(self._weights.read(), self._memory.read(), self._counters.read())
        return replace(state, curves=earlier.curves, met_at=earlier.met_at) if earlier else state
