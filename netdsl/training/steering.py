"""How a caller paces a run and reaches into it, as the studio does. A run that is only paced keeps its result."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol


class Controls(Protocol):
    """A run that is between two epochs, whose current weights are in its kernel and not in the model."""

    def lending_weights(self) -> AbstractContextManager[None]:
        """Within this the model has the current weights, and the run goes on from any change to them."""

    def scale_rate(self, factor: float) -> bool:
        """Make the rate this multiple of the stated one. False if the method has no rate to change."""


# It is called whenever training could pause, with the epochs that would run next, and gives how many of them may.
# It gets no controls before a method starts, nor between the rounds of one that builds its units outside the model.
Steer = Callable[[Controls | None, int], int]
