"""Choosing and fitting each column's coding. It is shown the training rows and no others."""

from __future__ import annotations

import math
import re
import unicodedata
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data.encoding.coding import Coding
from netdsl.data.encoding.outline import MOST_WHOLE_CLASSES, Outline, Port, activation_for, share_out
from netdsl.data.encoding.roles import Roles
from netdsl.data.encoding.series import in_sequences, step_numbers
from netdsl.data.reading.cells import MISSING, Cells, Label, show
from netdsl.data.reading.table import Table, counted, quoted
from netdsl.errors import DataError, Span, warn

_COUNTER = "it counts the rows"
_KIN = "a formula ties it to the target"
_ID = re.compile(r"(?i:(^|[\s_.])(id|index)$|^unnamed)|[a-z](Id|ID)$")


def class_targets(table: Table, rows: NDArray[Any], outline: Outline, roles: Roles, task: str | None) -> list[str]:
    """The targets that are classes rather than quantities."""
    found = []
    for port in outline.outputs:
        columns = {name: table.columns[name][rows] for name in roles.targets.get(port.name, ())}
        # Whole numbers are classes only if every number in the layer can be: one activation serves them all.
        whole = all(
            _may_be_classes(cells, port, len(columns))
            for name, cells in columns.items()
            if not cells.is_text and name not in roles.categorical + roles.binary
        )
        for name, cells in columns.items():
            stated = task == "classification" or name in roles.categorical
            if name not in roles.binary and (stated or task is None and (cells.is_text or whole)):
                found.append(name)
    return found


def _may_be_classes(cells: Cells, port: Port, columns: int) -> bool:
    if not cells.is_whole:
        return False
    if port.traits.is_distribution:
        return columns == 1  # several are already a column for each class
    if port.units > columns:
        return True
    most, values = 2 if port.units else MOST_WHOLE_CLASSES, cells.distinct_numbers
    if port.is_unbounded or values > most:
        return False
    # In a short table even prices have few values, but unlike class numbers they lie far apart and seldom recur.
    known = cells.numbers[~cells.is_missing]
    return not (values > max(len(known) / 2, 2) and np.ptp(known) > MOST_WHOLE_CLASSES)


@dataclass
class Fitter:
    table: Table
    rows: NDArray[Any]
    outline: Outline
    roles: Roles
    options: dict[str, Any]
    span: Span | None = None
    choices: list[str] = field(default_factory=list)
    activations: dict[str, str] = field(default_factory=dict)  # what suits each output layer
    _gappy: list[str] = field(default_factory=list)

    def inputs(self, kin: set[str]) -> list[Coding]:
        """`kin` are the columns that would give a target away."""
        ports = {port.name: port for port in self.outline.inputs}
        codings = []
        for layer, names in self.roles.inputs.items():
            codings += self._placed([self._input(name, ports[layer]) for name in names], [ports.pop(layer)], "inputs")
        if ports:
            names = self.roles.others if self.roles.chosen else self._useful(self.roles.others, kin)
            rest = list(ports.values())
            codings += self._placed([self._input(name, rest[0]) for name in names], rest, "inputs")
        if self._gappy:
            self.choices.append(f"Missing cells of {quoted(self._gappy)} take the training mean.")
        return self._sharing_scales(codings) if self.options["scale"] == "shared" else codings

    def _sharing_scales(self, codings: list[Coding]) -> list[Coding]:
        """One centre and scale for all of a layer's numbers, so that a picture looks the same wherever it lies."""
        moments: dict[str, list[tuple[float, float]]] = {}
        for coding in codings:
            if coding.coding == "number":
                moments.setdefault(coding.layer, []).append((coding.centre, self._known(coding.name).var()))
        shared: dict[str, dict[str, Any]] = {}
        for layer, pairs in moments.items():
            means, variances = np.transpose(pairs)
            shared[layer] = {"centre": float(means.mean()), "scale": math.sqrt(variances.mean() + means.var()) or 1.0}
        return [replace(c, **shared[c.layer]) if c.coding == "number" else c for c in codings]

    def _useful(self, names: list[str], kin: set[str]) -> list[str]:
        reasons = {name: _KIN if name in kin else self._reason_to_drop(name) for name in names}
        for last_resort in _KIN, _COUNTER:  # all there is to learn from, as in y = f(x) and y = f(0), f(1), …
            if all(reasons.values()):
                reasons = {name: reason for name, reason in reasons.items() if reason != last_resort}
        self.choices += [f"Left out `{name}`: {reason}." for name, reason in reasons.items() if reason]
        return [name for name in names if not reasons.get(name)]

    def _reason_to_drop(self, name: str) -> str | None:
        cells = self.table.columns[name][self.rows]
        filled = int(np.count_nonzero(~cells.is_missing))
        if not filled:
            return "it is empty"
        if name in self.roles.categorical + self.roles.binary + self.roles.every_target:
            return None
        if cells.is_text:
            return (
                "it is text that mostly differs from row to row"
                if len(cells.factors()[0]) > max(filled / 2, 5)
                else None
            )
        if filled < max(len(self.rows), 5) or cells.numbers[0] % 1:
            return None
        if any(_counts(sign * cells.numbers, self.rows) for sign in (1, -1)):
            return _COUNTER
        if self.roles.sequence and np.ptp(cells.numbers - self._steps) == 0:
            return _COUNTER
        if _ID.search(name) and cells.is_whole:
            if cells.distinct_numbers == filled:
                return "it identifies the rows"
            if not name.lower().endswith("index"):  # which may be a quantity, as a UV index is
                warn(f"`{name}` is named as an identifier, but its values recur; consider `group=` or `categorical=`")
        return None

    @cached_property
    def _steps(self) -> NDArray[Any]:
        rows, lengths = in_sequences(self.table, self.roles.sequence, self.rows)
        return step_numbers(lengths)[rows.argsort()]

    def _input(self, name: str, port: Port) -> Coding:
        cells, coding = self.table.columns[name][self.rows], Coding(name, "input", levels=(port.low_level, 1.0))
        if name not in self.roles.binary and (name in self.roles.categorical or cells.is_text):
            labels = self._labels(name, cells) + [MISSING] * bool(cells.is_missing.any() and not port.visible)
            return replace(coding, coding="one_hot", categories=tuple(labels))
        values = self._known(name)
        if len(values) < len(self.rows) and not self.outline.settles:
            self._gappy.append(name)
        coding = self._bits(coding, values) if name in self.roles.binary else self._scaled(coding, values)
        return replace(coding, fill=None) if self.outline.settles else coding

    def targets(self, classes: list[str], inputs: list[Coding]) -> list[Coding]:
        codings = []
        for port in self.outline.outputs:
            if port.name in self.roles.targets:
                names = self.roles.targets[port.name]
                own = [self._target(name, port, name in classes, len(names)) for name in names]
            else:  # it gives back its inputs
                own = [replace(c, role="target") for c in inputs if c.layer == port.name or not port.visible]
            codings += self._placed(own, [port], "outputs")
            self.activations[port.name] = self._activation(own)
            if port.traits.is_distribution and len(own) > 1 and any(c.coding != "number" for c in own):
                remedy = "give each its own output layer, with `columns=`"
                raise DataError(f"one softmax cannot learn {quoted(c.name for c in own)}", self.span, remedy)
        ahead, warmup = self.options.get("ahead") or 0, self.options.get("warmup") or 0
        return [replace(coding, ahead=ahead, warmup=warmup) for coding in codings]

    def _target(self, name: str, port: Port, is_classes: bool, columns: int) -> Coding:
        levels = tuple(map(float, self.options.get("levels") or (port.low_level, 1)))
        coding = Coding(name, "target", levels=levels)
        if is_classes:
            return self._classes(coding, port, columns)
        values = self._known(name)
        if name in self.roles.binary:
            return self._bits(coding, values)
        coding, (low, high), (least, most) = self._scaled(coding, values), port.reach, (values.min(), values.max())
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

    def _classes(self, coding: Coding, port: Port, columns: int) -> Coding:
        name = coding.name
        cells = self.table.columns[name][self.rows]
        labels = self._labels(name, cells)
        if columns == 1 and len(labels) < max(port.units, 2) and set(labels) <= set(range(max(port.units, 2))):
            labels = [float(index) for index in range(max(port.units, 2))] if port.units else labels  # class indices
        if len(labels) < 2:
            remedy = "give it rows of another class, or check the `target=`"
            raise DataError(
                f"target `{name}` has {counted(len(labels), 'class')} in the training rows", self.span, remedy
            )
        stated = self.options.get("task") or name in self.roles.categorical or port.units
        if not stated and len(labels) > max(np.count_nonzero(~cells.is_missing) / 2, MOST_WHOLE_CLASSES):
            remedy = "check the `target=`, or state `task=classification`"
            raise DataError(f"target `{name}` differs in nearly every row: {quoted(labels, 3)}", self.span, remedy)
        places = cells.places(labels)
        shared = len(labels) == 2 and (port.units == 1 or columns > 1 and port.units != 2 * columns)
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
        values = self.table.numbers(name, self.rows)
        if (missing := np.isnan(values)).all():
            raise DataError(f"column `{name}` is empty in every training row", self.span, "fill it in, or leave it out")
        return values[~missing] if missing.any() else values

    def _scaled(self, coding: Coding, values: NDArray[Any]) -> Coding:
        least, most = float(values.min()), float(values.max())
        if (peak := max(-least, most)) > 1e150:
            raise DataError(f"column `{coding.name}` holds {peak:g}, too large to scale", self.span, "correct the cell")
        mean = least if least == most else float(values.mean())
        coding = replace(coding, fill=mean, levels=(0.0, 1.0))
        match self.options["scale"]:
            case "standard" | "shared":
                return replace(coding, centre=mean, scale=(float(values.std()) if least < most else 0.0) or 1.0)
            case "range":
                return replace(coding, centre=least, scale=most - least or 1.0)
        return coding

    def _bits(self, coding: Coding, values: NDArray[Any]) -> Coding:
        bits = self.options.get("bits") or min(max(int(values.max()).bit_length(), 1), 53)
        return replace(coding, coding="binary", bits=bits, fill=float(round(values.mean())))

    def _placed(self, codings: list[Coding], ports: list[Port], what: str) -> list[Coding]:
        """Lay the columns along the layers, in order."""
        if not codings:
            raise DataError(f"no column is left for layer `{ports[0].name}`", self.span, "name some with `inputs=`")
        try:
            sizes = share_out(ports, sum(coding.size for coding in codings), what)
        except DataError as fault:
            uses = (f"{c.name} ({c.size} units)" if c.size > 1 else c.name for c in codings)
            raise DataError(f"{fault.message}: {quoted(uses, 20)}", self.span, fault.help) from None
        placed, layers, unit = [], list(sizes), 0
        for coding in codings:
            placed.append(replace(coding, layer=layers[0], unit=unit))
            unit += coding.size
            if unit > sizes[layers[0]]:
                remedy = "give each layer its `columns=`"
                raise DataError(f"`{coding.name}` would be split between two layers", self.span, remedy)
            if unit == sizes[layers[0]]:
                layers, unit = layers[1:], 0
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
                if _in_line(self.table.numbers(name, rows), self.table.numbers(quantities[0], rows)):
                    warn(f"`{name}` gives the target `{quantities[0]}` away; consider `ignore=`")


def _counts(numbers: NDArray[Any], rows: NDArray[Any]) -> bool:
    """Whether they go up by one a row, apart from the gaps that deleted rows have left."""
    gaps = np.diff(numbers - rows)
    return bool(gaps.min() >= 0 and np.count_nonzero(gaps) <= len(gaps) / 3)


def _in_line(first: NDArray[Any], second: NDArray[Any]) -> bool:
    """Whether one is the other in different units, give or take rounding."""
    both = ~np.isnan(first + second)
    with np.errstate(all="ignore"):
        return bool(np.count_nonzero(both) >= 10 and abs(np.corrcoef(first[both], second[both])[0, 1]) > 0.99999)
