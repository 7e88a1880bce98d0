"""The exact least-squares solution for linear outputs."""

from __future__ import annotations

from typing import Any

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from netdsl.backends import Kernel
from netdsl.formula import name, where
from netdsl.graph.patterns import Full
from netdsl.ir import HALT, Block, Buffer, Callback, axis, fill, loop, put
from netdsl.training.history import History
from netdsl.training.job import Job
from netdsl.training.methods.linear_systems import GramMatrix, RunningQR
from netdsl.training.methods.squared_error import (
    Errors,
    influences,
    moved_layers,
    outlast_their_step,
    with_squared_error,
)
from netdsl.training.methods.weight_vector import Point, WeightVector
from netdsl.training.selection import train_by_epochs
from netdsl.training.task import Task

LITTLE_WORK = 3e7  # multiply-adds: with fewer, QR takes less time than importing SciPy for the normal equations does


def least_squares(task: Task) -> History:
    task.require_no_noise(task.machine.wiring.layers.values())
    task = with_squared_error(task).with_defaults(only=[layer.name for layer in task.machine.wiring.outputs])
    history = train_by_epochs(task.with_defaults(epochs=1), _exact_solution)
    history.options = task.options
    return history


def _exact_solution(job: Job) -> Block:
    """From zero weights the errors are linear in the step, so one factorisation finds the best."""
    flat, job.ending = WeightVector(job), "The solution is exact"
    _require_linear(job)
    by_unit = None if flat.is_constrained else _places_by_unit(job, flat)
    alike, columns = by_unit is not None, np.arange(flat.size)[None] if by_unit is None else by_unit
    errors, point = Errors(job, flat, flat.size + 1, columns.shape[1], first_unit=alike), Point(flat, "point")
    jacobian, decay = errors.jacobian, flat.vector("decay")
    sides = Buffer("sides", (jacobian.matrix.shape[0], len(columns)))
    unknowns, system = columns.shape[1], list[GramMatrix | RunningQR]()
    # Where the normal equations turn out to be ill conditioned, a second pass over the examples goes by QR.
    passes, is_by_qr = Buffer("passes", integer=True), Buffer("is_by_qr", integer=True)

    def begin(kernel: Kernel) -> None:
        limits = (-kernel[flat.highs], -kernel[flat.lows]) if flat.is_constrained else None
        system[:] = [RunningQR(unknowns, limits) if kernel[is_by_qr] else GramMatrix(unknowns, len(columns))]

    def take(kernel: Kernel) -> None:
        matrix = kernel[jacobian.matrix]
        system[0].include(kernel, matrix.take(columns[0], 1), kernel[sides] if alike else matrix[:, -1:])

    def solve(kernel: Kernel) -> None:
        rows = float(kernel[job.data.source.scored])
        penalties = kernel[decay][columns[0]].astype(float) * rows
        if (solution := (equations := system.pop()).solution(kernel, penalties)) is None:
            kernel[passes], kernel[is_by_qr] = 2, 1
            return
        with np.errstate(over="ignore", invalid="ignore"):
            kernel[point.x][columns] = -solution.T
            squares = equations.cost(solution) - (penalties @ solution**2).sum()  # which saves a pass over the examples
            kernel[point.loss.value] = np.maximum(squares, 0) / 2 / rows

    def taking() -> Block:
        (t, r), unit = jacobian.forward.frame.axes, axis(len(columns))
        keep = [fill(sides, 0.0), put(sides[t * jacobian.forward.rows + r, unit], jacobian.errors[t, r, unit])]
        return [*(keep if alike else []), Callback(take)]

    is_little = (job.data.rows + unknowns) * unknowns**2 < LITTLE_WORK
    p, attempt = axis(flat.size), axis(1, where(HALT, 0, passes[()]))
    return [
        fill(point.x, 0.0),
        put(decay[p], flat.decay(p)),
        put(passes[()], 1),
        put(is_by_qr[()], int(flat.is_constrained or is_little)),
        *loop(attempt, [Callback(begin), *point.valued(errors.loss(point.loss, taking)), Callback(solve)]),
        *point.move(lambda p: point.x[p]) * flat.is_constrained,  # rounding may have crossed a limit
        *flat.scatter(point.x),
        put(job.loss, point.loss),
        put(job.finished, 1),
    ]


def _places_by_unit(job: Job, flat: WeightVector) -> NDArray[Any] | None:
    """Each output unit's weights, if all the units see the same inputs and so can share one factorisation."""
    wiring = job.machine.wiring
    (layer, *others), links = wiring.outputs, [link for link in wiring.links if link.tensor in flat.tensors]
    if others or outlast_their_step(job, flat.tensors) or np.any(layer.off):
        return None
    if job.scored.traits.gaps and layer.size > 1 and np.diff(np.isnan(np.asarray(job.examples.targets)), axis=1).any():
        return None
    for link in links:
        to_all = np.array_equal(link.target.indices().ravel(), np.arange(layer.size))
        if not to_all or not isinstance(link.pattern, Full) or link.transposed:
            return None
    if any(t.mask is not None or (t is layer.bias and t.count != layer.size) for t in flat.tensors):
        return None
    parts = [places if t is layer.bias else np.moveaxis(places, -2, 0) for t, places in flat.places.items()]
    return np.hstack([places.reshape(layer.size, -1) for places in parts])


def _require_linear(job: Job) -> None:
    wiring, reach = job.machine.wiring, influences(job)
    for layer in map(wiring.layers.__getitem__, sorted(moved_layers(job, job.tensors))):
        fed = {later for near in reach[layer.name] for later in (near, *nx.descendants(reach, near))}
        if layer.role != "output" or fed & {output.name for output in wiring.outputs}:
            raise job.task.fault(
                f"`least_squares` solves only for output layers that feed no output, and `{layer.name}` is not one",
                "use `levenberg_marquardt`, or `feedback=target` if an output is fed back after a delay",
            )
        distances = any(link.distance for link in wiring.links if link.target.layer == layer.name)
        if layer.formula != name("net") or distances:
            raise job.task.fault(
                f"`least_squares` needs outputs that are linear in the weights, and `{layer.name}` is not",
                f"declare `{layer.name}` as `linear`, or train with `levenberg_marquardt`",
            )
