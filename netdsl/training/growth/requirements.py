"""Checks that a network and its data suit a growth method, with errors that show an example that does."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from textwrap import indent

import numpy as np

from netdsl.errors import TrainingError, suggest
from netdsl.graph.patterns import Full
from netdsl.graph.wiring import Layer, Link
from netdsl.training.task import Task


@dataclass(frozen=True)
class Requirements:
    task: Task
    shape: str  # completes "`art` needs …"
    example: str

    def fault(self, reason: str) -> TrainingError:
        message = f"`{self.task.method}` needs {self.shape}, but {reason}"
        return self.task.fault(message, "for example:\n" + indent(self.example, "    "))

    def layers(self, role: str) -> list[Layer]:
        layers = self.task.machine.wiring.layers.values()
        return [layer for layer in layers if layer.role == role and not layer.is_penalty]

    def one(self, role: str) -> Layer:
        if len(found := self.layers(role)) != 1:
            raise self.fault(f"this network has {len(found) or 'no'} {role} layers")
        if found[0].role != "input" and found[0].activation is None:
            raise self.fault(f"`{found[0].name}` is a formula layer")
        return found[0]

    def grown(self, role: str) -> Layer:
        """The layer that `grow=` names, or else the only one that it could."""
        layers, name = self.task.machine.wiring.layers, self.task.options.get("grow")
        if name is not None and name not in layers:
            raise self.task.fault(f"`grow` names `{name}`, which is not a layer", suggest(name, layers))
        layer = self.one(role) if name is None else layers[name]
        if layer.role != role:
            raise self.fault(f"`{layer.name}` is not one of the {role} layers")
        if layer.activation is None or len(layer.shape) > 1:
            raise self.fault(f"`{layer.name}` {'has several axes' if layer.activation else 'is a formula layer'}")
        return layer

    def only_layers(self, known: Collection[Layer]) -> None:
        wiring = self.task.machine.wiring
        for layer in wiring.layers.values():
            if layer not in known:
                extra = "a `penalty`" if layer.is_penalty else f"the layer `{layer.name}`"
                raise self.fault(f"this network also has {extra}")
            if layer.dropout or (layer.formula and "training" in layer.formula.names()):
                raise self.fault(f"`{layer.name}` uses `{'dropout' if layer.dropout else 'training'}`")
            if layer.role == "input" and np.any(layer.off):
                raise self.fault(f"some of the input `{layer.name}` is `off`")
        if wiring.settles:
            raise self.fault("this network settles")

    def links(self, pairs: Sequence[tuple[Layer, Layer]], required: bool = True) -> dict[tuple[str, str], Link]:
        """The network's links by their ends. They must be plain ones, between these layers."""
        wiring, names = self.task.machine.wiring, [(source.name, target.name) for source, target in pairs]
        found: dict[tuple[str, str], Link] = {}
        for link in wiring.links:
            ends = source, target = link.source.layer, link.target.layer
            whole = (link.source.size, link.target.size) == (wiring.layers[source].size, wiring.layers[target].size)
            plain = isinstance(link.pattern, Full) and link.delays == (0,) and not (link.tapped or link.tied)
            if ends not in names or ends in found:
                raise self.fault(f"this network also has a link `{source} -> {target}`")
            if not (whole and plain):
                raise self.fault(f"`{source} -> {target}` has a pattern, a selection, a delay or a tie")
            found[ends] = link
        for source, target in names if required else ():
            if (source, target) not in found:
                raise self.fault(f"there is no link `{source} -> {target}`")
        return found
