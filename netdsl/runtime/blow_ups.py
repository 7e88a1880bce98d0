"""The error for a run in continuous time whose states stopped being finite numbers."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.errors import Error
from netdsl.graph.units import unit_name
from netdsl.graph.wiring import Wiring


class BlowUp(Error):
    """A state became infinite or NaN."""


def blow_up(wiring: Wiring, states: NDArray[Any], inputs: NDArray[Any], steps: int, place: str = "") -> Error:
    """`states` are the values of `wiring.states` after so many steps, and `inputs` the sum of those steps' inputs."""
    units = [(layer, unit) for layer in wiring.states for unit in range(layer.size)]
    # Infinity comes first, and then spreads to the other units as NaN.
    first = int(np.argmax(np.isinf(states) if np.isinf(states).any() else np.isnan(states)))
    layer, unit = units[first]
    assert layer.integration
    dt = layer.integration.dt
    time = steps * dt.value if dt.op == "const" else inputs[wiring.time_steps[dt.value.units.layer]]
    return BlowUp(
        f"the run blew up: `{unit_name(layer, unit)}` is {states[first]} by time {time:.6g}{place}",
        layer.span,
        f"if its true solution is bounded, take smaller steps, as in `integrate {layer.name}: "
        f"steps={10 * layer.integration.steps}`, or use `by=exponential`",
    )


def first_blow_up(wiring: Wiring, states: NDArray[Any], inputs: NDArray[Any], firsts: NDArray[Any]) -> Error:
    """From the states and inputs at every row of some sequences, which begin at the rows `firsts`."""
    row = int(np.isfinite(states).all(axis=1).argmin())
    sequence = int(firsts.searchsorted(row, "right")) - 1
    steps = row - int(firsts[sequence]) + 1
    place = f", at step {steps - 1}" + f" of sequence {sequence}" * (len(firsts) > 2)
    return blow_up(wiring, states[row], inputs[row + 1 - steps : row + 1].sum(axis=0, dtype=float), steps, place)
