"""Labelling a map: each unit answers with the mean target of the rows that it wins."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data import Examples
from netdsl.graph.wiring import Full, Layer, Link
from netdsl.plan.maps import COMPETITIVE
from netdsl.runtime.maps import centres, ranking
from netdsl.training.history import History
from netdsl.training.job import Job
from netdsl.training.task import Task

Array = NDArray[Any]
MARGIN = 1e-3  # keeps a mean short of an activation's limits, where its inverse is infinite
# The net input at which each activation gives a mean target, or for a threshold, the nearer of its two values.
INVERSES: dict[str | None, Callable[[Array], Array]] = {
    **dict.fromkeys(("linear", "relu", "satlin", "satlins", "sign", "winner"), np.asarray),
    "step": lambda mean: mean - 0.5,
    "softmax": lambda mean: np.log(np.maximum(mean, MARGIN)),
    "sigmoid": lambda mean: 2 * np.arctanh(np.clip(2 * mean - 1, MARGIN - 1, 1 - MARGIN)),
    "tanh": lambda mean: np.arctanh(np.clip(mean, MARGIN - 1, 1 - MARGIN)),
}


def label(task: Task) -> History:
    machine, wiring = task.machine, task.machine.wiring
    links = {layer: link for layer in wiring.outputs if (link := _from_a_map(task, layer))}
    if not links:
        raise task.fault(
            "`label` needs an output layer whose only link is a full one from a `nearest` or `winner` layer",
            "write it like `hidden map[8, 8]: nearest`, `output y[_]`, `x -> map: distance, rule=kohonen`, `map -> y`",
        )
    examples, notes = Job(task).scored.examples, []
    assert examples.targets is not None
    ends = np.cumsum([layer.size for layer in wiring.outputs])
    targets = dict(zip(wiring.outputs, np.split(examples.targets, ends[:-1], axis=1), strict=True))
    for layer, link in links.items():
        if layer.activation not in INVERSES:
            raise task.fault(f"`label` cannot set a `{layer.activation}` layer", f"make `{layer.name}` `linear`")
        source = wiring.layers[link.source.layer]
        means = _means(ranking(machine, examples, source)[0], source.size, targets[layer], examples)
        empty = np.isnan(means).all(axis=1)
        _borrow(means, centres(machine, source))
        bias = np.broadcast_to(machine.read(layer.bias), layer.shape).ravel() if layer.bias else 0.0
        assert link.tensor
        machine.write(link.tensor, (INVERSES[layer.activation](means) - bias).T)
        if empty.any():
            notes.append(
                f"{empty.sum():,} of the {source.size:,} units of `{source.name}` won no row, "
                "and answer as the nearest unit that did."
            )
    loss = np.array([machine.loss(examples, task.options.get("loss"))])
    stopped = "Each unit answers with the mean target of the rows that it wins."
    return History(task.method, task.options, 1, loss, stopped=stopped, notes=list(dict.fromkeys(notes)))


def _from_a_map(task: Task, layer: Layer) -> Link | None:
    wiring = task.machine.wiring
    links = [link for link in wiring.links if link.target.layer == layer.name]
    if len(links) != 1:
        return None
    link, source = links[0], wiring.layers[links[0].source.layer]
    whole = all(
        np.array_equal(e.indices().ravel(), range(of.size)) for e, of in ((link.source, source), (link.target, layer))
    )
    plain = isinstance(link.pattern, Full) and link.delays == (0,) and not (link.tied or link.tapped or link.distance)
    return link if whole and plain and source.activation in COMPETITIVE and link.tensor in task.tensors else None


def _means(winners: Array, units: int, targets: Array, examples: Examples) -> Array:
    """As [unit, output], with NaN where a unit has won no row with that target."""
    shares = ~np.isnan(targets) * (1.0 if examples.weights is None else examples.weights[:, None])
    sums, counts = (
        np.stack([np.bincount(winners, column, units) for column in terms.T], axis=1)
        for terms in (np.nan_to_num(targets) * shares, shares)
    )
    return np.divide(sums, counts, out=np.full_like(sums, np.nan), where=counts > 0)


def _borrow(means: Array, places: Array) -> None:
    """Fill each gap from the nearest unit that has a value."""
    unknown = np.isnan(means)
    for unit in np.flatnonzero(unknown.any(axis=1)):
        distances = ((places - places[unit]) ** 2).sum(axis=1)
        lenders = np.where(unknown, np.inf, distances[:, None]).argmin(axis=0)
        means[unit] = np.where(unknown[unit], np.nan_to_num(means[lenders, range(means.shape[1])]), means[unit])
