"""Scores that need no targets."""

from __future__ import annotations

from typing import Any

import numpy as np

from netdsl.data.examples import Examples
from netdsl.graph.wiring import Wiring
from netdsl.ir import HALT, Buffer
from netdsl.plan import Weights
from netdsl.plan.holding import Held, recalling
from netdsl.plan.maps import maps_of
from netdsl.runtime.dataset import Dataset
from netdsl.runtime.interrupts import run_interruptibly
from netdsl.runtime.machine import Machine
from netdsl.runtime.maps import survey


def scores(machine: Machine, examples: Examples, lattice: str = "block") -> dict[str, Any]:
    """Those of the network's first map, and of its memory. Empty if it has neither."""
    found: dict[str, Any] = {}
    if len(examples.inputs) and maps_of(machine.wiring):
        cover = survey(machine, examples, lattice=lattice)
        found = {"quantisation_error": cover.quantisation_error, "units_used": int(np.count_nonzero(cover.hits))}
        if _is_ordered(machine.wiring, cover.layer):
            found["topographic_error"] = cover.topographic_error
    if len(examples.inputs) and recalling(machine.wiring) and examples.targets is None:
        found |= _recall(machine, examples)
    return {"examples": len(examples.inputs)} | found if found else {}


def _is_ordered(wiring: Wiring, name: str) -> bool:
    """A plain list of prototypes has no neighbours to keep together."""
    rules = [link.tensor.rule for link in wiring.links if link.target.layer == name and link.tensor]
    return len(wiring.layers[name].shape) > 1 or any("near" in rule.names() for rule in rules if rule)


def _recall(machine: Machine, examples: Examples) -> dict[str, float]:
    data, weights = Dataset(machine.wiring, examples, targets=False), Weights(machine.wiring)
    error, stable = Buffer("error"), Buffer("stable")
    kernel = machine.load(Held(machine, weights, data, min(data.count, 64)).means(error[()], stable[()], HALT))
    machine.pack(kernel, weights)
    data.bind(kernel)
    run_interruptibly(kernel, machine.seconds_for(data.rows))
    found = {"reconstruction_error": float(kernel[error])}
    return found if machine.is_random else found | {"stable": float(kernel[stable])}
