"""A network, today's values of its weights, and the engine that runs it."""

from __future__ import annotations

import itertools
import math
import weakref
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from netdsl import backends
from netdsl.backends import ENGINES, Kernel
from netdsl.errors import DataError, Error, suggest, warn
from netdsl.formula import Expr
from netdsl.graph import Network, initial_values
from netdsl.graph.wiring import Tensor, Window, Wiring
from netdsl.ir import Block, Program
from netdsl.plan import Forward, Weights
from netdsl.runtime.dataset import Dataset
from netdsl.runtime.interrupts import OPERATIONS_PER_SECOND
from netdsl.runtime.limits import require_memory, require_room
from netdsl.runtime.passes import measured_at_once
from netdsl.runtime.prediction import Feedback, Predictor, Stream, Tray
from netdsl.runtime.runners import Pool
from netdsl.runtime.scoring import Scorer
from netdsl.runtime.vector import Vector

if TYPE_CHECKING:
    from netdsl.data import Examples

PRECISIONS = ("float32", "float64")
FEW_OPERATIONS, FEW_NUMBERS = 16_000_000, 1 << 17  # quicker than starting a thread, and than binding arrays
LIGHT = 2000  # multiply-adds in a row, up to which a tile's spare rows cost too little to compile another size for


class Machine:
    def __init__(
        self,
        network: Network,
        seed: int = 0,
        precision: str = "float32",
        engine: str = "native",
        values: Mapping[str, NDArray[Any]] | None = None,  # by tensor key, in place of the initial ones
    ) -> None:
        for word, given, known in ("engine", engine, ENGINES), ("precision", precision, PRECISIONS):
            if given not in known:
                raise Error(f"there is no {word} `{given}`", help=suggest(str(given), known))
        self.seed, self.dtype = seed, np.dtype(precision)
        self.engine = engine if engine == "numpy" or _can_compile() else "numpy"
        self._version, self._draws = 0, itertools.count()
        self.vector, self._seen = Vector((), self.dtype), b""
        self._lent: weakref.ref[NDArray[Any]] | None = None
        self.rewire(network, values)

    def rewire(self, network: Network, values: Mapping[str, NDArray[Any]] | None = None) -> None:
        """Become another network, whose weights are those that it states or else fresh ones."""
        wiring = network.wire(self.seed)
        require_room(wiring, self.dtype.itemsize)
        self.structure, self.wiring = network.copy(), wiring
        self.vector = Vector(wiring.tensors, self.dtype, self.vector.values)
        self.memory: dict[str, NDArray[Any]] = {}
        formulas = [layer.formula for layer in wiring.layers.values() if layer.formula]
        self.is_random = any(node.op == "random" for formula in formulas for node in formula.walk())
        self._pool, self._work = Pool(), _work(wiring)
        self._rows: list[Stream] = []
        ends = sum(layer.size for layer in wiring.inputs + wiring.outputs)
        self.few_rows = min(FEW_OPERATIONS // self._work, FEW_NUMBERS // max(1, ends))
        self._version += 1
        for tensor in wiring.tensors:
            if values and tensor.key in values:
                self.write(tensor, values[tensor.key])
                continue
            self.write(tensor, initial_values(tensor, self.seed))
            if np.isinf(self.vector.values[self.vector.slices[tensor]]).any():
                remedy = "make it smaller" + ", or use `precision=float64`" * (self.dtype.itemsize == 4)
                raise Error(f"a starting value of `{tensor.key}` is too large for {self.dtype}", help=remedy)

    def __getstate__(self) -> tuple[Any, ...]:
        values = {tensor.key: self.read(tensor) for tensor in self.wiring.tensors}
        return self.structure, self.seed, self.dtype.name, self.engine, values, self.memory

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        Machine.__init__(self, *state[:-1])
        self.memory = state[-1]

    @property
    def network(self) -> Network:
        self.require_finite()
        return self.structure.with_values({tensor.key: self.read(tensor) for tensor in self.wiring.tensors}, self.seed)

    @property
    def parameters(self) -> NDArray[Any]:
        # Every view of this array keeps it alive, so a weak reference tells whether the user still holds one.
        lent = self._lent() if self._lent else None
        if lent is None or not np.may_share_memory(lent, self.vector.values):
            lent = np.frombuffer(self.vector.values.data, self.dtype)
            self._lent, self._seen = weakref.ref(lent), b""
        return lent[: self.vector.trainable]

    @property
    def version(self) -> int:
        """Changes when a value may have. While the user holds a live view, only comparing can tell."""
        if (lent := self._lent) is not None:
            if lent() is None:
                self._version += 1
                self._lent = None
            elif (now := self.vector.values.tobytes()) != self._seen:
                self._version += 1
                self._seen = now
        return self._version

    def require_finite(self) -> None:
        """Training keeps the weights finite, but a user's live view of them may not."""
        for tensor, place in self.vector.slices.items():
            if not np.isfinite(self.vector.values[place]).all():
                remedy = "check what was written into `parameters`"
                raise Error(f"a value of `{tensor.key}` is not a finite number", help=remedy)

    def read(self, tensor: Tensor) -> NDArray[Any]:
        return self.vector.view(tensor).copy()

    def write(self, tensor: Tensor, array: Any) -> None:
        self.vector.write(tensor, array)
        self._version += 1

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
        key = names, self._at_once(data.count), bool(data.traits.longest), tuple(feedback), tuple(off or ())
        with self._pool.lend(key, lambda: Predictor(self, *key)) as predictor:
            return predictor(data, off or {})

    def predict_few(self, inputs: NDArray[Any]) -> NDArray[Any]:
        """At most `few_rows` rows of finite inputs, for a network with no delays."""
        rows = self._at_once(len(inputs))
        with self._pool.lend(rows, lambda: Tray(self, rows)) as tray:
            return tray.serve(inputs)

    def _at_once(self, count: int) -> int:
        if self._work <= LIGHT:
            return 1 if count < 8 else 64
        return 1 if count < 3 else 8 if count <= 40 else 64

    def predict_row(self, inputs: Any) -> NDArray[Any]:
        pool = self._rows  # as `Pool` does, but a context manager would double the time of this call
        try:
            stream = pool.pop()
        except IndexError:
            stream = Stream(self)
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

    def _score(self, examples: Examples, loss: Expr | None, with_gradient: bool) -> tuple[float, NDArray[Any]]:
        data = Dataset(self.wiring, examples)
        if not data.traits.targets or not data.scored:
            raise DataError("there are no targets to measure a loss against", help="give at least one example a target")
        key = data.traits, data.count if with_gradient else measured_at_once(data.count), loss, with_gradient
        with self._pool.lend(key, lambda: Scorer(self, data, loss, with_gradient)) as scorer:
            return scorer(data)

    # For those who write programs.

    def forward(self, weights: Weights, rows: int = 1, steps: int = 1, **options: Any) -> Forward:
        precision = 1e-6 if self.dtype.itemsize == 4 else 1e-10
        return Forward(self.wiring, weights, rows, steps, precision=precision, seed=self.seed, **options)

    def load(self, block: Block) -> Kernel:
        program = Program(block)
        size = sum(buffer.size for buffer in program.buffers) * self.dtype.itemsize
        remedy = "use smaller layers, delays or batches, fewer settling `steps=`, or `truncate=` for long sequences"
        require_memory(size, "the network's weights and unrolled state", remedy)
        return backends.load(program, self.dtype, self.engine)

    def pack(self, kernel: Kernel, weights: Weights) -> None:
        for tensor, buffer in weights.items():
            kernel[buffer] = self.vector.view(tensor).reshape(buffer.shape)

    def unpack(self, kernel: Kernel, weights: Weights, tensors: Iterable[Tensor]) -> None:
        for tensor in tensors:
            self.write(tensor, kernel[weights[tensor]].reshape(tensor.shape))

    def draw(self) -> int:
        """A fresh key for stochastic units: each call samples anew, in an order that the seed fixes."""
        return (self.first_draw + next(self._draws)) & 0x7FFFFFFF if self.is_random else 0

    @property
    def first_draw(self) -> int:
        """Keys count up from here, which exported code can follow. Programs hash them before use."""
        return hash((self.seed, 0)) & 0x7FFFFFFF

    def seconds_for(self, rows: int) -> float:
        """A high guess at the time of a forward pass."""
        return rows * self._work / OPERATIONS_PER_SECOND


def _work(wiring: Wiring) -> int:
    """About how many multiply-adds one row takes."""
    total = 100
    for link in wiring.links:
        weights = link.tensor.count if link.tensor else 0
        uses = math.prod(link.pattern.positions) if isinstance(link.pattern, Window) else 1
        total += link.source.size + weights * uses
    return total * max((group.steps for group in wiring.settles), default=1)


@cache
def _can_compile() -> bool:
    try:
        import llvmlite.binding as llvm

        llvm.check_jit_execution()
    except (ImportError, OSError) as fault:
        warn(f"machine code cannot be made here ({fault}), so the much slower `numpy` engine is used")
        return False
    return True
