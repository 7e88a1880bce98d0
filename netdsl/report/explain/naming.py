"""A network spelt out unit by unit: what each unit and weight is called, and which connections there are."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from netdsl.graph import unit_pairs
from netdsl.graph.wiring import Layer, Link, Tensor
from netdsl.report.explain.maths import Quantity
from netdsl.runtime import Machine
from netdsl.syntax.writer import write_name


@dataclass(frozen=True)
class Connection:
    link: Link
    source: int
    target: int
    delay: int
    position: int  # flat, in the link's tensor


class Names:
    """`weights` has one quantity for each independent value, by its tensor and flat position."""

    def __init__(self, machine: Machine) -> None:
        self.wiring = wiring = machine.wiring
        self.into: dict[tuple[str, int], list[Connection]] = defaultdict(list)
        self.uses: dict[tuple[Tensor, int], list[Connection]] = defaultdict(list)
        for link in wiring.links:
            for source, target, delay, position in zip(*(part.tolist() for part in unit_pairs(link)), strict=True):
                if link.tensor and link.tensor.symmetric:
                    row, column = divmod(position, link.tensor.shape[-1])
                    position = min(position, column * link.tensor.shape[-1] + row)
                connection = Connection(link, source, target, delay, position)
                self.into[link.target.layer, target].append(connection)
                if link.tensor:
                    self.uses[link.tensor, position].append(connection)
        values = {tensor: machine.read(tensor).ravel().tolist() for tensor in wiring.tensors}
        labels = {place: self._by_ends(uses) for place, uses in self.uses.items()}
        repeats = Counter(labels.values())
        self.weights: dict[tuple[Tensor, int], Quantity] = {}
        for (tensor, position), label in labels.items():
            if not label or repeats[label] > 1:
                name = self.uses[tensor, position][0].link.name
                label = _indexed(write_name(name) if name else _arrows(tensor.key), tensor.shape, position)
            self.weights[tensor, position] = Quantity("w", label, values[tensor][position])
        for layer in wiring.layers.values():
            learned = [it for it in (layer.formula.leaves() if layer.formula else ()) if isinstance(it, Tensor)]
            kinds = {tensor: f"θ{number}" if learned[1:] else "θ" for number, tensor in enumerate(learned, 1)}
            for tensor, kind in (({layer.bias: "b"} if layer.bias else {}) | kinds).items():
                for position, value in enumerate(values[tensor]):
                    own = len(values[tensor]) == layer.size
                    label = self.unit(layer, position) if own else f"{write_name(layer.name)}[…, {position}]"
                    self.weights.setdefault((tensor, position), Quantity(kind, label, value))

    def unit(self, layer: Layer, unit: int) -> str:
        return _indexed(write_name(layer.name), layer.shape, unit)

    def weight(self, connection: Connection) -> Quantity | None:
        return connection.link.tensor and self.weights[connection.link.tensor, connection.position]

    def _by_ends(self, uses: list[Connection]) -> str:
        """Nothing for a weight that several pairs of units share."""
        first, layers = uses[0], self.wiring.layers
        if len(uses) > 1 + first.link.symmetric:
            return ""
        ends = [self.unit(layers[first.link.source.layer], first.source)]
        ends.append(self.unit(layers[first.link.target.layer], first.target))
        return ("↔" if first.link.symmetric else "→").join(ends) + (f", delay {first.delay}" if first.delay else "")


def _indexed(name: str, shape: tuple[int, ...], position: int) -> str:
    index = np.unravel_index(position, shape)
    return f"{name}[{', '.join(map(str, index))}]" if np.prod(shape) > 1 else name


def _arrows(key: str) -> str:
    """A tensor's key, in brackets so that an index cannot be read as its target's."""
    return f"({key if chr(34) in key else key.replace('<->', '↔').replace('->', '→')})"
