"""Choosing how to split a table, and splitting it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data.series.sequences import group_numbers
from netdsl.data.series.timeline import Timeline
from netdsl.data.splitting.hashing import recur_by_chance
from netdsl.data.splitting.rule import SHARES, Placement, SplitRule, cells_of
from netdsl.errors import DataError, Span
from netdsl.reading.table import Split, Table, quoted
from netdsl.wording import counted

FEWEST_TO_SPLIT = 10  # rows
JOINED = "The model has learnt the validation part, which therefore joins the training part."


@dataclass(frozen=True)
class Splitter:
    """The split of one table, by the model's stored rule if it has one, and otherwise by a new one."""

    table: Table
    rows: NDArray[Any]  # those that take part; a series' are in the order of time
    options: Mapping[str, Any]  # of the `data` statement
    seed: int
    stored: SplitRule | None
    timeline: Timeline
    is_supervised: bool
    content: Sequence[str]  # the columns that the model reads or predicts
    targets: Sequence[str]
    classes: Sequence[str]  # the targets that are classes
    groups: Sequence[str]  # the columns of `group=`
    span: Span | None

    @cached_property
    def shares(self) -> tuple[float, ...]:
        stated, separate = self.options.get("split"), "test" in self.options
        if self._reason_not_to_split:
            return (1, 0, 0)
        if isinstance(stated, str | None):
            return (1, 0, 0) if stated == "none" else (0.85, 0.15, 0) if separate else SHARES
        shares = tuple(map(float, stated))
        total_fits = abs(sum(shares) - 1) < 0.011 or sum(shares) in (
            len(self.table) - self.table.count_added,
            len(self.rows),
        )
        if len(shares) not in (2, 3) or min(shares) < 0 or not shares[0] or not total_fits:
            remedy = f"give the shares of training, validation and test, adding up to 1 or to the {len(self.rows)} rows"
            raise DataError(f"`split` cannot be {list(stated)}", self.span, remedy)
        if separate:
            return (*shares[:2], 0)
        return shares if len(shares) == 3 else (shares[0], 0, shares[1])

    @property
    def _reason_not_to_split(self) -> str | None:
        if self.options.get("split") is not None or self.stored and self.stored.by == "hash":
            return None
        too_few = "the rows are too few" if len(self.rows) < FEWEST_TO_SPLIT else None
        return too_few if self.is_supervised else "there is no target"

    @cached_property
    def _uncut(self) -> SplitRule:
        """What gives the rows their positions."""
        if self.stored and self.stored.by:
            return self.stored
        groups = self.groups or self.timeline.sequence
        numbers = group_numbers(self.table, groups)[self.rows]
        groups = tuple(groups) if numbers.any() else ()
        in_order = self.options.get("split") == "ordered" or self.options.get("ordered")
        # Sequences that each have one answer, such as the word that was spoken, are cases and not stretches of time.
        are_cases = groups and (self.groups or not self.options.get("ahead") and self._is_steady(self.targets, numbers))
        if self.timeline.column and not are_cases and (self.timeline.is_series or not in_order):
            return SplitRule("time")
        if in_order or self.timeline.is_series and not groups:
            return SplitRule("order", tuple(self.content), groups).with_dates_of(self.table)
        rule = SplitRule("hash", () if groups else tuple(self.content), groups, seed=self.seed).with_dates_of(
            self.table
        )
        if not groups:
            rule = replace(rule, copies_apart=recur_by_chance(cells_of(self.table, self.content, self.rows)))
        if self.classes and (not groups or self._is_steady(self.classes[:1], numbers)):
            labels = cells_of(self.table, self.classes[:1], self.rows)[0].factors()[0]
            rule = replace(rule, stratify=self.classes[0], categories=tuple(labels))
        return rule

    def _is_steady(self, names: Sequence[str], groups: NDArray[Any]) -> bool:
        """Whether each of these columns has one value in each group."""
        for cells in cells_of(self.table, names, self.rows):
            labels, places = cells.factors()
            known = places >= 0
            if len(np.unique(groups[known] * len(labels) + places[known])) > len(np.unique(groups[known])):
                return False
        return True

    @cached_property
    def placed(self) -> Placement:
        return self._uncut.place(self.table, self.rows, self.timeline)

    @cached_property
    def rule(self) -> SplitRule:
        """The rule to store."""
        if self.stored is None:
            # With no rows held out, a hash has nothing to remember. A time still has the later rows to come.
            is_needed = any(self.shares[1:]) or self.timeline.is_series or self.timeline.column
            return self._uncut.cut(self.placed, self.shares) if is_needed else SplitRule()
        if not self.stored.by or not self.stored.recognises(self.placed):
            return SplitRule()
        # New rows fall evenly among the hashes, but they come last in time, where the cuts must follow them.
        stays = self.stored.by == "hash" and self.shares == self.stored.shares
        return (
            self.stored
            if stays and len(self.stored.split(self.placed).train)
            else self.stored.cut(self.placed, self.shares)
        )

    def split(self) -> Split:
        return self.rule.split(self.placed) if self.rule.by else Split(self.rows, self.rows[:0], self.rows[:0])

    def folds(self, count: int, test: NDArray[Any]) -> list[Split]:
        """Each fold of the rows outside `test` serves once for validation, and the others train.

        Where rows are in the order of time, only the earlier folds train, so there is one more fold.
        """
        rule = self._uncut
        forward = rule.by == "time" or rule.by == "order" and self.timeline.is_series and not rule.groups
        rows = self.rows[~np.isin(self.rows, test)]
        distinct, ranks = np.unique(self.placed.ranks_of(rows), return_inverse=True)
        folds = ranks * (count + forward) // len(distinct) - forward
        return [
            Split(rows[folds < index if forward else folds != index], rows[folds == index], test)
            for index in range(min(count, len(distinct) + 1))
        ]

    def describe(self, split: Split) -> list[str]:
        """The split in sentences."""
        rule = self.rule
        if self._reason_not_to_split:
            return [f"There is no split: {self._reason_not_to_split}."]
        if not rule.by and any(self.shares[1:]):
            return [
                "There is no split, since the model may have learnt any of these rows. "
                "For a test score, name a file of other rows with `test=`, or train from the spec."
            ]
        how = {
            "time": f"in the order of `{self.timeline.column}`, so that the test rows are the latest",
            "order": "in file order",
        }.get(rule.by, f"at random (seed {rule.seed})" + ", stratified by class" * bool(rule.stratify))
        if rule.groups:
            how += f", keeping each {quoted(rule.groups)} whole"
        elif rule.by == "hash" and (repeats := len(self.rows) - int(self.placed.ranks.max()) - 1):
            how += f", keeping copies of a row together ({counted(repeats, 'repeat')})"
        sentences = describe_split(split, how)
        if self.stored and rule.validation_learnt:
            sentences.append(JOINED)
        return sentences


def describe_split(split: Split, how: str) -> list[str]:
    names = ("training", "validation", "test")
    parts = [f"{len(rows):,} for {name}" for rows, name in zip(split, names, strict=True) if len(rows)]
    return [f"Split the rows {how}: {', '.join(parts)}."] if len(parts) > 1 else []
