"""Other programs list units and links one by one. Here those become layers, so that the spec is short and runs fast."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from netdsl.errors import SpecError, warn
from netdsl.formats.stored import Stored
from netdsl.graph import Network
from netdsl.graph.wiring import Role
from netdsl.syntax import Call

Array = NDArray[Any]
DEEPEST = 12  # layers in a row. Past this, as in a cascade, hidden units share layers and run one by one.
SPARSE = 0.2  # of all pairs: below it, a list of pairs is quicker than a masked matrix
MOST_LAYERS = 1000


@dataclass
class Unit:
    role: Role
    activation: str = "linear"  # with `{0}` wherever its `argument` goes
    argument: float = 0.0
    bias: float | None = None
    start: float = 0.0
    frozen: bool = False
    distance: bool = False
    combine: str = ""  # `product`, `max` or `min` of its weighted sources, in place of their sum
    stem: str = ""  # of its layer's name
    channels: int = 0  # in a time-delay network: how many units make one frame of its layer

    @property
    def kind(self) -> tuple[Any, ...]:
        """What the units of one layer have in common."""
        return self.role, self.activation, self.bias is None, self.frozen, self.distance, self.stem, self.channels


class Links(NamedTuple):
    """A column for each property. Units are numbered by their place in the list."""

    sources: Array
    targets: Array
    weights: Array
    delays: Array
    frozen: Array

    @classmethod
    def of(cls, sources: Any, targets: Any, weights: Any) -> Links:
        ends = np.asarray(sources, np.int64), np.asarray(targets, np.int64)
        return cls(*ends, np.asarray(weights, float), np.zeros(len(weights), int), np.zeros(len(weights), bool))

    def where(self, kept: Array) -> Links:
        return Links(*(column[kept] for column in self))


@dataclass
class _Layer:
    name: str
    units: list[Unit]
    shared: bool = False  # a window feeds it, so its frames have one bias

    @property
    def shape(self) -> tuple[int, ...]:
        size, channels = len(self.units), self.units[0].channels
        return (size // channels, channels) if 0 < channels < size and not size % channels else (size,)


def refusing_overflow(read: Callable[[bytes, str], Stored]) -> Callable[[bytes, str], Stored]:
    """For a reader that multiplies or divides a file's numbers, which may overflow though each of them is finite."""

    def guarded(content: bytes, name: str) -> Stored:
        try:
            with np.errstate(over="raise"):
                return read(content, name)
        except FloatingPointError:
            remedy = "look for a damaged weight, steepness or scale, or for a run that diverged"
            raise SpecError(f"the numbers in `{name}` are too large to compute with", help=remedy) from None

    return guarded


def assemble(network: Network, units: Sequence[Unit], links: Links, reset_level: float | None = None) -> Network:
    """Add the layers and links to an empty network.

    With a `reset_level`, a row whose inputs are all that near to zero clears the values that delays hold.
    """
    groups = _groups(units, links)
    if len(groups) > MOST_LAYERS:
        message = (
            f"`{network.name}` would take {len(groups):,} layers, and an imported network may have {MOST_LAYERS:,}"
        )
        raise SpecError(message, help="give more of its units the same functions")
    layers = _named([[units[number] for number in group] for group in groups])
    layer, place = np.empty((2, len(units)), np.int64)
    for index, group in enumerate(groups):
        layer[group], place[group] = index, range(len(group))

    pending, terms = [], dict[str, list[str]]()
    pasts: dict[str, _Layer] = {}
    keys = ((layer[links.targets] * len(layers) + layer[links.sources]) * 2 + links.delays) * 2 + links.frozen
    order = keys.argsort(kind="stable")
    for chosen in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(order) else ():
        part = links.where(chosen)
        source, target = layers[layer[part.sources[0]]], layers[layer[part.targets[0]]]
        name, delay, first = source.name, int(part.delays[0]), target.units[0]
        if delay and reset_level is not None:
            name, delay = f"last_{name}", 0
            pasts[name] = source
        if first.combine:
            for unit, weight in zip(place[part.sources].tolist(), part.weights.tolist(), strict=True):
                terms.setdefault(target.name, []).append(f"({weight!r} * {name}[{unit}]{'@1' * delay})")
            continue
        options = _pattern(source, target, place[part.sources], place[part.targets], part.weights)
        stated = {"delay": delay, "frozen": first.frozen or bool(part.frozen[0]), "distance": first.distance}
        pending.append((name, target.name, options | {key: value for key, value in stated.items() if value}))

    for each in layers:
        _declare(network, each, terms.get(each.name, []))
    awake = " + ".join(f"sum(abs({each.name}) > {reset_level})" for each in layers if each.units[0].role == "input")
    for name, each in pasts.items():
        network.hidden(name, each.shape, formula=f"{each.name}@1 * ({awake} > 0)")
    for name, to, options in pending:
        network.link(name, to, **options)
    return network


def define(network: Network, units: Sequence[Unit], definitions: Mapping[str, str]) -> None:
    """Declare those of a format's activations that are in use. Each may use the ones listed before it."""
    text, used = " ".join({unit.activation for unit in units}), []
    for head, formula in reversed(list(definitions.items())):
        if re.search(rf"\b{head.partition('(')[0]}\b", text):
            text += f" {formula}"
            used.append(head)
    for head in reversed(used):
        network.activation(head, definitions[head])


def _groups(units: Sequence[Unit], links: Links) -> list[list[int]]:
    """The units of each layer. Inputs and outputs keep their order, so of those only neighbours share one."""
    now, depths = links.where(links.delays == 0), np.zeros(len(units), np.int64)
    for _ in range(DEEPEST + 1):
        before = depths.copy()
        np.maximum.at(depths, now.targets, before[now.sources] + 1)
        if (depths == before).all():
            break
    else:
        depths[:] = 0
    numbers: dict[str, list[int]] = {"input": [], "hidden": [], "output": []}
    for number, unit in enumerate(units):
        numbers[unit.role].append(number)
    hidden: dict[Any, list[int]] = {}
    for number in sorted(numbers["hidden"], key=depths.tolist().__getitem__):
        key = number if units[number].combine else (units[number].kind, depths[number])
        hidden.setdefault(key, []).append(number)
    first, last = (
        [list(run) for _, run in groupby(numbers[role], lambda number: units[number].kind)]
        for role in ("input", "output")
    )
    return [*first, *hidden.values(), *last]


def _named(groups: list[list[Unit]]) -> list[_Layer]:
    stems = [group[0].stem or {"input": "x", "hidden": "h", "output": "y"}[group[0].role] for group in groups]
    totals, seen, layers = Counter(stems), Counter[str](), []
    for stem, group in zip(stems, groups, strict=True):
        seen[stem] += 1
        layers.append(_Layer(f"{stem}{seen[stem]}" if totals[stem] > 1 else stem, group))
    return layers


def _declare(network: Network, layer: _Layer, terms: list[str]) -> None:
    first, options = layer.units[0], dict[str, Any]()
    if first.combine:
        while len(terms) > 1:  # pair by pair, to keep the formula shallow
            form = "({} * {})" if first.combine == "product" else first.combine + "({}, {})"
            terms = [*map(form.format, terms[::2], terms[1::2]), *terms[len(terms) // 2 * 2 :]]
        options["formula"] = terms[0] if terms else "0"
    elif first.role != "input":
        arguments = [float(unit.argument) for unit in layer.units]
        options["activation"] = first.activation.format(arguments if len(set(arguments)) > 1 else arguments[0])
        biased = layer.units[: first.channels] if layer.shared else layer.units
        options["bias"] = None if first.bias is None else np.array([unit.bias for unit in biased])
        if first.frozen and first.bias is not None:
            options["frozen"] = True
    if any(starts := [unit.start for unit in layer.units]):
        options["start"] = np.array(starts) if len(set(starts)) > 1 else starts[0]
    getattr(network, first.role)(layer.name, layer.shape, **options)


def _pattern(source: _Layer, target: _Layer, a: Array, b: Array, weights: Array) -> dict[str, Any]:
    """The plainest way to state the links from units `a` to units `b`."""
    shape = len(target.units), len(source.units)
    if len(target.shape) == 2:
        if window := _window(source, target, a, b, weights):
            target.shared = True
            return window
        warn(f"the time-delay links into `{target.name}` are no window, so training will not keep their copies equal")
    if shape[0] == shape[1] == len(a) > 1 and (a == b).all() and len(set(b.tolist())) == len(b):
        return {"pattern": "one_to_one", "weights": weights[b.argsort()]}
    if len(a) >= SPARSE * shape[0] * shape[1]:
        matrix, mask = np.zeros(shape), np.zeros(shape, np.int8)
        matrix[b, a], mask[b, a] = weights, 1
        if (count := np.count_nonzero(mask)) == len(a):
            return {"weights": matrix} | ({"mask": mask} if count < mask.size else {})
    return {"pattern": Call("pairs", (a, b)), "weights": weights}


def _window(source: _Layer, target: _Layer, a: Array, b: Array, weights: Array) -> dict[str, Any] | None:
    """If every frame of the target reads the source's frames from its own onward, with the same weights."""
    if len(source.shape) != 2:
        return None
    (frames, channels), (source_frames, source_channels) = target.shape, source.shape
    size = source_frames - frames + 1
    if size < 1 or len(a) != frames * channels * size * source_channels:
        return None
    order = np.lexsort((a, b))
    expected = np.arange(size * source_channels) + source_channels * np.arange(frames).repeat(channels)[:, None]
    copies = weights[order].reshape(frames, channels, size, source_channels)
    biases = np.array([unit.bias or 0 for unit in target.units]).reshape(frames, channels)
    regular = (a[order] == expected.ravel()).all() and (np.bincount(b) == size * source_channels).all()
    shared = (copies == copies[0]).all() and (biases == biases[0]).all()
    return {"pattern": Call("window", (size,)), "weights": copies[0]} if regular and shared else None
