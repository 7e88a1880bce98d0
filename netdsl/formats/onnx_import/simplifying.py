"""Merges the layers of a draft, which has one for each operator, into those that a person would have written."""

from __future__ import annotations

import re
from collections import Counter

import numpy as np

from netdsl.formats.onnx_import.draft import REFERENCE, Layer
from netdsl.formats.onnx_import.tensors import compressed

_WHOLE = re.compile(r"\$\d+(?![\d\[@.])")  # a layer that is read as it is
_LIST = re.compile(r"\[-?\d+[.e]")
_CALL = re.compile(r"(\w+)\(net((?:, \w+=(?:[^()]*|\w*\([^()]*\)))?)\)")
_FUNCTIONS = "abs", "cos", "exp", "floor", "log", "sin", "sqrt", "sum", "mean", "min", "max"
_LONGEST = 90  # characters in a formula that others are put into, apart from its lists of numbers


def simplified(drafted: list[Layer]) -> list[Layer]:
    layers = _needed(drafted)
    _read_states_directly(layers)
    layers = _needed(list(layers.values()))
    readers = Counter(ref for layer in layers.values() for ref in layer.reads)
    readers.update(ref for ref, layer in layers.items() if layer.role != "hidden" or "start" in layer.options)
    for merge in _fold_arithmetic, _make_activation, _inline, _make_activation:
        for layer in list(layers.values()):
            if layer.ref in layers and layer.formula and not layer.parts:
                own = Counter(_WHOLE.findall(layer.formula))
                private = [layers[ref] for ref, count in own.items() if count == readers[ref] and ref != layer.ref]
                for absorbed in merge(layer, private):
                    del layers[absorbed.ref]
    return list(layers.values())


def _needed(layers: list[Layer]) -> dict[str, Layer]:
    by_ref, waiting, needed = {it.ref: it for it in layers}, [it.ref for it in layers if it.role != "hidden"], set()
    while waiting:
        if (ref := waiting.pop()) not in needed:
            needed.add(ref)
            waiting += by_ref[ref].reads
    return {ref: layer for ref, layer in by_ref.items() if ref in needed}


def _read_states_directly(layers: dict[str, Layer]) -> None:
    """Whatever reads a layer that is only `h@1` reads `h` with a delay."""
    pasts = {ref: it.formula[:-2] for ref, it in layers.items() if re.fullmatch(r"\$\d+@1", it.formula)}
    for layer in layers.values() if pasts else ():
        if not layer.parts:
            layer.formula = re.sub(
                r"(\$\d+)(?!\d)(\[[\d:, ]*\]|)(?![@\[])",
                lambda found: f"{pasts[found[1]]}{found[2]}@1" if found[1] in pasts else found[0],
                layer.formula,
            )
        for link in layer.links:
            if (ref := link.source.partition("[")[0]) in pasts:
                link.source, link.options["delay"] = link.source.replace(ref, pasts[ref]), 1


def _is_linear(source: Layer, reader: Layer) -> bool:
    return bool(source.links) and source.activation == "linear" and source.shape == reader.shape


def _has_free_weights(layer: Layer) -> bool:
    return all(link.pattern.startswith(("full", "window")) for link in layer.links)


def _take_over(layer: Layer, *sources: Layer) -> list[Layer]:
    layer.formula, layer.links = "", [link for source in sources for link in source.links]
    layer.options = sources[0].options | layer.options
    layer.name = layer.name if layer.role == "output" else sources[0].name
    return list(sources)


def _fold_arithmetic(layer: Layer, private: list[Layer]) -> list[Layer]:
    """A bias or a batch normalisation goes into the weights before it, and a sum of two products is one layer."""
    sources = [each for each in private if _is_linear(each, layer) and _has_free_weights(each)]
    biases = [0 if each.options["bias"] is None else each.options["bias"] for each in sources]
    if layer.affine and sources:
        gain, offset = (compressed(np.asarray(each)) for each in layer.affine)
        if all(each.size == (each.shape or [1])[-1] and np.isfinite(each).all() for each in (gain, offset)):
            for link in sources[0].links:  # they vary by channel alone
                link.options["weights"] = (link.options["weights"].T * gain.ravel()).T
            layer.options.pop("frozen", None)
            if sources[0].options["bias"] is not None or offset.any() or "+" in layer.formula:
                sources[0].options["bias"] = np.broadcast_to(biases[0] * gain.ravel() + offset.ravel(), layer.shape[-1])
            return _take_over(layer, *sources)
    if len(sources) == 2 and layer.formula == f"{sources[0].ref} + {sources[1].ref}":
        ends = [(link.source, link.options.get("delay")) for each in sources for link in each.links]
        if len(set(ends)) == len(ends):
            sources[0].options["bias"] = total if np.ndim(total := sum(biases)) else None
            return _take_over(layer, *sources)
    return []


def _make_activation(layer: Layer, private: list[Layer]) -> list[Layer]:
    if len(private) != 1 or set(layer.reads) != {private[0].ref} or not _is_linear(private[0], layer):
        return []
    if "frozen" in private[0].options | layer.options or re.search(r"einsum|reshape|concat", layer.formula):
        return []
    if layer.affine and not layer.affine[0].any():  # an activation must depend on its net input
        return []
    formula = REFERENCE.sub("net", layer.formula)
    if (call := _CALL.fullmatch(formula)) and call[1] not in _FUNCTIONS:  # an activation leaves out its net input
        formula = call[1] + f"({call[2][2:]})" * bool(call[2])
    layer.activation = "linear" if formula == "net" else formula
    private[0].options.setdefault("bias", None)
    return _take_over(layer, *private)


def _inline(layer: Layer, private: list[Layer]) -> list[Layer]:
    """A short formula that is read once takes the place of its name."""
    inlined = []
    for source in private:
        is_plain = source.formula and not (source.parts or source.options)
        # A list of numbers is fitted to the layer that it stands in, and is frozen with it.
        is_at_home = not _LIST.search(source.formula) or (source.shape == layer.shape and not layer.options)
        if is_plain and is_at_home and layer.reads.count(source.ref) == 1:
            pieces = re.split(rf"\{source.ref}(?!\d)", layer.formula)
            formula = f"({source.formula})".join(pieces)
            if len(re.sub(r"\[[^a-df-z$]*\]|[()]", "", formula)) <= _LONGEST and formula.count("(") < 50:
                layer.formula = formula
                inlined.append(source)
    return inlined
