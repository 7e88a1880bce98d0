"""A program that is reset once and then stepped, as the parts of a C file."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from netdsl.backends.c import library
from netdsl.backends.c.loops import Loops
from netdsl.backends.c.passes import improved
from netdsl.backends.c.storage import Storage
from netdsl.backends.c.text import Names, number
from netdsl.ir import Block, Buffer, Program, assignments, written


class CProgram:
    """The bodies of two functions, which see a pointer `state`, and each external buffer as a pointer of its name.

    `dtype` is the type of the network's numbers, and `arguments` gives that of each external buffer.

    A buffer that `step` does not write is a constant, holding its `initial` values. The statements of `layers` are
    headed by their names.
    """

    def __init__(
        self,
        reset: Block,
        step: Block,
        dtype: np.dtype[Any],
        arguments: Mapping[Buffer, np.dtype[Any]],
        names: Names,
        layers: Collection[str],
    ) -> None:
        step = improved(Program(step).body)
        kept = written(step)
        resetting: Block = [statement for statement in assignments(reset) if statement.buffer in kept]
        self.storage = storage = Storage(resetting, step, dtype, arguments, names)
        homes = {home: [b for b in storage if storage[b].home == home] for home in ("constant", "local", "state")}
        self.fields = [f"{storage[buffer].declaration};" for buffer in homes["state"]]
        self.state_bytes = sum(
            math.prod(storage[buffer].shape) * (4 if buffer.integer else dtype.itemsize) for buffer in homes["state"]
        )
        self.constants = [storage.definition(buffer) for buffer in homes["constant"]]
        loops = Loops(storage, layers)
        self.reset = [line for buffer in homes["state"] for line in self._filled(buffer)]
        self.reset += loops.block(resetting, {})
        self.step = [f"{storage[b].declaration}{' = {0}' * (b in storage.cleared)};" for b in homes["local"]]
        self.step += ["", *loops.block(step, {})]
        self.functions = library.definitions("\n".join(self.reset + self.step))

    def scalar(self, buffer: Buffer) -> str:
        """How the code names a buffer of one element."""
        return self.storage[buffer].element([])

    def _filled(self, buffer: Buffer) -> list[str]:
        """Padding too, so that no part of the state is ever read before it is set."""
        array = self.storage[buffer]
        counters = "ijkl"[: len(array.shape)]
        loops = [f"for (int32_t {i} = 0; {i} < {size}; {i}++) " for i, size in zip(counters, array.shape, strict=True)]
        value = int(buffer.initial) if buffer.integer else number(buffer.initial, self.storage.dtype)
        return [f"{''.join(loops)}{array.element(counters)} = {value};"]
