"""What follows each epoch: the record of its losses, and the checks of `tolerance` and `patience`."""

from __future__ import annotations

import math

import numpy as np

from netdsl.backends import Kernel
from netdsl.formula import Expr, equal, where
from netdsl.ir import Block, Buffer, add, axis, copy, loop, put, when
from netdsl.training.history import History
from netdsl.training.job import Job

MOST_AT_ONCE = 1 << 16  # epochs in one call of the kernel


class Stopping:
    """`program` runs `asked` epochs, or fewer if it is time to stop, with a row of `curves` for each."""

    def __init__(self, job: Job, epoch: Block) -> None:
        self.job, options = job, job.options
        self.asked, self.done, self.waited = (Buffer(name, integer=True) for name in ("asked", "done", "waited"))
        self.least, self.worst = Buffer("least", initial=math.inf), Buffer("worst", initial=math.inf)
        self.tolerance, self.curves = Buffer("tolerance"), Buffer("curves", (0, 2), external=True)
        self.monitors = bool(job.validation) or "patience" in options or options.get("restarts", 1) > 1
        self.best = {tensor: job.weights[tensor].like("best") for tensor in job.tensors if self.monitors}
        self.states = {buffer.name: buffer for buffer in (self.done, self.waited, self.least, job.finished.value)}
        self.states |= {f"best/{tensor.key}": buffer for tensor, buffer in self.best.items()}
        stop, halt = Buffer("stop", integer=True)[()], job.halt[()]
        turn = axis(64, where(stop + halt, 0, self.asked[()]))
        after: Block = [put(self.curves[turn, 0], job.loss), add(self.done[()], 1), add(job.epoch, 1)]
        reasons = 1.0 - (abs(job.loss) < math.inf) + job.finished
        if self.monitors:
            after += self._monitor(self.curves[turn, 1])
        if "patience" in options:
            reasons += self.waited[()] >= Buffer("patience", integer=True, initial=options["patience"])[()]
        if "tolerance" in options:
            after += job.measure(job.scored).worst_error(self.worst[()], self.tolerance[()])
            reasons += self.worst[()] <= self.tolerance[()]
        last = Buffer("last_epoch", initial=float(max(1, options["epochs"] - 1)))[()]
        body = [put(job.progress, self.done[()] / last), *job.preamble, *epoch]
        self.program = [put(stop, 0), *loop(turn, body + when(equal(halt, 0), [*after, put(stop, reasons)]))]

    def _monitor(self, record: Expr) -> Block:
        """Score today's weights, and keep them if they are the best."""
        job, loss = self.job, self.job.options.get("loss")
        score, block = job.loss, []
        if not callable(loss) and (data := job.validation or job.data).traits.targets:
            score = Buffer("score")[()]
            block = job.measure(data).mean_loss(score, loss, job.halt[()])
        better = [put(self.least[()], score), put(self.waited[()], 0)]
        better += [copy(buffer, job.weights[tensor]) for tensor, buffer in self.best.items()]
        improved = Buffer("improved")[()]
        return [
            *block,
            put(record, score),
            add(self.waited[()], 1),
            put(improved, (score < self.least[()]) * equal(job.halt[()], 0)),
            *when(improved, list(better)),
        ]

    def has_stalled(self, kernel: Kernel) -> bool:
        return bool(
            kernel[self.job.finished.value] or kernel[self.waited] >= self.job.options.get("patience", math.inf)
        )

    def restore_best(self, kernel: Kernel) -> bool:
        if found := bool(np.isfinite(kernel[self.least])):
            for tensor, buffer in self.best.items():
                kernel[self.job.weights[tensor]] = kernel[buffer]
        return found

    def reason(self, kernel: Kernel, history: History) -> str:
        options, watched = self.job.options, "validation" if self.job.validation else "training"
        if history.met:
            return f"Every output is within {np.atleast_1d(options['tolerance'])[-1]:g} of its target."
        best = f"the weights of epoch {int(kernel[self.done] - kernel[self.waited]):,} are kept"
        if kernel[self.job.finished.value]:
            reason = "More epochs could not lower the loss"
        elif self.has_stalled(kernel):
            reason = f"The {watched} loss had not improved for {options['patience']:,} epochs"
        else:
            reason = f"It ran all {history.epochs:,} epochs" if history.epochs != 1 else "It ran its one epoch"
        reason += f"; {best}." if "patience" in options else "."
        return reason + (" The tolerance was not met." if history.met is False else "")
