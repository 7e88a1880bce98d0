"""Plots of one quantity along another, from plain arrays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from netdsl.drawing.plots.figure import DASHES, MARKERS, Array, Plot, shown, styled
from netdsl.drawing.theme import THEMES

MAX_VECTORS = 1500  # points; more are drawn as a bitmap, which keeps an SVG or a PDF small


def learning_curve(method: str, loss: Array, validation: Array) -> Plot:
    """One run's losses as a figure of their own."""
    with styled(THEMES["light"]):
        learning(plot := Plot(kind="learning"), [(method, loss, validation)])
    return plot


def learning(plot: Plot, runs: Sequence[tuple[str, Array, Array]]) -> None:
    """A panel for each run, which is a method's name, its training losses and its validation losses.

    The line passes over epochs that are masked, at which the loss was not measured.
    """
    entries: dict[str, Artist] = {}
    width = 5.2 if len(runs) == 1 else 3.6
    for axes, (method, *losses) in zip(plot.panels(len(runs), width, 3.2), runs, strict=True):
        for index, (label, loss) in enumerate(zip(("training", "validation"), losses, strict=True)):
            if len(epochs := np.flatnonzero(~np.ma.getmaskarray(loss))):
                style: dict[str, Any] = {
                    "color": plot.theme.nth(index),
                    "linestyle": DASHES[index],
                    "marker": "o" * (len(epochs) < 20),
                }
                (entries[label],) = axes.plot(epochs + 1, np.asarray(loss)[epochs], markersize=3.5, **style)
        values = np.concatenate([np.asarray(loss) for loss in losses])
        values = values[np.isfinite(values)]
        if len(values) and values.min() > 0 and values.max() > 30 * values.min():
            _logarithmic(axes)
        elif len(values) and values.min() >= 0:
            axes.set_ylim(bottom=0)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
        axes.set(xlabel=f"epoch ({method})", ylabel="loss")
        axes.grid(axis="y")
    plot.key([(line, label) for label, line in entries.items()])


def fitted(
    plot: Plot, parts: Mapping[str, tuple[Array, Array]], curve: tuple[Array, Array], across: str, names: Sequence[str]
) -> None:
    """Each part's points (x, targets), and the network's curve (x, outputs) through them."""
    entries: dict[str, Artist] = {}
    for output, axes in enumerate(plot.panels(len(names), 5.2 if len(names) == 1 else 3.6, 3.2)):
        for index, (label, (x, targets)) in enumerate(parts.items()):
            entries[label] = scatter(plot, axes, x, targets[:, output], index)
        (entries["network"],) = axes.plot(curve[0], curve[1][:, output], color=plot.theme.ink)
        axes.set(xlabel=shown([across])[0], ylabel=shown(names)[output])
    plot.key([(handle, label) for label, handle in entries.items()])


def agreement(plot: Plot, parts: Mapping[str, tuple[Array, Array]], names: Sequence[str]) -> None:
    """Each part's (targets, outputs) against each other, for a fit with too many inputs to draw as a curve."""
    entries: dict[str, Artist] = {}
    for output, (axes, name) in enumerate(zip(plot.panels(len(names), 4.0, 4.0), shown(names), strict=True)):
        for index, (label, (targets, outputs)) in enumerate(parts.items()):
            entries[label] = scatter(plot, axes, targets[:, output], outputs[:, output], index)
        limits = min(axes.get_xlim() + axes.get_ylim()), max(axes.get_xlim() + axes.get_ylim())
        axes.plot(limits, limits, color=plot.theme.muted, linewidth=0.8, zorder=0)
        axes.set(xlim=limits, ylim=limits, aspect="equal", xlabel=f"actual {name}", ylabel=f"predicted {name}")
    plot.key([(handle, label) for label, handle in entries.items()])


def forecast(
    plot: Plot,
    targets: Array,
    outputs: Array,
    starts: Mapping[str, int],
    names: Sequence[str],
    known: int,
    across: str = "step",
    times: Array | None = None,
) -> None:
    """A series and its prediction. `starts` marks where each part begins; past step `known`, it runs on its own.

    `times` has a date or a number for each of the outputs, and `across` is their name.
    """
    theme, steps = plot.theme, np.arange(len(outputs)) if times is None else times
    entries: dict[str, Artist] = {}
    for output, axes in enumerate(plot.panels(len(names), 7.0, 2.8, across=1)):
        (entries["actual"],) = axes.plot(
            steps[: len(targets)], targets[:, output], color=theme.wash(theme.link, 0.7), linewidth=2.2
        )
        (entries["predicted"],) = axes.plot(steps[:known], outputs[:known, output], color=theme.nth(0), linewidth=1.1)
        if known < len(outputs):
            free = slice(max(0, known - 1), None)
            colour = theme.negative if theme.coloured else theme.ink
            (entries["forecast"],) = axes.plot(steps[free], outputs[free, output], "--", color=colour)
        for label, start in starts.items() if len(starts) > 1 else ():
            if start:
                axes.axvline(steps[start], color=theme.muted, linewidth=0.6, linestyle=":")
            axes.text(
                steps[start], 1.01, f" {label}", transform=axes.get_xaxis_transform(), color=theme.muted, size=8.5
            )
        axes.set(xlabel=shown([across])[0], ylabel=shown(names)[output])
        axes.margins(x=0.01)
    plot.key([(line, label) for label, line in entries.items()])


def lesions(plot: Plot, errors: Mapping[str, tuple[Array, Array]], measure: str, part: str) -> None:
    """For each layer, shares of its units and the errors [share, trial] with them off: the mean, and the middle 80%."""
    (axes,) = plot.panels(1, 5.2, 3.2)
    entries = []
    for index, (name, (shares, trials)) in enumerate(errors.items()):
        colour, marker = plot.theme.nth(index), MARKERS[index % len(MARKERS)]
        axes.fill_between(shares, *np.quantile(trials, [0.1, 0.9], axis=1), color=colour, alpha=0.15, linewidth=0)
        entries.append((axes.plot(shares, trials.mean(1), color=colour, marker=marker, markersize=4)[0], name))
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    if measure == "error rate":
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    whose = f" of {shown(errors)[0]}" if len(errors) == 1 else ""
    axes.set(xlabel=f"units{whose} removed", ylabel=f"{measure} ({part})", ylim=(0, None))
    axes.grid(axis="y")
    plot.key(entries)


def importance(plot: Plot, names: Sequence[str], means: Array, deviations: Array, measure: str) -> None:
    """A bar for each input, from the top down, with a whisker of one standard deviation."""
    (axes,) = plot.panels(1, 5.2, 0.9 + 0.26 * len(names))
    places = np.arange(len(names))
    axes.barh(places, means, 0.7, xerr=deviations, color=plot.theme.nth(0), ecolor=plot.theme.muted)
    axes.axvline(0, color=plot.theme.muted, linewidth=0.8)
    axes.set_yticks(places, shown(names))
    axes.tick_params(axis="y", length=0, labelcolor=plot.theme.ink)
    axes.spines["left"].set_visible(False)
    axes.set(xlabel=measure, ylim=(len(names) - 0.4, -0.6))
    if not means.any():  # bars of no length would centre the axis on 0
        axes.set_xlim(0, 1)
    axes.grid(axis="x")


def scatter(plot: Plot, axes: Axes, x: Array, y: Array, index: int, edge: str | None = None) -> Artist:
    return axes.scatter(
        x,
        y,
        s=70 if len(x) < 10 else 22 if len(x) < 500 else 9,
        color=plot.theme.nth(index),
        marker=MARKERS[index % len(MARKERS)],
        edgecolors=edge or plot.theme.paper,
        linewidths=0.4,
        rasterized=len(x) > MAX_VECTORS,
        zorder=2,
    )


def _logarithmic(axes: Axes) -> None:
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}".replace("e-0", "e-").replace("-", "−")))
    axes.yaxis.set_minor_formatter(NullFormatter())
    low, high = axes.get_ylim()
    # Powers of ten alone could leave a short axis with a single label.
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 1000 * low else (1,), numticks=8))
