"""The loss of a forward pass, and whether a gradient can reach the weights from it."""

from __future__ import annotations

from collections.abc import Collection

import networkx as nx
import numpy as np

from netdsl.errors import TrainingError
from netdsl.formula import Expr, Value, call, derivative, equal, leaf, name, substitute, where
from netdsl.graph.wiring import Layer, Tensor, Wiring
from netdsl.ir import Block, Buffer, add, fill
from netdsl.plan.arrays import Arrays
from netdsl.plan.forward import Forward


def loss_of(layer: Layer, wiring: Wiring, chosen: Expr | None) -> Expr:
    return layer.loss or chosen or (name("cross_entropy") if layer.activation == "softmax" else wiring.losses["sse"])


class Loss:
    """`body` adds each row's loss, times its share, to `totals`. They stay apart by row and unit until `collect`."""

    def __init__(self, forward: Forward, chosen: Expr | None, share: Value = 1.0, gaps: bool = False) -> None:
        self.forward, self.share, self.gaps = forward, share, gaps
        self.totals: list[Buffer] = []
        self.body: Block = []
        for layer in forward.wiring.outputs:
            self._layer(layer, loss_of(layer, forward.wiring, chosen))

    @property
    def clear(self) -> Block:
        return [fill(total, 0.0) for total in self.totals]

    def collect(self, result: Expr) -> Block:
        return [add(result, total[total.axes()]) for total in self.totals]

    def _layer(self, layer: Layer, formula: Expr) -> None:
        forward = self.forward
        post, target = leaf(forward.post(layer.name)), leaf(forward.targets[layer.name])
        arrays = Arrays(forward.frame, self.body, layer.name)
        if self.gaps:
            arrays.keep = lambda term: where(equal(target, target), term, 0.0)
        formula = substitute(formula, {"post": post, "target": target, "cross_entropy": self._cross_entropy(layer)})
        if formula.op in ("sum", "mean") and arrays.grid(formula).shape == layer.shape:  # the totals will sum it
            formula = formula.args[0] * (1.0 if formula.op == "sum" else 1 / layer.size)
        formula = arrays.elementwise(formula)
        if arrays.grid(formula).shape == layer.shape:
            formula = arrays.keep(formula)
        grid = arrays.grid(formula)
        total = Buffer(f"{layer.name}.loss", (forward.rows, int(np.prod(grid.shape))), scratch=True, family=layer.name)
        self.totals.append(total)
        self.body.append(add(total[forward.r, grid.position], self.share * arrays.at(formula, grid), (forward.t,)))

    def _cross_entropy(self, layer: Layer) -> Expr:
        """From the net input where possible, which stays finite when an output saturates."""
        forward = self.forward
        post, target = leaf(forward.post(layer.name)), leaf(forward.targets[layer.name])
        direct = not np.any(layer.off) and not any(layer.name in each.group.layers for each in forward.settlings)
        if direct and layer.name in forward.log_posts:
            return -target * forward.log_posts[layer.name]
        if direct and layer.formula == call("sigmoid", name("net")):
            net = leaf(forward.nets[layer.name])
            return call("max", net, 0.0) - target * net + call("log", 1.0 + call("exp", -abs(net)))
        right, wrong = (call("log", call("max", 1e-12, p)) for p in (post, 1.0 - post))
        return -target * right - (0.0 if layer.activation == "softmax" else (1.0 - target) * wrong)


def tensors_of(wiring: Wiring, layer: Layer) -> list[Tensor]:
    """A layer's incoming weights, bias and learned values."""
    found = [link.tensor for link in wiring.incoming(layer.name)]
    found += [layer.bias, *(layer.formula.leaves() if layer.formula else ())]
    return [tensor for tensor in found if isinstance(tensor, Tensor)]


def require_differentiable(wiring: Wiring, tensors: Collection[Tensor]) -> None:
    """Refuse a network in which the gradient of one of these tensors would have to pass through a jump."""
    jumps = [layer for layer in wiring.layers.values() if layer.formula and _jumps(layer.formula)]
    if not jumps:
        return
    learning = {key for key, layer in wiring.layers.items() if any(t in tensors for t in tensors_of(wiring, layer))}
    outputs = {layer.name for layer in wiring.outputs}
    for layer in jumps:
        before, after = nx.ancestors(wiring.graph, layer.name), nx.descendants(wiring.graph, layer.name)
        if learning & {layer.name, *before} and outputs & {layer.name, *after}:
            cause = f"`{layer.activation}` has" if layer.activation else "its formula has"
            raise TrainingError(
                f"no gradient can pass through the layer `{layer.name}`, since {cause} no slope",
                layer.span,
                "train with `alopex`, `evolve`, `reinforce`, `exhaustive` or `rules`, "
                "or train it as `sigmoid` and change it afterwards with `set`",
            )


def _jumps(formula: Expr) -> bool:
    nodes = list(formula.walk())
    variables = [node for node in nodes if node.op == "leaf" or node == name("net")]
    if any(node.op in ("softmax", "sum", "mean", "largest", "smallest") for node in nodes):
        return formula.op in ("winner", "nearest")
    return bool(variables) and all(derivative(formula, variable).is_const(0) for variable in variables)
