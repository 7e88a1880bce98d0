"""Why a training went wrong: the cause of a divergence, and a result that is no better than a constant."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data import Examples
from netdsl.errors import Error, TrainingError, warn
from netdsl.formula import ACROSS, REDUCTIONS, Expr
from netdsl.formula.evaluate import evaluate
from netdsl.plan.losses import loss_of
from netdsl.runtime.blow_ups import BlowUp
from netdsl.training.history import History
from netdsl.training.stopping import EARLY
from netdsl.training.task import Task

LARGE = 30.0  # standardised data and healthy weights stay well below this
SAMPLE = 4096  # rows: enough to tell the loss of a constant prediction
SAMPLE_CELLS = 1_000_000  # fewer rows will do where each has many targets
SCALE_THE_DATA = "scale the data to about -1 to 1, as a table and training with no method named do"


def divergence_error(task: Task, epoch: int) -> TrainingError:
    """The machine must hold the last finite weights."""
    cause, remedy = _cause_of_divergence(task, epoch)
    return task.fault(
        f"training diverged in epoch {epoch:,}: {cause}", f"{remedy}; the model keeps its last finite weights"
    )


def _cause_of_divergence(task: Task, epoch: int) -> tuple[str, str]:
    if task.has_python_loss:
        return "the loss function gave no finite number", "mark a failure with a large number, and not with NaN"
    cause, remedy = "the loss or a weight is no longer a finite number", "start from smaller weights"
    if "rate" in task.options:
        remedy = "lower `rate=`"
    remedy += ", or use an activation that is bounded"
    if task.examples is None:
        return cause, remedy
    # Weights that have grown large overflow everything, which says nothing about the formulas.
    are_weights_sound = epoch == 1 or not (abs(task.machine.parameters) > LARGE).any()
    if are_weights_sound and (found := _what_is_not_finite(task, task.examples)):
        cause, remedy = found[0] + " before any step is taken" * (epoch == 1), found[1]
    if large := _large_values(task, task.examples):
        return f"{cause}, and {large}", f"{SCALE_THE_DATA}; or else {remedy}"
    return cause, remedy


def _what_is_not_finite(task: Task, examples: Examples) -> tuple[str, str] | None:
    """The first of the layers, the loss and the gradient that is not finite at the current weights, with a remedy."""
    machine, loss = task.machine, task.options.get("loss")
    layers = [layer for layer in machine.wiring.layers.values() if layer.role != "input"]
    domain = "keep the argument of a `log`, a `sqrt`, a power or a division in its range, as `log(max(net, 1e-6))` does"
    try:
        with warnings.catch_warnings(action="ignore"):
            values = machine.predict(examples, [layer.name for layer in layers])
    except BlowUp as fault:
        return fault.message, str(fault.help)
    if (wrong := ~np.isfinite(values)).any():
        row, unit = divmod(int(wrong.argmax()), values.shape[1])
        layer = layers[int(np.cumsum([layer.size for layer in layers]).searchsorted(unit, "right"))]
        overflows = np.isinf(values[row, unit]) and machine.wiring.memory
        remedy = "give the feedback smaller weights, or an activation that is bounded" if overflows else domain
        return f"the layer `{layer.name}` gives {values[row, unit]} on training row {row + 1:,}", remedy
    if examples.targets is None:
        return None
    if not np.isfinite(machine.loss(examples, loss)):
        return "the outputs are finite, but the loss is not", f"check the loss's formula: {domain}"
    try:
        gradient = machine.gradient(examples, loss)[1]
    except Error:  # this network has no gradient, so its method used none
        return None
    if not np.isfinite(gradient).all():
        remedy = "avoid the point at which a formula's slope is infinite, as `(abs(net) + 1e-6) ^ 0.1` does"
        return "the loss is finite, but its gradient is not", remedy
    return None


def compare_with_baseline(task: Task, history: History) -> None:
    """Say so if training ended with no lower a loss than that of always predicting the mean target.

    A short run is often meant to end there, so it is only a warning when the data's units are the likely cause.
    """
    examples = task.examples
    if examples is None or examples.targets is None or task.has_python_loss or history.met or history.epochs < 2:
        return
    baseline = _loss_of_the_mean(task, examples.targets, history.options.get("loss"))
    loss = history.loss.min() if history.options.keys() & EARLY else history.loss[-1]
    if 0.99 * baseline <= loss and (task.machine.wiring.penalties or task.machine.is_random_in_training):
        loss = task.machine.loss(examples, history.options.get("loss"))  # the baseline has no penalty and no dropout
    if examples.weights is None and 0 < 0.99 * baseline <= loss:
        note = (
            f"Training ended with a loss of {loss:.3g}, which is no better than the {baseline:.3g} of "
            "always predicting the mean target"
        )
        if large := _large_values(task, examples):
            note += f". The likely cause is that {large}: {SCALE_THE_DATA}"
            warn(note[0].lower() + note[1:])
        history.notes.append(note + ".")


def _loss_of_the_mean(task: Task, targets: NDArray[Any], chosen: Expr | None) -> float:
    """Worked out in NumPy on a sample of the rows, so that a fit compiles nothing more. NaN where it cannot be."""
    wiring, total, start = task.machine.wiring, 0.0, 0
    if len(targets) > (most := max(100, min(SAMPLE, SAMPLE_CELLS // targets.shape[1]))):
        targets = targets[np.random.default_rng(0).integers(len(targets), size=most)]
    targets = targets[~np.isnan(targets).any(axis=1)].astype(float)
    if not len(targets):
        return np.nan
    for layer in wiring.outputs:
        target = targets[:, start : (start := start + layer.size)]
        mean, formula, share = target.mean(axis=0), loss_of(layer, wiring, chosen), 1.0
        if formula.op in ("sum", "mean"):
            formula, share = formula.args[0], 1.0 if formula.op == "sum" else 1 / layer.size
        if any(node.op in (*ACROSS, *REDUCTIONS, "leaf") for node in formula.walk()):
            return np.nan
        values = {"post": mean, "target": target}
        if "cross_entropy" in formula.names():
            right, wrong = np.log(np.maximum([mean, 1 - mean], 1e-12))
            values["cross_entropy"] = -target * right - (0 if layer.traits.is_distribution else (1 - target) * wrong)
        total += share * float(np.sum(evaluate(formula, values))) / len(target)
    return total


def _large_values(task: Task, examples: Examples) -> str | None:
    looked_up = [place for indices in task.machine.wiring.index_inputs for place in indices.places]
    looked_up += task.machine.wiring.time_steps.values()
    for kind, values in ("inputs", np.delete(examples.inputs, looked_up, axis=1)), ("targets", examples.targets):
        if values is not None and (peak := np.fmax.reduce(abs(values), axis=None, initial=0)) > LARGE:
            return f"the {kind} are as large as {peak:,.6g}"
    return None
