"""What a trained model's owner should know about it, as sentences that say what to try."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data.examples import Examples, with_learnt_joined
from netdsl.graph.patterns import Full
from netdsl.graph.traits import NET
from netdsl.graph.wiring import Layer
from netdsl.model import saving
from netdsl.model.scoring import record_results
from netdsl.model.state import ModelState

SAMPLE = 1000  # rows
STUCK_SHARE = 0.95  # of the rows, for a unit to count as saturated
HEAVY_TAIL = 2  # the RMSE over the mean absolute error, which is 1.25 for normal errors
NEAR_LIMIT = 0.01  # of an activation's range: this near to one end of it, a sigmoid has lost 96% of its slope


def assess(state: ModelState) -> list[str]:
    """Score a model that has just been trained, and give the advice."""
    small = (examples := state.parts.get("train")) is not None and _is_small(state, examples)
    judge = saving.restore(saving.store(state, Path()), engine="numpy") if small else state
    judge.parts = state.parts
    record_results(judge)
    state.record = replace(state.record, scores=judge.record.scores, calibration=judge.record.calibration)
    return advise(judge)


def advise(state: ModelState) -> list[str]:
    examples = with_learnt_joined(state.parts).get("train")
    if examples is None or examples.targets is None:
        return []
    return [*_generalisation(state), *_outliers(state), *_forecasts(state), *_saturation(state, examples)]


def _is_small(state: ModelState, examples: Examples) -> bool:
    """Whether the reference engine would finish one look at the data before the native one had compiled it."""
    wiring, rows = state.machine.wiring, len(examples.inputs)
    in_turn = rows if wiring.memory else 1  # NumPy pays for each step and each link
    plain = not wiring.settles and all(isinstance(link.pattern, Full) for link in wiring.links)
    return plain and in_turn * len(wiring.links) <= 1500 and rows <= 5000 and rows * state.size <= 5_000_000


def _generalisation(state: ModelState) -> Iterator[str]:
    """Each sentence rests on the scores. Many weights for few rows are no fault if held-out rows go well."""
    scores = state.record.scores
    held_out: list[str] = [part for part in ("validation", "test") if part in scores]
    train = scores.get("train", {})
    rows, weights = train.get("examples", 0), state.size
    # Rows that are written in a spec are usually every case that there is.
    is_small = state.encoding.states("input") and 0 < rows < weights
    part = held_out[0] if held_out else "train"
    if all(_unbeaten_baseline(scores.get(each, {})) for each in held_out or ["train"]):
        verdict = f"On the {part} part the model does no better than the {_unbeaten_baseline(scores[part])}"
        if ranking := next((each for each in held_out or ["train"] if _ranks_well(scores[each])), None):
            yield (
                f"The probabilities tell the classes apart (AUC {scores[ranking]['auc']:.2f} on the {ranking} part), "
                "but the likeliest class is right no more often than the commonest. "
                "Choose your own threshold on them, or train with `class_weights=balanced`."
            )
        elif _unbeaten_baseline(train):
            yield f"{verdict}. Train for longer or with more units, and check that the inputs bear on the target."
        else:
            cause = f": {rows:,} rows are too few for {weights:,} weights" * is_small
            yield (
                f"{verdict}, though it does on its training rows{cause}. "
                "Get more rows, use fewer units or raise `weight_decay`, and check that the inputs bear on the target."
            )
    elif is_small and not held_out:
        yield (
            f"{weights:,} weights can learn {rows:,} rows by heart, and none were held out to show whether they did. "
            "Score the model on new rows with `eval`."
        )


def _outliers(state: ModelState) -> Iterator[str]:
    """A test part that happens to hold none of the few large errors has an RMSE that new rows will not bear out."""
    parts, targets = state.record.scores, state.encoding.targets
    if "test" not in parts or not state.encoding.states("target"):
        return
    rows = [each["examples"] for each in parts.values()]
    for coding in targets:
        own = {part: each.get("targets", {}).get(coding.name, {}) for part, each in parts.items()}
        own = own if len(targets) > 1 else parts
        if not all("rmse" in each for each in own.values()):
            continue
        rmse = np.average(np.square([each["rmse"] for each in own.values()]), weights=rows) ** 0.5
        mae = np.average([each["mae"] for each in own.values()], weights=rows)
        if rmse > HEAVY_TAIL * mae and rmse > 1.25 * own["test"]["rmse"]:
            yield (
                f"A few rows have very large errors in `{coding.name}`, and the test part has less than its share of "
                f"them. On new rows, expect an RMSE of {rmse:.3g} or more, as over the whole table, and not "
                f"{own['test']['rmse']:.3g}. The mean absolute error is steadier."
            )


def _forecasts(state: ModelState) -> Iterator[str]:
    """A model may beat the last value at one step, and yet stray further than a naive forecast over many."""
    longest = {each["target"]: each for each in state.record.scores.get("test", {}).get("forecasts", ())}
    for target, errors in longest.items():
        naive = {name: errors[name] for name in ("last value", "seasonal naive") if errors.get(name) is not None}
        if naive and (errors["rmse"] or 0) > naive[best := min(naive, key=naive.__getitem__)]:
            yield (
                f"At {errors['steps ahead']} steps ahead, the model forecasts `{target}` worse than the {best} does "
                f"(RMSE {errors['rmse']:.4g} against {naive[best]:.4g}). Use that forecast, unless a network that "
                "reads more of the past does better; `auto` designs one."
            )


def _ranks_well(scores: dict[str, Any]) -> bool:
    """Whether the AUC is over two standard errors above that of guessing, for the commonest class against the rest."""
    if "auc" not in scores or "confusion" not in scores or scores["baseline"]["name"] != "majority class":
        return False
    sizes = [sum(row) for row in scores["confusion"]["counts"]]
    total, most = sum(sizes), max(sizes)
    return bool(scores["auc"] > 0.5 + 2 * math.sqrt((total + 1) / (12 * most * (total - most))))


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
