"""How to train when the user does not say."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data import Examples
from netdsl.graph.wiring import Window, Wiring
from netdsl.syntax.options import METHODS, OPTIONS
from netdsl.training.epochs import UNFINISHED
from netdsl.training.folds import PIECES, most_folds
from netdsl.training.task import Task

TOY_ROWS = 64  # so few rows, with none held out, are every case that there is, and are to be learned exactly
BATCH_ROWS = 64
FEWEST_STEPS = 2000  # fewer can leave a curve of several bends still on its first plateau
# Weight decay times the rows: the precision of a normal prior on the weights. The validation loss chooses one.
PRIORS, LONE_PRIOR, BLIND_PRIOR = (0.05, 0.25, 1, 4, 16), 0.3, 0.03
EXACT_PRIOR = 0.003  # one more to try for quantities, which may have no noise at all
QUICK = 2e7  # rows times weights, up to which several runs take only seconds
FEW_TO_STOP_BY = 200  # validation rows: with fewer, the best epoch is mostly luck, and the decay does better alone
FOLD_WORK, ROW_WORK = 7e5, 200  # rows times weights, for all folds together; and what a row costs besides its weights


def with_method(task: Task, may_cross_validate: bool = False) -> Task:
    """The first method that suits the network and takes every option given."""
    suited = _suited(task)
    method = next((each for each in suited if all(_takes(each, name) for name in task.options)), None)
    if method is None:
        given = ", ".join(f"`{name}`" for name in task.options)
        raise task.fault(
            f"no method that suits this network and data takes {'all of ' * (len(task.options) > 1)}{given}",
            f"name the method, as in `train {suited[0]}`",
        )
    task = replace(task, method=method)
    if method != "adam" or task.examples is None or task.examples.targets is None or not len(task.examples):
        return task
    return task.with_defaults(**_settings(task, task.examples, may_cross_validate))


def _takes(method: str, option: str) -> bool:
    return method in (OPTIONS["train"][option].methods or METHODS)


def _suited(task: Task) -> list[str]:
    if task.has_python_loss:
        return ["evolve", "exhaustive"]
    wiring, ruled = task.machine.wiring, [tensor.rule is not None for tensor in task.tensors]
    has_targets = task.examples is not None and task.examples.targets is not None
    if any(ruled) and (all(ruled) or not has_targets):
        return ["rules"]
    if not has_targets:
        groups = [[wiring.layers[name].activation for name in group.layers] for group in wiring.settles]
        if any(set(group) == {"stochastic"} for group in groups):
            return ["boltzmann"]
        if any(link.distance for link in wiring.links):
            return ["kmeans"]
    return ["adam", "rprop", "evolve", "exhaustive"]


def _settings(task: Task, examples: Examples, may_cross_validate: bool) -> dict[str, Any]:
    """For Adam. A user who gives `epochs` gets them all, in one run that a later fit can go on with."""
    assert examples.targets is not None
    given, known = task.options, ~np.isnan(examples.targets)
    rows, targets = max(1, int(known.any(axis=1).sum())), examples.targets[known]
    work = len(examples.inputs) * max(1, task.machine.vector.trainable)
    validated = len(task.validation) if task.validation and task.is_validated else 0
    # Each weight moves by about the rate, so a unit with many inputs needs a lower one.
    rate = max(0.001, 0.6 / _widest(task.machine.wiring))
    are_classes = _is_two_valued(targets[:, None])
    is_whole = not validated and are_classes and work <= QUICK and _is_truth_table(examples.inputs)
    folds = given.get("cross_validate", _folds(task, examples, work) if may_cross_validate and not is_whole else 0)

    if (rows <= TOY_ROWS or is_whole) and not (validated or folds):
        toy: dict[str, Any] = {"epochs": 3000, "batch": "all", "rate": _round(min(0.05, rate)), "average": 0.8}
        if "epochs" not in given and are_classes:
            toy["tolerance"] = _round(0.05 * float(np.ptp(targets)))
            memory = task.machine.memory  # a restart would throw away what an earlier fit has learned
            if not memory or any(key.startswith(UNFINISHED) for key in memory):
                toy["restarts"] = int(np.clip(1e6 // work, 1, 20))
        return toy

    rate = min(rate, 0.02 * max(0.1, min(1.0, (4000 / rows) ** 0.5)))  # many steps to an epoch can each be smaller
    epochs = max(int(np.clip(3e7 // rows, 20, 500)), FEWEST_STEPS // math.ceil(rows / BATCH_ROWS) if folds else 0)
    settings: dict[str, Any] = {"epochs": epochs, "batch": BATCH_ROWS, "rate": _round(rate)}
    if examples.lengths is not None:
        settings |= {"batch": int(np.clip(BATCH_ROWS * len(examples) // rows, 1, 32)), "rate": _round(min(rate, 0.01))}
        # A few long series would give only a few steps an epoch, unless they are cut up.
        if len(examples) < 16 and examples.lengths.max() > BATCH_ROWS and 2 * rows > len(examples.inputs):
            settings["truncate"] = BATCH_ROWS
    settings["average"] = 0.9
    sigmoids = all(layer.activation == "sigmoid" and not layer.loss for layer in task.machine.wiring.outputs)
    if sigmoids and np.isin(targets, (0, 1)).all():
        # Under squared error the unit of a rare class saturates at 0, and stays there.
        settings |= task.machine.structure.training("adam", loss="cross_entropy").options
    if "tolerance" in given:  # the user wants a close fit, which a penalty or an early stop would prevent
        return settings

    is_judged = (validated or folds) and "epochs" not in given
    priors: tuple[float, ...] = (LONE_PRIOR if validated or folds else BLIND_PRIOR,)
    if (is_judged or folds) and work <= QUICK:
        priors = (EXACT_PRIOR, *PRIORS) if folds and not are_classes else PRIORS
    decays = [_round(prior / rows) for prior in priors]
    settings["weight_decay"] = decays if len(decays) > 1 else decays[0]
    chooses_decay = isinstance((settings | given)["weight_decay"], list) and examples.lengths is None
    if is_judged and not (chooses_decay and (validated or rows / PIECES) < FEW_TO_STOP_BY):
        settings["patience"] = int(np.clip(1e6 // rows, 4, 50))
    return settings | ({"cross_validate": folds} if folds else {})


def _folds(task: Task, examples: Examples, work: int) -> int:
    """As many as are quick. The fewer the rows, the more each fold and the validation rows are worth."""
    too_few = not task.is_validated and len(examples) < 2 * PIECES
    if {"epochs", "tolerance"} & task.options.keys() or examples.lengths is not None or work > QUICK or too_few:
        return 0
    return min(int(np.clip(FOLD_WORK // (work + ROW_WORK * len(examples)), 1, PIECES)), most_folds(task))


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
