"""Products with weights, which become links, and products of two traced tensors, which become an `einsum`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from netdsl.formats.onnx_import.draft import LETTERS, Draft, Link, selection
from netdsl.formats.onnx_import.nodes import Node
from netdsl.formats.onnx_import.operators.elementwise import apply
from netdsl.formats.onnx_import.operators.rearranging import take
from netdsl.formats.onnx_import.operators.windows import Axis, window
from netdsl.formats.onnx_import.tensors import (
    Array,
    Examples,
    Traced,
    Untraced,
    Value,
    broadcast,
    checked_shape,
    constant,
    moved,
    require,
)


def dense(draft: Draft, name: str, x: Traced, weights: Array) -> Traced:
    """`weights` is [to, from], and acts on the last axis."""
    if weights.shape[1:] != x.shape[-1:]:
        raise ValueError(f"its weights take {weights.shape[-1]} values, and it is given {x.shape[-1]}")
    examples = Examples([x], 1)
    units = examples.one(x.units)
    if examples.shape:  # the same weights at each position
        return examples.traced(window(draft, name, units, [*map(Axis, examples.shape)], None, weights=weights))
    links, bias = [], None
    for layer, is_own in draft.by_owner(units):
        places = units[is_own] - layer.first
        if layer.constants is not None:
            bias = weights[:, is_own] @ layer.constants[places] + (0 if bias is None else bias)
            continue
        read = np.unique(places)
        if not (found := selection(layer, read)):
            read = np.arange(layer.size)
        matrix = np.zeros(checked_shape([len(weights), len(read)]))
        np.add.at(matrix.T, np.searchsorted(read, places), weights[:, is_own].T)
        links.append(Link(layer.ref + (found[0] if found else ""), options={"weights": matrix}))
    return examples.traced(draft.add(name, [len(weights)], links=links, options={"bias": bias}).units)


def _transposed(x: Value) -> Value:
    return moved(x, lambda cells: cells.swapaxes(-1, -2))


def matmul(node: Node, a: Value, b: Value) -> Value:
    if b.ndim == 1:
        return moved(matmul(node, a, moved(b, lambda cells: cells[:, None])), lambda cells: cells[..., 0])
    if isinstance(a, Traced) and not isinstance(b, Traced) and math.prod(b.shape[:-2]) == 1:
        product = dense(node.draft, node.layer_name("dense"), a, b.reshape(b.shape[-2:]).T)
        return moved(product, lambda cells: cells[(None,) * (b.ndim - max(a.ndim, 2))])
    if a.ndim == 1:
        return moved(matmul(node, moved(a, lambda cells: cells[None]), b), lambda cells: cells[..., 0, :])
    if isinstance(b, Traced) and not isinstance(a, Traced):
        return _transposed(matmul(node, _transposed(b), _transposed(a)))
    lead = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    checked_shape([*lead, a.shape[-2], b.shape[-1]])
    if not isinstance(a, Traced):
        require(math.prod([*lead, *a.shape[-2:], b.shape[-1]]) <= 2**28, "multiplies very large constants")
        return a @ b
    require(isinstance(b, Traced), "has a stack of weight matrices")
    pair = [broadcast(each, lead + each.shape[-2:]) for each in (a, b)]
    examples = Examples(pair, 2)
    left, right = (node.draft.expression(examples.one(each.units)) for each in pair)
    stack = LETTERS[3 : 3 + len(examples.shape)]
    formula = f'einsum("{stack}ik,{stack}kj->{stack}ij", {left}, {right})'
    return examples.traced(
        node.draft.add("product", [*examples.shape, a.shape[-2], b.shape[-1]], formula=formula).units
    )


def gemm(node: Node, a: Value, b: Value, c: Value = None) -> Value:
    product = matmul(node, _transposed(a) if node.get("transA") else a, _transposed(b) if node.get("transB") else b)
    terms = [(product, node.get("alpha", 1.0))] + [(c, node.get("beta", 1.0))] * (c is not None)
    scaled = [x if gain == 1 else _combined(node, "*", x, np.array(gain)) for x, gain in terms]
    return scaled[0] if c is None else _combined(node, "+", *scaled)


def _combined(node: Node, sign: str, a: Value, b: Value) -> Value:
    function = np.add if sign == "+" else np.multiply
    if isinstance(a, Traced) or isinstance(b, Traced):
        return apply(node.draft, "added", f"{{0}} {sign} {{1}}", [a, b], function)
    checked_shape(np.broadcast_shapes(a.shape, b.shape))
    return np.asarray(function(a, b))


def einsum(node: Node, a: Value, b: Value = None, *more: Value) -> Value:
    """One of two operands, as a product of matrices."""
    left, _, result = node.get("equation").replace(" ", "").partition("->")
    first, _, second = left.partition(",")
    is_plain = all(len(set(term)) == len(term) and term.isalpha() for term in (first, second, result))
    require(is_plain and not more and set(result) >= set(first) ^ set(second), "is more than a product of two tensors")
    sizes = dict(zip(first + second, a.shape + b.shape, strict=True))
    stack, inner = ([at for at in first if at in second and (at in result) == is_kept] for is_kept in (True, False))
    rows, columns = [at for at in first if at not in second], [at for at in second if at not in first]

    def grouped(x: Value, term: str, *groups: list[str]) -> Value:
        shape = [math.prod(sizes[at] for at in group) for group in groups]
        return moved(x, lambda cells: cells.transpose([term.index(at) for it in groups for at in it]).reshape(shape))

    lead = [[at] for at in stack]
    own = [rows] if stack or isinstance(b, Traced) or not rows else [[at] for at in rows]
    product = matmul(node, grouped(a, first, *lead, *own, inner), grouped(b, second, *lead, inner, columns))
    order = stack + rows + columns
    return moved(
        product, lambda cells: cells.reshape([sizes[at] for at in order]).transpose([*map(order.index, result)])
    )


def gather(node: Node, x: Value, indices: Value) -> Value:
    """With traced indices into constants, it is an embedding."""
    draft, axis = node.draft, node.get("axis", 0)
    if isinstance(indices, Untraced):
        return each_step(draft, moved(x, lambda cells: np.moveaxis(cells, axis, 0)))
    if isinstance(x, Traced) or not isinstance(indices, Traced):
        return take(x, indices, axis)
    require(axis % x.ndim == 0 and x.dtype.kind != "O", "looks up something other than rows of numbers")
    examples, table = Examples([indices]), x.reshape(len(x), -1)
    link = Link(draft.as_layer(examples.one(indices.units)).ref, f"lookup({len(x)})", {"weights": table})
    name = node.layer_name("embedding")
    layer = draft.add(name, [*examples.shape, table.shape[1]], links=[link], options={"bias": None})
    return examples.traced(layer.units.reshape(examples.shape + x.shape[1:]))


def scatter(node: Node, x: Value, indices: Value, updates: Value) -> Value:
    is_plain = node.get("reduction") == "add" and node.get("axis", 0) % x.ndim == x.ndim - 1
    require(is_plain, "does more than add along the last axis")
    if not isinstance(updates, Traced):
        spread, places = np.zeros(x.shape), np.indices(updates.shape, sparse=True)
        np.add.at(spread, (*places[:-1], constant(indices, "indices")), updates)
        return _combined(node, "+", x, spread)
    examples, size = Examples([updates], 1), x.shape[-1]
    source = node.draft.as_layer(examples.one(updates.units))
    targets = np.arange(size)[examples.one(constant(indices, "indices"))].reshape(-1, updates.shape[-1])
    targets = (targets + size * np.arange(len(targets))[:, None]).ravel()
    link = Link(source.ref, f"pairs({[*range(source.size)]}, {targets.tolist()})", {"weights": 1, "frozen": True})
    layer = node.draft.add("spread", [*examples.shape, size], links=[link], options={"bias": None})
    return _combined(node, "+", x, examples.traced(layer.units))


def each_step(draft: Draft, x: Value) -> Traced:
    """What the body of a loop sees of a sequence whose first axis is time."""
    require(isinstance(x, Traced) and len(x.cells) == draft.steps, "runs over something other than the input's steps")
    rows, steps = draft.rows_and_steps(x)
    is_regular = (np.arange(draft.steps) == steps.T).all() and (rows == rows[0]).all() and (x.units == x.units[0]).all()
    require(is_regular, "runs over something other than the input's steps, in their order")
    return Traced.of(x.units[0], draft.moments(rows[0], draft.steps), x.is_integer)


OPERATORS: dict[str, Callable[..., Any]] = {
    "Einsum": einsum,
    "Gather": gather,
    "Gemm": gemm,
    "MatMul": matmul,
    "ScatterElements": scatter,
}
