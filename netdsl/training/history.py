"""What happened in training."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass
class History:
    method: str
    options: dict[str, Any] = field(default_factory=dict)  # as run, with the defaults that were chosen
    epochs: int = 0
    # For each epoch of the run that was kept: the mean of its batches' losses, each taken before its step.
    loss: NDArray[Any] = field(default_factory=lambda: np.empty(0))
    validation: NDArray[Any] = field(default_factory=lambda: np.empty(0))  # after each epoch; empty with no such part
    stopped: str = ""  # why, as a sentence
    met: bool | None = None  # whether the tolerance was met, if there was one
    restarts: int = 1  # the runs made
    seconds: float = 0.0
    notes: list[str] = field(default_factory=list)
    chosen: dict[str, float] = field(default_factory=dict)  # for each option that listed several values

    def _repr_svg_(self) -> Any:
        from netdsl.drawing.plots.curves import learning_curve  # Matplotlib is slow to import

        return learning_curve(self.method, self.loss, self.validation).svg() if len(self.loss) else None
