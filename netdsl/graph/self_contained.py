"""Writing into a network the connections and names that it took from tables or from a random generator."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from netdsl.graph.declarations import link_keys
from netdsl.graph.patterns import Edges, Random, Sparse
from netdsl.graph.topology import Topology
from netdsl.graph.wiring import Wiring
from netdsl.syntax.values import plain


def is_self_contained(topology: Topology) -> bool:
    """Whether its connections and names are all stated in it, and come from no table and no random generator."""
    loose = (
        link.pattern_class is Edges or link.pattern_class is Random and "mask" not in link.options
        for link in topology.links
    )
    return not any(loose) and not any(isinstance(layer.options.get("names"), str) for layer in topology.layers.values())


def make_self_contained(topology: Topology, wiring: Wiring, masks: bool = True) -> None:
    """State the connections and names that were read or drawn, since weights belong to that one choice of them."""
    owners = {link.tensor.key: link for link in wiring.links if link.tensor and not link.tied}
    state_names(topology, {name: layer.names for name, layer in wiring.layers.items() if layer.names})
    for index, (spec, key) in enumerate(zip(topology.links, link_keys(topology.links), strict=True)):
        if spec.pattern_class not in (Edges, Random):
            continue
        if not (link := owners.get(key)):
            options = spec.options.changed(without=["pattern"])  # a tied link takes that of its owner
        elif isinstance(link.pattern, Sparse):
            options = spec.options.changed({"pattern": link.pattern.as_call()})
        else:
            options = spec.options.changed({"mask": plain(link.tensor and link.tensor.mask)} if masks else {})
        topology.links[index] = replace(spec, options=options)


def state_names(topology: Topology, names: Mapping[str, Sequence[str]]) -> None:
    """Layers that only follow others are left to do so."""
    listed = {end.layer for link in topology.links if link.pattern_class is Edges for end in (link.source, link.target)}
    for name, layer in topology.layers.items():
        if name in names and (name in listed or "names" in layer.options):
            topology.layers[name] = replace(layer, options=layer.options.changed({"names": list(names[name])}))
