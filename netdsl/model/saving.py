"""A model's state into what a model file holds, and back."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from netdsl import files
from netdsl.errors import Error
from netdsl.formats import Stored
from netdsl.formats.spec_file import self_contained
from netdsl.graph.steps import Data, Set, Step, Train
from netdsl.model.overrides import rebased
from netdsl.model.record import Record
from netdsl.model.state import ModelState


def store(state: ModelState, folder: Path) -> Stored:
    """For a file in `folder`, which the paths of its data are relative to."""
    network = self_contained(state.machine) if state.is_built else state.structure.copy()
    steps = [step for step in network.steps if _is_kept(step, bool(state.record.histories))]
    network.steps = [rebased(step, folder) if isinstance(step, Data) else step for step in steps]
    stored = Stored(network, record=state.record.to_plain())
    if state.is_built:
        state.machine.require_finite()
        stored.values, stored.memory = state.values(), dict(state.machine.memory)
    return stored


def restore(
    stored: Stored, seed: int | None = None, precision: str | None = None, engine: str = "native"
) -> ModelState:
    state = ModelState(stored.network, seed, precision, engine, stored.values or None)
    recall(state, stored)
    # A model file loses nothing by being saved again.
    state.sources = {os.path.realpath(path) for path in stored.files if path != stored.path or not stored.is_model_file}
    return state


def recall(state: ModelState, stored: Stored) -> None:
    """Take on what a model file remembers of training."""
    state.is_restored = bool(stored.values)
    if state.is_built:
        state.machine.memory = dict(stored.memory)
    try:
        state.record = Record.from_plain(stored.record)
    except (TypeError, ValueError, LookupError):
        raise Error(f"the model file `{stored.path}` is damaged: its record of training is broken") from None


def write(state: ModelState, contents: Mapping[Path, bytes | str]) -> None:
    """Write some files, unless one of them is a spec or a table that the model was made from."""
    for path in contents:
        if os.path.isfile(path) and os.path.realpath(path) in state.sources:
            raise Error(f"cannot write `{path}`: the model was made from that file", help="choose another name")
    files.make_folders(contents)
    for path, content in contents.items():
        files.write_atomically(path, content)


def _is_kept(step: Step, trained: bool) -> bool:
    """Training has had the effect of each `set`, and may have removed what it names."""
    if isinstance(step, Set) and any(isinstance(step.options.get(name), str) for name in ("weights", "mask", "bias")):
        return False
    return isinstance(step, Data | Train) or not trained
