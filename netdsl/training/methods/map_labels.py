"""Labelling a map: each unit answers with the mean target of the rows that it wins."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data import Examples
from netdsl.formula.evaluate import evaluate
from netdsl.graph.patterns import Full
from netdsl.graph.wiring import Layer, Link
from netdsl.runtime.maps import centres, ranking
from netdsl.training.history import History, StopReason
from netdsl.training.task import Task

Array = NDArray[Any]
MARGIN = 1e-3  # keeps a mean short of an activation's limits, where its inverse is infinite


def label(task: Task) -> History:
    machine, wiring = task.machine, task.machine.wiring
    links = {layer: link for layer in wiring.outputs if (link := _from_a_map(task, layer))}
    if not links:
        raise task.fault(
            "`label` needs an output layer whose only link is a full one from a `nearest` or `winner` layer",
            "write it like `hidden map[8, 8]: nearest`, `output y[_]`, `x -> map: distance, rule=kohonen`, `map -> y`",
        )
    task.refuse_constraints(link.tensor for link in links.values())
    examples, notes = task.require_examples(targets=True), []
    assert examples.targets is not None
    ends = np.cumsum([layer.size for layer in wiring.outputs])
    targets = dict(zip(wiring.outputs, np.split(examples.targets, ends[:-1], axis=1), strict=True))
    for layer, link in links.items():
        source = wiring.layers[link.source.layer]
        means = _means(ranking(machine, examples, source)[0], source.size, targets[layer], examples)
        empty = np.isnan(means).all(axis=1)
        _borrow(means, centres(machine, source))
        bias = np.broadcast_to(machine.read(layer.bias), layer.shape).ravel() if layer.bias else 0.0
        assert link.tensor
        if (nets := _net_inputs(layer, means)) is None:
            raise task.fault(f"`label` cannot set a `{layer.activation}` layer", f"make `{layer.name}` `linear`")
        machine.write(link.tensor, (nets - bias).T)
        if empty.any():
            notes.append(
                f"{empty.sum():,} of the {source.size:,} units of `{source.name}` won no row, "
                "and answer as the nearest unit that did."
            )
    loss = np.array([machine.loss(examples, task.options.get("loss"))])
    notes = list(dict.fromkeys(notes))
    stopped = "Each unit answers with the mean target of the rows that it wins."
    return History(task.method, task.options, 1, loss, reason=StopReason.CONVERGED, stopped=stopped, notes=notes)


def _net_inputs(layer: Layer, means: Array) -> Array | None:
    """The net inputs, if any, at which the layer gives these values, or for a threshold, the nearer of its two."""
    traits = layer.traits
    if traits.levels:
        return means - sum(traits.levels) / 2
    if traits.is_distribution or traits.contest == "winner":
        return means if traits.contest else np.log(np.maximum(means, MARGIN))
    if traits.couples_units or traits.is_random or traits.formula.leaves():
        return None
    if np.array_equal(evaluate(traits.formula, {"net": means}), means):
        return means
    margin = MARGIN * min(2.0, traits.range[1] - traits.range[0]) / 2
    wanted = np.clip(means, traits.range[0] + margin, traits.range[1] - margin)
    nets, step = np.zeros_like(wanted), 2.0**20
    for _ in range(60):  # bisection, which finds them if the activation only rises
        step /= 2
        nets += np.where(evaluate(traits.formula, {"net": nets}) < wanted, step, -step)
    return nets if np.allclose(evaluate(traits.formula, {"net": nets}), wanted) else None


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
    return link if whole and plain and source.traits.contest and link.tensor in task.tensors else None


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
