"""A model as a spec that states its weights."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from netdsl.runtime import Machine


def render(machine: Machine, path: Path) -> dict[Path, bytes | str]:
    # Through text, a float32 keeps only the digits that tell it from its neighbours.
    values = {tensor.key: machine.read(tensor).astype(str).astype(float) for tensor in machine.wiring.tensors}
    network = machine.structure.with_values(values, machine.seed)
    network.steps = []  # they have had their effect, and would have it twice if the spec were run
    return {path: network.to_spec()}
