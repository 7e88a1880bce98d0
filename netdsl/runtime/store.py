"""A network with the current values of its weights."""

from __future__ import annotations

import itertools
import math
import weakref
from collections.abc import Callable, Iterable, Mapping, MutableMapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl import backends
from netdsl.backends import ENGINES, Kernel
from netdsl.errors import Error, suggest
from netdsl.graph import Network
from netdsl.graph.index_map import viewed
from netdsl.graph.initial import initial_values
from netdsl.graph.patterns import Pairs
from netdsl.graph.wiring import Tensor, Wiring
from netdsl.ir import Block, Buffer, Program
from netdsl.memory import require_memory
from netdsl.plan import Weights
from netdsl.plan.planner import Planner
from netdsl.plan.shards import multiply_adds
from netdsl.runtime.bundles import Arrays
from netdsl.runtime.interrupts import OPERATIONS_PER_SECOND
from netdsl.runtime.vector import Transfer, Vector

PRECISIONS = ("float32", "float64")


class WeightStore(Planner):
    """It loads programs into the engine, and copies the weights into their kernels and back."""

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
        self.engine = engine if engine == "numpy" or backends.can_compile() else "numpy"
        self._version, self._draws = 0, itertools.count()
        self.vector, self._seen = Vector((), self.dtype), b""
        self._lent: weakref.ref[NDArray[Any]] | None = None
        self.rewire(network, values)

    def rewire(self, network: Network, values: Mapping[str, NDArray[Any]] | None = None) -> None:
        """Become another network, whose weights are those that it states or else fresh ones."""
        wiring = network.wire(self.seed)
        _require_room(wiring, self.dtype.itemsize)
        self.structure, self.wiring = network.copy(), wiring
        self.vector = Vector(wiring.tensors, self.dtype, self.vector.values)
        self.memory: Arrays = {}  # what the last method of training remembers
        self._transfers: MutableMapping[Kernel, dict[tuple[Buffer, ...], Transfer]] = weakref.WeakKeyDictionary()
        self.is_random = any(layer.traits.is_random for layer in wiring.layers.values())
        self.is_random_in_training = self.is_random or any(each.is_noisy_in_training for each in wiring.layers.values())
        self._work = multiply_adds(wiring)
        self._version += 1
        for tensor in wiring.tensors:
            if values and tensor.key in values:
                self.write(tensor, tensor.bounded(values[tensor.key]))
                continue
            self.write(tensor, initial_values(tensor, self.seed))
            if np.isinf(self.vector.values[self.vector.slices[tensor]]).any():
                remedy = "make it smaller" + ", or use `precision=float64`" * (self.dtype.itemsize == 4)
                raise Error(f"a starting value of `{tensor.key}` is too large for {self.dtype}", help=remedy)

    def edit(self, change: Callable[[Network], object]) -> None:
        """Change the network. Its weights go on as values, and not as given ones, so a restart still draws afresh."""
        structure, weighted = self.structure.copy(), self.network
        change(structure)
        change(weighted)
        tensors = weighted.wire(self.seed).tensors
        self.rewire(structure, {tensor.key: initial_values(tensor, self.seed) for tensor in tensors})

    def __getstate__(self) -> tuple[Any, ...]:
        values = {tensor.key: self.read(tensor) for tensor in self.wiring.tensors}
        return self.structure, self.seed, self.dtype.name, self.engine, values, dict(self.memory)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        WeightStore.__init__(self, *state[:-1])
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
        with np.errstate(over="ignore"):
            self.vector.write(tensor, array)
        self._version += 1

    def load(self, block: Block) -> Kernel:
        program = Program(block)
        size = sum(buffer.size for buffer in program.buffers) * self.dtype.itemsize
        remedy = "use smaller layers, delays or batches, fewer settling `steps=`, or `truncate=` for long sequences"
        require_memory(size, "the network's weights and unrolled state", remedy)
        return backends.load(program, self.dtype, self.engine)

    def pack(self, kernel: Kernel, weights: Weights) -> None:
        self._transfer(kernel, weights, weights).to_kernel()
        for buffer, (tensor, places) in weights.copies.items():
            kernel[buffer] = np.append(self.vector.view(tensor), self.dtype.type(0))[places]

    def unpack(self, kernel: Kernel, weights: Weights, tensors: Iterable[Tensor]) -> None:
        self._version += 1
        self._transfer(kernel, weights, tensors).from_kernel()

    def _transfer(self, kernel: Kernel, weights: Weights, tensors: Iterable[Tensor]) -> Transfer:
        tensors, kept = tuple(tensors), self._transfers.setdefault(kernel, {})
        if (found := kept.get(buffers := tuple(map(weights.__getitem__, tensors)))) is None:
            views = {tensor: kernel[buffer] for tensor, buffer in zip(tensors, buffers, strict=True)}
            found = kept[buffers] = Transfer(self.vector, views, kernel.block)
        return found

    def draw(self, training: bool = False) -> int:
        """A fresh key for stochastic units: each call samples anew, in an order that the seed fixes."""
        is_random = self.is_random_in_training if training else self.is_random
        return (self.first_draw + next(self._draws)) & 0x7FFFFFFF if is_random else 0

    @property
    def first_draw(self) -> int:
        """Keys count up from here, which exported code can follow. Programs hash them before use."""
        return hash((self.seed, 0)) & 0x7FFFFFFF

    def seconds_for(self, rows: int) -> float:
        """A high guess at the time of a forward pass."""
        return rows * self._work / OPERATIONS_PER_SECOND


def _require_room(wiring: Wiring, real_bytes: int) -> None:
    weights = sum(math.prod(tensor.shape) for tensor in wiring.tensors)
    units = sum(layer.size for layer in wiring.layers.values())
    # Weights are drawn in float64 and then packed for the engine, and each unit has an index in the plan.
    size = weights * (8 + 2 * real_bytes) + units * (32 + 2 * real_bytes)
    size += sum(32 * link.index_map.connections for link in wiring.links if isinstance(link.pattern, Pairs))
    require_memory(size, f"a network of {weights:,} weights and {units:,} units", "make its layers smaller")
    for link in wiring.links:
        if np.any(pads := link.index_map.padding(link.source.shape)):
            lengths = viewed(link.source.shape, link.index_map.source)
            padded = math.prod(n + sum(pad) for n, pad in zip(lengths, pads, strict=True)) * len(link.delays)
            what = f"layer `{link.source.layer}`, padded to {padded:,} units,"
            require_memory(padded * (32 + 2 * real_bytes), what, "use a smaller `pad` or `dilation`")
