"""Which trials one `train` makes, over restarts, listed settings and folds, and in what order."""

from __future__ import annotations

from itertools import product
from typing import Any

import numpy as np

from netdsl.training.trainer import Trainer, Trial


class TrialOrder:
    """The trials by their numbers, so that a checkpoint can say where it was.

    A candidate is a restart with one of the listed settings, and each candidate has a trial on each fold. After
    cross-validation the winner runs on the first fold again, to give the validation part an honest score, and is then
    refitted on all of the rows.
    """

    def __init__(self, trainer: Trainer) -> None:
        task, choices = trainer.task, trainer.job.choices
        self.options, self.folds, self.stops_early = task.options, trainer.job.folds, bool(trainer.stopping.early)
        values = product(*(task.options[name] for name in choices))
        self.settings = [dict(zip(choices, each, strict=True)) for each in values]
        if len(self.settings) > 1 and not trainer.stopping.validates:
            remedy = "give one number, data with a validation part, or `cross_validate=6`"
            raise task.fault(f"choosing among values of `{min(choices)}` needs validation data", remedy)
        folds = self.folds.count if self.folds else 0
        self.candidates: int = task.options.get("restarts", 1) * len(self.settings)
        self.compared = self.candidates * max(folds, 1)  # the trials before the winner is known
        self.total = self.compared + (folds > 1 and task.is_validated) + (folds > 0)
        self.results: list[tuple[float, int]] = []  # the score and the best epoch of each trial that has ended

    def __getitem__(self, number: int) -> Trial:
        epochs, (fold, candidate) = self.options["epochs"], divmod(number, self.candidates)
        is_refit = bool(self.folds) and number == self.total - 1
        if number >= self.compared:
            scores, best_epochs = self.means_over_folds()
            fold, candidate = 0, int(scores.argmin())
            if is_refit and self.stops_early:
                epochs = min(round(best_epochs[candidate] * self.options.get("last_run", 1)), epochs)
        restart, setting = divmod(candidate, len(self.settings))
        return Trial(restart, self.settings[setting], None if is_refit else fold, epochs)

    def candidate_of(self, trial: Trial) -> int:
        """Which is also the number of that candidate's trial on the first fold."""
        return trial.restart * len(self.settings) + self.settings.index(trial.setting)

    def means_over_folds(self) -> Any:
        """Each candidate's score, and each candidate's best epoch."""
        assert self.folds is not None
        results = np.reshape(self.results[: self.compared], (-1, self.candidates, 2))
        return np.tensordot(self.folds.sizes / self.folds.sizes.sum(), results, 1).T
