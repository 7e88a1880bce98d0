"""What follows each epoch: the record of its losses, and the checks that may end the run."""

from __future__ import annotations

import math

import numpy as np

from netdsl.backends import Kernel
from netdsl.formula import Expr, call, const, equal, where
from netdsl.ir import HALT, Block, Buffer, add, axis, copy, loop, put, when
from netdsl.training.history import History, StopReason, epochs_between_checks
from netdsl.training.job import Job

MOST_AT_ONCE = 1 << 16  # epochs in one call of the kernel
# The options that end a run early and go back to its best weights, each with its reason.
EARLY = {
    "patience": "The {watched} loss had not improved for {value:,} epochs",
    "generalisation_loss": "The {watched} loss had risen {value:g}% above its lowest",
    "min_progress": "The training loss had all but stopped falling",
}


class Stopping:
    """`program` runs `asked` epochs, or fewer if it is time to stop, with a row of `curves` for each."""

    def __init__(self, job: Job, epoch: Block) -> None:
        self.job, options = job, job.options
        self.asked, self.tolerance = Buffer("asked", integer=True), Buffer("tolerance")
        self.curves = Buffer("curves", (0, 2), external=True)
        self.least, self.worst, self.score = (job.local(name, initial=math.inf) for name in ("least", "worst", "score"))
        self.best_epoch = job.local("best_epoch", integer=True)
        self.early = {name: job.local(f"stopped/{name}") for name in EARLY if name in options}
        self.validates = not job.task.has_python_loss and bool(job.validation)
        self.monitors = self.validates or bool(self.early) or options.get("restarts", 1) > 1
        self.best = {tensor: job.weights[tensor].like("best") for tensor in job.tensors if self.monitors}
        job.trial_buffers |= {f"best/{tensor.key}": buffer for tensor, buffer in self.best.items()}
        self.epochs = Buffer("epochs", integer=True)[()]

        self.is_judged = Buffer("is_judged")  # 0 when no rows are held out of a cross-validation
        self.stop = Buffer("stop", integer=True)
        stop = self.stop[()]
        turn = axis(64, where(stop + HALT, 0, self.asked[()]))
        after: Block = [put(self.curves[turn, 0], job.loss), add(job.done, 1), add(job.epoch, 1)]
        reasons = 1.0 - (abs(job.loss) < math.inf) + job.finished + sum(flag[()] for flag in self.early.values())
        if self.monitors or "check_every" in options:
            after += [
                *when(self.is_judged[()] if job.folds else const(1.0), self._checks()),
                put(self.curves[turn, 1], self.score[()]),
            ]
        if "tolerance" in options:
            after += self._worst_error()
            reasons += self.worst[()] <= self.tolerance[()]
        progress = put(job.progress, job.done / call("max", 1.0, self.epochs - 1.0))
        body = [progress, *job.preamble, *epoch, *when(equal(HALT, 0), [*after, put(stop, reasons)])]
        self.program = [put(stop, 0), *loop(turn, body)]

    def _worst_error(self) -> Block:
        job = self.job
        if job.task.has_python_loss:  # it has no outputs and targets, so the loss itself is judged
            return [put(self.worst[()], job.loss)]
        return job.measure(job.scored).worst_error(self.worst[()], self.tolerance[()])

    def _checks(self) -> Block:
        """Score the current weights, keep them if they are the best, and see whether to stop."""
        job, options, score, least = self.job, self.job.options, self.score[()], self.least[()]
        block: Block = [put(score, job.loss)]
        if not job.task.has_python_loss and (data := job.validation or job.data).traits.targets:
            # On the training rows, the best weights are those that do best at what is being minimised.
            block = job.measure(data).mean_loss(score, options.get("loss"), HALT, penalised=not job.validation)
        improved = Buffer("improved")[()]
        better: Block = [put(least, score), put(self.best_epoch[()], job.done)]
        better += [copy(buffer, job.weights[tensor]) for tensor, buffer in self.best.items()]
        block += [put(improved, score < least), *when(improved, better)]
        limit = {name: Buffer(name, initial=float(options[name]))[()] for name in self.early}
        if flag := self.early.get("patience"):
            block.append(put(flag[()], job.done - self.best_epoch[()] >= limit["patience"]))
        if flag := self.early.get("generalisation_loss"):
            block.append(put(flag[()], 100.0 * (score - least) > limit["generalisation_loss"] * abs(least)))

        strip = epochs_between_checks(options)
        at_end = equal(call("quotient", job.done, strip) * strip, job.done)
        # The first and last epochs are scored too, so that the curve has no gap and the run no unscored end.
        block = when(const(1.0) if strip == 1 else at_end + equal(job.done, 1) + (job.done >= self.epochs) > 0.0, block)
        return block + (self._progress(strip, at_end, limit["min_progress"]) if "min_progress" in limit else [])

    def _progress(self, strip: int, at_end: Expr, limit: Expr) -> Block:
        job = self.job
        if strip == 1:
            raise job.task.fault("`min_progress` compares the epochs between two checks", "raise `check_every=`")
        total, lowest = job.local("strip/total")[()], job.local("strip/lowest", initial=math.inf)[()]
        stalled = put(self.early["min_progress"][()], 1000.0 * (total * (1 / strip) - lowest) <= limit * abs(lowest))
        return [
            add(total, job.loss),
            put(lowest, call("min", lowest, job.loss)),
            *when(at_end, [stalled, put(total, 0.0), put(lowest, math.inf)]),
        ]

    def has_stalled(self, kernel: Kernel) -> bool:
        return any(kernel[flag] for flag in (self.job.finished.value, *self.early.values()))

    def has_best(self, kernel: Kernel) -> bool:
        return bool(np.isfinite(kernel[self.least]))

    def restore_best(self, kernel: Kernel) -> None:
        for tensor, buffer in self.best.items():
            kernel[self.job.weights[tensor]] = kernel[buffer]

    def reason(self, kernel: Kernel, history: History) -> tuple[StopReason | None, str]:
        """Why the trial that the kernel holds has stopped, as data and as a sentence."""
        job, options = self.job, self.job.options
        if history.met:
            level = np.atleast_1d(options["tolerance"])[-1]
            if job.task.has_python_loss:
                return StopReason.TOLERANCE, f"The loss is at most {level:g}."
            return StopReason.TOLERANCE, f"Every output is within {level:g} of its target."
        reason: StopReason | None
        if causes := [name for name, flag in self.early.items() if kernel[flag]]:
            reason, watched = StopReason(causes[0]), "validation" if self.validates else "training"
            sentence = EARLY[reason].format(watched=watched, value=options[reason])
        elif kernel[job.finished.value]:
            reason, sentence = StopReason.CONVERGED, job.ending
        elif history.epochs < options["epochs"]:
            reason, sentence = None, f"It was stopped after {history.epochs:,} of {options['epochs']:,} epochs"
        else:
            reason = StopReason.EPOCHS
            sentence = f"It ran all {history.epochs:,} epochs" if history.epochs != 1 else "It ran its one epoch"
        best = int(kernel[self.best_epoch])
        kept = f"; epoch {best:,} was the best." if job.folds else f"; the weights of epoch {best:,} are kept."
        sentence += kept if self.early and best else "."
        return reason, sentence + (" The tolerance was not met." if history.met is False else "")
