"""Plots of a network's hidden units over the space of its inputs, from plain arrays."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.collections import LineCollection

from netdsl.drawing.plots.curves import MAX_VECTORS
from netdsl.drawing.plots.figure import DASHES, Array, Plot, bare, shown

GAP = 0.1, 0.34  # between tiles, across and down, as a share of a tile: a name stands above each


def response_maps(plot: Plot, maps: Mapping[str, Array], axis_names: Sequence[str]) -> None:
    """A tile [y, x] for each named unit, with values from -1 to 1. They make one image, which is quick to draw."""
    side, across = len(next(iter(maps.values()))), math.ceil(math.sqrt(1.6 * len(maps)))
    down = math.ceil(len(maps) / across)
    across = math.ceil(len(maps) / down)
    width, height = (round(side * (1 + gap)) for gap in GAP)
    (axes,) = plot.panels(1, max(3.4, 0.85 * across), 0.3 + max(1.25, 0.85 * height / width) * down)
    mosaic = np.full((down * height, across * width), np.nan)
    for place, (name, tile) in enumerate(zip(shown(maps), maps.values(), strict=True)):
        top, left = (place // across + 1) * height - side, place % across * width
        mosaic[top : top + side, left : left + side] = tile[::-1]
        corners = np.array([(0, 0), (side, 0), (side, side), (0, side), (0, 0)]) + (left - 0.5, top - 0.5)
        axes.plot(*corners.T, color=plot.theme.link, linewidth=0.6, clip_on=False)
        axes.text(left + side / 2, top - 0.06 * side, name, ha="center", va="bottom", size=9)
    axes.imshow(mosaic, cmap=plot.signed, vmin=-1, vmax=1, interpolation="bilinear")
    bare(axes)
    key = "\nblue is positive, orange is negative" if plot.theme.coloured else ""
    axes.set_xlabel("{} across, {} up".format(*shown(axis_names)) + key, size=8.5, color=plot.theme.muted)


def response_curves(plot: Plot, x: Array, curves: Mapping[str, Array], across: str) -> None:
    """Each named unit's value along one input."""
    (axes,) = plot.panels(1, 5.2, 3.2)
    entries = []
    for index, (name, values) in enumerate(curves.items()):
        dashes = DASHES[index // len(plot.theme.series) % len(DASHES)]
        entries.append((axes.plot(x, values, color=plot.theme.nth(index), linestyle=dashes)[0], name))
    axes.set(xlabel=shown([across])[0], ylabel="activation")
    plot.key(entries if len(entries) <= 12 else [])


def unfolding(plot: Plot, centres: Array, neighbours: Array, points: Array, axis_names: Sequence[str]) -> None:
    """A map's centres [unit, 2], with a line for each pair of neighbours, over the examples' points."""
    (axes,) = plot.panels(1, 4.6, 4.2)
    theme = plot.theme
    faint = theme.wash(theme.link, 0.55)
    axes.scatter(points[:, 0], points[:, 1], s=9, color=faint, linewidths=0, rasterized=len(points) > MAX_VECTORS)
    axes.add_collection(LineCollection(list(centres[neighbours]), colors=theme.positive, linewidths=1.1))
    size = 26 if len(centres) < 200 else 6
    axes.scatter(centres[:, 0], centres[:, 1], s=size, color=theme.positive, edgecolors=theme.paper, zorder=3)
    across, up = shown(axis_names)
    axes.set(xlabel=across, ylabel=up)
