"""The operators of `ai.onnx.ml` that scikit-learn's pipelines, linear models and perceptrons are made of."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from netdsl.formats.onnx_import.nodes import Node
from netdsl.formats.onnx_import.operators.elementwise import apply
from netdsl.formats.onnx_import.operators.products import dense
from netdsl.formats.onnx_import.operators.rearranging import take
from netdsl.formats.onnx_import.operators.reductions import along
from netdsl.formats.onnx_import.tensors import Traced, Untraced, Value, require

_TRANSFORMS = {"NONE": "", "LOGISTIC": "sigmoid({0})", "SOFTMAX": "softmax({0}{1})"}
_NORMS = {"L1": "sum(abs({0}){2})", "L2": "sqrt(sum({0} ^ 2{2}))"}


def _classes(node: Node) -> tuple[str, ...]:
    lists = (node.get(f"classlabels_{kind}", []) for kind in ("strings", "ints", "int64s"))
    return tuple(str(label) for labels in lists for label in labels)


def scaler(node: Node, x: Value) -> Traced:
    operands = [x, np.array(node.get("offset", 0.0)), np.array(node.get("scale", 1.0))]
    return apply(node.draft, "scaled", "({0} - {1}) * {2}", operands)


def imputer(node: Node, x: Value) -> Traced:
    require(node.get("imputed_value_floats"), "fills in whole numbers")
    fill, missing = np.array(node.get("imputed_value_floats")), np.array(node.get("replaced_value_float", 0.0))
    if np.isnan(missing):
        return apply(node.draft, "filled", "where({0} != {0}, {1}, {0})", [x, fill])
    return apply(node.draft, "filled", "where({0} == {2}, {1}, {0})", [x, fill, missing])


def normalizer(node: Node, x: Traced) -> Traced:
    require(node.get("norm") in _NORMS, "divides by the largest value")
    layer = node.draft.whole(x.units[0])
    if layer and node.get("norm") == "L1" and layer.formula.startswith("softmax(") and len(layer.shape) == 1:
        return x  # it sums to 1 already
    return along(node.draft, f"{{0}} / max({_NORMS[node.get('norm')]}, 1e-30)", x, [-1], reduces=False)


def linear_regressor(node: Node, x: Traced) -> Traced:
    transform = node.get("post_transform", "NONE")
    require(transform in _TRANSFORMS, f"has the transform `{transform}`")
    result = dense(node.draft, "dense", x, np.reshape(node.get("coefficients"), (-1, x.shape[-1])))
    result = apply(node.draft, "h", "{0} + {1}", [result, np.array(node.get("intercepts", 0.0))], np.add)
    require(transform == "NONE" or result.shape[-1] > 1, "transforms a single score")
    return along(node.draft, _TRANSFORMS[transform], result, [-1], False) if _TRANSFORMS[transform] else result


def linear_classifier(node: Node, x: Traced) -> Sequence[Value]:
    scores = linear_regressor(node, x)
    require(scores.shape[-1] == len(_classes(node)), "does not have a score for each class")
    return [Untraced(_classes(node)), scores]


def extractor(node: Node, x: Value, indices: Value) -> Value:
    """It picks columns, or turns the number of a class into its label."""
    if isinstance(indices, Traced) and not isinstance(x, Traced):
        return Untraced(tuple(map(str, x.ravel().tolist())))
    return take(x, indices.ravel(), -1)


OPERATORS: dict[str, Callable[..., Any]] = {
    "ArrayFeatureExtractor": extractor,
    "Imputer": imputer,
    "LinearClassifier": linear_classifier,
    "LinearRegressor": linear_regressor,
    "Normalizer": normalizer,
    "Scaler": scaler,
    "ZipMap": lambda node, x: x,
}
