"""Writing into a network what was not known when it was declared: sizes from data, and trained values."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from netdsl.errors import SpecError
from netdsl.graph.declarations import link_keys, write_shape
from netdsl.graph.inference import infer_shapes
from netdsl.graph.resolve import Resolver
from netdsl.graph.resolve.defaults import open_outputs
from netdsl.graph.self_contained import is_self_contained, make_self_contained
from netdsl.graph.shapes import filled
from netdsl.graph.topology import Topology
from netdsl.syntax.scope import as_node
from netdsl.syntax.values import plain


def fill_sizes(
    topology: Topology, units: Mapping[str, int], activations: Mapping[str, str], choices: Mapping[str, int]
) -> None:
    """The arguments are those of `Network.sized`."""
    for index, link in enumerate(topology.links):
        if link.source.layer in choices and link.pattern_class.is_open(link.pattern):
            pattern = replace(link.pattern, args=(choices[link.source.layer],))
            topology.links[index] = replace(link, options=link.options.changed({"pattern": pattern}))
    open_activations, shapes = open_outputs(topology), infer_shapes(topology)
    for name, layer in topology.layers.items():
        if name in units and None in shapes[name] and layer.role != "hidden":
            if not (shape := filled(layer.shape, int(units[name]))):
                message = f"{units[name]:,} values do not fit `{name}{write_shape(layer.shape)}`"
                raise SpecError(message, layer.span, "change its other sizes, or the columns that it takes")
            layer = replace(layer, shape=shape, sizes=())
        if name in activations and name in open_activations:
            layer = replace(layer, options=layer.options.changed({"activation": as_node(activations[name])}))
        topology.layers[name] = layer


def fill_values(topology: Topology, values: Mapping[str, Any], seed: int) -> None:
    """State each tensor's values, by its key, as the `weights`, `bias` or `learned` of its owner."""
    stated = _stated_in_formulas(topology, values, seed)
    values = {key: plain(value) for key, value in values.items() if key not in stated}
    if not is_self_contained(topology):
        make_self_contained(topology, Resolver(topology, seed).wiring())
    for index, key in enumerate(link_keys(topology.links)):
        if key in values:
            link = topology.links[index]
            topology.links[index] = replace(link, options=link.options.changed({"weights": values.pop(key)}))
    learns = [key for key in values if re.search(r"\.learn[0-9]{1,4}$", key)]
    for name, layer in topology.layers.items():
        given = {"bias": values.pop(layer.key("bias"))} if layer.key("bias") in values else {}
        learned = dict(enumerate(layer.options.get("learned", ())))
        for key in [key for key in learns if key.startswith(layer.key("learn"))]:
            learned[int(key.removeprefix(layer.key("learn")))] = values.pop(key)
        if learned:
            given["learned"] = [learned.get(number) for number in range(max(learned) + 1)]
        topology.layers[name] = replace(layer, options=layer.options.changed(given))
    if values:
        raise SpecError(f"`{topology.name}` has no tensor `{min(values)}`", help="use the keys of `wire().tensors`")


def _stated_in_formulas(topology: Topology, values: Mapping[str, Any], seed: int) -> set[str]:
    """The keys of the lists of constants that already have these values, and so need not be written again."""
    if not any(node.kind == "list" for layer in topology.layers.values() for node in layer.parts):
        return set()
    import numpy as np  # which checking a spec does without

    return {
        tensor.key
        for tensor in Resolver(topology, seed).wiring().tensors
        if tensor.is_literal and tensor.given is not None and np.shape(values.get(tensor.key, ())) == tensor.shape
        if (np.asarray(values[tensor.key], np.float32) == tensor.given.astype(np.float32)).all()
    }
