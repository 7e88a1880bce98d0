"""A model as a spec that needs no other file."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from netdsl.graph import Network
from netdsl.graph.declarations import link_keys
from netdsl.graph.filling import fill_values
from netdsl.graph.self_contained import make_self_contained
from netdsl.syntax.values import plain

if TYPE_CHECKING:
    from netdsl.runtime import Machine


def render(machine: Machine, path: Path) -> dict[Path, bytes | str]:
    return {path: exported(machine, as_decimals=True).to_spec()}


def exported(machine: Machine, as_decimals: bool = False) -> Network:
    """With its weights stated. `as_decimals` gives a float32 only the digits that tell it from its neighbours."""
    values = {tensor.key: machine.read(tensor) for tensor in machine.wiring.tensors}
    if as_decimals:
        values = {key: array.astype(str).astype(float) for key, array in values.items()}
    network = self_contained(machine).with_values(values, machine.seed)
    network.steps = []  # they have had their effect, and would have it twice if the spec were run
    return network


def self_contained(machine: Machine) -> Network:
    """With its own copy of what came from other files, or from a random generator that a later NumPy may change."""
    network, tensors = machine.structure.copy(), {tensor.key: tensor for tensor in machine.wiring.tensors}
    make_self_contained(network, machine.wiring)
    for index, (link, key) in enumerate(zip(network.links, link_keys(network.links), strict=True)):
        pinned = {}
        if key in tensors and isinstance(link.options.get("mask"), str):
            pinned["mask"] = plain(tensors[key].mask)
        if isinstance(link.options.get("weights"), str):
            pinned["weights"] = plain(tensors[key].given)
        network.links[index] = replace(link, options=link.options.changed(pinned))
    owners = tuple(layer.key("") for layer in network.layers.values() if layer.files)
    of_layers = tensors.keys() - set(link_keys(network.links))
    given = {key: tensors[key].given for key in of_layers if key.startswith(owners) and tensors[key].given is not None}
    fill_values(network, given, machine.seed)
    return network
