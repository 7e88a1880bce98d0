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
from netdsl.data.encoding.numbers import TRENDING, linear_share
from netdsl.data.series import in_sequences, look_ahead, step_numbers
from netdsl.errors import DataError
from netdsl.graph import Network
from netdsl.graph.declarations import End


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
    as_given = options["scale"] == "none" or "levels" in options or fitter.interface.has_given_weights
    as_given |= fitter.interface.keeps_its_form
    sources = {coding.name: coding for coding in inputs if coding.coding == "number" or "trend" in coding.calendar}
    for target in targets if fitter.roles.targets and (stated or stated is None and not as_given) else ():
        source = sources.get(target.name if target.ahead else timeline.column or "")
        if not (source and _can_link(network, fitter.interface, source, target, fitter.activations)):
            continue
        rows, lengths = in_sequences(table, timeline.sequence, fitter.rows)
        values = table.numbers(target.name, rows)
        if not target.ahead:
            if stated or linear_share(values, source.numbers(table, rows)) > TRENDING:
                links.append(TrendLink(source, target))
        elif (stated or _drifts(values, lengths)) and (change := _as_change(source, target, values, lengths)):
            links.append(TrendLink(replace(source, clip=()), change))
    if stated and not links:
        remedy = "leave it out: it needs a linear output, and as an input either the time or, with `ahead=`, the target"
        raise DataError("`trend=true` does not apply here", fitter.span, remedy)
    return links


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


def _drifts(values: NDArray[Any], lengths: NDArray[Any]) -> bool:
    """Whether the slow movement of the level makes up most of the variance, as it does not in cycles or noise."""
    known, steps = ~np.isnan(values), step_numbers(lengths)
    stretches = (np.cumsum(steps % max(math.isqrt(int(lengths.max())), 3) == 0) - 1)[known]
    means = np.bincount(stretches, values[known]) / np.maximum(np.bincount(stretches), 1)
    return bool(means[stretches].var() > values[known].var() / 2)


def _as_change(source: Coding, target: Coding, values: NDArray[Any], lengths: NDArray[Any]) -> Coding | None:
    """The target, scaled so that what is left to learn beside the link has mean 0 and a size of about 1."""
    changes = look_ahead(values, lengths, target.ahead) - values
    changes = changes[~np.isnan(changes)]
    if not changes.any():
        return None
    return replace(
        target, centre=source.centre + float(changes.mean()), scale=math.sqrt(np.square(changes).mean()), clip=()
    )
