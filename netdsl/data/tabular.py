"""From a table to three sets of examples: choose the columns, split the rows, fit on the training part, encode."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from netdsl.data.encoding import lookups, selection
from netdsl.data.encoding.coding import Coding
from netdsl.data.encoding.computed import repeatable, tied_to, with_computed
from netdsl.data.encoding.descriptions import describe
from netdsl.data.encoding.encoder import Encoding
from netdsl.data.encoding.fitting import Fitter
from netdsl.data.encoding.interface import Interface, allocate, check_reach
from netdsl.data.encoding.roles import Roles, no_target
from netdsl.data.encoding.tasks import class_targets
from netdsl.data.encoding.trends import learn_from_changes, trend_links
from netdsl.data.examples import Examples
from netdsl.data.reading_options import reading_options
from netdsl.data.series import gaps
from netdsl.data.series.sequences import steps_with_past
from netdsl.data.series.timeline import Timeline
from netdsl.data.splitting.split import Splitter
from netdsl.errors import DataError, warn
from netdsl.graph.steps import Data
from netdsl.graph.wiring import whole_sequence_needed
from netdsl.reading.sources import read_table
from netdsl.reading.table import Split, Table, listed, quoted
from netdsl.wording import counted

if TYPE_CHECKING:
    from netdsl.graph import Network

LEAD_IN = 200  # steps before the validation part: enough to forget the start, and cheap to run in every epoch
_COMPUTE = 2  # keeps this stream of random numbers apart from the seed's others


class Tabular:
    """A table under a `data` statement, for one network."""

    def __init__(self, network: Network, step: Data, source: Any, seed: int) -> None:
        seed = step.options.get("split_seed", seed)
        self.network, self.step, self.seed, self.span = network, step, seed, step.span
        self.interface = Interface.of(network)
        self.kept = Encoding.of(network) if network.columns else None
        self.options: dict[str, Any] = {
            name: "none" if value is None else value for name, value in step.options.items()
        }
        self.missing = tuple(listed(step.options.get("missing")))
        self.files: list[Path] = []
        self.choices: list[str] = []
        self.random = np.random.default_rng([seed % 2**64, _COMPUTE])
        self.as_saved = self._read(source, self.kept)
        self.table = self._with_computed(self.as_saved, self.kept)
        implied = dict(self.table.defaults)
        if self.options.get("task") in ("reconstruction", "none"):
            implied.pop("target", None)
        self.options = self._defaults() | implied | self.options
        if self.kept:
            self.roles = self._kept_roles(self.kept)
        else:
            self.roles = Roles.of(self.table, self.interface, self.options, self.span)
            told = self.table.matching(item for key in ("numeric", "ignore") for item in listed(self.options.get(key)))
            self.table.warn_of_serials(name for name in self.as_saved.names if name not in told)
        self.supervised = bool(self.roles.targets) or self.options.get("task") == "reconstruction"
        self._check()
        self.timeline, self._unfilled = self._timeline(), self.table
        if self.options.get("ahead") and not self.interface.time_steps:  # a network with a `dt` reads the gaps itself
            self._fill_gaps()
        self.rows = self._usable_rows()

    def _read(self, source: Any, encoding: Encoding | None) -> Table:
        if source is None:
            allocate(self.options["rows"], len(self.step.computed) + 4, float)
            return Table("the computed rows", {}, defaults={"split": "none", "scale": "none"})
        stored = [coding.statement() for coding in encoding.columns] if encoding else []
        table = read_table(source, **reading_options(self.options, stored))
        self.files += [Path(source)] if isinstance(source, str | Path) and source != "-" else []
        self.choices += table.notes
        return table.without({*self.missing, *(encoding.missing if encoding else ())})

    def _with_computed(self, table: Table, encoding: Encoding | None) -> Table:
        """No computed column yet replaces one that the encoding will compute from."""
        count = len(table) or self.options["rows"]
        computed = with_computed(table, self.step.computed, count, self.random, self.span)
        own = {coding.name for coding in encoding.columns if coding.formula is not None} if encoding else set()
        return computed.with_columns({name: table.columns[name] for name in own & {*table.names}})

    def _defaults(self) -> dict[str, Any]:
        interface = self.interface
        as_it_stands = (
            interface.has_given_weights or interface.wants_raw_inputs or any(it.visible for it in interface.inputs)
        )
        bounded = self.options.get("task") == "reconstruction" and any(p.reach[0] >= -1 for p in self.interface.outputs)
        usual = "shared" if interface.takes_pictures else "standard"
        return {"scale": "none" if as_it_stands else "range" if bounded else usual}

    def _kept_roles(self, encoding: Encoding) -> Roles:
        """A fitted encoding stays. The roles are then those that it records."""
        supervised = encoding.states("target") or not (encoding.states("input") or self.interface.learns_unsupervised)
        mirrored = set() if encoding.ahead else {coding.name for coding in encoding.columns if coding.role == "input"}
        names = [coding.name for coding in encoding.targets if coding.name not in mirrored] if supervised else []
        asked = self.table.select(listed(self.options.get("target")), self.span)
        group = self.table.select(listed(self.options.get("group")), self.span)
        raw, self.table = self.table, encoding.read(self.table, supervised)
        if encoding.states("input") and any(
            name not in names and all(raw.columns[name] is not self.table.columns[other] for other in names)
            for name in asked
        ):
            remedy = "train from the spec instead, or delete the `column` lines"
            raise DataError(f"this model has learnt {quoted(names)}, not {quoted(asked)}", self.span, remedy)
        self.options |= {"ahead": encoding.ahead, "task": None if names else "reconstruction" if supervised else "none"}
        self.choices.append("Kept the model's own columns, encoding and scaling.")
        return Roles({"": names} if names else {}, {}, [], True, [], [], group, encoding.sequence)

    def _check(self) -> None:
        task = self.options.get("task")
        if task in ("reconstruction", "none") and self.roles.targets:
            raise DataError(f"`task={task}` takes no target", self.span, "leave out one or the other")
        if not (self.supervised or task == "none" or self.interface.learns_unsupervised):
            raise no_target(self.table, self.span)
        if self.options.get("ahead") and not self.supervised:
            raise no_target(self.table, self.span)
        if layer := self.interface.reversing:
            if self.options.get("ahead"):  # the later steps hold the very values to be forecast
                raise whole_sequence_needed(layer, self.span, "a forecast", "leave out `ahead=`, or `reverse`")
            self.choices.append(
                f"`{layer}` reads later steps, so the scores hold only where whole sequences are known."
            )
        if self.options.get("warmup") and not (self.interface.memory or self.options.get("ahead")):
            raise DataError("`warmup` needs a network with delays", self.span, "leave it out")

    def _timeline(self) -> Timeline:
        table, stated = self.table, self.options.get("time")
        is_series = bool(self.interface.memory or self.options.get("ahead"))
        timeline = Timeline(sequence=tuple(self.roles.sequence), is_series=is_series)
        if self.kept and self.kept.states("input"):
            timeline = self.kept.timeline(table)
            if self.kept.split and self.kept.split.by == "time":  # it must have the column that the cut points are in
                table.select([coding.name for coding in self.kept.columns if coding.role == "time"], self.span)
        elif stated is None:
            barred = {*self.roles.every_target, *self.roles.sequence}
            names = [name for name in self.as_saved.names if name not in barred]
            ignored = table.select(listed(self.options.get("ignore")), self.span)
            timeline = timeline.found_in(table, names, optional=ignored if is_series else names)
        elif stated != "none":
            timeline = timeline.along(table, table.select(stated, self.span)[0])
        if is_series and not timeline.is_in_order(table):
            self.choices.append(f"Put the rows in the order of `{timeline.column}`, the oldest first.")
        return timeline

    def _fill_gaps(self) -> None:
        if not self.kept:  # whose encoding has filled them, by the step that it learnt with
            self.timeline = gaps.with_step(self.timeline, self.table)
            self.table = gaps.filled(self.table, self.timeline, self.roles.every_target)
        self.choices += gaps.describe(self.table, self.timeline)

    def _usable_rows(self) -> NDArray[Any]:
        """A step with no target stays, since the steps after it depend on its inputs."""
        names = self.roles.every_target
        blank = np.logical_and.reduce([self.table.columns[name].is_missing for name in names]) & bool(names)
        if names and blank.all():
            raise DataError(f"no row has a value for {quoted(names)}", self.span, "check the `target=`")
        if count := int(np.count_nonzero(blank)) - self.table.count_added:
            self.choices.append(f"{counted(count, 'row')} with no target will be neither trained on nor scored.")
        return self._steps[0] if self.timeline.is_series else np.flatnonzero(np.broadcast_to(~blank, len(self.table)))

    @cached_property
    def _steps(self) -> tuple[NDArray[Any], NDArray[np.int32]]:
        return self.timeline.steps(self.table)

    # Choosing the columns and the split

    @cached_property
    def left_out(self) -> dict[str, str]:
        forecasts, is_sized = bool(self.options.get("ahead")), all(layer.units for layer in self.interface.inputs)
        # In a forecast, or with no file, the formula is what there is to learn.
        may_leak = self.as_saved.columns and not forecasts
        tied = tied_to(self.roles.every_target, self.step.computed, self.table) if may_leak else set()
        return selection.left_out(self._unfilled, self.roles, self.timeline, tied, forecasts, is_sized)

    @cached_property
    def _inputs(self) -> list[str]:
        if self.kept and self.kept.states("input"):
            return [coding.name for coding in self.kept.inputs]
        named = [name for names in self.roles.inputs.values() for name in names]
        return named + [name for name in self.roles.others if name not in self.left_out]

    @cached_property
    def _classes(self) -> list[str]:
        """The targets that are classes."""
        if self.kept:
            return [c.name for c in self.kept.targets if c.is_classes and c.name in self.roles.every_target]
        return class_targets(self.table, self.interface, self.roles, self.options.get("task"), self._inputs)

    @cached_property
    def splitter(self) -> Splitter:
        # In the file's order, so that the split stays the same however the inputs are shared among layers.
        inputs = sorted(self._inputs, key={name: place for place, name in enumerate(self.table.names)}.__getitem__)
        used = list(dict.fromkeys([*inputs, *self.roles.every_target])) or self.table.names
        # A column that is computed from chance or from the row's place would change when the file is sorted.
        unstable = self.step.computed.keys() - repeatable(self.step.computed).keys() if self.as_saved.columns else set()
        return Splitter(
            self.table,
            self.rows,
            self.options,
            self.seed,
            stored=self.kept.split if self.kept else None,
            timeline=self.timeline,
            is_supervised=self.supervised,
            content=[name for name in used if name not in unstable] or self.as_saved.names,
            targets=self.roles.every_target,
            classes=self._classes,
            groups=self.roles.group,
            span=self.span,
        )

    # Fitting and encoding

    def fitter(self, split: Split) -> Fitter:
        holds_out = len(split.validation) or len(split.test) or "test" in self.options
        return Fitter(
            self.table,
            split.train,
            self.interface,
            self.roles,
            self.options,
            self.span,
            self.timeline,
            split.validation if holds_out else None,
        )

    def fitted(self, split: Split) -> Network:
        """A copy of the network, with its sizes, activations and `column` statements."""
        if self.kept:
            return self.network.copy()
        fitter = self.fitter(split)
        inputs = fitter.inputs([name for name in self.roles.others if name not in self.left_out])
        targets = fitter.targets(self._classes, inputs) if self.supervised else []
        network, inputs = lookups.with_lookups(self.network, inputs, targets)
        links = trend_links(fitter, network, inputs, targets)
        linked = {(end.name, end.role): end for link in links for end in (link.source, link.target)}
        inputs, targets = ([linked.get((c.name, c.role), c) for c in side] for side in (inputs, targets))
        fitter.warn_of_copies(inputs, targets)
        formulas = repeatable(self.step.computed)
        used = [*inputs, *targets, *(Coding(name, "sequence") for name in dict.fromkeys(self.roles.sequence))]
        if self.timeline.column:
            time = Coding(self.timeline.column, "time", dates=self.timeline.date_order)
            time = replace(time, step=self.timeline.step, step_in=self.timeline.step_in)
            used.append(replace(time, coding="date") if self.timeline.holds_dates else time)
        by_name: dict[str, list[Coding]] = {name: [] for name in self.table.names}
        for coding in used:
            by_name[coding.name].append(coding)
        sizes = [{coding.layer: coding.unit + coding.size for coding in side} for side in (inputs, targets)]
        if not self.supervised and (
            unknown := [layer.name for layer in self.interface.outputs if not (layer.units or layer.visible)]
        ):
            raise DataError(f"with no target, nothing gives `{unknown[0]}` its size", self.span, "state it")
        choices = lookups.choices(inputs, self.table, {link.source.layer for link in network.open_links})
        network = network.sized(sizes[0], sizes[1], fitter.activations, choices)
        lookups.allow_blanks(network, inputs)
        network.columns = [
            replace(
                coding, formula=formulas.get(name), missing=self.missing, notation=self._notation(coding)
            ).statement()
            for name, codings in by_name.items()
            for coding in codings or [Coding(name)]
        ]
        chosen = {name: it for name, it in fitter.activations.items() if name in self.network.unsettled}
        self.choices += describe(inputs, targets, self.options["scale"], chosen) + fitter.choices
        self.choices += [f"Left out `{name}`: {reason}." for name, reason in self.left_out.items()]
        for link in links:
            link.add_to(network)
            self.choices.append(link.describe())
        self.choices += learn_from_changes(fitter, network, inputs, links)
        return network

    def _notation(self, coding: Coding) -> str:
        """An unused column keeps its notation too, since a computed column may read it."""
        return self.table.columns[coding.name].notation if coding.coding in ("number", "binary") else ""

    def parts(self, encoding: Encoding, split: Split, dtype: DTypeLike) -> list[Examples | None]:
        """Training, validation and test."""
        train = self._examples(encoding, self.table, split.train, dtype)
        if train is None:
            remedy = "lower `ahead` or `warmup`, or add rows"
            raise DataError("no training row is left with a target", self.span, remedy)
        train = _with_targets_clipped(train, encoding)
        if train.targets is not None:
            check_reach(train.targets, encoding.interface.outputs)
        lead_in = LEAD_IN + 10 * encoding.interface.memory + encoding.ahead + self.options.get("warmup", 0)
        validation = self._examples(encoding, self.table, split.validation, dtype, lead_in)
        validation = validation and _with_targets_clipped(validation, encoding)
        if "test" not in self.options:
            return [train, validation, self._examples(encoding, self.table, split.test, dtype, len(self.table))]
        source = self.options["test"]
        table = self._read(self.step.locate(source), encoding)
        if len(self.files) == 2 and self.files[0].samefile(self.files[1]):
            warn(f"`{source}` is both the data and the test file, so the test score is only a training score")
        table = encoding.read(self._with_computed(table, encoding), self.supervised)
        return [train, validation, self._examples(encoding, table, np.arange(len(table)), dtype)]

    def _examples(
        self, encoding: Encoding, table: Table, rows: NDArray[Any], dtype: DTypeLike, lead_in: int = 0
    ) -> Examples | None:
        if not len(rows):
            return None
        lengths, unscored = None, None
        if self.timeline.is_series:
            steps = self._steps if table is self.table else encoding.timeline(table).steps(table)
            rows, lengths, unscored = steps_with_past(*steps, rows, lead_in)
        examples = encoding.examples(table, rows, lengths, dtype, self.supervised, unscored)
        if examples.targets is None:
            return examples
        scored = examples.has_target
        if not scored.any():
            return None
        if table is self.table:
            examples = replace(examples, ranks=self.splitter.placed.ranks_of(rows))
        if encoding.interface.memory or scored.all() and lengths is None:
            return examples
        return replace(examples, lengths=None).where(scored)


def _with_targets_clipped(examples: Examples, encoding: Encoding) -> Examples:
    """One outlier among the targets would outweigh all the others in a squared error."""
    clipped = [coding for coding in encoding.columns if coding.role == "target" and coding.clip]
    if not clipped or examples.targets is None:
        return examples
    targets = examples.targets.copy()
    for coding in clipped:
        low, high = coding.clipped_units
        targets[:, encoding.units(coding)] = targets[:, encoding.units(coding)].clip(low, high)
    return replace(examples, targets=targets, unclipped=examples.targets)
