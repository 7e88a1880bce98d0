"""Numbers ready for the engine."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

_BY_ROW = "inputs", "targets", "unclipped", "weights", "previous", "ranks", "times"


@dataclass(frozen=True, eq=False)
class Examples:
    """Rows of encoded inputs and targets. The steps of a sequence are consecutive rows."""

    inputs: NDArray[Any]  # [rows, inputs]
    targets: NDArray[Any] | None = None  # [rows, outputs]; NaN is no target
    lengths: NDArray[np.int32] | None = None  # steps in each sequence; None when each row stands alone
    weights: NDArray[Any] | None = None  # [rows]: each row's share in the loss, 1 when None
    previous: NDArray[Any] | None = None  # like `targets`: their last known values, which a forecast has to beat
    ranks: NDArray[Any] | None = None  # [rows]: the order of the split; rows that must stay together share a rank
    times: NDArray[Any] | None = None  # [rows]: in a series, the date or time of each row's targets
    unseen_by: NDArray[Any] | None = None  # where a model has learnt these held-out rows: its parameters from before
    unclipped: NDArray[Any] | None = None  # where outliers among `targets` were clipped: the targets as they were

    def __len__(self) -> int:
        """How many rows, or sequences, there are to shuffle and batch."""
        return len(self.inputs if self.lengths is None else self.lengths)

    def __add__(self, other: Examples) -> Examples:
        pairs = {name: (getattr(self, name), getattr(other, name)) for name in (*_BY_ROW, "lengths")}
        whole = {name: np.concatenate(pair) for name, pair in pairs.items() if all(it is not None for it in pair)}
        return Examples(**whole)

    @property
    def has_target(self) -> NDArray[np.bool_]:
        """For each row, whether any of its targets is known."""
        return np.zeros(len(self.inputs), bool) if self.targets is None else np.asarray(~np.isnan(self.targets).all(1))

    def as_given(self) -> Examples:
        """With the targets that a reported score or an interval is measured against."""
        return self if self.unclipped is None else replace(self, targets=self.unclipped, unclipped=None)

    def where(self, chosen: NDArray[np.bool_]) -> Examples:
        """Those of the rows, or sequences, that are marked."""
        rows = chosen if self.lengths is None else chosen.repeat(self.lengths)
        arrays = {name: array[rows] for name in _BY_ROW if (array := getattr(self, name)) is not None}
        return Examples(**arrays, lengths=None if self.lengths is None else self.lengths[chosen])


def with_learnt_joined(parts: Mapping[str, Examples | None]) -> dict[str, Any]:
    """The parts, with the validation part joined to the training part if the model has since learnt it."""
    train, validation = parts.get("train"), parts.get("validation")
    if train and validation and validation.unseen_by is not None:
        return {**parts, "train": train + validation, "validation": None}
    return dict(parts)


Restore = Callable[[NDArray[Any]], Any]  # gives [rows, units] the order and form in which the inputs came
