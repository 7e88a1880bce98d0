"""Operators that combine the cells along some axes: sums, extremes, softmax and normalisation."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from netdsl.formats.onnx_import.draft import Draft, Link
from netdsl.formats.onnx_import.nodes import Node
from netdsl.formats.onnx_import.operators.elementwise import apply, scale
from netdsl.formats.onnx_import.tensors import Examples, Traced, Value, compressed, constant, moved, require

# In a template, `{0}` is the layer, and `{1}` the options that name its axes.
REDUCTIONS = {
    "ReduceL1": "sum(abs({0}){1})",
    "ReduceL2": "sqrt(sum({0} ^ 2{1}))",
    "ReduceMax": "max({0}{1})",
    "ReduceMean": "mean({0}{1})",
    "ReduceMin": "min({0}{1})",
    "ReduceSum": "sum({0}{1})",
    "ReduceSumSquare": "sum({0} ^ 2{1})",
}
# Over time, `{0}` is this step's value, `{1}` the result so far, and `{2}` the number of steps so far.
_RUNNING = {
    "ReduceMax": "where({2} > 1, max({1}, {0}), {0})",
    "ReduceMean": "{1} + ({0} - {1}) / {2}",
    "ReduceSum": "{1} + {0}",
}
_OF_CONSTANTS: dict[str, Callable[..., Any]] = {"ReduceProd": np.prod, "ReduceSum": np.sum, "ReduceMax": np.max}
_POOLS = {REDUCTIONS["ReduceMean"]: "pool(all)", REDUCTIONS["ReduceMax"]: "pool(all, by=max)"}
_LOG_SOFTMAX = "{0} - max({0}{2}) - log(sum(exp({0} - max({0}{2})){2}))"  # `{2}` keeps the axes


def along(draft: Draft, template: str, x: Value, axes: Sequence[int], reduces: bool) -> Traced:
    """A formula over some axes. If it `reduces` them, they are left with size 1."""
    require(isinstance(x, Traced), "is applied to constants alone")
    axes, last = sorted({range(x.ndim)[axis] for axis in axes}), range(-len(axes), 0)
    x = moved(x, lambda cells: np.moveaxis(cells, axes, last))
    examples = Examples([x], len(axes))
    groups = examples.one(x.units).reshape(math.prod(examples.shape), -1)
    source, own = draft.whole(groups, in_order=False), []
    if source:  # its own axes will do, if each lies either within the groups or across them
        varying = [compressed(at).shape for at in np.unravel_index(groups - source.first, source.shape)]
        own = [axis for axis, shape in enumerate(varying) if shape[1] > 1] * all(1 in shape for shape in varying)
    if not source or not own:
        source = draft.as_layer(groups.reshape(*examples.shape, -1))
        groups, own = source.units.reshape(groups.shape), [len(source.shape) - 1]
    rank = len(source.shape)
    named = "" if rank == 1 else f", axis={own if own[1:] else -1 if own[0] == rank - 1 else own[0]}"
    kept = named and f"{named}, keepdims=true"
    if not reduces:
        template = "log_softmax({0})" if template == _LOG_SOFTMAX and rank == 1 else template
        layer = draft.add("h", source.shape, formula=template.format(source.ref, named, kept))
        units = (groups - source.first + layer.first).reshape(examples.shape + x.shape[-len(axes) :])
    else:
        shape = [1 if axis in own else size for axis, size in enumerate(source.shape)]
        if template in _POOLS and own == [*range(rank - 1)]:
            layer = draft.add("pooled", source.shape[-1:], links=[Link(source.ref, _POOLS[template])])
        else:
            layer = draft.add("h", shape, formula=template.format(source.ref, kept))
        spread = np.broadcast_to(layer.units.reshape(shape), source.shape).ravel()
        units = spread[groups[:, 0] - source.first].reshape(examples.shape + (1,) * len(axes))
    return Traced(np.moveaxis(examples.traced(units).cells, last, axes))


def _over_time(draft: Draft, op: str, x: Traced, axis: int) -> Traced:
    """A running total, mean or extreme, whose last step is that of the whole sequence."""
    require(op in _RUNNING, "combines different time steps")
    rows, steps = (compressed(np.moveaxis(each, axis, -1)) for each in draft.rows_and_steps(x))
    is_whole = np.array_equal(steps.ravel(), range(draft.steps)) and rows.shape[-1] == 1
    require(is_whole and compressed(x.units).shape[axis] == 1, "combines only some of the time steps")
    count = draft.add("count", [1])
    count.formula = f"{count.ref}@1 + 1"
    result = apply(draft, "so_far", "{0}", [Traced(x.cells.take([-1], axis))])
    layer = draft.layers[-1]
    layer.formula = _RUNNING[op].format(layer.formula, f"{layer.ref}@1", count.ref)
    return result


def _reduced(draft: Draft, op: str, x: Value, axes: Sequence[int]) -> Traced:
    require(op in REDUCTIONS, "is applied to more than constants")
    require(isinstance(x, Traced), "is applied to constants alone")
    require(not (x.is_integer and op in ("ReduceMean", "ReduceL2")), "rounds its result to a whole number")
    if len(axes) == 1 and compressed(draft.rows_and_steps(x)[1]).shape[axes[0]] > 1:
        return _over_time(draft, op, x, axes[0])
    return along(draft, REDUCTIONS[op], x, axes, reduces=True)


def reduce(node: Node, x: Value, given: Value = None) -> Value:
    axes, keepdims = node.setting("axes", given), bool(node.get("keepdims", 1))
    require(axes or not node.get("noop_with_empty_axes"), "has no axes")
    axes = tuple(axes or range(x.ndim))
    if not isinstance(x, Traced) and node.op in _OF_CONSTANTS:
        return np.asarray(_OF_CONSTANTS[node.op](x, axes, keepdims=keepdims))
    result = _reduced(node.draft, node.op, x, axes)
    return result if keepdims else moved(result, lambda cells: cells.squeeze(axes))


def softmax(node: Node, x: Value) -> Traced:
    # Before opset 13, it spans every axis from the one that is named.
    axes = [node.get("axis", -1)] if node.opset >= 13 else range(x.ndim)[node.get("axis", 1) :]
    return along(node.draft, "softmax({0}{1})" if node.op == "Softmax" else _LOG_SOFTMAX, x, axes, reduces=False)


def arg_extreme(node: Node, x: Value) -> Value:
    require(not node.get("select_last_index"), "gives ties to the last index")
    draft, axis = node.draft, node.get("axis", 0)
    chosen = along(draft, "winner({0}{1})" if node.op == "ArgMax" else "nearest({0}{1})", x, [axis], reduces=False)
    places = np.arange(x.shape[axis]).reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))
    index = along(draft, REDUCTIONS["ReduceSum"], apply(draft, "h", "{0} * {1}", [chosen, places]), [axis], True)
    return moved(
        replace(index, is_integer=True), lambda cells: cells if node.get("keepdims", 1) else cells.squeeze(axis)
    )


def global_pool(node: Node, x: Value) -> Traced:
    return _reduced(node.draft, "ReduceMax" if node.op == "GlobalMaxPool" else "ReduceMean", x, range(2, x.ndim))


def layer_norm(node: Node, x: Traced, gain: Value, offset: Value = None) -> Traced:
    draft, core = node.draft, x.shape[node.get("axis", -1) :]
    examples = Examples([x], len(core))
    source = draft.as_layer(examples.one(x.units).reshape(*examples.shape, -1))
    epsilon = np.float32(node.get("epsilon", 1e-5))
    formula = f"layer_norm({source.ref}{'' if epsilon == np.float32(1e-5) else f', epsilon={epsilon!s}'})"
    given = constant(gain, "gain"), np.zeros(()) if offset is None else constant(offset, "offset")
    learned = [np.broadcast_to(each, core).ravel() for each in given]
    layer = draft.add(node.layer_name("norm"), source.shape, formula=formula, parts={"": {"learned": learned}})
    return examples.traced(layer.units.reshape(examples.shape + core))


def instance_norm(node: Node, x: Value, gain: Value, offset: Value) -> Traced:
    draft, axes = node.draft, range(2, x.ndim)
    centred = along(draft, "{0} - mean({0}{2})", x, axes, reduces=False)
    template = f"{{0}} / sqrt(mean({{0}} ^ 2{{2}}) + {np.float32(node.get('epsilon', 1e-5))!s})"
    return scale(node, along(draft, template, centred, axes, False), constant(gain, "gain"), constant(offset, "offset"))


OPERATORS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys([*REDUCTIONS, *_OF_CONSTANTS], reduce),
    "ArgMax": arg_extreme,
    "ArgMin": arg_extreme,
    "GlobalAveragePool": global_pool,
    "GlobalMaxPool": global_pool,
    "InstanceNormalization": instance_norm,
    "LayerNormalization": layer_norm,
    "LogSoftmax": softmax,
    "Softmax": softmax,
}
