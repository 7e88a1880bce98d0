"""What data needs to know of a network, whose sizes may still be open."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from netdsl.errors import DataError
from netdsl.formula import name
from netdsl.graph.declarations import End, LayerSpec, LinkSpec
from netdsl.graph.inference import infer_shapes
from netdsl.graph.patterns import MOST_CHOICES, Lookup, Window
from netdsl.graph.resolve.defaults import declared_traits
from netdsl.graph.steps import Train
from netdsl.graph.traits import LayerTraits
from netdsl.memory import require_memory
from netdsl.syntax.options.training import BINARY_INPUTS, CONSTRUCTIVE, UNSUPERVISED

if TYPE_CHECKING:
    from netdsl.graph import Network
    from netdsl.graph.wiring import Layer

MOST_WHOLE_CLASSES = 20  # a target of whole numbers with more values is a quantity


@dataclass(frozen=True)
class DataLayer:
    """A layer that data goes into or comes out of."""

    name: str
    units: int  # 0 while the data has yet to say
    activation: str | None = None  # for messages; None while the data has yet to choose it
    traits: LayerTraits = LayerTraits()
    columns: tuple[str | int, ...] = ()
    visible: bool = False
    positions: int = 1  # how many separate choices of a class it makes, as `y[32, 80]: softmax(axis=-1)` makes 32
    indices: range | None = None  # for an input that lookups read whole, the numbers that they take
    names: tuple[str, ...] | None = None  # of its units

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
    def laid_out(layers: Sequence[DataLayer]) -> Iterator[tuple[DataLayer, slice]]:
        """Each with its place in the vector that they make."""
        start = 0
        for layer in layers:
            yield layer, slice(start, start := start + layer.units)


@dataclass(frozen=True)
class Interface:
    """The layers that data goes into and comes out of, and the few facts that decide how it is prepared."""

    inputs: list[DataLayer]
    outputs: list[DataLayer]
    memory: int  # its links' longest delay, or 1 if only formulas have any; with delays, rows are steps in time
    settles: bool  # so it can take unknown inputs
    has_given_weights: bool  # which were made for the data as it stands
    learns_unsupervised: bool  # it can learn with no targets
    wants_raw_inputs: bool = False  # one of its training methods takes only 0 and 1
    reversing: str | None = None  # a layer that reads later steps of its sequence
    time_steps: frozenset[str] = frozenset()  # the input layers that an `integrate` takes as its `dt`
    keeps_its_form: bool = False  # one of its training methods adds units, and could not if a link were added first
    takes_pictures: bool = False  # only windows read its inputs, so a pixel must mean the same wherever it lies

    @property
    def indices(self) -> dict[str, range]:
        """For each input layer that lookups read, the numbers that they take."""
        return {layer.name: layer.indices for layer in self.inputs if layer.indices is not None}

    @classmethod
    def of(cls, network: Network) -> Interface:
        """From the declarations, since a network with open sizes cannot be wired."""
        shapes, unsettled, links, feeds = infer_shapes(network), network.unsettled, network.links, network.incoming()

        def described(layer: LayerSpec) -> DataLayer:
            units = math.prod(size or 0 for size in shapes[layer.name])
            columns = tuple(layer.options.get("columns", ()))
            if layer.role == "input" or layer.name in unsettled:
                return DataLayer(layer.name, units, columns=columns, indices=_indices(layer, links))
            traits = declared_traits(network.scope, layer, feeds[layer.name])
            visible, positions = layer.role == "visible", _positions(traits, shapes[layer.name])
            return DataLayer(layer.name, units, str(traits.formula), traits, columns, visible, positions)

        layers = network.layers.values()
        by_name = {
            layer.name: replace(described(layer), names=shapes.names.get(layer.name))
            for layer in layers
            if layer.role != "hidden"
        }
        inputs = [by_name[layer.name] for layer in layers if layer.role in ("input", "visible")]
        outputs = [by_name[layer.name] for layer in layers if layer.role in ("output", "visible")]
        recalls = any(layer.derivative for layer in layers) or any(
            node.value == "@" for layer in layers if layer.formula for node in layer.formula.walk()
        )
        recalls |= any(_has_trace(network, link.options["rule"]) for link in links if link.options.get("rule"))
        recalls |= any(link.has_own_delays for link in links)
        reversing = [] if "reversed" in network.scope.definitions else [each.name for each in layers if _reverses(each)]
        competes = any(layer.visible or layer.traits.competes for layer in outputs)
        methods = {step.method for step in network.steps if isinstance(step, Train)}
        return cls(
            inputs,
            outputs,
            memory=max(
                [int(recalls or bool(reversing)), *(int(np.max(link.options.get("delay", 0))) for link in links)]
            ),
            settles=network.has_settling,
            has_given_weights=any("weights" in link.options for link in links),
            learns_unsupervised=competes
            or any("rule" in link.options for link in links)
            or not methods.isdisjoint(UNSUPERVISED),
            keeps_its_form=not methods.isdisjoint(CONSTRUCTIVE),
            wants_raw_inputs=not methods.isdisjoint(BINARY_INPUTS),
            time_steps=frozenset(dt for group in network.groups if isinstance(dt := group.options.get("dt"), str)),
            reversing=reversing[-1] if reversing else None,
            takes_pictures=all(_is_picture(layer.name, shapes[layer.name], links) for layer in inputs),
        )


def _is_picture(layer: str, shape: Sequence[int | None], links: Sequence[LinkSpec]) -> bool:
    """Not one that has channels, which may be in unlike units."""
    readers = [link for link in links if link.source.layer == layer]
    axes = [len(link.pattern.args) if link.pattern_class is Window else 0 for link in readers]
    return min(axes, default=0) > 1 and {*shape[min(axes) :]} <= {1}


def _has_trace(network: Network, rule: Any) -> bool:
    return any(node.op == "trace" for node in network.scope.formula("rule", rule, lambda _: name("layer")).walk())


def _reverses(layer: LayerSpec) -> bool:
    nodes = layer.formula.walk() if layer.formula else ()
    return any(node.kind == "call" and node.value == "reversed" for node in nodes)


def data_layers(layers: Sequence[Layer]) -> list[DataLayer]:
    return [
        DataLayer(it.name, it.size, str(it.formula), it.traits, positions=_positions(it.traits, it.shape))
        for it in layers
    ]


def _indices(layer: LayerSpec, links: Sequence[LinkSpec]) -> range | None:
    calls = [link.pattern for link in links if link.source == End(layer.name) and link.pattern_class is Lookup]
    if layer.role != "input" or not calls:
        return None
    counts = [MOST_CHOICES if Lookup.is_open(call) else call.args[0] for call in calls]
    return range(-all(call.kwargs.get("blanks") for call in calls), min(counts))


def _positions(traits: LayerTraits, shape: Sequence[int | None]) -> int:
    return math.prod(size or 1 for size in shape[:-1]) if traits.is_distribution_by_position(len(shape)) else 1


def divide_units(layers: Sequence[DataLayer], width: int, what: str) -> dict[str, int]:
    """Each layer's units, when together they must hold `width` values. One open layer takes what is left."""
    fixed, spare = sum(layer.units for layer in layers), [layer.name for layer in layers if not layer.units]
    if len(spare) > 1:
        raise DataError(
            f"cannot tell how to share {width} {what} between layers `{spare[0]}` and `{spare[1]}`",
            help="give all but one of them a size, or give each its `columns=`",
        )
    if width <= fixed if spare else width != fixed:
        remedy = "correct the data, or write `_` for the layer's size to take it from the data"
        if not layers:
            remedy = "declare an `input` layer"
        elif layers[-1].traits.contest == "nearest" and not layers[-1].visible:
            remedy = (
                f"to label a map, make it `hidden`, add `output y[_]` and `{layers[-1].name} -> y`, and `train label`"
            )
        taken = "more than " * len(spare) + f"{fixed} {what.removesuffix('s') if fixed == 1 else what}"
        raise DataError(f"the network takes {taken}, but the data gives {width}", help=remedy)
    return {layer.name: layer.units or width - fixed for layer in layers}


def activation_for(targets: NDArray[Any]) -> str:
    """For plain numbers."""
    return "sigmoid" if ((targets == 0) | (targets == 1) | np.isnan(targets)).all() else "linear"


def check_reach(targets: NDArray[Any], layers: Sequence[DataLayer]) -> None:
    for layer, units in DataLayer.laid_out(layers):
        low, high = layer.reach
        if math.isfinite(low) and len(targets):
            least, most = np.fmin.reduce(targets[:, units], axis=None), np.fmax.reduce(targets[:, units], axis=None)
            if least < low or most > high:
                raise DataError(
                    f"layer `{layer.name}` cannot reach the target {least if least < low else most:g}: "
                    f"`{layer.activation}` gives values from {low:g} to {high:g}",
                    help="make the layer `linear`, or rescale the targets",
                )


def is_one_hot(on: NDArray[Any]) -> bool:
    return on.shape[1] > 1 and bool((on.sum(axis=1) == 1).all())


def unit_names(layer: str, units: int, names: Sequence[str] | None = None) -> list[str]:
    return list(names) if names else [layer] if units == 1 else [f"{layer}[{unit}]" for unit in range(units)]


def allocate(rows: int, units: int, dtype: DTypeLike, remedy: str = "") -> NDArray[Any]:
    remedy = remedy or "use fewer rows, or `ignore=` the columns with the most categories"
    require_memory(rows * units * np.dtype(dtype).itemsize, f"{rows:,} rows of {units:,} units", remedy, DataError)
    return np.empty((rows, units), dtype)
