"""The machine: a network with weights, which predicts and measures its loss by compiled programs."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.data.arrays import check_inputs
from netdsl.data.examples import Examples
from netdsl.errors import DataError, Error, suggest
from netdsl.formula import Expr
from netdsl.graph import Network
from netdsl.plan.passes import measured_at_once, room_for
from netdsl.plan.prediction import MANY_ROWS, Feedback, longest_served
from netdsl.runtime.dataset import Dataset
from netdsl.runtime.input_gradient import InputDifferentiator
from netdsl.runtime.prediction import Predictor, SmallBatchPredictor, Stream
from netdsl.runtime.runners import Pool
from netdsl.runtime.scoring import Scorer
from netdsl.runtime.store import WeightStore

FEW_OPERATIONS, FEW_NUMBERS = 16_000_000, 1 << 17  # quicker than starting a thread, and than binding arrays
LIGHT = 2000  # multiply-adds in a row, up to which a tile's spare rows cost too little to compile another size for


class Machine(WeightStore):
    """It keeps each compiled program for the next call of the same kind."""

    def rewire(self, network: Network, values: Mapping[str, NDArray[Any]] | None = None) -> None:
        super().rewire(network, values)
        wiring = self.wiring
        self._pool = Pool()
        self.plans: dict[Hashable, Any] = {}  # training's own, which hold for this wiring alone
        self._rows: list[Stream] = []
        ends = sum(layer.size for layer in wiring.inputs + wiring.outputs)
        self.few_rows = min(FEW_OPERATIONS // self._work, FEW_NUMBERS // max(1, ends))

    def predict(
        self,
        examples: Examples,
        layers: Sequence[str] | None = None,
        feedback: Sequence[Feedback] = (),
        off: Mapping[str, NDArray[Any]] | None = None,  # by layer, a flag for each unit; other flags need no new code
    ) -> NDArray[Any]:
        names = tuple(layers or (layer.name for layer in self.wiring.outputs))
        for name in names:
            if name not in self.wiring.layers:
                raise Error(f"no layer is named `{name}`", help=suggest(str(name), self.wiring.layers))
        data = Dataset(self.wiring, examples, targets=False)
        longest = longest_served(self.wiring, data.traits.longest)
        key = names, self._at_once(data.count), longest, tuple(feedback), tuple(off or ())
        with self._pool.lend(key, lambda: Predictor(self, *key)) as predictor:
            return predictor(data, off or {})

    def takes_as_few(self, rows: NDArray[Any]) -> bool:
        """Whether the rows can take the fast path: few, floating-point and finite. The slow path reports the errors."""
        return len(rows) <= self.few_rows and rows.dtype.char in "fd" and float(np.vdot(rows, rows)) < 1e76

    def predict_few(self, inputs: NDArray[Any]) -> NDArray[Any]:
        """At most `few_rows` rows of finite inputs, for a network with no delays."""
        check_inputs(inputs, self.wiring)
        rows = self._at_once(len(inputs))
        with self._pool.lend(rows, lambda: SmallBatchPredictor(self, rows, self.few_rows)) as predictor:
            return predictor.serve(inputs)

    def _at_once(self, count: int) -> int:
        if self._work <= LIGHT:
            return 1 if count < 8 else MANY_ROWS
        return 1 if count < 3 else 8 if count <= 40 else MANY_ROWS

    def predict_row(self, inputs: Any) -> NDArray[Any]:
        pool = self._rows  # as `Pool` does, but a context manager would double the time of this call
        try:
            stream = pool.pop()
        except IndexError:
            stream = Stream(self, shows_layers=False)
        try:
            stream.reset()
            return stream.step(inputs)
        finally:
            pool.append(stream)

    def stream(self) -> Stream:
        return Stream(self)

    def loss(self, examples: Examples, loss: Expr | None = None) -> float:
        return self._score(examples, loss, with_gradient=False)[0]

    def gradient(self, examples: Examples, loss: Expr | None = None) -> tuple[float, NDArray[Any]]:
        return self._score(examples, loss, with_gradient=True)

    def input_gradient(self, examples: Examples, draw: int) -> NDArray[Any]:
        """The slope, at each input, of the sum of the outputs times the targets. `draw` keys any random units."""
        data = Dataset(self.wiring, examples)
        sizes = measured_at_once(data.count), data.traits.longest and room_for(data.traits.longest)
        with self._pool.lend(("inputs", *sizes), lambda: InputDifferentiator(self, *sizes)) as differentiator:
            return differentiator(data, draw)

    def _score(self, examples: Examples, loss: Expr | None, with_gradient: bool) -> tuple[float, NDArray[Any]]:
        data = Dataset(self.wiring, examples)
        if not data.traits.targets or not data.scored:
            raise DataError("there are no targets to measure a loss against", help="give at least one example a target")
        key = data.traits, data.count if with_gradient else measured_at_once(data.count), loss, with_gradient
        with self._pool.lend(key, lambda: Scorer(self, data, loss, with_gradient)) as scorer:
            return scorer(data)
