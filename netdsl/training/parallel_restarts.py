"""Restarts side by side in the vector lanes, which one run of a tiny network leaves idle."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

import numpy as np

from netdsl.ir.copies import Copies
from netdsl.runtime.interrupts import run_interruptibly

if TYPE_CHECKING:
    from collections.abc import Callable

    from netdsl.training.epochs import Arrays, Epochs

LANES, EPOCHS_AT_ONCE = 16, 4096
LARGEST = 400  # weights times the rows in a batch: with more, one run fills the lanes by itself
LEAST_STEPS = 2_000_000  # fewer take less time than compiling a second program


def are_worthwhile(epochs: Epochs) -> bool:
    task, options, wiring = epochs.task, epochs.options, epochs.machine.wiring
    if task.method not in ("sgd", "adam") or task.checkpoint or epochs.job.folds or wiring.memory or wiring.settles:
        return False
    rows, runs = epochs.job.data.rows, options.get("restarts", 1)
    batch = rows if options["batch"] == "all" else min(rows, options["batch"])
    is_tiny = epochs.machine.vector.values.size * batch <= LARGEST
    return bool(is_tiny and runs > 2 and runs * options["epochs"] * rows >= LEAST_STEPS * batch)


class HeadStarts:
    """Carries each run as far as its first reason to stop. They share one order of the examples."""

    def __init__(self, epochs: Epochs, starts: list[Arrays], seed: int) -> None:
        self.epochs, self.starts, job, stopping = epochs, starts, epochs.job, epochs.stopping
        self.counter = job.epoch.value
        separate = {key: buffer for key, buffer in epochs.buffers.items() if buffer is not self.counter}
        copies = Copies(stopping.program, [*separate.values(), job.backoff, stopping.asked, stopping.curves], LANES)
        self.kernel = kernel = epochs.machine.load(copies.body)
        epochs.machine.pack(kernel, job.weights)
        for data in job.datasets:
            data.bind(kernel)
        kernel[job.order], kernel[job.seed] = epochs.kernel[job.order], seed
        kernel[self.counter] = starts[0][self.counter.name]
        kernel[stopping.tolerance] = epochs.tolerances[0] if epochs.tolerances.size else 0
        kernel[copies.buffers[stopping.curves]] = np.zeros((EPOCHS_AT_ONCE, 2, LANES), kernel.dtype)
        self.wide = {buffer: kernel[wide] for buffer, wide in copies.buffers.items()}
        self.views = {key: self.wide[buffer] for key, buffer in separate.items()}
        for lane, start in enumerate(starts):
            self.wide[job.backoff][lane] = epochs.options.get("backoff", 1) ** int(start["run"])
            for key, view in self.views.items():
                view[..., lane] = start[key]
        self.curves = [[start["curves"]] for start in starts]

    def run(self, tick: Callable[[], None]) -> None:
        epochs, stopping, wide = self.epochs, self.epochs.stopping, self.wide
        done, most = wide[epochs.job.done.value], epochs.options["epochs"]
        going = np.arange(LANES) < len(self.starts)
        count, seconds_each = 1, epochs.seconds_each * LANES
        while going.any():
            wide[stopping.asked][:] = np.minimum(count, most - done) * going
            before, started = done.copy(), time.perf_counter()
            run_interruptibly(self.kernel, count * seconds_each, tick)
            seconds_each = (time.perf_counter() - started + 1e-9) / count
            count = int(max(1, min(EPOCHS_AT_ONCE, 32 * count, 0.1 / seconds_each)))
            for lane, curve in enumerate(self.curves):
                curve.append(wide[stopping.curves][: done[lane] - before[lane], :, lane].copy())
            going &= (wide[stopping.stop] == 0) & (done < most)
            if epochs.tolerances.size:  # the first run to meet them all makes the later ones needless
                going &= (wide[stopping.worst] <= epochs.tolerances.min()).cumsum() == 0
            tick()

    def state(self, lane: int) -> Arrays:
        """How far a run has come. One that diverged is left at its start, so that its last finite epoch is found."""
        start, curves, epochs = self.starts[lane], np.concatenate(self.curves[lane]), self.epochs
        state = start | {key: view[..., lane].copy() for key, view in self.views.items()}
        if not all(np.isfinite(array).all() for array in (curves[:, 0], *(state[key] for key in epochs.learned))):
            return start
        met = np.full((self.wide[epochs.stopping.worst][lane] <= epochs.tolerances).cumprod().sum(), len(curves))
        state[epochs.job.done.value.name] = np.array(len(curves))
        return state | {"curves": curves, "met": met, self.counter.name: start[self.counter.name] + len(curves)}
