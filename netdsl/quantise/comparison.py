"""How far an integer program is from the real one, and where it first departs from it."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.ir import written
from netdsl.quantise.fixed_point import INFINITE
from netdsl.quantise.steps import Runner, Steps

MOST_TRACED = 10_000_000  # values that are kept to find the layer at fault
LEAST_SPREAD = 0.02  # of their size: values that hardly vary are judged as if they varied this much


def difference(found: NDArray[Any], wanted: NDArray[Any]) -> float:
    """The mean absolute difference between rows of values, as a share of how much those wanted vary."""
    spread = max(np.abs(wanted - wanted.mean(axis=0)).mean(), LEAST_SPREAD * np.abs(wanted).mean())
    return float(np.abs(found - wanted).mean() / (spread or 1.0))


def first_inexact(
    real: Steps,
    rows: NDArray[Any],
    integer: Steps,
    counts: NDArray[Any],
    starts: NDArray[Any],
    engine: str,
    most: float,
) -> str | None:
    """The first layer with a buffer whose `difference` is more than `most`."""
    forms = {buffer: form for buffer, form in integer.forms.items() if isinstance(buffer.family, str)}
    count = MOST_TRACED // (1 + sum(buffer.size for buffer in forms)) + 1
    reals = Runner(real, engine, forms).trace(rows[:count], starts[:count])
    integers = Runner(integer, engine, [buffer for buffer, _ in forms.values()]).trace(counts[:count], starts[:count])
    for buffer in written(real.step):
        if buffer in forms:
            found = np.ldexp(integers[forms[buffer][0]], -forms[buffer][1])
            if difference(found, np.where(np.abs(reals[buffer]) < INFINITE, reals[buffer], found)) > most:
                return str(buffer.family)
    return None
