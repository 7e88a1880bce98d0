"""Geometry: selections, the shapes of patterns and formulas, and the sizes that `_` stands for."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, cast

from netdsl.errors import SpecError, suggest
from netdsl.formula import REDUCTIONS, Expr, leaf, name
from netdsl.graph import arguments
from netdsl.graph.declarations import End, LayerSpec, LinkSpec, OpenShape, write_shape
from netdsl.graph.wiring import Full, Link, OneToOne, Pairs, Pattern, Pool, Read, Selection, Shape, Window
from netdsl.syntax import Call, Written
from netdsl.syntax.formulas import Inliner
from netdsl.syntax.options import OPTIONS
from netdsl.syntax.tree import Node
from netdsl.syntax.values import as_array

if TYPE_CHECKING:
    from netdsl.graph.network import Network

MAX_PICKED = 10**7  # units in one layer, for `off` and other options that list them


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


def no_such_layer(network: Network, end: End) -> SpecError:
    remedy = suggest(end.layer, network.layers) if network.layers else f"declare it, as in `hidden {end}[8]`"
    return SpecError(f"no layer is named `{end.layer}`", end.span, remedy)


def select(end: End, layer_shape: OpenShape) -> Selection:
    shape = closed(layer_shape)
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


def units_of(network: Network, shapes: Mapping[str, OpenShape], end: End) -> Selection:
    if end.layer not in shapes:
        raise no_such_layer(network, end)
    return select(end, shapes[end.layer])


# ---- Patterns


def field(link: LinkSpec, pattern: Call, source: Shape) -> Window | Pool:
    """Where a window or a pool lies on its source."""
    size = (source[:-1] or source) if pattern.args == ("all",) else pattern.args
    if len(size) > len(source):
        message = f"this {pattern.name} has {len(size)} axes, and `{link.source}` has {len(source)}"
        raise link.fault("pattern", message, f"give `{link.source.layer}` a shape such as `[28, 28]`")

    def per_axis(option: str, default: Any) -> Shape:
        value = pattern.kwargs.get(option, default)
        if not isinstance(value, int) and len(value) != len(size):
            message = f"`{option}` has {len(value)} numbers, and the {pattern.name} has {len(size)} axes"
            raise link.fault("pattern", message, "give one number, or one for each axis")
        return (value,) * len(size) if isinstance(value, int) else tuple(value)

    stride, dilation = per_axis("stride", size if pattern.name == "pool" else 1), per_axis("dilation", 1)
    reach = [(taps - 1) * step + 1 for taps, step in zip(size, dilation, strict=True)]
    if pattern.kwargs.get("pad") == "same":
        positions = tuple(-(-n // s) for n, s in zip(source, stride, strict=False))
        before = tuple(
            max(0, (p - 1) * s + r - n) // 2 for p, s, r, n in zip(positions, stride, reach, source, strict=False)
        )
    else:
        before = per_axis("pad", 0)
        positions = tuple((n + 2 * b - r) // s + 1 for n, b, r, s in zip(source, before, reach, stride, strict=False))
    if min(positions) < 1:
        message = (
            f"this {pattern.name} spans {write_shape(reach)}, more than `{link.source}`, which is {write_shape(source)}"
        )
        raise link.fault(
            "pattern", message, "make it smaller" + (", or add `pad=same`" if pattern.name == "window" else "")
        )
    if pattern.name == "pool":
        return Pool(size, stride, positions, pattern.kwargs.get("by", "mean"))
    return Window(size, stride, dilation, before, positions, pattern.kwargs.get("shared", True))


def geometry(link: LinkSpec, call: Call, source: Selection, target: Selection) -> tuple[Pattern, Shape]:
    """The pattern, and the shape of its weights at one delay."""
    if call.name == "one_to_one":
        if source.size != target.size:
            message = f"`one_to_one` joins equal numbers of units, and `{link}` has {source.size:,} and {target.size:,}"
            raise link.fault("pattern", message, f"change a size, or write `{target.layer}[_]`")
        return OneToOne(), (target.size,)
    if call.name == "pairs":
        sides = [as_array(side) for side in call.args]
        for side, units, end in zip(sides, (source, target), (link.source, link.target), strict=True):
            if len(wrong := side[(side < 0) | (side >= units.size) | (side != side.round())]):
                remedy = f"its units count from 0 to {units.size - 1:,}"
                raise link.fault("pattern", f"`{end}` has no unit {wrong[0]:g}", remedy)
        return Pairs(*(side.astype("int64") for side in sides)), sides[0].shape
    if call.name not in ("window", "pool"):
        return Full(), (target.size, source.size)
    pattern = field(link, call, source.shape)
    axes, places = len(pattern.size), math.prod(pattern.positions)
    channels = math.prod(source.shape[axes:])
    pooling = isinstance(pattern, Pool)
    if (places > 1 and target.shape[:axes] != pattern.positions) or (pooling and target.size != places * channels):
        needed = (*pattern.positions * (places > 1), *(source.shape[axes:] if pooling else target.shape[axes:])) or (1,)
        message = f"this {call.name} gives {write_shape(needed)}, and `{link.target}` is {write_shape(target.shape)}"
        raise link.fault("pattern", message, "change that shape, or write `_` for a size that should follow")
    if isinstance(pattern, Pool):
        return pattern, (channels,)
    return pattern, (*pattern.positions * (not pattern.shared), target.size // places, *pattern.size, channels)


def connections(link: Link) -> int:  # until drawing/ and report/ have switched
    return link.connections


# ---- Formulas


def layer_formula(
    network: Network,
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
            delay = network.scope.option(OPTIONS["link"]["delay"], steps)
            if node.kind not in ("name", "text", "selection") or not isinstance(delay, int):
                raise SpecError("`@` takes a layer and a number of steps", steps.span, "write it like `c@1`")
        return leaf(Read(units(arguments.selection(network.scope, node)), delay))

    assert layer.formula
    visible = {word: value for word, value in names.items() if word not in network.layers}
    return Inliner("formula", network.scope.definitions, visible, read, learn)(layer.formula)


def broadcast(layer: LayerSpec, a: Shape, b: Shape) -> Shape:
    pairs = list(zip_longest(reversed(a), reversed(b), fillvalue=1))
    if any(m != n and 1 not in (m, n) for m, n in pairs):
        message = f"the formula of `{layer.name}` mixes the shapes {write_shape(a)} and {write_shape(b)}"
        raise SpecError(message, layer.span, "sizes must be equal or 1, from the last axis back")
    return tuple(max(pair) for pair in reversed(pairs))


def formula_shape(layer: LayerSpec, expr: Expr) -> Shape:
    if expr.op == "leaf":
        return tuple(expr.value.units.shape if isinstance(expr.value, Read) else expr.value.shape)
    shape: Shape = ()
    for arg in expr.args:
        shape = broadcast(layer, shape, formula_shape(layer, arg))
    return () if expr.op in REDUCTIONS else shape


# ---- Inference


def infer_shapes(network: Network) -> dict[str, OpenShape]:
    """Fill each `_` that a window, a pool, a `one_to_one` link or a formula settles. Mistakes leave it open."""
    shapes = {word: layer.shape for word, layer in network.layers.items()}
    pending: dict[str, list[LinkSpec]] = {word: [] for word, shape in shapes.items() if None in shape}
    for link in filter(sizes_target, _with_tied_patterns(network.links)):
        pending.get(link.target.layer, []).append(link)
    while True:
        before = len(pending)
        for word, links in list(pending.items()):
            if shape := next(filter(None, _inferences(network, network.layers[word], links, shapes)), None):
                shapes[word] = shape
                del pending[word]
        if len(pending) == before:
            return shapes


def _with_tied_patterns(links: list[LinkSpec]) -> Iterator[LinkSpec]:
    lent = {link.options["name"]: link.pattern for link in links if "name" in link.options}
    for link in links:
        borrows = link.options.get("tie") in lent and "pattern" not in link.options
        yield replace(link, options=link.options.changed({"pattern": lent[link.options["tie"]]})) if borrows else link


def sizes_target(link: LinkSpec) -> bool:
    return link.pattern.name in ("window", "pool", "one_to_one") and not link.target.picks


def _inferences(
    network: Network, layer: LayerSpec, links: list[LinkSpec], shapes: Mapping[str, OpenShape]
) -> Iterator[Shape | None]:
    def following(known: Shape) -> Shape | None:
        if len(known) != len(layer.shape):
            return filled(layer.shape, math.prod(known))
        return tuple(given or size for given, size in zip(layer.shape, known, strict=True))

    def units(end: End) -> Selection:
        return Selection.whole(end.layer, (1,)) if end.layer == layer.name else units_of(network, shapes, end)

    with suppress(Open, SpecError):
        if layer.formula:
            expr = layer_formula(network, layer, units, {"temperature": name("_")}, lambda node: name("_"))
            yield following(formula_shape(layer, expr) or (1,))
    for link in links:
        with suppress(Open, SpecError):
            source = units_of(network, shapes, link.source).shape
            if link.pattern.name == "one_to_one":
                yield following(source)
                continue
            pattern = field(link, link.pattern, source)
            channels = (source if isinstance(pattern, Pool) else layer.shape)[len(pattern.size) :]
            yield following(pattern.positions + closed(channels))
