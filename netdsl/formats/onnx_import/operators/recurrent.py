"""`LSTM`, `GRU` and `RNN`, each direction of which becomes one use of a block."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from netdsl.formats.onnx_import.draft import Layer
from netdsl.formats.onnx_import.nodes import Node
from netdsl.formats.onnx_import.operators.products import each_step
from netdsl.formats.onnx_import.tensors import Array, Examples, Traced, Value, constant, moved, require

Parts = dict[str, dict[str, Any]]
_ACTIVATIONS = {"LSTM": ["sigmoid", "tanh", "tanh"], "GRU": ["sigmoid", "tanh"], "RNN": ["tanh"]}


def _block(node: Node, given: Array, recalled: Array, biases: Array) -> tuple[str, Parts]:
    """A block and its weights. The matrices are stacked in ONNX's order of gates, and `biases` is [2, gates, units]."""
    if node.op == "LSTM":
        block, gates, by_layer = "lstm", [0, 2, 1, 3], dict(zip([".i", ".o", ".f", ".g"], biases.sum(0), strict=True))
    elif node.op == "RNN":
        block, gates, by_layer = "rnn", [0], {".h": biases.sum(0)[0]}
    else:
        gates, by_layer = [1, 0, 2], dict(zip([".update", ".reset", ".given"], biases.sum(0), strict=True))
        block = "gru" if node.get("linear_before_reset") else "gru_reset_first"
        if block == "gru":
            by_layer |= {".given": biases[0, 2], ".recalled": biases[1, 2]}
    links = {f".#{at}": {"weights": matrix} for at, matrix in enumerate([*given[gates], *recalled[gates]])}
    return block, links | {name: {"bias": bias} for name, bias in by_layer.items()}


def recurrent(
    node: Node,
    x: Value,
    weights: Value,
    recurrent_weights: Value,
    biases: Value = None,
    lengths: Value = None,
    first_h: Value = None,
    first_c: Value = None,
    peepholes: Value = None,
) -> list[Traced]:
    draft, direction, is_batch_first = node.draft, node.get("direction", "forward"), node.get("layout")
    ways = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}[direction]
    activations = [name.lower() for name in node.get("activations", _ACTIVATIONS[node.op] * len(ways))]
    is_relu = node.op == "RNN" and set(activations) == {"relu"}
    require(is_relu or activations[: len(ways) * 3] == _ACTIVATIONS[node.op] * len(ways), "has other activations")
    require(node.get("clip") is None and not node.get("input_forget"), "clips or couples its gates")
    require(peepholes is None or not constant(peepholes, "peepholes").any(), "has peepholes")
    require(isinstance(x, Traced), "is applied to constants alone")
    if is_batch_first:
        x, first_h, first_c = (
            it if it is None else moved(it, lambda a: a.swapaxes(0, 1)) for it in (x, first_h, first_c)
        )
    require(lengths is None or (constant(lengths, "lengths") == x.shape[0]).all(), "stops before a sequence's end")
    is_flipped = bool(draft.rows_and_steps(x)[1].flat[0])  # Keras reverses a sequence, and then runs forwards
    step = each_step(draft, Traced(x.cells[::-1]) if is_flipped else x)
    examples = Examples([step], 1)
    require(not examples.shape, "runs on several sequences for each row of the batch")
    source = draft.as_layer(examples.one(step.units))
    size = constant(recurrent_weights, "weights").shape[-1]
    given = constant(weights, "weights").reshape(len(ways), -1, size, source.size)
    recalled = recurrent_weights.reshape(*given.shape[:3], size)
    biases = np.zeros(2 * given[..., 0].size) if biases is None else constant(biases, "biases").astype(float)
    biases = biases.reshape(len(ways), 2, given.shape[1], size)

    layers: list[list[Layer]] = []  # for each direction: the result, and the last `h` and `c`
    for at, way in enumerate(ways):
        block, parts = _block(node, given[at], recalled[at], biases[at])
        for name, start in (".h", first_h), (".c", first_c):
            if start is not None and constant(start, "first state").any():
                parts.setdefault(name, {})["start"] = examples.one(start[at])
        is_reverse = way != is_flipped
        name = node.layer_name("recurrent") + ("_back" if is_reverse else "")
        formula = f"{block}({source.ref}, {size}{', relu' if is_relu else ''})"
        h = draft.add(name, [size], formula=formula, parts=parts, options={"reverse": True} if is_reverse else {})
        last_h = draft.add(f"{name}_last", [size], formula=f"reversed({h.ref})") if is_reverse else h
        layers.append([h, last_h, draft.add(f"{name}_cell", [size], formula=f"{h.ref}.c")])

    all_h, *last = (np.stack([layer.units for layer in each])[:, None] for each in zip(*layers, strict=True))
    at_end = draft.moments(draft.rows_and_steps(step)[0][:, :1], draft.steps - 1)
    results = [Traced.of(all_h, x.moments[:, None, :, :1]), *(Traced.of(units, at_end) for units in last)]
    if is_batch_first:
        results = [Traced(np.moveaxis(each.cells, -2, 0)) for each in results]
    return results[: 3 if node.op == "LSTM" else 2]


OPERATORS: dict[str, Callable[..., Any]] = dict.fromkeys(_ACTIVATIONS, recurrent)
