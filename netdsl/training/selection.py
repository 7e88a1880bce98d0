"""Model selection: running the trials of one `train`, and giving the model the weights of the one that wins."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial, wraps
from typing import Any

import numpy as np

from netdsl.ir import Block
from netdsl.training import parallel_restarts, unfinished
from netdsl.training.diagnosis import divergence_error
from netdsl.training.history import History, StopReason
from netdsl.training.job import Job
from netdsl.training.plans import planned
from netdsl.training.task import Method, Task
from netdsl.training.threaded_trials import ThreadedTrials, threads_for
from netdsl.training.trainer import DIVERGED, Outcome, State, Trainer, Trial
from netdsl.training.trial_order import TrialOrder
from netdsl.wording import counted

CHECKPOINT_EVERY = 5.0  # seconds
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
    """Takes the trials in turn, and leaves the winner's weights in the model."""

    def __init__(self, trainer: Trainer) -> None:
        self.trainer, self.task, self.folds, self.trials = trainer, trainer.task, trainer.job.folds, TrialOrder(trainer)
        self.number = 0  # of the current trial
        self.start = trainer.state  # as the model was, which every setting and fold starts from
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
                elif threaded and self.number < self.trials.compared:
                    threaded.catch_up(self.number, self._report)
                outcome = trainer.run(self.trials[self.number], self._report, self._advanced)
                self._record(outcome)
                if self.task.must_improve and self.number + 1 == self.trials.compared and not self._has_improved():
                    self.best = None
                    break
                if trainer.meets_tolerance(outcome.state) or self.number + 1 == self.trials.total:
                    break
                self.number, trainer.state = self.number + 1, self._starting_state(self.number + 1)
        except BaseException:  # Ctrl-C, or a fault in the user's own loss or `watch`
            self._keep_if_best(trainer.outcome(self.trials[self.number], at_best_epoch=True))
            raise
        finally:
            trainer.give_to_model(self.best.state if self.best else self.start)
            if threaded:
                threaded.close()
        return self._conclude()

    # ---- Where each trial starts

    def _starting_state(self, number: int) -> State:
        restart = self.trials[number].restart
        return self.trainer.fresh_state(restart) if restart else self.start

    def _on_threads(self) -> ThreadedTrials | None:
        """The trials that are compared depend on no others. A run that resumes in the midst of them goes on in turn."""
        count = self.trials.compared
        if unfinished.get(self.task.machine, "now") or (threads := threads_for(self.trainer, count)) == 1:
            return None
        return ThreadedTrials(self.trainer, (self.trials[number] for number in range(count)), self.start, threads)

    def _take_head_start(self) -> None:
        """Go on from where this restart got to when it ran side by side with others, running them first if need be."""
        trainer = self.trainer
        if not self._head_starts:
            restarts = range(self.number, min(self.number + parallel_restarts.LANES, self.trials.total))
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
        self.trials.results.append((outcome.score, outcome.best_epoch))
        if self.number < self.trials.compared or outcome.score == DIVERGED:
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
        assert held_out and self.best
        rows = np.count_nonzero(held_out.has_target)  # the steps that lead a series in show nothing
        self.trainer.give_to_model(self.start)
        before = task.machine.loss(held_out, task.options.get("loss"))
        after = self.trials.means_over_folds()[0].min() if folds else self.best.score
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
        history.restarts = tried = min(self.number + 1, self.trials.candidates)
        if tried > 1:
            folds = self.folds.count if self.folds and self.number >= self.trials.compared else 1
            on_folds = f" on each of {folds:,} folds" * (folds > 1)
            verdict = "did best" if trial.fold is None else "is kept"
            setting = "".join(f", with {name}={value:g}" for name, value in trial.setting.items())
            history.notes.append(
                f"Of {tried:,} runs{on_folds}, number {self.trials.candidate_of(trial) + 1:,} {verdict}{setting}."
            )
        if trial.fold is None:
            rows = counted(self.trainer.job.data.scored, "row")
            history.notes.append(f"A last run of {counted(state.epochs, 'epoch')} then learnt all {rows}.")
            if self.task.is_validated:
                history.notes.append("The validation score is that of the run that held the validation rows out.")
        return history

    # ---- Progress and checkpoints

    def _report(self) -> None:
        if self.task.watch:
            self.task.watch(self._history(self.trials[self.number], self.trainer.state), self.task.options["epochs"])

    def _advanced(self) -> None:
        self._report()
        if self.task.checkpoint and time.perf_counter() - self._checkpointed > CHECKPOINT_EVERY:
            self._store()
            self.task.checkpoint()
            self._checkpointed = time.perf_counter()

    def _store(self) -> None:
        """Put all that `_resume` needs into the machine, which the checkpoint then saves."""
        state, put = self.trainer.state, partial(unfinished.put, self.task.machine)
        self.trainer.give_to_model(state)
        put("now", state, state.counters, run=self.number, results=np.reshape(self.trials.results, (-1, 2)))
        if len(self.trials.settings) > 1 or self.folds or self.task.must_improve:
            put("start", self.start, self.start.arrays)
        if best := self.best:
            record = {"run": self.trials.candidate_of(best.trial), "score/run": best.score}
            put("kept", best.state, best.state.arrays, **record)

    def _resume(self) -> None:
        get, state_of = partial(unfinished.get, self.task.machine), partial(unfinished.state_of, self.trainer)
        if now := get("now"):
            self.number, self.trials.results = int(now["run"]), [(score, int(best)) for score, best in now["results"]]
            self.trainer.state = state_of(now)
            if start := get("start"):
                self.start = state_of(start)
            if kept := get("kept"):
                trial = self.trials[int(kept["run"])]
                self.best = Outcome(trial, state_of(kept), float(kept["score/run"]), int(kept["best_epoch"]))
