"""The Levenberg-Marquardt method."""

from __future__ import annotations

from netdsl.formula import call, equal, where
from netdsl.ir import HALT, Block, Buffer, add, axis, loop, put, when
from netdsl.training.history import History
from netdsl.training.job import Job
from netdsl.training.methods.normal_equations import NormalEquations
from netdsl.training.methods.squared_error import Errors, with_squared_error
from netdsl.training.methods.weight_vector import Point, WeightVector
from netdsl.training.selection import train_by_epochs
from netdsl.training.task import Task

FIRST_DAMPING, TRIES = 1e-2, 12


def levenberg_marquardt(task: Task) -> History:
    return train_by_epochs(with_squared_error(task).with_defaults(epochs=200), _damped_step)


def _damped_step(job: Job) -> Block:
    """Raise the damping until a step lowers the loss, then move it by how well that was foreseen (Nielsen, 1999)."""
    flat = WeightVector(job)
    job.passes, equations = 3 + flat.size, NormalEquations(flat.size)
    errors, p = Errors(job, flat, equations.width), axis(flat.size)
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
        *equations.hold(lambda p: flat.limits(p).blocks(here.x[p], -equations.right(p))) * flat.is_constrained,
        put(job.loss, here.loss),
        put(growth, 2.0),
        put(fell, 0.0),
        *loop(axis(2, where(fell + HALT, 0, TRIES)), attempt),
        *when(equal(fell, 0.0), failure),
    ]
