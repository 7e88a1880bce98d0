"""What every back end gives: a program that can be run, with its buffers open to NumPy."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.ir import Buffer, Program


class Kernel(ABC):
    """One thread at a time may use a kernel."""

    def __init__(self, program: Program, dtype: np.dtype[Any]) -> None:
        self.program, self.dtype = program, dtype
        self.arrays: dict[Buffer, NDArray[Any]] = {}
        self.block: NDArray[Any] = np.empty(0, dtype)  # the memory that arrays share, if the back end has any
        self._separate: dict[Buffer, NDArray[Any]] = {}  # the arrays that are neither in it nor the caller's
        self._bound: set[Buffer] = set()
        self.threads: int | None = None  # for the next run, where that is not `most_threads`

    def dtype_of(self, buffer: Buffer) -> np.dtype[Any]:
        return np.dtype(np.int32) if buffer.integer else self.dtype

    def __getitem__(self, buffer: Buffer) -> NDArray[Any]:
        """A live view of a buffer. One that the program never touches keeps whatever it is given."""
        if buffer not in self.arrays:
            with np.errstate(over="ignore"):
                array = np.full(buffer.shape, buffer.initial, self.dtype_of(buffer))
            self.arrays[buffer] = self._separate[buffer] = array
        return self.arrays[buffer]

    def __setitem__(self, buffer: Buffer, values: Any) -> None:
        """Fill an internal buffer, or bind an external one, to the array itself when that has the right form."""
        buffer.require_within_bounds(values)
        if buffer.external:
            array = np.ascontiguousarray(values, self.dtype_of(buffer))
            array = array if array.flags.aligned else array.copy()
            if array.shape[1:] != buffer.shape[1:]:
                raise ValueError(f"{buffer.name} takes rows of {buffer.shape[1:]}, not {array.shape[1:]}")
            self.bind(buffer, array)
        else:
            self[buffer][...] = values

    def bind(self, buffer: Buffer, array: NDArray[Any]) -> None:
        self.arrays[buffer] = array
        self._bound.add(buffer)

    def unbind(self) -> None:
        """Let go of the caller's arrays."""
        while self._bound:
            del self.arrays[self._bound.pop()]

    def reset(self) -> None:
        """Become as a new kernel for the same program would be. Views of the buffers stay live."""
        self.unbind()
        with np.errstate(over="ignore"):
            for buffer, array in self._separate.items():
                array[...] = buffer.initial

    def most_threads(self) -> int:
        """How many threads one run can use."""
        return 1

    def room_for_copies(self) -> int:
        """How many kernels of this program could run at once, on a thread each, without slowing each other."""
        return 1

    @abstractmethod
    def run(self) -> None: ...

    def runner(self, alone: bool = False) -> Callable[[], None]:
        """To call in place of `run`, with the least overhead that this program allows. `alone` starts no thread."""
        return self.run
