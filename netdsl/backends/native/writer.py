"""LLVM IR as text: typed values, loops and shuffles. Text is several times quicker to build than llvmlite's objects."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

_BITS = {"float": "f32", "double": "f64"}


class Val(NamedTuple):
    text: str
    element: str  # float, double, i1, i32, i64 or ptr
    width: int = 1

    @property
    def type(self) -> str:
        return vector_type(self.element, self.width)

    def __str__(self) -> str:
        return f"{self.type} {self.text}"


def vector_type(element: str, width: int) -> str:
    return element if width == 1 else f"<{width} x {element}>"


def suffix(element: str, width: int) -> str:
    """How an intrinsic's name spells a type."""
    return (f"v{width}" if width > 1 else "") + _BITS.get(element, element)


def number(value: float, element: str, width: int = 1) -> Val:
    if element not in _BITS:
        text = str(int(value))
    else:
        if element == "float":
            value = struct.unpack("f", struct.pack("f", value if not abs(value) > 3.4e38 else value * 1e300))[0]
        text = "0x" + struct.pack(">d", value).hex()
    return Val(text if width == 1 else f"splat ({element} {text})", element, width)


def constants(values: Iterable[object], element: str) -> Val:
    items = [f"{element} {value}" for value in values]
    return Val(f"<{', '.join(items)}>", element, len(items))


class Writer:
    """One function's body. `module` collects declarations and helper functions, each under its name."""

    def __init__(self, module: dict[str, str]) -> None:
        self.module = module
        self.lines: list[str] = ["entry:"]
        self.block = "entry"

    def do(self, instruction: str) -> None:
        self.lines.append(instruction)

    def let(self, instruction: str, element: str, width: int = 1) -> Val:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {instruction}")
        return Val(name, element, width)

    def binary(self, instruction: str, a: Val, b: Val, element: str | None = None) -> Val:
        width = max(a.width, b.width)
        return self.let(
            f"{instruction} {self.splat(a, width)}, {self.splat(b, width).text}", element or a.element, width
        )

    def select(self, condition: Val, a: Val, b: Val) -> Val:
        width = max(condition.width, a.width, b.width)
        return self.let(f"select {condition}, {self.splat(a, width)}, {self.splat(b, width)}", a.element, width)

    def cast(self, instruction: str, value: Val, element: str) -> Val:
        return self.let(f"{instruction} {value} to {vector_type(element, value.width)}", element, value.width)

    def call(self, function: str, args: Sequence[Val], element: str = "void", width: int = 1, tag: str = "") -> Val:
        result = vector_type(element, width)
        self.module.setdefault(function, f"declare {result} @{function}({', '.join(arg.type for arg in args)})")
        instruction = f"call {result} @{function}({', '.join(map(str, args))}){tag}"
        if element == "void":
            self.do(instruction)
            return Val("", element)
        return self.let(instruction, element, width)

    def offset(self, pointer: Val, element: str, index: Val | int) -> Val:
        if index == 0:
            return pointer
        step = number(index, "i64") if isinstance(index, int) else index
        return self.let(f"getelementptr {element}, {pointer}, {step}", "ptr", max(pointer.width, step.width))

    def splat(self, value: Val, width: int) -> Val:
        if value.width == width:
            return value
        if not value.text.startswith("%"):
            return Val(f"splat ({value})", value.element, width)
        first = self.let(f"insertelement <{width} x {value.element}> poison, {value}, i32 0", value.element, width)
        return self.let(
            f"shufflevector {first}, {first.type} poison, <{width} x i32> zeroinitializer", value.element, width
        )

    def shuffle(self, a: Val, b: Val | None, lanes: Sequence[int]) -> Val:
        """The chosen lanes of `a` followed by `b`."""
        b = b or a._replace(text="poison")
        if len(lanes) == 1:
            return self.let(f"extractelement {(a, b)[lanes[0] // a.width]}, i32 {lanes[0] % a.width}", a.element)
        return self.let(f"shufflevector {a}, {b}, {constants(lanes, 'i32')}", a.element, len(lanes))

    def transposed(self, rows: list[Val]) -> list[Val]:
        """The columns of a square block, by repeated perfect shuffles."""
        size, half = len(rows), len(rows) // 2
        orders = [[start + i // 2 + i % 2 * size for i in range(size)] for start in (0, half)]
        for _ in range(size.bit_length() - 1):
            rows = [self.shuffle(rows[i], rows[i + half], order) for i in range(half) for order in orders]
        return rows

    def folded(self, vectors: list[Val], combine: Callable[[Val, Val], Val], width: int) -> Val:
        """One vector whose lane i combines all the lanes of `vectors[i]`."""
        alone = len(vectors) == 1
        for _ in range(vectors[0].width.bit_length() - 1):
            size = vectors[0].width
            if alone:
                halves = range(size // 2), range(size // 2, size)
            else:
                total = size if len(vectors) == 1 else 2 * size
                halves = range(0, total, 2), range(1, total, 2)
            vectors = [combine(*(self.shuffle(a, b, half) for half in halves)) for a, b in _pairs(vectors)]
        while len(vectors) > 1:
            vectors = [self.shuffle(a, b, range(2 * a.width)) for a, b in _pairs(vectors)]
        (result,) = vectors
        if result.width in (1, width):
            return self.splat(result, width)
        return self.shuffle(result, None, [lane % result.width for lane in range(width)])

    def label(self, name: str) -> None:
        self.lines.append(f"{name}:")
        self.block = name

    @contextmanager
    def when(self, condition: Val) -> Iterator[None]:
        name = f"b{len(self.lines)}"
        self.do(f"br {condition}, label %{name}.then, label %{name}.end")
        self.label(f"{name}.then")
        yield
        self.do(f"br label %{name}.end")
        self.label(f"{name}.end")

    def loop(
        self,
        start: Val,
        stop: Callable[[], Val],
        step: int | Val,
        carried: list[Val],
        body: Callable[[Val, list[Val]], list[Val]],
    ) -> list[Val]:
        """`for (i = start; i < stop(); i += step) carried = body(i, carried)`."""
        name, before, initial = f"b{len(self.lines)}", self.block, [start, *carried]
        self.do(f"br label %{name}.test")
        self.label(f"{name}.test")
        first = len(self.lines)
        index, *current = (self.let(f"phi {v.type} [{v.text}, %{before}]", v.element, v.width) for v in initial)
        self.do(f"br {self.binary('icmp slt', index, stop(), 'i1')}, label %{name}.body, label %{name}.end")
        self.label(f"{name}.body")
        results = body(index, current)
        following = self.binary("add nsw", index, step if isinstance(step, Val) else number(step, "i64"))
        for line, value in enumerate([following, *results], first):
            self.lines[line] += f", [{value.text}, %{self.block}]"
        self.do(f"br label %{name}.test")
        self.label(f"{name}.end")
        return current

    def define(self, name: str, signature: str) -> None:
        """Add what was written to the module. `signature` has `{}` where the name goes."""
        self.module[name] = f"define {signature.format('@' + name)} #0 {{\n" + "\n".join(self.lines) + "\n}"


def _pairs(items: list[Val]) -> list[tuple[Val, Val | None]]:
    return [(items[i], items[i + 1] if i + 1 < len(items) else None) for i in range(0, len(items), 2)]
