"""A sweep's runs, summed up for each setting and ranked."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from statistics import fmean, stdev
from typing import Any

from netdsl.errors import Error, TrainingError
from netdsl.syntax.metrics import RANKINGS


@dataclass(frozen=True)
class Setting:
    """One combination of values. Its figures are of the runs that finished."""

    values: dict[str, Any]
    runs: list[dict[str, Any]]
    part: str = "validation"  # `train` if the data has no other
    metric: str = "loss"

    @property
    def finished(self) -> list[dict[str, Any]]:
        return [run for run in self.runs if run["status"] == "finished"]

    @property
    def scores(self) -> list[float]:
        return [run[self.part][self.metric] for run in self.finished]

    @property
    def mean(self) -> float:
        return self.average(self.part, self.metric)

    @property
    def spread(self) -> float:
        """The standard deviation between runs."""
        return stdev(self.scores) if len(self.scores) > 1 else math.nan

    @property
    def parameters(self) -> int | None:
        return round(fmean(run["parameters"] for run in self.finished)) if self.finished else None

    @property
    def best_seed(self) -> int:
        seeds = dict.fromkeys(int(run["seed"]) for run in self.runs)
        return min(seeds, key=lambda seed: replace(self, runs=[r for r in self.runs if r["seed"] == seed]).rank())

    def average(self, part: str, metric: str) -> float:
        return fmean([run[part].get(metric, math.nan) for run in self.finished] or [math.nan])

    def rank(self) -> tuple[float, ...]:
        """Lower is better. Lost runs count first, since a mean of the survivors flatters a setting that diverges."""
        if not self.finished:
            return (math.inf,)
        loss = self.average(self.part, "loss")
        lost = len(self.runs) - len(self.finished)
        return lost, RANKINGS.get(self.metric, 1) * self.mean, 0 if math.isnan(loss) else loss, self.parameters or 0


def ranked(settings: list[Setting], by: str | None) -> list[Setting]:
    runs = [run for setting in settings for run in setting.finished]
    if not runs:
        first = settings[0].runs[0]
        raise TrainingError(f"no run of the sweep finished: {first['message']}", help=first["help"])
    part = "validation" if all("validation" in run for run in runs) else "train"
    shared = [name for name in [*RANKINGS, *runs[0].get(part, ())] if all(name in run.get(part, ()) for run in runs)]
    if not shared or by is not None and by not in shared:
        remedy = f"choose from {', '.join(dict.fromkeys(shared))}" if shared else "give the data a target"
        raise Error(f"these runs have no {f'`{by}`' if by else 'score in common'} to rank by", help=remedy)
    return sorted((replace(setting, part=part, metric=by or shared[0]) for setting in settings), key=Setting.rank)
