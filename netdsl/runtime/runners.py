"""Kernels that are kept from one call to the next, since planning costs far more than a small network's run."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from netdsl.errors import Error
from netdsl.ir import Block
from netdsl.plan import ExampleBuffers, Weights
from netdsl.runtime.dataset import Dataset
from netdsl.runtime.interrupts import run_interruptibly
from netdsl.runtime.store import WeightStore

KINDS_KEPT = 8


class Runner:
    """A kernel with its own copy of the weights. A subclass writes its program and then calls `load`."""

    def __init__(self, machine: WeightStore, with_gradient: bool = False) -> None:
        self.machine, self.version = machine, -1
        self.weights = Weights(machine.wiring, fixed=() if with_gradient else machine.wiring.tensors)

    def load(self, block: Block) -> None:
        self.kernel = self.machine.load(block)

    def refresh(self) -> None:
        if self.weights.keys() != self.machine.vector.slices.keys():
            raise Error("the network has changed since this stream began", help="call `stream()` again")
        self.version = self.machine.version
        self.machine.pack(self.kernel, self.weights)

    def run_over(self, data: Dataset, source: ExampleBuffers) -> None:
        if self.version != self.machine.version:
            self.refresh()
        data.bind(self.kernel, source)
        try:
            run_interruptibly(self.kernel, self.machine.seconds_for(data.rows))
        finally:
            self.kernel.unbind()  # a kernel in the pool must not keep the user's arrays alive


AnyRunner = TypeVar("AnyRunner", bound=Runner)


class Pool:
    """Lends each runner to one thread at a time."""

    def __init__(self) -> None:
        self._idle: dict[Hashable, list[Any]] = {}

    @contextmanager
    def lend(self, kind: Hashable, make: Callable[[], AnyRunner]) -> Iterator[AnyRunner]:
        if kind not in self._idle and len(self._idle) >= KINDS_KEPT:
            self._idle = {}
        idle = self._idle.setdefault(kind, [])
        try:
            runner = idle.pop()
        except IndexError:
            runner = None
        yield (runner := runner or make())
        idle.append(runner)
