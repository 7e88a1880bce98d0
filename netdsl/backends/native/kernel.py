"""Compiled code joined to a block of memory."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netdsl.backends.kernel import Kernel
from netdsl.backends.native import target
from netdsl.backends.native.compiler import compiled
from netdsl.backends.native.memory import CALLBACK, GENERATION, HEADER, LINE, PARTS, TASK, Place, integer_bytes
from netdsl.ir import Buffer, Program

MOST_COPIED = 256 << 20  # bytes, in all the kernels that run side by side


class NativeKernel(Kernel):
    def __init__(self, program: Program, dtype: np.dtype[Any]) -> None:
        super().__init__(program, dtype)
        self.code = compiled(program, dtype.itemsize, target.host())
        block = np.zeros(self.code.size + LINE, np.uint8)
        self.memory = block[-block.ctypes.data % LINE :][: self.code.size]
        self._words = self.memory.view(np.int64)
        self._address = ctypes.c_void_p(self.memory.ctypes.data)
        self._places = dict(zip(program.buffers, self.code.places, strict=True))
        self._external = [buffer for buffer in program.buffers if buffer.external]
        self._unbound = set(self._external)
        self._failure: BaseException | None = None
        self.arrays.update(starting_views(self.memory, self._places, dtype))
        self.block = self.memory.view(dtype)

    def bind(self, buffer: Buffer, array: NDArray[Any]) -> None:
        super().bind(buffer, array)
        if buffer in self._places:
            self._words[self._places[buffer].offset // 8] = array.ctypes.data
            self._unbound.discard(buffer)

    def unbind(self) -> None:
        super().unbind()
        self._unbound = set(self._external)

    def reset(self) -> None:
        self.memory[:] = 0
        starting_views(self.memory, self._not_zero, self.dtype)
        super().reset()

    @cached_property
    def _not_zero(self) -> dict[Buffer, Place]:
        return {buffer: place for buffer, place in self._places.items() if not _starts_at_zero(buffer)}

    def most_threads(self) -> int:
        return target.thread_count() if self.code.serve else 1

    def room_for_copies(self) -> int:
        if self.code.serve or self.program.callbacks:  # it uses the cores already, or needs the interpreter
            return 1
        return max(1, min(target.thread_count(), MOST_COPIED // self.code.size))

    def run(self) -> None:
        if self._unbound:
            raise ValueError(f"nothing is bound to {self._unbound}")
        if self.program.callbacks:
            callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(self._call_back)
            self._words[CALLBACK // 8] = ctypes.cast(callback, ctypes.c_void_p).value or 0
        if self.code.serve:
            self._run_with_helpers()
        else:
            self.code.run(self._address)
        if self._failure:
            failure, self._failure = self._failure, None
            raise failure

    def runner(self, alone: bool = False) -> Callable[[], None]:
        self._words[PARTS // 8] = 1
        plain = not (self._unbound or self.program.callbacks) and (alone or not self.code.serve)
        return partial(self.code.run, self._address) if plain else self.run

    def _run_with_helpers(self) -> None:
        """Helpers live for one run, so none is ever left spinning or lost in a fork."""
        count = self.threads or self.most_threads()
        self.memory[TASK:HEADER] = 0
        self._words[PARTS // 8] = count
        helpers = [threading.Thread(target=self.code.serve, args=(self._address, n)) for n in range(1, count)]
        try:
            for helper in helpers:
                helper.start()
            self.code.run(self._address)
        finally:
            self._words[GENERATION // 8] = -1
            for helper in helpers:
                if helper.ident:
                    helper.join()

    def _call_back(self, number: int) -> int:
        try:
            self.program.callbacks[number].function(self)
        except BaseException as failure:  # it cannot pass through machine code, so `run` raises it again
            self._failure = failure
        return self._failure is not None


def starting_views(
    memory: NDArray[Any], places: dict[Buffer, Place], real: np.dtype[Any]
) -> dict[Buffer, NDArray[Any]]:
    """An array for each buffer that lies in the memory, which is zeroed, with its initial values written in."""
    views: dict[Buffer, NDArray[Any]] = {}
    for buffer, place in places.items():
        if not buffer.external:
            kind = np.dtype(f"i{integer_bytes(buffer)}") if buffer.integer else real
            strides = [stride * kind.itemsize for stride in place.strides]
            views[buffer] = np.ndarray(buffer.shape, kind, memory, place.offset, strides)
            if not _starts_at_zero(buffer):
                with np.errstate(over="ignore"):
                    shape, strides = (place.copies, *buffer.shape), [place.pitch, *strides]
                    np.ndarray(shape, kind, memory, place.offset, strides)[...] = buffer.initial
    return views


def _starts_at_zero(buffer: Buffer) -> bool:
    return isinstance(buffer.initial, int) and not buffer.initial
