"""Restricted Coulomb energy networks (Reilly, Cooper and Elbaum, 1982)."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.formula import Expr, call, equal, where
from netdsl.graph.wiring import Layer, Link
from netdsl.ir import Block, Buffer, add, put, raise_to, when
from netdsl.runtime import Machine
from netdsl.training.growth.edits import put_layer, put_link
from netdsl.training.growth.prototypes import Prototypes
from netdsl.training.growth.requirements import Requirements
from netdsl.training.history import History
from netdsl.training.task import Task
from netdsl.wording import counted

SHAPE = "one input layer, one hidden layer for the cells, and an output unit for each class"
EXAMPLE = """\
network classifier {
  input  x[_]
  hidden cell
  output class[_]
  x -> cell: distance
  cell -> class
}
train rce: grow=cell, radius=3"""


def rce(task: Task) -> History:
    task.refuse_constraints(task.tensors)
    needs, machine = Requirements(task, SHAPE, EXAMPLE), task.machine
    source, cell, output = needs.one("input"), needs.grown("hidden"), needs.one("output")
    needs.only_layers([source, cell, output])
    links = needs.links([(source, cell), (cell, output)])
    inputs, classes = _classified(needs, output)
    spread = math.sqrt(inputs.var(axis=0, dtype=float).sum()) or 1.0
    task = task.with_defaults(radius=float(f"{spread:.3g}"), limit=10_000, epochs=100, shuffle=False)
    if isinstance(radius := task.options["radius"], Expr) or not 1e-15 < radius < 1e15:
        raise task.fault("a cell's largest `radius` must be one number above 0", "write it like `radius=3`")

    cells = Prototypes(task, inputs)
    squares, kinds = cells.column("squared_radii"), cells.column("classes")
    centres, radii, owners = _known(machine, cell, links[source.name, cell.name], links[cell.name, output.name])
    # A cell stops a little short of a rival, by more than the rounding of a distance added up in another order.
    margin = 1 - (4 + 2 * math.sqrt(source.size)) * float(np.finfo(machine.dtype).eps)

    def keep(learned: dict[Buffer, NDArray[Any]]) -> None:
        network, count = machine.network, len(learned[kinds])
        bare: dict[str, Any] = dict.fromkeys(("off", "start", "tie", "bias"), ...)
        unmasked: dict[str, Any] = dict.fromkeys(("mask", "pattern"), ...)
        radii, votes = np.sqrt(learned[squares]), np.arange(output.size)[:, None] == learned[kinds]
        put_layer(network, cell.name, count, activation="within(radius=learn(1))", learned=[radii], **bare)
        put_layer(network, output.name, activation="vote", learned=..., bias=0)
        put_link(network, source.name, cell.name, distance=True, weights=learned[cells.vectors], **unmasked)
        put_link(network, cell.name, output.name, distance=..., weights=votes.astype(int), **unmasked)
        machine.rewire(network)

    torn = _contradicted(inputs, classes)
    kind, widest = (
        cells.of_example(name, it)[cells.row] for name, it in [("class", classes), ("widest", ~torn * radius**2)]
    )
    example = _present(cells, squares, kinds, kind, widest, margin)
    history = cells.learn(example, {cells.vectors: centres, squares: radii**2, kinds: owners}, keep, "cells")
    history.notes.insert(0, f"`{cell.name}` has {counted(machine.wiring.layers[cell.name].size, 'cell')}.")
    if torn.any():
        history.notes.append(f"No cell can hold the {torn.sum():,} examples whose very inputs also have another class.")
    return history


def _classified(needs: Requirements, output: Layer) -> tuple[NDArray[Any], NDArray[Any]]:
    """The inputs that have a class, and the output unit of each."""
    examples = needs.task.require_examples(targets=True)
    assert examples.targets is not None
    rows = examples.has_target
    targets = examples.targets[rows]
    if output.size == 1:
        raise needs.fault(f"`{output.name}` has one unit")
    on = targets == targets.max()
    if not (on.sum(axis=1) == 1).all() or np.ptp(targets[~on]):
        raise needs.fault("the targets are not one class for each example")
    return examples.inputs[rows], on.argmax(axis=1)


def _known(machine: Machine, cell: Layer, inward: Link, outward: Link) -> tuple[NDArray[Any], ...]:
    """The centres, radii and classes of the cells from earlier training. Other units only hold the place."""
    learned = cell.formula.leaves() if cell.formula else []
    is_ball = cell.traits.computes(lambda squared: float(squared < 4), learned=2.0)
    if not (is_ball and learned and inward.tensor and outward.tensor):
        return np.empty((0, inward.source.size)), np.empty(0), np.empty(0)
    kept = ~np.broadcast_to(cell.off, cell.shape) & (inward.tensor.given is not None)
    parts = machine.read(inward.tensor), machine.read(learned[0]), machine.read(outward.tensor).argmax(axis=0)
    return tuple(part[kept] for part in parts)


def _present(cells: Prototypes, squares: Buffer, kinds: Buffer, kind: Expr, widest: Expr, margin: float) -> Block:
    """All distances are squared. Spare places have a radius of 0, and so never fire."""
    each, distances = cells.each, cells.column("distances")
    covered, wronged, nearest = (Buffer(name)[()] for name in ("covered", "wronged", "nearest"))
    gap, distance, square = cells.vector(each) - cells.x, distances[each], squares[each]
    own, fires = equal(kinds[each], kind), distance < square
    rival = (1.0 - own) * (cells.number < cells.count)
    found = [
        put(nearest, -widest),
        raise_to(nearest, where(rival, -distance, -math.inf)),
        *when(nearest < 0.0, cells.append({squares: -nearest * margin, kinds: kind})),
    ]
    # The margin is kept from every rival that is met, and not only from those inside the cell.
    shrunk = where(own, square, call("min", square, distance * margin))
    return [
        put(distance, 0.0),
        add(distance, gap * gap),
        put(covered, 0.0),
        put(wronged, 0.0),
        raise_to(covered, own * fires),
        raise_to(wronged, (1.0 - own) * fires),
        put(square, shrunk),
        put(cells.changed, where(wronged, 1, 0)),
        *when(equal(covered, 0.0), found),
    ]


def _contradicted(inputs: NDArray[Any], classes: NDArray[Any]) -> NDArray[Any]:
    """Which examples have a twin of another class. Their cells would be shrunk to nothing and made again for ever."""
    rows = np.ascontiguousarray(inputs + 0.0).view(f"V{inputs.shape[1] * inputs.itemsize}").ravel()
    _, first, same = np.unique(rows, return_index=True, return_inverse=True)
    return np.isin(same, same[classes != classes[first][same]])
