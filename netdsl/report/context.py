"""A model together with its examples, from which its plots and its report are made."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from netdsl import data
from netdsl.data.examples import Examples
from netdsl.drawing.drawn_network import Array, lattice_of
from netdsl.errors import Error
from netdsl.graph.units import unit_pairs
from netdsl.graph.wiring import Layer, Link
from netdsl.model.scoring import parts_of
from netdsl.model.state import ModelState
from netdsl.plan.maps import on_maps
from netdsl.report.diagram import unit_names


class Unsuited(Error):
    """The model, or its data, is not of the kind that a plot shows."""


class ModelContext:
    def __init__(self, model: ModelState, source: Any = None, by_part: bool = False) -> None:
        self.model, self.source, self.by_part = model, source, by_part
        self.machine, self.encoding = model.machine, model.encoding
        self.wiring = self.machine.wiring
        self._outputs: dict[str, Array] = {}
        self._names = unit_names(model.structure)

    @cached_property
    def parts(self) -> dict[str, Examples]:
        """The examples given, or else the model's own. With `by_part`, a table that it was trained on is split too."""
        if self.source is None:
            return self._own_parts()
        if data.is_table(self.source):
            table = self.encoding.read(self.source, targets=not self.unsupervised)
            if self.by_part and (parts := parts_of(self.model, table)):
                return {"training" if name == "train" else name: part for name, part in parts.items()}
            return {"data": self.encoding.encode(table, self.machine.dtype, targets=not self.unsupervised)[0]}
        arrays = self.source if isinstance(self.source, tuple) else (self.source,)
        return {"data": self.model.examples(*arrays)[0]}

    def _own_parts(self) -> dict[str, Examples]:
        if not self.model.has_data:
            return {}
        prepared = self.model.prepared()
        parts = {"training": prepared.train, "validation": prepared.validation, "test": prepared.test}
        return {name: examples for name, examples in parts.items() if examples is not None and len(examples)}

    @property
    def unsupervised(self) -> bool:
        outputs = set(self.wiring.outputs) - on_maps(self.wiring)
        needs_no_targets = all(layer.role == "visible" or layer.traits.contest for layer in outputs)
        return needs_no_targets and not self.encoding.states("target")

    @property
    def lattice(self) -> str:
        """The one that a map was last trained on, or else the one that its spec names."""
        used = (history.options.get("lattice") for history in reversed(self.model.record.histories))
        return str(next(filter(None, used), lattice_of(self.model.structure)))

    def labelled(self) -> dict[str, tuple[Examples, Array]]:
        """The parts that have targets, with them."""
        found = {name: (part, part.targets) for name, part in self.parts.items() if part.targets is not None}
        if not self.parts:
            remedy = "name a table after the kind of plot, or from Python pass `data=` a table or the arrays (X, Y)"
            raise Unsuited("this plot needs examples, and the model has none", help=remedy)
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
        return self.model.layer(name)

    def dense(self, link: Link) -> Array:
        """A link's weights as [to, delay, from], with NaN where there is no link."""
        assert link.tensor
        ends = link.source.indices().ravel(), link.target.indices().ravel(), np.array(link.delays)
        *found, positions = unit_pairs(link)
        sources, targets, taps = (_places(*each) for each in zip(found, ends, strict=True))
        dense = np.full((link.target.size, len(link.delays), link.source.size), np.nan)
        dense[targets, taps, sources] = self.machine.read(link.tensor).ravel()[positions]
        return dense


def _places(wanted: Array, among: Array) -> Array:
    order = among.argsort()
    return np.asarray(order[np.searchsorted(among, wanted, sorter=order)])
