"""The units that a selection picks, and the shape that a layer's formula gives."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import cast

from netdsl.errors import SpecError, suggest
from netdsl.formula import Expr, const, leaf
from netdsl.formula import name as variable
from netdsl.formula.shapes import broadcast, shaped
from netdsl.graph import arguments
from netdsl.graph.declarations import End, LayerSpec, OpenShape, write_shape
from netdsl.graph.names import Shapes, picked
from netdsl.graph.patterns import Side
from netdsl.graph.topology import Topology
from netdsl.graph.wiring import Read, Selection, Shape, with_reversed_reads
from netdsl.syntax import Written
from netdsl.syntax.blocks import library
from netdsl.syntax.formulas import Inliner
from netdsl.syntax.options import OPTIONS
from netdsl.syntax.tree import Node

MAX_PICKED = 10**7  # units in one layer, for `off` and other options that list them
_TRUTH = {"true": const(1.0), "false": const(0.0)}


class Open(Exception):
    """Something depends on a size that is not known yet."""


def closed(shape: OpenShape) -> Shape:
    if None in shape:
        raise Open
    return cast(Shape, shape)


def filled(shape: OpenShape, units: int) -> Shape | None:
    """The shape with its one `_` chosen to make so many units, if that is possible."""
    size, left = divmod(units, math.prod(filter(None, shape)))
    return tuple(given or size for given in shape) if size > 0 and not left and shape.count(None) == 1 else None


def no_such_layer(topology: Topology, end: End) -> SpecError:
    if end.layer in topology.aliases:  # only when it is named before the use of its block
        message = f"`{end.layer}` is the result of its block"
        return SpecError(message, end.span, f"write `{topology.aliases[end.layer]}`")
    remedy = suggest(end.layer, topology.layers) if topology.layers else f"declare it, as in `hidden {end}[8]`"
    return SpecError(f"no layer is named `{end.layer}`", end.span, remedy)


def select(end: End, layer_shape: OpenShape, names: Sequence[str] | None = None) -> Selection:
    shape = closed(layer_shape)
    if end.names:
        units = picked(end.layer, names, end.names, end.span)
        return Selection(end.layer, shape, (units,), (len(units),))
    declared = f"`{end.layer}` has the shape {write_shape(shape)}"
    if len(end.picks) > len(shape):
        raise SpecError(f"`{end}` has more indices than its layer has axes", end.span, declared)
    ranges, kept = [], []
    for size, pick in zip_longest(shape, end.picks):
        if isinstance(pick, int):
            if not -size <= pick < size:
                raise SpecError(f"`{end}` lies outside its layer", end.span, f"{declared}, and indices count from 0")
            ranges.append(range(pick % size, pick % size + 1))
        else:
            ranges.append(range(size)[slice(*pick or (None,))])
            kept.append(len(ranges[-1]))
    if 0 in kept:
        raise SpecError(f"`{end}` selects no unit", end.span, f"{declared}, and a slice stops before its end")
    return Selection(end.layer, shape, tuple(ranges), tuple(kept) or (1,))


def units_of(topology: Topology, shapes: Shapes, end: End) -> Selection:
    if end.layer not in shapes:
        raise no_such_layer(topology, end)
    return select(end, shapes[end.layer], shapes.names.get(end.layer))


def side(end: End, units: Selection) -> Side:
    return Side(units.shape, end.layer, str(end))


# ---- Formulas


def layer_formula(
    topology: Topology,
    layer: LayerSpec,
    units: Callable[[End], Selection],
    names: Mapping[str, Expr],
    learn: Callable[[Node], Expr],
) -> Written:
    """A formula layer's formula, over `Read` leaves."""

    def read(node: Node) -> Expr:
        delay = 0
        if node.kind == "operation":
            node, steps = node.args
            delay = topology.scope.option(OPTIONS["link"]["delay"], steps)
            if node.kind not in ("name", "text", "selection") or not isinstance(delay, int):
                raise SpecError("`@` takes a layer and a number of steps", steps.span, "write it like `c@1`")
        return leaf(Read(units(arguments.selection(topology.scope, node)), delay))

    formula = layer.equation
    assert formula
    visible = {name: value for name, value in (_TRUTH | dict(names)).items() if name not in topology.layers}
    blocks = {*topology.scope.blocks, *library()}
    visible |= {} if layer.formula else {"net": variable("net")}
    return Inliner("formula", topology.scope.definitions, visible, read, learn, blocks)(formula)


def fitted_formula(layer: LayerSpec, formula: Written, units: OpenShape) -> tuple[Written, Shape]:
    """The formula with its sizes and axes checked against the layers that it reads; and the shape that it gives."""

    def shape_of_leaf(node: Expr) -> Shape:
        if node.op == "name":
            return closed(units) if node.value == "net" else ()
        return tuple(node.value.units.shape if isinstance(node.value, Read) else node.value.shape)

    try:
        expr, shape = shaped(with_reversed_reads(formula), shape_of_leaf)
        broadcast(shape, () if None in units else closed(units))
    except SpecError as fault:
        raise SpecError(f"the formula of `{layer.name}` {fault.message}", layer.span, fault.help) from None
    return Written(expr, formula.text), shape


def constant(topology: Topology, layer: LayerSpec, shapes: Shapes) -> Expr:
    """A layer's formula, which comes to a constant if it reads nothing but sizes."""

    def units(end: End) -> Selection:
        return units_of(topology, shapes, replace(end, layer=topology.canonical(end.layer)))

    return fitted_formula(layer, layer_formula(topology, layer, units, {}, lambda _: variable("_")), ())[0]


def stated_shape(topology: Topology, layer: LayerSpec, shapes: Shapes) -> OpenShape:
    """The layer's shape as written, with a number for each size that is a formula of other layers' sizes."""

    def worked_out(size: Node) -> int:
        value = constant(topology, replace(layer, formula=size), shapes)
        if value.op != "const" or not 1 <= value.value <= arguments.MAX_UNITS or value.value % 1:
            found = f"{value.value:g}" if value.op == "const" else "not a constant"
            raise SpecError(f"this size of `{layer.name}` is {found}", size.span, "a size is a whole number above 0")
        return int(value.value)

    return tuple(worked_out(size) if size else given for given, size in zip_longest(layer.shape, layer.sizes))
