"""A program that is reset once and then stepped, as the parts of a C file."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from netdsl.backends.c import library
from netdsl.backends.c.loops import Loops
from netdsl.backends.c.passes import improved
from netdsl.backends.c.products import TYPES, Matrix
from netdsl.backends.c.storage import Array, Storage
from netdsl.backends.c.text import Names, indented, number
from netdsl.ir import Block, Buffer, Program, assignments, written


class CProgram:
    """The bodies of two functions, which see a pointer `state`, and each external buffer as a pointer of its name.

    `dtype` is the type of the network's numbers, and `arguments` gives that of each external buffer.

    A buffer that `step` does not write is a constant, holding its `initial` values. The statements of `layers` are
    headed by their names. Without `has_state`, working space of any size goes on the stack.
    """

    def __init__(
        self,
        reset: Block,
        step: Block,
        dtype: np.dtype[Any],
        arguments: Mapping[Buffer, np.dtype[Any]],
        names: Names,
        layers: Collection[str],
        has_state: bool = True,
    ) -> None:
        step = improved(Program(step).body)
        kept = written(step)
        resetting: Block = [statement for statement in assignments(reset) if statement.buffer in kept]
        self.storage = storage = Storage(resetting, step, dtype, arguments, names, has_state)
        homes = {home: [b for b in storage if storage[b].home == home] for home in ("constant", "local", "state")}
        matrices = {m.buffer: m for m in map(Matrix, filter(Matrix.suits, assignments(step)))}
        operands = max((matrix.columns for matrix in matrices.values()), default=0)
        members = _members([storage[buffer] for buffer in homes["state"]])
        self.fields = [line for name, arrays in members.items() for line in _declared(name, arrays)]
        self.constants = [
            matrices[b].definition(storage[b].name) if b in matrices else storage.definition(b)
            for b in homes["constant"]
        ]
        loops = Loops(storage, layers)
        self.reset = [line for buffer in homes["state"] if not storage[buffer].union for line in self._filled(buffer)]
        self.reset += loops.block(resetting, {})
        self.step = [f"{storage[b].declaration}{' = {0}' * (b in storage.cleared)};" for b in homes["local"]]
        self.step += ["", *loops.block(step, {})]
        self.kernels = list({matrix.function: matrix.kernel() for matrix in matrices.values()}.values())
        if matrices:
            self.fields.append(
                f"union {{ int plain[{operands}]; int16_t packed[{operands}]; uint64_t aligned; }} operands;"
            )
            self.reset.append(f"for (int i = 0; i < {operands}; i++) OPERANDS[i] = 0;")
            self.constants.insert(0, TYPES)

        # Sizes in bytes, where `int` has 32 bits.
        self.state_bytes = sum(max(array.bytes for array in arrays) for arrays in members.values()) + 4 * operands
        self.stack_bytes = sum(storage[buffer].bytes for buffer in homes["local"])
        self.constant_bytes = sum(storage[buffer].bytes for buffer in homes["constant"] if buffer not in matrices)
        self.constant_bytes += sum(matrix.values.size * matrix.bits // 8 for matrix in matrices.values())
        self.simd_bytes = sum(matrix.values.size for matrix in matrices.values() if matrix.bits == 8)  # more, with SIMD

    def scalar(self, buffer: Buffer) -> str:
        """How the code names a buffer of one element."""
        return self.storage[buffer].element([])

    def _filled(self, buffer: Buffer) -> list[str]:
        """Padding too, so that no part of the state is ever read before it is set."""
        array = self.storage[buffer]
        counters = [f"i{axis}" for axis in range(len(array.shape))]
        loops = [f"for (int32_t {i} = 0; {i} < {size}; {i}++) " for i, size in zip(counters, array.shape, strict=True)]
        value = int(buffer.initial) if buffer.integer else number(buffer.initial, self.storage.dtype)
        return [f"{''.join(loops)}{array.element(counters)} = {value};"]


def _members(arrays: list[Array]) -> dict[str, list[Array]]:
    """The arrays in each member of the state."""
    members: dict[str, list[Array]] = {}
    for array in arrays:
        members.setdefault(array.union or array.name, []).append(array)
    return members


def _declared(name: str, arrays: list[Array]) -> list[str]:
    lines = [f"{array.declaration};" for array in arrays]
    return ["union {", *indented(lines), f"}} {name};"] if arrays[0].union else lines


def definitions(programs: Sequence[CProgram], functions: Sequence[str]) -> list[str]:
    """All that a source file defines, a paragraph to an item, where `functions` hold the bodies of the programs."""
    kernels = [kernel for program in programs for kernel in program.kernels]
    constants = [constant for program in programs for constant in program.constants]
    code = "\n".join([*kernels, *functions])
    speed = [library.SPEED_MACROS] * ("UNROLLED" in code)
    flash = library.flash_macros(code, sum(program.constant_bytes for program in programs))
    return [flash, *speed, *constants, *library.definitions(code), *kernels, *functions]
