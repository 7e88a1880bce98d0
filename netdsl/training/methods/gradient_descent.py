"""Methods that move each weight by a formula of its own gradient."""

from __future__ import annotations

from functools import partial, reduce

from netdsl.formula import Expr, Value, call, equal, where
from netdsl.graph.wiring import Tensor
from netdsl.ir import Block, Buffer, put
from netdsl.training.job import Job
from netdsl.training.selection import by_epochs


@by_epochs(epochs=1000, rate=0.1, batch=1)
def sgd(job: Job) -> Block:
    rate, momentum = job.number("rate"), job.number("momentum")

    def step(tensor: Tensor, at: tuple[Expr, ...], gradient: Expr) -> Block:
        weight, change = job.weights[tensor][at], -(rate * tensor.rate) * gradient
        if momentum.is_const(0):
            return [put(weight, weight + change)]
        last = job.state("change", tensor)[at]
        return [put(last, change + momentum * last), put(weight, weight + last)]

    return job.descend(step, multiple=-rate if momentum.is_const(0) else None)


@by_epochs(epochs=200, rate=0.01, batch=32)
def adam(job: Job) -> Block:
    """Kingma and Ba (2015). `momentum` is their first decay rate."""
    rate, first_decay, second_decay = job.number("rate"), job.number("momentum", 0.9), 0.999
    # The weight that the averages have gathered so far: 1 − βᵗ.
    first_mass, second_mass = job.state("first_mass")[()], job.state("second_mass")[()]

    def step(tensor: Tensor, at: tuple[Expr, ...], gradient: Expr) -> Block:
        weight, first, second = job.weights[tensor][at], job.state("first", tensor)[at], job.state("second", tensor)[at]
        spread = call("sqrt", second) * (1.0 / call("sqrt", second_mass)) + 1e-8
        return [
            put(first, first + (1.0 - first_decay) * (gradient - first)),
            put(second, second + (1.0 - second_decay) * (gradient * gradient - second)),
            put(weight, weight - (rate * tensor.rate / first_mass) * first / spread),
        ]

    masses = (first_mass, first_decay), (second_mass, second_decay)
    return job.descend(step, [put(mass, mass + (1.0 - decay) * (1.0 - mass)) for mass, decay in masses])


@by_epochs(epochs=1000, batch="all")
def rprop(job: Job) -> Block:
    """Riedmiller and Braun (1993); without `backtrack`, in the form that Igel and Hüsken call iRprop⁻."""
    options = job.options
    if "rate" in options and ("first_step" in options or isinstance(options["rate"], Expr)):
        remedy = "give one number as `rate=`, or a range as `first_step=`"
        raise job.task.fault("in `rprop` the rate is only each weight's first step, which then adapts", remedy)
    increase, decrease, rate = job.number("increase", 1.2), job.number("decrease", 0.5), job.number("rate", 0.1)
    job.follows_rate = False
    least, most = (Buffer("limit", initial=float(n))[()] for n in options.get("step_limits", (1e-6, 50)))

    def first_step(tensor: Tensor, at: tuple[Expr, ...]) -> Expr:
        if "first_step" not in options:
            return rate
        low, high = map(float, options["first_step"])
        key = call("mix", call("mix", job.draw, 3), job.tensors.index(tensor))
        if tensor.symmetric:  # both halves must draw alike
            at = (*at[:-2], call("min", *at[-2:]), call("max", *at[-2:]))
        return (low + (high - low) * call("uniform", reduce(partial(call, "mix"), at, key))) * job.backoff[()]

    def step(tensor: Tensor, at: tuple[Expr, ...], gradient: Expr) -> Block:
        weight, last = job.weights[tensor][at], job.state("sign", tensor)[at]
        size = job.state("size", tensor, initial=-1.0)[at]  # negative until the first step
        settings = increase, decrease, least, most, tensor.rate, options.get("backtrack", False)
        return resilient_step(weight, size, last, gradient, first_step(tensor, at), *settings)

    return job.descend(step, full=options["batch"] == "all")


def resilient_step(
    weight: Expr,
    size: Expr,  # of its step: negative at the start
    last: Expr,  # the sign of its gradient: 0 at the start
    gradient: Expr,
    first: Expr,
    increase: Value = 1.2,
    decrease: Value = 0.5,
    least: Value = 1e-6,
    most: Value = 50.0,
    factor: float = 1.0,
    backtrack: bool = False,
) -> Block:
    """Rprop for one weight."""
    sign = (gradient > 0.0) - (gradient < 0.0)
    turned = sign * last < 0.0
    grown = size * where(sign * last > 0.0, increase, where(turned, decrease, 1.0))
    return [
        *([put(weight, weight + where(turned, size * last * factor, 0.0))] if backtrack else []),
        put(size, where(size < 0.0, first, call("min", most, call("max", least, grown)))),
        put(last, where(turned, 0.0, sign)),
        put(weight, weight - size * last * factor),
    ]


@by_epochs(epochs=1000, rate=1.0)
def quickprop(job: Job) -> Block:
    """Fahlman (1988): jump to the bottom of the parabola through a weight's last two slopes."""
    job.require_full_batch()
    rate, most = job.number("rate"), job.number("increase", 1.75)

    def step(tensor: Tensor, at: tuple[Expr, ...], slope: Expr) -> Block:
        weight, last, before = job.weights[tensor][at], job.state("step", tensor)[at], job.state("slope", tensor)[at]
        onwards = where(last > 0.0, -1.0, 1.0)  # makes a slope positive if it asks for more of the last step
        ratio = where(equal(before, slope), 0.0, slope / (before - slope))
        ratio = where(onwards * slope > onwards * before * (most / (1.0 + most)), most, call("max", -most, ratio))
        descent = where(equal(last, 0.0) + (onwards * slope > 0.0), -(rate * tensor.rate) * slope, 0.0)
        jump = where(equal(slope, 0.0), 0.0, call("min", most, ratio) * last)
        return [put(last, descent + jump), put(before, slope), put(weight, weight + last)]

    return job.descend(step, full=True)
