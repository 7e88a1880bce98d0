"""A network spelt out unit by unit: what each unit and weight is called, and which connections there are."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from netdsl.graph.units import connections
from netdsl.graph.wiring import Layer, Link, Tensor
from netdsl.report.explain.maths import Quantity
from netdsl.runtime import Machine
from netdsl.syntax.writer import write_name, write_word


@dataclass(frozen=True)
class Connection:
    link: Link
    source: int
    target: int
    delay: int
    position: int  # flat, in the link's tensor
    choice: int | None  # in a lookup, the source's value at which this weight is the one that counts
    factor: float  # with `tie_by`, the given weight that its gain multiplies


class Names:
    """`weights` has one quantity for each independent value, by its tensor and flat position."""

    def __init__(self, machine: Machine) -> None:
        self.wiring = wiring = machine.wiring
        self.into: dict[tuple[str, int], list[Connection]] = defaultdict(list)
        self.uses: dict[tuple[Tensor, int], list[Connection]] = defaultdict(list)
        choices = ((link, each) for link in wiring.links for each in range(link.index_map.choices) or [None])
        for link, choice in choices:
            pairs = connections(link, choice=choice)
            for source, target, delay, position, factor in zip(*(part.tolist() for part in pairs), strict=True):
                if link.tensor and link.tensor.symmetric:
                    row, column = divmod(position, link.tensor.shape[-1])
                    position = min(position, column * link.tensor.shape[-1] + row)
                connection = Connection(link, source, target, delay, position, choice, factor)
                self.into[link.target.layer, target].append(connection)
                if link.tensor:
                    self.uses[link.tensor, position].append(connection)
        values = {tensor: machine.read(tensor).ravel().tolist() for tensor in wiring.tensors}
        labels = {place: self._by_ends(uses) for place, uses in self.uses.items()}
        repeats = Counter(labels.values())
        self.weights: dict[tuple[Tensor, int], Quantity] = {}
        for (tensor, position), label in labels.items():
            index = ""
            if not label or repeats[label] > 1:
                name = self.uses[tensor, position][0].link.name
                label, index = write_name(name) if name else _arrows(tensor.key), _index(tensor.shape, position)
            self.weights[tensor, position] = Quantity("w", label, values[tensor][position], index=index)
        for layer in wiring.layers.values():
            learned = [it for it in (layer.formula.leaves() if layer.formula else ()) if isinstance(it, Tensor)]
            kinds = {tensor: f"θ{number}" if learned[1:] else "θ" for number, tensor in enumerate(learned, 1)}
            for tensor, kind in (({layer.bias: "b"} if layer.bias else {}) | kinds).items():
                for position, value in enumerate(values[tensor]):
                    own = len(values[tensor]) == layer.size
                    label = self.unit(layer, position) if own else write_name(layer.name)
                    index = "" if own else _index(tensor.shape, position)
                    self.weights.setdefault((tensor, position), Quantity(kind, label, value, index=index))

    def unit(self, layer: Layer, unit: int) -> str:
        return write_name(layer.name) + (
            f"[{write_word(layer.names[unit])}]" if layer.names else _index(layer.shape, unit)
        )

    def weight(self, connection: Connection) -> Quantity | None:
        return self.weights[tensor, connection.position] if (tensor := connection.link.tensor) else None

    def _by_ends(self, uses: list[Connection]) -> str:
        """Nothing for a weight that several pairs of units share."""
        first, layers = uses[0], self.wiring.layers
        if len(uses) > 1 + first.link.symmetric or first.link.index_map.factor or first.choice is not None:
            return ""
        ends = [self.unit(layers[first.link.source.layer], first.source)]
        ends.append(self.unit(layers[first.link.target.layer], first.target))
        ends = ends[::-1] if first.link.tensor and first.link.tensor.symmetric else ends  # the lower number first
        return ("↔" if first.link.symmetric else "→").join(ends) + (f", delay {first.delay}" if first.delay else "")


def _index(shape: tuple[int, ...], position: int) -> str:
    return f"[{', '.join(map(str, np.unravel_index(position, shape)))}]" if math.prod(shape) > 1 else ""


def _arrows(key: str) -> str:
    """A tensor's key with real arrows, unless it has a quoted name, which must stay as it is."""
    return key if '"' in key else key.replace("<->", "↔").replace("->", "→")
