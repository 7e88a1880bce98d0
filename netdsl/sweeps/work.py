"""All that a sweep's runs need, in one object that can go to a machine with none of the user's files."""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from netdsl import data
from netdsl.access import Allowed
from netdsl.api import Model
from netdsl.data.splitting.rule import SHARES
from netdsl.design import designed
from netdsl.errors import DataError, Error, TrainingError
from netdsl.graph import Network
from netdsl.graph.steps import Data, data_steps
from netdsl.model.overrides import with_tables_allowed
from netdsl.model.run import Run
from netdsl.model.scoring import record_results, score_parts
from netdsl.model.settings import configured
from netdsl.model.state import ModelState
from netdsl.sweeps.sources import Tables, digest, with_its_arrays
from netdsl.version import __version__


class Trial(NamedTuple):
    setting: int
    seed: int
    fold: int | None
    key: str  # the same only for a run that must give the same result


class Work:
    def __init__(
        self,
        spec: Any,
        source: Any,
        settings: Sequence[Mapping[str, Any]],
        folds: int | None,
        seed: int | None,
        precision: str | None,
        engine: str,
        allow: Allowed = (),
    ) -> None:
        if source is not None and not data.is_table(source):
            raise DataError("a sweep takes a table: a file or a data frame", help="for arrays, see `netdsl.sklearn`")
        self.folds, self.precision, self.engine = folds, precision, engine
        self.tables = Tables()
        self._latest: dict[tuple[int, int | None], data.Prepared] = {}  # one entry, by its setting and fold
        networks = [with_its_arrays(configured(spec, values, source, allow)) for values in settings]
        self.seed = networks[0].seed if seed is None else seed
        self.networks = [self._with_data(network, source) for network in networks]
        self.digests = list(map(self._digest_of, self.networks))
        last = self.networks[-1]
        with warnings.catch_warnings(action="ignore"):  # a fault in the data is found once, and before any run
            self._prepare(0 if folds else None, last, data_steps(last.steps)[0], None, self.seed, "float32")

    def _with_data(self, network: Network, source: Any) -> Network:
        """Read its tables, and design it if it is `auto`."""
        allowed = with_tables_allowed(network.steps)
        network.steps = [self._read(step, source) if isinstance(step, Data) else step for step in allowed]
        if not (steps := data_steps(network.steps)):
            raise DataError("there is no data to train on", help="give a table, or add a `data` statement")
        return designed(network, self.tables.main(steps[0]), self.seed)[0]

    def _read(self, step: Data, source: Any) -> Data:
        """Read its tables. Whatever seed draws a run's weights, the sweep's own splits the rows."""
        if self.folds and step.options.get("characters"):
            raise DataError("a text is never split into folds", step.span, "rank by its validation part")
        if step.rows:
            if self.folds:
                raise DataError("inline rows are never split into folds", step.span, "put the rows in a table")
            return step
        self.tables.read(step, source)
        options: dict[str, Any] = {"split_seed": self.seed} | step.options
        table = self.tables.main(step)
        if table is not None and table.defaults.get("split") == "none" and "target" in table.defaults:
            options = {"split": list(SHARES)} | options  # a file of training patterns must give up some to rank by
        return replace(step, options=options)

    def _digest_of(self, network: Network) -> str:
        arrays: dict[str, Any] = {}
        tables = [each for step in data_steps(network.steps) for each in self.tables.digests(step)]
        return digest([network.to_spec(arrays), *arrays.values(), tables, self.folds, self.precision, self.engine])

    def of(self, setting: int, seeds: int) -> list[Trial]:
        return [
            Trial(setting, seed, fold, digest([__version__, self.digests[setting], seed, fold]))
            for seed in range(self.seed, self.seed + seeds)
            for fold in (range(self.folds) if self.folds else [None])
        ]

    def trials(self, seeds: int) -> dict[str, Trial]:
        """Those that differ only in their seed come together, since they share their prepared data."""
        every = [trial for setting in range(len(self.networks)) for trial in self.of(setting, seeds)]
        return {trial.key: trial for trial in sorted(every, key=lambda trial: (trial.setting, trial.fold or 0))}

    def outcome(self, trial: Trial) -> dict[str, Any]:
        """One run's status and scores. The test part is never looked at."""
        started = time.perf_counter()
        try:
            model = self._trained(trial.setting, trial.seed, trial.fold, is_final=False)
            # Outliers stay clipped, or the ranking would turn on which run happened to lean towards them.
            clipped = {name: part and replace(part, unclipped=None) for name, part in model.parts.items()}
            parts = score_parts(model, clipped | {"test": None})
        except Error as fault:
            diverged = isinstance(fault, TrainingError) and "diverged" in fault.message
            return {"status": "diverged" if diverged else "failed", "message": fault.message, "help": fault.help}
        scores = {part: {k: v for k, v in each.items() if isinstance(v, float)} for part, each in parts.items()}
        if not all(math.isfinite(value) for each in scores.values() for value in each.values()):
            return {"status": "diverged", "message": "a score is not a finite number", "help": "lower `rate=`"}
        size = {"parameters": model.size, "epochs": sum(history.epochs for history in model.record.histories)}
        return {"status": "finished", **size, "seconds": time.perf_counter() - started, **scores}

    def final(self, setting: int, seed: int) -> Model:
        """The winner, trained as `fit` would train it, so that no run's weights need be sent back or kept."""
        model = self._trained(setting, seed, None, is_final=True)
        record_results(model)
        return Model.of(model)

    def _trained(self, setting: int, seed: int, fold: int | None, is_final: bool) -> ModelState:
        run = Run(ModelState(self.networks[setting], seed, self.precision, self.engine))
        run.prepare = partial(self._prepare, fold) if is_final else partial(self._prepare_once, setting, fold)
        run.may_cross_validate = is_final
        run.carry_out()
        return run.state

    def _prepare_once(self, setting: int, fold: int | None, network: Network, step: Data, *rest: Any) -> data.Prepared:
        """The first data is the same for every seed. Later data may meet a network that training has changed."""
        if step is not data_steps(network.steps)[0]:
            return self._prepare(fold, network, step, *rest)
        prepared = self._latest.get((setting, fold)) or self._prepare(fold, network, step, *rest)
        self._latest, sized = {(setting, fold): prepared}, prepared.network.copy()
        sized.options = network.options  # with this run's seed
        return replace(prepared, network=sized)

    def _prepare(self, fold: int | None, network: Network, step: Data, _: Any, seed: int, dtype: Any) -> data.Prepared:
        table = self.tables.main(step)
        if (test := self.tables.test(step)) is not None:
            step = replace(step, options=step.options | {"test": test})
        split = None if fold is None else data.folds(network, step, table, self.folds or 0, seed)[fold]
        return data.prepare(network, step, table, seed, dtype, split)
