"""Predicting a target whose level does not stay put.

Hidden units flatten out beyond the values that they have met, so a network alone cannot follow a trend into the future.
One more link, straight from an input to the output, can. In a series it is frozen and carries the last value, so that
the network learns only the change. In a table of dated rows it carries the time, and learns the slope.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data.encoding.coding import Coding
from netdsl.data.encoding.fitting import Fitter
from netdsl.data.encoding.interface import Interface
from netdsl.data.encoding.lookups import free_name
from netdsl.data.encoding.numbers import TRENDING, linear_share
from netdsl.data.series.sequences import in_sequences, look_ahead, step_numbers
from netdsl.errors import DataError
from netdsl.graph import Network
from netdsl.graph.declarations import End
from netdsl.graph.expansion import find_block
from netdsl.graph.steps import Set, Train
from netdsl.reading.table import quoted
from netdsl.syntax.blocks import library_block
from netdsl.syntax.writer import write_name


@dataclass(frozen=True)
class TrendLink:
    """A link to add, and the codings that its two ends need."""

    source: Coding
    target: Coding

    @property
    def carries_last_value(self) -> bool:
        return self.source.name == self.target.name

    def add_to(self, network: Network) -> None:
        ends = (End(coding.layer, (coding.unit,)) for coding in (self.source, self.target))
        frozen: dict[str, Any] = {"weights": self.source.scale / self.target.scale, "frozen": True}
        network.link(*ends, **frozen if self.carries_last_value else {})

    def describe(self) -> str:
        how = f"a link from `{self.source.name}` straight to the output learns its trend"
        if self.carries_last_value:
            how = "a frozen link adds its last value to the output, and the network learns the change"
        return f"The level of `{self.target.name}` drifts, so {how}; `trend=false` turns that off."


def trend_links(fitter: Fitter, network: Network, inputs: list[Coding], targets: list[Coding]) -> list[TrendLink]:
    """A link for each target that drifts."""
    options, timeline, table, links = fitter.options, fitter.timeline, fitter.table, []
    stated = options.get("trend")
    sources = {coding.name: coding for coding in inputs if coding.coding == "number" or "trend" in coding.calendar}
    for target in targets if _may_follow_trends(fitter) else ():
        source = sources.get(target.name if target.ahead else timeline.column or "")
        if not (source and _can_link(network, fitter.interface, source, target, fitter.activations)):
            continue
        rows, lengths = in_sequences(table, timeline.sequence, fitter.rows)
        values = target.logged(table.numbers(target.name, rows))
        if not target.ahead:
            if stated or linear_share(values, source.numbers(table, rows)) > TRENDING:
                links.append(TrendLink(source, target))
        elif (stated or drifts(values, lengths)) and (change := _as_change(source, target, values, lengths)):
            links.append(TrendLink(replace(source, clip=()), change))
    if stated and not links:
        remedy = "leave it out: it needs a linear output, and as an input either the time or, with `ahead=`, the target"
        raise DataError("`trend=true` does not apply here", fitter.span, remedy)
    return links


def _may_follow_trends(fitter: Fitter) -> bool:
    options, interface = fitter.options, fitter.interface
    as_given = options["scale"] == "none" or "levels" in options or interface.has_given_weights
    stated = options.get("trend")
    return bool(fitter.roles.targets and (not (as_given or interface.keeps_its_form) if stated is None else stated))


def learn_from_changes(fitter: Fitter, network: Network, inputs: list[Coding], links: list[TrendLink]) -> list[str]:
    """Under default training, start at the last value, and let the other links read changes in place of levels.

    A network finds patterns in any level that drifts, and they fail once it leaves the range of the training rows.
    Training then has a forecast to beat, and keeps it unless held-out rows show a gain. It returns what it did.
    """
    outputs = {link.target.layer for link in links if link.carries_last_value}
    is_stated = any(isinstance(step, Set) or isinstance(step, Train) and step.method for step in network.steps)
    if not outputs or is_stated or find_block(network.scope, "difference") is not library_block("difference"):
        return []
    carried = {link.source for link in links}
    gains = {coding: change_gain(fitter, coding, always=coding in carried) for coding in inputs}
    own = [place for place, link in enumerate(network.links) if link.options.keys() <= {"delay"}]
    changed = []
    for layer in dict.fromkeys(coding.layer for coding, gain in gains.items() if gain):
        readers = [place for place in own if network.links[place].source.layer == layer]
        if readers and len(network.shapes[layer]) == 1:
            units = [gain for coding, gain in gains.items() if coding.layer == layer for _ in range(coding.size)]
            name, kept = free_name(network, f"{layer}_change"), [int(not gain) for gain in units]
            network.hidden(name, formula=f"difference({write_name(layer)}, {units}, {kept})")
            for place in readers:
                link = network.links[place]
                network.links[place] = replace(link, source=replace(link.source, layer=name))
            changed += [coding.name for coding, gain in gains.items() if gain and coding.layer == layer]
    for place in own:
        if (link := network.links[place]).target.layer in outputs and "init" not in network.options:
            network.links[place] = replace(link, options=link.options.changed({"init": 0}))
    return [f"The network reads {quoted(changed)} by the change from step to step, and not by the level."] * bool(
        changed
    )


def change_gain(fitter: Fitter, coding: Coding, always: bool = False) -> float:
    """The factor that gives the changes of an input's unit a size of about 1. It is 0 for a level that stays put."""
    if coding.coding != "number" or coding.layer in fitter.interface.indices:
        return 0
    values, lengths = fitter.series(coding.name)
    values = coding.logged(values)
    changes = look_ahead(values, lengths, 1) - values
    changes = changes[~np.isnan(changes)]
    if not (changes.any() and (always or drifts(values, lengths))):
        return 0
    return float(f"{coding.scale / math.sqrt(np.square(changes).mean()):.3g}")


def _can_link(
    network: Network, interface: Interface, source: Coding, target: Coding, activations: dict[str, str]
) -> bool:
    """Whether a link from the input would add its value to the target's. `activations` are those still to be set."""
    output = next(layer for layer in interface.outputs if layer.name == target.layer)
    is_linear = output.is_unbounded if output.activation else activations[output.name] == "linear"
    are_flat = all(len(network.shapes[coding.layer]) == 1 for coding in (source, target))
    return (
        target.coding == "number"
        and is_linear
        and are_flat
        and not (output.visible or network.layers[output.name].formula)
    )


def drifts(values: NDArray[Any], lengths: NDArray[Any]) -> bool:
    """Whether the slow movement of the level makes up most of the variance, as it does not in cycles or noise."""
    known, steps = ~np.isnan(values), step_numbers(lengths)
    stretches = (np.cumsum(steps % max(math.isqrt(int(lengths.max())), 3) == 0) - 1)[known]
    means = np.bincount(stretches, values[known]) / np.maximum(np.bincount(stretches), 1)
    return bool(known.any() and means[stretches].var() > values[known].var() / 2)


def _as_change(source: Coding, target: Coding, values: NDArray[Any], lengths: NDArray[Any]) -> Coding | None:
    """The target, scaled so that what is left to learn beside the link has mean 0 and a size of about 1."""
    changes = look_ahead(values, lengths, target.ahead) - values
    changes = changes[~np.isnan(changes)]
    if not changes.any():
        return None
    return replace(
        target, centre=source.centre + float(changes.mean()), scale=math.sqrt(np.square(changes).mean()), clip=()
    )
