"""Columns of many categories, read through a lookup.

A full link from one-hot units adds one row of its weights, which is all that a lookup does. So such a column can be
one unit that holds the category's number, and a table's memory follows its cells and not rows times categories.
"""

from __future__ import annotations

import math
import re
from collections import Counter
from dataclasses import replace
from itertools import count

import numpy as np

from netdsl.data.encoding.coding import Coding
from netdsl.graph import Network
from netdsl.graph.declarations import End, LinkSpec
from netdsl.graph.patterns import MOST_CHOICES, Lookup
from netdsl.graph.steps import Set, Train
from netdsl.reading.table import Table
from netdsl.syntax import Call
from netdsl.syntax.options.training import FAMILIES

MOST_ONE_HOT = 100  # categories
_METHODS = (None, *FAMILIES["gradient"], *FAMILIES["search"])  # the others need a unit for each category


def with_lookups(network: Network, inputs: list[Coding], targets: list[Coding]) -> tuple[Network, list[Coding]]:
    """A copy of the network in which each large column has an input layer of its own, and the codings to match."""
    network, answers = network.copy(), {coding.name for coding in targets}
    readers = {layer: _plain_links(network, layer) if targets else [] for layer in {coding.layer for coding in inputs}}
    left, units, codings = Counter(coding.layer for coding in inputs), Counter[str](), []
    for coding in inputs:
        if (
            coding.coding == "one_hot"
            and coding.size > MOST_ONE_HOT
            and readers[coding.layer]
            and coding.name not in answers
        ):
            left[coding.layer] -= 1  # the last column to leave a layer takes the layer itself, which cannot be empty
            layer = free_name(network, coding.name) if left[coding.layer] else coding.layer
            _look_up(network, layer, coding, readers[coding.layer])
            coding = replace(coding, coding="index", layer=layer)
        codings.append(replace(coding, unit=units[coding.layer]))
        units[coding.layer] += coding.size
    return network, codings


def _plain_links(network: Network, name: str) -> list[LinkSpec]:
    """The links from an input layer of an open size, if nothing in the spec could tell lookups from them."""
    layer, links = network.layers[name], [link for link in network.links if link.source.layer == name]
    formulas = (each.equation for each in network.layers.values())
    mentioned = {node.value for formula in filter(None, formulas) for node in formula.walk() if node.kind != "literal"}
    mentioned |= {link.options["tie"] for link in network.links if "tie" in link.options}
    mentioned |= {step.source.layer for step in network.steps if isinstance(step, Set)}
    is_plain = (
        layer.role == "input"
        and layer.shape == (None,)
        and layer.options.keys() <= {"columns"}
        and all(link.source == End(name) and link.options.keys() <= {"delay", "name"} for link in links)
        and not any(link.options["name"] in mentioned for link in links if "name" in link.options)
        and all(None not in network.shapes[it.name] for it in network.layers.values() if it.role == "hidden")
        and name not in mentioned
        and all(it.method in _METHODS and "noise" not in it.options for it in network.steps if isinstance(it, Train))
    )
    return links if is_plain else []


def free_name(network: Network, column: str) -> str:
    stem = re.sub(r"\W", "_", column)
    taken = {*network.layers, *network.uses, *(link.options.get("name") for link in network.links)}
    return next(name for number in count(1) if (name := stem + f"_{number}" * (number > 1)) not in taken)


def _look_up(network: Network, layer: str, coding: Coding, links: list[LinkSpec]) -> None:
    """Its weights start as small as those of one-hot units would, so a category that is seldom seen adds little."""
    bound = float(f"{math.sqrt(6 / coding.size):.2g}")
    start = {} if "init" in network.options else {"init": Call("uniform", (-bound, bound))}
    options = {"pattern": Call("lookup", (coding.size,)), **start}
    if layer == coding.layer:
        network.links = [
            replace(link, options=link.options.changed(options)) if link.source.layer == layer else link
            for link in network.links
        ]
    else:
        network.input(layer)
        network.links += [
            replace(link, source=End(layer), options=link.options.changed(options, without=["name"])) for link in links
        ]
    if any("delay" in link.options for link in links):  # before the first step there is no category
        network.layers[layer] = replace(
            network.layers[layer], options=network.layers[layer].options.changed({"start": -1})
        )


def choices(inputs: list[Coding], table: Table, layers: set[str]) -> dict[str, int]:
    """For each of these input layers, how many rows a `lookup(_)` needs for its columns."""
    found = dict.fromkeys(layers, 1)
    for coding in (coding for coding in inputs if coding.layer in layers):
        numbers = np.arange(len(coding.categories)) if coding.is_classes else table.columns[coding.name].numbers
        found[coding.layer] = max(found[coding.layer], int(numbers[numbers < MOST_CHOICES].max(initial=0)) + 1)
    return found


def allow_blanks(network: Network, inputs: list[Coding]) -> None:
    """A category that training never met picks no row, just as it would turn on no unit."""
    layers = {coding.layer for coding in inputs if coding.coding == "index"}
    for place, link in enumerate(network.links):
        if link.source.layer in layers and link.pattern_class is Lookup:
            pattern = replace(link.pattern, kwargs={"blanks": True})
            network.links[place] = replace(link, options=link.options.changed({"pattern": pattern}))
