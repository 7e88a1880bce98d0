"""`Model`: a network with weights, in the user's own units and labels. The work is done in `netdsl.model`."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from netdsl import data, files, formats
from netdsl.access import Allowed
from netdsl.errors import DataError, SpecError
from netdsl.graph import Network
from netdsl.graph.wiring import Layer
from netdsl.model import answers, forecast, jacobian, lookup, saving, scoring, text, unsupervised
from netdsl.model.scaling import ScaledStream
from netdsl.model.state import ModelState
from netdsl.report import exports
from netdsl.runtime.maps import Survey
from netdsl.runtime.tracing import Trace
from netdsl.training.history import History

if TYPE_CHECKING:
    from netdsl.model.expectations import Verdict
    from netdsl.model.integer import IntegerModel
    from netdsl.model.run import Watch

Array = NDArray[Any]


def load(
    path: files.PathLike,
    seed: int | None = None,
    precision: str | None = None,
    engine: str = "native",
    set: Mapping[str, Any] | None = None,
    delay_cycles: bool = False,
    allow: Allowed = (),
) -> Model:
    """Open a saved model, a spec, another program's network, or a shorthand such as `2-1-1x`.

    With `delay_cycles`, each cycle of a GraphML file that has no delay gets one of a step.
    `allow` names files or folders, outside the file's own folder, that it may read.
    """
    return Model.of(saving.restore(formats.read(path, set, delay_cycles, allow=allow), seed, precision, engine))


class Model:
    """`seed` and `precision` are the network's own unless told. A network with `_` sizes gets weights from `fit`.

    Wherever data is taken, a path or a data frame is a table, and anything else is an array in the user's units.
    """

    def __init__(
        self, network: Network, seed: int | None = None, precision: str | None = None, engine: str = "native"
    ) -> None:
        if not isinstance(network, Network):
            remedy = "read a spec's text with `netdsl.parse`, or a file or a shorthand with `netdsl.load`"
            raise SpecError(f"`Model` takes a Network, not a {type(network).__name__}", help=remedy)
        self.state = ModelState(network, seed, precision, engine)

    @classmethod
    def of(cls, state: ModelState) -> Model:
        model = cls.__new__(cls)
        model.state = state
        return model

    # ---- Using it

    def predict(self, X: Any, layer: str | Sequence[str] | None = None) -> Any:
        """The outputs, or one layer's values, in the form of `X`. For a table: its labels, or numbers in its units.

        A list of layers gives a dict of their values, from one run.
        """
        state = self.state
        if layer is not None:
            if isinstance(layer, str) or not isinstance(layer, Collection):
                return answers.predict_layers(state, X, [layer])[layer]
            return answers.predict_layers(state, X, list(layer))
        if shape := state.row_shape:  # the fast paths, for a few rows of numbers
            if type(X) is np.ndarray and X.shape == shape:
                return state.predict_row(X)
            if type(X) is np.ndarray and X.shape[1:] == shape and not state.scaling and state.machine.takes_as_few(X):
                return state.machine.predict_few(X)
            if type(X) in (list, tuple) and (len(X),) == shape:
                with suppress(TypeError, ValueError, OverflowError):
                    if (row := np.array(X, float)).ndim == 1:
                        return state.predict_row(row)
        return answers.predict(state, X)

    def answers(
        self, table: Any, layer: str | None = None, *, keep: str | Sequence[str] = (), interval: float | None = None
    ) -> dict[str, Array]:
        """Named columns with a row for each of the table's: the predictions, then each class's probability.

        A map adds its winner's number, place and distance. `keep` names columns of the table to put first.
        `interval=0.9` adds bounds, or a set of classes, that hold the truth in nine new rows of ten.
        """
        return answers.columns_for(self.state, table, layer, keep, interval)

    def forecast(self, table: Any, steps: int, *, interval: float | None = None) -> dict[str, Array]:
        """Named columns for the `steps` steps after the table's end, each fed the predictions before it.

        Where training could test its forecasts, bounds follow. They are for an `interval` of 0.9 unless told.
        """
        return forecast.forecast(self.state, table, steps, interval)

    def generate(self, prompt: str = "", length: int = 200, temperature: float = 1.0, seed: int | None = None) -> str:
        """The prompt and `length` more characters, from a model of text. A temperature of 0 takes the likeliest."""
        return text.generate(self.state, prompt, length, temperature, seed)

    def stream(self) -> Any:
        """Runs a step at a time and keeps the state between steps: `.step(x)` gives the outputs, `.reset()` forgets.

        `.state["v"]` is a layer's values now, which may be written.
        """
        return ScaledStream(self.state.scaling) if self.state.scaling else self.state.machine.stream()

    def evaluate(self, X: Any, Y: Any = None, *, warmup: int = 0) -> dict[str, Any]:
        """`loss`, and `accuracy` and `confusion` or `rmse`, `mae` and `r2`, with a trivial `baseline`.

        Maps and memories have scores of their own, which need no targets. The first `warmup` steps of each sequence of
        the arrays are not scored.
        """
        return scoring.evaluate(self.state, X, Y, warmup)

    def gradient(self, X: Any, Y: Any = None, loss: str | None = None) -> tuple[float, Array]:
        """The mean loss over the examples, and its gradient, which lines up with `parameters`."""
        return scoring.gradient(self.state, X, Y, loss)

    def jacobian(self, X: Any, output: int | None = None, step: int | None = None) -> Any:
        """`[rows, outputs, inputs]`: the slope of each output at each input. One `output` gives `[rows, inputs]`.

        With delays, the rows are the steps of the inputs, and the outputs are those at `step`: the last unless told.
        """
        return jacobian.jacobian(self.state, X, output, step)

    # ---- Training it

    def fit(
        self,
        X: Any = None,
        Y: Any = None,
        method: str | None = None,
        *,
        validation: tuple[Any, Any] | None = None,
        watch: Watch | None = None,
        checkpoint: files.PathLike | None = None,
        **options: Any,
    ) -> History:
        """Carry out the spec's `data`, `train` and `set` statements, going on from the current weights.

        Data given here takes the place of the spec's, and so does any option of `data` or `train`.
        `watch(history, epochs)` is called about ten times a second. A run that was killed goes on from `checkpoint`.
        """
        from netdsl.model.checkpoint import Checkpoint
        from netdsl.model.run import Run

        if callable(options.get("loss")):
            options["loss"] = partial(options["loss"], self)
        run = Run(self.state, X, Y, method, options, validation)
        keeper = None if checkpoint is None else Checkpoint(checkpoint, self.state, run.steps)
        run.carry_out(watch, keeper)
        if X is None or data.is_table(X):
            scoring.record_results(self.state)
        if keeper:
            keeper.discard()
        return self.histories[-1]

    def test(self, table: Any = None, watch: Watch | None = None) -> list[Verdict]:
        """Carry out all of the spec's statements, and judge each `expect`."""
        from netdsl.model.run import Run

        run = Run(self.state, table, testing=True)
        run.carry_out(watch)
        return run.verdicts

    # ---- Looking inside

    @property
    def parameters(self) -> Array:
        """A live, flat view of the trainable values, with each tied or symmetric weight once."""
        return self.state.machine.parameters

    @parameters.setter
    def parameters(self, values: Any) -> None:
        values = np.asarray(values)
        if values.shape not in ((), (self.size,)):
            raise DataError(f"the model has {self.size:,} parameters, but these have shape {list(values.shape)}")
        if values.dtype.kind not in "biuf" or not (abs(values) <= np.finfo(self.state.machine.dtype).max).all():
            raise DataError(f"parameters must be real numbers that are finite in {self.precision}")
        self.parameters[:] = values

    @property
    def size(self) -> int:
        """How many parameters there are."""
        return self.state.size

    def weights(self, source: str, target: str | None = None, delay: int | None = None, sparse: bool = False) -> Any:
        """A copy of a link's weights, as `[to][from]`. Give its two ends, or its name alone.

        An end may select units, as `'n["AVA*"]'` does. With `sparse`, the result is a SciPy sparse array.
        """
        return lookup.weights(self.state.machine, source, target, delay, sparse)

    def names(self, layer: str) -> list[str]:
        """The names of a layer's units, in order."""
        return lookup.names(self.state.machine.wiring, layer)

    def bias(self, layer: str) -> Array:
        return lookup.bias(self.state.machine, layer)

    def learned(self, layer: str) -> Array | list[Array]:
        """A copy of the layer's `learn` values; or a list of them in the order written, if its formula has several."""
        return lookup.learned(self.state.machine, layer)

    def survey(self, X: Any = None, layer: str | None = None) -> Survey:
        """How a map covers some rows, or else the training part: winners, hits, errors and the U-matrix."""
        return unsupervised.survey(self.state, X, layer)

    def settling(self, x: Any, every: str = "sweep", layer: str | None = None) -> Trace:
        """The states and the energy as one input settles, after each `sweep` or each `update` that changes a unit."""
        return unsupervised.settling(self.state, x, every, layer)

    def layer(self, name: str) -> Layer:
        return self.state.layer(name)

    @property
    def network(self) -> Network:
        """A copy of the network that holds the current weights."""
        return self.state.weighted()

    @property
    def histories(self) -> list[History]:
        """One for each `train` statement that has run."""
        return self.state.record.histories

    @property
    def choices(self) -> list[str]:
        """What was chosen for the user about the data, as sentences."""
        return self.state.record.choices

    @property
    def scores(self) -> dict[str, dict[str, Any]]:
        """Those of `train`, `validation` and `test`, after fitting a table."""
        return self.state.record.scores

    @property
    def seed(self) -> int:
        return self.state.seed

    @property
    def precision(self) -> str:
        return self.state.precision

    @property
    def engine(self) -> str:
        return self.state.engine

    # ---- Files and pictures

    def save(self, path: files.PathLike) -> None:
        """Write one model file, atomically. `load` gives back a model that trains on exactly as this one would."""
        from netdsl.formats import model_file

        saving.write(self.state, {Path(path): model_file.render(saving.store(self.state, Path(path).parent))})

    def export(self, path: files.PathLike, integer: Any = None) -> None:
        """Write the model in the format that the extension names.

        `integer` gives rows to calibrate C on, which then uses no floating point. True takes the training rows.
        """
        if integer is None or integer is False:
            return saving.write(self.state, exports.render(self.state, path))
        formats.extension_of(path, integer=True)
        return self.quantise(None if integer is True else integer).export(path)

    def quantise(self, X: Any = None, Y: Any = None) -> IntegerModel:
        """The model in integers, to score and export. It is calibrated on some rows, or else on the training rows."""
        from netdsl.model.integer import IntegerModel

        return IntegerModel(self.state, X, Y)

    def draw(self, path: files.PathLike | None = None, **options: Any) -> Any:
        return self.network.draw(path, **options)

    def plot(
        self, kind: str | None = None, path: files.PathLike | None = None, data: Any = None, **options: Any
    ) -> Any:
        from netdsl.report.plots import plot

        return plot(self.state, kind, path, data, **options)

    def report(self, path: files.PathLike, data: Any = None, **options: Any) -> Any:
        from netdsl.report.page import write_report

        return write_report(self.state, path, data, **options)

    def explain(self, input: Any = None, target: Any = None, **options: Any) -> Any:
        """One forward and backward step, worked out in numbers. The weights do not change."""
        from netdsl.report.explain import explain

        return explain(self.state, input, target, **options)

    def _repr_svg_(self) -> Any:
        return self.draw().svg()

    def __repr__(self) -> str:
        size = f"{self.size:,} parameters" if self.state.is_built else "sizes to come from data"
        return f"Model({self.state.structure.name!r}: {size}, {self.precision}, {self.engine})"
