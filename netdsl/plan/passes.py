"""Passes over a set of examples: to measure a network, and to learn from them."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping
from typing import Any

from netdsl.formula import Expr, Value, call, const, equal, where
from netdsl.graph.wiring import Tensor, Wiring
from netdsl.ir import Assign, Block, Buffer, Loop, add, assignments, axis, fill, loads, loop, put, raise_to
from netdsl.plan.backward import Backward
from netdsl.plan.feeding import Feed, Noise
from netdsl.plan.fields import Weights
from netdsl.plan.losses import Loss, require_differentiable
from netdsl.plan.maps import Quantisation, maps_of
from netdsl.plan.planner import DataShape, Planner
from netdsl.plan.rules import Rules
from netdsl.plan.shards import MOST_UNITS, Sharding

RUN = 64  # time steps taken at once, where no gradient ties them together


def tile_rows(wiring: Wiring, count: int, steps: int = 1, most: int = 256) -> int:
    """How many of `count` examples to run at once: enough to reuse each weight, and few enough to stay in cache."""
    units = sum(layer.size for layer in wiring.layers.values()) * max(1, steps)
    most = max(1, min(most if steps <= 1 else min(most, 32), MOST_UNITS // units))
    tiles = -(-count // most)
    return max(1, count) if tiles <= 1 else min(most, -(-count // (tiles * 16)) * 16)


def steps_at_once(wiring: Wiring, longest: int, most: int = RUN) -> int:
    """How many steps of a sequence to run at once: all of them if any layer is reversed."""
    return max(1, longest if wiring.reversals else min(longest, most))


def room_for(longest: int) -> int:
    """Few lengths of a whole sequence, so that one compiled program serves many."""
    return max(16, 1 << (longest - 1).bit_length())


def rounded_up(count: int) -> int:
    """By at most an eighth, so that sets of examples of about one size share a compiled program."""
    unit = 1 << max(0, count.bit_length() - 4)
    return -(-count // unit) * unit


def measured_at_once(count: int) -> int:
    """Few sizes of tile, so that the parts of a table share one compiled program."""
    return 1 if count == 1 else 8 if count <= 8 else 64


class Measure:
    """A pass that changes no weight."""

    def __init__(
        self,
        planner: Planner,
        weights: Weights,
        data: DataShape,
        draw: Value = 0,
        noise: Noise | None = None,
        forcing: bool = False,
        training: bool = False,  # it finds the training loss, with dropout and penalties
    ) -> None:
        traits = data.traits
        steps = steps_at_once(planner.wiring, traits.longest)
        rows = tile_rows(planner.wiring, measured_at_once(data.count), steps)
        self.data, self.forward = (
            data,
            planner.forward(weights, rows, steps, uneven=traits.uneven, forcing=forcing, training=training),
        )
        self.feed = Feed(self.forward, data.source, draw, noise=noise)

    def over_all(self, body: Block, stop: Value = 0, typical: int = 256) -> Block:
        return self.feed.tiles(0, self.data.source.count[()], self.forward.body + body, stop=stop, typical=typical)

    def mean_loss(self, result: Expr, chosen: Expr | None, stop: Value = 0, penalised: bool = False) -> Block:
        loss = Loss(self.forward, chosen, self.feed.share, self.data.traits.gaps, self.feed.present, penalised)
        mean = put(result, result / self.data.source.scored[()])
        return [*loss.clear, *self.over_all(loss.body, stop), put(result, 0.0), *loss.collect(result), mean]

    def worst_error(self, result: Expr, enough: Value = math.inf) -> Block:
        """The largest distance of an output from its target. It stops early on finding one above `enough`."""
        body: Block = []
        for layer in self.forward.wiring.outputs:
            unit = axis(layer.size)
            post, target = self.forward.read(layer.name, unit), self.forward.targets[layer.name].load(unit)
            error = where(equal(post, post), abs(post - target), math.inf)
            body.append(raise_to(result, where(self.feed.share * equal(target, target), error, 0.0)))
        return [put(result, 0.0), *self.over_all(body, result > enough, typical=1)]


class Learning:
    """A pass in batches. It finds the gradient of `by_gradient`, and what their own rules ask of `by_rule`."""

    def __init__(
        self,
        planner: Planner,
        weights: Weights,
        data: DataShape,
        by_gradient: Collection[Tensor],
        by_rule: Collection[Tensor] = (),
        *,
        batch: int | None = None,  # None is one batch, with one step at its end
        options: Mapping[str, Any] | None = None,  # of a `train` statement
        names: Mapping[str, Expr] | None = None,  # the values that rules may read
        draw: Value = 0,
        noise: Noise | None = None,
        training: bool = True,  # or else it is the gradient of the network as it predicts
    ) -> None:
        options, traits = options or {}, data.traits
        require_differentiable(planner.wiring, by_gradient)
        self.weights, self.data, self.tensors = weights, data, [*by_gradient, *by_rule]
        self.batch = min(batch or data.count, data.count)
        longest = max(1, traits.longest)
        # The size of a batch is the user's choice, and is planned for exactly. That of the data varies from fit to fit.
        batch_room = rounded_up(self.batch) if self.batch == data.count else self.batch
        varies = traits.uneven or data.count == 1 and not planner.wiring.reversals
        room = rounded_up(longest) if varies else longest
        steps = steps_at_once(planner.wiring, room, options.get("truncate") or (room if by_gradient else 1))
        rows = tile_rows(planner.wiring, batch_room, steps)
        sharding = Sharding(planner.wiring, sum(tensor.count for tensor in self.tensors), batch_room, room)
        if steps >= longest and not by_rule:  # otherwise a batch of one tile takes a step after each run of steps
            rows = sharding.rows(rows)
        self.shards = 1 if by_rule else sharding.count(rows)
        # When one tile is a whole step, each gradient can be used as it is made, without going through memory.
        self.is_one_tile = rows >= self.batch and (batch is not None or steps >= longest)
        self.forward = forward = planner.forward(
            weights,
            rows,
            steps,
            uneven=traits.uneven,
            taped=bool(by_gradient),
            training=training,
            hold=not by_gradient,
            forcing=options.get("feedback") == "target",
        )
        is_full = self.batch == 1 or not data.divisible and data.count % self.batch == self.batch % rows == 0
        self.feed = Feed(forward, data.source, draw, is_full, noise)
        share = self.feed.share
        self.loss = (
            Loss(forward, options.get("loss"), share, traits.gaps, self.feed.present) if traits.targets else None
        )
        if not self.loss and (maps := maps_of(planner.wiring)):
            self.loss = Quantisation(forward, maps, share)
        self.body = forward.body + (self.loss.body if self.loss else [])
        seeds = dict.fromkeys(self.loss.totals if self.loss else (), 1.0)
        wanted = [weights[tensor] for tensor in by_gradient]
        self.backward = Backward(self.body, seeds, wanted, float(options.get("flat_spot", 0)))
        self.rules = Rules(forward, by_rule, share, traits.targets, names or {}, options)
        self.body = self.body + self.backward.body + self.rules.body
        self.counted = Buffer("counted", scratch=True)[()]
        # Each shard's sums are added into these.
        sums = [self.counted.value, *map(self._total, self.tensors)] if self.shards > 1 else []
        self.pooled = {buffer: buffer.like(f"{buffer}.pooled", scratch=True) for buffer in sums}
        self.scale = 1.0 / call("max", 1.0, self._whole(self.counted.value)[()])
        if self.is_one_tile and share.op == "const":
            self.scale = const(1 / (rows * steps))
        else:
            self.body.append(add(self.counted, call("ne", share, 0.0), forward.frame.axes))

    def mean(self, tensor: Tensor, at: tuple[Expr, ...]) -> Expr:
        """An element of the batch's mean gradient, or of its rule's mean change."""
        total = self._whole(self._total(tensor))
        value = total[at]
        if tensor.symmetric:
            mirrored = total[(*at[:-2], at[-1], at[-2])]
            by_rule = tensor in self.rules.changes
            value = (value + mirrored) * 0.5 if by_rule else where(equal(at[-1], at[-2]), value, value + mirrored)
        return self.weights.masked(self.weights[tensor][at], value * self.scale)

    def clipping(self, tensors: Collection[Tensor], most: Expr) -> tuple[Block, Expr]:
        """Statements that find the factor which caps the norm of the batch's mean gradient, and that factor."""
        largest, squares, factor = (Buffer(name, scratch=True)[()] for name in ("largest", "squares", "clipping"))
        first: Block = [put(largest, 1e-30), put(squares, 0.0)]
        second: Block = []
        for tensor in tensors:
            at = self.weights[tensor].axes()
            first.append(raise_to(largest, abs(self.mean(tensor, at))))
            part = self.mean(tensor, at) * (1.0 / largest)  # or the square of an exploding gradient would overflow
            share = where(equal(at[-1], at[-2]), 1.0, 0.5) if tensor.symmetric else 1.0  # it stands in both halves
            second.append(add(squares, share * part * part, at))
        capped = most / largest / call("sqrt", squares)
        return [*first, *second, put(factor, call("min", 1.0, capped))], factor

    def epoch(
        self,
        step: Callable[[Tensor], Block],
        result: Expr,
        before: Block | None = None,
        order: Buffer | None = None,
        stop: Value = 0,
        between: Block | None = None,  # runs when the whole gradient is known, and no weight has moved
        multiples: Mapping[Tensor, Expr] | None = None,  # of the mean gradient, where `step` adds just that
    ) -> Block:
        """For each batch: `before`, and then each tensor's `step`. `result` gets the mean of the losses on the way."""
        count, single = self.data.source.count[()], self.batch == self.data.count
        batches = where(stop, 0, call("quotient", count + (self.batch - 1), self.batch))
        number = const(0) if single else axis(max(1, 1024 // self.batch), batches)
        start, steps = number * self.batch, list(before or [])
        multiples = multiples or {}
        losses = Buffer("losses", scratch=True)[()]
        clear, collect = (self.loss.clear, self.loss.collect(losses)) if self.loss else ([], [])
        if self.is_one_tile:
            # A sum that reads other weights must run before any of them moves.
            early = [tensor for tensor in self.tensors if between or self._reads_other_weights(tensor)]
            steps += [statement for tensor in early for statement in self._sums(tensor)] + (between or [])
            for tensor in self.tensors:
                if tensor in early:
                    steps += step(tensor)
                else:
                    steps += self._sparse_step(tensor, multiples.get(tensor)) or self._sums(tensor) + step(tensor)
            body = self.feed.tile(start, count, [put(self.counted, 0.0), *self.body, *steps], order)
        else:
            sums = [statement for tensor in self.tensors for statement in self._sums(tensor, clear=False)]
            end = count if single else call("min", count, start + self.batch)
            shard, typical = axis(self.shards), 4096 if single else self.batch
            body = [put(self.counted, 0.0), *(fill(self._total(tensor), 0.0) for tensor in self.tensors)]
            body += self.feed.tiles(start, end, self.body + sums, order, stop, typical, shard)
            if self.pooled:
                pooling = [add(whole[at := own.axes()], own[at]) for own, whole in self.pooled.items()]
                sharded = Loop(shard, clear + body + pooling + collect, totals=(*self.pooled.values(), losses.value))
                body, clear, collect = [*(fill(whole, 0.0) for whole in self.pooled.values()), sharded], [], []
            body += steps + (between or []) + [statement for tensor in self.tensors for statement in step(tensor)]
        block = [put(losses, 0.0), *clear, *loop(number, body), *collect]
        return [*block, put(result, losses / self.data.source.scored[()] if self.loss else 0.0)]

    def _sparse_step(self, tensor: Tensor, multiple: Expr | None) -> Block:
        """For a lookup, the gradient's terms added straight to the rows that were picked. Otherwise nothing."""
        links = [link for link in self.forward.wiring.links if link.tensor is tensor]
        if multiple is None or tensor.mask is not None or not (links and links[0].index_map.choice):
            return []
        weights, terms = self.weights[tensor], self._sums(tensor, clear=False)
        plain = [term for term in terms if isinstance(term, Assign)]
        steps: Block = [add(weights[it.out.args], it.value * (multiple * self.scale), it.axes) for it in plain]
        return steps if len(plain) == len(terms) else []

    def _whole(self, sums: Buffer) -> Buffer:
        """Where those sums stand for the whole batch."""
        return self.pooled.get(sums, sums)

    def _total(self, tensor: Tensor) -> Buffer:
        return self.rules.changes.get(tensor) or self.backward.gradient(self.weights[tensor])

    def _sums(self, tensor: Tensor, clear: bool = True) -> Block:
        if tensor in self.rules.changes:
            return self.rules.sums(tensor, clear)
        return self.backward.sums(self.weights[tensor], clear)

    def _reads_other_weights(self, tensor: Tensor) -> bool:
        others = set(self.weights.values()) - {self.weights[tensor]}
        return any(load.value in others for s in assignments(self._sums(tensor, False)) for load in loads(s.value))
