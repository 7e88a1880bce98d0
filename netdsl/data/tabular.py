"""From a table to three sets of examples: choose the columns, split the rows, fit on the training part, encode."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from netdsl.data.encoding.choices import describe
from netdsl.data.encoding.coding import Coding
from netdsl.data.encoding.computed import PLACES, repeatable, with_computed
from netdsl.data.encoding.encoder import Encoding
from netdsl.data.encoding.fitting import Fitter, class_targets
from netdsl.data.encoding.outline import Outline, allocate, check_reach
from netdsl.data.encoding.roles import Roles, no_target
from netdsl.data.encoding.series import check_oldest_first, group_numbers, in_sequences
from netdsl.data.examples import Examples
from netdsl.data.reading.sources import read_table
from netdsl.data.reading.table import Split, Table, counted, listed, quoted
from netdsl.data.splitting.repeats import copies
from netdsl.data.splitting.split import SHARES, Deck
from netdsl.errors import DataError, warn
from netdsl.graph.steps import Data
from netdsl.syntax.options.data import LAYOUT

if TYPE_CHECKING:
    from netdsl.graph import Network

FEWEST_TO_SPLIT = 10  # rows
LEAD_IN = 200  # steps before the validation part: enough to forget the start, and cheap to run in every epoch
_SPLIT, _COMPUTE = 1, 2  # keep the seed's streams of random numbers apart


class Tabular:
    """A table under a `data` statement, for one network."""

    def __init__(self, network: Network, step: Data, source: Any, seed: int) -> None:
        seed = step.options.get("split_seed", seed)
        self.network, self.step, self.seed, self.span = network, step, seed, step.span
        self.outline = Outline.of(network)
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
            self.roles = Roles.of(self.table, self.outline, self.options, self.span)
        self.supervised = bool(self.roles.targets) or self.options.get("task") == "reconstruction"
        self._check()
        self.in_time = bool(self.outline.memory or self.options.get("ahead"))
        if self.in_time:
            check_oldest_first(self.table, self.roles.sequence, self.roles.every_target)
        self.rows = self._usable_rows()

    def _read(self, source: Any, encoding: Encoding | None) -> Table:
        if source is None:
            allocate(self.options["rows"], len(self.step.computed) + 4, float)
            return Table("the computed rows", {}, defaults={"split": "none", "scale": "none"})
        wanted = [item for key in ("target", "inputs", "ignore") for item in listed(self.options.get(key))]
        known = [*map(str, wanted), *(coding.name for coding in (encoding.columns if encoding else ()))]
        reading = {key: self.options[key] for key in LAYOUT if key in self.options}
        table = read_table(source, known=known, **reading)
        self.files += [Path(source)] if isinstance(source, str | Path) and source != "-" else []
        self.choices += table.notes
        return table.without({*self.missing, *(encoding.missing if encoding else ())})

    def _with_computed(self, table: Table, encoding: Encoding | None) -> Table:
        """No computed column yet replaces one that the encoding will compute from."""
        count = len(table) or self.options["rows"]
        computed = with_computed(table, self.step.computed, count, self.random, self.span)
        own = {coding.name for coding in encoding.columns if coding.formula is not None} if encoding else set()
        return replace(
            computed, columns=computed.columns | {name: table.columns[name] for name in own & {*table.names}}
        )

    def _defaults(self) -> dict[str, Any]:
        binary = any(getattr(step, "method", None) == "art" for step in self.network.steps)
        as_it_stands = self.outline.given or binary or any(port.visible for port in self.outline.inputs)
        bounded = self.options.get("task") == "reconstruction" and any(p.reach[0] >= -1 for p in self.outline.outputs)
        return {"scale": "none" if as_it_stands else "range" if bounded else "standard"}

    def _kept_roles(self, encoding: Encoding) -> Roles:
        """A fitted encoding stays. Its roles must give the same split again, or test rows would be trained on."""
        supervised = encoding.states("target") or not (encoding.states("input") or self.outline.self_taught)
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
        untaught = any(getattr(step, "method", None) in ("kmeans", "art") for step in self.network.steps)
        if not (self.supervised or task == "none" or self.outline.self_taught or untaught and task is None):
            raise no_target(self.table, self.span)
        if self.options.get("ahead") and not self.supervised:
            raise no_target(self.table, self.span)
        if self.options.get("warmup") and not (self.outline.memory or self.options.get("ahead")):
            raise DataError("`warmup` needs a network with delays", self.span, "leave it out")

    def _usable_rows(self) -> NDArray[Any]:
        """A step with no target stays, since the steps after it depend on its inputs."""
        names = self.roles.every_target
        blank = np.logical_and.reduce([self.table.columns[name].is_missing for name in names]) & bool(names)
        if names and blank.all():
            raise DataError(f"no row has a value for {quoted(names)}", self.span, "check the `target=`")
        if count := int(np.count_nonzero(blank)):
            self.choices.append(f"{counted(count, 'row')} with no target will be neither trained on nor scored.")
        return np.flatnonzero(~blank) if count and not self.in_time else np.arange(len(self.table))

    # Splitting

    @cached_property
    def deck(self) -> tuple[Deck, str]:
        """The rows in the order to deal them, and how that order came about."""
        keys = self.roles.group or self.roles.sequence
        groups = group_numbers(self.table, keys) if keys else None
        if groups is not None and not groups.any():
            groups = None
        whole = "" if groups is None else f", keeping each {quoted(keys)} whole"
        if self.options.get("split") == "ordered" or self.options.get("ordered") or self.in_time and groups is None:
            return Deck.of(self.rows, groups, None, None), "in file order" + whole
        if groups is None and (groups := copies(self.as_saved)) is not None:
            whole = f", keeping copies of a row together ({counted(len(groups) - int(groups.max()) - 1, 'repeat')})"
        classes = self._class_targets(self.rows)
        places = self.table.columns[classes[0]].factors()[1] if classes else None
        random = np.random.default_rng([self.seed % 2**64, _SPLIT])
        how = f"at random (seed {self.seed})" + (", stratified by class" if classes else "")
        return Deck.of(self.rows, groups, places, random), how + whole

    def shares(self) -> tuple[float, ...]:
        stated, separate = self.options.get("split"), "test" in self.options
        if stated is None and (len(self.rows) < FEWEST_TO_SPLIT or not self.supervised):
            self.choices.append(
                "There is no split: " + ("the rows are too few." if self.supervised else "there is no target.")
            )
            return (1, 0, 0)
        if isinstance(stated, str | None):
            return (1, 0, 0) if stated == "none" else (0.85, 0.15, 0) if separate else SHARES
        shares = tuple(map(float, stated))
        total_fits = abs(sum(shares) - 1) < 0.011 or sum(shares) in (len(self.table), len(self.rows))
        if len(shares) not in (2, 3) or min(shares) < 0 or not shares[0] or not total_fits:
            remedy = f"give the shares of training, validation and test, adding up to 1 or to the {len(self.rows)} rows"
            raise DataError(f"`split` cannot be {list(stated)}", self.span, remedy)
        if separate:
            return (*shares[:2], 0)
        return shares if len(shares) == 3 else (shares[0], 0, shares[1])

    def split(self) -> tuple[Split, str]:
        if self.table.split and "split" not in self.step.options:
            return self.table.split, "as the file states"
        shares = self.shares()
        if not any(shares[1:]):
            return Split(self.rows, self.rows[:0], self.rows[:0]), ""
        deck, how = self.deck
        return deck.cut(shares), how

    def _class_targets(self, rows: NDArray[Any]) -> list[str]:
        if self.kept:
            return [c.name for c in self.kept.targets if c.is_classes and c.name in self.roles.every_target]
        return class_targets(self.table, rows, self.outline, self.roles, self.options.get("task"))

    # Fitting and encoding

    def fitted(self, train: NDArray[Any], at_random: bool) -> Network:
        """The network with its sizes, activations and `column` statements."""
        if self.kept:
            return self.network
        fitter = Fitter(self.table, train, self.outline, self.roles, self.options, self.span)
        # A random split has already had to ask whether there are classes to stratify by, and its answer stands.
        classes = self._class_targets(self.rows if at_random else train)
        inputs = fitter.inputs(self._kin_of_targets())
        targets = fitter.targets(classes, inputs) if self.supervised else []
        fitter.warn_of_copies(inputs, targets)
        formulas = repeatable(self.step.computed)
        used = [*inputs, *targets, *(Coding(name, "sequence") for name in dict.fromkeys(self.roles.sequence))]
        by_name: dict[str, list[Coding]] = {name: [] for name in self.table.names}
        for coding in used:
            by_name[coding.name].append(coding)
        sizes = [{coding.layer: coding.unit + coding.size for coding in side} for side in (inputs, targets)]
        if not self.supervised and (
            unknown := [port.name for port in self.outline.outputs if not (port.units or port.visible)]
        ):
            raise DataError(f"with no target, nothing gives `{unknown[0]}` its size", self.span, "state it")
        network = self.network.sized(sizes[0], sizes[1], fitter.activations)
        network.columns = [
            replace(coding, formula=formulas.get(name), missing=self.missing).statement()
            for name, codings in by_name.items()
            for coding in codings or [Coding(name)]
        ]
        settled = {name: it for name, it in fitter.activations.items() if name in self.network.unsettled}
        self.choices += describe(inputs, targets, self.options["scale"], settled) + fitter.choices
        return network

    def _kin_of_targets(self) -> set[str]:
        """Columns that a target is computed from, or that are computed from one, as `price` and `log(price)` are."""
        if self.options.get("ahead") or not self.as_saved.columns:  # then the formula is what there is to learn
            return set()
        origins: dict[str, set[str]] = {}
        for name, formula in self.step.computed.items():
            read = self.table.select(sorted(formula.names() - PLACES))
            origins[name] = {name}.union(*(origins.get(each, {each}) for each in read))
        telling = set().union(*(origins.get(name, {name}) for name in self.roles.every_target))
        return telling | {name for name, sources in origins.items() if sources & telling}

    def parts(self, encoding: Encoding, split: Split, dtype: DTypeLike) -> list[Examples | None]:
        """Training, validation and test."""
        train = self._examples(encoding, self.table, split.train, dtype)
        if train is None:
            raise DataError(
                "no training row is left with a target", self.span, "lower `ahead` or `warmup`, or add rows"
            )
        if train.targets is not None:
            check_reach(train.targets, encoding.outline.outputs)
        lead_in = LEAD_IN + 10 * self.outline.memory + encoding.ahead + self.options.get("warmup", 0)
        validation = self._examples(encoding, self.table, split.validation, dtype, lead_in)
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
        lengths, lead = None, 0
        if self.in_time:
            if not encoding.sequence or not group_numbers(table, encoding.sequence).any():
                # One long series. The steps before a part are its past, so it does not start from rest.
                lead = min(lead_in, int(rows[0]))
                span = np.arange(rows[0] - lead, rows[-1] + 1)
                if len(span) != lead + len(rows):
                    raise DataError(
                        "a part of a time series has gaps", self.span, "split it in order, or name a `sequence=`"
                    )
                rows = span
            rows, lengths = in_sequences(table, encoding.sequence, rows)
        examples = encoding.examples(table, rows, lengths, dtype, self.supervised, lead)
        if examples.targets is None:
            return examples
        scored = np.asarray(~np.isnan(examples.targets).all(axis=1))
        if not scored.any():
            return None
        if table is self.table:
            examples = replace(examples, cards=self.deck[0].places(rows))
        if self.outline.memory or scored.all() and lengths is None:
            return examples
        return replace(examples, lengths=None).where(scored)
