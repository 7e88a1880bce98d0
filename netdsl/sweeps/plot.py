"""A sweep's scores along the first of its names, with a series for each combination of the others."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from netdsl.drawing.plots.figure import DASHES, MARKERS, Plot, shown, styled
from netdsl.drawing.theme import theme_named
from netdsl.sweeps.ranking import Setting


def plot(ranking: Sequence[Setting], theme: str) -> Plot:
    best = ranking[0]
    varied = [name for name in best.values if len({str(each.values[name]) for each in ranking}) > 1]
    along, others = varied[0] if varied else "", varied[1:]
    ticks = sorted({str(each.values.get(along, "")) for each in ranking}, key=_order)
    series: dict[str, dict[int, Setting]] = {}
    for each in sorted(ranking, key=lambda each: [_order(each.values[name]) for name in (*others, *varied[:1])]):
        label = ", ".join(f"{name}={each.values[name]}" for name in others)
        series.setdefault(label, {})[ticks.index(str(each.values.get(along, "")))] = each
    ordered = all(_order(tick)[0] < math.inf for tick in ticks)  # lines suit numbers, and not names

    with styled(colours := theme_named(theme)):
        figure = Plot(colours, "sweep")
        (axes,) = figure.panels(1, min(12, max(5.2, 0.7 * len(ticks))), 3.4)
        entries = []
        for index, (label, settings) in enumerate(series.items()):
            colour, shift = colours.nth(index), 0.3 * ((index + 0.5) / len(series) - 0.5)
            places, means = [tick + shift for tick in settings], [each.mean for each in settings.values()]
            axes.errorbar(places, means, [each.spread for each in settings.values()], fmt="none", color=colour, lw=1)
            dashes, marker = DASHES[index % len(DASHES)] if ordered else "", MARKERS[index % len(MARKERS)]
            (line,) = axes.plot(places, means, color=colour, linestyle=dashes, marker=marker, markersize=5)
            lost = not any(each.finished for each in settings.values())
            entries += [(line, label + " (no run finished)" * lost)] if label else []
            for place, each in zip(places, settings.values(), strict=True):
                axes.scatter([place] * len(each.scores), each.scores, 9, colour, alpha=0.35, linewidths=0)
                if each is best:
                    ring = axes.scatter(place, each.mean, 170, "none", edgecolors=colours.ink, zorder=3)
        axes.set_xticks(range(len(ticks)), shown(ticks), rotation=30 * (max(map(len, ticks)) > 10))
        part = "training" if best.part == "train" else best.part
        axes.set(xlabel=shown([along])[0], ylabel=f"{part} {best.metric}", xlim=(-0.5, len(ticks) - 0.5))
        axes.grid(axis="y")
        figure.key([*entries, (ring, "winner")])
    return figure


def _order(value: Any) -> tuple[float, str]:
    with suppress(TypeError, ValueError):
        return float(value), ""
    return math.inf, str(value)
