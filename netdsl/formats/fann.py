"""FANN's network files, version 2, in floating or fixed point."""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from netdsl import files
from netdsl.errors import Error, SpecError
from netdsl.formats.stored import Stored
from netdsl.formats.units_to_layers import Array, Links, Unit, assemble, define, refusing_overflow
from netdsl.graph import Network
from netdsl.reading.table import pattern_names
from netdsl.reading.words import Lines, Words

NEURONS = "neurons (num_inputs, activation_function, activation_steepness)"
CONNECTIONS = "connections (connected_to_neuron, weight)"
CLAMP = 150  # FANN holds steepness times net input within this over the steepness

# FANN's stepwise tanh joins six points with straight lines, and jumps to -1 and 1 beyond them.
_KNEES = ((0.5493062, 0.5), (1.4722194, 0.9), (2.6466525, 0.99))
_SLOPES = [(y - below) / (x - left) for (left, below), (x, y) in zip(((0, 0), *_KNEES), _KNEES, strict=False)]
_LINES = " + ".join(
    f"{slope - beyond:.10g} * clip(x, -{x}, {x})"
    for (x, _), slope, beyond in zip(_KNEES, _SLOPES, [*_SLOPES[1:], 0], strict=True)
)
DEFINITIONS = {
    "clamped(x, limit)": "clip(x, -limit, limit)",
    "stepwise_tanh": f"where(x < -{_KNEES[-1][0]}, -1, where(x < {_KNEES[-1][0]}, {_LINES}, 1))",
    "stepwise_sigmoid": "0.5 + 0.5 * stepwise_tanh(x / 2)",
    "unit_softsign": "0.5 + 0.5 * softsign(x)",
    "symmetric_gaussian": "2 * gaussian(x) - 1",
    "cosine": "cos(x)",
    "unit_sine": "0.5 + 0.5 * sin(x)",
    "unit_cosine": "0.5 + 0.5 * cos(x)",
}
# By FANN's code: the activation, a factor on its argument, and the argument past which the clamp cannot be seen.
ACTIVATIONS = {
    0: ("linear", 1, math.inf),
    1: ("step", 1, 0),
    2: ("sign", 1, 0),
    3: ("sigmoid", 2, 20),
    4: ("stepwise_sigmoid", 2, 3),
    5: ("tanh", 1, 20),
    6: ("stepwise_tanh", 1, 3),
    7: ("gaussian", 1, 7),
    8: ("symmetric_gaussian", 1, 7),
    9: ("linear", 0, 0),  # FANN never implemented its stepwise Gaussian, which gives 0
    10: ("unit_softsign", 1, math.inf),
    11: ("softsign", 1, math.inf),
    12: ("satlin", 1, 1),
    13: ("satlins", 1, 1),
    14: ("sine", 1, math.inf),
    15: ("cosine", 1, math.inf),
    16: ("unit_sine", 1, math.inf),
    17: ("unit_cosine", 1, math.inf),
    18: ("relu", 1, math.inf),
    19: ("leaky_relu", 1, math.inf),
}
# The fixed-point library has only these. Its sigmoids are stepwise, and the others ignore their steepness.
FIXED = {0: 0, 1: 1, 2: 2, 3: 4, 4: 4, 5: 6, 6: 6, 12: 12, 13: 13}


@refusing_overflow
def read(content: bytes, name: str) -> Stored:
    file = _FannFile(files.decode(content, name), name)
    neurons, links = file.neurons(), file.links()
    inputs, outputs = file.ends()
    units, factors = [Unit("input") for _ in inputs], np.ones(len(neurons))
    # Any other neuron with no inputs is always 1: links from it are biases.
    constant = (neurons[:, 0] == 0) & (np.arange(len(neurons)) >= len(inputs))
    from_bias = constant[links.sources]
    biases = np.bincount(links.targets[from_bias], links.weights[from_bias], len(neurons))
    kept = ~constant
    kept[outputs] = True
    for number in np.flatnonzero(kept)[len(inputs) :].tolist():
        unit = Unit("output" if number in outputs else "hidden", bias=1.0)
        if not constant[number]:
            unit.activation, unit.argument, factors[number] = file.activation(number, *neurons[number, 1:].tolist())
            unit.bias = biases[number] * factors[number]
        units.append(unit)

    network = Network(Path(name).stem)
    define(network, units, DEFINITIONS)
    links, place = links.where(~from_bias), kept.cumsum() - 1
    assemble(
        network, units, Links.of(place[links.sources], place[links.targets], links.weights * factors[links.targets])
    )
    if "scale_included" in file.keys and file.whole("scale_included"):
        _add_scaling(network, [*file.scaling("in", len(inputs)), *file.scaling("out", len(outputs))], len(inputs))
    return Stored(network)


def _add_scaling(network: Network, scaling: list[dict[str, float]], inputs: int) -> None:
    places = [
        {"role": "input" if layer.role == "input" else "target", "layer": layer.name, "unit": unit}
        for layer in network.layers.values()
        if layer.role != "hidden"
        for unit in range(layer.shape[0] or 0)
    ]
    for name, place, scale in zip(pattern_names(inputs, len(places) - inputs), places, scaling, strict=True):
        network.column(name, **place, **scale)


class _FannFile(Lines):
    def __init__(self, text: str, name: str) -> None:
        super().__init__(text, name, SpecError)
        first, version = next((index, line.strip()) for index, line in enumerate(self.lines) if line.strip())
        if version[9:] not in ("2.0", "2.1"):
            remedy = "load it with FANN 2 and save it again"
            raise self.fault(first, f"the format `{version[:60]}` is not supported", remedy)
        self.keys = self.fields("=")
        self.fixed = version.startswith("FANN_FIX")
        self.one = 2.0 ** self.whole("decimal_point", 62) if self.fixed else 1.0
        self.shortcut = self.whole("network_type", 1)
        index, sizes = self.field(self.keys, "layer_sizes")
        self.sizes = [self.count(index, word) for word in sizes.split()]
        if len(self.sizes) != (layers := self.whole("num_layers")) or layers < 2:
            raise self.fault(index, f"this line has {len(self.sizes)} sizes, and `num_layers` is {layers}")
        if self.sizes[0] < 2 or min(self.sizes) < 2 - self.shortcut:
            raise self.fault(index, "a layer has no neurons")
        self._neurons = self._table(NEURONS, sum(self.sizes), 3, "`layer_sizes` adds up to")

    def at(self, key: str, message: str, *remedy: str) -> Error:
        return self.fault(self.keys[key][0], message, *remedy)

    def whole(self, key: str, most: float = math.inf) -> int:
        if (value := self.count(*self.field(self.keys, key))) > most:
            raise self.at(key, f"`{key}={value}` is not supported", f"FANN writes at most {most}")
        return value

    def ends(self) -> tuple[range, range]:
        """The numbers of the input and the output neurons."""
        total = sum(self.sizes)
        return range(self.sizes[0] - 1), range(total - self.sizes[-1], total - (not self.shortcut))

    def neurons(self) -> Array:
        counts = self._neurons[:, 0]
        if ((counts < 0) | (counts % 1 != 0) | (counts > len(counts))).any() or counts[: self.sizes[0]].any():
            raise self.at(NEURONS, "a neuron has a number of inputs that it cannot have")
        return self._neurons

    def links(self) -> Links:
        counts = self._neurons[:, 0].astype(int)
        sources, weights = self._table(CONNECTIONS, int(counts.sum()), 2, "the neurons' inputs add up to").T
        targets = np.arange(len(counts)).repeat(counts)
        earlier = (np.cumsum(self.sizes) - self.sizes).repeat(self.sizes)[targets]
        if (wrong := (sources < 0) | (sources >= earlier) | (sources % 1 != 0)).any():
            message = f"neuron {targets[wrong][0]} reads neuron {sources[wrong][0]:g}, which is not in an earlier layer"
            raise self.at(CONNECTIONS, message)
        return Links.of(sources, targets, weights / self.one)

    def activation(self, number: int, code: Any, steepness: float) -> tuple[str, float, float]:
        """The activation, its clamp, and the factor on the neuron's weights, which take over its steepness."""
        if code not in (FIXED if self.fixed else ACTIVATIONS):
            message = f"activation function {code:g}, of neuron {number}, is not supported"
            remedy = "import the floating-point file" if code in ACTIVATIONS else "FANN's functions are 0 to 19"
            raise self.at(NEURONS, message + " in fixed point" * self.fixed, remedy)
        if steepness < 0:
            raise self.at(NEURONS, f"a negative steepness, as neuron {number} has, is not supported", "negate it")
        name, factor, flat = ACTIVATIONS[FIXED[code] if self.fixed else code]
        if self.fixed:
            return name, 0.0, factor * (steepness / self.one if name.startswith("stepwise") else 1)
        if not steepness or CLAMP / steepness > flat:
            return name, 0.0, factor * steepness
        clamped = "clamped(limit={0})" if name == "linear" else name + "(clamped(net, {0}))"
        return clamped, factor * CLAMP / steepness, factor * steepness

    def scaling(self, side: str, count: int) -> list[dict[str, float]]:
        """Each column's centre and scale. FANN leaves a column that never varied as it is."""
        keys = [f"scale_{part}_{side}" for part in ("mean", "deviation", "new_min", "factor")]
        means, deviations, lows, factors = (self._table(key, count, 1, "the network has")[:, 0] for key in keys)
        if not factors.all():
            raise self.at(keys[-1], "a scale factor of 0 is not supported", "scale the data to a wider range")
        scales = deviations / factors
        pairs = zip((means - (factors + lows) * scales).tolist(), scales.tolist(), strict=True)
        return [{"centre": centre, "scale": scale} if scale else {} for centre, scale in pairs]

    def _table(self, key: str, rows: int, width: int, reason: str) -> Array:
        index, text = self.field(self.keys, key)
        if text.count("(") != text.count(")"):
            raise self.at(key, "this line stops in the middle of an item: the file may be cut short")
        if text.count(",") > rows * (width - 1):  # more than separate the numbers: some locales write decimal commas
            text = re.sub(r",(?<=\d,)(?=\d)", ".", text)
        words = Words(self, [text.replace(",", " ").replace("(", " ").replace(")", " ")], [index])
        items = text.count(")") if width > 1 else len(text.split())
        if items != rows:
            raise self.at(key, f"this line has {items:,} items, but {reason} {rows:,}")
        if len(words) != rows * width:
            raise self.at(key, f"this line has {len(words):,} numbers, where {rows * width:,} belong")
        return words.numbers().reshape(rows, width)
