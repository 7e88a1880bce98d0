"""What growing and pruning share: training again after each change, by another method, and going back on a change."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.graph import Network
from netdsl.syntax.options import OPTIONS
from netdsl.syntax.options.growth import GROWTH
from netdsl.training.defaults import with_method
from netdsl.training.history import History
from netdsl.training.methods import WEIGHT_METHODS
from netdsl.training.task import Task, is_untrained


@dataclass(frozen=True)
class Snapshot:
    structure: Network
    values: dict[str, NDArray[Any]]


class Retraining:
    """`history` joins the epochs of every run."""

    def __init__(self, task: Task) -> None:
        self.task, self.machine = task, task.machine
        self.history = History(task.method, task.options)
        options = {name: value for name, value in task.options.items() if name not in GROWTH}
        # A checkpoint in the middle of one run could not say where the whole had got to.
        inner = replace(task, method=task.options.get("using", ""), options=options, checkpoint=None, watch=self._watch)
        self.inner = inner if inner.method else with_method(inner)
        self.history.options = task.options | {"using": self.inner.method} | self.inner.options
        for name in options:
            if not (option := OPTIONS["train"][name]).applies_to(self.inner.method):
                remedy = f"leave it out, or add `using={option.methods[0]}`"
                raise task.fault(f"`{name}` does not apply to `{self.inner.method}`, which does the training", remedy)

    def train(self) -> None:
        if self.inner.options.get("epochs") == 0 or not self.inner.tensors:
            return
        tensors = self.inner.tensors
        if all(tensor.stores for tensor in tensors) and not is_untrained(self.machine, tensors):
            return  # a memory would store each pattern over again
        self.history = self._joined(WEIGHT_METHODS[self.inner.method](self.inner))

    def snapshot(self) -> Snapshot:
        machine = self.machine
        return Snapshot(machine.structure, {tensor.key: machine.read(tensor) for tensor in machine.wiring.tensors})

    def restore(self, snapshot: Snapshot) -> None:
        self.machine.rewire(snapshot.structure, snapshot.values)

    def meets_tolerance(self) -> bool:
        examples = self.task.examples
        assert examples is not None and examples.targets is not None
        errors = abs(self.machine.predict(examples) - examples.targets)[~np.isnan(examples.targets)]
        return bool((errors <= np.atleast_1d(self.task.options["tolerance"])[-1]).all())

    def validation_loss(self) -> float:
        assert self.task.validation is not None
        loss = self.machine.loss(self.task.validation, self.task.options.get("loss"))
        return loss if math.isfinite(loss) else math.inf

    def _joined(self, run: History) -> History:
        history = self.history
        curves = {name: np.append(getattr(history, name), getattr(run, name)) for name in ("loss", "validation")}
        return replace(history, epochs=history.epochs + run.epochs, **curves)  # type: ignore[arg-type]

    def _watch(self, run: History, epochs: int) -> None:
        if self.task.watch:
            self.task.watch(self._joined(run), self.history.epochs + epochs)
