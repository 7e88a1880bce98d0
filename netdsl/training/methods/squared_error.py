"""What the methods for squared error share: the errors, and their Jacobian."""

from __future__ import annotations

from collections.abc import Callable, Collection

import networkx as nx
import numpy as np

from netdsl.formula import Expr, const
from netdsl.formula.evaluate import evaluate
from netdsl.graph.wiring import Layer, Tensor
from netdsl.ir import HALT, Block, axis, loop, put
from netdsl.memory import require_memory
from netdsl.plan import Feed, require_differentiable
from netdsl.plan.jacobian import Jacobian
from netdsl.plan.losses import loss_of, tensors_of
from netdsl.plan.passes import RUN, rounded_up, steps_at_once, tile_rows
from netdsl.training.job import Job
from netdsl.training.methods.weight_vector import WeightVector
from netdsl.training.task import Task


def with_squared_error(task: Task) -> Task:
    task.require_formula_loss()
    if task.machine.wiring.penalties:
        remedy = "train with `lbfgs` or `adam`, or use `weight_decay` in its place"
        raise task.fault(f"`{task.method}` minimises squared error alone, and the network has a `penalty`", remedy)
    return task.with_defaults(loss=task.machine.structure.training(loss="sse").options["loss"])


class Errors:
    """Passes over the examples that find the loss, and the Jacobian a tile at a time."""

    def __init__(
        self, job: Job, flat: WeightVector, width: int, unknowns: int | None = None, first_unit: bool = False
    ) -> None:
        job.require_full_batch()
        self.job, self.first_unit, machine, data = job, first_unit, job.machine, job.scored
        wiring, longest, unknowns = machine.wiring, max(1, data.traits.longest), unknowns or flat.size
        require_differentiable(wiring, flat.tensors)
        remedy = "train with `lbfgs` or `adam`, whose memory grows only with the weights"
        require_memory(16 * unknowns**2, f"the equations for {unknowns:,} weights", remedy)
        stepwise = longest > 1 and outlast_their_step(job, flat.tensors)
        steps = steps_at_once(wiring, longest, job.options.get("truncate", longest) if stepwise else RUN)
        rows = tile_rows(wiring, rounded_up(data.count), steps, most=128 if stepwise else 128 // steps)
        forward = machine.forward(
            job.weights, rows, steps, uneven=data.traits.uneven, taped=True, training=True, forcing=job.forcing
        )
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
        passing = self.feed.tiles(0, source.count[()], body, stop=HALT)
        return [put(result, 0.0), *passing, put(result, result / source.scored[()])]


def outlast_their_step(job: Job, tensors: Collection[Tensor]) -> bool:
    """Whether what these weights do at one step may reach another."""
    wiring, reach, moved = job.machine.wiring, influences(job), moved_layers(job, tensors)
    changed = moved.union(*(nx.descendants(reach, layer) for layer in moved))
    delayed = {source for source, depth in wiring.depths.items() if depth} - _forced(job)
    return not changed.isdisjoint([*delayed, *(edge.source for edge in wiring.reversals)])


def moved_layers(job: Job, tensors: Collection[Tensor]) -> set[str]:
    wiring = job.machine.wiring
    return {key for key, layer in wiring.layers.items() if set(tensors_of(wiring, layer)) & set(tensors)}


def influences(job: Job) -> nx.MultiDiGraph:
    """Which layers' values act on which. Under teacher forcing, an output's past is its targets and not its own."""
    graph, forced = job.machine.wiring.graph, _forced(job)
    edges = graph.edges(keys=True, data="delays")
    return nx.restricted_view(graph, [], [(a, b, key) for a, b, key, delays in edges if a in forced and min(delays)])


def _forced(job: Job) -> set[str]:
    return {layer.name for layer in job.machine.wiring.outputs if job.forcing}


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
