"""The option `class_weights`, as a weight for each row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from netdsl.data import Examples
from netdsl.data.encoding.interface import is_one_hot
from netdsl.data.scoring import two_levels
from netdsl.errors import SpecError
from netdsl.training.task import Task
from netdsl.wording import counted


def with_class_weights(task: Task) -> Task:
    """The validation rows are weighed too, or stopping by them would undo the weighting."""
    weights, examples, validation = task.options.get("class_weights"), task.examples, task.validation
    if weights is None or examples is None:
        return task
    examples = weigh_classes(examples, weights)
    if validation is not None and validation.targets is not None and examples.targets is not None:
        both = np.vstack([validation.targets, examples.targets])  # alone, it may lack a class
        shares = weigh_classes(Examples(both, both), weights).weights
        validation = replace(validation, weights=None if shares is None else shares[: len(validation.targets)])
    return replace(task, examples=examples, validation=validation)


def weigh_classes(examples: Examples, weights: str | Sequence[float]) -> Examples:
    """Give each row its class's weight. `balanced` makes the classes count equally, with a mean weight of 1."""
    targets = np.empty((0, 1)) if examples.targets is None else examples.targets
    known = ~np.isnan(targets).any(axis=1)
    levels = two_levels(targets) if known.any() else None
    on = targets[known] > sum(levels or ()) / 2
    if levels is None or not (on.shape[1] == 1 or is_one_hot(on)):
        raise SpecError(
            "`class_weights` needs one target that is classes", help="leave it out, or set `task=classification`"
        )
    classes = on[:, 0].astype(int) if on.shape[1] == 1 else on.argmax(axis=1)
    counts = np.bincount(classes, minlength=max(on.shape[1], 2))
    if isinstance(weights, str):
        each = len(classes) / np.count_nonzero(counts) / np.maximum(counts, 1)
    else:
        each = np.asarray(weights, float)
    if each.shape != counts.shape or not (each >= 0).all() or not each[classes].any():
        raise SpecError(
            f"`class_weights` must give {counted(len(counts), 'weight')}, none negative and not all 0",
            help="give one for each class, in sorted order, or `balanced`",
        )
    rows = np.ones(len(targets), targets.dtype)
    rows[known] = each[classes]
    return replace(examples, weights=rows)
