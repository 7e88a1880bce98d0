"""The rule that puts each row in a part. A model stores it, so that a learnt row never becomes a test row."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from netdsl.data.series.sequences import group_numbers
from netdsl.data.series.timeline import Timeline
from netdsl.data.splitting import hashing
from netdsl.data.splitting.order import first_ranks, ranks
from netdsl.errors import DataError, SpecError
from netdsl.graph.steps import Column
from netdsl.reading.cells import Cells, Label
from netdsl.reading.table import Split, Table

SHARES = (0.7, 0.15, 0.15)


@dataclass(frozen=True)
class SplitRule:
    """The `column` statement with `role=split`. Each field is an option of it.

    Every row has a position: a hash of its cells, its time, or its place in the file. The rows below a first cut point
    are for training, and those from a second one on are for the test. Cut points only ever move up. A rule with no
    `by` holds nothing out, since any row may have been learnt.
    """

    by: Literal["", "hash", "time", "order"] = ""
    keys: tuple[str, ...] = ()  # the columns that make up a row's content
    groups: tuple[str, ...] = ()  # rows that agree in these columns share a position
    dated: tuple[str, ...] = ()  # those of the keys and groups that hold dates, whose spelling makes no difference
    date_orders: tuple[str, ...] = ()  # the order of day, month and year in each, or "" if its dates show it
    seed: int = 0
    copies_apart: bool = False  # whether rows with the same content are separate cases
    stratify: str = ""  # a target whose classes each have their own cut points
    categories: tuple[Label, ...] = ()  # those classes
    shares: tuple[float, ...] = (1.0, 0.0, 0.0)
    validation_from: tuple[float, ...] = ()  # a cut point for each class, or one for all rows
    test_from: tuple[float, ...] = ()
    checksum: int = 0  # of the rows before the test part, when only their places tell them from the rest

    @classmethod
    def among(cls, columns: Sequence[Column]) -> SplitRule | None:
        options = next((column.options for column in columns if is_rule(column)), None)
        if options is None:
            return None
        rule = cls(**{f.name: frozen(options[f.name]) for f in fields(cls) if f.name in options})
        is_whole = len(rule.validation_from) == len(rule.test_from) == max(len(rule.categories), 1)
        is_whole &= len(rule.shares) == 3 and sum(rule.shares) > 0 and bool(rule.stratify) == bool(rule.categories)
        is_whole &= len(rule.dated) == len(rule.date_orders)
        if rule.by and not (is_whole and (rule.by == "time" or rule.keys or rule.by == "hash" and rule.groups)):
            raise SpecError("the `column` line with `role=split` is incomplete", help="restore it, or delete it")
        return rule

    def stored_in(self, columns: Sequence[Column]) -> list[Column]:
        """Those statements, with this rule in place of any other."""
        options = {f.name: getattr(self, f.name) for f in fields(self) if getattr(self, f.name) != f.default}
        options = {key: list(value) if isinstance(value, tuple) else value for key, value in options.items()}
        return [*(column for column in columns if not is_rule(column)), Column("part", {"role": "split"} | options)]

    @property
    def validation_learnt(self) -> bool:
        return self.shares[1] > 0 and self.validation_from == self.test_from

    def applies_to(self, table: Table, timeline: Timeline) -> bool:
        """Whether a table has the columns that give a row its position."""
        names = (*self.keys, *self.groups)
        return bool(timeline.column if self.by == "time" else self.by and all(map(table.find, names)))

    def with_dates_of(self, table: Table) -> SplitRule:
        """Knowing which of its columns are dates, since a spreadsheet respells those when it saves a table again."""
        orders = {}
        for name in filter(table.is_dates, dict.fromkeys((*self.keys, *self.groups))):
            with suppress(DataError):  # what cannot be read as dates is taken as it is spelled
                orders[name] = table.dates(name)[1] or ""
        return replace(self, dated=tuple(orders), date_orders=tuple(orders.values()))

    def _content(self, table: Table, names: Sequence[str], rows: NDArray[Any]) -> list[Cells]:
        orders = {table.find(name): order for name, order in zip(self.dated, self.date_orders, strict=True)}
        dates = {name: table.iso_dates(name, order or None) for name, order in orders.items() if name}
        return cells_of(replace(table, columns=table.columns | dates), names, rows)

    def place(self, table: Table, rows: NDArray[Any], timeline: Timeline) -> Placement:
        """Find where some rows of a table lie."""
        groups = group_numbers(table, table.select(self.groups))[rows] if self.groups else None
        if self.by == "time":
            positions = timeline.times(table)[rows]
        elif self.by != "hash":
            positions = np.arange(len(rows)) if groups is None else groups
        elif groups is not None:
            positions = hashing.fractions(hashing.row_hashes(self._content(table, self.groups, rows), self.seed, float))
        else:
            hashes = hashing.row_hashes(self._content(table, self.keys, rows), self.seed)
            positions = hashing.fractions(hashing.with_copies_apart(hashes) if self.copies_apart else hashes)
        classes = cells_of(table, [self.stratify], rows)[0].places(self.categories) if self.stratify else None
        if groups is not None and classes is not None:  # a step with no target has the class of its sequence
            by_group = np.full(groups.max() + 1, -1)
            np.maximum.at(by_group, groups, classes)
            classes = np.where(classes < 0, by_group[groups], classes)
        return Placement(table, rows, positions, classes, ranks(positions, classes))

    def cut(self, placed: Placement, shares: Sequence[float]) -> SplitRule:
        """With cut points that give these shares, or as nearly as they can without moving down."""
        # A date may have many rows or few, so dates are weighed by their rows. Groups and copies each count once.
        sizes = np.bincount(placed.ranks) if self.by == "time" else np.ones(placed.ranks.max() + 1, int)
        classes = np.zeros(len(placed.rows), int) if placed.classes is None else placed.classes
        end = 1.0 if self.by == "hash" else np.nextafter(placed.positions.max(), np.inf)
        cuts = []
        for first, old in zip(first_ranks(sizes, shares), (self.validation_from, self.test_from), strict=True):
            later = (placed.ranks >= first) & (classes >= 0)
            points = np.full(max(len(self.categories), 1), end)
            np.minimum.at(points, classes[later], placed.positions[later])
            cuts.append(tuple((np.maximum(points, old) if old else points).tolist()))
        rule = replace(self, shares=tuple(map(float, shares)), validation_from=cuts[0], test_from=cuts[1])
        return replace(rule, checksum=rule._checksum(placed))

    def recognises(self, placed: Placement) -> bool:
        """Whether it can tell the learnt rows of this table. By order, it can only if they still come first."""
        return bool(self.by) and self.checksum == self._checksum(placed)

    def _checksum(self, placed: Placement) -> int:
        if self.by != "order":
            return 0
        rows = placed.rows[placed.positions < self.test_from[0]]
        return int(hashing.row_hashes(self._content(placed.table, self.keys, rows), 0).sum()) % 2**32

    def split(self, placed: Placement) -> Split:
        parts = np.zeros(len(placed.rows), np.int8)
        if self.recognises(placed):
            classes = 0 if placed.classes is None else placed.classes
            for points in self.validation_from, self.test_from:
                # A class that is new has no cut points of its own, and takes those of the others.
                parts += placed.positions >= np.append(points, np.median(points))[classes]
        return Split(*(placed.rows[parts == part] for part in range(3)))


@dataclass(frozen=True, eq=False)
class Placement:
    """Where a rule puts some rows of a table. Each array has an entry for each of those rows."""

    table: Table
    rows: NDArray[Any]
    positions: NDArray[Any]
    classes: NDArray[Any] | None
    ranks: NDArray[Any]

    def ranks_of(self, rows: NDArray[Any]) -> NDArray[Any]:
        by_row = np.zeros(len(self.table), np.int32)
        by_row[self.rows] = self.ranks
        return np.asarray(by_row[rows])


def with_validation_learnt(columns: Sequence[Column]) -> list[Column]:
    """A network's `column` statements once it has learnt its validation rows, which are training rows from then on."""
    rule = SplitRule.among(columns)
    return list(columns) if rule is None else replace(rule, validation_from=rule.test_from).stored_in(columns)


def frozen(value: Any) -> Any:
    """An option's value, with a list made a tuple."""
    return tuple(np.asarray(value, object).tolist()) if isinstance(value, list | np.ndarray) else value


def is_rule(column: Column) -> bool:
    return column.options.get("role") == "split"


def cells_of(table: Table, names: Sequence[str], rows: NDArray[Any]) -> list[Cells]:
    whole = len(rows) == len(table) and bool((rows[1:] > rows[:-1]).all())  # then nothing need be copied
    return [table.columns[name] if whole else table.columns[name][rows] for name in table.select(names)]
