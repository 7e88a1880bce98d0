"""The program that carries a gradient back from the outputs to the inputs."""

from __future__ import annotations

from netdsl.formula import where
from netdsl.ir import HALT, Buffer, add, axis, put
from netdsl.plan.backward import Backward
from netdsl.plan.feeding import ExampleBuffers, ExampleTraits, Feed
from netdsl.plan.fields import Weights
from netdsl.plan.passes import tile_rows
from netdsl.plan.planner import Planner


class InputGradient:
    """`body` fills `slopes` with the gradient, at each input of each row, of the sum of the outputs times the targets.

    The network runs as it does in prediction. `longest` is the most steps in a sequence, or 0 for rows alone.
    """

    def __init__(self, planner: Planner, weights: Weights, rows: int, longest: int) -> None:
        wiring, steps = planner.wiring, max(1, longest)
        forward = planner.forward(weights, tile_rows(wiring, rows, steps), steps, uneven=True, taped=True)
        self.source = ExampleBuffers(wiring, ExampleTraits(targets=True, longest=longest, uneven=True))
        self.slopes = Buffer("slopes", self.source.inputs.shape, external=True)
        self.draw, self.spare = Buffer("draw", integer=True), Buffer("spare_row", integer=True)
        feed, total, body = Feed(forward, self.source, self.draw[()]), Buffer("total", scratch=True), list(forward.body)
        for layer in wiring.outputs:
            unit = axis(layer.size)
            factor = feed.share * forward.targets[layer.name].load(unit)
            body.append(add(total[()], factor * forward.read(layer.name, unit)))
        backward = Backward(body, {total: 1.0}, [field.buffer for field in forward.inputs.values()])
        body, row, offset = body + backward.body, where(feed.present, feed.row, self.spare[()]), 0
        for layer in wiring.inputs:
            unit = axis(layer.size)
            given = forward.inputs[layer.name].load(unit)
            body += backward.sums(given.value)
            body.append(put(self.slopes[row, unit + offset], backward.gradient(given.value)[given.args]))
            offset += layer.size
        self.body = feed.tiles(0, self.source.count[()], body, stop=HALT)
