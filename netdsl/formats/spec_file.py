"""A model as a spec that states its weights."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from netdsl.runtime import Machine


def render(machine: Machine, path: Path) -> dict[Path, bytes | str]:
    network = machine.network.copy()
    network.steps = []  # they have had their effect, and would have it twice if the spec were run
    return {path: network.to_spec()}
