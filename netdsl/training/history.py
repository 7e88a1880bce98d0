"""What happened in training."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

PROGRESS_STRIP = 5  # epochs, as in Prechelt's PROBEN1 rules


def epochs_between_checks(options: Mapping[str, Any]) -> int:
    return int(options.get("check_every", PROGRESS_STRIP if "min_progress" in options else 1))


class StopReason(StrEnum):
    """Why training ended. Those that an option causes have that option's name."""

    TOLERANCE = "tolerance"
    PATIENCE = "patience"
    GENERALISATION_LOSS = "generalisation_loss"
    MIN_PROGRESS = "min_progress"
    EPOCHS = "epochs"  # all of them were run
    LIMIT = "limit"  # the network reached the size that was asked for, or the largest that was allowed
    CONVERGED = "converged"  # the method had nothing more to do
    BEST_VALIDATION = "best_validation"  # at the epoch or the size that did best on held-out rows
    NO_GAIN = "no_gain"  # new rows did not show that they improve a trained model, so it is unchanged
    INTERRUPTED = "interrupted"


@dataclass
class History:
    method: str
    options: dict[str, Any] = field(default_factory=dict)  # as run, with the defaults that were chosen
    epochs: int = 0
    # For each epoch of the run that was kept: the mean of its batches' losses, each taken before its step.
    loss: NDArray[Any] = field(default_factory=lambda: np.empty(0))
    validation: NDArray[Any] = field(default_factory=lambda: np.empty(0))  # after each epoch; empty with no such part
    reason: StopReason | None = None  # None while training is still going on
    stopped: str = ""  # the reason as a sentence, with its details
    met: bool | None = None  # whether the tolerance was met, if there was one
    restarts: int = 1  # the runs made
    seconds: float = 0.0
    notes: list[str] = field(default_factory=list)
    chosen: dict[str, float] = field(default_factory=dict)  # for each option that listed several values

    def __post_init__(self) -> None:
        self.reason = self.reason and StopReason(self.reason)  # a model file holds it as text

    def interrupted(self) -> History:
        return replace(self, reason=StopReason.INTERRUPTED, stopped="It was interrupted.")

    def curves(self) -> tuple[str, NDArray[Any], NDArray[Any]]:
        """What a plot needs. Between checks `validation` repeats an old score, which would look like overfitting."""
        scores = self.validation
        is_between = np.arange(1, len(scores) + 1) % epochs_between_checks(self.options) > 0
        is_repeated = scores == np.append(np.nan, scores)[:-1]
        return self.method, self.loss, np.ma.masked_where(is_between & is_repeated, scores)

    def _repr_svg_(self) -> Any:
        from netdsl.drawing.plots.curves import learning_curve  # Matplotlib is slow to import

        return learning_curve(*self.curves()).svg() if len(self.loss) else None
