"""How one column of a table becomes units, and how units become the column again."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from netdsl.data.encoding.vectors import VALUE
from netdsl.data.series.calendar import DAY, WEEKDAYS, seconds
from netdsl.data.splitting.rule import frozen
from netdsl.errors import SpecError, warn
from netdsl.formula import Expr, call, where
from netdsl.formula.evaluate import evaluate
from netdsl.graph.arguments import computed
from netdsl.graph.steps import Column
from netdsl.reading.cells import ALL, MISSING, Categories, Label, Rows, show
from netdsl.reading.table import Table, quoted
from netdsl.syntax.scope import Scope, as_node
from netdsl.wording import counted

ABSTENTIONS = ("unknown", "ambiguous")  # the answers when no class is claimed, and when several are
RARE = "(rare)"  # the category whose unit the rare ones share, with any that training never met
CYCLES = {"year": 365.2425 * DAY, "week": 7 * DAY, "day": DAY}  # in seconds


def voted(units: NDArray[Any]) -> NDArray[Any]:
    """The place of the one unit that is on; or else, counting on from the last unit, of one of the `ABSTENTIONS`."""
    claims = np.count_nonzero(units, axis=1)
    return np.asarray(np.where(claims == 1, units.argmax(axis=1), units.shape[1] + (claims > 1)))


@dataclass(frozen=True)
class Coding:
    """A `column` statement. Each field but the name is an option of it.

    - `number`: one unit, holding (value - centre) / scale, after any logarithm.
    - `one_hot`: a unit for each category, at the high level for the row's own and at the low level for the rest.
    - `index`: one unit for a lookup, holding the category's place among them, or -1 for none.
    - `flag`: one unit for two categories, low for the first and high for the second.
    - `binary`: a unit for each bit of a whole number, the most significant first.
    - `date`: its seconds since 1970, scaled as a number is for the `trend`, and a sine and a cosine for each cycle.
    """

    name: str
    role: Literal["input", "target", "sequence", "time", "unused"] = "unused"
    layer: str = ""
    unit: int = 0  # the first of its units in that layer
    coding: Literal["number", "one_hot", "index", "flag", "binary", "date"] = "number"
    centre: float = 0.0
    scale: float = 1.0
    log: float = 0.0  # unless 0, the size above which the value is taken on a logarithmic scale
    clip: tuple[float, ...] = ()  # the bounds of an input, or of a target while it is learnt
    categories: tuple[Label, ...] = ()  # `?` is the category of missing cells
    rare: tuple[Label, ...] = ()  # the categories that share the unit of `(rare)`
    calendar: tuple[str, ...] = ()  # what a date gives: `trend`, and some of the `CYCLES`
    dates: str | None = None  # the order of day, month and year in the training table
    bits: int = 0
    levels: tuple[float, ...] = (0.0, 1.0)
    fill: Label | None = None  # the training mean or majority: it replaces a missing input, and is a target's baseline
    ahead: int = 0
    season: int = 0
    step: float = 0.0
    step_in: str = ""
    warmup: int = 0
    missing: tuple[str, ...] = ()  # words that mark a missing cell, besides the usual ones
    notation: str = ""  # how the training table wrote its numbers, if not plainly, as an example: "1.234,5 €"
    formula: Expr | None = None  # computes the column from others

    @classmethod
    def of(cls, column: Column, scope: Scope) -> Coding:
        options = {key: frozen(value) for key, value in column.options.items() if key in cls.__dataclass_fields__}
        if options.get("formula") is not None:
            options["formula"] = computed(scope, options["formula"])
        coding = cls(column.name, **options)
        faults = {
            f"{quoted(column.options.keys() - options)} needs `role=split`": len(options) < len(column.options),
            "a target cannot be a `date`": coding.coding == "date" and coding.role == "target",
            "a `date` needs a `calendar`": coding.coding == "date" and coding.role == "input" and not coding.calendar,
            '`step_in` must be "months", or days such as "Mon Tue", with a whole `step`': coding.step_in
            and (coding.step % 1 or coding.step_in != "months" and not {*coding.step_in.split(" ")} <= {*WEEKDAYS}),
            "`scale` must not be 0": coding.scale == 0,
            "`levels` must be a low and a high value": len(coding.levels) != 2 or coding.levels[0] >= coding.levels[1],
            "`one_hot` needs `categories`": coding.coding == "one_hot" and not coding.categories,
            "only an input can be an `index`, and it needs `categories`": coding.coding == "index"
            and not (coding.role == "input" and coding.categories),
            "`flag` needs two `categories`": coding.coding == "flag" and len(coding.categories) != 2,
            "`binary` needs from 1 to 53 `bits`": coding.coding == "binary" and not 1 <= coding.bits <= 53,
            "`fill` must be a number": isinstance(coding.fill, str) and not coding.is_classes,
        }
        for rule, broken in faults.items():
            if broken:
                raise SpecError(f"in `column {column.name}`, {rule}", help="correct it, or delete every `column` line")
        return coding

    def statement(self) -> Column:
        options = {f.name: getattr(self, f.name) for f in fields(self)[1:] if getattr(self, f.name) != f.default}
        options = {key: list(value) if isinstance(value, tuple) else value for key, value in options.items()}
        if self.formula is not None:
            options["formula"] = as_node(self.formula)
        return Column(self.name, {"role": self.role} | options)

    @cached_property
    def size(self) -> int:
        dated = sum(2 if feature in CYCLES else 1 for feature in self.calendar)
        return {"one_hot": len(self.categories), "binary": self.bits, "date": dated}.get(self.coding, 1)

    @property
    def is_classes(self) -> bool:
        return self.coding in ("one_hot", "index", "flag")

    @cached_property
    def unit_formulas(self) -> list[Expr]:
        """Each unit as a formula of `VALUE`, its number in the user's vector. Tables, arrays and exports share these.

        The vector holds categories and bits as their units do.
        """
        if self.coding not in ("number", "date"):
            return [VALUE] * self.size
        value = VALUE
        if self.clip and self.role == "input":  # with the value second, so that a NaN comes through
            value = call("max", self.clip[0], call("min", self.clip[1], value))
        formulas = [(self._logarithm(value) - self.centre) / self.scale] * (
            self.coding == "number" or "trend" in self.calendar
        )
        for period in (CYCLES[feature] for feature in self.calendar if feature in CYCLES):
            # The cosine is a shifted sine, because onnxruntime has only the sine in double precision.
            turns = VALUE / period - call("floor", VALUE / period)
            formulas += [call("sin", turns * math.tau + shift) for shift in (0, math.pi / 2)]
        return formulas

    @cached_property
    def value_formula(self) -> Expr:
        """The way back for a target: its number in the user's vector, as a formula of the unit's `VALUE`."""
        return self._power(VALUE * self.scale + self.centre) if self.coding == "number" else VALUE

    def _logarithm(self, value: Expr) -> Expr:
        """It is linear near 0 and keeps the sign, so that any later value has a unit, and can be got back from it."""
        return where(value < 0.0, -1.0, 1.0) * call("log", 1.0 + abs(value) / self.log) if self.log else value

    def _power(self, value: Expr) -> Expr:
        return where(value < 0.0, -self.log, self.log) * (call("exp", abs(value)) - 1.0) if self.log else value

    def logged(self, values: Any) -> NDArray[Any]:
        """The numbers that `centre` and `scale` apply to."""
        return np.asarray(evaluate(self._logarithm(VALUE), {VALUE.value: np.asarray(values, float)}))

    def unlogged(self, values: Any) -> NDArray[Any]:
        return np.asarray(evaluate(self._power(VALUE), {VALUE.value: np.asarray(values, float)}))

    @property
    def clipped_units(self) -> list[float]:
        """What the unit holds at the bounds of `clip`, the lower first."""
        return sorted(((self.logged(self.clip) - self.centre) / self.scale).tolist())

    @property
    def missing_units(self) -> list[float]:
        """The units of an input whose cell is missing. They are NaN if nothing stands in for it."""
        low, high = self.levels
        if self.coding == "one_hot":
            return [high if label == MISSING else low for label in self.categories]
        if self.coding == "index":
            return [float(self.categories.index(MISSING) if MISSING in self.categories else -1)]
        if self.coding == "flag":
            return [dict(zip(self.categories, self.levels, strict=True)).get(MISSING, (low + high) / 2)]
        return list(self._units(np.array([np.nan if self.fill is None else self.fill], float))[0])

    @property
    def needs_float64(self) -> bool:
        """Whether a float32 is too coarse for the column's numbers, as it is for timestamps."""
        if self.coding == "date":
            return True
        return abs(self.centre) > 1e38 or bool(np.spacing(np.float32(abs(self.centre))) > abs(self.scale) / 2000)

    def _units(self, values: NDArray[Any]) -> NDArray[Any]:
        """[rows, size] for a column of numbers."""
        if self.coding == "binary":
            low, high = self.levels
            return np.asarray(low + (high - low) * (values[:, None] // self._place_values % 2))
        return np.array([evaluate(formula, {VALUE.value: values}) for formula in self.unit_formulas]).T

    def numbers(self, table: Table, rows: Rows = ALL) -> NDArray[Any]:
        """The column's numbers in a table, which for a date are seconds since 1970."""
        return seconds(table, self.name, self.dates)[rows] if self.coding == "date" else table.numbers(self.name, rows)

    def encode(self, table: Table, rows: Rows, units: NDArray[Any]) -> None:
        """Fill `units`, which is [rows, size]. A missing target is NaN."""
        if self.is_classes:
            return self._encode_classes(table, rows, units)
        values = self.numbers(table, rows)
        if self.role == "input" and self.fill is not None:
            values = np.where(np.isnan(values), self.fill, values)
        with np.errstate(over="ignore"):
            units[:] = coded = self._units(values).astype(units.dtype, copy=False)
        wrong = np.isinf(coded)
        if self.coding == "binary":
            wrong = (values < 0) | (values >= 2.0**self.bits) | (np.floor(values) < values)
        if np.count_nonzero(wrong):
            cause, remedy = f"is too large for {units.dtype}", "correct the cell, or use `precision=float64`"
            if self.coding == "binary":
                cause = f"is not a whole number of {self.bits} bits"
                remedy = "correct the cell, or train with more `bits=`"
            first = int(wrong.nonzero()[0][0])
            raise table.fault(f"{show(values[first])} {cause}, in column `{self.name}`", rows, first, remedy)
        return None

    @cached_property
    def _known_labels(self) -> Categories:
        return Categories((*self.categories, *self.rare))

    def _encode_classes(self, table: Table, rows: Rows, units: NDArray[Any]) -> None:
        cells = table.columns[self.name][rows]
        places, (low, high) = self._known_labels.places(cells), self.levels
        if (places < 0).any() and self._are_unseen(table, rows, places).any():
            self._warn_of_unseen(table)
        if RARE in self.categories:
            places[(places >= len(self.categories)) | (places < 0) & ~cells.is_missing] = self.categories.index(RARE)
        if self.coding == "index":
            units[:, 0] = places
        elif self.coding == "flag":
            units[:, 0] = np.array([low, high, (low + high) / 2])[places]
        else:
            units[:] = low
            units[places >= 0, places[places >= 0]] = high
        if self.role == "target":
            units[cells.is_missing] = np.nan

    def _are_unseen(self, table: Table, rows: Rows, places: NDArray[Any]) -> NDArray[Any]:
        """Which rows hold what training never met. A missing target is no class, and an added row holds nothing."""
        unseen = places < 0
        if self.role == "target":
            unseen &= ~table.columns[self.name][rows].is_missing
        return np.asarray(unseen if table.added is None else unseen & ~table.added[rows])

    def _warn_of_unseen(self, table: Table) -> None:
        """It tells of the whole table, so that each of the table's parts does not give another warning."""
        cells = table.columns[self.name]
        unseen = cells[self._are_unseen(table, ALL, self._known_labels.places(cells))]
        labels = [*map(show, unseen.factors()[0]), *[MISSING] * bool(unseen.is_missing.any())]
        result = "no answer can be right" if self.role == "target" else "the column has no effect"
        if RARE in self.categories and not unseen.is_missing.all():
            result = "it counts as a rare category"
        warn(
            f"column `{self.name}` of `{table.name}` holds {quoted(labels)}, which the training rows did not: "
            f"{result} in {counted(len(unseen.numbers), 'row')}"
        )

    def values(self, units: NDArray[Any]) -> NDArray[Any]:
        """The numbers that some units stand for, in float64."""
        if self.coding == "number":
            return np.asarray(evaluate(self.value_formula, {VALUE.value: units[:, 0].astype(float)}))
        return np.where(np.isnan(units[:, 0]), np.nan, (units > np.mean(self.levels)) @ self._place_values)

    def places(self, units: NDArray[Any]) -> NDArray[Any]:
        """The category that some units stand for, as its place."""
        return np.asarray(
            units.argmax(axis=1) if self.coding == "one_hot" else units[:, 0] >= np.mean(self.levels), int
        )

    def probabilities(self, units: NDArray[Any]) -> NDArray[Any]:
        """[rows, categories]. Outputs other than a softmax's are cut to their levels and made to add up to 1."""
        low, high = self.levels
        shares = np.clip((units - low) / (high - low), 0, 1)
        if self.coding == "flag":
            return np.hstack([1 - shares, shares])
        total = shares.sum(axis=1, keepdims=True)
        return np.asarray(np.divide(shares, total, out=np.full_like(shares, 1 / self.size), where=total != 0))

    @cached_property
    def labels(self) -> NDArray[Any]:
        """The categories as an array: of integers if they all are, and of objects if any is text."""
        if any(isinstance(label, str) for label in self.categories):
            return np.array([show(label) for label in self.categories], object)
        numbers = np.array(self.categories, float)
        return numbers.astype(int) if (numbers % 1 == 0).all() and abs(numbers).max() < 2**53 else numbers

    @property
    def _place_values(self) -> NDArray[Any]:
        return 2.0 ** np.arange(self.bits)[::-1]
