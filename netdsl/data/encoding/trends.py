"""Forecasting a series whose level does not stay put.

A network that has to give the level itself cannot give one that it never saw. So the last value goes straight to the
output, over a link that never changes, and the network learns only the change from it.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data.encoding.coding import Coding
from netdsl.data.encoding.fitting import Fitter
from netdsl.data.encoding.interface import Interface
from netdsl.data.series import in_sequences, look_ahead, step_numbers
from netdsl.errors import DataError
from netdsl.graph import Network
from netdsl.graph.declarations import End


def forecast_by_change(
    fitter: Fitter, network: Network, inputs: list[Coding], targets: list[Coding]
) -> dict[str, tuple[Coding, Coding]]:
    """The input's and target's codings of each column that is best forecast as a change from its last value."""
    options, interface, found = fitter.options, fitter.interface, {}
    stated = options.get("trend")
    as_given = options["scale"] == "none" or "levels" in options or interface.has_given_weights
    sources = {coding.name: coding for coding in inputs if coding.coding == "number"}
    for target in targets if stated or stated is None and not as_given else ():
        source = sources.get(target.name)
        if source and target.ahead and _can_link(network, interface, source, target, fitter.activations):
            rows, lengths = in_sequences(fitter.table, fitter.timeline.sequence, fitter.rows)
            values = fitter.table.numbers(target.name, rows)
            change = _as_change(source, target, values, lengths)
            if change and (stated or _drifts(values, lengths)):
                found[target.name] = replace(source, clip=()), change
                fitter.choices.append(
                    f"The level of `{target.name}` drifts, so a frozen link adds its last value to the output, "
                    "and the network learns the change; `trend=false` turns that off."
                )
    if stated and not found:
        remedy = "leave it out: it needs `ahead=`, a linear output, and a target of numbers that is also an input"
        raise DataError("`trend=true` does not apply here", fitter.span, remedy)
    return found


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


def link_last_value(network: Network, source: Coding, target: Coding) -> None:
    ends = (End(coding.layer, (coding.unit,)) for coding in (source, target))
    network.link(*ends, weights=source.scale / target.scale, frozen=True)
