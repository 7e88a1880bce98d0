"""Numbers ready for the engine."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Examples:
    """Rows of encoded inputs and targets. The steps of a sequence are consecutive rows."""

    inputs: NDArray[Any]  # [rows, inputs]
    targets: NDArray[Any] | None = None  # [rows, outputs]; NaN is no target
    lengths: NDArray[np.int32] | None = None  # steps in each sequence; None when each row stands alone
    weights: NDArray[Any] | None = None  # [rows]: each row's share in the loss, 1 when None
    previous: NDArray[Any] | None = None  # like `targets`: their last known values, which a forecast has to beat

    def __len__(self) -> int:
        """How many rows, or sequences, there are to shuffle and batch."""
        return len(self.inputs if self.lengths is None else self.lengths)


Restore = Callable[[NDArray[Any]], Any]  # gives [rows, units] the order and form in which the inputs came
