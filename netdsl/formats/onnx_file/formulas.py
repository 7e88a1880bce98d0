"""Formulas over whole layers, as ONNX nodes."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from netdsl.formats.onnx_file.graph import BOOL, FLOAT, Graph
from netdsl.formula import Expr
from netdsl.graph.wiring import Shape

_SAME_NAME = "add sub mul div neg pow exp log sqrt abs floor sin cos tanh sigmoid min max".split()  # noqa: SIM905
_COMPARISONS = {"lt": "Less", "le": "LessOrEqual", "eq": "Equal", "ne": "Equal"}
_REDUCTIONS = {"mean": "ReduceMean", "largest": "ReduceMax", "smallest": "ReduceMin"}


class Units(NamedTuple):
    """A flat matrix, and the shape that each of its rows has in a formula."""

    value: str
    shape: Shape


def constant_units(graph: Graph, values: Any) -> Units:
    return Units(graph.constant(np.reshape(values, (1, -1)).astype(float)), np.shape(values))


def spread(array: Any, shape: Shape) -> Any:
    """An array broadcast to a shape, and flat. It may have extra leading axes of size 1."""
    array = np.asarray(array)
    return np.broadcast_to(array.reshape(array.shape[max(0, array.ndim - len(shape)) :]), shape).ravel()


def broadcast(graph: Graph, units: Units, shape: Shape) -> str:
    size = math.prod(units.shape)
    return graph.columns(units.value, size, spread(np.arange(size).reshape(units.shape), shape))


def computed(graph: Graph, formula: Expr, leaf: Callable[[Expr], Units]) -> Units:
    done: dict[Expr, Units] = {}

    def visit(node: Expr) -> Units:
        if node not in done:
            if node.op == "const":
                done[node] = constant_units(graph, node.value)
            elif node.op == "max" and node.args[0].is_const(0):
                value, shape = visit(node.args[1])
                done[node] = Units(graph("Relu", value), shape)
            else:
                done[node] = _applied(graph, node.op, [*map(visit, node.args)]) if node.args else leaf(node)
        return done[node]

    return visit(formula)


def _applied(graph: Graph, op: str, args: list[Units]) -> Units:
    shape = np.broadcast_shapes(*(arg.shape for arg in args))
    values = [arg.value if math.prod(arg.shape) == 1 else broadcast(graph, arg, shape) for arg in args]
    if op in _SAME_NAME:
        return Units(graph(op.capitalize(), *values), shape)
    if op in _COMPARISONS:
        holds = graph(_COMPARISONS[op], *values)
        return Units(graph("Cast", graph("Not", holds) if op == "ne" else holds, to=FLOAT), shape)
    if op == "where":
        return Units(graph("Where", graph("Cast", values[0], to=BOOL), *values[1:]), shape)
    if op == "sum":
        return Units(graph("ReduceSum", *values, [1]), ())
    if op in _REDUCTIONS:
        return Units(graph(_REDUCTIONS[op], *values, axes=[1]), ())
    if op == "softmax":
        return Units(graph("Softmax", *values, axis=1), shape)
    best = graph({"winner": "ArgMax", "nearest": "ArgMin"}[op], *values, axis=1)
    return Units(graph("Cast", graph("Equal", best, np.arange(math.prod(shape))), to=FLOAT), shape)
