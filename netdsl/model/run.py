"""Carrying out `data`, `train`, `set` and `expect` statements on a model, in the order written."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from netdsl import data, design
from netdsl.data import Examples
from netdsl.data.splitting.split import JOINED
from netdsl.data.text import TextCoding
from netdsl.errors import DataError, Error, SpecError, warn
from netdsl.graph.steps import Data, Expect, Set, Step, Train, data_steps
from netdsl.model import array_scaling, expectations, given, overrides, record, scoring, screening, text
from netdsl.model.checkpoint import Checkpoint
from netdsl.model.expectations import PARTS, Verdict
from netdsl.model.state import ModelState
from netdsl.training import dispatch
from netdsl.training.default_adam import Sample
from netdsl.training.history import History
from netdsl.training.steering import Steer
from netdsl.training.task import Task

Watch = Callable[[History, int], None]  # the history so far, and the most epochs that there may be


class Run:
    """One pass through a model's statements. The arguments are those of `Model.fit`, but a Python loss takes none."""

    def __init__(
        self,
        state: ModelState,
        X: Any = None,
        Y: Any = None,
        method: str | None = None,
        options: Mapping[str, Any] | None = None,
        validation: Any = None,
        testing: bool = False,
    ) -> None:
        self.state, self.parts = state, dict[str, "Examples | None"]()
        self.histories: list[History] = []  # of this run alone
        self.verdicts: list[Verdict] = []
        self.prepare: Callable[..., data.Prepared] = data.prepare  # a sweep brings its own tables and folds
        self.steer: Steer | None = None  # the studio sets the pace
        self.may_cross_validate = True  # where the options are left to netdsl
        self._is_sample = True  # or else the rows are written in the spec, and are every case that there is
        self._is_fresh = state.needs_training  # as it stands now, and not as a checkpoint will leave it
        self._scores: dict[str, dict[str, Any]] = {}

        options = dict(options or {})
        self._python_loss = options.pop("loss") if callable(options.get("loss")) else None
        self._source, self._arrays, targets = given.training_data(state, X, Y, validation)
        for_data, asked = overrides.sort_options(state.structure, method, options | targets)
        self._warmup = for_data.get("warmup", 0)
        self._designed = self._design(for_data) if state.structure.is_auto else []
        self._stated = steps = self._with_data(for_data)
        kinds = set(map(type, steps))
        # A spec that gives all of its weights, and does not ask for training, is tested as it stands.
        if not testing or Train in kinds or (Data in kinds and state.needs_training):
            steps = overrides.with_training(steps, asked)
        self.steps: list[Step] = [step for step in steps if testing or not isinstance(step, Expect)]
        expectations.validate(self.steps)

    def carry_out(self, watch: Watch | None = None, checkpoint: Checkpoint | None = None) -> None:
        if self._arrays:
            self._take_arrays(*self._arrays)
        for index, step in enumerate(self.steps):
            try:
                if isinstance(step, Train | Set):
                    self._give_up_learnt()
                match step:
                    case Data():
                        self._take_data(step)
                    case Expect():
                        self.verdicts.append(expectations.judge(step, self))
                    case Set() if not (checkpoint and checkpoint.is_past(index)):
                        self._set(step)
                    case Train() if checkpoint is None:
                        self._train(step, watch, None)
                    case Train() if checkpoint:
                        checkpoint.note(self.parts.get("train"), self.parts.get("validation"))
                        if not checkpoint.is_past(index):
                            self._train(step, watch, partial(checkpoint.write, index))
                        elif step.options.get("cross_validate") and checkpoint.has_learnt_validation():
                            self._learn_validation()
            except Error as fault:
                fault.span = fault.span or (step.span if isinstance(step, Train | Set) else None)
                raise
            if not isinstance(step, Expect):
                self._scores.clear()
        if checkpoint:
            checkpoint.confirm()

    def score(self, part: str) -> dict[str, Any]:
        """Empty when there is no such part, or it has no targets."""
        if part not in self._scores:
            examples = self.parts.get(part)
            self._scores[part] = {} if examples is None else scoring.score(self.state, examples)
        return self._scores[part]

    def _design(self, options: Mapping[str, Any]) -> list[str]:
        """Put the network that `auto` designs in its place, and say what was chosen."""
        network, source = self.state.structure.copy(), self._source
        network.steps = overrides.with_tables_allowed(overrides.with_data(network.steps, source, options))
        if isinstance(source, str | os.PathLike) and not os.path.isfile(source):  # a pipe can be read only once
            self._source = data.read_table(source, **data.reading_options(data_steps(network.steps)[0].options))
        network, choices = design.designed(network, self._source, self.state.seed)
        self.state.rebuild(network)
        return choices

    def _with_data(self, options: Mapping[str, Any]) -> list[Step]:
        """The model's statements, with the caller's data and its options in place of their own."""
        network = self.state.structure
        if not self._arrays:
            overrides.check_changes(network, options)
            return overrides.with_tables_allowed(overrides.with_data(network.steps, self._source, options))
        if wrong := options.keys() - {"warmup"}:
            remedy = "give a data frame or a file"
            raise DataError(f"`{min(wrong)}` is for tables, and this data is arrays", help=remedy)
        return [step for step in network.steps if not isinstance(step, Data)]

    def _take_arrays(self, X: Any, Y: Any, validation: Any) -> None:
        state = self.state
        if not state.is_built or state.structure.unsettled:
            state.rebuild(data.size_for_arrays(state.structure, X, Y))
        first = next((step for step in self.steps if isinstance(step, Train | Set)), None)
        is_default = isinstance(first, Train) and not first.method and not self._python_loss
        if first and is_default and self._is_fresh and not state.structure.columns:
            network = state.structure.copy()
            raw = data.from_arrays(X, Y, state.machine.wiring, "float64")[0]
            network.columns = array_scaling.columns_for(state.machine.wiring, raw, first.options)
            state.rebuild(network)
        held_out = data.after_warmup(state.examples(*validation)[0], self._warmup) if validation else None
        learnt = data.after_warmup(state.examples(X, Y)[0], self._warmup)
        self.parts = state.parts = {"train": learnt, "validation": held_out}

    def _take_data(self, step: Data) -> None:
        state = self.state
        asked = state.structure.copy()
        asked.steps = self.steps  # the methods that will run bear on how the data is prepared
        prepared = self.prepare(asked, step, self._source, state.seed, state.precision)
        network = prepared.network.copy()
        # They are kept so that a later run, or a plot, finds the same rows and the same split.
        network.steps = design.for_further_training(self._stated)
        state.rebuild(network)
        self.parts = state.parts = {part: getattr(prepared, part) for part in PARTS}
        state.record.choices = [*prepared.choices, *self._designed]
        self._is_sample = not step.rows or self._source is not None
        screening.remember(state, prepared)
        if coding := TextCoding.of(network):
            text.require_causal(state, coding)
            self.may_cross_validate = False  # a fold's windows would overlap those that it trains on
        state.sources |= set(map(os.path.realpath, prepared.files))

    def _set(self, step: Set) -> None:
        if self.state.is_built:
            self.state.machine.edit(lambda network: network.apply(step))
            self.state.refresh()
        else:
            self.state.rebuild(self.state.weighted().apply(step))

    def _train(self, step: Train, watch: Watch | None, checkpoint: Callable[[], None] | None) -> None:
        state, examples, sample = self.state, self.parts.get("train"), self._sample(step)
        if self._python_loss:
            step = replace(step, options=step.options | {"loss": self._python_loss})
        elif examples is None:
            remedy = "give a table or arrays, or put a `data` statement before any `train`"
            raise SpecError("there is no data to train on", help=remedy)
        latest: list[History] = []

        def keep(history: History, epochs: int) -> None:
            latest[:] = [history]
            if watch:
                watch(history, epochs)

        state.record.scores = {}
        task = Task(
            state.machine,
            step.method or "",
            {name: value for name, value in step.options.items() if value is not None},
            examples,
            self.parts.get("validation"),
            watch=keep,
            checkpoint=checkpoint,
            span=step.span,
            before_refit=self._learn_validation,
            steer=self.steer,
        )
        try:
            latest[:] = [dispatch.train(task, sample)]
        except KeyboardInterrupt:
            self._finish([history.interrupted() for history in latest])
            raise
        self._finish(latest)

    def _sample(self, step: Train) -> Sample | None:
        """What the defaults should know, if the aim is to do well on other rows."""
        changes = [each for each in self.steps if not isinstance(each, Expect)]
        is_fresh = self._is_fresh and step is next(each for each in changes if isinstance(each, Train))
        if not is_fresh and step.options.get("cross_validate", 0) > bool(self.parts.get("validation")):
            warn("these weights are not fresh: if they have learnt the folds' rows, the folds will favour overfitting")
        if not self._is_sample:
            return None
        # Whatever changes the model later may want a validation part that it has not learnt, and so may the caller.
        needs_validation = step is not changes[-1] or bool(self._arrays and self.parts["validation"])
        return Sample(self.may_cross_validate and not needs_validation, is_fresh)

    def _learn_validation(self) -> None:
        """The current weights are the last that can score the validation part, and no later run may judge by it."""
        if validation := self.parts.get("validation"):
            self.parts["validation"] = replace(validation, unseen_by=self.state.machine.parameters.copy())
            if not self._arrays:
                self.state.structure.columns = data.with_validation_learnt(self.state.structure.columns)

    def _give_up_learnt(self) -> None:
        before = self.parts.get("validation")
        self.parts |= data.with_learnt_joined(self.parts)
        if self.parts.get("validation") is not before:
            self.state.record.choices = [*self.state.record.choices, JOINED]

    def _finish(self, histories: list[History]) -> None:
        for history in histories:
            if callable(history.options.get("loss")):
                history.options = history.options | {"loss": record.PYTHON_LOSS}
        self.state.refresh()
        self.histories += histories
        self.state.record.histories += histories
