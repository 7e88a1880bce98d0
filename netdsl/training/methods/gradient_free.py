"""Methods that need no gradient, only the loss. Each leaves the best weights that it has found."""

from __future__ import annotations

import math

from netdsl.formula import Expr, call, equal, where
from netdsl.ir import HALT, Block, Buffer, add, axis, fill, loop, put, table, when
from netdsl.training.history import History
from netdsl.training.job import Job
from netdsl.training.methods.weight_vector import Point, WeightVector
from netdsl.training.noise import normal, uniform
from netdsl.training.selection import by_epochs, train_by_epochs
from netdsl.training.task import Task

COOL_EVERY = 10  # steps between changes of ALOPEX's temperature
MOST_SETTINGS, SETTINGS_AT_ONCE = 10**9, 4096
NEEDS_DATA = "noise", "class_weights", "feedback"


def _flat(job: Job) -> WeightVector:
    for name in NEEDS_DATA:
        if job.task.has_python_loss and name in job.options:
            raise job.task.fault(f"`{name}` acts on examples, and a Python loss uses none", "leave it out")
    return WeightVector(job)


def _or_worst(value: Expr) -> Expr:
    """NaN loses to every number."""
    return where(equal(value, value), value, math.inf)


def _key(job: Job) -> Expr:
    return call("mix", job.draw, 3)


@by_epochs(epochs=20_000, rate=1.0)
def reinforce(job: Job) -> Block:
    """Add normal noise as large as the error to every weight, and keep it unless the loss rises."""
    flat = _flat(job)
    best, trial, kept = Point(flat, "best"), Point(flat, "trial"), Buffer("kept")[()]
    outputs = sum(layer.size for layer in job.machine.wiring.outputs)
    # For `sse` this is the RMSE. It is held to 1, which also serves a loss that is not an error at all.
    error = where((best.loss >= 0.0) * (2.0 * best.loss < outputs), call("sqrt", best.loss * (2 / outputs)), 1.0)
    return [
        *when(job.is_stale, flat.gather(best.x) + best.measured()),
        *trial.move(lambda p: best.x[p] + flat.rate(p) * error * normal(_key(job), p)),
        *trial.measured(),
        put(kept, trial.value <= _or_worst(best.value)),  # a tie lets `step` units cross a plateau
        *when(kept, best.become(trial)),
        put(job.loss, best.loss),
        *flat.scatter(best.x),
    ]


@by_epochs(epochs=20_000, rate=0.05)
def alopex(job: Job) -> Block:
    """Unnikrishnan and Venugopal (1994). The walk goes uphill too, so it is kept as its `lead` over the best point."""
    flat = _flat(job)
    best, walker, p, kept = Point(flat, "best"), Point(flat, "walker"), axis(flat.size), Buffer("kept")[()]
    lead, sign = flat.state("lead"), flat.state("sign")
    last, change, total = (job.state(name)[()] for name in ("last", "change", "total"))
    temperature = job.state("temperature", initial=math.inf)[()]
    downwards = uniform(_key(job), p) < call("sigmoid", sign[p] * (change / temperature))
    cooling = [put(temperature, where(total > 0.0, total * (1 / COOL_EVERY), temperature)), put(total, 0.0)]
    rise = walker.value - last
    return [
        *when(job.is_stale, flat.gather(best.x) + best.measured()),
        put(last, where(job.epoch, last, best.value)),
        put(sign[p], where(downwards, -1.0, 1.0)),
        put(lead[p], lead[p] + flat.rate(p) * sign[p]),
        *walker.move(lambda p: best.x[p] + lead[p]),
        *[put(lead[p], walker.x[p] - best.x[p])] * flat.is_constrained,
        *walker.measured(),
        put(change, where(abs(rise) < math.inf, rise, 0.0)),
        put(last, walker.value),
        add(total, abs(change)),
        *when(equal(call("quotient", job.epoch + 1, COOL_EVERY) * COOL_EVERY, job.epoch + 1), list(cooling)),
        put(kept, walker.value <= _or_worst(best.value)),
        *when(kept, [*best.become(walker), fill(lead, 0.0)]),
        put(job.loss, best.loss),
        *flat.scatter(best.x),
    ]


@by_epochs(epochs=500, rate=0.5, population=50)
def evolve(job: Job) -> Block:
    """The best of each generation survive, and mutated copies of them fill the next.

    Survivors are measured again, so that one lucky score from a random loss does not last.
    """
    flat, size = _flat(job), job.options["population"]
    count = job.options.get("survivors", max(1, size // 5))
    if count >= size:
        remedy = f"give fewer than {size:,}, or raise `population=`"
        raise job.task.fault(f"{count:,} survivors leave no room for offspring", remedy)
    job.passes = size
    trial, parents, members = Point(flat, "trial"), flat.state("parents", count), Buffer("members", (size, flat.size))
    values, losses = Buffer("values", (size,)), Buffer("losses", (size,))
    ranks = Buffer("ranks", (size,), integer=True, scratch=True)
    n, m, other, s, p = axis(size), axis(size), axis(size), axis(count), axis(flat.size)
    parent, key = n - call("quotient", n, count) * count, call("mix", _key(job), n)
    trying = [
        *trial.move(lambda p: parents[parent, p] + where(n < count, 0.0, flat.rate(p) * normal(key, p))),
        *trial.measured(),
        put(members[n, p], trial.x[p]),
        put(values[n], _or_worst(trial.value)),
        put(losses[n], trial.loss),
    ]
    # Of two that tie the younger wins, which lets `step` units cross a plateau.
    beaten = where(equal(values[other], values[m]), other > m, values[other] < values[m])
    surviving = [put(parents[ranks[n], p], members[n, p]), put(job.loss, where(ranks[n], job.loss, losses[n]))]
    return [
        *flat.gather(trial.x),  # the first parent is the network itself, and at the start so are all
        put(parents[s, p], where(equal(s * job.epoch, 0), trial.x[p], parents[s, p])),
        *loop(n, trying),
        fill(ranks, 0),
        add(ranks[m], where(beaten, 1, 0)),
        *loop(n, when(ranks[n] < count, list(surviving))),
        *trial.move(lambda p: parents[0, p]),
        *flat.scatter(trial.x),
    ]


def exhaustive(task: Task) -> History:
    """Every setting of the weights on a grid, counted off like the digits of a number."""
    if not task.has_python_loss:
        task.require_no_noise(task.machine.wiring.layers.values())
    grid = [float(value) for value in dict.fromkeys(task.options.get("grid", [-1, 0, 1]))]
    weights = sum(tensor.count for tensor in task.tensors if tensor.rule is None and tensor.rate)
    if weights * math.log(len(grid)) > math.log(MOST_SETTINGS) + 1e-9:
        raise task.fault(
            f"{len(grid):,} values for each of {weights:,} weights make more than {MOST_SETTINGS:,} settings",
            "use a shorter `grid=`, hold some weights with `frozen` or `only=`, or train with `evolve`",
        )
    settings = len(grid) ** weights
    at_once = min(settings, SETTINGS_AT_ONCE)

    def epoch(job: Job) -> Block:
        flat, job.passes, job.ending = _flat(job), at_once, "The whole grid was searched"
        best, trial, kept = Point(flat, "best"), Point(flat, "trial"), Buffer("kept")[()]
        tried, ties = (job.local(name, integer=True) for name in ("tried", "ties"))
        powers = table([len(grid) ** n for n in reversed(range(weights))])
        job.notes.append(
            lambda kernel: f"It tried {kernel[tried]:,} of {settings:,} settings; {kernel[ties]:,} had the lowest loss."
        )

        def digit(p: Expr) -> Expr:
            higher = call("quotient", tried[()], powers[p])
            return higher - call("quotient", higher, len(grid)) * len(grid)

        trying = [
            *trial.move(lambda p: table(grid)[digit(p)]),
            *trial.measured(),
            put(kept, where(tried[()], trial.value < _or_worst(best.value), 1.0)),
            put(ties[()], where(kept, 1, ties[()] + where(equal(trial.value, best.value), 1, 0))),
            *when(kept, best.become(trial)),
            add(tried[()], 1),
        ]
        turns = axis(at_once, where(HALT + (tried[()] >= settings), 0, at_once))
        ending = [put(job.loss, best.loss), put(job.finished, tried[()] >= settings)]
        return [*loop(turns, trying), *ending, *flat.scatter(best.x)]

    history = train_by_epochs(task.with_defaults(epochs=-(-settings // at_once)), epoch)
    history.options = task.options
    return history
