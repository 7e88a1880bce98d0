"""Convolutions and pools. ONNX has channels first and layers have them last, which only the tracing sees."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from netdsl.formats.onnx_import.draft import Draft, Link
from netdsl.formats.onnx_import.nodes import Node
from netdsl.formats.onnx_import.operators.elementwise import apply
from netdsl.formats.onnx_import.tensors import Array, Examples, Traced, Value, checked_shape, constant, moved, require


@dataclass
class Axis:
    """How a field slides along one axis of its source."""

    size: int
    field: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def reach(self) -> int:
        return (self.field - 1) * self.dilation + 1

    @property
    def positions(self) -> int:
        return (self.size + self.before + self.after - self.reach) // self.stride + 1

    @property
    def same_padding(self) -> tuple[int, int]:
        total = max(0, (-(-self.size // self.stride) - 1) * self.stride + self.reach - self.size)
        return total // 2, total - total // 2

    @property
    def is_idle(self) -> bool:
        return self.size == self.field == self.positions == 1 and not self.before


def _axes(node: Node, sizes: Sequence[int], fields: Sequence[int]) -> list[Axis]:
    ones, mode = [1] * len(sizes), node.get("auto_pad", "NOTSET")
    settings = node.get("strides", ones), node.get("dilations", ones)
    before, after = np.reshape(node.get("pads", [0, 0] * len(sizes)), (2, -1)).tolist()
    axes = [Axis(*each) for each in zip(sizes, fields, *settings, before, after, strict=True)]
    for axis in axes:
        if mode.startswith("SAME"):
            axis.before, axis.after = axis.same_padding[:: 1 if mode == "SAME_UPPER" else -1]
        if min(axis.field, axis.stride, axis.dilation, axis.positions, axis.before + 1, axis.after + 1) < 1:
            raise ValueError("its field does not fit its input")
    return axes


def _padded(draft: Draft, units: Array, axes: Sequence[Axis], fill: float) -> Array:
    widths = [*((axis.before, axis.after) for axis in axes), (0, 0)]
    checked_shape(size + sum(each) for size, each in zip(units.shape, widths, strict=True))
    if np.any(widths):  # so that the padded layer takes a plain copy
        units = (draft.whole(units) or draft.as_layer(units)).units.reshape(units.shape)
    return np.pad(units, widths, constant_values=draft.constant_units(np.array(fill)))


def _call(name: str, axes: Sequence[Axis], **options: tuple[list[Any], list[Any]]) -> str:
    """A pattern's text. Each option comes with its default, and is left out if it has that value."""
    stated = [f"{key}={it if len(set(it)) > 1 else it[0]}" for key, (it, default) in options.items() if it != default]
    return f"{name}({', '.join([*(str(axis.field) for axis in axes), *stated])})"


def window(draft: Draft, name: str, units: Array, axes: Sequence[Axis], bias: Any, **options: Array) -> Array:
    """The units of a convolution of [positions…, channels], with `weights` as a `window` link has them."""
    count, shape = len(options["weights"]), [axis.positions for axis in axes]
    axes = [axis for axis in axes if not axis.is_idle] or axes[:1]
    units = units.reshape(*(axis.size for axis in axes), -1)
    options = {key: it.reshape(count, *(axis.field for axis in axes), units.shape[-1]) for key, it in options.items()}
    pad: list[Any] = [axis.before for axis in axes]
    if any(axis.before != axis.after for axis in axes):
        if all((axis.before, axis.after) == axis.same_padding for axis in axes):
            pad = ["same"]
        else:
            units, pad = _padded(draft, units, axes, 0), [0] * len(axes)
    ones, strides, dilations = [1] * len(axes), [axis.stride for axis in axes], [axis.dilation for axis in axes]
    pattern = _call("window", axes, stride=(strides, ones), pad=(pad, [0] * len(axes)), dilation=(dilations, ones))
    link = Link(draft.as_layer(units, len(axes)).ref, pattern, dict(options))
    layer = draft.add(name, [*(axis.positions for axis in axes), count], links=[link], options={"bias": bias})
    return layer.units.reshape(*shape, count)


def _sliding(x: Value, slide: Callable[[Array, list[Axis]], Array]) -> Traced:
    """`slide` takes units with their channels last, and an axis for any that lie before the positions."""
    require(isinstance(x, Traced), "is applied to constants alone")
    x = moved(x, lambda cells: np.moveaxis(cells, 1, -1))
    examples = Examples([x], x.ndim - 1)
    result = examples.traced(slide(examples.one(x.units), [Axis(size) for size in examples.shape]))
    return Traced(np.moveaxis(result.cells, -1, 1))


def conv(node: Node, x: Value, kernel: Value, bias: Value = None) -> Traced:
    kernel, groups = np.moveaxis(constant(kernel, "weights"), 1, -1), node.get("group", 1)
    axes, options = _axes(node, x.shape[2:], kernel.shape[1:-1]), {"weights": kernel}
    if kernel.shape[-1] * groups != x.shape[1] or len(kernel) % groups:
        raise ValueError("its weights do not fit its channels")
    if groups > 1:  # every pair of channels has weights, and a mask keeps those within a group
        shape = checked_shape([*kernel.shape[:-1], x.shape[1]])
        is_kept = np.equal.outer(*(np.arange(size) // (size // groups) for size in (shape[0], shape[-1])))
        mask = np.broadcast_to(np.expand_dims(is_kept, tuple(range(1, len(shape) - 1))), shape).astype(np.int8)
        options = {"weights": np.tile(kernel, groups) * mask, "mask": mask}
    name, bias = node.layer_name("conv"), None if bias is None else constant(bias, "bias").reshape(len(kernel))
    return _sliding(x, lambda units, lead: window(node.draft, name, units, lead + axes, bias, **options))


def pool(node: Node, x: Value) -> Traced:
    draft, is_max, axes = node.draft, node.op == "MaxPool", _axes(node, x.shape[2:], node.get("kernel_shape"))
    require(all(axis.dilation == 1 for axis in axes), "has dilations")
    counted = []  # along each axis, the cells that a mean divides by
    for axis in axes:
        low, high = (-axis.before, axis.size + axis.after) if node.get("count_include_pad") else (0, axis.size)
        last = axis.positions * axis.stride - axis.before  # where one more field would start
        if node.get("ceil_mode") and last < axis.size and last - axis.stride + axis.field < axis.size + axis.after:
            axis.after = last + axis.field - axis.size
        starts = np.arange(*checked_shape([axis.positions])) * axis.stride - axis.before
        counted.append(np.minimum(starts + axis.field, high) - np.maximum(starts, low))

    def slide(units: Array, lead: list[Axis]) -> Array:
        every = lead + axes
        is_rectified = all(layer.formula.startswith("relu(") for layer, _ in draft.by_owner(units))
        units = _padded(draft, units, every, -math.inf if is_max and not is_rectified else 0)
        kept = [axis for axis in every if not axis.is_idle] or every[:1]
        units = units.reshape(*(axis.before + axis.size + axis.after for axis in kept), -1)
        strides = [axis.stride for axis in kept], [axis.field for axis in kept]
        pattern = _call("pool", kept, by=(["max" if is_max else "mean"], ["mean"]), stride=strides)
        link = Link(draft.as_layer(units, len(kept)).ref, pattern)
        layer = draft.add("pooled", [*(axis.positions for axis in kept), x.shape[1]], links=[link])
        return layer.units.reshape(*(axis.positions for axis in every), -1)

    result = _sliding(x, slide)
    factor = math.prod(np.ix_(*(axis.field / each for axis, each in zip(axes, counted, strict=True))))
    return result if is_max or np.all(factor == 1) else apply(draft, "pooled", "{0} * {1}", [result, factor])


OPERATORS: dict[str, Callable[..., Any]] = {"AveragePool": pool, "Conv": conv, "MaxPool": pool}
