"""A model in integers: calibrated on some rows, widened until it agrees with the original, and scored."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl import data, files, formats, quantise
from netdsl.data.examples import Examples
from netdsl.errors import DataError, Error
from netdsl.formats import c_file
from netdsl.formats.c_file.integer import LARGEST, IntegerProgram, Scales, counting_steps
from netdsl.formats.conversions import Conversions
from netdsl.model import answers, given, saving, scoring
from netdsl.model.scoring import Scores
from netdsl.model.state import ModelState

Array = NDArray[Any]
Wide = frozenset[quantise.Widened]
POINT = 0.01
CLOSE = 0.02  # the difference in the outputs that is allowed. A good score alone could hide much more.
MOST_GROUPS = 8  # of layers, that are widened separately. Each trial compiles and runs the whole network.
JUDGED = ("accuracy", "sequence_accuracy", "r2")  # the scores that may not fall by more than a point


class IntegerModel:
    """What `Model.quantise` gives. It computes exactly what its export does, and later training does not change it.

    `scores` has those of the "float" and the "integer" model on each part of the data. `difference` is the mean
    difference between their outputs on the calibration rows, as a share of how much the outputs vary. `wide` lists the
    layers that needed 16-bit "weights", and those that needed 32-bit "values".
    """

    def __init__(self, state: ModelState, X: Any = None, Y: Any = None) -> None:
        state.machine.require_finite()
        parts = _parts(state, X, Y)
        self._state = ModelState(state.structure, state.seed, state.precision, state.engine, state.values())
        self._state.sources = state.sources
        trial = _Trial(self._state, next(iter(parts.values())))
        wide = trial.needed()
        self._program = IntegerProgram(trial.scales, trial.integer(wide))
        self._runner = quantise.Runner(self._program.steps, state.engine)
        layers = state.machine.wiring.layers
        self.wide = {kind: [name for name in layers if (name, kind) in wide] for kind in ("weights", "values")}
        self.difference = trial.losses(wide)[0]
        self.scores: dict[str, dict[str, Scores]] = {}
        for name, part in zip(parts, map(Examples.as_given, parts.values()), strict=True):
            if before := data.scores(state.encoding, _float_outputs(self._state, part), part):
                self.scores[name] = {"float": before, "integer": data.scores(state.encoding, self._outputs(part), part)}

    def predict(self, X: Any) -> Any:
        """As `Model.predict`: outputs in the user's units for arrays, and labels or numbers for a table."""
        state, X = self._state, given.records_as_table(self._state, X)
        examples, restore = given.encoded(state, X)
        if data.is_table(X):
            return answers.predictions_among(state, state.encoding.answering.decode(restore(self._outputs(examples))))
        return restore(state.encoding.output_values(self._outputs(examples)))

    def evaluate(self, X: Any, Y: Any = None) -> Scores:
        """As `Model.evaluate`, but for the loss."""
        examples = scoring.labelled(self._state, X, Y)
        return data.scores(self._state.encoding, self._outputs(examples), examples)

    def encode(self, X: Any) -> Any:
        """An array in the user's units as the values that `NAME_step_integer` takes."""
        examples, restore = self._state.examples(X)
        return restore(self._program.scales.counts(examples.inputs))

    def run(self, values: Any) -> Any:
        """What `NAME_step_integer` gives for these values, bit for bit. They are rows, or sequences of rows."""
        wiring = self._state.machine.wiring
        examples, restore = data.from_arrays(values, None, wiring, "float64")
        if not np.array_equal(examples.inputs, np.clip(np.floor(examples.inputs), -LARGEST - 1, LARGEST)):
            remedy = "`encode` turns the data's own numbers into these"
            raise DataError(f"the values must be whole numbers from {-LARGEST - 1} to {LARGEST}", help=remedy)
        return restore(self._runner(examples.inputs, _starts(self._state, examples)).astype(np.int16))

    def export(self, path: files.PathLike) -> None:
        """Write it as C, or as an Arduino library."""
        saving.write(self._state, self.files(path))

    def files(self, path: files.PathLike) -> formats.Files:
        """The content of each file that `export` writes."""
        return formats.render(self._state.machine, path, self._program)

    @cached_property
    def memory(self) -> dict[str, int]:
        """Bytes: of constants in `flash` and in `flash_with_simd`, and of RAM in the `state` and on the `stack`."""
        return c_file.memory(self._state.machine, self._program)

    def _outputs(self, examples: Examples) -> Array:
        scales = self._program.scales
        counts = self._runner(scales.counts(examples.inputs), _starts(self._state, examples))
        return np.asarray(counts * scales.outputs)

    def __repr__(self) -> str:
        return f"IntegerModel({self._state.structure.name!r}: outputs within {self.difference:.2%})"


class _Trial:
    """The network on its calibration rows, with any choice of what is wide."""

    def __init__(self, state: ModelState, examples: Examples) -> None:
        self.state, self.examples, machine = state, examples, state.machine
        self.wanted = _float_outputs(state, examples)
        if not np.isfinite(self.wanted).all():
            raise Error("the network's outputs are not finite on some calibration rows", help="leave those rows out")
        self.scales = Scales.of(machine.wiring, state.encoding, examples.inputs, self.wanted)
        self.real = quantise.prepared(counting_steps(machine, Conversions(machine), self.scales))
        self.rows, self.starts = self.scales.exact_counts(examples.inputs), _starts(state, examples)
        self.counts = self.scales.counts(examples.inputs)
        self.ranges, outputs = quantise.calibrate(self.real, self.rows, self.starts, state.engine)
        if any(layer.traits.is_random for layer in machine.wiring.layers.values()):  # compare like draws with like
            self.wanted = outputs * self.scales.outputs
        self.scores = data.scores(state.encoding, self.wanted, examples)
        self.losses: Callable[[Wide], tuple[float, float]] = cache(self._losses)

    def integer(self, wide: Wide) -> quantise.Steps:
        return quantise.quantised(self.real, self.ranges, wide)

    def _losses(self, wide: Wide) -> tuple[float, float]:
        """The difference of the outputs, and the largest fall in a score. With no scores, it is the difference."""
        found = quantise.Runner(self.integer(wide), self.state.engine)(self.counts, self.starts) * self.scales.outputs
        groups = self.scales.output_groups(self.state.machine.wiring)  # so that a large output hides no small one
        difference = max(quantise.difference(found[:, group], self.wanted[:, group]) for group in groups)
        scores = data.scores(self.state.encoding, found, self.examples)
        # A score below 0, such as the `r2` of a classifier's logits, swings too widely to judge by.
        falls = [self.scores[name] - scores[name] for name in JUDGED if (self.scores.get(name) or 0) > 0]
        return difference, max(falls, default=difference)

    def needed(self) -> Wide:
        """What to widen, so that the scores stay within a point, and the outputs too if they can."""
        difference, fall = self.losses(frozenset())
        if fall <= POINT and difference <= CLOSE:
            return frozenset()
        wiring = self.state.machine.wiring
        weights = {
            name: sum(np.prod(x.tensor.shape) for x in wiring.incoming(name) if x.tensor) for name in wiring.layers
        }
        names = sorted(weights, key=lambda name: -weights[name])  # the most flash to save comes first
        groups = [[(name, "values") for name in names], [(name, "weights") for name in names if weights[name]]]
        every = frozenset(groups[0] + groups[1])
        best, fall = self.losses(every)
        if fall > POINT:
            raise self._refusal(every, fall)

        def narrowed(wide: Wide, group: Sequence[quantise.Widened]) -> Wide:
            """Makes a whole group narrow again if it can, and otherwise tries each half."""
            difference, fall = self.losses(fewer := wide.difference(group))
            if fall <= POINT and difference <= max(CLOSE, 1.25 * best):
                return fewer
            half = len(group) // 2
            is_worth_splitting = half and len(group) * MOST_GROUPS > len(names)
            return narrowed(narrowed(wide, group[:half]), group[half:]) if is_worth_splitting else wide

        return reduce(narrowed, groups, every)

    def _refusal(self, wide: Wide, fall: float) -> Error:
        state, counts = self.state, self.counts
        name = quantise.first_inexact(
            self.real, self.rows, self.integer(wide), counts, self.starts, state.engine, POINT
        )
        layer = state.machine.wiring.layers[name] if name else state.machine.wiring.outputs[0]
        return Error(
            f"`{layer.name}` cannot be computed closely enough in integers: the model loses {100 * fall:.3g} points",
            layer.span,
            "its values span too wide a range, it magnifies rounding errors, or some rows lie exactly on a threshold "
            "in it: bound its values, calibrate on other rows, or export in floats",
        )


def _parts(state: ModelState, X: Any, Y: Any) -> dict[str, Examples]:
    """The rows to calibrate on, followed by any that are only scored."""
    if X is None:
        if not state.has_data:
            remedy = "give some typical inputs: `--integer ROWS.csv`, or `integer=X` in Python"
            raise DataError("an integer model is calibrated on rows, and this model has none of its own", help=remedy)
        own = state.prepared()
        parts = {"train": own.train, "validation": own.validation, "test": own.test}
    elif Y is not None:
        parts = {"rows": scoring.labelled(state, X, Y)}
    elif data.is_table(X):
        table = given.screened(state, X)
        targets, inputs = ({coding.name for coding in side} for side in (state.encoding.targets, state.encoding.inputs))
        found = targets & set(table.columns)
        # Where the model states no targets, they follow the inputs, and one column may hold the class.
        has_targets = found == targets if state.encoding.states("target") else bool(found - inputs)
        rows = (
            scoring.labelled(state, X, None) if has_targets else state.encoding.encode_read(table, state.precision)[0]
        )
        parts = {"rows": rows}
    else:
        parts = {"rows": state.examples(X)[0]}
    if not next(iter(parts.values())):
        raise DataError("there are no rows to calibrate on", help="give some typical inputs")
    return {name: part for name, part in parts.items() if part}


def _float_outputs(state: ModelState, examples: Examples) -> Array:
    return state.machine.predict(examples, None, state.encoding.feedback).astype(float)


def _starts(state: ModelState, examples: Examples) -> Array:
    """Marks the rows that follow a reset: the first, and that of each sequence."""
    starts = np.zeros(len(examples.inputs) + 1, np.int32)
    starts[0] = 1
    if examples.lengths is not None or state.machine.wiring.memory:
        starts[slice(None) if examples.lengths is None else examples.lengths.cumsum()] = 1
    return starts[:-1]
