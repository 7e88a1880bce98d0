"""Finding layers and links by the names that users know them by."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.errors import SpecError, suggest
from netdsl.graph.patterns import Full
from netdsl.graph.wiring import Layer, Link, Tensor, Wiring
from netdsl.runtime import Machine


def layer(wiring: Wiring, name: str) -> Layer:
    if not isinstance(name, str) or (name := wiring.aliases.get(name, name)) not in wiring.layers:
        raise SpecError(f"no layer is named `{name}`", help=suggest(str(name), wiring.layers))
    return wiring.layers[name]


def bias(machine: Machine, name: str) -> NDArray[Any]:
    if (tensor := layer(machine.wiring, name).bias) is None:
        raise SpecError(f"layer `{name}` has no bias", help="name a layer that has one")
    return np.array(machine.read(tensor))


def weights(machine: Machine, source: str, target: str | None, delay: int | None) -> NDArray[Any]:
    subject = source if target is None else f"{source} -> {target}"
    found = [link for link in _links(machine.wiring, source, target) if delay is None or delay in link.delays]
    if not found:
        raise SpecError(f"the link `{subject}` has no delay of {delay}", help="give one of its delays, or none")
    if len(found) > 1:
        remedy = "tell them apart by `delay=` or by their selections, or give one a `name=` and ask for that"
        raise SpecError(f"there are {len(found)} links `{subject}`", help=remedy)
    link = found[0]
    if link.tensor is None:
        raise SpecError(f"the link `{subject}` has no weights", help="`pool(…, gain=true)` gives a pool weights")
    values = machine.read(link.tensor)
    if link.transposed and isinstance(link.pattern, Full):
        values = values.swapaxes(-1, -2)
    return np.array(values[link.delays.index(delay)] if delay is not None and link.tapped else values)


def learned(machine: Machine, name: str) -> NDArray[Any] | list[NDArray[Any]]:
    formula = layer(machine.wiring, name).formula
    tensors = [found for found in (formula.leaves() if formula else ()) if isinstance(found, Tensor)]
    if not tensors:
        raise SpecError(f"layer `{name}` has no `learn` value", help="name a layer whose formula has one")
    # A key ends in its number, which counts them in the order in which they are written.
    values = [machine.read(tensor) for tensor in sorted(tensors, key=lambda tensor: (len(tensor.key), tensor.key))]
    return values if len(values) > 1 else values[0]


def _plain(key: str) -> str:
    return key.replace(" ", "").replace('"', "")


def _links(wiring: Wiring, source: str, target: str | None) -> list[Link]:
    if target is None:
        named = {link.name: link for link in reversed(wiring.links) if link.name}  # the first direction of a `<->`
        if source not in named:
            remedy = suggest(str(source), named) if named else "give its two ends, as in `weights(x, h)`"
            raise SpecError(f"no link is named `{source}`", help=remedy)
        return [named[source]]
    source, target = (wiring.aliases.get(name, name) for name in (source, target))
    key = _plain(f"{source}->{target}")
    found = [link for link in wiring.links if (link.source.layer, link.target.layer) == (source, target)] or [
        link  # ends with selections, such as `h[0:2]`, are spelt out only in the tensor's key
        for link in wiring.links
        if link.tensor and not link.tied and _plain(link.tensor.key).partition("@")[0].partition("#")[0] == key
    ]
    if not found:
        known = dict.fromkeys(f"{link.source.layer} -> {link.target.layer}" for link in wiring.links)
        raise SpecError(f"there is no link `{source} -> {target}`", help=suggest(f"{source} -> {target}", known))
    return found
