"""The loss of a forward pass, and whether a gradient can reach the weights from it."""

from __future__ import annotations

from collections.abc import Collection

import networkx as nx
import numpy as np

from netdsl.errors import TrainingError
from netdsl.formula import ACROSS, REDUCTIONS, Expr, Value, call, equal, leaf, name, substitute, where
from netdsl.graph.traits import NET, LayerTraits
from netdsl.graph.wiring import Layer, Link, Read, Tensor, Wiring
from netdsl.ir import Block, Buffer, add, fill
from netdsl.plan.arrays import Arrays
from netdsl.plan.fields import Grid
from netdsl.plan.forward import Forward

KNOWN = name("known")  # 1 for a unit that has a target, and 0 for one whose target is missing
_FAR = 1e30  # loses every comparison, and unlike infinity leaves no NaN in a difference


def loss_of(layer: Layer, wiring: Wiring, chosen: Expr | None) -> Expr:
    return layer.loss or chosen or (name("cross_entropy") if layer.traits.is_distribution else wiring.losses["sse"])


def over_known_units(loss: Expr) -> Expr:
    """The loss with the units that have no target left out of whatever looks across the layer.

    A mean that is a term of the loss still divides by all of the units, so that a target weighs the same in every row.
    """

    def visit(node: Expr, is_term: bool) -> Expr:
        scales = node.op in ("mul", "div") and any(arg.op == "const" for arg in node.args[node.op == "div" :])
        args = [visit(arg, is_term and (scales or node.op in ("add", "sub", "neg"))) for arg in node.args]
        if node.op not in REDUCTIONS + ACROSS or not _is_per_unit(args[0]):
            return call(node.op, *args) if args else node
        neutral = 0.0 if node.op in ("sum", "mean") else _FAR if node.op in ("smallest", "nearest") else -_FAR
        result = call(node.op, where(KNOWN, args[0], neutral))
        return result / call("max", 1 / _FAR, call("mean", KNOWN)) if node.op == "mean" and not is_term else result

    return visit(loss, not _is_per_unit(loss))


def _is_per_unit(expr: Expr) -> bool:
    return expr.op in ("name", "random") or (expr.op not in REDUCTIONS and any(map(_is_per_unit, expr.args)))


class Loss:
    """`body` adds each row's loss, times its share, to `totals`. They stay apart by row and unit until `collect`."""

    def __init__(
        self,
        forward: Forward,
        chosen: Expr | None,
        share: Value = 1.0,
        gaps: bool = False,
        present: Value = 1.0,
        penalised: bool = False,
    ) -> None:
        """The penalties count if told, or in a pass that trains: times `present`, so also at steps with no target."""
        self.forward, self.share, self.gaps = forward, share, gaps
        self.totals: list[Buffer] = []
        self.body: Block = []
        for layer in forward.wiring.outputs:
            self._layer(layer, loss_of(layer, forward.wiring, chosen))
        for layer in forward.wiring.penalties if forward.training or penalised else ():
            self._add(layer, Grid(()), present * forward.post(layer.name).first)

    @property
    def clear(self) -> Block:
        return [fill(total, 0.0) for total in self.totals]

    def collect(self, result: Expr) -> Block:
        return [add(result, total[total.axes()]) for total in self.totals]

    def _layer(self, layer: Layer, formula: Expr) -> None:
        forward = self.forward
        post, target = leaf(forward.post(layer.name)), leaf(forward.targets[layer.name])
        arrays = Arrays(
            forward.frame, self.body, layer, call("mix", call("mix", forward.layer_key(layer.name), -1), -1)
        )
        if formula.op in ("sum", "mean") and _is_per_unit(formula.args[0]):  # the totals will sum it
            formula = formula.args[0] * (1.0 if formula.op == "sum" else 1 / layer.size)
        if self.gaps:
            counts = KNOWN if _is_per_unit(formula) else call("largest", KNOWN)
            formula = where(counts, over_known_units(formula), 0.0)
        names = {"post": post, "target": target, "known": equal(target, target)}
        formula = arrays.elementwise(substitute(formula, names | {"cross_entropy": self._cross_entropy(layer)}))
        grid = arrays.grid(formula)
        self._add(layer, grid, self.share * arrays.at(formula, grid))

    def _add(self, layer: Layer, grid: Grid, term: Expr) -> None:
        forward = self.forward
        total = Buffer(f"{layer.name}.loss", (forward.rows, int(np.prod(grid.shape))), scratch=True, family=layer.name)
        self.totals.append(total)
        self.body.append(add(total[forward.r, grid.position], term, (forward.t,)))

    def _cross_entropy(self, layer: Layer) -> Expr:
        """From the net input where possible, which stays finite when an output saturates."""
        forward = self.forward
        post, target = leaf(forward.post(layer.name)), leaf(forward.targets[layer.name])
        direct = not np.any(layer.off) and not any(layer.name in each.group.layers for each in forward.settlings)
        if direct and layer.name in forward.log_posts:
            return -target * forward.log_posts[layer.name]
        if direct and layer.traits.is_logistic and layer.traits.formula == layer.formula:
            net = leaf(forward.nets[layer.name])
            return call("max", net, 0.0) - target * net + call("log", 1.0 + call("exp", -abs(net)))
        right, wrong = (call("log", call("max", 1e-12, p)) for p in (post, 1.0 - post))
        return -target * right - (0.0 if layer.traits.is_distribution else (1.0 - target) * wrong)


def tensors_of(wiring: Wiring, layer: Layer) -> list[Tensor]:
    """A layer's incoming weights, bias and learned values."""
    found = [link.tensor for link in wiring.incoming(layer.name)]
    found += [layer.bias, *(layer.formula.leaves() if layer.formula else ())]
    return [tensor for tensor in found if isinstance(tensor, Tensor)]


def _is_lookup(via: Link | Read) -> bool:
    return isinstance(via, Link) and bool(via.index_map.choice)


def require_differentiable(wiring: Wiring, tensors: Collection[Tensor]) -> None:
    """Refuse a network in which one of these tensors acts on the outputs, and yet no gradient can reach it."""

    def passes(name: str, part: object) -> bool:
        """Whether a layer hands the gradient on to one of its reads or tensors, or else to its net input."""
        layer = wiring.layers[name]
        is_leaf = layer.formula is not None and isinstance(part, Read | Tensor) and part in layer.formula.leaves()
        return (leaf(part) if is_leaf else NET) in differentiable[name]

    def before_outputs(graph: nx.MultiDiGraph) -> set[str]:
        return {name for names in nx.bfs_layers(graph.reverse(copy=False), outputs) for name in names}

    differentiable = {key: LayerTraits(each.formula or NET).differentiable for key, each in wiring.layers.items()}
    outputs = [layer.name for layer in (*wiring.outputs, *wiring.penalties)]
    blocked = [edge[:3] for edge in wiring.graph.edges(keys=True, data="via") if not passes(edge[1], edge[3])]
    lookups = [edge[:3] for edge in wiring.graph.edges(keys=True, data="via") if _is_lookup(edge[3])]
    acting = before_outputs(wiring.graph)
    reached = before_outputs(nx.restricted_view(wiring.graph, [], blocked + lookups)) if blocked or lookups else acting
    uses = [(name, tensor) for name, layer in wiring.layers.items() for tensor in tensors_of(wiring, layer)]
    stuck = set(tensors) - {tensor for name, tensor in uses if name in reached and passes(name, tensor)}
    for owner, tensor in uses:
        if tensor in stuck and owner in acting:
            after = {owner, *nx.descendants(wiring.graph, owner)} & acting
            jumps = (target for source, target, _ in blocked if source in after and target in after)
            if not (name := next(jumps, None) if passes(owner, tensor) else owner):
                layer = wiring.layers[next(source for source, _, _ in lookups if source in after)]
                message = f"no gradient can reach the layer `{layer.name}`, since a lookup reads it as whole numbers"
                raise TrainingError(message, layer.span, "freeze what leads to it, or train with `evolve` or `rules`")
            layer = wiring.layers[name]
            cause = f"`{layer.activation}` has" if layer.activation else "its formula has"
            raise TrainingError(
                f"no gradient can pass through the layer `{layer.name}`, since {cause} no slope",
                layer.span,
                "train with `alopex`, `evolve`, `reinforce`, `exhaustive` or `rules`, "
                "or train it as `sigmoid` and change it afterwards with `set`",
            )
