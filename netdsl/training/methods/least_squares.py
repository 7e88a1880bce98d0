"""The exact least-squares solution for linear outputs."""

from __future__ import annotations

from functools import partial
from typing import Any

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from netdsl.backends import Kernel
from netdsl.formula import name
from netdsl.graph.patterns import Full
from netdsl.interruptible import call_interruptibly
from netdsl.ir import HALT, Block, Buffer, Callback, axis, fill, put
from netdsl.training.history import History
from netdsl.training.job import Job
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


def least_squares(task: Task) -> History:
    task.require_no_noise(task.machine.wiring.layers.values())
    task = with_squared_error(task).with_defaults(only=[layer.name for layer in task.machine.wiring.outputs])
    history = train_by_epochs(task.with_defaults(epochs=1), _exact_solution)
    history.options = task.options
    return history


def _exact_solution(job: Job) -> Block:
    """From zero weights the errors are linear in the step, so one QR factorisation, in float64, finds the best."""
    flat, data, job.ending = WeightVector(job), job.scored, "The solution is exact"
    _require_linear(job)
    by_unit = None if flat.is_constrained else _places_by_unit(job, flat)
    alike, columns = by_unit is not None, np.arange(flat.size)[None] if by_unit is None else by_unit
    errors, point = Errors(job, flat, flat.size + 1, columns.shape[1], first_unit=alike), Point(flat, "point")
    jacobian, decay = errors.jacobian, flat.vector("decay")
    sides = Buffer("sides", (jacobian.matrix.shape[0], len(columns)))
    factor = _Triangle(columns.shape[1])

    def take(kernel: Kernel) -> None:
        matrix = kernel[jacobian.matrix]
        factor.include(kernel, np.hstack([matrix[:, columns[0]], kernel[sides] if alike else matrix[:, -1:]]))

    def solve(kernel: Kernel) -> None:
        ridge = np.sqrt(kernel[decay][columns[0]].astype(float) * data.scored)
        factor.include(kernel, np.eye(len(ridge), sum(columns.shape))[ridge > 0] * ridge[ridge > 0, None])
        limits = (-kernel[flat.highs], -kernel[flat.lows]) if flat.is_constrained else None
        kernel[point.x][columns] = -factor.solution(kernel, limits).T

    def taking() -> Block:
        (t, r), unit = jacobian.forward.frame.axes, axis(len(columns))
        keep = [fill(sides, 0.0), put(sides[t * jacobian.forward.rows + r, unit], jacobian.errors[t, r, unit])]
        return [*(keep if alike else []), Callback(take)]

    p = axis(flat.size)
    return [
        fill(point.x, 0.0),
        put(decay[p], flat.decay(p)),
        *point.valued(errors.loss(point.loss, taking)),
        Callback(solve),
        *point.move(lambda p: point.x[p]) * flat.is_constrained,  # rounding may have crossed a limit
        *point.valued(errors.loss(point.loss)),
        put(job.loss, point.loss),
        put(job.finished, 1),
    ]


def _places_by_unit(job: Job, flat: WeightVector) -> NDArray[Any] | None:
    """Each output unit's weights, if all the units see the same inputs and so can share one factorisation."""
    wiring, targets = job.machine.wiring, job.scored.targets
    (layer, *others), links = wiring.outputs, [link for link in wiring.links if link.tensor in flat.tensors]
    assert targets is not None
    if others or outlast_their_step(job, flat.tensors) or np.any(layer.off) or np.diff(np.isnan(targets), axis=1).any():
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


class _Triangle:
    """The R of the QR factorisation of all the rows so far, whose first columns are the unknowns' coefficients."""

    def __init__(self, unknowns: int) -> None:
        self.unknowns, self.parts = unknowns, list[NDArray[Any]]()

    def include(self, kernel: Kernel, rows: NDArray[Any]) -> None:
        self.parts.append(rows)
        if sum(map(len, self.parts)) > max(4096, 8 * self.unknowns):
            rows = np.vstack(self.parts, dtype=float)
            factorise, seconds = partial(np.linalg.qr, rows, "r"), rows.size * self.unknowns / 2e10
            self.parts = [np.asarray(call_interruptibly(factorise, seconds, kernel[HALT.value].any))]

    def solution(self, kernel: Kernel, limits: tuple[NDArray[Any], NDArray[Any]] | None) -> NDArray[Any]:
        """The shortest of the best. Directions that the coefficients' rounding could explain are left at zero."""
        rows, self.parts = np.vstack(self.parts, dtype=float), []
        left, right = np.hsplit(rows, [self.unknowns])
        if not np.isfinite(rows).all():
            return np.full((self.unknowns, right.shape[1]), np.nan)
        if limits:
            from scipy.optimize import lsq_linear

            low, high = (limit.astype(float) for limit in limits)
            left, right = np.hsplit(np.linalg.qr(rows, "r"), [self.unknowns])
            within = partial(lsq_linear, left, right[:, 0], (low, np.maximum(high, np.nextafter(low, np.inf))), "bvls")
            return np.asarray(call_interruptibly(within, self.unknowns**4 / 5e10, kernel[HALT.value].any).x[:, None])
        cut = max(float(np.finfo(kernel.dtype).eps), np.finfo(float).eps * max(left.shape))
        solve, seconds = partial(np.linalg.lstsq, left, right, cut), left.size * self.unknowns / 5e9
        return np.asarray(call_interruptibly(solve, seconds, kernel[HALT.value].any)[0])
