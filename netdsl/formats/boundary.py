"""What an export does between the user's numbers and the network's units."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from netdsl import data
from netdsl.data.encoding.coding import Coding
from netdsl.data.reading.cells import MISSING

if TYPE_CHECKING:
    from netdsl.runtime import Machine


class Boundary:
    """Arrays with a value for each unit of the input or the output vector.

    An input unit is `(value - centres) / scales - residues`. The centres fit in a float32, and the residues hold what
    that rounded away, which matters for a column such as a year. A unit that is NaN takes its `fills`, unless the
    network has run for `lags` steps and forecasts it: then it takes `gains * output[sources] + offsets` from that
    many steps ago. A lag of 0 means no forecast.
    """

    def __init__(self, machine: Machine) -> None:
        self.encoding = encoding = data.Encoding.of(machine.structure)
        exact, self.scales = encoding.scaling("input")
        self.centres = exact.astype(np.float32).astype(float)
        self.residues = (exact - self.centres) / self.scales
        self.residues[abs(self.residues) < np.finfo(machine.dtype).eps] = 0
        self.output_centres, self.output_scales = encoding.scaling("target")
        self.fills = np.full(len(exact), np.nan)
        for coding in encoding.columns:
            if coding.role == "input":
                self.fills[encoding.units(coding)] = _missing(coding)
        self.lags, self.sources = np.zeros((2, len(exact)), int)
        self.gains, self.offsets = np.zeros((2, len(exact)))
        for unit, *link in encoding.feedback:
            at = int(unit)
            self.sources[at], self.lags[at], self.gains[at], self.offsets[at] = link
        self.longest_lag = int(self.lags.max(initial=0))


def _missing(coding: Coding) -> NDArray[Any] | float:
    """The units of an input column whose cell is missing."""
    low, high = coding.levels
    if coding.coding == "one_hot":
        return np.array([high if label == MISSING else low for label in coding.categories])
    if coding.coding == "flag":
        return dict(zip(coding.categories, coding.levels, strict=True)).get(MISSING, (low + high) / 2)
    if coding.fill is None:
        return np.nan
    if coding.coding == "number":
        return (float(coding.fill) - coding.centre) / coding.scale
    return np.asarray(low + (high - low) * (float(coding.fill) // 2.0 ** np.arange(coding.bits)[::-1] % 2))
