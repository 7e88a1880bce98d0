"""Operators that work on each cell alone. Each becomes a formula layer, which may later become an activation."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import dropwhile
from typing import Any, NamedTuple

import numpy as np

from netdsl.formats.onnx_import.draft import REFERENCE, Draft
from netdsl.formats.onnx_import.nodes import Node, number_type
from netdsl.formats.onnx_import.tensors import (
    Array,
    Examples,
    Traced,
    Value,
    broadcast,
    checked_shape,
    compressed,
    constant,
    require,
)

# The formula, and the function that computes it where every input is a constant.
ARITHMETIC: dict[str, tuple[str, Callable[..., Any]]] = {
    "Abs": ("abs({0})", np.abs),
    "Add": ("{0} + {1}", np.add),
    "And": ("{0} * {1}", np.logical_and),
    "Ceil": ("-floor(-{0})", np.ceil),
    "Cos": ("cos({0})", np.cos),
    "Div": ("{0} / {1}", lambda a, b: np.divide(a, b).astype(np.result_type(a, b))),
    "Equal": ("{0} == {1}", np.equal),
    "Exp": ("exp({0})", np.exp),
    "Floor": ("floor({0})", np.floor),
    "Greater": ("{0} > {1}", np.greater),
    "GreaterOrEqual": ("{0} >= {1}", np.greater_equal),
    "IsNaN": ("{0} != {0}", np.isnan),
    "Less": ("{0} < {1}", np.less),
    "LessOrEqual": ("{0} <= {1}", np.less_equal),
    "Log": ("log({0})", np.log),
    "Max": ("max({0}, {1})", np.maximum),
    "Min": ("min({0}, {1})", np.minimum),
    "Mul": ("{0} * {1}", np.multiply),
    "Neg": ("-{0}", np.negative),
    "Not": ("1 - {0}", np.logical_not),
    "Or": ("max({0}, {1})", np.logical_or),
    "Pow": ("{0} ^ {1}", np.power),
    "Reciprocal": ("1 / {0}", np.reciprocal),
    "Relu": ("relu({0})", lambda x: np.maximum(x, 0)),
    "Sigmoid": ("sigmoid({0})", lambda x: 1 / (1 + np.exp(-x))),
    "Sign": ("({0} > 0) - ({0} < 0)", np.sign),
    "Sin": ("sin({0})", np.sin),
    "Sqrt": ("sqrt({0})", np.sqrt),
    "Sub": ("{0} - {1}", np.subtract),
    "Sum": ("{0} + {1}", np.add),
    "Tanh": ("tanh({0})", np.tanh),
    "Where": ("where({0}, {1}, {2})", np.where),
}
_TRUTHS = "And", "Equal", "Greater", "GreaterOrEqual", "IsNaN", "Less", "LessOrEqual", "Not", "Or"
# The activation, and for each of its parameters the attribute that gives it, with that attribute's default.
ACTIVATIONS: dict[str, tuple[str, dict[str, tuple[str, float]]]] = {
    "Celu": ("celu", {"alpha": ("alpha", 1)}),
    "Elu": ("elu", {"alpha": ("alpha", 1)}),
    "Erf": ("erf", {}),
    "HardSigmoid": ("hard_sigmoid", {"slope": ("alpha", 0.2), "offset": ("beta", 0.5)}),
    "HardSwish": ("hard_swish", {}),
    "LeakyRelu": ("leaky_relu", {"slope": ("alpha", 0.01)}),
    "Mish": ("mish", {}),
    "Selu": ("selu", {"alpha": ("alpha", 1.6732632), "gain": ("gamma", 1.050701)}),
    "Softplus": ("softplus", {}),
    "Softsign": ("softsign", {}),
    "Swish": ("swish", {"slope": ("alpha", 1)}),
}


class Learned(NamedTuple):
    """Constants that training may go on to change."""

    values: Array


def apply(
    draft: Draft, name: str, template: str, operands: Sequence[Any], affine: Callable[..., Any] | None = None
) -> Traced:
    """A formula layer. `affine` computes the formula, if that is a gain times its one traced operand plus an offset."""
    values = [np.arange(it.values.size).reshape(it.values.shape) if isinstance(it, Learned) else it for it in operands]
    require(any(isinstance(value, Traced) for value in values), "is applied to constants alone")
    shape = np.broadcast_shapes(*(value.shape for value in values))
    values = [broadcast(value, shape) for value in values]
    examples = Examples([value for value in values if isinstance(value, Traced)])
    arrays = [examples.one(value.units if isinstance(value, Traced) else value) for value in values]
    # The result is laid out as an operand's layer is, so that a view of it with its channels first costs nothing.
    order = np.arange(arrays[0].size).reshape(examples.shape or 1)
    for value, array in zip(values, arrays, strict=True):
        if isinstance(value, Traced) and (guide := draft.whole(array, in_order=False)):
            order = array.ravel().argsort().reshape(guide.shape)
            break
    arrays = [_without_leading_ones(compressed(array.ravel()[order])) for array in arrays]
    traced = [at for at, value in enumerate(values) if isinstance(value, Traced)]
    for at in traced:
        source = draft.whole(arrays[at])
        is_as_declared = source and _without_leading_ones(source.units).shape == arrays[at].shape
        arrays[at] = source.units if source and is_as_declared else np.atleast_1d(arrays[at])
    own, texts, options = np.broadcast_shapes(*(array.shape for array in arrays)), [], dict[str, Any]()
    for at, operand in enumerate(operands):
        if isinstance(operand, Learned):
            arrays[at] = np.asarray(operand.values.ravel()[arrays[at]])
        axes = [axis for axis in range(-arrays[at].ndim, 0) if arrays[at].shape[axis] > 1]
        if at in traced:
            texts.append(draft.expression(arrays[at]))
        elif not axes or (arrays[at].size == math.prod(own) and not isinstance(operand, Learned)):
            texts.append(f"({draft.literal(arrays[at])})")
        else:  # a bare list needs a number for each unit, so one for each channel is a frozen `learn`
            texts.append(f"learn({draft.literal(arrays[at].squeeze())}, axis={axes if axes[1:] else axes[0]})")
            options |= {} if isinstance(operand, Learned) else {"frozen": True}
    layer = draft.add(name, own, formula=template.format(*texts), options=options)
    if affine and len(traced) == 1 and REFERENCE.fullmatch(texts[traced[0]]):
        numbers = ([x if at in traced else array.astype(float) for at, array in enumerate(arrays)] for x in (0.0, 1.0))
        at_0, at_1 = (affine(*each) for each in numbers)
        layer.affine = at_1 - at_0, at_0
    units = np.empty(order.size, np.int64)
    units[order] = layer.units
    return examples.traced(units.reshape(examples.shape))


def _without_leading_ones(array: Array) -> Array:
    return array.reshape(tuple(dropwhile(lambda size: size == 1, array.shape)))


def arithmetic(node: Node, *operands: Value) -> Value:
    require(node.get("axis") is None, "broadcasts as only opsets before 7 did")
    template, function = ARITHMETIC[node.op]

    def once(*values: Value) -> Value:
        checked_shape(np.broadcast_shapes(*(value.shape for value in values)))
        if not any(isinstance(value, Traced) for value in values):
            return np.asarray(function(*values))
        are_whole = [each.is_integer if isinstance(each, Traced) else each.dtype.kind in "iub" for each in values]
        require(not (any(are_whole) and node.op == "Div"), "divides whole numbers")  # both have the same type
        is_integer = all(are_whole) or node.op in _TRUTHS
        is_affine = node.op in ("Add", "Sub", "Mul") or (node.op == "Div" and isinstance(values[0], Traced))
        name = {"Add": "added", "Sum": "added", "Mul": "product"}.get(node.op, "h")
        name = "scaled" if is_affine and not all(isinstance(each, Traced) for each in values) else name
        return replace(
            apply(node.draft, name, template, values, function if is_affine else None), is_integer=is_integer
        )

    if node.op in ("Sum", "Min", "Max"):
        return reduce(once, operands)
    if template.count(f"{{{len(operands) - 1}}}") == 0 or f"{{{len(operands)}}}" in template:
        raise ValueError(f"it has {len(operands)} inputs")
    return once(*operands)


def activation(node: Node, x: Value) -> Traced:
    name, parameters = ACTIVATIONS[node.op]
    given = {own: np.float32(node.get(*attribute)) for own, attribute in parameters.items()}
    stated = [f"{own}={value!s}" for own, value in given.items() if value != np.float32(parameters[own][1])]
    return apply(node.draft, "h", f"{name}({', '.join(['{0}', *stated])})", [x])


def gelu(node: Node, x: Value) -> Traced:
    return apply(node.draft, "h", "tanh_gelu({0})" if node.get("approximate") == "tanh" else "gelu({0})", [x])


def clip(node: Node, x: Value, low: Value = None, high: Value = None) -> Value:
    low, high = (np.array(node.setting(*each)) for each in [("min", low, -np.inf), ("max", high, np.inf)])
    if not isinstance(x, Traced):
        return np.asarray(np.clip(x, low, high)).astype(x.dtype)
    template = "max({0}, {1})" if high == np.inf else "min({0}, {2})" if low == -np.inf else "clip({0}, {1}, {2})"
    return apply(node.draft, "h", template, [x, low, high])


def mod(node: Node, a: Value, b: Value) -> Value:
    checked_shape(np.broadcast_shapes(a.shape, b.shape))
    if not isinstance(a, Traced) and not isinstance(b, Traced):
        return np.asarray((np.fmod if node.get("fmod") else np.mod)(a, b))
    template = "sign({0}) * mod(abs({0}), abs({1}))" if node.get("fmod") else "mod({0}, {1})"
    return apply(node.draft, "h", template, [a, b])


def cast(node: Node, x: Value) -> Value:
    dtype = number_type(node.get("to"))
    if not isinstance(x, Traced):
        require(dtype.kind != "O" and x.dtype.kind != "O", "converts text")
        return x.astype(dtype)
    require(dtype in (np.float32, np.float64, np.int32, np.int64, bool), f"converts to {dtype}")
    if dtype.kind == "b":
        x = apply(node.draft, "h", "{0} != 0", [x])
    if dtype.kind == "i" and not x.is_integer:
        x = apply(node.draft, "whole", "sign({0}) * floor(abs({0}))", [x])
    return replace(x, is_integer=dtype.kind != "f")


def prelu(node: Node, x: Value, slope: Value) -> Traced:
    return apply(node.draft, "h", "leaky_relu({0}, slope={1})", [x, Learned(constant(slope, "slope"))])


def scale(node: Node, x: Value, gain: Array, offset: Array) -> Traced:
    """A learned gain and offset for each channel."""
    operands = [x, *(Learned(each.reshape(-1, *[1] * (x.ndim - 2))) for each in (gain, offset))]
    return apply(node.draft, node.layer_name("norm"), "{0} * {1} + {2}", operands, lambda x, a, b: a * x + b)


def batch_norm(node: Node, x: Value, *statistics: Value) -> Traced:
    require(not node.get("training_mode") and len(node.proto.output) == 1, "was exported in training mode")
    gain, offset, mean, variance = (constant(each, "statistics").astype(float).ravel() for each in statistics)
    gain = gain / np.sqrt(variance + node.get("epsilon", 1e-5))
    return scale(node, x, gain, offset - mean * gain)


OPERATORS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(ARITHMETIC, arithmetic),
    **dict.fromkeys(ACTIVATIONS, activation),
    "BatchNormalization": batch_norm,
    "Cast": cast,
    "Clip": clip,
    "Gelu": gelu,
    "Mod": mod,
    "PRelu": prelu,
}
