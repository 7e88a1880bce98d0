"""A network's whole encoding: tables into examples, and outputs back into the user's labels and units."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from netdsl.data.encoding.coding import ABSTENTIONS, Coding, voted
from netdsl.data.encoding.matching import match_columns
from netdsl.data.encoding.outline import Outline, Port, allocate, check_reach, unit_names
from netdsl.data.encoding.series import check_oldest_first, group_numbers, in_sequences, look_ahead, step_numbers
from netdsl.data.encoding.vectors import VectorFormula
from netdsl.data.examples import Examples, Restore
from netdsl.data.reading.cells import ALL, Cells, Rows, show
from netdsl.data.reading.sources import read_table
from netdsl.data.reading.table import Table
from netdsl.errors import DataError, SpecError

if TYPE_CHECKING:
    from netdsl.graph import Network

Feedback = tuple[int, int, int, float, float]  # input[unit, t] = scale * output[unit, t - lag] + offset


class Encoding:
    """A side of the network that no `column` statement mentions takes plain numbers, a column to a unit."""

    def __init__(self, outline: Outline, columns: Sequence[Coding] = ()) -> None:
        self.outline, self.columns = outline, list(columns)  # in the training file's order
        self.fitted = bool(columns)
        for role, ports in ("input", outline.inputs), ("target", outline.outputs):
            if self.states(role):
                _check_cover([coding for coding in columns if coding.role == role], ports)

    @classmethod
    def of(cls, network: Network) -> Encoding:
        return cls(Outline.of(network), [Coding.of(column, network.scope) for column in network.columns])

    @cached_property
    def answering(self) -> Encoding:
        """The one to decode with: visible layers give back the columns that they took."""
        if self.states("target") or not all(port.visible for port in self.outline.outputs):
            return self
        visible = {port.name for port in self.outline.outputs}
        mirrored = [replace(c, role="target") for c in self.columns if c.role == "input" and c.layer in visible]
        return Encoding(self.outline, self.columns + mirrored)

    def states(self, role: str) -> bool:
        return any(coding.role == role for coding in self.columns)

    @cached_property
    def inputs(self) -> list[Coding]:
        """In the order of their units."""
        return self._side("input", self.outline.inputs)

    @cached_property
    def targets(self) -> list[Coding]:
        return self._side("target", self.outline.outputs)

    def _side(self, role: Any, ports: list[Port]) -> list[Coding]:
        if self.states(role):
            return sorted((coding for coding in self.columns if coding.role == role), key=lambda c: self.units(c).start)
        return [
            Coding(name, role, port.name, unit)
            for port in ports
            for unit, name in enumerate(unit_names(port.name, port.units))
        ]

    def units(self, coding: Coding) -> slice:
        """Where a column lies in the input or the output vector."""
        start = self._starts[coding.role, coding.layer] + coding.unit
        return slice(start, start + coding.size)

    @cached_property
    def _starts(self) -> dict[tuple[str, str], int]:
        sides = {"input": self.outline.inputs, "target": self.outline.outputs}
        return {(role, port.name): at.start for role, ports in sides.items() for port, at in Port.laid_out(ports)}

    @cached_property
    def input_units(self) -> VectorFormula:
        """Turns vectors of the user's numbers into the input units."""
        return VectorFormula.of([formula for coding in self.inputs for formula in coding.unit_formulas])

    @cached_property
    def target_units(self) -> VectorFormula:
        """Turns vectors of the user's targets into what the output units should hold."""
        return VectorFormula.of([formula for coding in self.targets for formula in coding.unit_formulas])

    @cached_property
    def output_values(self) -> VectorFormula:
        """Turns the output units into vectors of the user's numbers."""
        return VectorFormula.of([coding.value_formula for coding in self.targets for _ in range(coding.size)])

    def scaling(self, role: str) -> tuple[NDArray[Any], NDArray[Any]]:
        """A centre and a scale for each input, or each target, unit: it holds (value - centre) / scale."""
        size = sum(port.units for port in (self.outline.inputs if role == "input" else self.outline.outputs))
        centres, scales = np.zeros(size), np.ones(size)
        for coding in self.columns:
            if coding.role == role:
                centres[self.units(coding)], scales[self.units(coding)] = coding.centre, coding.scale
        return centres, scales

    @property
    def ahead(self) -> int:
        return max((coding.ahead for coding in self.columns), default=0)

    @property
    def sequence(self) -> list[str]:
        return [coding.name for coding in self.columns if coding.role == "sequence"]

    @property
    def missing(self) -> set[str]:
        return {word for coding in self.columns for word in coding.missing}

    @cached_property
    def feedback(self) -> list[Feedback]:
        return [link for coding in self.columns if coding.role == "input" for link in self._feedback_to(coding)]

    def _feedback_to(self, source: Coding) -> list[Feedback]:
        target = self._forecast_targets.get(source.name)
        if target is None or source.is_classes != target.is_classes:
            return []
        into, out, (low, high) = self.units(source).start, self.units(target).start, target.levels
        scale, offset = 1 / (high - low), -low / (high - low)
        if source.coding == target.coding == "number":
            scale, offset = target.scale / source.scale, (target.centre - source.centre) / source.scale
        if not source.is_classes:
            alike = (source.coding, source.size) == (target.coding, target.size)
            return [(into + unit, out + unit, target.ahead, scale, offset) for unit in range(source.size) if alike]
        shares = [(out + place, scale, offset) for place in range(target.size)]
        if target.coding == "flag":
            shares = [(out, -scale, 1 - offset), (out, scale, offset)]
        by_label = dict(zip(target.categories, shares, strict=True))
        found = (by_label.get(label, (out, 0.0, 0.0)) for label in source.categories)
        return [(into + place, unit, target.ahead, a, b) for place, (unit, a, b) in enumerate(found)]

    @cached_property
    def _forecast_targets(self) -> dict[str, Coding]:
        return {coding.name: coding for coding in self.columns if coding.role == "target" and coding.ahead}

    def read(self, source: Any, targets: bool, **reading: Any) -> Table:
        """A user's table, with its columns under the names that this encoding knows them by."""
        table = read_table(source, known=[coding.name for coding in self.columns], **reading)
        return match_columns(table.without(self.missing), self, targets)

    def encode(
        self, source: Any, dtype: DTypeLike = "float32", targets: bool = False, forecast: int = 0
    ) -> tuple[Examples, Restore]:
        """One row for each of the table's, and then `forecast` more for each sequence, with every cell missing."""
        table = self.read(source, targets)
        if self.outline.memory or self.ahead:
            check_oldest_first(table, self.sequence, [coding.name for coding in self.targets])
        if forecast:
            table = self._extended(table, forecast)
        rows: Rows = ALL
        lengths = None
        if self.outline.memory or self.ahead:
            rows, lengths = in_sequences(table, self.sequence, np.arange(len(table)))
        examples = self.examples(table, rows, lengths, dtype, targets)
        if lengths is not None and not targets:
            for coding in self.inputs:
                if links := self._feedback_to(coding):
                    unknown = table.columns[coding.name][rows].is_missing & (step_numbers(lengths) >= links[0][2])
                    examples.inputs[unknown, self.units(coding)] = np.nan
        back = rows if isinstance(rows, slice) else rows.argsort()
        return examples, lambda outputs: outputs[back]

    def _extended(self, table: Table, count: int) -> Table:
        if not self.feedback:
            raise DataError("this model cannot forecast", help="train it with `ahead=1` and the target as an input")
        firsts = np.unique(group_numbers(table, self.sequence), return_index=True)[1]
        allocate(len(firsts) * count, len(table.columns), float)
        rows = np.concatenate([np.arange(len(table)), firsts.repeat(count)])
        columns = {name: cells[rows] for name, cells in table.columns.items()}
        for name in columns.keys() - self.sequence:
            cells: Cells = columns[name]
            cells.numbers[len(table) :] = np.nan
            if cells.codes is not None:
                cells.codes[len(table) :] = -1
        return replace(table, columns=columns, lines=None if table.lines is None else table.lines[rows])

    def examples(
        self,
        table: Table,
        rows: Rows,
        lengths: NDArray[np.int32] | None,
        dtype: DTypeLike,
        targets: bool,
        lead: int = 0,
    ) -> Examples:
        """Some rows of a table that `read` gave. No target is taken from the first `lead` of them."""
        inputs = self.matrix(self.inputs, table, rows, dtype)
        for coding in self.inputs if not self.outline.settles else ():
            if coding.fill is None and (unknown := np.isnan(inputs[:, self.units(coding).start])).any():
                remedy = "fill it in: this model learnt no value to put in its place"
                raise table.fault(f"column `{coding.name}` is missing a value", rows, int(unknown.argmax()), remedy)
        if not targets:
            return Examples(inputs, None, lengths)
        wanted, previous = self.matrix(self.targets, table, rows, dtype), None
        if not self.states("target"):
            check_reach(wanted, self.outline.outputs)
        if lengths is not None:
            previous = wanted.copy() if self.ahead else None
            wanted[:lead] = np.nan
            wanted = look_ahead(wanted, lengths, self.ahead)
            wanted[step_numbers(lengths) < max(coding.warmup for coding in self.targets)] = np.nan
        return Examples(inputs, wanted, lengths, previous=previous)

    def matrix(self, codings: list[Coding], table: Table, rows: Rows, dtype: DTypeLike) -> NDArray[Any]:
        count = len(table) if isinstance(rows, slice) else len(rows)
        matrix = allocate(count, sum(coding.size for coding in codings), dtype)
        visible = {port.name for port in self.outline.inputs if port.visible}
        for coding in codings:
            # A missing class in a visible layer is unknown, as in a target, and settling fills it in.
            unknown = coding.is_classes and coding.layer in visible
            (replace(coding, role="target") if unknown else coding).encode(table, rows, matrix[:, self.units(coding)])
        return matrix

    def abstentions(self, coding: Coding) -> list[str]:
        """What a class target may answer in place of a class; in brackets if a class has the same name."""
        abstains = any(port.abstains and port.name == coding.layer for port in self.outline.outputs)
        words = ABSTENTIONS if abstains and coding.coding == "one_hot" else ()
        return [f"({word})" if word in coding.categories else word for word in words]

    def places(self, coding: Coding, units: NDArray[Any]) -> NDArray[Any]:
        """A class target's answers, as places in its categories and then its abstentions."""
        return voted(units) if self.abstentions(coding) else coding.places(units)

    def decode(self, outputs: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """Named columns: each target's prediction, and then each class's probability."""
        answers, chances = {}, {}
        several = sum(coding.is_classes for coding in self.targets) > 1
        for coding in self.targets:
            units = outputs[:, self.units(coding)]
            if coding.is_classes:
                words = self.abstentions(coding)
                labels = np.array([*coding.labels.tolist(), *words], object) if words else coding.labels
                answers[coding.name] = labels[self.places(coding, units)]
                for label, column in zip(coding.categories, coding.probabilities(units).T, strict=True):
                    chances[f"p({coding.name}={show(label)})" if several else f"p({show(label)})"] = column
            else:
                # Far from zero, float32 would round away the very differences that were learnt.
                narrow = coding.coding == "number" and abs(coding.centre) <= 100 * abs(coding.scale) < 1e30
                answers[coding.name] = coding.values(units).astype(outputs.dtype if narrow else float)
        return answers | chances


def _check_cover(codings: list[Coding], ports: list[Port]) -> None:
    """Every unit must belong to exactly one column."""
    reached: dict[str, int] = {}
    for coding in sorted(codings, key=lambda coding: coding.unit):
        reached[coding.layer] = coding.unit + coding.size if coding.unit == reached.get(coding.layer, 0) else -1
    sizes = {port.name: port.units for port in ports}
    for name in sizes | reached:
        if reached.get(name) != sizes.get(name):
            raise SpecError(
                f"the `column` statements do not fit the units of layer `{name}`",
                help="give the layer its former size, or delete every `column` line to fit the table afresh",
            )
