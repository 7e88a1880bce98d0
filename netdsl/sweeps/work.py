"""All that a sweep's runs need, in one object that can go to a machine with none of the user's files."""

from __future__ import annotations

import hashlib
import math
import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from netdsl import data
from netdsl.access import Allowed
from netdsl.api import Model
from netdsl.data.splitting.rule import SHARES
from netdsl.data.text import read_text
from netdsl.design import designed
from netdsl.errors import DataError, Error, TrainingError
from netdsl.graph import Network
from netdsl.graph.steps import Data, Set
from netdsl.model.overrides import with_tables_allowed
from netdsl.model.run import Run
from netdsl.model.scoring import record_results, score_parts
from netdsl.model.settings import configured
from netdsl.model.state import ModelState
from netdsl.syntax.options.data import LAYOUT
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
        self.tables: dict[Any, data.Table] = {}
        self._latest: dict[tuple[int, int | None], data.Prepared] = {}  # one entry, by its setting and fold
        self.networks = [_with_its_arrays(configured(spec, values, source, allow)) for values in settings]
        self.seed = self.networks[0].seed if seed is None else seed
        for network in self.networks:
            allowed = with_tables_allowed(network.steps)
            network.steps = [self._read(step, source) if isinstance(step, Data) else step for step in allowed]
        self.networks = list(map(self._designed, self.networks))
        tables = {key: _digest(_contents(table)) for key, table in self.tables.items()}
        self.digests = []
        for network in self.networks:
            arrays: dict[str, Any] = {}
            steps = [step for step in network.steps if isinstance(step, Data)]
            if not steps:
                raise DataError("there is no data to train on", help="give a table, or add a `data` statement")
            used = [tables.get(_key(step, path)) for step in steps for path in (step.path, step.options.get("test"))]
            self.digests.append(_digest([network.to_spec(arrays), *arrays.values(), used, folds, precision, engine]))
        with warnings.catch_warnings(action="ignore"):  # a fault in the data is found once, and before any run
            self._prepare(0 if folds else None, self.networks[-1], steps[0], None, self.seed, "float32")

    def _designed(self, network: Network) -> Network:
        step = next((step for step in network.steps if isinstance(step, Data)), Data())
        return designed(network, self.tables.get(_key(step, step.path)), self.seed)[0]

    def _read(self, step: Data, source: Any) -> Data:
        """Read its tables. Whatever seed draws a run's weights, the sweep's own splits the rows."""
        if self.folds and step.options.get("characters"):
            raise DataError("a text is never split into folds", step.span, "rank by its validation part")
        if step.rows:
            if self.folds:
                raise DataError("inline rows are never split into folds", step.span, "put the rows in a table")
            return step
        options: dict[str, Any] = {"split_seed": self.seed} | step.options
        reading = data.reading_options(options)
        places = {step.path: source if source is not None else step.locate(step.path)}
        if test := options.get("test"):
            places[test] = step.locate(test)
        for path, place in places.items():
            if place is not None and _key(step, path) not in self.tables:
                self.tables[_key(step, path)] = (
                    read_text(place) if options.get("characters") else data.read_table(place, **reading)
                )
        table = self.tables.get(_key(step, step.path))
        if table is not None and table.defaults.get("split") == "none" and "target" in table.defaults:
            options = {"split": list(SHARES)} | options  # a file of training patterns must give up some to rank by
        return replace(step, options=options)

    def of(self, setting: int, seeds: int) -> list[Trial]:
        return [
            Trial(setting, seed, fold, _digest([__version__, self.digests[setting], seed, fold]))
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
        if step is not next(each for each in network.steps if isinstance(each, Data)):
            return self._prepare(fold, network, step, *rest)
        prepared = self._latest.get((setting, fold)) or self._prepare(fold, network, step, *rest)
        self._latest, sized = {(setting, fold): prepared}, prepared.network.copy()
        sized.options = network.options  # with this run's seed
        return replace(prepared, network=sized)

    def _prepare(self, fold: int | None, network: Network, step: Data, _: Any, seed: int, dtype: Any) -> data.Prepared:
        table = None if step.rows else self.tables.get(_key(step, step.path))
        if test := step.options.get("test"):
            step = replace(step, options=step.options | {"test": self.tables[_key(step, test)]})
        split = None if fold is None else data.folds(network, step, table, self.folds or 0, seed)[fold]
        return data.prepare(network, step, table, seed, dtype, split)


def _key(step: Data, path: str | None) -> tuple[Any, ...]:
    """Two statements share a table if they read one file in the same way."""
    reading = [step.options.get(name) for name in (*LAYOUT, "categorical", "numeric")]
    return path and step.folder.named(path, step.span).as_posix(), repr(reading)


def _with_its_arrays(network: Network) -> Network:
    """With the weights, masks and biases that it names in place of their files, which opening it has checked."""

    def loaded(options: Mapping[str, Any]) -> dict[str, Any]:
        paths = {name: options[name] for name in ("weights", "mask", "bias") if isinstance(options.get(name), str)}
        paths = {name: path for name, path in paths.items() if path.endswith(".npy")}
        try:
            return {name: np.load(network.folder.locate(path), allow_pickle=False) for name, path in paths.items()}
        except (OSError, ValueError, EOFError) as fault:
            raise Error(f"cannot read `{'` or `'.join(paths.values())}`: {fault}", help="check the file") from None

    network.links = [replace(link, options=link.options.changed(loaded(link.options))) for link in network.links]
    for name, layer in network.layers.items():
        network.layers[name] = replace(layer, options=layer.options.changed(loaded(layer.options)))
    network.steps = [
        replace(step, options=step.options | loaded(step.options)) if isinstance(step, Set) else step
        for step in network.steps
    ]
    return network


def _contents(table: data.Table) -> list[Any]:
    cells = [part for each in table.columns.values() for part in (each.numbers, each.codes, list(each.words))]
    return [table.names, table.defaults, *(table.split or ()), *cells]


def _digest(parts: Sequence[Any]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(
            repr(part.shape).encode() + part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode()
        )
    return digest.hexdigest()[:24]
