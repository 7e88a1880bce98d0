"""The plots of a self-organising map, on its lattice."""

from __future__ import annotations

import numpy as np

from netdsl.drawing.plots import Unsuited, grids
from netdsl.drawing.plots.figure import Array, Plot
from netdsl.drawing.plots.study import Study
from netdsl.drawing.subject import is_map, lattice_of
from netdsl.graph.wiring import Full, Layer, Link
from netdsl.plan.rules import lattice_points

MOST_PLANES = 16


def umatrix(plot: Plot, study: Study, layer: str | None = None) -> None:
    """Dark ridges are the borders between clusters."""
    from scipy.spatial import KDTree

    found, links = _map(study, layer)
    weights = np.hstack([study.dense(link)[:, 0] for link in links])
    points = lattice_points(found.shape, lattice_of(study.model.structure)).T
    pairs = KDTree(points).query_pairs(1.01, output_type="ndarray")
    apart = np.sqrt(np.nansum((weights[pairs[:, 0]] - weights[pairs[:, 1]]) ** 2, axis=1))
    means = np.bincount(pairs.ravel(), apart.repeat(2)) / np.bincount(pairs.ravel())
    _draw(plot, study, found, means[None], ["mean distance to neighbours"])


def planes(plot: Plot, study: Study, layer: str | None = None) -> None:
    """In the units of the table's columns, where the map reads them."""
    found, links = _map(study, layer)
    codings = {(each.layer, each.unit): each for each in study.encoding.inputs if each.coding == "number"}
    names, values = [], []
    for link in links:
        source = study.wiring.layers[link.source.layer]
        for unit, weights in zip(link.source.indices().flat, study.dense(link)[:, 0].T, strict=True):
            coding = codings.get((source.name, int(unit)))
            name = study.names(source)[unit]
            names.append(f"{source.name}[{name}]" if name == str(unit) else name)
            values.append(coding.values(weights[:, None]) if coding else weights)
    _draw(plot, study, found, np.array(values[:MOST_PLANES]), names[:MOST_PLANES])
    if len(names) > MOST_PLANES:
        plot.suptitle(f"the first {MOST_PLANES} of {len(names):,} inputs", size=10)


def _map(study: Study, name: str | None) -> tuple[Layer, list[Link]]:
    for layer in [study.layer(name)] if name else study.wiring.layers.values():
        links = [link for link in study.wiring.links if link.target.layer == layer.name]
        plain = all(isinstance(link.pattern, Full) and link.target.size == layer.size for link in links)
        if links and plain and layer.size > 1 and (name or is_map(study.wiring, layer)):
            return layer, links
    raise Unsuited("the network has no map", help="name a layer (--layer) whose units all read the same inputs")


def _draw(plot: Plot, study: Study, layer: Layer, values: Array, names: list[str]) -> None:
    """A third axis makes sheets, side by side."""
    lattice = lattice_of(study.model.structure) if len(layer.shape) > 1 else "block"
    points = lattice_points(layer.shape, lattice).astype(float)
    down, across = (points[0], points[1]) if len(points) > 1 else (0 * points[0], points[0])
    sheets = np.arange(layer.size) % int(np.prod(layer.shape[2:]))
    grids.lattices(plot, np.column_stack([across + sheets * (across.max() + 2), down]), values, names, lattice == "hex")
