"""Methods for squared error, which work from the Jacobian of the errors."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from netdsl.backends import Kernel
from netdsl.formula import Expr, call, const, equal, name, where
from netdsl.formula.evaluate import evaluate
from netdsl.graph.wiring import Full, Layer, Tensor
from netdsl.ir import Block, Buffer, Callback, add, axis, fill, loop, put, when
from netdsl.plan import Feed, require_differentiable
from netdsl.plan.jacobian import Jacobian
from netdsl.plan.losses import loss_of, tensors_of
from netdsl.plan.schedule import dependencies
from netdsl.runtime.limits import require_memory
from netdsl.runtime.passes import RUN, tile_rows
from netdsl.training.epochs import Epochs
from netdsl.training.flat import Flat, Point
from netdsl.training.history import History
from netdsl.training.job import Job
from netdsl.training.normal_equations import NormalEquations
from netdsl.training.task import Task

FIRST_DAMPING, TRIES = 1e-2, 12


def levenberg_marquardt(task: Task) -> History:
    return Epochs(_with_squared_error(task).with_defaults(epochs=200), _damped_step).run()


def least_squares(task: Task) -> History:
    task = _with_squared_error(task).with_defaults(only=[layer.name for layer in task.machine.wiring.outputs])
    history = Epochs(task.with_defaults(epochs=1), _exact_solution).run()
    history.options = task.options
    return history


def _with_squared_error(task: Task) -> Task:
    task.require_formula_loss()
    return task.with_defaults(loss=task.machine.structure.training(loss="sse").options["loss"])


def _damped_step(job: Job) -> Block:
    """Raise the damping until a step lowers the loss, then move it by how well that was foreseen (Nielsen, 1999)."""
    flat = Flat(job)
    job.passes, equations = 3 + flat.size, NormalEquations(flat.size)
    errors, p = _Errors(job, flat, equations.width), axis(flat.size)
    here, trial, step = Point(flat, "here"), Point(flat, "trial"), equations.solution
    damping, rows = job.state("damping", initial=FIRST_DAMPING)[()], job.scored.source.scored[()]
    growth, fell, foreseen, level = (Buffer(each)[()] for each in ("growth", "fell", "foreseen", "level"))
    gradient = equations.right(p)
    gain = 2.0 * (here.value - trial.value) / foreseen - 1.0
    attempt = [
        put(level, damping * rows),
        *equations.solve(level),
        put(foreseen, 0.0),
        add(foreseen, 0.5 * step[p] * (level * step[p] + gradient) / rows),
        *trial.move(lambda p: here.x[p] - step[p]),
        *trial.valued(errors.loss(trial.loss)),
        put(fell, trial.value < here.value),
        put(damping, damping * where(fell, call("min", 2.0, call("max", 1.0 - gain * gain * gain, 1 / 3)), growth)),
        put(damping, call("min", 1e20, call("max", 1e-20, damping))),
        put(growth, 2.0 * growth),
    ]
    summing = errors.loss(here.loss, lambda: equations.include(errors.jacobian.matrix))
    failure: Block = [*flat.scatter(here.x), put(damping, FIRST_DAMPING), put(job.finished, int(job.is_steady))]
    return [
        *flat.gather(here.x),
        *equations.clear(),
        *here.valued(summing),
        *equations.ridge(lambda p: rows * flat.decay(p), here.x),
        put(job.loss, here.loss),
        put(growth, 2.0),
        put(fell, 0.0),
        *loop(axis(2, where(fell + job.halt[()], 0, TRIES)), attempt),
        *when(equal(fell, 0.0), failure),
    ]


def _exact_solution(job: Job) -> Block:
    """From zero weights the errors are linear in the step, so one QR factorisation, in float64, finds the best."""
    flat, wiring = Flat(job), job.machine.wiring
    _require_linear(job)
    (layer, *others), data = wiring.outputs, job.scored
    links = [link for link in wiring.links if link.tensor in flat.tensors]
    # Units that all see the same inputs share one factorisation, with a right-hand side each.
    alike = not others and not np.any(layer.off) and len(links) == len({link.tensor for link in links})
    alike &= all(link.pattern == Full() and link.target.size == layer.size and not link.transposed for link in links)
    alike &= all(t.mask is None and (t is not layer.bias or t.count == layer.size) for t in flat.tensors)
    alike &= not data.traits.gaps or not np.diff(np.isnan(data.targets), axis=1).any()  # type: ignore[arg-type]
    columns = np.arange(flat.size)[None]
    if alike := alike and all((np.diff(link.target.indices().ravel()) == 1).all() for link in links):
        by_unit = [places if t is layer.bias else np.moveaxis(places, -2, 0) for t, places in flat.places.items()]
        columns = np.hstack([places.reshape(layer.size, -1) for places in by_unit])
    errors, point = _Errors(job, flat, flat.size + 1, columns.shape[1], first_unit=alike), Point(flat, "point")
    jacobian, decay = errors.jacobian, flat.vector("decay")
    sides = Buffer("sides", (jacobian.matrix.shape[0], len(columns)))
    factor = _Triangle(columns.shape[1])

    def take(kernel: Kernel) -> None:
        matrix = kernel[jacobian.matrix]
        factor.include(np.hstack([matrix[:, columns[0]], kernel[sides] if alike else matrix[:, -1:]]))

    def solve(kernel: Kernel) -> None:
        ridge = np.sqrt(kernel[decay][columns[0]].astype(float) * data.scored)
        factor.include(np.eye(len(ridge), sum(columns.shape))[ridge > 0] * ridge[ridge > 0, None])
        kernel[point.x][columns] = -factor.solution(kernel.dtype).T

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
        *point.valued(errors.loss(point.loss)),
        put(job.loss, point.loss),
        put(job.finished, 1),
    ]


def _require_linear(job: Job) -> None:
    wiring, reach = job.machine.wiring, _reach(job)
    for layer in map(wiring.layers.__getitem__, sorted(_moved(job, job.tensors))):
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

    def include(self, rows: NDArray[Any]) -> None:
        self.parts.append(rows)
        if sum(map(len, self.parts)) > max(4096, 8 * self.unknowns):
            self.parts = [np.asarray(np.linalg.qr(np.vstack(self.parts, dtype=float), "r"))]

    def solution(self, precision: np.dtype[Any]) -> NDArray[Any]:
        """The shortest of the best. Directions that the coefficients' rounding could explain are left at zero."""
        rows, self.parts = np.vstack(self.parts, dtype=float), []
        left, right = np.hsplit(rows, [self.unknowns])
        if not np.isfinite(rows).all():
            return np.full((self.unknowns, right.shape[1]), np.nan)
        cut = max(float(np.finfo(precision).eps), np.finfo(float).eps * max(left.shape))
        return np.asarray(np.linalg.lstsq(left, right, cut)[0])


class _Errors:
    """Passes over the examples that find the loss, and the Jacobian a tile at a time."""

    def __init__(self, job: Job, flat: Flat, width: int, unknowns: int | None = None, first_unit: bool = False) -> None:
        job.require_full_batch()
        self.job, self.first_unit, machine, data = job, first_unit, job.machine, job.scored
        wiring, longest, unknowns = machine.wiring, max(1, data.traits.longest), unknowns or flat.size
        require_differentiable(wiring, flat.tensors)
        remedy = "train with `lbfgs` or `adam`, whose memory grows only with the weights"
        require_memory(16 * unknowns**2, f"the equations for {unknowns:,} weights", remedy)
        reach, moved = _reach(job), _moved(job, flat.tensors)
        changed = moved.union(*(nx.descendants(reach, layer) for layer in moved))
        stepwise = longest > 1 and any(
            source in changed for source, _, delayed in reach.edges(data="delayed") if delayed
        )
        steps = min(longest, job.options.get("truncate", longest) if stepwise else RUN)
        rows = tile_rows(wiring, min(data.count, 128 if stepwise else max(1, 128 // steps)), steps)
        forward = machine.forward(job.weights, rows, steps, uneven=data.traits.uneven, taped=True, forcing=job.forcing)
        self.feed = Feed(forward, data.source, job.draw, noise=job.noise)
        places = {job.weights[tensor]: each for tensor, each in flat.places.items()}
        scales = {layer.name: _scale(job, layer) for layer in wiring.outputs}
        self.jacobian = Jacobian(self.feed, places, scales, width, stepwise)

    def loss(self, result: Expr, use: Callable[[], Block] | None = None) -> Block:
        """`use` gives what to do with each tile of the Jacobian, if that is wanted."""
        jacobian, forward, source = self.jacobian, self.feed.forward, self.feed.source
        body = jacobian.body + jacobian.squares(result)
        if use:
            unit = const(0) if self.first_unit else axis(jacobian.units)
            step = axis(forward.steps, forward.length[()]) if jacobian.stepwise else const(0)
            body += loop(unit, loop(step, jacobian.rows(unit, step) + use()))
        passing = self.feed.tiles(0, source.count[()], body, stop=self.job.halt[()])
        return [put(result, 0.0), *passing, put(result, result / source.scored[()])]


def _moved(job: Job, tensors: Collection[Tensor]) -> set[str]:
    wiring = job.machine.wiring
    return {key for key, layer in wiring.layers.items() if set(tensors_of(wiring, layer)) & set(tensors)}


def _reach(job: Job) -> nx.MultiDiGraph:
    """Which layers' values act on which. Under teacher forcing, an output's past is its targets and not its own."""
    wiring, graph = job.machine.wiring, nx.MultiDiGraph()
    forced = {layer.name for layer in wiring.outputs if job.forcing}
    graph.add_nodes_from(wiring.layers)
    graph.add_edges_from((a, b, {"delayed": d}) for a, b, d in dependencies(wiring) if not (d and a in forced))
    return graph


def _scale(job: Job, layer: Layer) -> float:
    """The layer's loss as a multiple of `sse`, found by trying it."""
    formula, multiples = loss_of(layer, job.machine.wiring, job.options["loss"]), []
    for size in () if "cross_entropy" in formula.names() else (0.01, 1, 100):
        post, target = size * np.sin(np.arange(1, 2 * layer.size + 1) * (1 + size)).reshape(2, -1)
        loss = np.sum(evaluate(formula, {"post": post, "target": target}))
        multiples.append(float(loss / (0.5 * np.sum((post - target) ** 2))))
    if not multiples or not np.allclose(multiples, abs(multiples[0]), rtol=1e-9, atol=0):
        raise job.task.fault(
            f"`{job.task.method}` minimises squared error, and the loss of `{layer.name}` is something else",
            "use `sse` or `mse`, or train with `lbfgs`, which takes any loss",
        )
    return multiples[0]
