"""A program of reals as one of integers: the format of each buffer, and each statement in its new form."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from netdsl.formula import Expr, call, equal, rewrite
from netdsl.ir import (
    Assign,
    Block,
    Buffer,
    Loop,
    MatrixProduct,
    assignments,
    axes_of,
    axis,
    covers,
    extent,
    is_injective,
    loads,
    lookup,
    table,
)
from netdsl.ir.uses import visits_of
from netdsl.quantise.calibration import Ranges
from netdsl.quantise.fixed_point import BITS, Fixed, exponent_for, headroom, rounded
from netdsl.quantise.formulas import COMPARISONS, SHORT, Formulas
from netdsl.quantise.preparation import WeightedSum
from netdsl.quantise.steps import Steps

INTERFACE_BITS = SHORT
MISSING = -(2**INTERFACE_BITS)  # stands for NaN in an input that may be missing
LONG = 28  # bits of a wide value
WEIGHT_BITS, WIDE_WEIGHT_BITS = 7, 14

Widened = tuple[str, str]  # a layer, and what is wide in it: its "weights" have 16 bits, or its "values" 32


@dataclass(frozen=True)
class Format:
    buffer: Buffer  # of integers
    exponent: int
    bits: int  # of each value that is stored in it, or added to it by one statement
    largest: int  # that it can ever hold
    shifts: NDArray[Any] | None = None  # of a `WeightedSum`: by how much each channel's exponent is finer


def quantised(steps: Steps, ranges: Ranges, wide: Collection[Widened] = ()) -> Steps:
    """The integer form of a prepared program."""
    conversion = _Conversion(steps, ranges, wide)
    step, reset = conversion.block(steps.step), conversion.block(steps.reset)
    formats = conversion.formats
    forms = {real: (each.buffer, each.exponent) for real, each in formats.items() if each.shifts is None}
    return Steps(reset, step, formats[steps.given].buffer, formats[steps.answers].buffer, steps.status, forms=forms)


class _Conversion:
    def __init__(self, steps: Steps, ranges: Ranges, wide: Collection[Widened]) -> None:
        self.steps, self.ranges, self.wide = steps, ranges, wide
        self.writers: dict[Buffer, list[Assign]] = defaultdict(list)
        for statement in assignments(steps.step):
            self.writers[statement.buffer].append(statement)
        sums = ((s, bound) for s, bound in visits_of(steps.step) if isinstance(s, Assign) and s.op == "add")
        self.terms = {s: _terms(s, bound) for s, bound in sums if not s.buffer.integer}
        self.integrating = _integrating(steps.step)
        self.formats = {buffer: self._format(buffer, 0, INTERFACE_BITS) for buffer in (steps.given, steps.answers)}
        self.sums: dict[Buffer, Assign] = {}
        self.tables: dict[tuple[Any, ...], Buffer] = {}
        self.axes: dict[Expr, Expr] = {}
        self._formulas = cache(partial(Formulas, self, ranges))

    # ---- Statements

    def block(self, block: Block) -> Block:
        result: Block = []
        for statement in block:
            if isinstance(statement, Loop):
                result.append(replace(statement, axis=self._axis(statement.axis), body=self.block(statement.body)))
            elif isinstance(statement, Assign):
                result.append(self._statement(statement).rewritten(lambda x: self._axis(x) if x.op == "axis" else None))
        return result

    def _axis(self, index: Expr) -> Expr:
        if index not in self.axes:
            limit, formulas = index.value.limit, self._formulas(SHORT, WEIGHT_BITS, False)
            new = limit and (formulas.condition if limit.op in COMPARISONS else formulas.integer)(limit)
            self.axes[index] = index if new == limit else axis(extent(index), rewrite(new, self.axes.get))
        return self.axes[index]

    def _statement(self, statement: Assign) -> Assign:
        buffer, formulas = statement.buffer, self.formulas(statement)
        index = formulas.index(statement.out)
        if buffer.integer:
            return replace(statement, out=buffer[index], value=formulas.integer(statement.value))
        target = self.format(buffer)
        if isinstance(statement, WeightedSum):
            return self.sums[buffer]
        value = formulas.value(statement.value, target.exponent).fitted(target.exponent, target.bits)
        if statement.op == "add":
            share = 2**target.bits // self.terms[statement]
            value = value.clamped(-share, share)
        return replace(statement, out=target.buffer[index], value=value.expr)

    def formulas(self, statement: Assign) -> Formulas:
        families = (load.value.family for load in (statement.out, *loads(statement.value)))
        layer = next((family for family in families if isinstance(family, str)), "")
        is_wide = (layer, "values") in self.wide
        bits = LONG if is_wide or statement.buffer in self.integrating else SHORT
        return self._formulas(bits, WIDE_WEIGHT_BITS if (layer, "weights") in self.wide else WEIGHT_BITS, is_wide)

    # ---- The formats of buffers

    def format(self, buffer: Buffer) -> Format:
        if buffer not in self.formats:
            writers = self.writers[buffer]
            added, raised = ([s for s in writers if s.op == op] for op in ("add", "max"))
            if added and isinstance(added[0], WeightedSum):
                self.formats[buffer] = self._weighted_sum(added[0])
            elif added or raised:
                self.formats[buffer] = self._total(buffer, added) if added else self._maximum(buffer, raised)
            else:
                bits = max((self.formulas(statement).bits for statement in writers), default=SHORT)
                self.formats[buffer] = self._format(
                    buffer, exponent_for(headroom(self.ranges.magnitude(buffer)), bits), bits
                )
        return self.formats[buffer]

    def _format(self, buffer: Buffer, exponent: int, bits: int) -> Format:
        size = 16 if bits <= SHORT else 32
        return Format(replace(buffer, integer=True, initial=0, bits=size), exponent, bits, 2**bits)

    def _total(self, buffer: Buffer, added: list[Assign]) -> Format:
        """Its first value and each sum get a share of the range. Every term saturates at its part of that share."""
        bits = BITS - len(added).bit_length()
        sizes = [self.ranges.magnitude(buffer), *(self.ranges.magnitude(s.value) * self.terms[s] for s in added)]
        return replace(self._format(buffer, exponent_for(headroom(max(sizes)), bits), bits), largest=2**BITS)

    def _maximum(self, buffer: Buffer, raised: list[Assign]) -> Format:
        """It holds what it is compared with exactly, since a winner is found by testing for equality with it."""
        values = [self.formulas(s).value(s.value, self.formulas(s).exponent(s.value, BITS - 1)) for s in raised]
        exponent = max(value.exponent for value in values)
        ends = [max(-1 - value.low, value.high) << exponent - value.exponent for value in values]
        return self._format(buffer, exponent, min(max(max(ends).bit_length(), SHORT), BITS))

    def _weighted_sum(self, statement: WeightedSum) -> Format:
        """Weights and operands are given few enough bits that no input can make the sum overflow."""
        formulas, (weight, operand) = self.formulas(statement), statement.value.args
        weights = weight.value.initial
        peaks = np.maximum(np.abs(weights).max(axis=1), (np.abs(weights).max() or 1.0) * 2.0**-16)
        totals = np.maximum(np.abs(weights).sum(axis=1), peaks)
        spare = int(2**31 / (totals / peaks).max()).bit_length()
        factor = formulas.factor(operand, min(SHORT, max(spare - formulas.weight_bits - 1, spare // 2 + 2)))
        room = (2**31 - 1) // max(1, factor.largest)
        room -= (min(weights.shape[1], room) + 1) // 2  # rounding adds at most a half to a weight, or doubles it
        exponents = np.floor(np.log2(np.minimum((2**formulas.weight_bits - 1) / peaks, room / totals))).astype(int)
        if np.ptp(exponents) <= (formulas.weight_bits - WEIGHT_BITS) // 3:  # wide weights can spare a bit or two
            exponents[:] = exponents.min()
        whole = table(np.rint(np.ldexp(weights, exponents[:, None])).astype(np.int32), weight.value.name)
        result = self._format(statement.buffer, int(exponents.min()) + factor.exponent, BITS)
        is_shared = set(axes_of(operand)).isdisjoint(axes_of(weight.args[0]))
        self.sums[statement.buffer] = (MatrixProduct if is_shared else Assign)(
            result.buffer[statement.out.args], "add", Expr("mul", (whole[weight.args], factor.expr)), statement.axes
        )
        largest = int(np.abs(whole.initial).sum(axis=1).max()) * factor.largest
        assert largest < 2**31, f"{statement.buffer} may overflow"
        return replace(result, largest=largest, shifts=exponents - exponents.min())

    # ---- Reading buffers

    def read(self, load: Expr, index: tuple[Expr, ...], exponent: int, formulas: Formulas) -> Fixed:
        buffer = load.value
        if buffer.constant:
            bits = formulas.weight_bits if buffer in self.steps.weights else BITS - 1
            values, exponent = rounded(np.broadcast_to(buffer.initial, buffer.shape), exponent, bits)
            low, high = int(values.min()), int(values.max())
            return Fixed.of(self.constant(values, buffer.name)[index], exponent, low, high)
        stored = self.format(buffer)
        expr = stored.buffer[index]
        if stored.shifts is None:
            return Fixed(expr, stored.exponent, -stored.largest, stored.largest - (stored.largest == 2**stored.bits))
        # One shift both undoes the channel's own scale and gives the exponent that is wanted.
        count = max(stored.exponent - exponent, stored.largest.bit_length() - BITS, 0)
        shifts = np.minimum(stored.shifts + count, 31)
        by = self.constant(shifts, f"{buffer.name} shifts")[index[1]] if np.ptp(shifts) else lookup(shifts, index[1:])
        largest = stored.largest >> count
        return Fixed(call("shift", expr, by), stored.exponent - count, -largest - 1, largest)

    def is_missing(self, load: Expr, index: tuple[Expr, ...]) -> Expr | None:
        return equal(self.format(load.value).buffer[index], MISSING) if load.value is self.steps.given else None

    def constant(self, values: NDArray[Any], name: str) -> Buffer:
        """Equal tables are stored once."""
        values = np.asarray(values, np.int32)
        return self.tables.setdefault((values.shape, values.tobytes()), table(values, name))


def _terms(statement: Assign, bound: tuple[Expr, ...]) -> int:
    """The most terms that a sum can add to one element. In a forward pass, each turn of a loop starts afresh."""
    free = [index for index in statement.axes if index not in bound]
    placing, place = [index for index in free if index in axes_of(statement.out)], statement.out.args[-1]
    count = math.prod(extent(index) for index in free if index not in placing)
    if is_injective(statement.out, placing):
        return count
    if place.op == "load" and place.value.constant and covers(place):  # a list of links
        return count * int(np.bincount(place.value.initial.ravel()).max())
    return count * math.prod(map(extent, placing))


def _integrating(block: Block) -> set[Buffer]:
    """The buffers that feed themselves other than through a matrix of weights. Rounding errors add up in them."""
    graph = nx.DiGraph(
        (load.value, statement.buffer)
        for statement in assignments(block)
        if not isinstance(statement, WeightedSum)
        for load in loads(statement.value)
        if load.value is not statement.buffer or statement.value.op != "load" and load != statement.out
    )
    cycles = [group for group in nx.strongly_connected_components(graph) if len(group) > 1]
    return set(nx.nodes_with_selfloops(graph)).union(*cycles)
