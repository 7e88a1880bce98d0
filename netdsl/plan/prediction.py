"""Programs that run a network forwards: on many examples, and on one step at a time."""

from __future__ import annotations

from collections.abc import Sequence

from netdsl.formula import Expr, call, equal, lift, where
from netdsl.graph.wiring import Layer, Wiring
from netdsl.ir import HALT, Block, Buffer, Loop, Statement, add, axis, lookup, put, when
from netdsl.ir.rings import cleared_after_use, without_shifts
from netdsl.plan.events import has_spikes
from netdsl.plan.feeding import ExampleBuffers, ExampleTraits, Feed
from netdsl.plan.fields import Weights
from netdsl.plan.forward import Forward
from netdsl.plan.passes import RUN, room_for, steps_at_once, tile_rows
from netdsl.plan.planner import Planner
from netdsl.plan.shards import shards_for

Feedback = tuple[int, int, int, float, float]  # input[t] = scale * output[t - lag] + offset: those five, units first
MANY_ROWS = 64  # the largest tile that is asked for, whose program serves any number of rows


def longest_served(wiring: Wiring, longest: int) -> int:
    """A program that takes its sequences in runs of steps serves any length, and then this is only a usual one."""
    return 0 if not longest else room_for(longest) if wiring.reversals else 16 * RUN


class Prediction:
    """`body` writes the values of `layers` to `outputs` for every example. Units of `switched` can be turned off."""

    def __init__(
        self,
        planner: Planner,
        weights: Weights,
        layers: Sequence[str],
        rows: int,
        longest: int,  # of the sequences that it serves, from `longest_served`
        feedback: Sequence[Feedback],
        switched: Sequence[str],
    ) -> None:
        wiring, by_spikes = planner.wiring, has_spikes(planner.wiring)
        if feedback:
            wiring.refuse_reversal("a forecast", "leave out `ahead=`, or `reverse`")
        # With many rows, a few steps use each weight often enough, and they leave room for more shards.
        run = 1 if feedback or by_spikes else min(RUN, max(256 // rows, *wiring.depths.values()))
        steps = steps_at_once(wiring, longest, run)
        self.rows = tile_rows(wiring, rows, steps)
        # Moving memory is most of the work that spikes leave, so their buffers are kept from one tile to the next.
        is_streamlined = by_spikes and not wiring.settles
        self.shards = shards_for(wiring, self.rows, steps) if rows >= MANY_ROWS and not is_streamlined else 1
        history = {layer.name: max((lag for _, _, lag, _, _ in feedback), default=0) for layer in wiring.outputs}
        self.switches = {name: Buffer(f"{name}.off", (wiring.layers[name].size,)) for name in switched}
        forward = planner.forward(
            weights, self.rows, steps, uneven=True, by_spikes=by_spikes, history=history, switches=self.switches
        )
        self.source = ExampleBuffers(wiring, ExampleTraits(longest=longest, uneven=True))
        self.width = sum(wiring.layers[name].size for name in layers)
        self.outputs = Buffer("outputs", (0, self.width), external=True)
        self.draw, self.spare = Buffer("draw", integer=True), Buffer("spare_row", integer=True)
        self.restless = Buffer("restless")  # counts the rows for which settling found no fixed point
        self.blown = Buffer("blown")  # not 0 if a state stopped being finite, which an output such as tanh may hide
        in_shard = {total: total.like(f"{total}.in_shard", scratch=True)[()] for total in (self.restless, self.blown)}

        feed = Feed(forward, self.source, self.draw[()])
        row = where(feed.present, feed.row, self.spare[()]) if longest else feed.place
        body = [*_fed_back(forward, feedback), *forward.body, *joined(forward, layers, self.outputs, row)]
        body += [add(in_shard[self.restless], feed.present * each.restless) for each in forward.settlings]
        body += [add(in_shard[self.blown], feed.present * lost) for lost in _lost_states(forward)]
        before, body = cleared_after_use(body) if is_streamlined else ([], body)
        shard = axis(self.shards)
        tiles = before + feed.tiles(self._first_example(shard), self._first_example(shard + 1), body, stop=HALT)
        if is_streamlined:
            tiles = without_shifts(tiles, feed.loading + body, forward.shifts)
        self.body: Block = [put(count, 0.0) for count in in_shard.values()]
        self.body += [*tiles, *(add(total[()], count) for total, count in in_shard.items())]
        if self.shards > 1:
            self.body = [Loop(shard, self.body, totals=(*in_shard,))]

    def _first_example(self, shard: Expr) -> Expr:
        """Each shard takes the same number of whole tiles, until the examples run out."""
        count, at_once = self.source.count[()], self.shards * self.rows
        return call("min", count, shard * call("quotient", count + (at_once - 1), at_once) * self.rows)


class Stepping:
    """`body` takes one step, and keeps the network's state for the next. `timelines` can be looked at between steps."""

    def __init__(self, planner: Planner, weights: Weights, shows_layers: bool) -> None:
        wiring = planner.wiring
        wiring.refuse_reversal("a stream", "pass whole sequences to `predict`")
        forward = planner.forward(weights, by_spikes=True)
        shown = [
            layer.name for layer in wiring.layers.values() if layer.integration or shows_layers and not layer.is_penalty
        ]
        self.timelines = {name: forward.values[name] for name in shown}
        for buffer in self.timelines.values():
            buffer.scratch = False
        inputs = Buffer("inputs", (sum(layer.size for layer in wiring.inputs),))
        outputs = Buffer("outputs", (1, sum(layer.size for layer in wiring.outputs)))
        # Whether to start from rest, the random draw, whether anything went wrong, and then what:
        # missing inputs, no fixed point, outputs that are not finite, and states that are not.
        # Last comes the number of steps so far.
        control = Buffer("control", (8,), integer=True, initial=[1, 0, 0, 0, 0, 0, 0, 0])
        self.elapsed = inputs.like("elapsed")  # the sum of each `dt` so far, in its place
        missing, lost = Buffer("missing", scratch=True)[()], Buffer("lost", scratch=True)[()]
        places, blown = wiring.time_steps.values(), Buffer("blown", scratch=True)[()]
        starting = [*forward.rest, put(control[7], 0), *(put(self.elapsed[place], 0.0) for place in places)]
        timing = [add(control[7], 1), *(add(self.elapsed[place], inputs[place]) for place in places)]
        timing += [add(blown, lost) for lost in _lost_states(forward)]
        block = [*when(control[0], starting), put(control[0], 0), put(blown, 0)]
        block += one_step(forward, inputs, outputs, control[1], missing, control[4], timing if wiring.states else ())
        block += [put(lost, 0), add(lost, _unusable(outputs[0, axis(outputs.size)], "output"))]
        block += [put(control[3], missing), put(control[5], lost), put(control[6], blown)]
        block.append(put(control[2], missing + lost + blown + control[4]))
        self.body, self.inputs, self.outputs, self.control = block, inputs, outputs, control


def one_step(
    forward: Forward,
    inputs: Buffer,
    outputs: Buffer,
    draw: Expr,
    missing: Expr,
    restless: Expr,
    then: Sequence[Statement] = (),
) -> Block:
    """One vector in and one row out, for a stream and for exported code.

    Nothing moves if any input is `missing`, is a `dt` that is not above 0, or is not a whole number that its lookup
    has a row for.
    """
    block: Block = [put(forward.key, call("mix", call("mix", draw, 0), 0))]
    offset = 0
    for layer in forward.wiring.inputs:
        unit = axis(layer.size)
        block.append(put(forward.inputs[layer.name].load(unit), inputs[unit + offset]))
        offset += layer.size
    block += counting_unusable(forward.wiring, inputs, missing)
    names = [layer.name for layer in forward.wiring.outputs]
    step = [*forward.body, *joined(forward, names, outputs, 0), *forward.advance]
    step.append(put(restless, sum(each.restless for each in forward.settlings)))
    return block + when(equal(missing, 0), [*step, *then])


def counting_unusable(wiring: Wiring, inputs: Buffer, count: Expr) -> Block:
    """Counts the inputs that `one_step` refuses."""
    block: Block = [put(count, 0)]
    offset = 0
    for layer in wiring.inputs:
        block.append(add(count, _unusable(inputs[axis(layer.size) + offset], layer.role)))
        offset += layer.size
    for indices in wiring.index_inputs:
        value = inputs[lookup(indices.places, [axis(len(indices.units))])]
        nearest = call("floor", call("min", call("max", value, float(indices.lowest)), float(indices.highest)))
        block.append(add(count, call("ne", value, nearest)))
    return block + [add(count, inputs[place] <= 0.0) for place in wiring.time_steps.values()]


def _unusable(value: Expr, role: str) -> Expr:
    """A visible unit's NaN is an unknown that settling fills in."""
    return equal(abs(value), float("inf")) if role == "visible" else call("ne", value - value, 0.0)


def _lost_states(forward: Forward) -> list[Expr]:
    """For each state, 1 at the units that are not finite."""
    return [_unusable(forward.read(layer.name, axis(layer.size)), layer.role) for layer in forward.wiring.states]


def joined(forward: Forward, layers: Sequence[str], outputs: Buffer, row: Expr | int) -> Block:
    block: Block = []
    offset = 0
    for name in layers:
        size = forward.wiring.layers[name].size
        unit = axis(size)
        block.append(put(outputs[row, unit + offset], forward.read(name, unit)))
        offset += size
    return block


def _fed_back(forward: Forward, feedback: Sequence[Feedback]) -> Block:
    """Missing inputs take the network's own earlier outputs."""
    block: Block = []
    for into, out_of, lag, scale, offset in feedback:
        name, unit = _located(forward.wiring.inputs, into)
        given, earlier = forward.inputs[name].load(unit), forward.read(*_located(forward.wiring.outputs, out_of), lag)
        block.append(put(given, where(equal(given, given), given, earlier * scale + offset)))
    return block


def _located(layers: list[Layer], position: int) -> tuple[str, Expr]:
    """The layer and unit at a position in the input or output vector."""
    first, *others = layers
    return (first.name, lift(position)) if position < first.size else _located(others, position - first.size)
