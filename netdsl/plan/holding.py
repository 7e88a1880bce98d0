"""A pass with the visible units held at each pattern, which shows how well a memory has learnt them."""

from __future__ import annotations

from dataclasses import replace

from netdsl.formula import Expr, Value, const, equal, where
from netdsl.graph.wiring import Layer, Settle, Wiring
from netdsl.ir import Block, Buffer, add, put
from netdsl.plan.arrays import Arrays
from netdsl.plan.feeding import Feed
from netdsl.plan.fields import Grid, Weights
from netdsl.plan.forward import Forward
from netdsl.plan.passes import steps_at_once, tile_rows
from netdsl.plan.planner import DataShape, Planner


def recalling(wiring: Wiring) -> list[Layer]:
    """The visible layers that something feeds."""
    fed = {link.target.layer for link in wiring.links}
    return [layer for layer in wiring.inputs if layer.role == "visible" and layer.name in fed]


def joins(wiring: Wiring, names: list[str]) -> bool:
    """Whether any of these layers feeds one of them."""
    links = any(link.source.layer in names and link.target.layer in names for link in wiring.links)
    return links or any(read.units.layer in names for name in names for read in wiring.reads(wiring.layers[name]))


def sides(wiring: Wiring, group: Settle) -> tuple[list[str], list[str]]:
    """A group's visible layers, and the rest."""
    visible = [name for name in group.layers if wiring.layers[name].role == "visible"]
    return visible, [name for name in group.layers if name not in visible]


class Held:
    """`body` lets the other units settle. Then `error` is a row's mean squared difference between its visible units
    and the values that their net inputs call for: zero for a fixed point.
    """

    def __init__(self, planner: Planner, weights: Weights, data: DataShape, batch: int, draw: Value = 0) -> None:
        wiring, self.data = planner.wiring, data
        self.is_complete = data.has_every_input
        wiring = replace(wiring, settles=tuple(self._held(wiring, group) for group in wiring.settles))
        steps = steps_at_once(wiring, data.traits.longest, 1)
        rows, uneven = tile_rows(wiring, batch, steps), data.traits.uneven
        self.forward = forward = Forward(wiring, weights, rows, steps, uneven=uneven, hold=True, seed=planner.seed)
        self.feed = Feed(forward, data.source, draw)
        self.error, layers = forward.frame.field("error").first, recalling(wiring)
        self.body = [*forward.body, put(self.error, 0.0)]
        for layer in layers:
            grid, called_for = self.expected(layer, self.body)
            given = grid[forward.inputs[layer.name]]
            gap = where(equal(given, given), called_for - given, 0.0)
            if layer.traits.holds_at_zero:
                gap = where(grid[forward.nets[layer.name]], gap, 0.0)
            self.body.append(add(self.error, gap * gap * (1 / sum(each.size for each in layers)), grid.axes))

    def _held(self, wiring: Wiring, group: Settle) -> Settle:
        """Visible layers go last, so that their net inputs are of the final state."""
        visible, hidden = sides(wiring, group)
        if visible and self.is_complete and not joins(wiring, hidden):  # one update gives the equilibrium
            return Settle((*hidden, *visible), "layers", steps=1)
        return replace(group, layers=(*hidden, *visible))

    def expected(self, layer: Layer, block: Block) -> tuple[Grid, Expr]:
        """The mean value of a layer's units, given their last net inputs."""
        forward = self.forward
        if layer.traits.chance:
            layer = replace(layer, formula=layer.traits.chance)
        arrays = Arrays(forward.frame, block, layer, forward.layer_key(layer.name))
        return forward.activated(layer, forward.nets[layer.name], forward.read, arrays)

    def means(self, error: Expr, stable: Expr | None = None, stop: Value = 0) -> Block:
        """The mean of `error` over all the rows, and the share of them with none."""
        share, source = self.feed.share, self.data.source
        stable = stable or Buffer("stable", scratch=True)[()]
        terms = {error: self.error, stable: self.error <= const(1e-12)}
        sums = [add(result, share * term, self.forward.frame.axes) for result, term in terms.items()]
        return [
            *(put(result, 0.0) for result in terms),
            *self.feed.tiles(0, source.count[()], self.body + sums, stop=stop),
            *(put(result, result / source.scored[()]) for result in terms),
        ]
