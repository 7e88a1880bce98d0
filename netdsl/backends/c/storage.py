"""Where each buffer lives in C, and how it is laid out.

A statement's innermost loop runs along the elements that it writes. Weights are stored with that axis last, and rows
are padded to whole vectors, because at `-O2` a compiler vectorises only a loop that leaves no remainder. Padding is
computed like any other element, but nothing else ever depends on it.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from netdsl.backends.c.library import from_flash
from netdsl.backends.c.text import Names, braced, c_type, numbers
from netdsl.formula import Expr
from netdsl.ir import Assign, Block, Buffer, affine, axes_of, extent, loads, written
from netdsl.ir.uses import Visit, sets_all, uses_of, visits_of

LANES = 4  # floats in the vectors that every desktop and phone has
LARGEST_LOCAL, ALL_LOCALS = 32, 128  # elements on the stack: in one array, and in all
DTYPES = {"float": np.float32, "double": np.float64}
_BYTES = {"int8_t": 1, "int16_t": 2, "int32_t": 4, "float": 4, "double": 8}


@dataclass
class Array:
    name: str
    type: str
    order: list[int]  # the buffer's dimensions as stored, without those of size 1
    shape: list[int]  # as stored
    home: str  # `constant`, `local`, `state` or `argument`
    union: str = ""  # the member of the state that it shares with other arrays, if any

    @property
    def bytes(self) -> int:
        return math.prod(self.shape) * _BYTES[self.type]

    @property
    def declaration(self) -> str:
        return f"{self.type} {self.name}{''.join(f'[{size}]' for size in self.shape)}"

    def element(self, indices: Sequence[str]) -> str:
        text = self.name + "".join(f"[{index}]" for index in indices)
        if self.home == "constant":
            return from_flash(self.type, text)
        return "state->" * (self.home == "state") + f"{self.union}." * bool(self.union) + text


class Storage(dict[Buffer, Array]):
    """`reset` runs once, and `step` many times. What `step` does not make afresh is kept in the state."""

    def __init__(
        self,
        reset: Block,
        step: Block,
        dtype: np.dtype[Any],
        arguments: Mapping[Buffer, np.dtype[Any]],
        names: Names,
        has_state: bool,
    ) -> None:
        self.dtype, self.real = dtype, c_type(dtype)
        changed, visits = written(step), list(visits_of(step))
        uses, at_reset = uses_of(visits), uses_of(visits_of(reset))
        # A statement that reads or writes an argument of doubles computes in double, and so do its tables.
        wide = [buffer for buffer, kind in arguments.items() if kind == np.float64]
        self._in_double = {statement for buffer in wide for statement, _ in uses.get(buffer, ())}
        for buffer in uses | at_reset:
            order = [d for d, size in enumerate(buffer.shape) if size > 1]
            kind = f"int{buffer.bits}_t" if buffer.integer else self.real
            if buffer.external:
                kind = c_type(arguments[buffer])
                self[buffer] = Array(buffer.name, kind, [len(buffer.shape) - 1], [buffer.size], "argument")
            elif buffer in changed:
                self[buffer] = Array(names.fresh("v", buffer.name), kind, order, [], "state")
            else:
                if buffer.integer:
                    kind = _narrowest(buffer.initial)
                elif any(statement in self._in_double for statement, _ in uses.get(buffer, ())):
                    kind = "double"
                self[buffer] = Array(names.fresh("k", buffer.name), kind, order, [], "constant")
        self.inner: dict[Assign, Expr] = {}
        self.contiguous: set[Assign] = set()  # those whose inner axis steps through neighbouring elements alone
        self.widened: set[Assign] = set()  # and of those, the ones that run on through the padding
        self.cleared: set[Buffer] = set()  # locals whose padding no statement sets before it is read
        self._lay_out(visits)
        transient = {buffer: found for buffer, found in uses.items() if buffer not in at_reset}
        self._find_locals(transient, *((LARGEST_LOCAL, ALL_LOCALS) if has_state else (math.inf, math.inf)))
        self._share_memory(visits, transient)

    def real_of(self, statement: Assign) -> str:
        """The type that a statement computes in."""
        return "double" if statement in self._in_double else self.real

    def _lay_out(self, visits: list[Visit]) -> None:
        placed: set[Buffer] = set()
        padded: set[Buffer] = set()
        for statement, bound in visits:
            if not isinstance(statement, Assign) or (inner := _inner_axis(statement, bound)) is None:
                continue
            self.inner[statement] = inner
            moving = [load for load in (statement.out, *loads(statement.value)) if inner in axes_of(load)]
            for load in moving:
                array = self[load.value]
                if array.home == "constant" and load.value not in placed:  # tied weights keep their first layout
                    array.order.sort(key=[index == inner for index in load.args].__getitem__)
                    placed.add(load.value)
            if inner.value.limit or _is_quicker_singly(statement, inner):
                continue
            if not all(self._is_contiguous(load, inner) for load in moving):
                continue
            self.contiguous.add(statement)
            if inner in axes_of(statement.out) and all(self._is_whole_row(load, inner) for load in moving):
                self.widened.add(statement)
                padded.update(load.value for load in moving)
        for buffer, array in self.items():
            array.shape = array.shape or [buffer.shape[d] for d in array.order]
            if buffer in padded:
                array.shape[-1] = whole_vectors(array.shape[-1])

    def _is_contiguous(self, load: Expr, inner: Expr) -> bool:
        *others, last = (load.args[d] for d in self[load.value].order)
        alone = not any(inner in axes_of(index) for index in others)
        return alone and not load.value.integer and affine(last)[0].get(inner) == 1

    def _is_whole_row(self, load: Expr, inner: Expr) -> bool:
        last = self[load.value].order[-1]
        return not load.value.external and load.args[last] == inner and load.value.shape[last] == extent(inner)

    def _find_locals(self, uses: dict[Buffer, list[Visit]], largest: float, room: float) -> None:
        """Small buffers that are set in full before any use go on the stack, and so mostly in registers."""
        for buffer in sorted(uses, key=lambda buffer: buffer.size):
            array, (first, scope) = self[buffer], uses[buffer][0]
            size = int(np.prod(array.shape))
            if (
                array.home == "state"
                and len(array.shape) <= 1
                and size <= min(room, largest)
                and isinstance(first, Assign)
                and sets_all(first, buffer, scope)
                and all(bound[: len(scope)] == scope for _, bound in uses[buffer])
            ):
                array.home, room = "local", room - size
                if size > buffer.size and first not in self.widened:
                    self.cleared.add(buffer)

    def _share_memory(self, visits: list[Visit], uses: dict[Buffer, list[Visit]]) -> None:
        """Arrays of integers that are never in use together lie in one union, since a controller has little RAM."""
        outermost = accumulate(not bound for _, bound in visits)  # whatever a loop uses is in use throughout it
        times = {statement: time for (statement, _), time in zip(visits, outermost, strict=True)}
        unions: list[tuple[str, int]] = []  # the type of each, and when it was last used
        for buffer, found in uses.items():
            array, (first, scope) = self[buffer], found[0]
            is_fresh = isinstance(first, Assign) and not scope and sets_all(first, buffer, scope)
            if is_fresh and buffer.integer and buffer.scratch and array.home == "state":
                free = (n for n, (kind, end) in enumerate(unions) if kind == array.type and end < times[first])
                number = next(free, len(unions))
                unions[number : number + 1] = [(array.type, times[found[-1][0]])]
                array.union = f"shared{number}"

    def definition(self, buffer: Buffer) -> str:
        """A constant's declaration, with its values."""
        array = self[buffer]
        with np.errstate(over="ignore"):
            values = np.broadcast_to(buffer.initial, buffer.shape).astype(
                np.int32 if buffer.integer else DTYPES[array.type]
            )
        values = values.transpose([d for d in range(values.ndim) if d not in array.order] + array.order)
        stored = np.zeros(array.shape, values.dtype)
        stored[tuple(slice(buffer.shape[d]) for d in array.order)] = values.squeeze()
        lines = braced(numbers(stored), stored.shape) if array.shape else numbers(stored)
        return f"static const {array.declaration} IN_FLASH = " + "\n".join(lines) + ";"


def whole_vectors(count: int) -> int:
    return -(-count // LANES) * LANES


def _inner_axis(statement: Assign, bound: tuple[Expr, ...]) -> Expr | None:
    """The axis along the elements written; or, since integers may be added in any order, that of a count."""
    free = [index for index in statement.axes if index not in bound]
    if not statement.out.args:
        return free[-1] if free and statement.buffer.integer else None
    steps = affine(statement.out.args[-1])[0]
    return next((index for index in free if steps.get(index) == 1), None)


def _is_quicker_singly(statement: Assign, inner: Expr) -> bool:
    """The C library's `expf` answers sooner than the series that vectorises, which pays only in a fuller vector."""
    return extent(inner) <= LANES // 2 and any(node.op in ("exp", "sigmoid") for node in statement.value.walk())


def _narrowest(values: Any) -> str:
    largest = int(np.abs(values).max())
    return next(f"int{bits}_t" for bits in (8, 16, 32) if largest < 2 ** (bits - 1))
