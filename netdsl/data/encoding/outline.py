"""What data needs to know of a network, whose sizes may still be open."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from netdsl.errors import DataError
from netdsl.graph.resolve.defaults import declared_traits
from netdsl.graph.traits import LayerTraits
from netdsl.memory import require_memory

if TYPE_CHECKING:
    from netdsl.graph import Network
    from netdsl.graph.declarations import LayerSpec
    from netdsl.graph.wiring import Layer

MOST_WHOLE_CLASSES = 20  # a target of whole numbers with more values is a quantity


@dataclass(frozen=True)
class Port:
    """A layer that data goes into or comes out of."""

    name: str
    units: int  # 0 while the data has yet to say
    activation: str | None = None  # for messages; None while the data has yet to choose it
    traits: LayerTraits = LayerTraits()
    columns: tuple[str | int, ...] = ()
    visible: bool = False

    @property
    def reach(self) -> tuple[float, float]:
        return self.traits.range

    @property
    def is_unbounded(self) -> bool:
        """Whether its activation is chosen and can give any number, which shows that its targets are quantities."""
        return self.activation is not None and self.traits.is_unbounded

    @property
    def abstains(self) -> bool:
        """Whether it names a class only when just one unit is on."""
        return self.traits.abstains

    @property
    def low_level(self) -> float:
        """The value of a unit that is off."""
        return -1.0 if self.reach[0] == -1 else 0.0

    @staticmethod
    def laid_out(ports: Sequence[Port]) -> Iterator[tuple[Port, slice]]:
        """Each with its place in the vector that they make."""
        start = 0
        for port in ports:
            yield port, slice(start, start := start + port.units)


@dataclass(frozen=True)
class Outline:
    inputs: list[Port]
    outputs: list[Port]
    memory: int  # its links' longest delay, or 1 if only formulas have any; with delays, rows are steps in time
    settles: bool  # so it can take unknown inputs
    given: bool  # it has weights that were made for the data as it stands
    self_taught: bool  # it can learn with no targets

    @classmethod
    def of(cls, network: Network) -> Outline:
        """From the declarations, since a network with open sizes cannot be wired."""
        shapes, unsettled, links, feeds = network.shapes, network.unsettled, network.links, network.incoming()

        def port(layer: LayerSpec) -> Port:
            units = math.prod(size or 0 for size in shapes[layer.name])
            columns = tuple(layer.options.get("columns", ()))
            if layer.role == "input" or layer.name in unsettled:
                return Port(layer.name, units, columns=columns)
            traits = declared_traits(network.scope, layer, feeds[layer.name])
            return Port(layer.name, units, str(traits.formula), traits, columns, layer.role == "visible")

        layers = network.layers.values()
        ports = {layer.name: port(layer) for layer in layers if layer.role != "hidden"}
        inputs = [ports[layer.name] for layer in layers if layer.role in ("input", "visible")]
        outputs = [ports[layer.name] for layer in layers if layer.role in ("output", "visible")]
        recalls = any(node.value == "@" for layer in layers if layer.formula for node in layer.formula.walk())
        competes = any(port.visible or port.traits.competes for port in outputs)
        return cls(
            inputs,
            outputs,
            memory=max([int(recalls), *(int(np.max(link.options.get("delay", 0))) for link in links)]),
            settles=bool(network.settles) or any(link.symmetric for link in links),
            given=any("weights" in link.options for link in links),
            self_taught=competes or any("rule" in link.options for link in links),
        )


def ports_of(layers: Sequence[Layer]) -> list[Port]:
    return [Port(layer.name, layer.size, str(layer.formula), layer.traits) for layer in layers]


def share_out(ports: Sequence[Port], width: int, what: str) -> dict[str, int]:
    """Each layer's units, when together they must hold `width` values. One open layer takes what is left."""
    fixed, spare = sum(port.units for port in ports), [port.name for port in ports if not port.units]
    if len(spare) > 1:
        raise DataError(
            f"cannot tell how to share {width} {what} between layers `{spare[0]}` and `{spare[1]}`",
            help="give all but one of them a size, or give each its `columns=`",
        )
    if width <= fixed if spare else width != fixed:
        remedy = "correct the data, or write `_` for the layer's size to take it from the data"
        if not ports:
            remedy = "declare an `input` layer"
        elif ports[-1].traits.contest == "nearest" and not ports[-1].visible:
            remedy = (
                f"to label a map, make it `hidden`, add `output y[_]` and `{ports[-1].name} -> y`, and `train label`"
            )
        raise DataError(
            f"the network takes {'more than ' * len(spare)}{fixed} {what}, but the data gives {width}", help=remedy
        )
    return {port.name: port.units or width - fixed for port in ports}


def activation_for(targets: NDArray[Any]) -> str:
    """For plain numbers."""
    return "sigmoid" if ((targets == 0) | (targets == 1) | np.isnan(targets)).all() else "linear"


def check_reach(targets: NDArray[Any], ports: Sequence[Port]) -> None:
    for port, units in Port.laid_out(ports):
        low, high = port.reach
        if math.isfinite(low) and len(targets):
            least, most = np.fmin.reduce(targets[:, units], axis=None), np.fmax.reduce(targets[:, units], axis=None)
            if least < low or most > high:
                raise DataError(
                    f"layer `{port.name}` cannot reach the target {least if least < low else most:g}: "
                    f"`{port.activation}` gives values from {low:g} to {high:g}",
                    help="make the layer `linear`, or rescale the targets",
                )


def is_one_hot(on: NDArray[Any]) -> bool:
    return on.shape[1] > 1 and bool((on.sum(axis=1) == 1).all())


def unit_names(layer: str, units: int) -> list[str]:
    return [layer] if units == 1 else [f"{layer}[{unit}]" for unit in range(units)]


def allocate(rows: int, units: int, dtype: DTypeLike) -> NDArray[Any]:
    remedy = "use fewer rows, or `ignore=` the columns with the most categories"
    require_memory(rows * units * np.dtype(dtype).itemsize, f"{rows:,} rows of {units:,} units", remedy, DataError)
    return np.empty((rows, units), dtype)
