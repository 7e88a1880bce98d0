"""Fitting a scaling to arrays, so that default training learns them as well as it learns a table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data import Examples
from netdsl.data.encoding.coding import Coding
from netdsl.data.encoding.numbers import scaled
from netdsl.formula import name
from netdsl.graph.steps import Column
from netdsl.graph.traits import NET
from netdsl.graph.wiring import Layer, Link, Wiring
from netdsl.plan.losses import loss_of

SAMPLE = 10_000  # rows: more would not change a mean or a deviation enough to matter


def columns_for(wiring: Wiring, examples: Examples, options: Mapping[str, Any]) -> list[Column]:
    """The `column` statements that standardise these rows, for a `train` with these options. There may be none.

    A layer is scaled only if its weights are free to make up for it, so that the network can compute what it could
    before. A `tolerance` is in the targets' own units, so it leaves them alone.
    """
    if examples.targets is None or wiring.settles or any(tensor.rule is not None for tensor in wiring.tensors):
        return []
    inputs = {layer.name for layer in wiring.inputs if _is_free_input(wiring, layer)}
    outputs = {layer.name for layer in wiring.outputs if _is_free_output(wiring, layer, options)}
    x = _codings("x", "input", wiring.inputs, examples.inputs, inputs)
    y = _codings("y", "target", wiring.outputs, examples.targets, outputs)
    if _changes(y):
        return [coding.statement() for coding in x + y]
    return [coding.statement() for coding in x] if _changes(x) else []


def _is_free_input(wiring: Wiring, layer: Layer) -> bool:
    """Whether only weights that will be learnt read it, and not a formula, a pool, a lookup or given weights."""
    is_looked_up = any(indices.layer is layer for indices in wiring.index_inputs)
    return not is_looked_up and all(_is_free(wiring, edge.via) for edge in wiring.edges if edge.source == layer.name)


def _is_free_output(wiring: Wiring, layer: Layer, options: Mapping[str, Any]) -> bool:
    """Whether it is linear, with a loss of the errors alone, which does not care where zero is."""
    if layer.formula != NET or layer.integration or "tolerance" in options:
        return False
    error = name("post") - name("target"), name("target") - name("post")
    readers = [
        node
        for node in loss_of(layer, wiring, options.get("loss")).walk()
        if name("post") in node.args or name("target") in node.args or node == name("cross_entropy")
    ]
    edges = [edge for edge in wiring.edges if layer.name in (edge.source, edge.target)]
    return all(node in error for node in readers) and all(_is_free(wiring, edge.via) for edge in edges)


def _is_free(wiring: Wiring, via: Any) -> bool:
    """Whether a link's weights can follow a change of scale, and a bias a change of centre."""
    if not isinstance(via, Link) or via.tensor is None or via.diffusive:
        return False
    has_offset = via.distance or wiring.layers[via.target.layer].bias is not None
    return via.tensor.given is None and not via.tensor.frozen and has_offset


def _codings(side: str, role: Any, layers: Sequence[Layer], rows: NDArray[Any], free: set[str]) -> list[Coding]:
    if len(rows) > SAMPLE:
        rows = rows[np.random.default_rng(0).choice(len(rows), SAMPLE, replace=False)]
    codings: list[Coding] = []
    for layer in layers:
        first = len(codings)
        plain = [Coding(f"{side}[{first + unit}]", role, layer.name, unit) for unit in range(layer.size)]
        values = rows[:, first : first + layer.size]
        if layer.name not in free:
            codings += plain
        elif len(layer.shape) > 1:  # a picture must look the same wherever it lies, so its units share one scale
            shared = plain[0] if np.nanmax(abs(values), initial=0) <= 1 else _fitted(plain[0], values, "shared")
            codings += [replace(shared, name=coding.name, unit=coding.unit) for coding in plain]
        else:
            codings += [_fitted(coding, column, "standard") for coding, column in zip(plain, values.T, strict=True)]
    return codings


def _fitted(coding: Coding, values: NDArray[Any], how: str) -> Coding:
    """Bits, and numbers that are about standard already, stay as they are."""
    known = values[~np.isnan(values)]
    if np.isin(known, (-1, 0, 1)).all():
        return replace(coding, fill=float(known.mean()) if known.size else None)
    fitted = scaled(coding, known, how)
    is_standard = abs(fitted.centre) < 0.5 and 0.5 < fitted.scale < 2 and not fitted.clip
    return replace(coding, fill=fitted.fill) if is_standard else fitted


def _changes(codings: list[Coding]) -> bool:
    return any(coding.centre or coding.scale != 1 or coding.clip for coding in codings)
