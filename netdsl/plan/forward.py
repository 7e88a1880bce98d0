"""The forward pass, for a tile of rows and a run of time steps."""

from __future__ import annotations

from functools import partial

from netdsl.formula import Expr, equal, where
from netdsl.graph.wiring import Layer
from netdsl.ir import Block, axis, loop, put
from netdsl.plan.arrays import Arrays
from netdsl.plan.events import carries_spikes, fed_by_spikes
from netdsl.plan.fields import Grid
from netdsl.plan.integration import Integrator
from netdsl.plan.irregular import in_unit_order
from netdsl.plan.layers import LayerValues
from netdsl.plan.links import LinkPlanner
from netdsl.plan.schedule import Phase, phases
from netdsl.plan.settling import Settling
from netdsl.plan.sparse import in_rectangles, is_fixed_and_sparse


class Forward(LayerValues):
    """`body` computes every layer from `inputs`, in the order of the schedule."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.log_posts: dict[str, Expr] = {}  # of softmax layers
        self.settlings: list[Settling] = []
        self.integrators: dict[tuple[str, ...], Integrator] = {}  # by their stages' layers
        self.body = [statement for phase in phases(self.wiring) for statement in self._phase(phase)]

    def _phase(self, phase: Phase) -> Block:
        """What comes from outside a cycle is added first, for all steps and units at once."""
        first: Block = []
        stepwise: Block = [] if phase.stepwise else first
        for stage in phase.stages:
            last: Block = [] if stage.by_unit else stepwise
            for layer in map(self.wiring.layers.__getitem__, stage.layers):
                if layer.activation is None:
                    continue
                net = self.nets[layer.name] = self.biased(layer, first)
                for link in self.wiring.incoming(layer.name):
                    source, taps = link.source.layer, range(len(link.delays))
                    is_inside = source in stage.layers or link.diffusive
                    block = last if is_inside else stepwise if source in phase.layers else first
                    if (stage.settle or stage.integration) and is_inside:  # the stage itself adds the rest
                        taps = [tap for tap in taps if link.delays[tap]]  # type: ignore[assignment]
                    read, in_place = partial(self.read, source), stage.by_unit and block is last
                    if self.by_spikes and taps and not in_place and carries_spikes(self.wiring, link):
                        block += fed_by_spikes(self.frame, self.weights, link, read, net, taps)
                    else:
                        links = LinkPlanner(self.frame, self.weights, block, in_place)
                        links.feed(link, read, net, taps, partial(self.read, layer.name))
                        if taps and not in_place and is_fixed_and_sparse(link, self.weights):
                            block += in_rectangles(block.pop(), link, self.frame, self.weights)
            if stage.settle:
                self.settlings.append(Settling(self, stage.settle))
                stepwise += self.settlings[-1].body
            elif stage.integration:
                layers = [self.wiring.layers[name] for name in stage.layers]
                self.integrators[stage.layers] = Integrator(self, layers, stage.integration)
                stepwise += self.integrators[stage.layers].body
            else:
                for name in stage.layers:
                    self._output(self.wiring.layers[name], last)
            if stage.by_unit:
                present = {self.values[name]: self.depth[name] for name in stage.layers}
                stepwise += in_unit_order(last, self.frame, self.weights, present, self.wiring.layers[stage.layers[0]])
            for name in stage.layers:
                if self.pasts[name] is not self.values[name]:
                    unit = axis(self.wiring.layers[name].size)
                    target, now = self.targets[name].load(unit), self.t + self.depth[name]
                    forced = where(equal(target, target), target, self.read(name, unit))
                    stepwise.append(put(self.pasts[name][now, self.r, unit], forced))
        return first + loop(self.t, stepwise) if phase.stepwise else first

    def _output(self, layer: Layer, block: Block) -> None:
        if layer.formula is not None:
            arrays = Arrays(self.frame, block, layer, self.layer_key(layer.name))
            grid, value = self.activated(layer, self.nets.get(layer.name), self.read, arrays)
            block.append(put(grid[self.post(layer.name)], value))
            if layer.formula.op == "softmax":
                self.log_posts[layer.name] = [*arrays.log_softmax.values()][-1]
        elif not self._is_plain_input(layer):
            grid = Grid(layer.shape)
            block.append(put(grid[self.post(layer.name)], self._thinned(layer, grid, grid[self.inputs[layer.name]])))
