"""Changes to a network that is already described: `set` and `remove`."""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import product
from typing import Any

from netdsl.errors import SpecError, suggest
from netdsl.graph import arguments
from netdsl.graph.declarations import End, LayerSpec, write_shape
from netdsl.graph.inference import infer_shapes
from netdsl.graph.names import picked
from netdsl.graph.resolve import Resolver
from netdsl.graph.resolve.defaults import has_values
from netdsl.graph.self_contained import is_self_contained, state_names
from netdsl.graph.shapes import MAX_PICKED, no_such_layer, select
from netdsl.graph.steps import Set
from netdsl.graph.topology import Topology
from netdsl.syntax.options import OPTIONS
from netdsl.syntax.parser import raise_all, read_value
from netdsl.syntax.scope import Options
from netdsl.syntax.tree import Node
from netdsl.syntax.values import as_array, plain, same, shape_of

Subject = tuple[End, End | None]


def subjects(topology: Topology, given: Any) -> list[Subject]:
    """Each thing that a `set` names: units or a link's name alone, as written, or the two ends of a link."""
    if isinstance(given, str) and "->" in given and given not in topology.layers:
        given = read_value(given, "chain")
    if isinstance(given, Node) and given.kind == "list":
        sets = [topology.ends(end) for end in given.args[::2]]
        return [pair for index in range(len(sets) - 1) for pair in product(sets[index], sets[index + 1])]
    return [(end, None) for end in arguments.ends(topology.scope, given, topology.layers)]


def learners(topology: Topology, subject: End, options: Options) -> list[End]:
    """The layers and links of a use that `frozen` reaches: those with values of their own that the block lets learn."""
    name, incoming, use = subject.layer, topology.incoming(), topology.use_named(subject.layer)
    assert use
    layers = [topology.layers[layer] for layer in topology.layers_meant(name)]
    found = {it.name: it.options for it in layers if has_values(topology.scope, it, incoming[it.name])}
    links = (link for link in topology.links if link.options.get("name", "").startswith(f"{name}."))
    found |= {link.options["name"]: link.options for link in links if not link.weightless}
    if found and all("tie" in each for each in found.values()):
        remedy = f"set `frozen` on `{use.options.get('tie', f'{use.name}.0')}`, which holds for both"
        raise SpecError(f"`{name}` is tied, so it has no weights of its own", options.spans.get("frozen"), remedy)
    return [replace(subject, layer=key) for key in found if "tie" not in found[key] and key not in use.fixed]


def links_meant(topology: Topology, source: End, target: End | None) -> list[int]:
    """The positions of the links that a subject means; none when it means a layer."""
    if target is None:
        names = {link.options["name"]: index for index, link in enumerate(topology.links) if "name" in link.options}
        if source.layer in topology.layers:
            return []
        if source.layer not in names or source.picks:
            remedy = suggest(source.layer, [*topology.layers, *names])
            raise SpecError(f"no layer or link is named `{source}`", source.span, remedy)
        return [names[source.layer]]
    for end in (source, target):
        if end.layer not in topology.layers:
            raise no_such_layer(topology, end)

    def joins(a: End, b: End) -> bool:
        return all(
            given.layer == end.layer and given.picks in ((), end.picks) for given, end in ((source, a), (target, b))
        )

    found = [
        index
        for index, link in enumerate(topology.links)
        if joins(link.source, link.target) or (link.symmetric and joins(link.target, link.source))
    ]
    if not found:
        remedy = suggest(f"{source} -> {target}", dict.fromkeys(map(str, topology.links)))
        raise SpecError(f"there is no link `{source} -> {target}`", source.span, remedy)
    return found


def apply(topology: Topology, step: Set) -> None:
    if indices := links_meant(topology, step.source, step.target):
        for index in indices:
            link = topology.links[index]
            topology.links[index] = replace(link, options=arguments.stated(link.options.changed(step.options)))
        return
    layer = topology.layers[step.source.layer]
    changed = _for_units(topology, layer, step) if step.source.picks else step.options
    renewed = "activation" in changed and not same(changed["activation"], layer.options.get("activation"))
    options = layer.options.changed(changed, without=["learned"] if renewed else [])
    topology.layers[layer.name] = replace(layer, options=arguments.stated(options))


def _picked(topology: Topology, end: End) -> tuple[Any, tuple[int, ...], tuple[str, ...] | None]:
    """The numbers of the selected units, and their layer's shape and names."""
    shapes = infer_shapes(topology)
    shape: Any = shapes[end.layer]
    if None in shape and end.names:  # most likely a mistake in the file that would have named its units
        raise_all(Resolver(topology, topology.seed).mistakes())
    if None in shape or math.prod(shape) > MAX_PICKED:
        remedy = f"give `{end.layer}` a size, of at most {MAX_PICKED:,} units"
        raise SpecError(f"units cannot be picked from `{end.layer}{write_shape(shape)}`", end.span, remedy)
    return select(end, shape, names := shapes.names.get(end.layer)).indices().ravel(), shape, names


def _for_units(topology: Topology, layer: LayerSpec, step: Set) -> Options:
    """A change to some units, as a change to their whole layer."""
    import numpy as np

    units, shape, names = _picked(topology, step.source)
    changed = Options({}, getattr(step.options, "spans", {}))
    for option, value in step.options.items():
        old = layer.options.get(option, OPTIONS["layer"][option].default)
        if option == "off" and isinstance(value, bool):
            listed = range(math.prod(shape)) if old is True else old or []
            before = [
                n
                for it in listed
                for n in (picked(layer.name, names, [it], step.span) if isinstance(it, str) else [it])
            ]
            after = (np.union1d if value else np.setdiff1d)(np.array(before, dtype=int), units).tolist()
            changed[option] = [names[unit] if names and unit < len(names) else unit for unit in after] or False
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


def remove(topology: Topology, subject: Any) -> None:
    if not is_self_contained(topology):  # units keep their names, though the link that gave them may go
        state_names(topology, infer_shapes(topology).names)
    for written, target in subjects(topology, subject):
        source = replace(written, layer=topology.canonical(written.layer))
        gone = set(links_meant(topology, source, target))
        if not gone and source.picks:
            units, shape, _ = _picked(topology, source)
            if kept := sorted(set(range(math.prod(shape))) - set(units.tolist())):
                from netdsl.graph.resizing import resize  # it needs NumPy

                resize(topology, source.layer, kept, len(kept), topology.seed)
                continue
        if not gone:
            name = topology.layers.pop(source.layer).name
            gone = {
                index for index, link in enumerate(topology.links) if name in (link.source.layer, link.target.layer)
            }
            groups = [(group, tuple(end for end in group.layers if end.layer != name)) for group in topology.groups]
            topology.groups = [replace(group, layers=layers) for group, layers in groups if layers]
        topology.links = [link for index, link in enumerate(topology.links) if index not in gone]
