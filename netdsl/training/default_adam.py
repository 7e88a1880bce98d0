"""The options that `adam` gets when no method is named, chosen from the size of the network and of its data."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from netdsl.data import Examples
from netdsl.graph.wiring import Tensor
from netdsl.training.folds import FOLDS, Folds, most_folds
from netdsl.training.task import Task, fan_in, is_untrained
from netdsl.training.unfinished import is_resuming

BATCH_ROWS = 64
# The budget of a trial. Steps of a small network are cheap, and it needs many of them to cross a plateau.
TRIAL_WORK, FEWEST_STEPS, MOST_STEPS, FEWEST_EPOCHS = 5e8, 2000, 20_000, 100
PATIENCE, CHECKS = 0.12, 3  # the share of the budget to wait for a better loss, and how often to look in that time
# Weight decay times the rows, which is the precision of a normal prior on the weights. Held-out rows choose one.
PRIORS, LONE_PRIOR = (0.05, 0.25, 1, 4, 16), 0.3
EXACT_PRIOR = 0.001  # one more to try for quantities, which may have no noise at all
# Work is rows times weights. A row costs as much as ROW_WORK weights, even in the smallest network.
ROW_WORK = 200
FOLD_WORK, SEARCH_WORK = 7e5, 2e7  # the most in an epoch: of all folds together, and for a search among decays


class Sample(NamedTuple):
    """The examples are a sample, so the aim is to do well on other rows and not to learn these by heart."""

    may_cross_validate: bool  # or else a later statement needs a validation part that has not been learnt
    is_fresh: bool  # or else the weights already hold something that these rows could spoil


class DefaultAdam:
    """It trains until the loss stops improving, within a budget of steps.

    A user who gives `epochs` gets them all, in one run that a later fit can go on with. One who gives `tolerance`
    wants a close fit, which a penalty or an early stop would prevent.
    """

    def __init__(self, task: Task, examples: Examples, sample: Sample | None) -> None:
        assert examples.targets is not None
        self.task, self.given, self.examples = task, task.options, examples
        known = ~np.isnan(examples.targets)
        self.rows, self.targets = max(1, int(known.any(axis=1).sum())), examples.targets[known]
        self.work = len(examples.inputs) * (task.machine.vector.trainable + ROW_WORK)
        self.are_classes = _is_two_valued(self.targets[:, None])
        self.is_automatic = not {"epochs", "tolerance"} & self.given.keys()
        self.sample = None if sample and self._are_all_cases(sample) else sample
        self.may_fold = bool(
            self.sample and self.sample.may_cross_validate and self.is_automatic and "cross_validate" not in self.given
        )
        self.folds: int = self._folds() if self.may_fold else self.given.get("cross_validate", 0)
        self.holds_out = task.is_validated or self.folds > 0
        self.is_logic = self.are_classes and not self.sample and not self.holds_out  # every row is to come out right

    def completed_task(self) -> Task:
        return replace(self.task.with_defaults(**self._settings()), must_improve=self._must_improve())

    def _settings(self) -> dict[str, Any]:
        settings, steps_per_epoch = self._batches()
        steps = np.clip(TRIAL_WORK * steps_per_epoch / self.work, FEWEST_STEPS, MOST_STEPS)
        epochs = max(FEWEST_EPOCHS, int(_round(steps / steps_per_epoch)))
        settings |= {"epochs": epochs, "rate": self._rate(), "average": 0.9} | self._loss()
        biases, machine = self.task.hidden_biases, self.task.machine
        # Zeros among trained or given weights are part of what the network computes, so they are not drawn over.
        if biases and (all(machine.read(bias).any() for bias in biases) or not self._is_trained):
            settings["random_biases"] = True
        if self.holds_out and "tolerance" not in self.given:
            settings["weight_decay"] = self._decay()
        if self.is_automatic:
            patience = round(PATIENCE * epochs)
            # Among many epochs, the best on a few held-out rows would mostly be the luckiest.
            settings |= {"patience": patience, "check_every": max(1, patience // CHECKS)}
        if self.folds:
            settings["cross_validate"] = self.folds
        if self.is_logic and "epochs" not in self.given:
            settings |= self._until_all_are_right()
        return settings

    def _must_improve(self) -> bool:
        """Whether the starting weights are worth keeping, unless held-out rows show that the new ones are better.

        They are if they have been trained, or if they forecast already, since a network finds patterns even in a random
        walk. Rows that are too few to hold any out show nothing, and so change nothing. But no folds are ever cut from
        sequences that are not a forecast's, or where the user has turned them off, so those train regardless.
        """
        is_table = self.examples.lengths is None or self.examples.previous is not None  # of rows, or of a series
        is_judged = bool(self.sample) and self.is_automatic and (self.holds_out or (self.may_fold and is_table))
        return is_judged and (self._is_trained or (self.holds_out and self._corrects_a_forecast()))

    def _links(self) -> list[Tensor]:
        """The weights of the links that are to be learnt."""
        of_links = {link.tensor for link in self.task.machine.wiring.links}
        return [tensor for tensor in self.task.tensors if tensor in of_links]

    @cached_property
    def _is_trained(self) -> bool:
        """Whether every link holds something. An earlier stage, such as `kmeans`, may have left some to learn now."""
        if not self.sample or self.sample.is_fresh:
            return False
        return not any(is_untrained(self.task.machine, [tensor]) for tensor in self._links())

    def _corrects_a_forecast(self) -> bool:
        """Whether a link that is to be learnt starts at zero, and so leaves the forecast to other links for now."""
        return self.examples.previous is not None and any(not self.task.machine.read(it).any() for it in self._links())

    def _are_all_cases(self, sample: Sample) -> bool:
        """Whether no row could say anything about another, so that holding some out would only lose them."""
        inputs, targets = self.examples.inputs, self.examples.targets
        assert targets is not None
        if self.task.is_validated:
            return False
        is_one_row_per_class = len(inputs) == targets.shape[1] and len(inputs) == len(np.unique(targets, axis=0))
        if sample.is_fresh and (len(inputs) < 2 * FOLDS or (self.are_classes and is_one_row_per_class)):
            return True
        return self.are_classes and _is_truth_table(inputs)

    def _folds(self) -> int:
        """As many as the budget pays for. The fewer the rows, the more each fold is worth."""
        task = self.task
        if self.examples.lengths is not None:
            return 0
        fewest = 0 if task.is_validated and self.work > SEARCH_WORK else 1  # even one costs a last run on all the rows
        # Weights that are not fresh may have learnt the training part, so only the validation part can judge them.
        only_validation = task.is_validated and self.sample and not self.sample.is_fresh
        most = 1 if only_validation else min(FOLDS, most_folds(task, self.examples))
        return min(max(int(FOLD_WORK // self.work), fewest), most)

    def _batches(self) -> tuple[dict[str, Any], int]:
        """The settings that make batches of about BATCH_ROWS rows, and the steps that an epoch then has."""
        count, lengths = len(self.examples), self.examples.lengths
        if lengths is None and self.is_logic and self.work <= SEARCH_WORK:  # the noise of batches loses the last rows
            return {"batch": "all"}, 1
        if lengths is None:
            batch = _even_batch(self._training_sizes())
            return {"batch": batch}, math.ceil(count / batch)
        batch = int(np.clip(BATCH_ROWS * count // self.rows, 1, 32))
        # A few long series would give only a few steps an epoch, unless they are cut up.
        is_long = count < 16 and lengths.max() > BATCH_ROWS and 2 * self.rows > lengths.sum()
        if is_long and not self.task.machine.wiring.reversals:
            return {"batch": batch, "truncate": BATCH_ROWS}, math.ceil(lengths.sum() / BATCH_ROWS / batch)
        return {"batch": batch}, math.ceil(count / batch)

    def _training_sizes(self) -> set[int]:
        """How many rows each trial will learn."""
        if not self.folds or "tolerance" in self.given:
            return {len(self.examples)}
        folds = Folds(self.task.with_defaults(cross_validate=self.folds))
        return {len(folds.examples) - int(size) for size in (0, *folds.sizes)}

    def _rate(self) -> float:
        """Many steps can each be smaller. Each weight moves by about the rate, so many inputs need a lower one too."""
        wiring = self.task.machine.wiring
        by_rows = 0.01 if self.examples.lengths is not None else 0.05 * min(1.0, (100 / self.rows) ** 0.25)
        return _round(max(0.001, min(by_rows, 0.6 / max(fan_in(wiring, layer) for layer in wiring.layers.values()))))

    def _loss(self) -> dict[str, Any]:
        """Under squared error, the sigmoid unit of a rare class saturates at 0 and stays there."""
        machine = self.task.machine
        sigmoids = all(layer.traits.is_logistic and not layer.loss for layer in machine.wiring.outputs)
        if sigmoids and np.isin(self.targets, (0, 1)).all():
            return dict(machine.structure.training("adam", loss="cross_entropy").options)
        return {}

    def _decay(self) -> float | list[float]:
        if self.work > SEARCH_WORK or not (self.is_automatic or self.folds):
            return _round(LONE_PRIOR / self.rows)
        priors = PRIORS if self.are_classes else (EXACT_PRIOR, *PRIORS)
        return [_round(prior / self.rows) for prior in priors]

    def _until_all_are_right(self) -> dict[str, Any]:
        settings: dict[str, Any] = {"tolerance": _round(0.05 * float(np.ptp(self.targets)))}
        machine = self.task.machine  # a restart would throw away what an earlier fit has learnt
        if not machine.memory or is_resuming(machine):
            settings["restarts"] = int(np.clip(1e6 // self.work, 1, 20))
        return settings


def _even_batch(sizes: set[int]) -> int:
    """A batch size that leaves no trial a last batch under half full, if there is one.

    A last batch of one or two rows takes a whole step on their noise alone, which can stall a small network for good.
    """

    def fullness(batch: int) -> float:
        return min(0.5, *(((size - 1) % batch + 1) / min(batch, size) for size in sizes))

    if max(sizes) > 100 * BATCH_ROWS:  # one step in so many does no harm
        return BATCH_ROWS
    return max((64, 72, 56, 80, 48, 88, 96), key=fullness)


def _is_two_valued(columns: NDArray[Any]) -> bool:
    if not columns.size:
        return False
    lows, highs = columns.min(axis=0), columns.max(axis=0)
    return bool((lows < highs).all() and ((columns == lows) | (columns == highs)).all())


def _is_truth_table(inputs: NDArray[Any]) -> bool:
    """With each case in it once, there is nothing to generalise to, and no noise to see through."""
    return (
        len(inputs) == 2 ** inputs.shape[1] and _is_two_valued(inputs) and len(np.unique(inputs, axis=0)) == len(inputs)
    )


def _round(value: float) -> float:
    """To two figures, since the user is shown it."""
    return float(f"{value:.2g}")
