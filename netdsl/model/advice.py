"""What a trained model's owner should know about it, as sentences that say what to try."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data.examples import Examples
from netdsl.data.splitting.learnt import as_learnt
from netdsl.graph.traits import NET
from netdsl.graph.wiring import Full, Layer
from netdsl.model import saving
from netdsl.model.scoring import score_parts
from netdsl.model.state import ModelState

SAMPLE = 1000  # rows
STUCK_SHARE = 0.95  # of the rows, for a unit to count as saturated
NEAR_LIMIT = 0.01  # of an activation's range: this near to one end of it, a sigmoid has lost 96% of its slope


def assess(state: ModelState) -> list[str]:
    """Score a model that has just been trained, and give the advice."""
    small = (examples := state.parts.get("train")) is not None and _is_small(state, examples)
    judge = saving.restore(saving.store(state, Path()), engine="numpy") if small else state
    judge.parts = state.parts
    judge.record.scores = state.record.scores = score_parts(judge, state.parts)
    return advise(judge)


def advise(state: ModelState) -> list[str]:
    examples = as_learnt(state.structure, state.parts).get("train")
    if examples is None or examples.targets is None:
        return []
    return [*_too_few_rows(state, examples.targets), *_against_baseline(state), *_saturation(state, examples)]


def _is_small(state: ModelState, examples: Examples) -> bool:
    """Whether the reference engine would finish one look at the data before the native one had compiled it."""
    wiring, rows = state.machine.wiring, len(examples.inputs)
    in_turn = rows if wiring.memory else 1  # NumPy pays for each step and each link
    plain = not wiring.settles and all(isinstance(link.pattern, Full) for link in wiring.links)
    return plain and in_turn * len(wiring.links) <= 1500 and rows <= 5000 and rows * state.size <= 5_000_000


def _too_few_rows(state: ModelState, targets: NDArray[Any]) -> Iterator[str]:
    """Rows written in a spec are usually every case that there is, so this is for tables."""
    rows, weights = int(np.count_nonzero(~np.isnan(targets).all(axis=1))), state.size
    if state.encoding.states("input") and rows < weights:
        used = state.record.histories[-1].options if state.record.histories else {}
        remedies = " or ".join(
            ["fewer units", *(f"`{name}`" for name in ("weight_decay", "noise") if not used.get(name))]
        )
        yield (
            f"{rows:,} training rows are too few for {weights:,} weights, so the network can learn them by heart. "
            f"Get more rows, or use {remedies}; five to ten rows a weight is ample."
        )


def _against_baseline(state: ModelState) -> Iterator[str]:
    """Judged on the validation part where there is one, since advice taken from the test part would spoil it."""
    part = "validation" if "validation" in state.record.scores else "train"
    if baseline := _unbeaten_baseline(state.record.scores.get(part, {})):
        remedy = "Train for longer or with more units"
        if not _unbeaten_baseline(state.record.scores.get("train", {})):  # what it has learnt does not carry over
            remedy = "Get more rows or raise `weight_decay`"
        yield (
            f"On the {part} part the model does no better than the {baseline}. "
            f"{remedy}, and check that the inputs bear on the target."
        )


def _unbeaten_baseline(scores: dict[str, Any]) -> str | None:
    baseline = scores.get("baseline", {})
    gains = [
        sign * (scores[name] - baseline[name]) for name, sign in {"accuracy": 1, "rmse": -1}.items() if name in baseline
    ]
    is_perfect = baseline.get("accuracy") == 1 or baseline.get("rmse") == 0
    return baseline["name"] if gains and max(gains) <= 0 and not is_perfect else None


def _saturation(state: ModelState, examples: Examples) -> Iterator[str]:
    layers = [
        layer
        for layer in state.machine.wiring.layers.values()
        if layer.role == "hidden" and _can_saturate(layer) and layer.off is False
    ]
    # Units that have learnt a logical function are meant to saturate.
    if not layers or not state.record.histories or state.record.histories[-1].met:
        return
    sample = _sample(examples, min(SAMPLE, max(10**7 // sum(layer.size for layer in layers), 20)))
    values = state.machine.predict(sample, [layer.name for layer in layers])
    for layer, units in zip(layers, np.split(values, np.cumsum([layer.size for layer in layers])[:-1], 1), strict=True):
        stuck = int((_is_saturated(layer, units).mean(axis=0) >= STUCK_SHARE).sum())
        if stuck >= layer.size / 4:
            yield (
                f"{stuck:,} of the {layer.size:,} `{layer.activation}` units in `{layer.name}` are saturated on nearly "
                "every row, where they hardly learn. Scale the inputs, lower the `rate`, or add `weight_decay`."
            )


def _can_saturate(layer: Layer) -> bool:
    traits = layer.traits
    return NET in traits.differentiable and not (traits.is_unbounded or traits.couples_units)


def _is_saturated(layer: Layer, values: NDArray[Any]) -> NDArray[Any]:
    low, high = layer.traits.range
    margin = NEAR_LIMIT * (high - low) if np.isfinite(high - low) else 0.0
    return (values <= low + margin) | (values >= high - margin)


def _sample(examples: Examples, rows: int) -> Examples:
    """Rows from all through the data, or the first steps of its sequences."""
    if examples.lengths is None:
        return Examples(np.ascontiguousarray(examples.inputs[:: max(len(examples.inputs) // rows, 1)]))
    lengths = np.diff(np.minimum(examples.lengths.cumsum(), rows), prepend=0).astype(np.int32)
    return Examples(examples.inputs[:rows], None, lengths[lengths > 0])
