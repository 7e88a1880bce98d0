"""Trials on all the cores, each in a kernel of its own. A trial ends where it would have if they had run in turn."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from itertools import islice

from netdsl import backends
from netdsl.training.trainer import LOOK_EVERY, State, Trainer, Trial

LEAST_SECONDS = 0.2  # by a high guess; less is not worth the threads
AHEAD = 4  # trials for each thread that may run before their turn, since each one's last state waits in memory


def threads_for(trainer: Trainer, trials: int) -> int:
    """How many trials to run at once. A checkpoint and a caller who steers both need them in turn."""
    task = trainer.task
    if trials < 2 or task.checkpoint or task.steer:
        return 1
    is_long = trials * task.options["epochs"] * trainer.seconds_per_epoch > LEAST_SECONDS
    return min(trials, trainer.kernel.room_for_copies()) if is_long else 1


class ThreadedTrials:
    """Runs trials ahead of their turn. `trainer` then takes up each one's last state, and has only to score it."""

    def __init__(self, trainer: Trainer, trials: Iterable[Trial], start: State, threads: int) -> None:
        self.trainer, self.waiting, self.start, self.threads = trainer, enumerate(trials), start, threads
        self._pool, self._is_over = ThreadPoolExecutor(threads), threading.Event()
        self._running: dict[int, Future[None]] = {}
        self._states: dict[int, State] = {}  # the last good one of each trial that has begun
        machine, program = trainer.machine, trainer.kernel.program
        kernels = [backends.load(program, machine.dtype, machine.engine) for _ in range(threads)]
        self._idle = [Trainer(replace(trainer.plan, kernel=kernel)) for kernel in kernels]

    def catch_up(self, number: int, report: Callable[[], None]) -> None:
        """Wait for a trial to end, with the trainer's state following it."""
        for later, trial in islice(self.waiting, AHEAD * self.threads - len(self._running)):
            self._running[later] = self._pool.submit(self._run, later, trial)
        running, trainer, is_done = self._running.pop(number), self.trainer, False
        while not is_done:
            try:
                is_done = bool(wait([running], LOOK_EVERY).done)
            finally:
                trainer.state = self._states.get(number, trainer.state)
            trainer.load(trainer.state)
            report()
        running.result()
        self._states.pop(number, None)

    def close(self) -> None:
        self._is_over.set()
        self._pool.shutdown(cancel_futures=True)

    def _run(self, number: int, trial: Trial) -> None:
        helper = self._idle.pop()

        def publish() -> None:
            if self._is_over.is_set():
                raise CancelledError
            self._states[number] = helper.state

        try:
            helper.state = helper.fresh_state(trial.restart) if trial.restart else self.start
            helper.run(trial, publish, publish)
        finally:
            self._idle.append(helper)
