"""Methods that move each weight by a formula of its own gradient."""

from __future__ import annotations

from netdsl.formula import Expr, call, where
from netdsl.graph.wiring import Tensor
from netdsl.ir import Block, put
from netdsl.training.epochs import by_epochs
from netdsl.training.job import Job


@by_epochs(epochs=1000, rate=0.1, batch=1)
def sgd(job: Job) -> Block:
    rate, momentum = job.number("rate"), job.number("momentum")

    def step(tensor: Tensor, at: tuple[Expr, ...], gradient: Expr) -> Block:
        weight, change = job.weights[tensor][at], -(rate * tensor.rate) * gradient
        if momentum.is_const(0):
            return [put(weight, weight + change)]
        last = job.state("change", tensor)[at]
        return [put(last, change + momentum * last), put(weight, weight + last)]

    return job.descend(step)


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


@by_epochs(epochs=1000, rate=0.1, batch="all")
def rprop(job: Job) -> Block:
    """Riedmiller and Braun (1993), in the form without backtracking that Igel and Hüsken call iRprop⁻."""
    rate = job.number("rate")

    def step(tensor: Tensor, at: tuple[Expr, ...], gradient: Expr) -> Block:
        weight, size, last = job.weights[tensor][at], job.state("size", tensor)[at], job.state("sign", tensor)[at]
        sign = (gradient > 0.0) - (gradient < 0.0)
        grown = size * where(sign * last > 0.0, 1.2, where(sign * last < 0.0, 0.5, 1.0))
        return [
            put(size, where(size, call("min", 50.0, call("max", 1e-6, grown)), rate)),
            put(last, where(sign * last < 0.0, 0.0, sign)),
            put(weight, weight - size * last * tensor.rate),
        ]

    return job.descend(step, full=job.options["batch"] == "all")
