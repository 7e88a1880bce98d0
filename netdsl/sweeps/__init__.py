"""Training one spec under many settings and seeds, to find which does best.

`sources` reads the files, `work` lists the runs and makes one, `workers` shares them out, `journal` keeps them, and
`ranking` ranks them.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from itertools import product
from math import prod
from numbers import Integral
from typing import Any

from netdsl.access import Allowed
from netdsl.errors import Error
from netdsl.files import PathLike
from netdsl.sweeps.journal import Journal
from netdsl.sweeps.ranking import Setting, ranked
from netdsl.sweeps.results import Sweep
from netdsl.sweeps.work import Work
from netdsl.sweeps.workers import finished
from netdsl.syntax.metrics import RANKINGS

__all__ = ["Setting", "Sweep", "sweep"]

MOST_RUNS = 100_000


def sweep(
    spec: Any,
    data: Any = None,
    set: Mapping[str, Any] | None = None,
    *,
    seeds: int = 3,
    folds: int | None = None,
    rank_by: str | None = None,
    results: PathLike | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    seed: int | None = None,
    precision: str | None = None,
    engine: str = "native",
    allow: Allowed = (),
    watch: Callable[[int, int], None] | None = None,
    **options: Any,
) -> Sweep:
    """Train every combination of the values in `set`, and give the ranking and the winner's model.

    `spec` is a file, a spec's text, a shorthand or a Network, and `data` a table in place of its own.
    `set` gives a list of values for each `let`, or option of `train` or `data`; `options` hold for every run.
    Runs that the file `results` already holds are not made again. `watch(done, total)` is called after each run.
    """
    for name, value, least in ("seeds", seeds, 1), ("folds", folds, 2), ("jobs", jobs, 1):
        if (value is not None or name == "seeds") and not (isinstance(value, Integral) and value >= least):
            raise Error(f"`{name}` cannot be {value}", help=f"give a whole number, {least} or more")
    if rank_by is not None and rank_by not in RANKINGS:
        raise Error(f"cannot rank by `{rank_by}`", help=f"choose from {', '.join(RANKINGS)}")
    if cluster and jobs:
        raise Error("`jobs` is for this machine's cores", help="leave it out: a cluster uses all of its workers")
    grid = {name: _values(name, values) for name, values in (set or {}).items()}
    if both := grid.keys() & options.keys():
        raise Error(f"`{min(both)}` is both swept and fixed", help="give it once")
    if (count := prod(map(len, grid.values())) * seeds * (folds or 1)) > MOST_RUNS:
        raise Error(f"this sweep has {count:,} runs, and the limit is {MOST_RUNS:,}", help="try fewer values or seeds")
    settings = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    work = Work(spec, data, [options | values for values in settings], folds, seed, precision, engine, allow)
    trials = work.trials(seeds)
    with closing(Journal(results)) as journal:
        due = [trial for key, trial in trials.items() if key not in journal.runs]
        for done, (trial, outcome) in enumerate(finished(work, due, jobs, cluster), len(trials) - len(due) + 1):
            run = {"setting": settings[trial.setting], "seed": trial.seed, "fold": trial.fold}
            journal.add(trial.key, run | outcome)
            if watch:
                watch(done, len(trials))
    runs = [[journal.runs[trial.key] for trial in work.of(index, seeds)] for index in range(len(settings))]
    ranking = ranked(list(map(Setting, settings, runs)), rank_by)
    model = work.final(settings.index(ranking[0].values), ranking[0].best_seed)
    return Sweep(ranking, model, resumed=len(trials) - len(due))


def _values(name: str, values: Any) -> list[Any]:
    several = isinstance(values, Iterable) and not isinstance(values, str | os.PathLike)
    given = [value.tolist() if hasattr(value, "tolist") else value for value in (values if several else [values])]
    if not given:
        raise Error(f"`{name}` has no values to try", help="give it at least one")
    return list({repr(value): value for value in given}.values())
