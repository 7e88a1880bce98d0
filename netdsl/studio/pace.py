"""When training may go on, and for how many epochs."""

from __future__ import annotations

import time

FRAME = 0.05  # seconds: there is no use in looking more often
FASTEST = 1e7  # epochs a second


class Pace:
    """`speed` is in epochs a second. With None, it starts slowly enough to see, and gathers speed."""

    def __init__(self) -> None:
        self.speed: float | None = None
        self.is_running = self.is_stepping = False
        self._granted, self._since = 0, 0.0

    def run(self) -> None:
        self.is_running, self._since = True, time.monotonic() - 1 / self._speed

    def step(self) -> None:
        self.is_running, self.is_stepping = False, True

    def pause(self) -> None:
        self.is_running = self.is_stepping = False

    def wait(self) -> float | None:
        """The seconds until the next epoch is due, or None while paused."""
        if not self.is_running:
            return 0 if self.is_stepping else None
        gap = 0 if self._speed >= FASTEST else max(FRAME, 1 / self._speed)
        return max(0, self._since + gap - time.monotonic())

    def take(self) -> int:
        """The epochs that are due."""
        if not self.is_running:
            return 1
        now = time.monotonic()
        epochs = max(1, round(min(1, max(FRAME, now - self._since)) * self._speed))
        self._granted, self._since = self._granted + epochs, now
        return epochs

    @property
    def _speed(self) -> float:
        return min(FASTEST, self.speed or 4 + self._granted / 2)
