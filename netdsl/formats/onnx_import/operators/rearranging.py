"""Operators that only move or make cells. They treat constants and traced tensors alike."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from netdsl.formats.onnx_import.draft import Draft
from netdsl.formats.onnx_import.nodes import Node
from netdsl.formats.onnx_import.tensors import Array, Traced, Value, broadcast, checked_shape, constant, moved, require


def reshape(node: Node, x: Value, shape: Value) -> Value:
    sizes = enumerate(constant(shape, "shape").tolist())
    wanted = [size if size or node.get("allowzero") else x.shape[axis] for axis, size in sizes]
    return moved(x, lambda cells: cells.reshape(wanted))


def flatten(node: Node, x: Value) -> Value:
    return moved(x, lambda cells: cells.reshape(math.prod(x.shape[: node.get("axis", 1)]), -1))


def squeeze(node: Node, x: Value, axes: Value = None) -> Value:
    listed = node.setting("axes", axes)
    return moved(x, lambda cells: cells.squeeze(tuple(listed) if listed else None))


def unsqueeze(node: Node, x: Value, axes: Value = None) -> Value:
    return moved(x, lambda cells: np.expand_dims(cells, node.setting("axes", axes)))


def take(x: Value, indices: Value, axis: int) -> Value:
    chosen, axis = constant(indices, "indices"), range(x.ndim)[axis]
    checked_shape(x.shape[:axis] + chosen.shape + x.shape[axis + 1 :])
    return moved(x, lambda cells: cells.take(chosen, axis))


def slice_(
    node: Node, x: Value, starts: Value = None, ends: Value = None, axes: Value = None, by: Value = None
) -> Value:
    starts, ends = node.setting("starts", starts), node.setting("ends", ends)
    axes, by = node.setting("axes", axes, range(len(starts))), node.setting("steps", by, [1] * len(starts))
    slices = [slice(None)] * x.ndim
    for axis, start, end, step in zip(axes, starts, ends, by, strict=True):
        slices[axis] = slice(max(start, -x.shape[axis]), end, step)  # ONNX clamps a start, even going backwards
        if node.draft.has_open_steps and x.shape[axis] == node.draft.steps:  # a longer sequence would be cut here
            require(not any(x.shape[axis] < abs(at) < 2**30 for at in (start, end)), "keeps only some time steps")
    return moved(x, lambda cells: cells[tuple(slices)])


def split(node: Node, x: Value, sizes: Value = None) -> list[Value]:
    axis, count = node.get("axis", 0), len(node.proto.output)
    ends = np.cumsum(node.setting("split", sizes, [-(-x.shape[axis] // count)] * count))
    return [take(x, part, axis) for part in np.split(np.arange(x.shape[axis]), ends[:-1])]


def concat(draft: Draft, parts: Sequence[Value], axis: int) -> Value:
    checked_shape([sum(math.prod(part.shape) for part in parts)])
    if not any(isinstance(part, Traced) for part in parts):
        return np.concatenate(parts, axis)
    kept = [part for part in parts if math.prod(part.shape)]
    steps = [
        {*draft.rows_and_steps(part)[1].flat} if isinstance(part, Traced) and draft.steps > 1 else None for part in kept
    ]
    if {draft.steps - 1} in steps:  # the two directions of a recurrent layer finish at opposite ends
        kept = [_from_other_end(draft, part) if own == {0} else part for part, own in zip(kept, steps, strict=True)]
    cells = [part.cells if isinstance(part, Traced) else draft.constant_units(part) for part in kept]
    return _placed(np.concatenate(cells, axis), [axis], all(getattr(part, "is_integer", False) for part in parts))


def _from_other_end(draft: Draft, x: Traced) -> Traced:
    """The same values, read from `reversed` layers at the opposite steps."""
    units, (rows, steps) = x.units, draft.rows_and_steps(x)
    require((steps < draft.steps).all(), "reverses a sequence inside a loop")
    for layer, is_own in draft.by_owner(x.units):
        if layer.constants is None:
            units[is_own] += draft.add("backwards", layer.shape, formula=f"reversed({layer.ref})").first - layer.first
    return Traced.of(units, draft.moments(rows, draft.steps - 1 - steps), x.is_integer)


def reverse_sequence(node: Node, x: Value, lengths: Value) -> Value:
    axis = node.get("time_axis", 0)
    require((constant(lengths, "lengths") == x.shape[axis]).all(), "reverses only a part of each sequence")
    x = moved(x, lambda cells: np.flip(cells, axis))
    is_time = isinstance(x, Traced) and np.diff(node.draft.rows_and_steps(x)[1], axis=axis).any()
    return _from_other_end(node.draft, x) if is_time else x


def pad(node: Node, x: Value, pads: Value = None, fill: Value = None, axes: Value = None) -> Value:
    widths = np.zeros((x.ndim, 2), int)
    widths[node.setting("axes", axes, slice(None))] = np.reshape(node.setting("pads", pads), (2, -1)).T
    checked_shape(np.maximum(widths, 0).sum(1) + x.shape)
    kept = tuple(slice(max(0, -before), min(0, after) or None) for before, after in widths)
    x, widths, mode = moved(x, lambda cells: cells[kept]), np.maximum(widths, 0), node.get("mode", "constant")
    if mode != "constant":
        require(mode in ("edge", "reflect", "wrap"), f"pads in the mode `{mode}`")
        return moved(x, lambda cells: np.pad(cells, widths, mode))
    value = np.reshape(node.setting("value", fill, 0), ())
    if not isinstance(x, Traced):
        return np.pad(x, widths, constant_values=value)
    cells = np.pad(x.cells, widths, constant_values=node.draft.constant_units(value))
    return _placed(cells, np.flatnonzero(widths.any(1)).tolist(), x.is_integer)


def _placed(cells: Array, axes: Sequence[int], is_integer: bool) -> Traced:
    """Constants take the moment of the cells that they were put beside."""
    moments = Traced(cells).moments
    beside = moments.max(tuple(axes), keepdims=True)
    return Traced.of(Traced(cells).units, np.where(moments, moments, beside), is_integer)


def tile(node: Node, x: Value, repeats: Value) -> Value:
    counts = constant(repeats, "repeats").tolist()
    checked_shape(size * count for size, count in zip(x.shape, counts, strict=True))
    return moved(x, lambda cells: np.tile(cells, counts))


def dropout(node: Node, x: Value, ratio: Value = None, is_training: Value = None) -> Value:
    require(not node.setting("training_mode", is_training), "was exported in training mode")
    return x


def constant_(node: Node) -> Array:
    (attribute,) = node.proto.attribute
    require(attribute.name != "sparse_value", "holds a sparse tensor")
    return np.asarray(node.get(attribute.name))


def range_(node: Node, *bounds: Value) -> Array:
    start, limit, delta = (constant(each, "bounds").item() for each in bounds)
    checked_shape([max(0, (limit - start) / delta)])
    return np.arange(start, limit, delta)


def trilu(node: Node, x: Value, offset: Value = None) -> Array:
    return (np.triu if node.get("upper", 1) else np.tril)(constant(x, "matrix"), node.setting("k", offset, 0))


OPERATORS: dict[str, Callable[..., Any]] = {
    "Concat": lambda node, *parts: concat(node.draft, parts, node.get("axis")),
    "Constant": constant_,
    "ConstantOfShape": lambda node, shape: broadcast(np.reshape(node.get("value", 0.0), ()), constant(shape, "shape")),
    "Dropout": dropout,
    "Expand": lambda node, x, shape: broadcast(x, np.broadcast_shapes(x.shape, constant(shape, "shape").tolist())),
    "Flatten": flatten,
    "Identity": lambda node, x: x,
    "Pad": pad,
    "Range": range_,
    "Reshape": reshape,
    "ReverseSequence": reverse_sequence,
    "Shape": lambda node, x: np.array(x.shape[node.get("start") : node.get("end")], np.int64),
    "Slice": slice_,
    "Split": split,
    "Squeeze": squeeze,
    "Tile": tile,
    "Transpose": lambda node, x: moved(x, lambda cells: cells.transpose(node.get("perm"))),
    "Trilu": trilu,
    "Unsqueeze": unsqueeze,
}
