"""Programs that record each sweep of settling, and find the energy of the recorded states."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate

from netdsl.formula import Expr
from netdsl.graph.wiring import Link, Settle
from netdsl.ir import Block, Buffer, add, axis, loop, put
from netdsl.plan.feeding import ExampleBuffers, Feed
from netdsl.plan.fields import Frame, Weights
from netdsl.plan.links import LinkPlanner
from netdsl.plan.planner import Planner


class Taping:
    """`body` settles one row. `tape` gets the group's state at each sweep, and `outside` its input from elsewhere."""

    def __init__(self, planner: Planner, weights: Weights, source: ExampleBuffers, group: Settle, draw: int) -> None:
        forward = planner.forward(weights, taped=True)
        self.settling = settling = next(each for each in forward.settlings if each.group == group)
        self.sizes = sizes = [layer.size for layer in settling.layers]
        self.tape, self.outside = Buffer("tape", (group.steps + 1, sum(sizes))), Buffer("outside", (sum(sizes),))
        self.restless, body = Buffer("restless"), list(forward.body)
        for layer, first in zip(settling.layers, accumulate(sizes, initial=0), strict=False):
            sweep, unit = axis(group.steps + 1), axis(layer.size)
            body.append(put(self.tape[sweep, unit + first], settling.tapes[layer.name][0, sweep, 0, unit]))
            if layer.name in settling.outside:
                body.append(put(self.outside[unit + first], settling.outside[layer.name].load(unit)))
        feed = Feed(forward, source, Buffer("draw", integer=True, initial=draw)[()])
        self.body = feed.tile(0, 1, [*body, put(self.restless[()], settling.restless)])


def link_energy(
    weights: Weights, links: Sequence[Link], states: Mapping[str, Buffer], count: int, energy: Buffer
) -> Block:
    """Adds −½ Σ wᵢⱼsᵢsⱼ to `energy`, for each of `count` states of the layers."""
    step, body = axis(64, Buffer("count", integer=True, initial=count)[()]), Block()

    def read(name: str, unit: Expr, delay: Expr | None = None) -> Expr:
        return states[name][step, unit]

    for link in links:
        c = LinkPlanner(Frame((), ()), weights, body).connection(link, partial(read, link.source.layer))
        body.append(add(energy[step], -0.5 * c.weight * c.pre * read(link.target.layer, c.unit), c.axes))
    return loop(step, body)
