"""Setting a model's inputs by hand: the controls that suit them, and what the model then gives."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from netdsl.data import Coding
from netdsl.graph.wiring import Layer
from netdsl.model.state import Array, ModelState
from netdsl.report.diagram import one_input
from netdsl.runtime.tracing import trace
from netdsl.studio.messages import Message

MOST_FIELDS, MOST_CELLS = 24, 1024  # inputs that get a control each, and that can be painted
MOST_EXAMPLES, MOST_STEPS = 12, 40  # training examples that are offered, and the steps of a sequence among them
MOST_OUTPUTS = 6  # that are listed
MOST_FRAMES = 200  # of a memory as it settles


def controls(state: ModelState) -> Message:
    """Pads to paint for images and memories, a field for each of a few columns, or else a row to type."""
    wiring, codings = state.machine.wiring, state.encoding.inputs
    examples, size = state.parts.get("train"), sum(layer.size for layer in wiring.inputs)
    units = np.nan_to_num(examples.inputs[:5000]) if examples else np.zeros((1, min(size, MOST_CELLS + 1)))
    if not 0 < size <= MOST_CELLS:
        return {"form": "row", "examples": []}
    centres, scales = state.encoding.scaling("input")
    rows = (units * scales + centres).round(4)
    if wiring.memory or wiring.index_inputs and not state.encoding.states("input"):
        steps = min(MOST_STEPS, examples.lengths[0]) if examples and examples.lengths is not None else 1
        return {"form": "row", "examples": ["; ".join(map(_spelt, rows[:steps]))]}
    is_image = size >= 9 and (len(wiring.inputs[0].shape) > 1 or len(np.unique(rows)) == 2)
    if (wiring.settles or is_image) and all(coding.coding == "number" for coding in codings):
        low, high = (rows.min(), rows.max()) if rows.min() < rows.max() else (-1 if wiring.settles else 0, 1)
        pads = [{"name": layer.name, "size": layer.size, "across": _across(layer)} for layer in wiring.inputs]
        painted = {"pads": pads, "low": float(low), "high": float(high), "settles": bool(wiring.settles)}
        return {"form": "pads", "examples": rows[:MOST_EXAMPLES].tolist(), **painted}
    if len(codings) > MOST_FIELDS or any(coding.coding == "date" for coding in codings):
        return {"form": "row", "examples": list(map(_spelt, rows[:MOST_EXAMPLES]))}
    fields, columns = zip(*(_field(coding, units[:, state.encoding.units(coding)]) for coding in codings), strict=True)
    return {"form": "fields", "fields": fields, "examples": list(zip(*columns, strict=True))}


def as_row(state: ModelState, given: str | list[Any] | None) -> Any:
    """What the controls hold, as `draw` takes it. A list has a cell for each column, and None where it is unknown."""
    if not isinstance(given, list):
        return given
    cells = ["?" if cell is None else str(cell) for cell in given]
    if state.encoding.states("input"):
        return dict(zip((coding.name for coding in state.encoding.inputs), cells, strict=True))
    return " ".join(cells)


def outputs(state: ModelState, row: Any) -> list[tuple[str, str]]:
    """Names and values, in the user's units: all of them, or the largest of many."""
    encoding = state.encoding.answering
    units = state.machine.predict(_example(state, row))[-1:]
    if len(encoding.targets) > MOST_OUTPUTS and state.machine.wiring.settles:
        return []  # the pads show them
    found = []
    for coding in encoding.targets:
        own = units[:, encoding.units(coding)]
        if coding.is_classes:
            chances = coding.probabilities(own)[0]
            lead = "" if coding.labels.dtype == object and len(encoding.targets) == 1 else f"{coding.name}="
            found += [
                (f"p({lead}{label})", round(float(p), 3)) for label, p in zip(coding.labels, chances, strict=False)
            ]
        else:
            found.append((coding.name, coding.values(own)[0]))
    shown = found if len(found) <= MOST_OUTPUTS else sorted(found, key=lambda output: -output[1])[:MOST_OUTPUTS]
    return [(name, f"{value:.4g}") for name, value in shown]


def settling(state: ModelState, row: Any) -> Message:
    """The states of the pads on the way to a fixed point, with None for a pad that takes no part."""
    machine = state.machine
    run = trace(machine, _example(state, row), "sweep" if machine.is_random else "update")
    picked = np.unique(np.linspace(0, len(run.sweeps) - 1, MOST_FRAMES).round().astype(int))
    states = [
        run.states.get(layer.name, np.full((len(run.sweeps), layer.size), np.nan)) for layer in machine.wiring.inputs
    ]
    centres, scales = state.encoding.scaling("input")
    frames = np.hstack(states)[picked] * scales + centres
    return {"frames": [[value if math.isfinite(value) else None for value in frame] for frame in frames.tolist()]}


def _example(state: ModelState, row: Any) -> Any:
    return one_input(row, state.encoding, state.machine.wiring)


def _field(coding: Coding, units: Array) -> tuple[Message, list[Any]]:
    """A column's control, and its cells in the first examples."""
    if coding.is_classes:
        labels = [str(label) for label in coding.labels]
        places = units[:, 0].astype(int) if coding.coding == "index" else coding.places(units)
        return {"name": coding.name, "choices": labels}, [labels[place] for place in places[:MOST_EXAMPLES]]
    values = coding.values(units)
    low, high = (values.min(), values.max()) if values.min() < values.max() else (values[0] - 1, values[0] + 1)
    digits = 0 if coding.coding == "binary" else 2 - math.floor(math.log10(high - low))
    span = {"low": round(float(low), digits), "high": round(float(high), digits), "step": 10.0**-digits}
    return {"name": coding.name, **span}, values[:MOST_EXAMPLES].round(digits).tolist()


def _across(layer: Layer) -> int:
    """The cells in a row of a layer's pad."""
    if len(layer.shape) > 1:
        return layer.size // layer.shape[0]
    return layer.size if layer.size < 9 else math.isqrt(layer.size)


def _spelt(row: Array) -> str:
    return " ".join(f"{value:g}" for value in row)
