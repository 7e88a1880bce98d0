"""The statements of an integer export: a step that takes and gives counts, and the conversions on either side of it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data import Coding, Encoding
from netdsl.errors import DataError
from netdsl.formats.c_file.program import OK, UNSETTLED, converted, counting_on, each, forecasts, planned
from netdsl.formats.conversions import Conversions, laid_out
from netdsl.formula import Expr, call, equal, where
from netdsl.graph.wiring import Wiring
from netdsl.ir import Block, Buffer, add, axis, fill, lookup, put
from netdsl.plan.prediction import counting_unusable
from netdsl.quantise import INTERFACE_BITS, MISSING, Steps, exponent_for, headroom

if TYPE_CHECKING:
    from netdsl.runtime import Machine

LARGEST = 2**INTERFACE_BITS - 1
DWARFED = 32  # a unit this many times smaller than the largest of its layer gets a scale of its own
REMOTE = 4  # an input that lies this many times its own range from 0, as air pressure does, counts from its middle
ROUNDING = 2.0**-16  # of a trend: one date may give slightly different units in NumPy and in C
SETTLED = 2.0**-10  # a smaller change may be rounding, which never dies down


@dataclass(frozen=True)
class TrendRange:
    """The dates whose trend the integers can follow. Time always moves on, so a date past them is refused.

    They span `headroom` times the calibration rows' dates, so nothing that is linear in the trend saturates.
    """

    coding: Coding
    place: int  # of the trend among the input units
    low: float
    high: float

    @classmethod
    def of(cls, coding: Coding, place: int, inputs: NDArray[Any]) -> TrendRange:
        low, high = float(np.fmin.reduce(inputs[:, place])), float(np.fmax.reduce(inputs[:, place]))
        middle, reach = (low + high) / 2, headroom(high - low) / 2 + ROUNDING
        return cls(coding, place, middle - reach, middle + reach)

    def date(self, unit: float) -> str:
        seconds = np.clip(self.coding.unlogged(unit * self.coding.scale + self.coding.centre), -1e15, 1e15)
        return str(np.datetime64(int(seconds), "s").astype("datetime64[m]")).replace("T", " ")

    def __str__(self) -> str:
        return f"from {self.date(self.low)} to {self.date(self.high)}"


@dataclass(frozen=True)
class Scales:
    """What one count stands for in each input and output unit, a power of two; and what 0 stands for in each input."""

    inputs: NDArray[Any]
    outputs: NDArray[Any]
    offsets: NDArray[Any]
    trends: list[TrendRange]

    @classmethod
    def of(cls, wiring: Wiring, encoding: Encoding, inputs: NDArray[Any], outputs: NDArray[Any]) -> Scales:
        """For these rows of units, with room to spare. Outputs that are compared, as classes are, share a scale."""
        has_classes = any(target.coding != "number" for target in encoding.targets)
        trends = [
            TrendRange.of(it, encoding.units(it).start, inputs) for it in encoding.inputs if "trend" in it.calendar
        ]
        scales = cls(np.ones(inputs.shape[1]), np.ones(outputs.shape[1]), np.zeros(inputs.shape[1]), trends)
        for layer, places in laid_out(wiring.inputs):
            values, is_flat = inputs[:, places].astype(float), len(layer.shape) == 1
            low, high = np.fmin.reduce(values), np.fmax.reduce(values)
            middles = (low + high) / 2
            offsets = np.where(is_flat & (low < high) & (np.abs(middles) > REMOTE * (high - low)), middles, 0.0)
            sizes = np.fmax(np.fmax.reduce(np.abs(values - offsets)), np.abs(offsets) / DWARFED)
            scales.inputs[places] = _scales(sizes, is_flat)
            scales.offsets[places] = np.rint(offsets / scales.inputs[places]) * scales.inputs[places]
        for layer, places in laid_out(wiring.outputs):
            are_quantities = len(layer.shape) == 1 and layer.traits.is_unbounded and not has_classes
            scales.outputs[places] = _scales(np.abs(outputs[:, places]).max(axis=0), are_quantities)
        for indices in wiring.index_inputs:
            scales.inputs[indices.places], scales.offsets[indices.places] = 1.0, 0.0
        return scales

    def exact_counts(self, inputs: NDArray[Any]) -> NDArray[Any]:
        """Rows of input units in counts, before they are rounded."""
        return np.asarray((inputs - self.offsets) / self.inputs)

    def counts(self, inputs: NDArray[Any]) -> NDArray[np.int16]:
        """Rows of input units as the integer program takes them."""
        for trend in self.trends:
            units = inputs[:, trend.place]
            if (beyond := units[(units < trend.low) | (units > trend.high)]).size:
                raise DataError(
                    f"in integers, `{trend.coding.name}` must be {trend}, and one row has {trend.date(beyond[0])}",
                    help="calibrate on rows whose dates reach that far, or use the model in floats",
                )
        nearest = np.floor(np.clip(self.exact_counts(inputs), -LARGEST, LARGEST) + 0.5)
        return np.asarray(np.nan_to_num(nearest, nan=MISSING), np.int16)

    def output_groups(self, wiring: Wiring) -> Iterator[NDArray[Any]]:
        """The places of the outputs that share both a layer and a scale."""
        for _, places in laid_out(wiring.outputs):
            for scale in np.unique(self.outputs[places]):
                yield places.start + np.flatnonzero(self.outputs[places] == scale)


@dataclass(frozen=True)
class IntegerProgram:
    scales: Scales
    steps: Steps


def counting_steps(machine: Machine, conversions: Conversions, scales: Scales) -> Steps:
    """The network's step, still in reals, between vectors of counts."""
    wiring, forward = machine.wiring, planned(machine, conversions)
    if wiring.settles:
        forward = replace(forward, precision=SETTLED)
    given = Buffer("in", scales.inputs.shape, external=True)
    answers = Buffer("out", scales.outputs.shape, external=True)
    status = Buffer("status", integer=True)
    draw, age = (Buffer(name, integer=True, scratch=True)[()] for name in ("draw", "age"))
    step: Block = [put(forward.key, call("mix", call("mix", draw, 0), 0))]
    fills = conversions.inputs(np.full(given.size, math.nan)) if conversions.longest_lag else np.empty(0)
    for layer, places in laid_out(wiring.inputs):
        unit, load = axis(layer.size), forward.inputs[layer.name].load
        scaled = given[unit + places.start] * each(scales.inputs[places], unit, "input scales")
        step.append(put(load(unit), scaled + each(scales.offsets[places], unit, "input offsets")))
        for into, link, lag, forecast in forecasts(conversions, forward, places):
            at, value = lookup(into - places.start, [link]), given[lookup(into, [link])]
            stand_in = where(age < lag, each(fills[into], link, "fills"), forecast)
            step.append(put(load(at), where(equal(value, value), load(at), stand_in)))
    step += forward.body
    for layer, places in laid_out(wiring.outputs):
        unit = axis(layer.size)
        counts = forward.read(layer.name, unit) * each(1 / scales.outputs[places], unit, "output counts")
        step.append(put(answers[unit + places.start], counts))
    restless = sum(settling.restless for settling in forward.settlings)
    step += [*forward.advance, *counting_on(age, draw, conversions), put(status[()], where(restless, UNSETTLED, OK))]
    reset = [*forward.rest, put(age, 0), put(draw, machine.first_draw)]
    weights = frozenset(forward.weights[tensor] for tensor in forward.weights.of_links if tensor)
    for buffer in forward.weights.values():
        buffer.constant = True
    return Steps(reset, step, given, answers, status, weights)


def encoding(
    wiring: Wiring, conversions: Conversions, scales: Scales, given: Buffer, counts: Buffer, bad: Expr
) -> Block:
    """The user's inputs as counts, as `Scales.counts` rounds them. `bad` counts the inputs that cannot be used."""
    if not given.size:
        return [put(bad, 0)]
    units, unit = Buffer("units", given.shape, scratch=True), axis(given.size)
    block = [fill(units, 0.0), *converted(conversions.inputs, given.__getitem__, units.__getitem__)]
    scaled = (units[unit] - each(scales.offsets, unit, "units at zero")) * each(
        1 / scales.inputs, unit, "counts per unit"
    )
    nearest = call("floor", call("min", call("max", scaled, float(-LARGEST)), float(LARGEST)) + 0.5)
    block += [
        *counting_unusable(wiring, units, bad),
        *(add(bad, where(units[it.place] < it.low, 1, where(units[it.place] > it.high, 1, 0))) for it in scales.trends),
        put(counts[unit], where(equal(units[unit], units[unit]), nearest, MISSING)),
    ]
    if (forecast := np.flatnonzero(conversions.lags)).size:
        at = lookup(forecast, [axis(forecast.size)])
        block.append(put(counts[at], where(equal(given[at], given[at]), counts[at], MISSING)))
    return block


def decoding(conversions: Conversions, scales: Scales, counts: Buffer, answers: Buffer) -> Block:
    """Counts as the user's outputs."""

    def units(at: Expr) -> Expr:
        return counts[at] * each(scales.outputs, at, "units per count")

    return converted(conversions.outputs, units, answers.__getitem__)


def _scales(sizes: NDArray[Any], may_differ: bool) -> list[float]:
    """For the units of one layer, from the largest magnitude of each."""
    is_dwarfed = may_differ & (sizes > 0) & (sizes < sizes.max() / DWARFED)
    magnitudes = np.where(is_dwarfed, sizes, sizes.max())
    return [2.0 ** -exponent_for(headroom(float(size) or 1.0), INTERFACE_BITS) for size in magnitudes]
