"""Adding and removing a layer's units, for growth and pruning. What the other units have learned is kept."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import count, islice
from typing import Any

import numpy as np

from netdsl.errors import SpecError
from netdsl.graph.declarations import End, LayerSpec, LinkSpec, link_keys
from netdsl.graph.initial import initial_values
from netdsl.graph.patterns import Pairs
from netdsl.graph.resolve import Resolver
from netdsl.graph.self_contained import make_self_contained
from netdsl.graph.shapes import no_such_layer
from netdsl.graph.topology import Topology
from netdsl.graph.wiring import Layer, Tensor
from netdsl.syntax import Call
from netdsl.syntax.scope import Options
from netdsl.syntax.values import as_array, plain


def resize(topology: Topology, name: str, kept: Sequence[int] | None, size: int, seed: int) -> None:
    """The layer becomes the `kept` units (or as many as fit), in that order, and then new ones up to `size`."""
    if (name := topology.canonical(name)) not in topology.layers:
        raise no_such_layer(topology, End(name))
    before, resized, topology = Resolver(topology, seed).wiring(), topology, topology.copy()
    make_self_contained(topology, before, masks=False)
    layer, old = topology.layers[name], before.layers[name]
    units = np.arange(min(size, old.size)) if kept is None else np.asarray(kept, dtype=np.int64)
    touching = {i: link for i, link in enumerate(topology.links) if name in (link.source.layer, link.target.layer)}
    if len(np.unique(units)) < len(units) or not np.isin(units, np.arange(old.size)).all():
        raise SpecError(f"these are not distinct units of `{name}`", help=f"list numbers from 0 to {old.size - 1}")
    for link in touching.values():
        if (
            link.pattern.name not in ("full", "random", "pairs", "sparse", *["lookup"] * (link.source.layer != name))
            or "tie_by" in link.pattern.kwargs
            or End(name) not in _own_ends(link, name)
            or len(_own_ends(link, name)) > 1
        ):
            raise SpecError(f"`{name}` cannot be resized, because of `{link}`", link.span, "link the layer as a whole")
    if len(old.shape) > 1 or size < 1:
        raise SpecError(f"`{name}` cannot be resized to {size} units", layer.span, "resize a layer with one axis")

    # First the new shape with fresh values, so that new units start as they would in a new network.
    fresh, keys = topology.copy(), link_keys(topology.links)
    tensors = {tensor.key: tensor for tensor in before.tensors}
    fresh.layers[name] = _layer(layer, old, units, size, tensors)
    surviving = {}
    for index, link in touching.items():
        options = link.options.changed(without=("weights", "mask"))
        if issubclass(link.pattern_class, Pairs):
            options["pattern"], surviving[index] = _pairs(link, name, old.size, units)
        fresh.links[index] = replace(link, options=options)
    emptied = {index for index, pairs in surviving.items() if not len(pairs)}
    order = [index for index in range(len(keys)) if index not in emptied]
    fresh.links = [fresh.links[index] for index in order]
    resolver = Resolver(fresh, seed)
    for other in dict.fromkeys(end.layer for link in fresh.links for end in (link.target, link.source)):
        if other != name and resolver.shapes[other] != before.layers[other].shape:
            message = f"`{name}` cannot be resized, because the size of `{other}` follows it"
            raise SpecError(message, fresh.layers[other].span, "choose a layer that no other takes its size from")
    drawn = {tensor.key: tensor for tensor in resolver.wiring().tensors}

    for place, (index, key) in enumerate(zip(order, link_keys(fresh.links), strict=True)):
        if index in touching and key in drawn:
            carried = _carried(
                touching[index], name, tensors[keys[index]], drawn[key], surviving.get(index, units), seed
            )
            fresh.links[place] = replace(fresh.links[place], options=fresh.links[place].options.changed(carried))
    resized.layers, resized.links = fresh.layers, fresh.links


def _own_ends(link: LinkSpec, name: str) -> set[End]:
    return {end for end in (link.source, link.target) if end.layer == name}


def _layer(layer: LayerSpec, old: Layer, units: Any, size: int, tensors: dict[str, Tensor]) -> LayerSpec:
    changes, before = Options(), old.size
    if old.names and "names" in layer.options:  # new units are named by the first numbers that are free
        taken = {*old.names}
        free = (word for word in map(str, count(before)) if word not in taken)
        changes["names"] = [*(old.names[unit] for unit in units), *islice(free, size - len(units))]
    for option in ("bias", "start"):
        value: Any = layer.options.get(option, 0)
        value = tensors[layer.key(option)].given if isinstance(value, str) else value  # what a file holds
        if np.ndim(value):
            changes[option] = plain(np.pad(as_array(value).reshape(before)[units], (0, size - len(units))))
    if isinstance(layer.options.get("off"), list):
        changes["off"] = np.flatnonzero(np.ravel(old.off)[units]).tolist()
    learned = [tensor.given for key, tensor in tensors.items() if key.startswith(layer.key("learn"))]
    if any(given is not None for given in learned):  # a new unit starts from the mean of the others
        padded = (None if it is None else np.pad(it[units], (0, size - len(units)), "mean") for it in learned)
        changes["learned"] = plain(list(padded))
    return replace(layer, shape=(size,), sizes=(), options=layer.options.changed(changes))


def _pairs(link: LinkSpec, name: str, before: int, units: Any) -> tuple[Call, Any]:
    """The pattern with its units renumbered, and which of its pairs are left."""
    renumbered = np.full(before, -1)
    renumbered[units] = np.arange(len(units))
    sides = [as_array(side).astype(np.int64) for side in link.pattern.args]
    sides = [
        renumbered[side] if end.layer == name else side
        for side, end in zip(sides, (link.source, link.target), strict=True)
    ]
    left = np.flatnonzero(np.minimum(*sides) >= 0)
    lists = {key: plain(np.asarray(values)[left]) for key, values in link.pattern.kwargs.items() if key != "shape"}
    return Call(link.pattern.name, tuple(plain(side[left]) for side in sides), lists), left


def _carried(link: LinkSpec, name: str, old: Tensor, new: Tensor, kept: Any, seed: int) -> dict[str, Any]:
    """The weights and the mask that the link was given, at its new size."""
    sides = [True] if issubclass(link.pattern_class, Pairs) else [link.target.layer == name, link.source.layer == name]
    sides = sides[::-1] if link.pattern.name == "lookup" else sides  # its weights are [number][feature]
    resized = [False] * (len(old.shape) - len(sides)) + sides
    picks = [kept if changed else np.arange(size) for changed, size in zip(resized, old.shape, strict=True)]
    corner, carried = tuple(slice(len(pick)) for pick in picks), {}
    if old.given is not None:
        carried["weights"] = initial_values(new, seed) if np.ndim(old.given) else np.full(new.shape, old.given)
        carried["weights"][corner] = initial_values(old, seed)[np.ix_(*picks)]
    if old.mask is not None and ("mask" in link.options or link.pattern.name == "random"):
        carried["mask"] = np.ones(new.shape, dtype=bool) if new.mask is None else new.mask.copy()
        carried["mask"][corner] = old.mask[np.ix_(*picks)]
    if new.symmetric and "weights" in carried:
        np.fill_diagonal(carried["weights"], 0)
    return {option: plain(array) for option, array in carried.items()}
