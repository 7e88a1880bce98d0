"""How to train when the user does not say."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from netdsl.data import Examples
from netdsl.graph.wiring import Window, Wiring
from netdsl.syntax.options import METHODS, OPTIONS
from netdsl.training.folds import PIECES, most_folds
from netdsl.training.history import History
from netdsl.training.selection import UNFINISHED
from netdsl.training.task import Task

TOY_ROWS = 64  # so few rows, with none held out, are every case that there is, and are to be learned exactly
BATCH_ROWS = 64
FEWEST_STEPS = 2000  # fewer can leave a curve of several bends still on its first plateau
# Weight decay times the rows: the precision of a normal prior on the weights. The validation loss chooses one.
PRIORS, MIDDLE_PRIOR, LONE_PRIOR, BLIND_PRIOR = (0.05, 0.25, 1, 4, 16), 2, 0.3, 0.03
EXACT_PRIOR = 0.003  # one more to try for quantities, which may have no noise at all
QUICK = 2e7  # rows times weights, up to which several runs take only seconds
FEW_TO_STOP_BY = 200  # validation rows: with fewer, the best epoch is mostly luck, and the decay does better alone
FOLD_WORK, ROW_WORK = 7e5, 200  # rows times weights, for all folds together; and what a row costs besides its weights


class Sample(NamedTuple):
    """The examples stand for other rows, and are not to be learnt by heart."""

    may_cross_validate: bool
    is_fresh: bool  # or else the weights may have learnt the training part, and no piece of it can judge them
    earlier: History | None  # of the last fit


def with_method(task: Task, sample: Sample | None = None) -> Task:
    """The first method that suits the network and takes every option given."""
    suited = _suited(task)
    method = next((each for each in suited if all(takes(each, name) for name in task.options)), None)
    if method is None:
        given = ", ".join(f"`{name}`" for name in task.options)
        raise task.fault(
            f"no method that suits this network and data takes {'all of ' * (len(task.options) > 1)}{given}",
            f"name the method, as in `train {suited[0]}`",
        )
    task = replace(task, method=method)
    if method != "adam" or task.examples is None or task.examples.targets is None or not len(task.examples):
        return task
    return task.with_defaults(**_Adam(task, task.examples, sample).settings())


def takes(method: str, option: str) -> bool:
    return method in (OPTIONS["train"][option].methods or METHODS)


def _suited(task: Task) -> list[str]:
    if task.has_python_loss:
        return ["evolve", "exhaustive"]
    wiring, ruled = task.machine.wiring, [tensor.rule is not None for tensor in task.tensors]
    has_targets = task.examples is not None and task.examples.targets is not None
    if any(ruled) and (all(ruled) or not has_targets):
        return ["rules"]
    if not has_targets:
        if any(all(wiring.layers[name].traits.chance for name in group.layers) for group in wiring.settles):
            return ["boltzmann"]
        if any(link.distance for link in wiring.links):
            return ["kmeans"]
    return ["adam", "rprop", "evolve", "exhaustive"]


class _Adam:
    """Its settings. A user who gives `epochs` gets them all, in one run that a later fit can go on with."""

    def __init__(self, task: Task, examples: Examples, sample: Sample | None) -> None:
        assert examples.targets is not None
        self.task, self.given, self.examples, self.sample = task, task.options, examples, sample
        known = ~np.isnan(examples.targets)
        self.rows, self.targets = max(1, int(known.any(axis=1).sum())), examples.targets[known]
        self.work = len(examples.inputs) * max(1, task.machine.vector.trainable)
        self.validated = len(task.validation) if task.validation and task.is_validated else 0
        self.are_classes = _is_two_valued(self.targets[:, None])
        is_small = not self.validated and self.work <= QUICK
        self.is_truth_table = is_small and self.are_classes and _is_truth_table(examples.inputs)
        # Each weight moves by about the rate, so a unit with many inputs needs a lower one.
        self.most_rate = max(0.001, 0.6 / _widest(task.machine.wiring))
        self.affordable = folds = self._affordable_folds()
        if sample and not sample.is_fresh:
            folds = min(folds, int(task.is_validated))
        self.folds: int = self.given.get("cross_validate", folds)

    def settings(self) -> dict[str, Any]:
        if (self.rows <= TOY_ROWS or self.is_truth_table) and not (self.validated or self.folds or self.affordable):
            return self._exact()
        # A user who gives a tolerance wants a close fit, which a penalty or an early stop would prevent.
        return self._steps() | ({} if "tolerance" in self.given else self._restraints())

    def _affordable_folds(self) -> int:
        """As many as are quick. The fewer the rows, the more each fold and the validation rows are worth."""
        count = len(self.examples)
        if not (self.sample and self.sample.may_cross_validate) or {"epochs", "tolerance"} & self.given.keys():
            return 0
        too_few = not self.validated and count < 2 * PIECES
        if self.examples.lengths is not None or self.work > QUICK or too_few or self.is_truth_table:
            return 0
        quick = int(np.clip(FOLD_WORK // (self.work + ROW_WORK * count), 1, PIECES))
        return min(quick, most_folds(self.task, self.examples))

    def _exact(self) -> dict[str, Any]:
        settings = {"epochs": 3000, "batch": "all", "rate": _round(min(0.05, self.most_rate)), "average": 0.8}
        if "epochs" not in self.given and self.are_classes:
            settings["tolerance"] = _round(0.05 * float(np.ptp(self.targets)))
            memory = self.task.machine.memory  # a restart would throw away what an earlier fit has learned
            if not memory or any(key.startswith(UNFINISHED) for key in memory):
                settings["restarts"] = int(np.clip(1e6 // self.work, 1, 20))
        return settings

    def _steps(self) -> dict[str, Any]:
        rows, examples, machine = self.rows, self.examples, self.task.machine
        rate = min(self.most_rate, 0.02 * max(0.1, min(1.0, (4000 / rows) ** 0.5)))  # many steps can each be smaller
        fewest = FEWEST_STEPS // math.ceil(rows / BATCH_ROWS) if self.folds else 0
        settings: dict[str, Any] = {"epochs": max(int(np.clip(3e7 // rows, 20, 500)), fewest), "batch": BATCH_ROWS}
        if examples.lengths is not None:
            settings["batch"], rate = int(np.clip(BATCH_ROWS * len(examples) // rows, 1, 32)), min(rate, 0.01)
            # A few long series would give only a few steps an epoch, unless they are cut up.
            if len(examples) < 16 and examples.lengths.max() > BATCH_ROWS and 2 * rows > len(examples.inputs):
                settings["truncate"] = BATCH_ROWS
        settings |= {"rate": _round(rate), "average": 0.9}
        sigmoids = all(layer.traits.is_logistic and not layer.loss for layer in machine.wiring.outputs)
        if sigmoids and np.isin(self.targets, (0, 1)).all():
            # Under squared error the unit of a rare class saturates at 0, and stays there.
            settings |= machine.structure.training("adam", loss="cross_entropy").options
        return settings

    def _restraints(self) -> dict[str, Any]:
        settings: dict[str, Any] = {"weight_decay": self._decay()}
        chooses_decay = isinstance((settings | self.given)["weight_decay"], list) and self.examples.lengths is None
        held_out = self.validated or (self.rows / PIECES if self.folds else 0)
        if held_out and "epochs" not in self.given and not (chooses_decay and held_out < FEW_TO_STOP_BY):
            settings["patience"] = int(np.clip(1e6 // self.rows, 4, 50))
        return settings | ({"cross_validate": self.folds} if self.folds else {})

    def _decay(self) -> float | list[float]:
        if self.work <= QUICK and (self.folds or self.validated and "epochs" not in self.given):
            priors = (EXACT_PRIOR, *PRIORS) if self.folds and not self.are_classes else PRIORS
            return [_round(prior / self.rows) for prior in priors]
        if self.validated or self.folds:
            return _round(LONE_PRIOR / self.rows)
        if self.sample and self.affordable:  # there are no rows to choose by, or the user wants no folds
            earlier = self.sample.earlier
            before = (earlier.options | earlier.chosen).get("weight_decay") if earlier else None
            return before if isinstance(before, float) else _round(MIDDLE_PRIOR / self.rows)
        return _round(BLIND_PRIOR / self.rows)


def _is_two_valued(columns: NDArray[Any]) -> bool:
    if not columns.size:
        return False
    lows, highs = columns.min(axis=0), columns.max(axis=0)
    return bool((lows < highs).all() and ((columns == lows) | (columns == highs)).all())


def _is_truth_table(inputs: NDArray[Any]) -> bool:
    """With each case in it once, there is nothing to generalise to, and no noise to see through."""
    return (
        len(inputs) == 2 ** inputs.shape[1] and _is_two_valued(inputs) and len(np.unique(inputs, axis=0)) == len(inputs)
    )


def _widest(wiring: Wiring) -> float:
    """The most weights that lead into one unit."""
    widths = dict.fromkeys(wiring.layers, 1.0)
    for link in wiring.links:
        if link.tensor:
            pattern = link.pattern
            sharing = math.prod(pattern.positions) if isinstance(pattern, Window) and pattern.shared else 1
            widths[link.target.layer] += link.tensor.count * sharing / link.target.size
    return max(widths.values())


def _round(value: float) -> float:
    """To two figures, since the user is shown it."""
    return float(f"{value:.2g}")
