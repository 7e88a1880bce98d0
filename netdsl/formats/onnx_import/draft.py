"""The network while it is being imported. Its formulas and links are text, in which `$3` stands for layer 3."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from itertools import pairwise
from string import ascii_lowercase
from typing import Any

import numpy as np

from netdsl.formats.onnx_import.tensors import Array, Traced, checked_shape, compressed, require, within

REFERENCE = re.compile(r"\$\d+")
MOST_LAYERS = 5_000  # before they are merged
MOST_VALUES = 2**26  # units and weights together
LETTERS = ascii_lowercase[8:]  # for the axes in an `einsum`


@dataclass
class Link:
    source: str
    pattern: str = "full"
    options: dict[str, Any] = field(default_factory=dict)
    picks: str = ""  # the selection of the target's units


@dataclass(eq=False)
class Layer:
    """It has a `formula`, or `links`, or is an input. One with `constants` is never declared."""

    ref: str
    first: int  # units are numbered through all of the layers
    name: str
    shape: tuple[int, ...]
    role: str = "hidden"
    formula: str = ""
    links: list[Link] = field(default_factory=list)
    activation: str = "linear"
    options: dict[str, Any] = field(default_factory=dict)
    parts: dict[str, dict[str, Any]] = field(default_factory=dict)  # in a block: options by the end of a part's name
    constants: Array | None = None
    affine: tuple[Array, Array] | None = None  # the formula is a gain times one layer, plus an offset

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def units(self) -> Array:
        return np.arange(self.first, self.first + self.size).reshape(self.shape)

    @property
    def reads(self) -> list[str]:
        return REFERENCE.findall(" ".join([self.formula, *(link.source for link in self.links)]))


class Draft:
    """The layers so far, and the size of the batch that is traced. `steps` is 1 for a model with no recurrence."""

    def __init__(self, rows: int, steps: int, dtype: type[np.floating[Any]]) -> None:
        self.rows, self.steps, self.dtype = rows, steps, dtype
        self.has_open_rows = self.has_open_steps = False  # the model takes any number, and these are a sample
        self.answers_once = False  # some output has only the last step
        self.layers: list[Layer] = []
        self.values = 0
        self._firsts = np.zeros(MOST_LAYERS, np.int64)  # the first unit of each layer

    def moments(self, rows: Any, steps: Any) -> Array:
        """The step after the last stands for any step, in the body of a loop."""
        return np.asarray(1 + rows * (self.steps + 1) + steps)

    def rows_and_steps(self, tensor: Traced) -> tuple[Array, Array]:
        return np.divmod(tensor.moments - 1, self.steps + 1)

    def add(self, name: str, shape: Any, **fields: Any) -> Layer:
        first = self.layers[-1].first + self.layers[-1].size if self.layers else 0
        layer = Layer(f"${len(self.layers)}", first, name, checked_shape(shape) or (1,), **fields)
        within(len(self.layers) < MOST_LAYERS, f"takes the network past the limit of {MOST_LAYERS:,} layers")
        require(layer.size, "has a tensor with no values")
        holders = [*(link.options for link in layer.links), *layer.parts.values()]
        self.values += layer.size + sum(np.size(options.get("weights", ())) for options in holders)
        within(self.values <= MOST_VALUES, f"takes the network past the limit of {MOST_VALUES:,} units and weights")
        self._firsts[len(self.layers)] = first
        self.layers.append(layer)
        return layer

    def constant_units(self, values: Array) -> Array:
        distinct, places = np.unique(values, return_inverse=True)
        return self.add("constant", distinct.shape, constants=distinct).first + places.reshape(values.shape)

    def owners(self, units: Array) -> Array:
        """The place in `layers` of each unit's layer."""
        return np.asarray(self._firsts[: len(self.layers)].searchsorted(units, "right") - 1)

    def by_owner(self, units: Array) -> list[tuple[Layer, Array]]:
        """Each layer that has some of these units, and a mask of them."""
        owners = self.owners(units)
        return [(self.layers[at], owners == at) for at in np.flatnonzero(np.bincount(owners.ravel()))]

    def whole(self, units: Array, in_order: bool = True) -> Layer | None:
        """The layer that has just these units, each once."""
        flat = units.ravel()
        layer = self.layers[self.owners(flat[0])]
        if layer.constants is None and layer.size == units.size:
            return layer if (layer.units.ravel() == (flat if in_order else np.sort(flat))).all() else None
        return None

    def as_layer(self, units: Array, axes: int | None = None) -> Layer:
        """A layer of these units in this order, and of this shape along its first `axes`."""
        units = np.atleast_1d(units)
        if (layer := self.whole(units)) and layer.shape[:axes] == units.shape[:axes]:
            return layer
        formula = self.expression(units)
        if REFERENCE.fullmatch(formula):
            return self.layers[int(formula[1:])]
        return self.add("joined" if formula.startswith("concat") else "arranged", units.shape, formula=formula)

    def expression(self, units: Array) -> str:
        """A formula that gives these units in this shape."""
        if layer := self.whole(units):
            return _reshaped(layer.ref, layer.shape, units.shape)
        owned = self.by_owner(units)
        if any(layer.constants is not None for layer, _ in owned):
            return self._copy(units).ref
        formula = self._joined(units) if len(owned) > 1 else _rearranged(owned[0][0], units)
        return formula or self._copy(units).ref

    def _joined(self, units: Array) -> str | None:
        owners = compressed(self.owners(units))
        axis = int(np.argmax(owners.shape))
        cuts = [0, *np.flatnonzero(np.diff(owners.ravel())) + 1, owners.size]
        if owners.size > owners.shape[axis] or len(cuts) > 50:
            return None
        parts = [self.expression(units.take(range(*ends), axis)) for ends in pairwise(cuts)]
        return f"concat({', '.join(parts)}{f', axis={axis}' if axis else ''})"

    def _copy(self, units: Array) -> Layer:
        """Any arrangement at all, as a frozen layer. Its bias holds the constants, such as padding."""
        owned, bias = self.by_owner(units), np.zeros(units.shape)
        copy = self.add("arranged", units.shape)
        for layer, is_own in owned:
            sources, targets = units[is_own] - layer.first, np.flatnonzero(is_own)
            if layer.constants is not None:
                copy.name, bias[is_own] = "padded", finite(layer.constants[sources])
            elif (source := selection(layer, sources)) and (target := selection(copy, targets)):
                copy.links.append(Link(layer.ref + source[0], "one_to_one", {"weights": 1, "frozen": True}, target[0]))
            else:
                pattern = f"pairs({sources.tolist()}, {targets.tolist()})"
                copy.links.append(Link(layer.ref, pattern, {"weights": 1, "frozen": True}))
        copy.options = {"bias": bias, "frozen": True} if bias.any() else {"bias": None}
        if not copy.links:
            copy.formula, copy.options = self.literal(bias), {}
        return copy

    def literal(self, values: Any) -> str:
        """A number or a nested list, with no more digits than the network's precision holds."""
        return str(finite(values).astype(self.dtype).astype(str).tolist()).replace("'", "")


def finite(values: Any) -> Array:
    """A spec has no infinity, which models use for masks and open bounds, so a very large number stands for it."""
    values = np.asarray(values, float)
    require(not np.isnan(values).any(), "has a constant that is not a number")
    return np.asarray(np.nan_to_num(values, posinf=1e38, neginf=-1e38))


def selection(layer: Layer, places: Array) -> tuple[str, tuple[int, ...]] | None:
    """Slices that pick just these places of a layer in this order, and the shape that they give."""
    slices, picks = [], []
    for along, size in zip(np.unravel_index(places.ravel(), layer.shape), layer.shape, strict=True):
        taken = np.flatnonzero(np.bincount(along))
        start, stop, step = taken[0], taken[-1] + 1, np.diff(taken).min() if len(taken) > 1 else 1
        slices.append(slice(start, stop, step))
        picks.append(":" if len(taken) == size else f"{start}:{stop}" + f":{step}" * int(step > 1))
    picked = layer.units[tuple(slices)] - layer.first
    if not np.array_equal(picked.ravel(), places.ravel()):
        return None
    return f"[{', '.join(picks)}]" * (picked.size < layer.size), picked.shape


def _rearranged(layer: Layer, units: Array) -> str | None:
    """Units of one layer, if they are a selection that is reshaped and transposed."""
    if found := selection(layer, units - layer.first):
        return _reshaped(layer.ref + found[0], found[1], units.shape)
    for split in units.squeeze(), units.reshape(_runs(units.ravel())):
        order = np.argsort([split.take(1, axis).flat[0] for axis in range(split.ndim)])[::-1]
        if found := selection(layer, (upright := split.transpose(order)) - layer.first):
            source = _reshaped(layer.ref + found[0], found[1], upright.shape)
            equation = f"{LETTERS[: split.ndim]}->{''.join(LETTERS[axis] for axis in order.argsort())}"
            return _reshaped(f'einsum("{equation}", {source})', split.shape, units.shape)
    return None


def _runs(units: Array) -> list[int]:
    """The shape in which the units might go in equal steps along each axis."""
    if len(units) == 1:
        return []
    steps = np.diff(units)
    length = int(np.argmax(steps != steps[0])) + 1
    return [len(units)] if length == 1 or len(units) % length else [*_runs(units[::length]), length]


def _reshaped(formula: str, shape: tuple[int, ...], wanted: tuple[int, ...]) -> str:
    return formula if shape == wanted else f"reshape({formula}, {list(wanted)})"
