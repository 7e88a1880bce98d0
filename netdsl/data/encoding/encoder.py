"""A network's whole encoding: tables into examples, and outputs back into the user's labels and units."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from netdsl.data.encoding.coding import ABSTENTIONS, Coding, voted
from netdsl.data.encoding.interface import Interface, allocate, check_reach
from netdsl.data.encoding.layout import ColumnLayout
from netdsl.data.encoding.matching import match_columns
from netdsl.data.encoding.vectors import VectorFormula
from netdsl.data.examples import Examples, Restore
from netdsl.data.reading_options import reading_options
from netdsl.data.series import gaps
from netdsl.data.series.sequences import carried_forward, look_ahead, step_numbers
from netdsl.data.series.timeline import Timeline
from netdsl.data.splitting.rule import SplitRule, is_rule
from netdsl.errors import DataError, warn
from netdsl.reading.cells import ALL, Rows, show
from netdsl.reading.sources import read_table
from netdsl.reading.table import Table

if TYPE_CHECKING:
    from netdsl.graph import Network
    from netdsl.graph.steps import Column

Feedback = tuple[int, int, int, float, float]  # input[unit, t] = scale * output[unit, t - lag] + offset


def is_text(column: Column) -> bool:
    """Whether it holds the alphabet of a model of text, whose inputs and outputs are plain numbers here."""
    return column.options.get("role") == "text"


class Encoding(ColumnLayout):
    """A network's `column` statements, put to work."""

    def __init__(self, interface: Interface, columns: Sequence[Coding] = (), split: SplitRule | None = None) -> None:
        super().__init__(interface, columns)
        self.split = split  # which rows of a table the model may have learnt

    @classmethod
    def of(cls, network: Network) -> Encoding:
        codings = [Coding.of(it, network.scope) for it in network.columns if not (is_rule(it) or is_text(it))]
        return cls(Interface.of(network), codings, SplitRule.among(network.columns))

    @cached_property
    def answering(self) -> Encoding:
        """The one to decode with: visible layers give back the columns that they took."""
        if self.states("target") or not all(layer.visible for layer in self.interface.outputs):
            return self
        visible = {layer.name for layer in self.interface.outputs}
        mirrored = [replace(c, role="target") for c in self.columns if c.role == "input" and c.layer in visible]
        return Encoding(self.interface, self.columns + mirrored, self.split)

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
        size = sum(layer.units for layer in (self.interface.inputs if role == "input" else self.interface.outputs))
        centres, scales = np.zeros(size), np.ones(size)
        for coding in self.columns:
            if coding.role == role:
                centres[self.units(coding)], scales[self.units(coding)] = coding.centre, coding.scale
        return centres, scales

    @cached_property
    def ahead(self) -> int:
        return max((coding.ahead for coding in self.columns), default=0)

    @property
    def sequence(self) -> list[str]:
        return [coding.name for coding in self.columns if coding.role == "sequence"]

    @property
    def is_series(self) -> bool:
        """Whether rows are steps in time."""
        return bool(self.interface.memory or self.ahead)

    def timeline(self, table: Table) -> Timeline:
        """How the rows of a table that `read` gave lie in time. It need not have the training table's time column."""
        timeline = Timeline(sequence=tuple(self.sequence), is_series=self.is_series)
        for coding in self.columns:
            if coding.role == "time" and (name := table.find(coding.name)):
                timeline = replace(timeline, step=coding.step, step_in=coding.step_in)
                return replace(timeline, column=name, holds_dates=coding.coding == "date", date_order=coding.dates)
        # The columns that training met were not the time then, unless nothing recorded how its rows were ordered.
        met = self.columns if self.split and self.split.by else [c for c in self.columns if c.role != "unused"]
        others = [name for name in table.names if all(name != coding.name for coding in met)]
        return timeline.found_in(table, others, others) if self.is_series else timeline

    @cached_property
    def missing(self) -> set[str]:
        return {word for coding in self.columns for word in coding.missing}

    @cached_property
    def feedback(self) -> list[Feedback]:
        return [link for coding in self.columns if coding.role == "input" for link in self._feedback_to(coding)]

    def _feedback_to(self, source: Coding) -> list[Feedback]:
        target = self._forecast_targets.get(source.name)
        if target is None or source.is_classes != target.is_classes or source.layer in self.interface.indices:
            return []
        into, out, (low, high) = self.units(source).start, self.units(target).start, target.levels
        scale, offset = 1 / (high - low), -low / (high - low)
        if source.coding == target.coding == "number":
            scale, offset = target.scale / source.scale, (target.centre - source.centre) / source.scale
        if not source.is_classes:
            alike = (source.coding, source.size, source.log) == (target.coding, target.size, target.log)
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

    @cached_property
    def reading(self) -> dict[str, Any]:
        """The arguments of `read_table` for a table of these columns."""
        return reading_options({}, [coding.statement() for coding in self.columns])

    def read(self, source: Any, targets: bool, **reading: Any) -> Table:
        """A user's table, with this encoding's names on its columns, and with the gaps of a forecast filled."""
        table = read_table(source, **self.reading | reading)
        table = match_columns(table.without(self.missing), self, targets)
        return gaps.filled(table, self.timeline(table), self._forecast_targets) if self.ahead else table

    def encode(self, source: Any, dtype: DTypeLike = "float32", targets: bool = False) -> tuple[Examples, Restore]:
        """A user's table as examples, and how to put their outputs back in the order of its rows."""
        return self.encode_read(self.read(source, targets), dtype, targets)

    def encode_read(
        self, table: Table, dtype: DTypeLike, targets: bool = False, forecast: int = 0
    ) -> tuple[Examples, Restore]:
        """As `encode`, for a table that `read` gave. Each sequence gains `forecast` rows, with every cell missing."""
        rows: Rows = ALL
        given = ALL if table.added is None or forecast else ~table.added
        lengths = None
        if self.is_series:
            timeline = self.timeline(table)
            if not timeline.is_in_order(table):
                warn(f"the rows of `{table.name}` were taken in the order of `{timeline.column}`, the oldest first")
            rows, lengths = timeline.steps(table)
            if forecast:
                table, rows, lengths = self._extended(table, timeline, lengths, forecast)
        examples = self.examples(table, rows, lengths, dtype, targets)
        if lengths is not None and not targets:
            for coding in self.inputs:
                if links := self._feedback_to(coding):
                    unknown = table.columns[coding.name][rows].is_missing & (step_numbers(lengths) >= links[0][2])
                    examples.inputs[unknown, self.units(coding)] = np.nan
        back = rows if isinstance(rows, slice) else rows.argsort()[given]
        return examples, lambda outputs: outputs[back]

    def _extended(
        self, table: Table, timeline: Timeline, lengths: NDArray[np.int32], count: int
    ) -> tuple[Table, NDArray[Any], NDArray[np.int32]]:
        if not self.feedback:
            raise DataError("this model cannot forecast", help="train it with `ahead=1` and the target as an input")
        allocate(len(lengths) * count, len(table.columns), float)
        table = timeline.extended(table, count)
        return table, *timeline.steps(table)

    def examples(
        self,
        table: Table,
        rows: Rows,
        lengths: NDArray[np.int32] | None,
        dtype: DTypeLike,
        targets: bool,
        unscored: NDArray[np.bool_] | None = None,
    ) -> Examples:
        """Some rows of a table that `read` gave. No target is taken from those that are marked `unscored`."""
        inputs = self.matrix(self.inputs, table, rows, dtype)
        for coding in self.inputs if not self.interface.settles else ():
            if coding.fill is None and (unknown := np.isnan(inputs[:, self.units(coding).start])).any():
                remedy = "fill it in: this model learnt no value to put in its place"
                raise table.fault(f"column `{coding.name}` is missing a value", rows, int(unknown.argmax()), remedy)
        self._check_indices(inputs, table, rows)
        self._check_time_steps(inputs, table, rows)
        if not targets:
            return Examples(inputs, None, lengths)
        wanted, previous, times = self.matrix(self.targets, table, rows, dtype), None, None
        if not self.states("target"):
            check_reach(wanted, self.interface.outputs)
        if lengths is not None:
            previous = wanted.copy() if self.ahead else None
            if previous is not None and np.isnan(previous).any():
                previous = np.column_stack([carried_forward(unit, lengths) for unit in previous.T])
                self._fill_gaps(inputs, previous, np.isnan(wanted))
            if unscored is not None:
                wanted[unscored] = np.nan
            wanted = look_ahead(wanted, lengths, self.ahead)
            steps = step_numbers(lengths)
            if previous is not None:  # a series that is forecast begins with its first known value
                blank = np.add.reduceat(np.isnan(previous).all(axis=1), lengths.cumsum() - lengths, dtype=int)
                steps = steps - blank.repeat(lengths)
            wanted[steps < max(coding.warmup for coding in self.targets)] = np.nan
            if any(coding.role == "time" and table.find(coding.name) for coding in self.columns):
                times = self.timeline(table).of_targets(table, rows, lengths, self.ahead)
        return Examples(inputs, wanted, lengths, previous=previous, times=times)

    def _check_indices(self, inputs: NDArray[Any], table: Table, rows: Rows) -> None:
        indices = self.interface.indices
        for coding in (coding for coding in self.inputs if coding.layer in indices):
            values, low, high = inputs[:, self.units(coding).start], indices[coding.layer][0], indices[coding.layer][-1]
            if (wrong := values != values.round().clip(low, high)).any():
                message = f"column `{coding.name}` holds {values[wrong][0]:.9g}, but its lookup takes {low} to {high}"
                remedy = "give a whole number in that range, or train with the column as `categorical=`"
                raise table.fault(message, rows, int(wrong.argmax()), remedy)

    def _check_time_steps(self, inputs: NDArray[Any], table: Table, rows: Rows) -> None:
        for coding in (coding for coding in self.inputs if coding.layer in self.interface.time_steps):
            if (wrong := (values := inputs[:, self.units(coding).start]) <= 0).any():
                message = f"column `{coding.name}` holds {values[wrong][0]:.6g}, but a `dt` must be above 0"
                raise table.fault(message, rows, int(wrong.argmax()), "give the time that the row lasts")

    def _fill_gaps(self, inputs: NDArray[Any], previous: NDArray[Any], gaps: NDArray[Any]) -> None:
        """Training has no predictions to put in the gaps of a series that it forecasts, so the last value stands in."""
        for into, out_of, _, scale, offset in self.feedback:
            filled = gaps[:, out_of] & ~np.isnan(previous[:, out_of])
            inputs[filled, into] = scale * previous[filled, out_of] + offset

    def matrix(self, codings: list[Coding], table: Table, rows: Rows, dtype: DTypeLike) -> NDArray[Any]:
        count = len(table) if isinstance(rows, slice) else len(rows)
        matrix = allocate(count, sum(coding.size for coding in codings), dtype)
        visible = {layer.name for layer in self.interface.inputs if layer.visible}
        for coding in codings:
            # A missing class in a visible layer is unknown, as in a target, and settling fills it in.
            unknown = coding.is_classes and coding.layer in visible
            (replace(coding, role="target") if unknown else coding).encode(table, rows, matrix[:, self.units(coding)])
        return matrix

    def abstentions(self, coding: Coding) -> list[str]:
        """What a class target may answer in place of a class; in brackets if a class has the same name."""
        abstains = any(layer.abstains and layer.name == coding.layer for layer in self.interface.outputs)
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
                values = coding.values(units)
                overflows = (abs(values) > 1e30).any()
                answers[coding.name] = values.astype(outputs.dtype if narrow and not overflows else float)
        return answers | chances
