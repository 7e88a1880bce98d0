"""The states of trials that a checkpoint keeps. They go in a machine's memory, since a model file holds that."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from netdsl.runtime import Machine
from netdsl.runtime.bundles import Arrays
from netdsl.training.trainer import State, Trainer

PREFIX = "unfinished/"


def is_resuming(machine: Machine) -> bool:
    return any(key.startswith(PREFIX) for key in machine.memory)


def put(machine: Machine, name: str, state: State, arrays: Arrays, **more: Any) -> None:
    """Keep a state's progress and these of its arrays, under a name."""
    items = {**arrays, "curves": state.curves, "met": state.met_at, **more}.items()
    machine.memory = {**machine.memory, **{f"{PREFIX}{name}/{key}": np.asarray(array) for key, array in items}}


def get(machine: Machine, name: str) -> Arrays:
    """Empty if nothing was put under the name."""
    memory, prefix = machine.memory, f"{PREFIX}{name}/"
    keys = memory if f"{prefix}curves" in memory else ()
    return {key.removeprefix(prefix): memory[key] for key in keys if key.startswith(prefix)}


def state_of(trainer: Trainer, arrays: Arrays) -> State:
    """The state that `get` gave the arrays of. Any that were not kept are the trainer's own."""
    state = trainer.with_arrays(trainer.state, arrays)
    return replace(state, curves=arrays["curves"], met_at=tuple(map(int, arrays["met"])))
