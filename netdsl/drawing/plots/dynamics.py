"""Plots of what a recurrent layer does over time, from plain arrays. Values are [step, unit]."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle
from matplotlib.ticker import MaxNLocator

from netdsl.drawing.plots.curves import MAX_VECTORS, scatter
from netdsl.drawing.plots.figure import Array, Plot, shown

MOST_NAMED_ROWS = 40


def traces(plot: Plot, times: Array, values: Array, names: Sequence[str], across: str, title: str) -> None:
    """A strip for each unit, all on one scale."""
    plot.set_size_inches(6.5, 1.2 + 0.5 * len(names))
    strips = plot.subplots(len(names), sharex=True, sharey=True, squeeze=False)[:, 0]
    for axes, name, trace in zip(strips, shown(names), values.T, strict=True):
        axes.plot(times, trace, color=plot.theme.nth(0), linewidth=1.2, marker="." * (len(times) < 3))
        axes.set_ylabel(name, rotation=0, ha="right", va="center")
        axes.yaxis.set_major_locator(MaxNLocator(2, min_n_ticks=2))
        axes.tick_params(labelsize=8)
        axes.tick_params(bottom=axes is strips[-1])
        axes.spines["bottom"].set_visible(axes is strips[-1])
        axes.grid(axis="y")
        axes.margins(x=0.01, y=0.15)
    strips[0].set_title(title)
    strips[-1].set_xlabel(across)


def raster(plot: Plot, times: Array, spikes: Array, names: Sequence[str], across: str, title: str) -> None:
    """A tick for each spike, over the number of units that fire at each step."""
    height = float(np.clip(0.16 * len(names), 0.8, 3.6))
    plot.set_size_inches(6.5, height + 1.7)
    axes, below = plot.subplots(2, sharex=True, height_ratios=[height, 0.7])
    steps, units = spikes.nonzero()
    tick, is_many = float(np.clip(58 * height / len(names), 1.2, 9)), len(steps) > MAX_VECTORS
    axes.scatter(times[steps], units, tick**2, plot.theme.ink, marker="|", linewidths=1.2, rasterized=is_many)
    axes.set(ylim=(len(names) - 0.4, -0.6), ylabel="unit", title=title)
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    if len(names) <= MOST_NAMED_ROWS and not all(map(str.isdecimal, names)):
        axes.set_yticks(range(len(names)), shown(names), size=7)
    below.plot(times, np.count_nonzero(spikes, axis=1), color=plot.theme.nth(0), linewidth=1, drawstyle="steps-mid")
    below.set(xlabel=across, ylabel="firing", ylim=(0, None))
    below.yaxis.set_major_locator(MaxNLocator(2, integer=True))
    below.margins(x=0.02)


def trajectories(plot: Plot, paths: Sequence[Array], names: Sequence[str], title: str) -> None:
    """Each path is [step, 2]. It starts at a ring and ends at a dot."""
    (axes,) = plot.panels(1, 4.8, 4.6)
    for index, path in enumerate(paths):
        colour = plot.theme.nth(index)
        axes.plot(*path.T, color=colour, linewidth=1.2 if len(path) < 500 else 0.6, rasterized=len(path) > MAX_VECTORS)
        (start,) = axes.plot(*path[0], "o", color=colour, markerfacecolor=plot.theme.paper, markersize=6)
        (end,) = axes.plot(*path[-1], "o", color=colour, markersize=6)
    axes.set(xlabel=shown(names)[0], ylabel=shown(names)[1], title=title)
    plot.key([(start, "first step"), (end, "last step")])


def eigenvalues(plot: Plot, spectra: Mapping[str, Array]) -> None:
    """A panel for each title, with the unit circle."""
    for axes, (title, values) in zip(plot.panels(len(spectra), 3.9, 4.3), spectra.items(), strict=True):
        _complex_plane(plot, axes, 1.12 * max(1.0, abs(values).max()))
        scatter(plot, axes, values.real, values.imag, 0)
        axes.set_title(f"{title}\nspectral radius {abs(values).max():.3g}")


def _complex_plane(plot: Plot, axes: Axes, reach: float) -> None:
    axes.add_patch(Circle((0, 0), 1, fill=False, color=plot.theme.muted, linewidth=0.8, linestyle="--"))
    for line in axes.axhline, axes.axvline:
        line(0, color=plot.theme.wash(plot.theme.link, 0.3), linewidth=0.6, zorder=0)
    axes.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal", xlabel="real part", ylabel="imaginary part")
