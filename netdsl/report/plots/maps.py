"""The plots of a self-organising map, on its lattice."""

from __future__ import annotations

import numpy as np

from netdsl.data.examples import Examples
from netdsl.drawing.drawn_network import is_map
from netdsl.drawing.plots import grids, spaces
from netdsl.drawing.plots.figure import Array, Plot
from netdsl.errors import Error, suggest
from netdsl.graph.patterns import Full
from netdsl.graph.wiring import Layer, Link
from netdsl.plan.maps import lattice_points, maps_of
from netdsl.report.context import ModelContext, Unsuited
from netdsl.runtime.maps import EXAMPLE, survey

MAX_PLANES = 16
MAX_POINTS = 5000


def umatrix(plot: Plot, context: ModelContext, layer: str | None = None) -> None:
    """Dark ridges are the borders between clusters. Dots show where the examples fall, if there are any."""
    found, _ = _map(context, layer)
    nothing = Examples(np.zeros((1, sum(each.size for each in context.wiring.inputs)), context.machine.dtype))
    covered = survey(context.machine, next(iter(context.parts.values()), nothing), found.name, context.lattice)
    hits = _by_class(context, found, covered.hits.ravel()) if context.parts else None
    _draw(plot, context, found, covered.u_matrix.reshape(1, -1), ["mean distance to neighbours"], hits)


def planes(plot: Plot, context: ModelContext, layer: str | None = None) -> None:
    """In the units of the table's columns, where the map reads them."""
    found, links = _map(context, layer)
    codings = {(each.layer, each.unit): each for each in context.encoding.inputs if each.coding == "number"}
    names, values = [], []
    for link in links:
        source = context.wiring.layers[link.source.layer]
        for unit, weights in zip(link.source.indices().flat, context.dense(link)[:, 0].T, strict=True):
            coding = codings.get((source.name, int(unit)))
            name = context.names(source)[unit]
            names.append(f"{source.name}[{name}]" if name == str(unit) else name)
            values.append(coding.values(weights[:, None]) if coding else weights)
    _draw(plot, context, found, np.array(values[:MAX_PLANES]), names[:MAX_PLANES])
    if len(names) > MAX_PLANES:
        plot.suptitle(f"the first {MAX_PLANES} of {len(names):,} inputs", size=10)


def unfolding(
    plot: Plot, context: ModelContext, layer: str | None = None, x: str | None = None, y: str | None = None
) -> None:
    """The map's centres in the plane of two inputs, by default the first two, each joined to its neighbours."""
    from scipy.spatial import KDTree  # slow to import, and no other plot needs it

    found, links = _map(context, layer)
    read = {
        (link.source.layer, int(unit)): weights
        for link in links
        for unit, weights in zip(link.source.indices().flat, context.dense(link)[:, 0].T, strict=True)
    }
    numbers = {it.name: it for it in context.encoding.inputs if it.coding == "number" and (it.layer, it.unit) in read}
    if len(numbers) < 2:
        raise Unsuited("the map does not read two numeric inputs", help="plot `planes`")
    for name in x, y:
        if name is not None and name not in numbers:
            raise Error(f"the map reads no numeric input `{name}`", help=suggest(name, numbers))
    spare = (name for name in numbers if name not in (x, y))
    axes = [numbers[name or next(spare)] for name in (x, y)]
    centres = np.column_stack([coding.values(read[coding.layer, coding.unit][:, None]) for coding in axes])
    rows = next((part.inputs[:: len(part.inputs) // MAX_POINTS + 1] for part in context.parts.values()), None)
    points = np.empty((0, 2))
    if rows is not None:
        points = np.column_stack([coding.values(rows[:, context.encoding.units(coding)]) for coding in axes])
    reach = 1.01 if is_map(context.wiring, found) else 0  # prototypes that merely compete have no neighbours
    neighbours = KDTree(lattice_points(found.shape, context.lattice).T).query_pairs(reach, output_type="ndarray")
    spaces.unfolding(plot, centres, neighbours, points, [coding.name for coding in axes])


def _by_class(context: ModelContext, layer: Layer, hits: Array) -> dict[str, Array]:
    """The hits of the units that answer each class, where the map is labelled."""
    coding = context.encoding.targets[0]
    onward = [
        link for link in context.wiring.links if (link.source.layer, link.target.layer) == (layer.name, coding.layer)
    ]
    if (
        coding.coding != "one_hot"
        or len(onward) != 1
        or onward[0].index_map.choice
        or (onward[0].source.size, onward[0].target.size) != (layer.size, coding.size)
    ):
        return {"": hits}
    bias = context.wiring.layers[coding.layer].bias
    nets = np.nan_to_num(context.dense(onward[0])[:, 0]).T + (context.machine.read(bias).ravel() if bias else 0)
    return {str(label): hits * (nets.argmax(axis=1) == place) for place, label in enumerate(coding.labels)}


def _map(context: ModelContext, name: str | None) -> tuple[Layer, list[Link]]:
    for layer in maps_of(context.wiring):
        links = [link for link in context.wiring.links if link.target.layer == layer.name]
        plain = all(isinstance(link.pattern, Full) and link.target.size == layer.size for link in links)
        if plain and layer.size > 1 and (name is None or context.layer(name) is layer):
            return layer, links
    raise Unsuited(f"`{name}` is not a map" if name else "the network has no map", help=f"a map is, say, {EXAMPLE}")


def _draw(
    plot: Plot,
    context: ModelContext,
    layer: Layer,
    values: Array,
    names: list[str],
    hits: dict[str, Array] | None = None,
) -> None:
    """A third axis makes sheets, side by side."""
    lattice = context.lattice if len(layer.shape) > 1 else "block"
    points = lattice_points(layer.shape, lattice).astype(float)
    down, across = (points[0], points[1]) if len(points) > 1 else (0 * points[0], points[0])
    sheets = np.arange(layer.size) % int(np.prod(layer.shape[2:]))
    grids.lattices(
        plot, np.column_stack([across + sheets * (across.max() + 2), down]), values, names, lattice == "hex", hits
    )
