"""The plots that come from trying something on the model."""

from __future__ import annotations

import numpy as np

from netdsl import data
from netdsl.drawing.plots import Unsuited, curves
from netdsl.drawing.plots.figure import Plot
from netdsl.drawing.plots.study import Study
from netdsl.errors import Error
from netdsl.graph.edits import changes
from netdsl.runtime import Machine

SHARES = 11  # points along a lesion curve, at most
MOST_CURVES = 5


def lesions(plot: Plot, study: Study, layer: str | None = None, trials: int = 10) -> None:
    """Each trial switches units off in its own random order. The model itself is not changed."""
    hidden = [each for each in study.wiring.layers.values() if each.role == "hidden" and each.size > 1]
    layers = [study.layer(layer)] if layer else hidden[:MOST_CURVES]
    if not layers:
        raise Unsuited("the network has no hidden layer of several units", help="name another layer (--layer)")
    if trials < 1:
        raise Error(f"cannot make {trials} trials", help="ask for one or more")
    part = list(study.labelled())[-1]
    examples, model, whole = study.parts[part], study.model, study.scores(part)
    generator, values = np.random.default_rng(model.seed), model.values()

    def error(scores: dict[str, float]) -> float:
        return 1 - scores["accuracy"] if "accuracy" in whole else scores["rmse"]

    def damaged(name: str, off: list[int]) -> float:
        network = model.structure.copy()
        for step in changes(network, name, (), {"off": off}):
            network.apply(step)
        # The reference engine, since compiling each damaged network would take longer than running it.
        outputs = Machine(network, model.seed, model.precision, "numpy", values).predict(examples)
        return error(data.scores(study.encoding, outputs, examples))

    found = {}
    for each in layers:
        counts = np.unique(np.linspace(0, each.size, SHARES).round().astype(int))
        gone = np.flatnonzero(np.broadcast_to(each.off, each.shape)).tolist()
        orders = [generator.permutation(each.size).tolist() for _ in range(trials)]
        errors = [[damaged(each.name, sorted({*gone, *order[:count]})) for order in orders] for count in counts[1:]]
        found[each.name] = counts / each.size, np.array([[error(whole)] * trials, *errors])
    curves.lesions(plot, found, "error rate" if "accuracy" in whole else "RMSE", part)
