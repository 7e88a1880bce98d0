"""How many threads to train on, found by trial.

Threads that meet every few microseconds can be slower than one alone, when their cores share no cache or are busy with
other work. That cannot be known in advance, and it changes. The results are the same on any number of threads.
"""

from __future__ import annotations

from collections import deque

TRIAL_SECONDS = 0.004  # long enough to repay starting the threads and filling their caches
TRIAL_SHARE = 0.03  # of the time, which goes to trying other counts
CLEAR_GAIN = 0.9  # a count must take less than this share of the time, since timings are noisy


class ThreadTuner:
    """It keeps to one count of threads, and now and then tries half or twice as many for a few epochs."""

    def __init__(self) -> None:
        self.most = self.chosen = self.current = 1
        self._paces: deque[float] = deque(maxlen=2)  # seconds for each epoch of the chosen count's last runs
        self._saved, self._trials = 0.0, 0  # seconds that may be spent on trials, and how many there have been

    def begin(self, epochs: int, most: int) -> int:
        """Set `current` for the next run, and give how many of the epochs that run should take."""
        if most != self.most:
            self.most = self.chosen = most
            self._paces.clear()
        self.current = self.chosen
        if most == 1 or not self._paces or self._saved < max(TRIAL_SECONDS, pace := min(self._paces)):
            return epochs
        others = sorted({-(-self.chosen // 2), min(most, 2 * self.chosen)} - {self.chosen})
        self.current, self._trials = others[self._trials % len(others)], self._trials + 1
        return min(epochs, 1 + int(TRIAL_SECONDS / pace))

    def end(self, epochs: int, seconds: float) -> None:
        pace = seconds / max(1, epochs)
        if self.current == self.chosen:
            self._paces.append(pace)
            self._saved += TRIAL_SHARE * seconds
            return
        self._saved = min(0.0, self._saved - seconds)
        if pace < CLEAR_GAIN * min(self._paces):
            self.chosen = self.current
            self._paces.clear()
            self._paces.append(pace)
