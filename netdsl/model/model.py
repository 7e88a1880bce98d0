"""A network with weights, in the user's own units and labels."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from netdsl import data, files, formats
from netdsl.data.splitting.learnt import as_learnt
from netdsl.errors import DataError, Error, SpecError
from netdsl.graph import Network
from netdsl.graph.steps import Data
from netdsl.model import agenda, lookup, record, tables, unsupervised
from netdsl.model.scaling import ScaledStream, Scaling
from netdsl.plan.maps import maps_of
from netdsl.runtime import Machine
from netdsl.syntax.values import same

if TYPE_CHECKING:
    from netdsl.data.examples import Examples, Restore
    from netdsl.expectations import Verdict
    from netdsl.graph.wiring import Layer
    from netdsl.model.run import Watch
    from netdsl.runtime.maps import Survey
    from netdsl.runtime.tracing import Trace
    from netdsl.training import History

Array = NDArray[Any]


def load(
    path: files.PathLike,
    seed: int | None = None,
    precision: str | None = None,
    engine: str = "native",
    set: Mapping[str, Any] | None = None,
) -> Model:
    """Open a saved model, a spec, another program's network, or a shorthand such as `2-1-1x`."""
    return Model.restore(formats.read(path, set), seed, precision, engine)


class Model:
    """`seed` and `precision` are the network's own unless told. A network with `_` sizes gets weights from `fit`.

    Wherever data is taken, a path or a data frame is a table, and anything else is an array in the user's units.
    """

    def __init__(
        self,
        network: Network,
        seed: int | None = None,
        precision: str | None = None,
        engine: str = "native",
        *,
        _values: Mapping[str, Array] | None = None,
    ) -> None:
        if not isinstance(network, Network):
            remedy = "read a spec's text with `netdsl.parse`, or a file or a shorthand with `netdsl.load`"
            raise SpecError(f"`Model` takes a Network, not a {type(network).__name__}", help=remedy)
        given: dict[str, Any] = {
            "seed": seed,
            "precision": getattr(precision, "__name__", precision and str(precision)),
        }
        given = {name: value for name, value in given.items() if value is not None}
        network = network.copy()
        if network.columns and seed not in (None, network.seed):  # or rows that it has learnt would become test rows
            network.steps = agenda.with_split_seed(network.steps, network.seed)
        if given:  # they become the network's own, so that its spec, and a `Model` made of it again, keep them
            network.options = network.options.changed(Network(**given).options)
        self.seed, self.precision = network.seed, network.precision
        self.engine = engine
        self.histories: list[History] = []  # one for each `train` that has run
        self.choices: list[str] = []  # what was chosen for the user about the data, as sentences
        self.scores: dict[str, dict[str, Any]] = {}  # for `train`, `validation` and `test`, after fitting a table
        self.parts: dict[str, Examples | None] = {}  # the last data; never saved or pickled
        self.sources: set[str] = set()  # the real paths of the specs and tables that it was made from
        self._machine: Machine | None = None
        self._encoding: data.Encoding | None = None
        self._scaling: Scaling | None = None
        self._row_shape: tuple[int] | None = None  # of an input that can go straight to the machine
        self._restored = False
        if network.unsized:
            network.check()
        self.rebuild(network, _values)

    # ---- Using it

    def predict(self, X: Any, layer: str | None = None) -> Any:
        """The outputs, or one layer's values, in the form of `X`. For a table: its labels, or numbers in its units."""
        if type(X) is np.ndarray and X.shape == self._row_shape and layer is None:
            return self._machine.predict_row(X)  # type: ignore[union-attr]
        if type(X) is np.ndarray and X.shape[1:] == self._row_shape and layer is None and self._are_few(X):
            return self.machine.predict_few(X)
        if type(X) in (list, tuple) and (len(X),) == self._row_shape and layer is None:
            with suppress(TypeError, ValueError, OverflowError):
                if (row := np.array(X, float)).ndim == 1:
                    return self.machine.predict_row(row)
        if self.structure.columns:
            X = tables.of_records(X)
        if data.is_table(X):
            found, maps = self.answers(X, layer), unsupervised.output_maps(self)
            columns = list(found.values())
            if layer is None:
                columns = columns[: sum(coding.layer not in maps for coding in self.encoding.answering.targets)]
                columns += [found[name] for name in maps]
            named = layer is None and (self.encoding.states("target") or maps)
            return columns[0] if named and len(columns) == 1 else np.stack(columns, axis=1)
        examples, restore = self.examples(X)
        if layer is not None:
            return restore(self.machine.predict(examples, [self.layer(layer).name]))
        outputs = self.machine.predict(examples)
        return restore(self._scaling.values(outputs) if self._scaling else outputs)

    def answers(self, table: Any, layer: str | None = None) -> dict[str, Array]:
        """Named columns with a row for each of the table's: the predictions, then each class's probability.

        A map adds its winner's number, place and distance.
        """
        if layer is None and maps_of(self.machine.wiring) and not self.encoding.feedback:
            return unsupervised.answers(self, table)
        return tables.answers(self.machine, self.encoding, table, layer and self.layer(layer).name)

    def forecast(self, table: Any, steps: int) -> dict[str, Array]:
        """Named columns for the `steps` steps after the table's end, each fed the predictions before it."""
        return tables.forecast(self.machine, self.encoding, table, steps)

    def stream(self) -> Any:
        """Runs a step at a time and keeps the state between steps: `.step(x)` gives the outputs, `.reset()` forgets."""
        return ScaledStream(self.machine, self._scaling) if self._scaling else self.machine.stream()

    def evaluate(self, X: Any, Y: Any = None) -> dict[str, Any]:
        """`loss`, and `accuracy` and `confusion` or `rmse`, `mae` and `r2`, with a trivial `baseline`.

        Maps and memories have scores of their own, which need no targets.
        """
        if Y is None and (examples := unsupervised.unlabelled(self, X)) is not None:
            return self.score(examples)
        if not (scores := self.score(self._labelled(X, Y))):
            raise DataError("no row has a target, so there is nothing to score", help="fill in the targets")
        return scores

    def gradient(self, X: Any, Y: Any = None, loss: str | None = None) -> tuple[float, Array]:
        """The mean loss over the examples, and its gradient, which lines up with `parameters`."""
        return self.machine.gradient(self._labelled(X, Y), self._loss(loss))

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
        """Carry out the spec's `data`, `train` and `set` statements, going on from today's weights.

        Data given here takes the place of the spec's, and so does any option of `data` or `train`.
        `watch(history, epochs)` is called about ten times a second. A run that was killed goes on from `checkpoint`.
        """
        from netdsl.model.checkpoint import Checkpoint
        from netdsl.model.run import Run

        run = Run(self, X, Y, method, options, validation)
        keeper = None if checkpoint is None else Checkpoint(checkpoint, self, run.steps)
        run.carry_out(watch, keeper)
        if X is None or data.is_table(X):
            self.scores = self.score_parts(self.parts)
        if keeper:
            keeper.discard()
        return self.histories[-1]

    def test(self, table: Any = None, watch: Watch | None = None) -> list[Verdict]:
        """Carry out all of the spec's statements, and judge each `expect`."""
        from netdsl.model.run import Run

        run = Run(self, table, testing=True)
        run.carry_out(watch)
        return run.verdicts

    # ---- Looking inside

    @property
    def parameters(self) -> Array:
        """A live, flat view of the trainable values, with each tied or symmetric weight once."""
        return self.machine.parameters

    @parameters.setter
    def parameters(self, values: Any) -> None:
        values = np.asarray(values)
        if values.shape not in ((), (self.size,)):
            raise DataError(f"the model has {self.size:,} parameters, but these have shape {list(values.shape)}")
        if values.dtype.kind not in "biuf" or not (abs(values) <= np.finfo(self.machine.dtype).max).all():
            raise DataError(f"parameters must be real numbers that are finite in {self.precision}")
        self.parameters[:] = values

    @property
    def size(self) -> int:
        """How many parameters there are."""
        return self.machine.vector.trainable

    def weights(self, source: str, target: str | None = None, delay: int | None = None) -> Array:
        """A copy of a link's weights, as `[to][from]`. Give its two ends, or its name alone."""
        return lookup.weights(self.machine, source, target, delay)

    def bias(self, layer: str) -> Array:
        if (tensor := self.layer(layer).bias) is None:
            raise SpecError(f"layer `{layer}` has no bias", help="name a layer that has one")
        return np.array(self.machine.read(tensor))

    def survey(self, X: Any = None, layer: str | None = None) -> Survey:
        """How a map covers some rows, or else the training part: winners, hits, errors and the U-matrix."""
        return unsupervised.survey(self, X, layer)

    def settling(self, x: Any, every: str = "sweep", layer: str | None = None) -> Trace:
        """The states and the energy as one input settles, after each `sweep` or each `update` that changes a unit."""
        return unsupervised.settling(self, x, every, layer)

    def layer(self, name: str) -> Layer:
        return lookup.layer(self.machine.wiring, name)

    @property
    def network(self) -> Network:
        """A copy of the network that holds today's weights."""
        return (self._machine.network if self._machine else self._pending).copy()

    # ---- Files and pictures

    def save(self, path: files.PathLike) -> None:
        """Write one model file, atomically. `load` gives back a model that trains on exactly as this one would."""
        from netdsl.formats import model_file

        self._write({Path(path): model_file.render(record.store(self, Path(path).parent))})

    def export(self, path: files.PathLike) -> None:
        """Write the model in the format that the extension names."""
        self._write(formats.render(self.machine, path))

    def draw(self, path: files.PathLike | None = None, **options: Any) -> Any:
        return self.network.draw(path, **options)

    def plot(
        self, kind: str | None = None, path: files.PathLike | None = None, data: Any = None, **options: Any
    ) -> Any:
        return import_module("netdsl.report.plots").plot(self, kind, path, data, **options)

    def report(self, path: files.PathLike, data: Any = None, **options: Any) -> Any:
        return import_module("netdsl.report.page").write_report(self, path, data, **options)

    def explain(self, input: Any = None, target: Any = None, **options: Any) -> Any:
        """One forward and backward step, worked out in numbers. The weights do not change."""
        return import_module("netdsl.report.explain").explain(self, input, target, **options)

    def _repr_svg_(self) -> Any:
        return self.draw().svg()

    def __repr__(self) -> str:
        size = f"{self.size:,} parameters" if self._machine else "sizes to come from data"
        return f"Model({self.structure.name!r}: {size}, {self.precision}, {self.engine})"

    # ---- For the rest of netdsl

    @property
    def is_built(self) -> bool:
        return self._machine is not None

    @property
    def machine(self) -> Machine:
        if self._machine is None:
            layer = self._pending.layers[self._pending.unsized[0]]
            remedy = "train it first, or write a size in place of `_`"
            raise SpecError(f"`{layer.name}` takes its size from data, so there are no weights yet", layer.span, remedy)
        return self._machine

    @property
    def structure(self) -> Network:
        """The network as it was described, without today's weights."""
        return self._machine.structure if self._machine else self._pending

    @property
    def encoding(self) -> data.Encoding:
        self._encoding = self._encoding or data.Encoding.of(self.machine.structure)
        return self._encoding

    @property
    def needs_training(self) -> bool:
        """Whether some link that can learn still has the weights that were drawn for it."""
        tensors = [link.tensor for link in self.machine.wiring.links] if self._machine else None
        fresh = tensors is None or any(each and each.given is None and not each.frozen for each in tensors)
        return fresh and not self.histories and not self._restored

    @property
    def has_data(self) -> bool:
        steps = [step for step in self.structure.steps if isinstance(step, Data)]
        return bool(self.parts) or any(step.path or step.rows or "rows" in step.options for step in steps)

    def prepared(self, table: Any = None) -> data.Prepared:
        """The data that the model last met, or a table, in the model's own encoding and split."""
        if table is None and self.parts.get("train") is not None:
            return data.Prepared(self.structure, self.encoding, **as_learnt(self.structure, self.parts))
        steps = [step for step in agenda.with_data(self.structure.steps, table, {}) if isinstance(step, Data)]
        return data.prepare(self.structure, steps[-1] if steps else None, table, self.seed, self.precision)

    def examples(self, X: Any, Y: Any = None) -> tuple[Examples, Restore]:
        """Arrays as the engine takes them, and a function that gives outputs the form of `X`."""
        if self._scaling:
            return self._scaling.examples(X, Y, self.machine)
        return data.from_arrays(X, Y, self.machine.wiring, self.precision)

    def score(self, examples: Examples) -> dict[str, Any]:
        if examples.unseen_by is not None:
            today, self.parameters[:] = self.parameters.copy(), examples.unseen_by
            try:
                return self.score(replace(examples, unseen_by=None))
            finally:
                self.parameters[:] = today
        untaught = unsupervised.scores(self, examples)
        if examples.targets is None:
            return untaught
        scores = data.scores(self.encoding, self.machine.predict(examples), examples)
        trained_by = self.histories[-1].options.get("loss") if self.histories else None
        loss = self._loss(None if trained_by == record.PYTHON_LOSS else trained_by)
        return {"loss": self.machine.loss(examples, loss)} | untaught | scores if scores else {}

    def score_parts(self, parts: Mapping[str, Examples | None]) -> dict[str, dict[str, Any]]:
        return {name: scores for name, part in parts.items() if part is not None and (scores := self.score(part))}

    def values(self) -> dict[str, Array]:
        """A copy of each tensor, by its key."""
        return {tensor.key: self.machine.read(tensor) for tensor in self.machine.wiring.tensors}

    def rebuild(self, network: Network, values: Mapping[str, Array] | None = None) -> None:
        """Become a network that differs in its sizes, options or statements. The weights stay, unless given."""
        if self._machine is None:
            self._pending = network
            if not network.unsized:
                self._machine = Machine(network, self.seed, self.precision, self.engine, values)
        elif values is not None or not same(network.layers, self.structure.layers):
            self._machine.rewire(network, self.values() if values is None else values)
        elif network is self.structure:
            return
        else:  # the compiled code, and what training remembers, still hold
            self.structure.columns, self.structure.steps = network.columns, network.steps
        self.refresh()

    def refresh(self) -> None:
        """Work out again what depends on the machine's network, which training may have changed."""
        self._encoding = None
        if self._machine:
            self._scaling, wiring = Scaling.of(self._machine), self._machine.wiring
            plain = not self._scaling and not wiring.memory
            self._row_shape = (sum(layer.size for layer in wiring.inputs),) if plain else None

    @classmethod
    def restore(
        cls, stored: formats.Stored, seed: int | None = None, precision: str | None = None, engine: str = "native"
    ) -> Model:
        model = cls(stored.network, seed, precision, engine, _values=stored.values)
        model.recall(stored)
        # A model file loses nothing by being saved again.
        model.sources = {os.path.realpath(path) for path in stored.files if path != stored.path or not stored.record}
        return model

    def recall(self, stored: formats.Stored) -> None:
        """Take on what a model file remembers of training."""
        self._restored = bool(stored.values)
        if self._machine:
            self._machine.memory = dict(stored.memory)
        try:
            record.recall(self, stored.record)
        except (TypeError, ValueError, LookupError):
            raise Error(f"the model file `{stored.path}` is damaged: its record of training is broken") from None

    def _are_few(self, rows: Array) -> bool:
        """And plainly fit to use: the longer way round explains what is wrong with any others."""
        return len(rows) <= self.machine.few_rows and rows.dtype.char in "fd" and float(np.vdot(rows, rows)) < 1e76

    def _write(self, contents: Mapping[Path, bytes | str]) -> None:
        for path in contents:
            if os.path.isfile(path) and os.path.realpath(path) in self.sources:
                raise Error(f"cannot write `{path}`: the model was made from that file", help="choose another name")
        for path, content in contents.items():
            files.write_atomically(path, content)

    def _labelled(self, X: Any, Y: Any) -> Examples:
        if data.is_table(X):
            table = X if Y is None else tables.joined(X, Y, [coding.name for coding in self.encoding.targets])[0]
            return self.encoding.encode(table, self.precision, targets=True)[0]
        if Y is None:
            raise DataError("arrays need their targets", help="give `Y` too")
        return self.examples(X, Y)[0]

    def _loss(self, stated: Any) -> Any:
        return self.structure.training(loss=stated).options.get("loss")

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"parts": {}, "_encoding": None}
