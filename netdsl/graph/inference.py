"""The sizes that `_` stands for, as they follow from links, formulas and the names of units."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from netdsl.errors import SpecError
from netdsl.formula import ACROSS, ARRAY_OPERATIONS, Expr
from netdsl.formula import name as variable
from netdsl.graph.declarations import End, LayerSpec, LinkSpec, OpenShape
from netdsl.graph.names import Namer, Shapes
from netdsl.graph.shapes import Open, closed, filled, fitted_formula, layer_formula, side, stated_shape, units_of
from netdsl.graph.topology import Topology
from netdsl.graph.wiring import Read, Selection, Shape
from netdsl.syntax.formulas import NAMES


class _WatchedShapes(Shapes):
    """Notes each shape that is looked up."""

    seen: dict[str, OpenShape]

    def __getitem__(self, name: str) -> OpenShape:
        self.seen[name] = shape = super().__getitem__(name)
        return shape


def infer_shapes(topology: Topology) -> Shapes:
    """Fill each `_` that follows from a link's pattern, from a formula or from names. Mistakes leave it open."""
    shapes = _WatchedShapes({name: layer.shape or (None,) for name, layer in topology.layers.items()})
    shapes.seen = {}
    namer = Namer(topology, shapes, partial(_read_unit_by_unit, topology))
    pending: dict[str, list[LinkSpec]] = {name: [] for name, shape in shapes.items() if None in shape}
    for link in _with_tied_patterns(topology.links):
        if link.sizes_target:
            pending.get(link.target.layer, []).append(link)
    stuck = False
    # A layer is tried again only when a shape that it looked at has changed, or a deep network would take minutes.
    failures: dict[tuple[str, bool], dict[str, OpenShape]] = {}
    while pending:
        before = len(pending)
        for name, links in list(pending.items()):
            if (name, stuck) in failures and failures[name, stuck].items() <= shapes.items():
                continue
            layer, shapes.seen = topology.layers[name], {}
            if shape := next(filter(None, _inferences(topology, layer, links, shapes, stuck)), None):
                shapes[name], stuck = shape, False
                del pending[name]
            else:
                failures[name, stuck], shapes.seen = shapes.seen, {}
        if len(pending) == before and namer.advance():
            failures.clear()
            pending = {name: links for name, links in pending.items() if None in shapes[name]}
        elif len(pending) == before:
            if stuck or any(topology.layers[name].role in ("input", "visible") for name in pending):
                break
            stuck = True
    # An output that states no shape does not take one from the data.
    alone = (name for name in pending if not topology.layers[name].shape)
    shapes.update({name: (1,) for name in alone if topology.layers[name].role != "hidden"})
    while namer.advance():
        pass
    return shapes


def _read_unit_by_unit(topology: Topology, layer: LayerSpec) -> list[End]:
    """What a layer's formula reads with each unit staying in its place, as `tanh(v)` does and `mean(v)` does not."""
    ends: dict[Selection, End] = {}

    def units(end: End) -> Selection:
        ends[stand_in := Selection.whole(str(end), (1,))] = end
        return stand_in

    def reads(node: Expr) -> list[End]:
        if node.op == "size" or (node.op in ARRAY_OPERATIONS and node.op not in ACROSS):
            return []
        return [ends[node.value.units]] if isinstance(node.value, Read) else [e for a in node.args for e in reads(a)]

    with suppress(SpecError):
        if layer.equation:
            unknown = variable("_")
            names = dict.fromkeys(NAMES["activation"], unknown)
            return list(dict.fromkeys(reads(layer_formula(topology, layer, units, names, lambda _: unknown))))
    return []


def _with_tied_patterns(links: list[LinkSpec]) -> Iterator[LinkSpec]:
    lent = {link.options["name"]: link.pattern for link in links if "name" in link.options}
    for link in links:
        borrows = link.options.get("tie") in lent and "pattern" not in link.options
        yield replace(link, options=link.options.changed({"pattern": lent[link.options["tie"]]})) if borrows else link


def _inferences(
    topology: Topology, layer: LayerSpec, links: list[LinkSpec], shapes: Shapes, stuck: bool
) -> Iterator[Shape | None]:
    """With `stuck`, formula layers that wait on each other round a cycle take each other to be single units."""

    def following(known: Shape) -> Shape | None:
        if not layer.shape:
            return known
        if len(known) != len(layer.shape):
            return filled(layer.shape, math.prod(known))
        return tuple(given or size for given, size in zip(layer.shape, known, strict=True))

    def units(end: End) -> Selection:
        waits = stuck and end.layer in shapes and not topology.layers[end.layer].shape and None in shapes[end.layer]
        return Selection.whole(end.layer, (1,)) if waits or end.layer == layer.name else units_of(topology, shapes, end)

    try:
        layer = replace(layer, shape=stated_shape(topology, layer, shapes))
    except (Open, SpecError):
        return
    if layer.shape and None not in layer.shape:
        yield closed(layer.shape)
    with suppress(Open, SpecError):
        if layer.equation:
            unknown = variable("_")
            expr = layer_formula(topology, layer, units, dict.fromkeys(NAMES["activation"], unknown), lambda _: unknown)
            yield following(fitted_formula(layer, expr, layer.shape)[1] or (1,))
    for link in links:
        with suppress(Open, SpecError):
            pattern = link.pattern_class(link.pattern, side(link.source, units_of(topology, shapes, link.source)))
            yield following(closed(tuple(pattern.target_shape(layer.shape))))
