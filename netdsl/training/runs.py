"""The runs that one `train` makes, in order."""

from __future__ import annotations

from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from netdsl.data.reading.table import counted
from netdsl.training.stopping import Stopping


class Run(NamedTuple):
    candidate: int
    restart: int
    setting: dict[str, float]  # a value for each option that lists several
    fold: int | None  # the piece that is held out; None in the last run of a cross-validation
    epochs: int


class Runs:
    """A candidate is a restart with one of the settings, and all of a restart's settings have the same start.

    Each candidate runs on each fold. After cross-validation, the winner runs on the first fold again, to give the
    validation part an honest score, and then on all of the rows. `results` has a score and a best epoch for each run.
    """

    def __init__(self, stopping: Stopping) -> None:
        job, self.stops_early = stopping.job, bool(stopping.early)
        self.task, self.folds, self.rows = job.task, job.folds, job.data.scored if job.folds else 0
        values = product(*map(job.options.__getitem__, job.choices))
        self.settings = [dict(zip(job.choices, each, strict=True)) for each in values]
        if len(self.settings) > 1 and not stopping.validates:
            remedy = "give one number, data with a validation part, or `cross_validate=6`"
            raise job.task.fault(f"choosing among values of `{min(job.choices)}` needs validation data", remedy)
        self.candidates = job.options.get("restarts", 1) * len(self.settings)
        self.count = self.trials = self.candidates * (job.folds.count if job.folds else 1)
        if job.folds:
            self.count += 1 + (job.folds.count > 1 and job.task.is_validated)

    def at(self, number: int, results: NDArray[Any]) -> Run:
        epochs, (fold, candidate) = self.task.options["epochs"], divmod(number, self.candidates)
        if is_winner := number >= self.trials:
            assert self.folds is not None
            trials = results[: self.trials].reshape(-1, self.candidates, 2)
            scores, best_epochs = np.tensordot(self.folds.sizes / self.folds.sizes.sum(), trials, 1).T
            fold, candidate = 0, int(scores.argmin())
        is_last = is_winner and number == self.count - 1
        if is_last and self.stops_early:
            epochs = round(best_epochs[candidate])
        restart, setting = divmod(candidate, len(self.settings))
        return Run(candidate, restart, self.settings[setting], None if is_last else fold, epochs)

    def describe(self, run: Run, made: int, epochs: int) -> list[str]:
        """How a run came to be chosen, after so many were made, and how many epochs it took."""
        setting = "".join(f", with {name}={value:g}" for name, value in run.setting.items())
        tried, folds = min(made, self.candidates), self.folds.count if self.folds and made > self.trials else 1
        on_folds = f" on each of {folds:,} folds" * (folds > 1)
        verdict = "is kept" if run.fold is not None else "did best"
        notes = [f"Of {tried:,} runs{on_folds}, number {run.candidate + 1:,} {verdict}{setting}."] * (tried > 1)
        if run.fold is None:
            notes.append(f"A last run of {counted(epochs, 'epoch')} then learnt all {counted(self.rows, 'row')}.")
            if self.task.is_validated:
                notes.append("The validation score is that of the run that held the validation rows out.")
        return notes
