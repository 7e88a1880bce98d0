"""k-means: the centres of `distance` links, and the widths of radial units, from the inputs alone."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.backends import Kernel
from netdsl.formula import call, equal, leaf, where
from netdsl.graph.patterns import Full
from netdsl.graph.wiring import Layer, Link, Tensor
from netdsl.ir import HALT, Block, Buffer, Callback, add, axis, fill, put, raise_to, when
from netdsl.plan.arrays import Arrays
from netdsl.plan.links import LinkPlanner
from netdsl.plan.maps import Quantisation, distance_links
from netdsl.runtime.maps import centres
from netdsl.training.history import History, StopReason
from netdsl.training.job import Job
from netdsl.training.methods.local_rules import without_targets
from netdsl.training.selection import train_by_epochs
from netdsl.training.task import Task

Array = NDArray[Any]
Clusters = dict[Layer, list[Link]]
EXAMPLE = "`hidden h[20]: radial(width=learn(1))` with `x -> h: distance`"
SEEDING_ROWS = 4096  # or four for each centre, if that is more
NEIGHBOURS = 2  # the nearest centres, whose distances set a width


def kmeans(task: Task) -> History:
    """Lloyd's algorithm. It starts from given weights, and otherwise from rows chosen by k-means++."""
    task = without_targets(task).with_defaults(epochs=300)
    wiring, clusters = task.machine.wiring, Clusters()
    for layer in wiring.layers.values():
        links = distance_links(wiring, layer)
        if any(link.tensor in task.tensors for link in links):
            plain = all(isinstance(k.pattern, Full) and k.target.size == layer.size and not k.tied for k in links)
            if not plain or len(links) < sum(link.target.layer == layer.name for link in wiring.links):
                raise task.fault(
                    f"`kmeans` needs every link into `{layer.name}` to be a full `distance` link to the whole layer",
                    f"write it like {EXAMPLE}, or leave the layer out with `only=`",
                )
            task.refuse_constraints(link.tensor for link in links)
            clusters[layer] = links
    radial = [
        layer for layer in wiring.layers.values() if _width(layer) in task.tensors and distance_links(wiring, layer)
    ]
    if not clusters and not radial:
        raise task.fault("`kmeans` needs a layer fed by a `distance` link that may change", f"add one: {EXAMPLE}")
    history = train_by_epochs(task, partial(_epoch, clusters)) if clusters else History(task.method, task.options)
    if history.epochs < task.options["epochs"]:
        history.reason = StopReason.CONVERGED
        history.stopped = "No centre moved in the last epoch." if clusters else "The centres are frozen."
    for layer in radial:
        widths = _widths(centres(task.machine, layer), history) * task.options.get("overlap", 2)
        if tensor := _width(layer):
            task.machine.write(tensor, widths.reshape(tensor.shape))
        history.notes.append(f"The widths of `{layer.name}` are from {widths.min():.3g} to {widths.max():.3g}.")
    return history


def _epoch(clusters: Clusters, job: Job) -> Block:
    job.tensors = [link.tensor for links in clusters.values() for link in links if link.tensor in job.tensors]
    measure = job.measure(job.data)
    forward, share = measure.forward, measure.feed.share
    loss, moved = Quantisation(forward, list(clusters), share), Buffer("moved")[()]
    clear, body, update = [*loss.clear, put(moved, 0.0)], loss.body, Block()
    for layer, links in clusters.items():
        arrays = Arrays(forward.frame, body, layer)
        won = arrays.stored(arrays.elementwise(call("nearest", leaf(forward.nets[layer.name]))) * share, "won").value
        members, unit = Buffer("members", (layer.size,)), axis(layer.size)
        clear.append(fill(members, 0.0))
        body.append(add(members[unit], won.load(unit), forward.frame.axes))
        for link in links:
            if link.tensor in job.tensors:
                c = LinkPlanner(forward.frame, job.weights, body).connection(
                    link, partial(forward.read, link.source.layer)
                )
                sums = job.weights[link.tensor].like("sums")
                total, count = sums[c.weight.args], members[c.unit]
                clear.append(fill(sums, 0.0))
                body.append(add(total, won.load(c.unit) * c.pre, (*forward.frame.axes, *c.axes)))
                update += [  # a centre with no members stays where it is
                    put(total, where(count > 0.0, total / count, c.weight)),
                    raise_to(moved, call("ne", total, c.weight)),
                    put(c.weight, total),
                ]
    update += [put(job.loss, 0.0), *loss.collect(job.loss), put(job.loss, job.loss / job.data.source.scored[()])]
    return [
        *when(equal(job.epoch, 0), [Callback(partial(_seed, clusters, job))]),
        *clear,
        *measure.over_all(body, HALT),
        *when(equal(HALT, 0), [*update, put(job.finished, equal(moved, 0.0))]),
    ]


def _seed(clusters: Clusters, job: Job, kernel: Kernel) -> None:
    generator, examples = np.random.default_rng(int(kernel[job.seed])), job.data.examples
    for layer, links in clusters.items():
        if any(link.tensor is None or link.tensor.given is not None for link in links):
            continue
        rows = generator.permutation(len(examples.inputs))[: max(SEEDING_ROWS, 4 * layer.size)]
        fed = examples
        if examples.lengths is None:
            fed, rows = replace(examples, inputs=examples.inputs[rows], weights=None), np.arange(len(rows))
        seen = []  # by each link: [row, delay, source]
        for link in links:
            values = job.machine.predict(fed, [link.source.layer])[:, link.source.indices().ravel()]
            seen.append(values[np.maximum(0, rows[:, None] - link.delays)])
        chosen = _spread_out(np.hstack([each.reshape(len(rows), -1) for each in seen]), layer.size, generator)
        for link, each in zip(links, seen, strict=True):
            if link.tensor in job.tensors:
                kernel[job.weights[link.tensor]] = each[chosen].swapaxes(0, 1).reshape(link.tensor.shape)


def _spread_out(points: Array, count: int, generator: np.random.Generator) -> list[int]:
    """k-means++ (Arthur and Vassilvitskii 2007): each is drawn by its squared distance from those before it."""
    points = points - points.mean(axis=0, dtype=float)
    norms, nearest, chosen = (points * points).sum(axis=1), np.full(len(points), np.inf), list[int]()
    tries = np.array([generator.integers(len(points))])
    for _ in range(count):
        options = np.minimum(nearest, np.maximum(0, norms[tries, None] + norms - 2 * points[tries] @ points.T))
        best = int(options.sum(axis=1).argmin())  # of a few draws, since the best of them rarely wastes a centre
        chosen.append(int(tries[best]))
        nearest = options[best]
        shares = nearest.cumsum()
        tries = shares.searchsorted(generator.random(2 + int(np.log(count))) * shares[-1])
    return chosen


def _width(layer: Layer) -> Tensor | None:
    is_radial = layer.traits.computes(lambda squared: float(np.exp(-squared / 4)), learned=2.0)
    learned = layer.formula.leaves() if layer.formula and is_radial else []
    return learned[0] if learned else None


def _widths(places: Array, history: History) -> Array:
    """The root-mean-square distance to the nearest other centres, after Moody and Darken (1989)."""
    alone = (history.loss[-1] if history.epochs else 0) or 1.0  # with no other centre: the distance to the rows
    widths = []
    for place in places:
        squares = ((places - place) ** 2).sum(axis=1)
        nearest = np.sort(squares[squares > 0])[:NEIGHBOURS]
        widths.append(np.sqrt(nearest.mean()) if nearest.size else alone)
    return np.array(widths)
