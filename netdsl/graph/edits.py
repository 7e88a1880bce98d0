"""Changes to a network that is already described: `set`, sizes from data, trained values, and removal."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING, Any

from netdsl.errors import Error, SpecError, suggest
from netdsl.graph import arguments
from netdsl.graph.declarations import End, LayerSpec, link_keys, write_shape
from netdsl.graph.resolve import Resolver
from netdsl.graph.shapes import MAX_PICKED, filled, no_such_layer, select
from netdsl.graph.steps import Set
from netdsl.syntax.options import OPTIONS
from netdsl.syntax.parser import read_value
from netdsl.syntax.scope import Options, as_node
from netdsl.syntax.tree import Node
from netdsl.syntax.values import as_array, plain, same, shape_of

if TYPE_CHECKING:
    from netdsl.graph.network import Network

Subject = tuple[End, End | None]


def subjects(network: Network, given: Any) -> list[Subject]:
    """Each thing that a `set` names: units or a link's name alone, or the two ends of a link."""
    if isinstance(given, str) and "->" in given and given not in network.layers:
        given = read_value(given, "chain")
    if isinstance(given, Node) and given.kind == "list":
        sets = [arguments.ends(network.scope, end, network.layers) for end in given.args[::2]]
        return [pair for index in range(len(sets) - 1) for pair in product(sets[index], sets[index + 1])]
    return [(end, None) for end in arguments.ends(network.scope, given, network.layers)]


def changes(network: Network, subject: Any, given: Iterable[Any], named: Mapping[str, Any]) -> list[Set]:
    steps = []
    for source, target in subjects(network, subject):
        if _links(network, source, target):
            options = arguments.link_options(network.scope, given, named, network._faults)
        else:
            options = network._options("a layer", "layer", given, named)
        if not options and not network._faults:
            raise SpecError("this `set` changes nothing", network._at, "give it an option, such as `frozen`")
        steps.append(Set(source, target, options, network._at))
    return steps


def _links(network: Network, source: End, target: End | None) -> list[int]:
    """The positions of the links that a subject means; none when it means a layer."""
    if target is None:
        names = {link.options["name"]: index for index, link in enumerate(network.links) if "name" in link.options}
        if source.layer in network.layers:
            return []
        if source.layer not in names or source.picks:
            remedy = suggest(source.layer, [*network.layers, *names])
            raise SpecError(f"no layer or link is named `{source}`", source.span, remedy)
        return [names[source.layer]]
    for end in (source, target):
        if end.layer not in network.layers:
            raise no_such_layer(network, end)

    def joins(a: End, b: End) -> bool:
        return all(
            given.layer == end.layer and given.picks in ((), end.picks) for given, end in ((source, a), (target, b))
        )

    found = [
        index
        for index, link in enumerate(network.links)
        if joins(link.source, link.target) or (link.symmetric and joins(link.target, link.source))
    ]
    if not found:
        remedy = suggest(f"{source} -> {target}", dict.fromkeys(map(str, network.links)))
        raise SpecError(f"there is no link `{source} -> {target}`", source.span, remedy)
    return found


def apply(network: Network, step: Set) -> None:
    if indices := _links(network, step.source, step.target):
        for index in indices:
            link = network.links[index]
            network.links[index] = replace(link, options=arguments.stated(link.options.changed(step.options)))
        return
    layer = network.layers[step.source.layer]
    changed = _for_units(network, layer, step) if step.source.picks else step.options
    renewed = "activation" in changed and not same(changed["activation"], layer.options.get("activation"))
    options = layer.options.changed(changed, without=["learned"] if renewed else [])
    network.layers[layer.name] = replace(layer, options=arguments.stated(options))


def _picked(network: Network, end: End) -> tuple[Any, tuple[int, ...]]:
    """The numbers of the selected units, and their layer's shape."""
    shape: Any = network.shapes[end.layer]
    if None in shape or math.prod(shape) > MAX_PICKED:
        remedy = f"give `{end.layer}` a size, of at most {MAX_PICKED:,} units"
        raise SpecError(f"units cannot be picked from `{end.layer}{write_shape(shape)}`", end.span, remedy)
    return select(end, shape).indices().ravel(), shape


def _for_units(network: Network, layer: LayerSpec, step: Set) -> Options:
    """A change to some units, as a change to their whole layer."""
    import numpy as np

    units, shape = _picked(network, step.source)
    changed = Options({}, getattr(step.options, "spans", {}))
    for option, value in step.options.items():
        old = layer.options.get(option, OPTIONS["layer"][option].default)
        if option == "off" and isinstance(value, bool):
            before = np.arange(math.prod(shape)) if old is True else np.array(old or [], dtype=int)
            changed[option] = (np.union1d if value else np.setdiff1d)(before, units).tolist() or False
        elif (
            option in ("bias", "start")
            and None not in (shape_of(old), shape_of(value))
            and np.size(value) in (1, units.size)
        ):
            values = np.resize(as_array(old), math.prod(shape))
            values[units] = np.ravel(value)
            changed[option] = plain(values.reshape(shape))
        else:
            remedy = (
                "a selection takes `off`, or a `bias=` or `start=` for each of its units; set the rest on the layer"
            )
            raise SpecError(f"`{option}` cannot be set this way on `{step.source}`", step.span, remedy)
    return changed


def mistakes(network: Network) -> list[Error]:
    """In the network as it stands, and as it will stand after each `set`."""
    faults = Resolver(network, network.seed).mistakes()
    later = network.copy()
    for step in network.steps:
        if isinstance(step, Set) and not faults:
            try:
                faults += Resolver(later.apply(step), network.seed).mistakes()
            except SpecError as fault:
                faults.append(fault)
    return faults


def fill(network: Network, units: Mapping[str, int], activations: Mapping[str, str]) -> None:
    unsettled, unsized = network.unsettled, network.unsized
    for word, layer in network.layers.items():
        if word in units and word in unsized:
            if not (shape := filled(layer.shape, int(units[word]))):
                message = f"{units[word]:,} values do not fit `{word}{write_shape(layer.shape)}`"
                raise SpecError(message, layer.span, "change its other sizes, or the columns that it takes")
            layer = replace(layer, shape=shape)
        if word in activations and word in unsettled:
            layer = replace(layer, options=layer.options.changed({"activation": as_node(activations[word])}))
        network.layers[word] = layer


def give(network: Network, values: Mapping[str, Any], seed: int) -> None:
    values = {key: plain(value) for key, value in values.items()}
    drawn = any(link.pattern.name == "random" and "mask" not in link.options for link in network.links)
    masks = {tensor.key: tensor.mask for tensor in network.wire(seed).tensors} if drawn else {}
    for index, key in enumerate(link_keys(network.links)):
        if key in values:
            link = network.links[index]
            given = {"weights": values.pop(key)}
            if link.pattern.name == "random" and key in masks:  # the weights belong to this one choice of pairs
                given["mask"] = plain(masks[key])
            network.links[index] = replace(link, options=link.options.changed(given))
    learns = [key for key in values if re.search(r"\.learn[0-9]{1,4}$", key)]
    for word, layer in network.layers.items():
        given = {"bias": values.pop(layer.key("bias"))} if layer.key("bias") in values else {}
        learned = dict(enumerate(layer.options.get("learned", ())))
        for key in [key for key in learns if key.startswith(layer.key("learn"))]:
            learned[int(key.removeprefix(layer.key("learn")))] = values.pop(key)
        if learned:
            given["learned"] = [learned.get(number) for number in range(max(learned) + 1)]
        network.layers[word] = replace(layer, options=layer.options.changed(given))
    if values:
        raise SpecError(f"`{network.name}` has no tensor `{min(values)}`", help="use the keys of `wire().tensors`")


def remove(network: Network, subject: Any) -> None:
    for source, target in subjects(network, subject):
        gone = set(_links(network, source, target))
        if not gone and source.picks:
            picked, shape = _picked(network, source)
            if kept := sorted(set(range(math.prod(shape))) - set(picked.tolist())):
                network.resize(source.layer, kept)
                continue
        if not gone:
            word = network.layers.pop(source.layer).name
            gone = {index for index, link in enumerate(network.links) if word in (link.source.layer, link.target.layer)}
            groups = [(group, tuple(end for end in group.layers if end.layer != word)) for group in network.settles]
            network.settles = [replace(group, layers=layers) for group, layers in groups if layers]
        network.links = [link for index, link in enumerate(network.links) if index not in gone]
