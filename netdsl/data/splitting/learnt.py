"""Knowing rows again. Once a model has learnt its validation part, those rows could only flatter it.

The network keeps the fingerprints of a few learnt rows, which is enough to notice them in a table that has since grown
or been split afresh. Model files hold them, so the way that they are made must never change.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data.examples import Examples
from netdsl.data.splitting.repeats import mixed

if TYPE_CHECKING:
    from netdsl.graph import Network

Parts = Mapping[str, Examples | None]
FROM_EACH = 24  # rows of two parts: a new split at random misses them all once in 2,000 times
MOST = 480  # the oldest are forgotten
JOINED = "The model has learnt rows of the validation part, which therefore joins the training part."


def remember(network: Network, parts: Parts) -> None:
    """Rows with a twin in the test part come last, since finding those there again would be no news."""
    text, test = network.options.get("learnt", ""), parts.get("test")
    in_test = _fingerprints(test) if test else ()
    for part in filter(None, (parts["train"], parts["validation"])):
        prints = np.unique(_fingerprints(part))
        twinned = np.isin(prints, in_test)
        text += prints[twinned.argsort(kind="stable")][:FROM_EACH].astype(">u4").tobytes().hex()
    network.options = network.options.changed({"learnt": text[-8 * MOST :]})


def has_learnt(network: Network, part: Examples | None) -> bool:
    known = np.frombuffer(bytes.fromhex(network.options.get("learnt", "")), ">u4")
    return bool(part and len(known) and np.isin(_fingerprints(part), known).any())


def as_learnt(network: Network, parts: Parts) -> dict[str, Any]:
    """With the validation part joined to the training part, if it can judge this network no more."""
    train, validation = parts.get("train"), parts.get("validation")
    if train and validation and has_learnt(network, validation):
        return {**parts, "train": train + validation, "validation": None}
    return dict(parts)


def _fingerprints(examples: Examples) -> NDArray[np.uint32]:
    """Of the rows that have a target, and the same in either precision."""
    if examples.targets is None:
        return np.empty(0, np.uint32)
    keys = np.zeros(len(examples.inputs), np.uint64)
    for column in *examples.inputs.T, *examples.targets.T:
        keys = mixed(keys, np.nan_to_num(column.astype(np.float32)).view(np.uint32))
    return np.asarray(keys[~np.isnan(examples.targets).all(axis=1)], np.uint32)
