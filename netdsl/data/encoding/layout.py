"""Which units each column of a table has, in a network's input and output vectors."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from netdsl.data.encoding.coding import Coding
from netdsl.data.encoding.interface import DataLayer, Interface, unit_names
from netdsl.errors import SpecError


class ColumnLayout:
    """A side of the network that no `column` statement mentions takes plain numbers, a column to a unit."""

    def __init__(self, interface: Interface, columns: Sequence[Coding] = ()) -> None:
        self.interface, self.columns = interface, list(columns)  # in the training file's order
        self.fitted = bool(columns)
        for role, layers in ("input", interface.inputs), ("target", interface.outputs):
            if self.states(role):
                _check_cover([coding for coding in columns if coding.role == role], layers)

    def states(self, role: str) -> bool:
        return any(coding.role == role for coding in self.columns)

    @cached_property
    def inputs(self) -> list[Coding]:
        """In the order of their units."""
        return self._side("input", self.interface.inputs)

    @cached_property
    def targets(self) -> list[Coding]:
        return self._side("target", self.interface.outputs)

    def _side(self, role: Any, layers: list[DataLayer]) -> list[Coding]:
        if self.states(role):
            return sorted((coding for coding in self.columns if coding.role == role), key=lambda c: self.units(c).start)
        return [
            Coding(name, role, layer.name, unit)
            for layer in layers
            for unit, name in enumerate(self._headings[layer.name])
        ]

    @cached_property
    def _headings(self) -> dict[str, list[str]]:
        """For each layer, a column's name for each unit. Names that an earlier layer has too get their layer's."""
        found: dict[str, list[str]] = {}
        for layer in {each.name: each for each in (*self.interface.inputs, *self.interface.outputs)}.values():
            is_taken = layer.names and any(not {*layer.names}.isdisjoint(other) for other in found.values())
            names = [f"{layer.name}[{name}]" for name in layer.names or ()] if is_taken else layer.names
            found[layer.name] = unit_names(layer.name, layer.units, names)
        return found

    def units(self, coding: Coding) -> slice:
        """Where a column lies in the input or the output vector."""
        start = self._starts[coding.role, coding.layer] + coding.unit
        return slice(start, start + coding.size)

    @cached_property
    def _starts(self) -> dict[tuple[str, str], int]:
        sides = {"input": self.interface.inputs, "target": self.interface.outputs}
        return {
            (role, layer.name): at.start for role, layers in sides.items() for layer, at in DataLayer.laid_out(layers)
        }


def _check_cover(codings: list[Coding], layers: list[DataLayer]) -> None:
    """Every unit must belong to exactly one column."""
    reached: dict[str, int] = {}
    for coding in sorted(codings, key=lambda coding: coding.unit):
        reached[coding.layer] = coding.unit + coding.size if coding.unit == reached.get(coding.layer, 0) else -1
    sizes = {layer.name: layer.units for layer in layers}
    for name in sizes | reached:
        if reached.get(name) != sizes.get(name):
            raise SpecError(
                f"the `column` statements do not fit the units of layer `{name}`",
                help="give the layer its former size, or delete every `column` line to fit the table afresh",
            )
