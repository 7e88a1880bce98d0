"""The plots that come from trying something on the model."""

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from netdsl import data
from netdsl.data.examples import Examples
from netdsl.drawing.plots import curves, grids
from netdsl.drawing.plots.figure import Array, Plot, shown
from netdsl.errors import Error
from netdsl.graph.names import picked
from netdsl.model.importance import permutation_importance
from netdsl.report.context import ModelContext, Unsuited
from netdsl.report.diagram import one_input
from netdsl.runtime.tracing import trace

SHARES = 11  # points along a lesion curve, at most
MAX_CURVES = 5
MAX_BARS = 25


def settling(plot: Plot, context: ModelContext, input: Any = None) -> None:
    if not context.wiring.settles:
        raise Unsuited("the network does not settle", help="join layers both ways, as in `m <-> m`")
    start = _damaged_example(context) if input is None else one_input(input, context.encoding, context.wiring)
    step = "sweep" if context.machine.is_random else "update"
    run = trace(context.machine, start, step)
    states = {}
    for name, values in sorted(run.states.items(), key=lambda state: list(context.wiring.layers).index(state[0])):
        shape, side = context.wiring.layers[name].shape, math.isqrt(values.shape[1])
        rows = shape[0] if len(shape) > 1 else side if side > 2 and side**2 == values.shape[1] else 1
        states[name] = values.reshape(len(values), rows, -1)
    outcome = {True: "a fixed point is reached", False: "no fixed point is found", None: ""}[run.settled]
    numbers = run.sweeps if step == "sweep" else np.arange(len(run.sweeps))
    grids.settling(plot, states, run.energy, numbers, step, outcome)


def _damaged_example(context: ModelContext) -> Examples:
    """The first example, with a fifth of its units flipped if they have two states."""
    if not context.parts:
        raise Unsuited("there is no pattern to settle from", help='give one, as in --input "1 -1 ? 1"')
    inputs = next(iter(context.parts.values())).inputs
    row, levels = inputs[:1].copy(), np.unique(inputs[~np.isnan(inputs)])
    if len(levels) == 2:
        flipped = np.random.default_rng(context.model.seed).permutation(row.size)[: round(row.size / 5)]
        row[0, flipped] = levels.sum() - row[0, flipped]
    return Examples(row)


def importance(plot: Plot, context: ModelContext, trials: int = 5) -> None:
    """Permutation importance, on the test part if there is one."""
    _check_trials(trials)
    part = list(context.labelled())[-1]
    found = permutation_importance(context.model, context.parts[part], trials)
    measure = f"rise in {found.metric} when the input is shuffled ({part})"
    curves.importance(plot, found.names[:MAX_BARS], found.means[:MAX_BARS], found.deviations[:MAX_BARS], measure)
    if len(found.names) > MAX_BARS:
        plot.suptitle(f"the {MAX_BARS} most important of {len(found.names):,} inputs", size=10)


def _check_trials(trials: int) -> None:
    if not isinstance(trials, Integral) or trials < 1:
        raise Error(f"cannot make {trials} trials", help="ask for one or more")


def lesions(
    plot: Plot, context: ModelContext, layer: str | None = None, trials: int = 10, units: str | Sequence[str] = ()
) -> None:
    """Each trial switches units off in its own random order; or, with `units`, each of those names or globs in turn.

    The model itself is not changed.
    """
    hidden = [each for each in context.wiring.layers.values() if each.role == "hidden" and each.size > 1]
    layers = [context.layer(layer)] if layer else hidden[:MAX_CURVES]
    if not layers:
        raise Unsuited("the network has no hidden layer of several units", help="name another layer (--layer)")
    _check_trials(trials)
    part = list(context.labelled())[-1]
    examples, whole = context.parts[part], context.scores(part)
    generator = np.random.default_rng(context.model.seed)

    def error(scores: dict[str, float]) -> float:
        return 1 - scores["accuracy"] if "accuracy" in whole else scores["rmse"]

    def damaged(name: str, off: Array) -> float:
        outputs = context.machine.predict(examples, off={name: off})
        return error(data.scores(context.encoding, outputs, examples))

    measure = "error rate" if "accuracy" in whole else "RMSE"
    if wanted := [word.strip() for word in units.split(",")] if isinstance(units, str) else list(units):
        named = next((each for each in (layers if layer else hidden) if each.names), layers[0])
        flags = (np.isin(np.arange(named.size), picked(named.name, named.names, [word], None)) for word in wanted)
        bars = np.array([error(whole), *(damaged(named.name, off) for off in flags)])
        measure = f"{measure} with these units of {shown([named.name])[0]} off ({part})"
        curves.importance(plot, ["(intact)", *wanted], bars, np.zeros(len(bars)), measure)
        return
    found = {}
    for each in layers:
        counts = np.unique(np.linspace(0, each.size, SHARES).round().astype(int))
        turns = [generator.permutation(each.size).argsort() for _ in range(trials)]  # when each unit goes
        errors = [[damaged(each.name, turn < count) for turn in turns] for count in counts[1:]]
        found[each.name] = counts / each.size, np.array([[error(whole)] * trials, *errors])
    curves.lesions(plot, found, measure, part)
