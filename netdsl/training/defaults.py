"""How to train when the user does not say."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from netdsl.data import Examples
from netdsl.graph.wiring import Window, Wiring
from netdsl.syntax.options import METHODS, OPTIONS
from netdsl.training.epochs import UNFINISHED
from netdsl.training.task import Task

TOY_ROWS = 64  # so few rows, with none held out, are every case that there is, and are to be learned exactly
BATCH_ROWS = 64
# Weight decay times the rows: the precision of a normal prior on the weights. The validation loss chooses one.
PRIORS, LONE_PRIOR, BLIND_PRIOR = (0.03, 0.3, 2, 12), 0.3, 0.03
QUICK = 2e7  # rows times weights, up to which several runs take only seconds
FEW_TO_STOP_BY = 200  # validation rows: with fewer, the best epoch is mostly luck, and the decay does better alone


def with_method(task: Task) -> Task:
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
    return task.with_defaults(**_settings(task, task.examples))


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


def _settings(task: Task, examples: Examples) -> dict[str, Any]:
    """For Adam. A user who gives `epochs` gets them all, in one run that a later fit can go on with."""
    assert examples.targets is not None
    given, known = task.options, ~np.isnan(examples.targets)
    rows = max(1, int(known.any(axis=1).sum()))
    work = len(examples.inputs) * max(1, task.machine.vector.trainable)
    validated = 0 if task.validation is None or task.validation.targets is None else len(task.validation)
    # Each weight moves by about the rate, so a unit with many inputs needs a lower one.
    rate = max(0.001, 0.6 / _widest(task.machine.wiring))

    if rows <= TOY_ROWS and not validated:
        toy: dict[str, Any] = {"epochs": 3000, "batch": "all", "rate": _round(min(0.05, rate)), "average": 0.8}
        if "epochs" not in given and len(np.unique(examples.targets[known])) == 2:  # a truth table, or classes
            span = float(np.ptp(examples.targets[known]))
            toy["tolerance"] = _round(0.05 * span)
            memory = task.machine.memory  # a restart would throw away what an earlier fit has learned
            if not memory or any(key.startswith(UNFINISHED) for key in memory):
                toy["restarts"] = int(np.clip(1e6 // work, 1, 20))
        return toy

    rate = min(rate, 0.02 * max(0.1, min(1.0, (4000 / rows) ** 0.5)))  # many steps to an epoch can each be smaller
    settings: dict[str, Any] = {"epochs": int(np.clip(3e7 // rows, 20, 500)), "batch": BATCH_ROWS, "rate": _round(rate)}
    if examples.lengths is not None:
        settings |= {"batch": int(np.clip(BATCH_ROWS * len(examples) // rows, 1, 32)), "rate": _round(min(rate, 0.01))}
        # A few long series would give only a few steps an epoch, unless they are cut up.
        if len(examples) < 16 and examples.lengths.max() > BATCH_ROWS and 2 * rows > len(examples.inputs):
            settings["truncate"] = BATCH_ROWS
    settings["average"] = 0.9
    sigmoids = all(layer.activation == "sigmoid" and not layer.loss for layer in task.machine.wiring.outputs)
    if sigmoids and np.isin(examples.targets[known], (0, 1)).all():
        # Under squared error the unit of a rare class saturates at 0, and stays there.
        settings |= task.machine.structure.training("adam", loss="cross_entropy").options
    if "tolerance" in given:  # the user wants a close fit, which a penalty or an early stop would prevent
        return settings
    priors: tuple[float, ...] = (LONE_PRIOR if validated else BLIND_PRIOR,)
    if validated and "epochs" not in given:
        priors = PRIORS if work <= QUICK else priors
        chooses_decay = len(priors) > 1 and "weight_decay" not in given
        if not (chooses_decay and validated < FEW_TO_STOP_BY and examples.lengths is None):
            settings["patience"] = int(np.clip(1e6 // rows, 4, 50))
    decays = [_round(prior / rows) for prior in priors]
    return settings | {"weight_decay": decays if len(decays) > 1 else decays[0]}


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
