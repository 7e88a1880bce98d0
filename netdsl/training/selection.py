"""Model selection: the trials that one `train` makes, over restarts, listed settings and folds, and which one wins."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from itertools import product
from typing import Any

import numpy as np

from netdsl.ir import Block
from netdsl.runtime.bundles import Arrays
from netdsl.training import parallel_restarts
from netdsl.training.diagnosis import divergence_error
from netdsl.training.history import History, StopReason
from netdsl.training.job import Job
from netdsl.training.plans import planned
from netdsl.training.task import Method, Task
from netdsl.training.threaded_trials import ThreadedTrials, threads_for
from netdsl.training.trainer import DIVERGED, Outcome, State, Trainer, Trial
from netdsl.wording import counted

CHECKPOINT_EVERY = 5.0  # seconds
UNFINISHED = "unfinished/"  # the prefix of what a checkpoint adds to a machine's memory
POOR_MINIMUM = 0.2  # a refit's loss is seldom higher than the validated trial's by this share, unless it is stuck
JITTER = 0.002  # by which two losses near zero differ anyway
EVIDENCE = 5.0  # the gain in log-likelihood on held-out rows that is too large to be the luck of the best trial


def train_by_epochs(task: Task, build: Callable[[Job], Block]) -> History:
    """Train by a method whose epoch is the statements that `build` gives."""
    if task.must_improve and not (task.is_validated or task.options.get("cross_validate")):
        return _no_gain(task)  # no rows are held out, so no trial could show one
    with planned(task, build) as plan:
        return Selection(Trainer(plan)).run()


def by_epochs(**defaults: Any) -> Callable[[Callable[[Job], Block]], Method]:
    """A decorator that makes a training method from the statements of its epoch and its default options."""
    return lambda build: wraps(build)(lambda task: train_by_epochs(task.with_defaults(**defaults), build))


def _no_gain(task: Task) -> History:
    stopped = "Held-out rows did not show that more training helps, so the model keeps its weights."
    notes = ["To train regardless, give `epochs` or name a method; or train afresh on all of the rows."]
    return History(task.method, task.options, reason=StopReason.NO_GAIN, stopped=stopped, notes=notes)


class Selection:
    """Takes the trials in turn, and leaves the winner's weights in the model.

    A candidate is a restart with one of the listed settings, and each candidate has a trial on each fold. After
    cross-validation the winner runs on the first fold again, to give the validation part an honest score, and is then
    refitted on all of the rows. Trials are numbered in that order, so that a checkpoint can say where it was.
    """

    def __init__(self, trainer: Trainer) -> None:
        self.trainer, self.task, job = trainer, trainer.task, trainer.job
        self.folds = folds = job.folds
        values = product(*(job.options[name] for name in job.choices))
        settings = [dict(zip(job.choices, each, strict=True)) for each in values]
        if len(settings) > 1 and not trainer.stopping.validates:
            remedy = "give one number, data with a validation part, or `cross_validate=6`"
            raise self.task.fault(f"choosing among values of `{min(job.choices)}` needs validation data", remedy)
        self.settings, self.candidates = settings, job.options.get("restarts", 1) * len(settings)
        self.compared = self.candidates * (folds.count if folds else 1)  # the trials before the winner is known
        self.total = self.compared + (1 + (folds.count > 1 and self.task.is_validated) if folds else 0)

        self.number = 0  # of the current trial
        self.start = trainer.state  # as the model was, which every setting and fold starts from
        self.results: list[tuple[float, int]] = []  # the score and the best epoch of each trial that has ended
        self.best: Outcome | None = None  # of the trials that held out the validation part, if there is one
        self.refit: Outcome | None = None
        self._head_starts: list[State] = []  # of the next restarts, which have run side by side with an earlier one
        self._checkpointed = time.perf_counter()

    def run(self) -> History:
        trainer = self.trainer
        self._resume()
        in_lanes = parallel_restarts.are_worthwhile(trainer)
        threaded = None if in_lanes else self._on_threads()
        try:
            while True:
                if in_lanes:
                    self._take_head_start()
                elif threaded and self.number < self.compared:
                    threaded.catch_up(self.number, self._report)
                outcome = trainer.run(self._trial(self.number), self._report, self._advanced)
                self._record(outcome)
                if self.task.must_improve and self.number + 1 == self.compared and not self._has_improved():
                    self.best = None
                    break
                if trainer.meets_tolerance(outcome.state) or self.number + 1 == self.total:
                    break
                self.number, trainer.state = self.number + 1, self._starting_state(self.number + 1)
        except BaseException:  # Ctrl-C, or a fault in the user's own loss or `watch`
            self._keep_if_best(trainer.outcome(self._trial(self.number), at_best_epoch=True))
            raise
        finally:
            trainer.give_to_model(self.best.state if self.best else self.start)
            if threaded:
                threaded.close()
        return self._conclude()

    # ---- The trials

    def _trial(self, number: int) -> Trial:
        epochs, (fold, candidate) = self.task.options["epochs"], divmod(number, self.candidates)
        is_refit = bool(self.folds) and number == self.total - 1
        if number >= self.compared:
            scores, best_epochs = self._means_over_folds()
            fold, candidate = 0, int(scores.argmin())
            if is_refit and self.trainer.stopping.early:
                epochs = min(round(best_epochs[candidate] * self.task.options.get("last_run", 1)), epochs)
        restart, setting = divmod(candidate, len(self.settings))
        return Trial(restart, self.settings[setting], None if is_refit else fold, epochs)

    def _means_over_folds(self) -> Any:
        """Each candidate's score, and each candidate's best epoch."""
        assert self.folds is not None
        results = np.reshape(self.results[: self.compared], (-1, self.candidates, 2))
        return np.tensordot(self.folds.sizes / self.folds.sizes.sum(), results, 1).T

    def _starting_state(self, number: int) -> State:
        restart = self._trial(number).restart
        return self.trainer.fresh_state(restart) if restart else self.start

    def _on_threads(self) -> ThreadedTrials | None:
        """The trials that are compared depend on no others. A run that resumes in the midst of them goes on in turn."""
        if self._get("now") or (threads := threads_for(self.trainer, self.compared)) == 1:
            return None
        return ThreadedTrials(self.trainer, map(self._trial, range(self.compared)), self.start, threads)

    def _take_head_start(self) -> None:
        """Go on from where this restart got to when it ran side by side with others, running them first if need be."""
        trainer = self.trainer
        if not self._head_starts:
            restarts = range(self.number, min(self.number + parallel_restarts.LANES, self.total))
            starts = [trainer.state, *map(trainer.fresh_state, restarts[1:])]
            lanes = parallel_restarts.Lanes(trainer, dict(zip(restarts, starts, strict=True)))
            try:
                lanes.run(self._report)
            finally:
                self._head_starts = lanes.states()
                trainer.state = self._head_starts[0]
        trainer.state = self._head_starts.pop(0)

    # ---- The winner

    def _record(self, outcome: Outcome) -> None:
        self.results.append((outcome.score, outcome.best_epoch))
        if self.number < self.compared or outcome.score == DIVERGED:
            self._keep_if_best(outcome)
        elif outcome.trial.fold is None:
            self.refit = outcome
        else:
            self.best = outcome

    def _keep_if_best(self, outcome: Outcome) -> None:
        if outcome.trial.fold == 0 and (not self.best or outcome.score < self.best.score):
            self.best = outcome

    def _has_improved(self) -> bool:
        """Whether the winner beats the starting weights on the held-out rows, by more than so few could by chance."""
        task, folds = self.task, self.folds
        held_out = folds.examples.where(folds.fold_of < folds.count) if folds else task.validation
        assert held_out and held_out.targets is not None and self.best
        rows = np.count_nonzero(~np.isnan(held_out.targets).all(axis=1))  # the steps that lead a series in show nothing
        self.trainer.give_to_model(self.start)
        before = task.machine.loss(held_out, task.options.get("loss"))
        after = self._means_over_folds()[0].min() if folds else self.best.score
        # For normal errors, the log-likelihood of n rows is -n/2 times the log of their loss.
        return bool(not after >= before - abs(before) * (1 - math.exp(-2 * EVIDENCE / rows)))

    def _conclude(self) -> History:
        if self.best is None:
            return _no_gain(self.task)
        if self.best.score == DIVERGED:
            raise divergence_error(self.task, self.best.state.epochs + 1)
        history = self._history(self.best.trial, self.best.state)
        if self.refit and not self._is_stuck(self.refit, self.best):
            history = self._adopt(self.refit, history)
        elif self.folds:
            history.notes.append("A last run on all of the rows did worse, and is not used.")
        history.notes += [note(self.trainer.kernel) for note in self.trainer.job.notes]
        return history

    def _is_stuck(self, refit: Outcome, validated: Outcome) -> bool:
        """No rows judge a refit, but it should fit them all about as well as the trial that learnt only some."""
        if not (self.folds and self.task.is_validated and validated.state.epochs and refit.state.epochs):
            return False
        share = self.folds.sizes[0] / len(self.folds.fold_of)
        losses = validated.state.curves[validated.best_epoch - 1 if self.trainer.stopping.early else -1]
        before = losses @ [1 - share, share]
        return bool(refit.state.curves[-1, 0] > before + POOR_MINIMUM * abs(before) + JITTER)

    def _adopt(self, refit: Outcome, validated: History) -> History:
        """Give the model the refit's weights. The curves stay those of the trial that had a validation part, if any."""
        if self.task.is_validated and self.task.before_refit:
            self.task.before_refit()
        self.trainer.give_to_model(refit.state)
        history = self._history(refit.trial, refit.state)
        if self.task.is_validated:
            stopped = f"With the validation part held out, {validated.stopped[0].lower()}{validated.stopped[1:]}"
            return replace(validated, stopped=stopped, notes=history.notes)
        if self.trainer.stopping.early and history.reason != StopReason.CONVERGED:
            history.reason = StopReason.BEST_VALIDATION
            history.stopped = "It stopped at the epoch that did best in cross-validation."
        return history

    def _history(self, trial: Trial, state: State) -> History:
        history = self.trainer.history(trial, state)
        history.restarts = tried = min(self.number + 1, self.candidates)
        if tried > 1:
            folds = self.folds.count if self.folds and self.number >= self.compared else 1
            on_folds = f" on each of {folds:,} folds" * (folds > 1)
            verdict = "did best" if trial.fold is None else "is kept"
            setting = "".join(f", with {name}={value:g}" for name, value in trial.setting.items())
            history.notes.append(
                f"Of {tried:,} runs{on_folds}, number {self._candidate(trial) + 1:,} {verdict}{setting}."
            )
        if trial.fold is None:
            rows = counted(self.trainer.job.data.scored, "row")
            history.notes.append(f"A last run of {counted(state.epochs, 'epoch')} then learnt all {rows}.")
            if self.task.is_validated:
                history.notes.append("The validation score is that of the run that held the validation rows out.")
        return history

    def _candidate(self, trial: Trial) -> int:
        return trial.restart * len(self.settings) + self.settings.index(trial.setting)

    # ---- Progress and checkpoints

    def _report(self) -> None:
        if self.task.watch:
            self.task.watch(self._history(self._trial(self.number), self.trainer.state), self.task.options["epochs"])

    def _advanced(self) -> None:
        self._report()
        if self.task.checkpoint and time.perf_counter() - self._checkpointed > CHECKPOINT_EVERY:
            self._store()
            self.task.checkpoint()
            self._checkpointed = time.perf_counter()

    def _store(self) -> None:
        """Put all that `_resume` needs into the machine, which the checkpoint then saves."""
        trainer, state = self.trainer, self.trainer.state
        trainer.give_to_model(state)
        self._put("now", state, state.counters, run=self.number, results=np.reshape(self.results, (-1, 2)))
        if len(self.settings) > 1 or self.folds or self.task.must_improve:
            self._put("start", self.start, self.start.arrays)
        if best := self.best:  # the number of its candidate is that of its trial on the first fold
            record = {"run": self._candidate(best.trial), "score/run": best.score}
            self._put("kept", best.state, best.state.arrays, **record)

    def _resume(self) -> None:
        if now := self._get("now"):
            self.number, self.results = int(now["run"]), [(score, int(best)) for score, best in now["results"]]
            self.trainer.state = self._state_of(now)
            if start := self._get("start"):
                self.start = self._state_of(start)
            if kept := self._get("kept"):
                trial, score = self._trial(int(kept["run"])), float(kept["score/run"])
                self.best = Outcome(trial, self._state_of(kept), score, int(kept["best_epoch"]))

    def _put(self, part: str, state: State, arrays: Arrays, **more: Any) -> None:
        machine, items = self.task.machine, {**arrays, "curves": state.curves, "met": state.met_at, **more}.items()
        machine.memory = {**machine.memory, **{f"{UNFINISHED}{part}/{key}": np.asarray(array) for key, array in items}}

    def _get(self, part: str) -> Arrays:
        memory, prefix = self.task.machine.memory, f"{UNFINISHED}{part}/"
        keys = memory if f"{prefix}curves" in memory else ()
        return {key.removeprefix(prefix): memory[key] for key in keys if key.startswith(prefix)}

    def _state_of(self, arrays: Arrays) -> State:
        state = self.trainer.with_arrays(self.trainer.state, arrays)
        return replace(state, curves=arrays["curves"], met_at=tuple(map(int, arrays["met"])))
