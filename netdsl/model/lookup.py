"""Finding layers and links by the names that users know them by."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.errors import SpecError, suggest
from netdsl.graph.patterns import Full, Sparse
from netdsl.graph.shapes import select
from netdsl.graph.units import weight_matrix
from netdsl.graph.wiring import Layer, Link, Selection, Tensor, Wiring
from netdsl.memory import require_memory
from netdsl.runtime import Machine

Ends = tuple[Selection | None, Selection | None]


def layer(wiring: Wiring, name: str) -> Layer:
    if not isinstance(name, str) or (name := wiring.aliases.get(name, name)) not in wiring.layers:
        raise SpecError(f"no layer is named `{name}`", help=suggest(str(name), wiring.layers))
    return wiring.layers[name]


def bias(machine: Machine, name: str) -> NDArray[Any]:
    if (tensor := layer(machine.wiring, name).bias) is None:
        raise SpecError(f"layer `{name}` has no bias", help="name a layer that has one")
    return np.array(machine.read(tensor))


def names(wiring: Wiring, name: str) -> list[str]:
    if (found := layer(wiring, name).names) is None:
        raise SpecError(f"the units of `{name}` have no names", help="give the layer `names=`, or link it by `edges`")
    return list(found)


def weights(machine: Machine, source: str, target: str | None, delay: int | None, sparse: bool = False) -> Any:
    subject = source if target is None else f"{source} -> {target}"
    links, ends = (_named(machine.wiring, source), None) if target is None else _between(machine, source, target)
    found = [link for link in links if delay is None or delay in link.delays]
    if not found:
        raise SpecError(f"the link `{subject}` has no delay of {delay}", help="give one of its delays, or none")
    if len(found) > 1:
        remedy = "tell them apart by `delay=` or by their selections, or give one a `name=` and ask for that"
        raise SpecError(f"there are {len(found)} links `{subject}`", help=remedy)
    link = found[0]
    if link.tensor is None:
        raise SpecError(f"the link `{subject}` has no weights", help="`pool(…, gain=true)` gives a pool weights")
    values = machine.read(link.tensor)
    if sparse or ends or isinstance(link.pattern, Sparse):
        return _matrix(link, values, delay, ends or (None, None), sparse, subject)
    if link.transposed and isinstance(link.pattern, Full):
        values = values.swapaxes(-1, -2)
    return np.array(values[link.delays.index(delay)] if delay is not None and link.tapped else values)


def _matrix(link: Link, values: NDArray[Any], delay: int | None, ends: Ends, sparse: bool, subject: str) -> Any:
    """The weights as `[to, from]`, whatever the pattern."""
    if link.index_map.choice or link.index_map.reduce != "sum":
        raise SpecError(f"the weights of `{subject}` are not a matrix of units", help="ask for the whole link's")
    if link.tapped and delay is None:
        if sparse:
            raise SpecError(f"`{subject}` has a matrix for each of its delays", help="choose one with `delay=`")
        return np.stack([_matrix(link, values, each, ends, False, subject) for each in link.delays])
    matrix = weight_matrix(link, values, delay, *ends)
    if not sparse:
        require_memory(math.prod(matrix.shape) * values.itemsize, f"the matrix of `{subject}`", "pass `sparse=True`")
    return matrix if sparse else matrix.toarray()


def learned(machine: Machine, name: str) -> NDArray[Any] | list[NDArray[Any]]:
    formula = layer(machine.wiring, name).formula
    tensors = [found for found in (formula.leaves() if formula else ()) if isinstance(found, Tensor)]
    if not tensors:
        raise SpecError(f"layer `{name}` has no `learn` value", help="name a layer whose formula has one")
    # A key ends in its number, which counts them in the order in which they are written.
    values = [machine.read(tensor) for tensor in sorted(tensors, key=lambda tensor: (len(tensor.key), tensor.key))]
    return values if len(values) > 1 else values[0]


def _named(wiring: Wiring, name: str) -> list[Link]:
    named = {link.name: link for link in reversed(wiring.links) if link.name}  # the first direction of a `<->`
    if name not in named:
        remedy = suggest(str(name), named) if named else "give its two ends, as in `weights(x, h)`"
        raise SpecError(f"no link is named `{name}`", help=remedy)
    return [named[name]]


def _between(machine: Machine, source: str, target: str) -> tuple[list[Link], Ends | None]:
    """The links that two ends mean; and the units that they select, unless a link joins just those."""
    wiring, ends = machine.wiring, [machine.structure.ends(end)[0] for end in (source, target)]
    found = [link for link in wiring.links if [link.source.layer, link.target.layer] == [end.layer for end in ends]]
    if found and any(end.picks for end in ends):
        layers = [wiring.layers[end.layer] for end in ends]
        a, b = (select(end, it.shape, it.names) if end.picks else None for end, it in zip(ends, layers, strict=True))
        if exact := [link for link in found if a in (None, link.source) and b in (None, link.target)]:
            whole = [link for link in exact if (a or _is_whole(link.source)) and (b or _is_whole(link.target))]
            return whole or exact, None
        if found := [link for link in found if _overlaps(a, link.source) and _overlaps(b, link.target)]:
            return found, (a, b)
    if not found:
        known = dict.fromkeys(f"{link.source.layer} -> {link.target.layer}" for link in wiring.links)
        raise SpecError(f"there is no link `{source} -> {target}`", help=suggest(f"{source} -> {target}", known))
    return found, None


def _is_whole(units: Selection) -> bool:
    return units == Selection.whole(units.layer, units.layer_shape)


def _overlaps(wanted: Selection | None, units: Selection) -> bool:
    return wanted is None or bool((units.places(wanted.indices().ravel()) >= 0).any())
