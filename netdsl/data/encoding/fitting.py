"""Choosing and fitting each column's coding. Means, scales and categories come from the training rows."""

from __future__ import annotations

import math
import unicodedata
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data.encoding.coding import CYCLES, RARE, Coding
from netdsl.data.encoding.interface import MOST_WHOLE_CLASSES, DataLayer, Interface, activation_for, divide_units
from netdsl.data.encoding.numbers import COPY, calendar, linear_share, logarithmic, scaled, shows_trend
from netdsl.data.encoding.roles import Roles
from netdsl.data.series import seasons
from netdsl.data.series.calendar import seconds
from netdsl.data.series.sequences import in_sequences
from netdsl.data.series.timeline import Timeline
from netdsl.errors import DataError, Span, warn
from netdsl.reading.cells import MISSING, Cells, Label, show
from netdsl.reading.table import Table, listed, quoted
from netdsl.wording import counted

MOST_RARE_ROWS = 4  # a category with so few training rows, and with under 1% of them, is rare


@dataclass
class Fitter:
    table: Table
    rows: NDArray[Any]
    interface: Interface
    roles: Roles
    options: dict[str, Any]
    span: Span | None = None
    timeline: Timeline = Timeline()
    validation: NDArray[Any] | None = None  # rows that training may go on to learn; None if no rows are held out
    choices: list[str] = field(default_factory=list)
    activations: dict[str, str] = field(default_factory=dict)  # what suits each output layer
    _gappy: list[str] = field(default_factory=list)

    def inputs(self, others: list[str]) -> list[Coding]:
        """`others` are the columns for the layers that name none of their own."""
        layers = {layer.name: layer for layer in self.interface.inputs}
        codings = []
        for key, names in self.roles.inputs.items():
            codings += self._placed([self._input(name, layers[key]) for name in names], [layers.pop(key)], "inputs")
        if rest := list(layers.values()):
            codings += self._placed(self._other_inputs(others, rest), rest, "inputs")
        if self._gappy:
            self.choices.append(f"Missing cells of {quoted(self._gappy)} take the training mean.")
        codings = self._sharing_scales(codings) if self.options["scale"] == "shared" else codings
        return [self._as_time_step(each) if each.layer in self.interface.time_steps else each for each in codings]

    def _as_time_step(self, coding: Coding) -> Coding:
        """A `dt` is in the units of the network's equations, so it is never scaled, clipped or filled in."""
        if coding.coding != "number":
            remedy = f"give `{coding.layer}` a column of the time since the row before, with `columns=`"
            raise DataError(f"`{coding.layer}` is a `dt`, and `{coding.name}` does not hold numbers", self.span, remedy)
        return Coding(coding.name, "input", coding.layer, coding.unit)

    def _sharing_scales(self, codings: list[Coding]) -> list[Coding]:
        """One centre and scale for all of a layer's numbers, so that a picture looks the same wherever it lies."""
        moments: dict[str, list[tuple[float, float]]] = {}
        for coding in codings:
            if coding.coding == "number" and not coding.log and coding.layer not in self.interface.indices:
                moments.setdefault(coding.layer, []).append((coding.centre, self._known(coding.name).var()))
        shared: dict[str, dict[str, Any]] = {}
        for layer, pairs in moments.items():
            means, variances = np.transpose(pairs)
            shared[layer] = {"centre": float(means.mean()), "scale": math.sqrt(variances.mean() + means.var()) or 1.0}
        return [replace(c, **shared.get(c.layer, {})) if c.coding == "number" and not c.log else c for c in codings]

    def _other_inputs(self, names: list[str], layers: list[DataLayer]) -> list[Coding]:
        if self.roles.chosen:
            return [self._input(name, layers[0]) for name in names]
        empty = [name for name in names if self.table.columns[name][self.rows].is_missing.all()]
        self.choices += [f"Left out `{name}`: it is empty in the training rows." for name in empty]
        codings = [self._input(name, layers[0], optional=len(names) > 1) for name in names if name not in empty]
        sizes = [layer.units for layer in layers]
        no_room = all(sizes) and sum(sizes) != sum(coding.size for coding in codings)
        unused = [coding for coding in codings if coding.coding == "date" and (no_room or not coding.size)]
        reason = "the stated size has no room for a date" if no_room else "its dates show no day, week or year"
        self.choices += [f"`{coding.name}` is not an input: {reason}." for coding in unused]
        return [coding for coding in codings if coding not in unused]

    def _input(self, name: str, layer: DataLayer, optional: bool = False) -> Coding:
        coding = Coding(name, "input", levels=(layer.low_level, 1.0))
        is_told = name in self.roles.binary + self.roles.categorical + self.roles.every_target
        if layer.indices is not None:  # a lookup reads it, so its numbers stay as they are
            has_labels = name in self.roles.categorical or self.table.columns[name][self.rows].is_text
            return replace(self._categories(coding, layer), coding="index") if has_labels else coding
        if self.roles.targets and not (is_told or layer.visible) and self.table.is_dates(name):
            return self._date(coding, optional)
        if name not in self.roles.binary and (
            name in self.roles.categorical or self.table.columns[name][self.rows].is_text
        ):
            return self._categories(coding, layer)
        values = self._known(name)
        if len(values) < len(self.rows) and not self.interface.settles and name not in self.roles.every_target:
            self._gappy.append(name)
        coding = self._bits(coding, values) if name in self.roles.binary else self._scaled(coding, values)
        return replace(coding, fill=None) if self.interface.settles else coding

    def _date(self, coding: Coding, optional: bool) -> Coding:
        coding = replace(coding, dates=self.table.dates(coding.name)[1])
        times = seconds(self.table, coding.name)[self.rows]
        known = self._filled(coding.name, times)
        # A series has its own past to tell it where the trend has got to, which a bare time would only guess at.
        coding = calendar(coding, known, self.options["scale"], trend=not self.timeline.is_series)
        # Less than a year can seldom tell a trend from a season, and a false trend runs away in later rows.
        if coding.name == self.timeline.column and "year" in coding.calendar and np.ptp(known) < CYCLES["year"]:
            targets = (self.table.columns[name].numbers[self.rows] for name in self.roles.every_target)
            if not any(shows_trend(target, times) for target in targets):
                coding = replace(coding, calendar=tuple(name for name in coding.calendar if name in CYCLES))
        return coding if coding.size or optional else replace(coding, calendar=("trend",))

    def _categories(self, coding: Coding, layer: DataLayer) -> Coding:
        cells = self.table.columns[coding.name][self.rows]
        labels, rare = self._labels(coding.name, cells), []
        # Pooling is for the sake of new rows. A layer of a stated size, or one that must answer, needs every category.
        answers = layer.visible or coding.name in self.roles.every_target or not self.roles.targets
        if self.validation is not None and (not layer.units or layer.indices is not None) and not answers:
            rare = _rare(labels, cells)
        if rare:
            pooled = set(rare)
            labels = [*(label for label in labels if label not in pooled), RARE]
            self.choices.append(f"{len(rare):,} rare categories of `{coding.name}` share one unit.")
        labels += [MISSING] * bool(cells.is_missing.any() and not layer.visible)
        return replace(coding, coding="one_hot", categories=tuple(labels), rare=tuple(rare))

    def targets(self, classes: list[str], inputs: list[Coding]) -> list[Coding]:
        codings = []
        for layer in self.interface.outputs:
            if layer.name in self.roles.targets:
                names = self.roles.targets[layer.name]
                own = [self._target(name, layer, name in classes, len(names)) for name in names]
                if len(own) > 1 and layer.units and layer.units != sum(coding.size for coding in own):
                    # Its size only seemed to ask for two units for each target of two classes.
                    own = [self._target(name, replace(layer, units=0), name in classes, len(names)) for name in names]
            else:  # it gives back its inputs
                own = [replace(c, role="target") for c in inputs if c.layer == layer.name or not layer.visible]
            codings += self._placed(own, [layer], "outputs")
            self.activations[layer.name] = self._activation(own)
            if layer.traits.is_distribution and len(own) > 1 and any(c.coding != "number" for c in own):
                remedy = "give each its own output layer, with `columns=`"
                raise DataError(f"one softmax cannot learn {quoted(c.name for c in own)}", self.span, remedy)
        ahead, warmup = self.options.get("ahead") or 0, self.options.get("warmup") or 0
        if not ahead and "season" in self.options:
            raise DataError("`season` is for forecasts", self.span, "add `ahead=1`, or leave it out")
        return [replace(coding, ahead=ahead, warmup=warmup, season=self._season(coding)) for coding in codings]

    def _season(self, target: Coding) -> int:
        if not self.options.get("ahead") or target.coding != "number":
            return 0
        if "season" in self.options:
            return int(self.options["season"])
        values, lengths = self.series(target.name)
        found = seasons.from_dates(self.table, self.timeline) or seasons.from_values(target.logged(values), lengths)
        return found[0] if found else 0

    def series(self, name: str) -> tuple[NDArray[Any], NDArray[Any]]:
        """A column's numbers in the training rows, with each sequence's steps together, and the sequences' lengths."""
        rows, lengths = in_sequences(self.table, self.timeline.sequence, self.rows)
        return self.table.numbers(name, rows), lengths

    def _target(self, name: str, layer: DataLayer, is_classes: bool, columns: int) -> Coding:
        levels = tuple(map(float, self.options.get("levels") or (layer.low_level, 1)))
        coding = Coding(name, "target", levels=levels)
        if is_classes:
            return self._classes(coding, layer, columns)
        values = self._known(name)
        if name in self.roles.binary:
            return self._bits(coding, values)
        coding, (low, high) = self._scaled(coding, values), layer.reach
        values = values.clip(coding.clip[0], coding.clip[1]) if coding.clip else values
        least, most = coding.logged([values.min(), values.max()])
        if "levels" in self.options:
            low, high = levels
        elif self.options["scale"] == "none" or low == -math.inf:
            return coding
        elif high == math.inf:
            return replace(coding, centre=min(0.0, float(least)))
        elif low <= least and most <= high:
            return replace(coding, centre=0.0, scale=1.0)
        else:  # clear of the flat ends, with room for values beyond those of the training rows
            low, high = low + (high - low) / 10, high - (high - low) / 10
        scale = float(most - least) / (high - low) or 1.0
        return replace(coding, centre=float(least) - low * scale, scale=scale)

    def _classes(self, coding: Coding, layer: DataLayer, columns: int) -> Coding:
        name = coding.name
        cells = self.table.columns[name][self.rows]
        labels = self._labels(name, cells)
        if columns == 1 and len(labels) < max(layer.units, 2) and set(labels) <= set(range(max(layer.units, 2))):
            labels = [float(index) for index in range(max(layer.units, 2))] if layer.units else labels  # class indices
        if len(labels) < 2:
            remedy = "give it rows of another class, or check the `target=`"
            raise DataError(
                f"target `{name}` has {counted(len(labels), 'class')} in the training rows", self.span, remedy
            )
        stated = self.options.get("task") or name in self.roles.categorical or layer.units
        if not stated and len(labels) > max(np.count_nonzero(~cells.is_missing) / 2, MOST_WHOLE_CLASSES):
            remedy = "check the `target=`, or state `task=classification`"
            raise DataError(f"target `{name}` differs in nearly every row: {quoted(labels, 3)}", self.span, remedy)
        places = cells.places(labels)
        shared = len(labels) == 2 and (layer.units == 1 or columns > 1 and layer.units != 2 * columns)
        majority = labels[int(np.bincount(places[places >= 0]).argmax())]
        return replace(coding, coding="flag" if shared else "one_hot", categories=tuple(labels), fill=majority)

    def _activation(self, codings: list[Coding]) -> str:
        if levels := self.options.get("levels"):
            return "sigmoid" if 0 <= levels[0] < levels[1] <= 1 else "tanh" if max(map(abs, levels)) <= 1 else "linear"
        if [coding.coding for coding in codings] == ["one_hot"]:
            return "softmax"
        numbers = (
            self._known(c.name) if c.scale == 1 and not c.centre else None for c in codings if c.coding == "number"
        )
        return "sigmoid" if all(it is not None and activation_for(it) == "sigmoid" for it in numbers) else "linear"

    def _labels(self, name: str, cells: Cells) -> list[Label]:
        labels = cells.factors()[0]
        spellings: dict[str, Label] = {}
        for label in labels:
            plain = unicodedata.normalize("NFKC", show(label)).casefold().rstrip(".")
            if len(plain) > 2 and spellings.setdefault(plain, label) != label:
                warn(f"column `{name}` holds both `{show(spellings[plain])}` and `{show(label)}`, as different values")
        return labels

    def _known(self, name: str) -> NDArray[Any]:
        return self._filled(name, self.table.numbers(name, self.rows))

    def _filled(self, name: str, values: NDArray[Any]) -> NDArray[Any]:
        if (missing := np.isnan(values)).all():
            raise DataError(f"column `{name}` is empty in every training row", self.span, "fill it in, or leave it out")
        return values[~missing] if missing.any() else values

    def _scaled(self, coding: Coding, values: NDArray[Any]) -> Coding:
        # The later values of a series may well have left the range of the earlier ones.
        looks_ahead = self.validation is not None and not self.timeline.is_series
        held_out = self.table.columns[coding.name].numbers[self.validation] if looks_ahead else None
        if coding.name in self.table.select(listed(self.options.get("log")), self.span):
            coding = logarithmic(coding, values)
            self.choices.append(f"`{coding.name}` is taken on a logarithmic scale.")
        return scaled(coding, values, self.options["scale"], held_out)

    def _bits(self, coding: Coding, values: NDArray[Any]) -> Coding:
        bits = self.options.get("bits") or min(max(int(values.max()).bit_length(), 1), 53)
        return replace(coding, coding="binary", bits=bits, fill=float(round(values.mean())))

    def _placed(self, codings: list[Coding], layers: list[DataLayer], what: str) -> list[Coding]:
        """Lay the columns along the layers, in order."""
        if not codings:
            raise DataError(f"no column is left for layer `{layers[0].name}`", self.span, "name some with `inputs=`")
        try:
            sizes = divide_units(layers, sum(coding.size for coding in codings), what)
        except DataError as fault:
            uses = (f"{c.name} ({c.size} units)" if c.size > 1 else c.name for c in codings)
            raise DataError(f"{fault.message}: {quoted(uses, 20)}", self.span, fault.help) from None
        placed, left, unit = [], list(sizes), 0
        for coding in codings:
            placed.append(replace(coding, layer=left[0], unit=unit))
            unit += coding.size
            if unit > sizes[left[0]]:
                remedy = "give each layer its `columns=`"
                raise DataError(f"`{coding.name}` would be split between two layers", self.span, remedy)
            if unit == sizes[left[0]]:
                left, unit = left[1:], 0
        return placed

    def warn_of_copies(self, inputs: list[Coding], targets: list[Coding]) -> None:
        """An input that is the target in other labels or units gives a perfect score and a useless model."""
        rows = self.rows[:: len(self.rows) // 1000 + 1]
        for target in (c for c in targets if c.is_classes and not c.ahead and len(rows) >= 10 * len(c.categories)):
            classes, wanted = self.table.columns[target.name][rows].factors()
            for name in (coding.name for coding in inputs if coding.name != target.name):
                labels, places = self.table.columns[name][rows].factors()
                if 1 < len(labels) == len(classes) == len({*zip(places.tolist(), wanted.tolist(), strict=True)}):
                    warn(f"`{name}` gives the target `{target.name}` away; consider `ignore=`")
        numbers = [c.name for c in inputs if c.coding == "number"] if len(inputs) > 1 else []
        quantities = [c.name for c in targets if c.coding == "number" and not c.ahead]
        if len(quantities) == 1 and quantities[0] not in numbers:
            for name in numbers:
                if linear_share(self.table.numbers(name, rows), self.table.numbers(quantities[0], rows)) > COPY:
                    warn(f"`{name}` gives the target `{quantities[0]}` away; consider `ignore=`")


def _rare(labels: list[Label], cells: Cells) -> list[Label]:
    """The tail of categories with too few rows to learn from. Where they are much of the column, they are no tail."""
    places = cells.places(labels)
    counts = np.bincount(places[places >= 0], minlength=len(labels))
    is_rare = counts <= min(MOST_RARE_ROWS, len(places) // 100)
    is_tail = np.count_nonzero(is_rare) > 1 and counts[is_rare].sum() <= len(places) / 3 and RARE not in labels
    return list(compress(labels, is_rare)) if is_tail else []
