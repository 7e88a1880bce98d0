"""A model into what a model file holds, and back."""

from __future__ import annotations

from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from netdsl.formats import Stored
from netdsl.graph.declarations import link_keys
from netdsl.graph.steps import Data, Set, Step, Train
from netdsl.model.agenda import rebased
from netdsl.syntax.values import plain
from netdsl.syntax.writer import write_value
from netdsl.training.history import History

if TYPE_CHECKING:
    from netdsl.graph import Network
    from netdsl.model.model import Model
    from netdsl.runtime import Machine

PYTHON_LOSS = "<python>"  # stands in a history for a function, which can be neither saved nor pickled


def store(model: Model, folder: Path) -> Stored:
    """For a file in `folder`, which the paths of its data are relative to."""
    network = _self_contained(model.machine) if model.is_built else model.structure.copy()
    steps = [step for step in network.steps if _is_kept(step, bool(model.histories))]
    network.steps = [rebased(step, folder) if isinstance(step, Data) else step for step in steps]
    histories = [vars(history) | {"options": plain_options(history)} for history in model.histories]
    record = {"histories": histories, "choices": model.choices, "scores": model.scores}
    stored = Stored(network, record=record)
    if model.is_built:
        model.machine.require_finite()
        stored.values, stored.memory = model.values(), model.machine.memory
    return stored


def recall(model: Model, record: dict[str, Any]) -> None:
    known = [field.name for field in fields(History)]
    runs = record.get("histories", [])
    model.histories = [History(**{name: run[name] for name in known if name in run}) for run in runs]
    model.choices, model.scores = list(record.get("choices", [])), dict(record.get("scores", {}))


def written_options(history: History) -> dict[str, str]:
    """As a spec would state them."""

    def written(value: Any) -> str:
        if isinstance(value, list):
            return f"[{', '.join(map(written, value))}]"
        return value if isinstance(value, str) else write_value(value)

    return {name: written(value) for name, value in plain_options(history).items()}


def plain_options(history: History) -> dict[str, Any]:
    """Formulas and calls become the text that means the same to `fit`."""

    def spelt(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(spelt, value))
        return value if isinstance(value, str | int | float | None) else write_value(value)

    return {name: spelt(plain(it)) for name, it in history.options.items()}


def _is_kept(step: Step, trained: bool) -> bool:
    """Training has had the effect of each `set`, and may have removed what it names."""
    if isinstance(step, Set) and any(isinstance(step.options.get(name), str) for name in ("weights", "mask")):
        return False
    return isinstance(step, Data | Train) or not trained


def _self_contained(machine: Machine) -> Network:
    """With its own copy of what came from other files, or from a random generator that a later NumPy may change."""
    network, tensors = machine.structure.copy(), {tensor.key: tensor for tensor in machine.wiring.tensors}
    for index, (link, key) in enumerate(zip(network.links, link_keys(network.links), strict=True)):
        pinned = {}
        if key in tensors and (isinstance(link.options.get("mask"), str) or link.pattern.name == "random"):
            pinned["mask"] = plain(tensors[key].mask)
        if isinstance(link.options.get("weights"), str):
            pinned["weights"] = plain(tensors[key].given)
        network.links[index] = replace(link, options=link.options.changed(pinned))
    return network
