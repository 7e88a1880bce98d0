"""All of the trained weights as one vector, for methods that treat the loss as a function of that vector."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.backends import Kernel
from netdsl.formula import Expr, Value
from netdsl.graph.wiring import Tensor
from netdsl.ir import HALT, Block, Buffer, Callback, add, axis, lookup, put
from netdsl.plan.passes import Measure
from netdsl.runtime.vector import Vector
from netdsl.training.constraints import Limits
from netdsl.training.job import Job


class WeightVector:
    """Each independent value has one place. A masked weight has none, and the halves of a symmetric one share it."""

    def __init__(self, job: Job) -> None:
        self.job = job
        if any(tensor.rule is not None for tensor in job.tensors):
            job.notes.append(lambda _: "Weights that have a `rule` were left as they were; `train rules` moves those.")
        self.tensors = job.tensors = [tensor for tensor in job.tensors if tensor.rule is None and tensor.rate]
        if not self.tensors:
            remedy = "train with `rules`, or remove a `rule=` or a `rate=0`"
            raise job.task.fault(f"there is nothing for `{job.task.method}` to train", remedy)
        vector = Vector(self.tensors, np.dtype(np.int32))
        self.size = len(vector.values)
        vector.values[:] = np.arange(1, self.size + 1)
        # For each element of a tensor's buffer: its place, or -1.
        self.places = {t: vector.view(t).reshape(job.weights[t].shape) - 1 for t in self.tensors}
        self.is_constrained = any(tensor.is_constrained for tensor in self.tensors)
        self.lows, self.highs = self.vector("lows"), self.vector("highs")
        for tensor in self.tensors if self.is_constrained else ():
            at, place = self.elements(tensor)
            job.preamble += map(put, self.limits(place), job.constraints.limits(tensor, at))

    def limits(self, place: Expr) -> Limits:
        return Limits(self.lows[place], self.highs[place])

    def vector(self, name: str) -> Buffer:
        return Buffer(name, (self.size,))

    def state(self, name: str, *leading: int) -> Buffer:
        """Vectors that last between fits, so long as those move the same weights."""
        which = zlib.crc32(" ".join(tensor.key for tensor in self.tensors).encode())
        return self.job.state(f"{name}/{which:08x}", (*leading, self.size))

    def each(self, value: Callable[[Tensor], float]) -> NDArray[Any]:
        """A vector that holds, for each weight, a property of the tensor that it belongs to."""
        return np.repeat([float(value(tensor)) for tensor in self.tensors], [tensor.count for tensor in self.tensors])

    def rate(self, place: Expr) -> Expr:
        return self.job.number("rate") * lookup(self.each(lambda tensor: tensor.rate), [place])

    def decay(self, place: Expr) -> Expr:
        of_links = self.each(self.job.weights.of_links.__contains__)
        return self.job.number("weight_decay") * lookup(of_links, [place])

    def penalty(self, result: Expr, vector: Buffer) -> Block:
        """Add the term whose gradient is the weight decay."""
        p = axis(self.size)
        return [add(result, 0.5 * self.decay(p) * vector[p] * vector[p])]

    def elements(self, tensor: Tensor) -> tuple[tuple[Expr, ...], Expr]:
        """An index that visits each of a tensor's independent values, and the place of the value there."""
        places = self.places[tensor]
        if tensor.mask is None and not tensor.symmetric:
            at = self.job.weights[tensor].axes()
            return at, lookup(places, at)
        found, firsts = np.unique(places, return_index=True)
        n = axis(tensor.count)
        at = tuple(lookup(index, [n]) for index in np.unravel_index(firsts[found >= 0], places.shape))
        return at, n + int(found[found >= 0][0])

    def gather(self, vector: Buffer) -> Block:
        pairs = {tensor: self.elements(tensor) for tensor in self.tensors}
        return [put(vector[place], self.job.weights[tensor][at]) for tensor, (at, place) in pairs.items()]

    def scatter(self, vector: Buffer) -> Block:
        block: Block = []
        for tensor in self.tensors:
            (at, place), weights = self.elements(tensor), self.job.weights[tensor]
            block.append(put(weights[at], vector[place]))
            if tensor.symmetric:
                block.append(put(weights[(*at[:-2], at[-1], at[-2])], vector[place]))
        return block


class Point:
    """A vector of weights with what is known there. `value` is `loss` plus the weight decay's penalty."""

    def __init__(self, flat: WeightVector, name: str) -> None:
        self.flat, job = flat, flat.job
        self.x, self.gradient = (job.local(f"{name}/{part}", (flat.size,)) for part in ("x", "gradient"))
        self.loss, self.value = (job.local(f"{name}/{part}")[()] for part in ("loss", "value"))

    def move(self, to: Callable[[Expr], Value]) -> Block:
        """Go to the nearest place that `keep_sign` and `bounds` allow."""
        flat, p = self.flat, axis(self.flat.size)
        return [put(self.x[p], flat.limits(p).clamped(to(p)) if flat.is_constrained else to(p))]

    def become(self, other: Point) -> Block:
        p = axis(self.flat.size)
        pairs = (self.x[p], other.x[p]), (self.gradient[p], other.gradient[p])
        return [put(mine, its) for mine, its in (*pairs, (self.loss, other.loss), (self.value, other.value))]

    def valued(self, measuring: Block) -> Block:
        """Make these the network's weights, and score them by statements that set `loss`."""
        flat = self.flat
        return [*flat.scatter(self.x), *measuring, put(self.value, self.loss), *flat.penalty(self.value, self.x)]

    def measured(self) -> Block:
        job = self.flat.job
        if job.task.has_python_loss:
            return self.valued([Callback(self._ask_python)])
        measure = Measure(job.machine, job.weights, job.scored, job.draw, job.noise, job.forcing, training=True)
        return self.valued(measure.mean_loss(self.loss, job.options.get("loss"), HALT))

    def differentiated(self) -> Block:
        flat, job = self.flat, self.flat.job
        job.require_full_batch()
        learning, p = job.learning(flat.tensors, full=True), axis(flat.size)

        clipping, factor = job.clipping(learning, flat.tensors)

        def keep(tensor: Tensor) -> Block:
            at, place = flat.elements(tensor)
            return [put(self.gradient[place], factor * learning.mean(tensor, at))]

        block = self.valued(learning.epoch(keep, self.loss, stop=HALT, between=clipping))
        block.append(add(self.gradient[p], flat.decay(p) * self.x[p]))
        return (
            block + [put(self.gradient[p], flat.limits(p).projected(self.x[p], self.gradient[p]))] * flat.is_constrained
        )

    def _ask_python(self, kernel: Kernel) -> None:
        job = self.flat.job
        job.machine.unpack(kernel, job.weights, job.tensors)
        answer = job.options["loss"]()
        try:
            value = float(np.asarray(answer).item())
        except (TypeError, ValueError):
            remedy = "return one number, lower for a better model"
            raise job.task.fault(f"the loss function gave {answer!r:.60}, which is not a number", remedy) from None
        with np.errstate(over="ignore"):
            kernel[self.loss.value] = value
