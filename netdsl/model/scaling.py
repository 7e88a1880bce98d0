"""Arrays are in the user's units, so a model that was fitted on a table scales them as it scaled the table."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from netdsl import data
from netdsl.data.arrays import check_finite
from netdsl.data.examples import Examples, Restore
from netdsl.graph.traits import NET
from netdsl.runtime import Machine


@dataclass(frozen=True)
class Scaling:
    encoding: data.Encoding

    @classmethod
    def of(cls, machine: Machine) -> Scaling | None:
        """None when units hold the user's numbers as they are."""
        if not machine.structure.columns:
            return None
        encoding = data.Encoding.of(machine.structure)
        return None if encoding.input_units.is_identity and encoding.output_values.is_identity else cls(encoding)

    def examples(self, X: Any, Y: Any, machine: Machine) -> tuple[Examples, Restore]:
        wiring = machine.wiring
        if not self.encoding.output_values.is_identity:  # unscaled targets may take any value
            unbounded = {layer.name: replace(layer, formula=NET) for layer in wiring.outputs}
            wiring = replace(wiring, layers=wiring.layers | unbounded)
        raw, restore = data.from_arrays(X, Y, wiring, "float64")

        def narrowed(values: NDArray[Any], name: str) -> NDArray[Any]:
            with np.errstate(over="ignore"):
                units = np.asarray(values, machine.dtype)
            check_finite(units, name, nan=True)
            return units

        inputs = narrowed(self.encoding.input_units(raw.inputs), "X")
        targets = None if raw.targets is None else narrowed(self.encoding.target_units(raw.targets), "Y")
        return replace(raw, inputs=inputs, targets=targets), restore

    def values(self, outputs: NDArray[Any]) -> NDArray[Any]:
        return self.encoding.output_values(outputs)


class ScaledStream:
    """A machine's stream, in the user's units."""

    def __init__(self, machine: Machine, scaling: Scaling) -> None:
        self._machine, self._scaling, self._stream = machine, scaling, machine.stream()
        self.state = self._stream.state

    def step(self, x: ArrayLike) -> NDArray[Any]:
        examples, _ = self._scaling.examples(x, None, self._machine)
        return self._scaling.values(self._stream.step(examples.inputs.ravel()))

    def reset(self) -> None:
        self._stream.reset()
