"""Formulas over whole layers, as ONNX nodes."""

from __future__ import annotations

import math
from collections.abc import Callable
from string import ascii_letters
from typing import Any, NamedTuple

import numpy as np

from netdsl.data.encoding.vectors import VALUE, VectorFormula
from netdsl.formats.onnx_file.graph import BOOL, Graph
from netdsl.formula import ACROSS, REDUCTIONS, Expr, leaf
from netdsl.formula.shapes import Geometry
from netdsl.graph.wiring import Shape

_SAME_NAME = "add sub mul div neg pow exp log sqrt abs floor sin cos tanh".split()  # noqa: SIM905
_COMPARISONS = {"lt": "Less", "le": "LessOrEqual", "eq": "Equal", "ne": "Equal"}
_REDUCTIONS = {"mean": "ReduceMean", "largest": "ReduceMax", "smallest": "ReduceMin"}


class Operand(NamedTuple):
    """A flat matrix, and the shape that each of its rows has in a formula."""

    value: str
    shape: Shape


def constant_operand(graph: Graph, values: Any) -> Operand:
    return Operand(graph.constant(np.reshape(values, (1, -1)).astype(float)), np.shape(values))


def spread(array: Any, shape: Shape) -> Any:
    """An array broadcast to a shape, and flat. It may have extra leading axes of size 1."""
    array = np.asarray(array)
    return np.broadcast_to(array.reshape(array.shape[max(0, array.ndim - len(shape)) :]), shape).ravel()


def broadcast(graph: Graph, units: Operand, shape: Shape) -> str:
    size = math.prod(units.shape)
    return graph.columns(units.value, size, spread(np.arange(size).reshape(units.shape), shape))


def computed(graph: Graph, formula: Expr, operand: Callable[[Expr], Operand]) -> Operand:
    done: dict[Expr, Operand] = {}

    def visit(node: Expr) -> Operand:
        if node not in done:
            if node.op == "const":
                done[node] = constant_operand(graph, node.value)
            elif node.op == "max" and node.args[0].is_const(0):
                value, shape = visit(node.args[1])
                done[node] = Operand(graph("Relu", value), shape)
            elif isinstance(node.value, Geometry):
                done[node] = Operand(
                    _along_axes(graph, node.op, node.value, [*map(visit, node.args)]), node.value.shape
                )
            else:
                done[node] = _applied(graph, node.op, [*map(visit, node.args)]) if node.args else operand(node)
        return done[node]

    return visit(formula)


def converted(graph: Graph, conversion: VectorFormula, vectors: str) -> str:
    """Each group of places computed together, and then all put back in their order."""
    parts = []
    for places, formula in conversion.groups:
        leaves = {leaf(constants): constant_operand(graph, constants.values) for constants in formula.leaves()}
        leaves[VALUE] = Operand(graph.columns(vectors, conversion.size, places), places.shape)
        parts.append(computed(graph, formula, leaves.__getitem__).value)
    order = np.concatenate([group.places for group in conversion.groups])
    return graph.columns(graph.joined(parts), conversion.size, order.argsort())


def _applied(graph: Graph, op: str, args: list[Operand]) -> Operand:
    shape = np.broadcast_shapes(*(arg.shape for arg in args))
    values = [arg.value if math.prod(arg.shape) == 1 else broadcast(graph, arg, shape) for arg in args]
    if op in _SAME_NAME:
        return Operand(graph(op.capitalize(), *values), shape)
    if op == "fmod":
        return Operand(graph("Mod", *values, fmod=1), shape)
    if op == "sigmoid":  # onnxruntime's `Sigmoid` is 0 below about -18, which loses the order of small scores
        return Operand(graph("Reciprocal", graph("Add", graph("Exp", graph("Neg", *values)), 1.0)), shape)
    if op in ("min", "max"):  # `Min` and `Max` would pass on a NaN in the first argument, and the engines do not
        return Operand(graph("Where", graph("Less" if op == "min" else "Greater", *values), *values), shape)
    if op in _COMPARISONS:
        holds = graph(_COMPARISONS[op], *values)
        return Operand(graph("Cast", graph("Not", holds) if op == "ne" else holds, to=graph.real), shape)
    if op == "where":
        return Operand(graph("Where", graph("Cast", values[0], to=BOOL), *values[1:]), shape)
    return Operand(_along_axes(graph, op, Geometry.along(shape, range(len(shape)), ()), args), shape * (op in ACROSS))


def _along_axes(graph: Graph, op: str, geometry: Geometry, args: list[Operand]) -> str:
    flat = [broadcast(graph, arg, shape) for arg, shape in zip(args, geometry.operands, strict=True)]
    if op in ("arange", "reshape"):
        return flat[0] if flat else constant_operand(graph, np.arange(geometry.shape[0])).value
    if op in ("concat", "einsum"):
        if rows := next((value for value in flat if value not in graph.rowless), None):  # which constants need too
            count = graph("Concat", graph("Slice", graph("Shape", rows), [0], [1]), [1], axis=0)
            flat = [graph("Expand", value, count) if value in graph.rowless else value for value in flat]
        arrays = [graph.shaped(value, *shape) for value, shape in zip(flat, geometry.operands, strict=True)]
        if op == "concat":
            return graph.shaped(graph("Concat", *arrays, axis=geometry.axes[0] + 1), -1)
        *terms, result = ("Z" + "".join(ascii_letters[at] for at in each) for each in (*geometry.labels, geometry.kept))
        return graph.shaped(graph("Einsum", *arrays, equation=f"{','.join(terms)}->{result}"), -1)
    # The units are put in groups, with those that act on one another along the last axis.
    units = np.arange(math.prod(geometry.space)).reshape(geometry.space).transpose(*geometry.kept, *geometry.axes)
    groups = math.prod(geometry.reduced)
    value, last = graph.columns(flat[0], units.size, units), 1 + (groups > 1)
    value = graph.shaped(value, groups, -1) if groups > 1 else value
    if op in REDUCTIONS:
        value = graph("ReduceSum", value, [last]) if op == "sum" else graph(_REDUCTIONS[op], value, axes=[last])
    elif op == "softmax":
        value = graph("Softmax", value, axis=last)
    else:
        best = graph({"winner": "ArgMax", "nearest": "ArgMin"}[op], value, axis=last)
        value = graph("Cast", graph("Equal", best, np.arange(units.size // groups)), to=graph.real)
    value = graph.shaped(value, -1) if groups > 1 else value
    return value if op in REDUCTIONS else graph.columns(value, units.size, units.ravel().argsort())
