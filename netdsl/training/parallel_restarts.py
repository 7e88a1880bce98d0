"""Restarts side by side in the vector lanes, which one run of a tiny network leaves idle."""

from __future__ import annotations

import time
from collections.abc import Callable

import numpy as np

from netdsl.ir.copies import Copies
from netdsl.runtime.interrupts import run_interruptibly
from netdsl.training.trainer import LOOK_EVERY, State, Trainer

LANES, EPOCHS_AT_ONCE = 16, 4096
LARGEST = 400  # weights times the rows in a batch: with more, one run fills the lanes by itself
LEAST_STEPS = 2_000_000  # fewer take less time than compiling a second program


def are_worthwhile(trainer: Trainer) -> bool:
    """Whether the trials differ only in their starting weights, and are tiny and long enough to gain by it."""
    task, job, options, wiring = trainer.task, trainer.job, trainer.options, trainer.machine.wiring
    if task.method not in ("sgd", "adam") or task.checkpoint or task.steer or job.folds or job.choices:
        return False
    rows, runs = job.data.rows, options.get("restarts", 1)
    batch = rows if options["batch"] == "all" else min(rows, options["batch"])
    is_tiny = trainer.machine.vector.values.size * batch <= LARGEST and not (wiring.memory or wiring.settles)
    return bool(is_tiny and runs > 2 and runs * options["epochs"] * rows >= LEAST_STEPS * batch)


class Lanes:
    """Carries each restart from its state in `starts` to its first reason to stop. They share one order of the rows."""

    def __init__(self, trainer: Trainer, starts: dict[int, State]) -> None:
        self.trainer, self.starts, job, stopping = trainer, list(starts.values()), trainer.job, trainer.stopping
        self.counter = job.epoch.value
        separate = {key: buffer for part in trainer.plan.buffers for key, buffer in part.items()}
        del separate[self.counter.name]
        copies = Copies(stopping.program, [*separate.values(), job.backoff, stopping.asked, stopping.curves], LANES)
        self.kernel = kernel = trainer.machine.load(copies.body)
        trainer.plan.fill(kernel)
        kernel[job.order], kernel[job.seed] = trainer.kernel[job.order], trainer.seed(max(starts))
        kernel[self.counter] = self.starts[0].memory[self.counter.name]
        kernel[stopping.tolerance] = trainer.tolerances[0] if trainer.tolerances.size else 0
        kernel[copies.buffers[stopping.curves]] = np.zeros((EPOCHS_AT_ONCE, 2, LANES), kernel.dtype)
        self.wide = {buffer: kernel[wide] for buffer, wide in copies.buffers.items()}  # each with a last axis of lanes
        self.views = {key: self.wide[buffer] for key, buffer in separate.items()}
        for lane, (restart, start) in enumerate(starts.items()):
            self.wide[job.backoff][lane] = trainer.options.get("backoff", 1) ** restart
            for key, array in start.arrays.items():
                if key in self.views:
                    self.views[key][..., lane] = array
        self.curves = [[start.curves] for start in self.starts]

    def run(self, tick: Callable[[], None]) -> None:
        trainer, stopping, wide = self.trainer, self.trainer.stopping, self.wide
        done, most = wide[trainer.job.done.value], trainer.options["epochs"]
        going = np.arange(LANES) < len(self.starts)
        count, seconds_per_epoch = 1, trainer.seconds_per_epoch * LANES
        while going.any():
            wide[stopping.asked][:] = np.minimum(count, most - done) * going
            before, started = done.copy(), time.perf_counter()
            run_interruptibly(self.kernel, count * seconds_per_epoch, tick)
            seconds_per_epoch = (time.perf_counter() - started + 1e-9) / count
            count = int(max(1, min(EPOCHS_AT_ONCE, 32 * count, LOOK_EVERY / seconds_per_epoch)))
            for lane, curve in enumerate(self.curves):
                curve.append(wide[stopping.curves][: done[lane] - before[lane], :, lane].copy())
            going &= (wide[stopping.stop] == 0) & (done < most)
            if trainer.tolerances.size:  # the first run to meet them all makes the later ones needless
                going &= (wide[stopping.worst] <= trainer.tolerances.min()).cumsum() == 0
            tick()

    def states(self) -> list[State]:
        """How far each has come. One that diverged is left at its start, so that its last finite epoch is found."""
        trainer, states = self.trainer, []
        for lane, start in enumerate(self.starts):
            curves = np.concatenate(self.curves[lane])
            arrays = {key: view[..., lane] for key, view in self.views.items()}
            arrays[trainer.job.done.value.name] = np.array(len(curves))
            arrays[self.counter.name] = start.memory[self.counter.name] + len(curves)
            worst = self.wide[trainer.stopping.worst][lane]
            states.append(trainer.extended(trainer.with_arrays(start, arrays), curves, worst) or start)
        return states
