"""When training may go on, and for how many epochs."""

from __future__ import annotations

import time

FRAME = 0.05  # seconds: there is no use in looking more often


class Pace:
    """`speed` is in epochs a second. With None, it starts slowly enough to see, and gathers speed."""

    def __init__(self) -> None:
        self.speed: float | None = None
        self.is_running = self.is_stepping = False
        self.owed = 0  # epochs that are due, and that training has yet to take
        self._taken, self._since = 0, 0.0

    def run(self) -> None:
        self.is_running, self.owed, self._since = True, 0, time.monotonic() - 1 / self._speed

    def step(self) -> None:
        self.is_running, self.is_stepping = False, True

    def pause(self) -> None:
        self.is_running = self.is_stepping = False

    def wait(self) -> float | None:
        """The seconds until the next epoch is due, or None while paused."""
        if not self.is_running:
            return 0 if self.is_stepping else None
        self.owed = min(self.owed, int(self._speed))  # the speed may have been lowered
        return 0 if self.owed else max(0, self._since + max(FRAME, 1 / self._speed) - time.monotonic())

    def take(self, most: int) -> int:
        """The epochs to run now."""
        if not self.is_running:
            return 1
        if not self.owed:
            now = time.monotonic()
            self.owed, self._since = max(1, round(min(1, max(FRAME, now - self._since)) * self._speed)), now
        epochs = min(most, self.owed)
        self.owed, self._taken = self.owed - epochs, self._taken + epochs
        return epochs

    @property
    def _speed(self) -> float:
        return self.speed or 4 + self._taken / 2
