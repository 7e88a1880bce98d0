"""A model with its data: what the plots are made from."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

from netdsl import data
from netdsl.drawing.plots.figure import Array
from netdsl.drawing.subject import unit_names
from netdsl.errors import Error, suggest
from netdsl.graph.wiring import Layer

if TYPE_CHECKING:
    from netdsl.data.examples import Examples
    from netdsl.model import Model


class Unsuited(Error):
    """The model, or its data, is not of the kind that a plot shows."""


class Study:
    def __init__(self, model: Model, source: Any = None) -> None:
        self.model, self.source = model, source
        self.machine, self.encoding = model.machine, data.Encoding.of(model.network)
        self.wiring = self.machine.wiring
        self._outputs: dict[str, Array] = {}
        self._names = unit_names(model.network)

    @cached_property
    def parts(self) -> dict[str, Examples]:
        """The examples given, or else the model's own in the parts that it was trained with."""
        dtype = self.machine.dtype
        if self.source is None:
            return self._own_parts()
        if data.is_table(self.source):
            return {"data": self.encoding.encode(self.source, dtype, targets=not self.unsupervised)[0]}
        inputs, targets = self.source if isinstance(self.source, tuple) else (self.source, None)
        return {"data": data.from_arrays(inputs, targets, self.wiring, dtype)[0]}

    def _own_parts(self) -> dict[str, Examples]:
        if not self.model.has_data:
            raise Unsuited("this plot needs examples, and the model has none", help=NAME_DATA)
        prepared = self.model.prepared()
        parts = {"training": prepared.train, "validation": prepared.validation, "test": prepared.test}
        return {name: examples for name, examples in parts.items() if examples is not None and len(examples)}

    @property
    def unsupervised(self) -> bool:
        kinds = {(layer.role, layer.activation) for layer in self.wiring.outputs}
        return not self.encoding.states("target") and all(
            r == "visible" or a in ("nearest", "winner") for r, a in kinds
        )

    def labelled(self) -> dict[str, tuple[Examples, Array]]:
        """The parts that have targets, with them."""
        found = {name: (part, part.targets) for name, part in self.parts.items() if part.targets is not None}
        if not found:
            raise Unsuited("this plot needs targets, and the data has none", help="give data that has the targets too")
        return found

    def outputs(self, part: str) -> Array:
        if part not in self._outputs:
            self._outputs[part] = self.machine.predict(self.parts[part])
        return self._outputs[part]

    def scores(self, part: str) -> dict[str, Any]:
        return data.scores(self.encoding, self.outputs(part), self.parts[part])

    def names(self, layer: Layer) -> list[str]:
        """What the units stand for, or else their numbers."""
        return self._names.get(layer.name) or [str(unit) for unit in range(layer.size)]

    def layer(self, name: str) -> Layer:
        if name not in self.wiring.layers:
            raise Error(f"no layer is named `{name}`", help=suggest(name, self.wiring.layers))
        return self.wiring.layers[name]


NAME_DATA = "name a table after the kind of plot, or from Python pass `data=` a table or the arrays (X, Y)"
