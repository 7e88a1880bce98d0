"""Methods that try a step on all of the examples, and keep it only if the loss allows."""

from __future__ import annotations

import math

import numpy as np

from netdsl.formula import Expr, call, equal, where
from netdsl.ir import HALT, Block, Buffer, add, axis, fill, loop, put, when
from netdsl.training.job import Job
from netdsl.training.methods.weight_vector import Point, WeightVector
from netdsl.training.selection import by_epochs

ALLOWED_RISE = 0.04  # of the loss, in one step of `adaptive`
PAIRS, TRIES = 16, 40  # the steps that L-BFGS remembers, and the most lengths that it tries along one direction
DESCENT, FLATTENING = 1e-4, 0.9  # Wolfe's two constants


@by_epochs(epochs=1000, rate=0.5)
def adaptive(job: Job) -> Block:
    """Vogl and others (1988): a step that raises the loss by over 4% is taken back, and the rate and momentum cut."""
    flat = WeightVector(job)
    here, trial, p = Point(flat, "here"), Point(flat, "trial"), axis(flat.size)
    factor, step, kept = job.state("factor", initial=1.0)[()], flat.state("step"), Buffer("kept")[()]
    increase, decrease = job.number("increase", 1.05), job.number("decrease", 0.7)
    job.notes.append(lambda kernel: f"The rate ended at {kernel[factor.value]:.7g} times its first value.")
    return [
        *when(job.is_stale, flat.gather(here.x) + here.differentiated()),
        put(job.loss, here.loss),
        put(step[p], job.number("momentum") * step[p] - factor * flat.rate(p) * here.gradient[p]),
        *trial.move(lambda p: here.x[p] + step[p]),
        *trial.differentiated(),
        put(kept, trial.value <= here.value + ALLOWED_RISE * abs(here.value)),
        put(factor, factor * where(kept, where(trial.value < here.value, increase, 1.0), decrease)),
        put(step[p], where(kept, step[p], 0.0)),
        *when(kept, here.become(trial)),
        *flat.scatter(here.x),
    ]


@by_epochs(epochs=500)
def lbfgs(job: Job) -> Block:
    """Liu and Nocedal (1989). An epoch is one direction, and a search along it."""
    flat = WeightVector(job)
    here, trial, p = Point(flat, "here"), Point(flat, "trial"), axis(flat.size)
    memory, direction = _Curvature(job, flat), flat.vector("direction")
    fell, failed = Buffer("fell")[()], Buffer("failed")[()]
    # With no fall along a remembered direction, forget; with none along the gradient either, that is the end.
    give_up = [put(job.finished, memory.is_empty)] if job.is_steady else []
    is_held = flat.limits(p).blocks(here.x[p], -here.gradient[p]) + flat.limits(p).blocks(here.x[p], direction[p])
    return [
        *when(job.is_stale, flat.gather(here.x) + here.differentiated()),
        put(job.loss, here.loss),
        put(direction[p], -here.gradient[p]),
        *memory.turn(direction),
        *[put(direction[p], where(is_held, 0.0, direction[p]))] * flat.is_constrained,
        *_search(job, here, trial, direction),
        put(fell, trial.value < here.value),
        put(failed, 1.0 - fell),
        *when(fell, memory.learn(here, trial) + here.become(trial)),
        *when(failed, [*give_up, *memory.forget()]),
        *flat.scatter(here.x),
    ]


def _dot(result: Expr, terms: Expr) -> Block:
    return [put(result, 0.0), add(result, terms)]


def _search(job: Job, here: Point, trial: Point, direction: Buffer) -> Block:
    """Double and halve the step until the loss has fallen enough and the slope has flattened."""
    length, short, long, slope, now, found = (
        Buffer(name)[()] for name in ("length", "short", "long", "slope", "slope_now", "found")
    )
    p = axis(direction.size)
    enough = trial.value <= here.value + DESCENT * length * slope
    attempt = [
        *trial.move(lambda p: here.x[p] + length * direction[p]),
        *trial.differentiated(),
        *_dot(now, trial.gradient[p] * direction[p]),
        put(found, enough * (now >= FLATTENING * slope)),
        put(short, where(enough, length, short)),
        put(long, where(enough, long, length)),
        put(length, where(long < math.inf, 0.5 * (short + long), 2.0 * length)),
    ]
    start = [put(length, 1.0), put(short, 0.0), put(long, math.inf), put(found, 0.0)]
    tries = axis(2, where(found + HALT, 0, TRIES))
    return [*start, *_dot(slope, here.gradient[p] * direction[p]), *loop(tries, attempt)]


class _Curvature:
    """The last steps, and the change that each made in the gradient, in a ring. An empty slot has an `inverse` of 0."""

    def __init__(self, job: Job, flat: WeightVector) -> None:
        self.steps, self.changes = flat.state("steps", PAIRS), flat.state("changes", PAIRS)
        self.inverse, self.scale = job.state("inverse", (PAIRS,)), job.state("scale")[()]
        self.next = job.state("next", integer=True)[()]
        self.is_empty, self.size = equal(self.scale, 0.0), flat.size

    def _slot(self, age: Expr | int) -> Expr:
        slot = call("max", 0, call("min", PAIRS - 1, self.next)) + age  # a model file may hold any number
        return where(slot < PAIRS, slot, slot - PAIRS)

    def turn(self, direction: Buffer) -> Block:
        """Multiply by the estimate of the inverse Hessian, in Nocedal's two loops."""
        shares, total = Buffer("shares", (PAIRS,)), Buffer("total")[()]
        slot, n, p = Buffer("slot", integer=True, scratch=True)[()], axis(PAIRS), axis(self.size)
        newest_first = [
            put(slot, self._slot(PAIRS - 1 - n)),
            *_dot(total, self.steps[slot, p] * direction[p]),
            put(shares[slot], total * self.inverse[slot]),
            put(direction[p], direction[p] - shares[slot] * self.changes[slot, p]),
        ]
        oldest_first = [
            put(slot, self._slot(n)),
            *_dot(total, self.changes[slot, p] * direction[p]),
            put(direction[p], direction[p] + (shares[slot] - total * self.inverse[slot]) * self.steps[slot, p]),
        ]
        first_scale = 1.0 / call("max", 1.0, call("sqrt", total))  # a first step is at most 1 long
        return [
            *loop(n, newest_first),
            *_dot(total, direction[p] * direction[p]),
            put(direction[p], direction[p] * where(self.is_empty, first_scale, self.scale)),
            *loop(n, oldest_first),
        ]

    def learn(self, here: Point, trial: Point) -> Block:
        p, product, square = axis(self.size), Buffer("product")[()], Buffer("square")[()]
        slot = Buffer("slot", integer=True, scratch=True)[()]
        step, change = trial.x[p] - here.x[p], trial.gradient[p] - here.gradient[p]
        keep: Block = [
            put(slot, self._slot(0)),
            put(self.steps[slot, p], step),
            put(self.changes[slot, p], change),
            put(self.inverse[slot], 1.0 / product),
            put(self.scale, product / square),
            put(self.next, self._slot(1)),
        ]
        tiny = float(np.finfo(np.float32).tiny)
        curved = (product > tiny) * (square > tiny)
        return [*_dot(product, step * change), *_dot(square, change * change), *when(curved, keep)]

    def forget(self) -> Block:
        return [fill(self.inverse, 0.0), put(self.scale, 0.0)]
