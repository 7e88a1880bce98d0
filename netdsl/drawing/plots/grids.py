"""Plots that are pictures of a matrix or a plane, from plain arrays."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import Colormap, Normalize
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from scipy.sparse import coo_array, hstack

from netdsl.drawing.plots.curves import MAX_VECTORS, scatter
from netdsl.drawing.plots.figure import MARKERS, Array, Plot, bare, shown
from netdsl.drawing.theme import series_for

LETTER = 0.065  # inches, of a tick's label
BIAS_GAP = 0.4  # cells
LEAST_CELL = 0.05  # inches
SQUARE = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])
HEXAGON = np.array([(math.sin(turn), math.cos(turn)) for turn in np.arange(6) * math.pi / 3]) / math.sqrt(3)


@dataclass(frozen=True)
class Matrix:
    title: str
    values: Any  # [to, from]: a NumPy array, or a SciPy sparse one
    rows: Sequence[str]
    columns: Sequence[str]
    bias: Array | None = None

    @cached_property
    def table(self) -> coo_array:
        """With the bias as a last column."""
        return coo_array(
            hstack([coo_array(self.values), *([] if self.bias is None else [coo_array(self.bias[:, None])])])
        )


def hinton(plot: Plot, matrices: Sequence[Matrix]) -> None:
    """A square for each weight, of an area in proportion to it. Panels are placed by hand, to share one scale."""
    theme = plot.theme
    largest = max(abs(matrix.table.data).max(initial=0) for matrix in matrices) or 1.0
    rows, columns = np.max([matrix.table.shape for matrix in matrices], axis=0)
    cell = min(0.26, 4.5 / rows, 7.5 / columns)  # inches, as are all lengths here
    places, left, top, bottom = [], 0.0, 0.7, 0.0
    for matrix in matrices:
        height, width = cell * (np.array(matrix.table.shape) + (0.2, 0.2 + BIAS_GAP * (matrix.bias is not None)))
        beside, under = (0.3 + LETTER * max(map(len, shown(names))) for names in (matrix.rows, matrix.columns))
        room = max(width, LETTER * 1.2 * len(shown([matrix.title])[0]))
        if left and left + beside + room > 9:
            left, top = 0.0, bottom + 0.3
        places.append((left + beside + (room - width) / 2, top + height, width, height))
        left, bottom = left + beside + room, max(bottom, top + height + under)
    right = max(x + width for x, _, width, _ in places)
    plot.set_layout_engine("none")
    plot.set_size_inches(right, bottom)
    for matrix, (x, y, width, height) in zip(matrices, places, strict=True):
        _squares(
            plot, plot.add_axes((x / right, 1 - y / bottom, width / right, height / bottom)), matrix, largest, cell
        )
    keys = [Patch(color=theme.positive), Patch(color=theme.negative), Patch(visible=False)]
    labels = ["positive", "negative", f"largest |w| = {largest:.3g}"]
    plot.legend(keys, labels, loc="upper center", ncols=3, handlelength=0.8, columnspacing=1.0)


def _squares(plot: Plot, axes: Axes, matrix: Matrix, largest: float, cell: float) -> None:
    theme, table, count = plot.theme, matrix.table, len(matrix.columns)
    along = np.arange(table.shape[1]) + BIAS_GAP * (np.arange(table.shape[1]) >= count)
    rows, columns, weights = (part[table.data != 0] for part in (table.row, table.col, table.data))
    # In a large sparse matrix a cell is too small to see, so the squares grow into the empty ones.
    sides = (
        0.9
        * np.sqrt(abs(weights) / largest)
        * np.clip(LEAST_CELL / cell, 1, math.sqrt(math.prod(table.shape) / max(1, table.nnz)))
    )
    squares = np.column_stack([along[columns], rows])[:, None] + sides[:, None, None] * SQUARE
    fills = np.where(weights > 0, theme.positive, theme.negative)
    axes.add_collection(PolyCollection(squares, facecolors=fills, linewidths=0, rasterized=len(rows) > MAX_VECTORS))
    bare(axes)
    axes.set(xlim=(-0.6, along[-1] + 0.6), ylim=(table.shape[0] - 0.4, -0.6))
    axes.set(title=shown([matrix.title])[0], facecolor=theme.wash(theme.link, 0.09))
    step = math.ceil(0.17 / cell)
    ticked = range(0, count - (step - 1) * (matrix.bias is not None), step)
    labels = shown(matrix.columns[index] for index in ticked)
    axes.set_xticks(
        ticked, labels, rotation=90 * (LETTER * (1 + max(map(len, labels), default=0)) > cell * step), size=8.5
    )
    axes.set_xticks(along[count:], ["bias"] * (len(along) - count), minor=True, rotation=90, size=8.5)
    axes.set_yticks(range(0, table.shape[0], step), shown(matrix.rows[::step]), size=8.5)
    axes.tick_params(which="both", length=0)


def _cells(axes: Axes, values: Array, colours: Colormap, scale: Normalize, total: int) -> ScalarMappable:
    """A matrix as sharp squares, of which the figure has `total`.

    Viewers of SVG and PDF blur a bitmap that has one pixel for each cell, so the cells are shapes or, when there are
    many, are enlarged here.
    """
    if total > MAX_VECTORS:
        return axes.imshow(values, cmap=colours, norm=scale, interpolation="nearest")
    rows, columns = (np.arange(size + 1) - 0.5 for size in values.shape)
    axes.set(aspect="equal", xlim=columns[[0, -1]], ylim=rows[[-1, 0]])
    return axes.pcolormesh(
        columns, rows, values, cmap=colours, norm=scale, edgecolors="face", linewidth=0.2, antialiased=True
    )


def fields(plot: Plot, images: Array, names: Sequence[str], signed: bool = True) -> None:
    """Images [unit, row, column] on one scale."""
    count, rows, columns = images.shape
    across = min(count, max(4, min(8, math.ceil(math.sqrt(count * rows / columns * 1.5)))))
    shape = min(3.0, max(0.25, rows / columns))
    down = math.ceil(count / across)
    across = math.ceil(count / down)
    # Placed by hand, in inches, since the layout engine takes seconds over dozens of panels.
    width, height = 0.95 * across + 0.9, (0.85 * shape + 0.28) * down
    plot.set_layout_engine("none")
    plot.set_size_inches(width, height)
    spacing = {"right": 1 - 0.9 / width, "top": 1 - 0.2 / height, "wspace": 0.12, "hspace": 0.3 / shape}
    grid = plot.add_gridspec(down, across, left=0, bottom=0, **spacing)
    panels = [plot.add_subplot(grid[index], xticks=[], yticks=[]) for index in range(count)]
    largest = float(np.nanmax(abs(images))) or 1.0
    scale = Normalize(-largest, largest) if signed else Normalize(np.nanmin(images), np.nanmax(images))
    for axes, image, name in zip(panels, images, shown(names), strict=True):
        drawn = _cells(axes, image, plot.signed if signed else plot.amounts, scale, images.size)
        axes.set_title(name, size=8.5, pad=3, y=1)
        bare(axes, plot.theme.link)
    length = min(2.2, 0.8 * height) / height
    bar = plot.add_axes((1 - 0.72 / width, (1 - length - 0.2 / height) / 2, 0.13 / width, length))
    plot.colorbar(drawn, cax=bar, label="weight").outline.set_visible(False)


def regions(
    plot: Plot,
    x: Array,
    y: Array,
    scores: Array,
    points: Array,
    truth: Array,
    axis_names: Sequence[str],
    classes: Sequence[str],
) -> None:
    """Where each class wins, from scores [y, x, class], under the examples' points and true classes."""
    (axes,) = plot.panels(1, 4.8, 4.4)
    theme, entries = plot.theme, []
    for index, (name, series) in enumerate(zip(classes, series_for(classes), strict=True)):
        lead = scores[..., index] - np.delete(scores, index, axis=-1).max(-1)
        colour = theme.nth(series)
        if lead.max() > 0:
            shade = theme.wash(colour, 0.2) if theme.coloured else theme.wash(theme.ink, (0.22, 0.0, 0.1)[series % 3])
            axes.contourf(x, y, lead, levels=[0, np.inf], colors=[shade])
        if lead.max() > 0 > lead.min():
            axes.contour(x, y, lead, levels=[0], colors=[theme.muted], linewidths=0.7)
        scatter(
            plot,
            axes,
            points[truth == index, 0],
            points[truth == index, 1],
            series,
            None if theme.coloured else theme.ink,
        )
        entries.append((Line2D([], [], color=colour, marker=MARKERS[series % len(MARKERS)], linestyle=""), name))
    across, up = shown(axis_names)
    axes.set(xlabel=across, ylabel=up, xlim=(x[0], x[-1]), ylim=(y[0], y[-1]))
    plot.key(entries)


def confusion(plot: Plot, counts: Array, classes: Sequence[str], title: str) -> None:
    """Counts [actual, predicted], shaded by their share of each actual class so that rare classes show."""
    size = len(classes)
    side = min(9.0, max(2.0, 0.42 * size))
    names = shown(classes)
    margin = 0.7 + 0.07 * max(map(len, names))
    (axes,) = plot.panels(1, side + margin, side + margin)
    shares = counts / np.maximum(1, counts.sum(1, keepdims=True))
    _cells(axes, shares, plot.amounts, Normalize(0, 1), shares.size)
    for row, column in np.argwhere(counts) if size <= 40 else ():
        ink = plot.theme.paper if shares[row, column] > 0.6 else plot.theme.ink
        axes.text(
            column, row, f"{counts[row, column]:,}", ha="center", va="center", color=ink, size=min(10, 28 * side / size)
        )
    bare(axes)
    step = math.ceil(size / 60)
    slanted: dict[str, Any] = (
        {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if 0.07 * max(map(len, names)) > side / size else {}
    )
    axes.set_xticks(range(0, size, step), names[::step], **slanted)
    axes.set_yticks(range(0, size, step), names[::step])
    axes.tick_params(length=0, labelcolor=plot.theme.ink)
    axes.set(xlabel="predicted", ylabel="actual", title=title)


def lattices(
    plot: Plot,
    places: Array,
    values: Array,
    names: Sequence[str],
    hexagonal: bool,
    hits: Mapping[str, Array] | None = None,
) -> None:
    """Values [panel, unit], as a cell at each unit's place (x, y), with a mark for its hits, by class."""
    width, height = np.ptp(places, axis=0) + 1
    inches = (4.0 if len(names) == 1 else 1.9) / max(width, height)
    panels = plot.panels(len(names), max(1.2, inches * width) + 0.9, max(0.8, inches * height) + 0.4, across=4)
    cells = list(places[:, None] + (HEXAGON if hexagonal else SQUARE))
    for axes, row, name in zip(panels, values, shown(names), strict=True):
        drawn = PolyCollection(
            cells, array=row, cmap=plot.amounts, edgecolors=plot.theme.paper, linewidths=min(1.0, 3 * inches)
        )
        drawn.set_rasterized(values.size > MAX_VECTORS)
        axes.add_collection(drawn)
        low, high = places.min(0) - 0.6, places.max(0) + 0.6
        axes.set(xlim=(low[0], high[0]), ylim=(high[1], low[1]), aspect="equal", title=name)
        bare(axes)
        plot.colorbar(drawn, ax=axes, shrink=0.8, aspect=16, ticks=MaxNLocator(4)).outline.set_visible(False)
    if hits:
        _hits(plot, panels[0], places, hits, 32 * inches)


def _hits(plot: Plot, axes: Axes, places: Array, hits: Mapping[str, Array], widest: float) -> None:
    theme, most, entries = plot.theme, max(counts.max() for counts in hits.values()), []
    for index, (name, counts) in enumerate(hits.items()):
        colour = theme.ink if index == 0 else theme.nth(index)  # the first of the series is the cells' own colour
        marker = MARKERS[index % len(MARKERS)]
        x, y = places[counts > 0].T
        areas = widest**2 * counts[counts > 0] / most
        axes.scatter(x, y, areas, colour, marker=marker, edgecolors=theme.paper, linewidths=0.5)
        entries.append((Line2D([], [], color=colour, marker=marker, linestyle=""), name))
    axes.set_xlabel(f"marks: the rows that a unit wins, up to {most:,}", size=8.5, color=theme.muted)
    plot.key(entries)


def settling(
    plot: Plot, states: Mapping[str, Array], energy: Array | None, steps: Array, step_name: str, outcome: str
) -> None:
    """For each layer a strip of states [step, row, column], over the energy at each step."""
    picked = np.unique(np.linspace(0, len(steps) - 1, 7).round().astype(int))
    heights = [max(0.3, min(1.2, 0.8 * each.shape[1] / each.shape[2])) for each in states.values()]
    heights += [1.7] * (energy is not None)
    plot.set_size_inches(max(4.4, 0.9 * len(picked) + 0.6), sum(heights) + 0.5 * len(heights))
    grid = plot.add_gridspec(len(heights), len(picked), height_ratios=heights)
    for row, (name, images) in enumerate(zip(shown(states), states.values(), strict=True)):
        scale = Normalize(min(0, images.min()), max(1, images.max()))
        for column, step in enumerate(picked):
            axes = plot.add_subplot(grid[row, column])
            _cells(axes, images[step], plot.amounts, scale, images[picked].size)
            axes.set_title("" if row else f"{step_name} {steps[step]}" if step else "start", size=8.5, pad=3)
            axes.set_ylabel(name * (len(states) > 1 and not column), rotation=0, ha="right", va="center")
            bare(axes, plot.theme.link)
    if energy is None:
        plot.supxlabel(outcome, size=8.5, color=plot.theme.muted)
        return
    axes = plot.add_subplot(grid[-1, :])
    held = "steps-post" if steps[-1] >= len(steps) else "default"  # steps that are left out changed nothing
    axes.plot(
        steps, energy, drawstyle=held, color=plot.theme.nth(0), marker="o", markersize=4, markevery=picked.tolist()
    )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axes.set(xlabel=f"{step_name} ({outcome})" if outcome else step_name, ylabel="energy")
    axes.grid(axis="y")
